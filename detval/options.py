"""The options that functions, commands and stored challenges share. Each is declared here, once.

A command spells an option with dashes. This module imports no NumPy, so that `detval --help` is quick.
"""

import sys
import typing
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Annotated, Any, TypedDict

from detval.formats.registry import formats_of
from detval.geometry.iou_types import IOU_TYPES
from detval.runtime.declared import Option
from detval.runtime.output import PathLike

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

PROTOCOLS = ("coco", "voc07", "voc12", "lvis", "openimages", "dota", "ultralytics")
INTERPOLATIONS = ("none", "all-point", "11-point", "101-point", "trapezoid")
BOX_LAYOUTS = ("xyxy", "xywh", "cxcywh", "yxyx", "yxhw")
BOX_FORMATS = (*BOX_LAYOUTS, *(f"{layout}n" for layout in BOX_LAYOUTS))
ANGLE_FORMATS = ("radians-cw", "radians-ccw", "degrees-cw", "degrees-ccw")

PROTOCOL = Option("The rules to score by.", "those of the ground truth's format", choices=PROTOCOLS)
IOU_TYPE = Option("The shapes to compare.", "the protocol's", choices=tuple(IOU_TYPES))


class _HasDataset(typing.Protocol):
    """Such as pycocotools' COCO."""

    dataset: Any


# A path, or ground truth or detections in memory: loaded, or as a dict, a list or an array.
Annotations = PathLike | Sized | _HasDataset
Key = int | str
Numbers = float | str | Iterable[float]
Names = PathLike | Sequence[str] | Mapping[int, str]
Columns = str | Sequence[str] | Mapping[str, str]


class ThreadOptions(TypedDict, total=False):
    threads: Annotated[int | None, Option("Threads to use. Results do not depend on it.", "one for each core, up to 8")]


class EitherSideOptions(ThreadOptions, total=False):
    """For whichever side leaves them open."""

    names: Annotated[Names | None, Option("Names for class numbers: one on each line, or a data.yaml.", metavar="FILE")]
    box_format: Annotated[
        str | None, Option("For files whose format fixes none. A final n: normalised.", choices=BOX_FORMATS)
    ]
    angle_format: Annotated[
        str | None, Option("For oriented boxes with an angle.", "radians-cw", choices=ANGLE_FORMATS)
    ]


class GroundTruthOptions(EitherSideOptions, total=False):
    ground_truth_format: Annotated[
        str | None,
        Option("The ground truth's format.", "recognised from its content", choices=tuple(formats_of("ground truth"))),
    ]
    split: Annotated[str | None, Option("The split of a data.yaml, a devkit tree or an export.", metavar="NAME")]
    columns: Annotated[
        Columns | None,
        Option("A table's fields in order, such as image,-,class, or by heading, such as class=kind.", metavar="LIST"),
    ]
    image_set: Annotated[
        PathLike | Iterable[Key | PathLike] | None,
        Option("The images of the data set, one on each line.", metavar="FILE"),
    ]
    images: Annotated[PathLike | None, Option("The image files.", metavar="FOLDER")]
    image_sizes: Annotated[
        PathLike | Mapping[Any, Sequence[float]] | None,
        Option("A table or JSON with each image's width and height.", metavar="FILE"),
    ]
    image_labels: Annotated[PathLike | None, Option("Open Images' image-level labels.", metavar="FILE")]
    hierarchy: Annotated[
        PathLike | None, Option("Open Images' class hierarchy, by which to expand the labels.", metavar="FILE")
    ]


class BatchOptions(TypedDict, total=False):
    """How detections meet the ground truth once their images are known."""

    detection_box_format: Annotated[
        str | None, Option("Read the detections' boxes so, whatever their format says.", choices=BOX_FORMATS)
    ]
    join_classes: Annotated[
        str | None,
        Option(
            "Class numbers are ids, indexes from 0, names, COCO's 80 indexes or COCO's 91 ids.",
            choices=("id", "index", "name", "coco80", "coco91"),
        ),
    ]
    class_offset: Annotated[int | None, Option("Add this to the detections' class numbers.")]
    drop_unknown_classes: Annotated[bool | None, Option("Drop detections of classes that the ground truth lacks.")]


class JoinOptions(BatchOptions, total=False):
    """They hold no path, so a challenge stores them."""

    join_images: Annotated[
        str | None, Option("What the detections' images are given by, where that is open.", choices=("id", "name"))
    ]


class DetectionOptions(EitherSideOptions, JoinOptions, total=False):
    detection_format: Annotated[
        str | None,
        Option("The detections' format.", "recognised from their content", choices=tuple(formats_of("detections"))),
    ]
    detection_columns: Annotated[Columns | None, Option("The columns of a table of detections.", metavar="LIST")]
    detection_names: Annotated[Names | None, Option("Names for the detections' class numbers alone.", metavar="FILE")]


class InputOptions(GroundTruthOptions, DetectionOptions, total=False):
    """All that says how sources are read."""


class ProtocolOptions(TypedDict, total=False):
    """Changes to a protocol's rules."""

    iou: Annotated[
        Numbers | None, Option("Thresholds, such as 0.5, or 0.5,0.75, or 0.5:0.95:0.05.", metavar="THRESHOLDS")
    ]
    interpolation: Annotated[str | None, Option("How a precision-recall curve becomes AP.", choices=INTERPOLATIONS)]
    max_detections: Annotated[
        Numbers | None, Option("Caps on one image's detections, such as 1,10,300, or none.", metavar="CAPS")
    ]
    area_ranges: Annotated[
        Mapping[str, Sequence[float]] | str | None,
        Option("In square pixels, such as tiny=0:256,rest=256:inf.", metavar="RANGES"),
    ]
    class_agnostic: Annotated[bool | None, Option("Pool all classes into one.")]
    sigmas: Annotated[Numbers | None, Option("For keypoints: each point's sigma.", metavar="LIST|FILE")]


class SubsetOptions(TypedDict, total=False):
    classes: Annotated[
        Key | Iterable[Key] | None,
        Option("Score only these classes, and drop detections of unknown ones.", metavar="LIST|FILE"),
    ]
    image_ids: Annotated[
        Key | Iterable[Key] | None, Option("Score only these images, by id or file name.", metavar="LIST|FILE")
    ]


class EvaluationOptions(ProtocolOptions, SubsetOptions, InputOptions, total=False):
    """All that `detval.evaluate` takes."""


class EvaluatorOptions(ProtocolOptions, SubsetOptions, GroundTruthOptions, BatchOptions, total=False):
    """All that `detval.Evaluator` takes."""


def only(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of one group."""
    return {name: value for name, value in options.items() if name in group.__annotations__}


def without(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in group.__annotations__}
