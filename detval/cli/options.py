"""The options that commands share. Each has the name of the Python argument that it sets."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from detval import options
from detval.errors import InputError

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]


def group(*decorators: Decorator) -> Callable[[Command], Command]:
    """Several options as one decorator, in the order given."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def choice(name: str, choices: Iterable[str], help: str) -> Decorator:
    return click.option(name, type=click.Choice(list(choices), case_sensitive=False), help=help)


def list_or_file(context: click.Context, parameter: click.Parameter, value: str | None) -> list[str] | None:
    """Values with commas between, or a file with one on each line."""
    if value is None:
        return None
    if not os.path.isfile(value):
        return [item.strip() for item in value.split(",") if item.strip()]
    from detval.io.files import open_file

    return [line.strip() for line in open_file(value).text().splitlines() if line.strip()]


def _numbers_or_file(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    items = list_or_file(context, parameter, value)
    return None if items is None else " ".join(items).strip("[]")


threads = click.option("--threads", type=int, help="Threads to use.  [default: one for each core, up to 8]")

protocol = group(
    choice("--protocol", options.PROTOCOLS, "The rules to score by.  [default: from the ground truth's format]"),
    choice("--iou-type", options.IOU_TYPES, "The shapes to compare.  [default: bbox; obb for DOTA]"),
    click.option("--iou", metavar="THRESHOLDS", help="Such as 0.5, or 0.5,0.75, or 0.5:0.95:0.05."),
    choice("--interpolation", options.INTERPOLATIONS, "How a precision-recall curve becomes AP."),
    click.option("--max-detections", metavar="CAPS", help="Such as 1,10,300, or none."),
    click.option("--area-ranges", metavar="RANGES", help="In square pixels, such as tiny=0:256,rest=256:inf."),
    click.option("--class-agnostic", is_flag=True, help="Pool all classes into one."),
    click.option("--sigmas", metavar="LIST|FILE", callback=_numbers_or_file, help="For keypoints: each point's sigma."),
)

subset = group(
    click.option("--classes", metavar="LIST|FILE", callback=list_or_file, help="Score only these classes."),
    click.option("--image-ids", metavar="LIST|FILE", callback=list_or_file, help="Score only these images."),
)

ground_truth = group(
    choice("--ground-truth-format", options.GROUND_TRUTH_FORMATS, "[default: recognised from the content]"),
    click.option("--image-set", metavar="FILE", help="The images of the data set, one on each line."),
    click.option("--names", metavar="FILE", help="Names for class numbers: one on each line, or a data.yaml."),
    choice("--box-format", options.BOX_FORMATS, "For files whose format does not fix one. A final n: normalised."),
    choice("--angle-format", options.ANGLE_FORMATS, "For oriented boxes with an angle.  [default: radians-cw]"),
    click.option("--images", metavar="FOLDER", help="The image files."),
    click.option("--image-sizes", metavar="FILE", help="A table or JSON with each image's width and height."),
    click.option("--image-labels", metavar="FILE", help="Open Images' image-level labels."),
    click.option("--hierarchy", metavar="FILE", help="Open Images' class hierarchy, by which to expand the labels."),
)

detections = group(
    choice("--detection-format", options.DETECTION_FORMATS, "[default: recognised from the content]"),
    choice("--detection-box-format", options.BOX_FORMATS, "Read the detections' boxes so, whatever their format says."),
    choice("--join-images", options.IMAGE_JOINS, "What the detections' images are given by, where that is ambiguous."),
    choice(
        "--join-classes",
        options.CLASS_JOINS,
        "Class numbers are ids, indexes from 0, COCO's 80 indexes or COCO's 91 ids.",
    ),
    click.option("--class-offset", type=int, help="Add this to the detections' class numbers."),
    click.option(
        "--drop-unknown-classes", is_flag=True, help="Drop detections of classes that the ground truth lacks."
    ),
)

# All that `detval.evaluate` takes.
evaluation = group(protocol, subset, ground_truth, detections, threads)

resampling = group(
    click.option("--seed", type=int, default=0, show_default=True, help="Of the resampling."),
    click.option("--confidence", type=float, default=0.95, show_default=True, help="Of the intervals."),
    click.option("--groups", metavar="FIELD|FILE", help="Resample whole groups of images, such as videos."),
)

plots = group(
    click.option("--plots", "plots_path", metavar="FOLDER", help="Save the plots there. Needs the 'plot' extra."),
    choice("--plot-format", ("png", "svg"), "[default: png]"),
)


def output(name: str, help: str) -> Decorator:
    """An option such as --json, passed as json_path. See `Outputs`."""
    return click.option(name, f"{name.removeprefix('--').replace('-', '_')}_path", metavar="FILE|-", help=help)


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The options that were set, to pass on as keyword arguments."""
    return {name: value for name, value in values.items() if value is not None and value is not False}


class Outputs:
    """A command's output files. '-' is standard output, which then holds nothing else."""

    def __init__(self, values: dict[str, Any], inputs: Iterable[object]) -> None:
        """Takes the `output` options out of a command's `values`. Before any work is done, it refuses those that
        would replace each other, one of the `inputs`, or a file that another option names."""
        self._paths = {name.removesuffix("_path"): values.pop(name) for name in list(values) if name.endswith("_path")}
        self._plot_format = values.pop("plot_format", None) or "png"
        named = [path for path in self._paths.values() if path is not None]
        self._takes_stdout = "-" in named
        if len({os.path.realpath(path) for path in named}) < len(named):
            raise InputError("two outputs have the same destination")
        sources = [path for path in (*inputs, *values.values()) if isinstance(path, str) and os.path.exists(path)]
        for path in filter(os.path.isfile, named):
            if any(os.path.samefile(path, source) for source in sources):
                raise InputError(f"{path}: this is an input, and an output may not replace it")

    def write(self, name: str, text: Callable[[], str]) -> None:
        """Write the output of the option with this name, such as "json", if it is set."""
        from detval.runtime.output import write_text

        if (path := self._paths[name]) == "-":
            click.echo(text(), nl=False)
        elif path is not None:
            write_text(path, text())

    def plot(self, subject: Any, iou: float | None = None) -> None:
        """Save a result's plots, if --plots is set."""
        if (folder := self._paths["plots"]) is not None:
            from detval.plot import save_plots

            save_plots(subject, folder, self._plot_format, iou=iou)

    def show(self, text: Callable[[], str], warnings: Iterable[str] = ()) -> None:
        """Print the tables, unless standard output is taken, and then the warnings, where they are seen."""
        from detval.display.terminal import print_warnings

        if not self._takes_stdout:
            click.echo(text(), nl=False)
        print_warnings(warnings)
