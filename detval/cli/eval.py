"""detval eval"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import detval
from detval.cli import options
from detval.cli.outputs import Outputs
from detval.options import ResamplingOptions

if TYPE_CHECKING:
    from detval.display.table import Table
    from detval.result import Result

_TARGETS = {"target_precision": "precision", "target_recall": "recall", "fp_per_image": "fp_per_image"}
_POINT_OPTIONS = ("score_threshold", "best_f", *_TARGETS)
_TABLES_AT_IOU = ("detections_csv_path", "objects_csv_path", "images_csv_path", "curves_csv_path")


@click.command("eval")
@click.argument("ground_truth", metavar="GT")
@click.argument("detections", metavar="DT...", nargs=-1, required=True)
@options.evaluation
@click.option("--scheduler", metavar="ADDRESS", help="Score the shards on this Dask cluster. Needs the 'dask' extra.")
@click.option("--score-threshold", type=float, help="Show counts, precision, recall and F-beta at this score.")
@click.option("--best-f", is_flag=True, help="Show the thresholds with the best F-beta.")
@click.option("--target-precision", type=float, help="Show the thresholds with most recall at this precision.")
@click.option("--target-recall", type=float, help="Show the thresholds with most precision at this recall.")
@click.option("--fp-per-image", type=float, help="Show the thresholds with most recall within this budget.")
@click.option("--beta", type=float, default=1.0, show_default=True, help="Of F-beta.")
@click.option("--at-iou", type=float, help="The IoU of the thresholds, confusion and tables.  [default: 0.5]")
@click.option("--confusion", is_flag=True, help="Show the confusion matrix, at --score-threshold if that is given.")
@click.option("--bootstrap", type=int, metavar="N", help="Give intervals from N resamples of the images, such as 1000.")
@options.resampling
@options.output("--json", "Write the result as JSON, at full precision.")
@options.output("--csv", "Write a row for each class.")
@options.output("--detections-csv", "Write a row for each detection.")
@options.output("--objects-csv", "Write a row for each object.")
@options.output("--images-csv", "Write a row for each image.")
@options.output("--curves-csv", "Write each class's precision, recall and false positives per image at every score.")
@options.plots
def command(ground_truth: str, detections: tuple[str, ...], **values: Any) -> None:
    """Score detections DT against ground truth GT.

    Each is a file, folder or archive, whose format is recognised from its content. Several DT are shards of one
    set of detections; to rank checkpoints, use compare.
    """
    from detval.display.table import csv_text, tables_text
    from detval.display.terminal import progress
    from detval.io.documents import json_text

    outputs = Outputs(values)
    points = options.given({name: values.pop(name) for name in _POINT_OPTIONS})
    beta, iou, wants_confusion, resamples = (values.pop(name) for name in ("beta", "at_iou", "confusion", "bootstrap"))
    resampling = options.given({name: values.pop(name) for name in ResamplingOptions.__annotations__})
    _refuse_bad_options(resamples, resampling)
    score_threshold = points.get("score_threshold")

    with progress():
        result = _evaluate(ground_truth, detections, options.given(values), iou)
        intervals = None if resamples is None else result.bootstrap(resamples, **resampling)
        tables, extras = _operating_points(result, points, beta, iou)
        if wants_confusion:
            from detval.display.result_tables import confusion_table

            matrix = result.confusion_matrix(score_threshold, iou=iou)
            tables.append(confusion_table(matrix))
            extras["confusion"] = matrix.to_dict()

    outputs.write("json", lambda: json_text(result.stored(intervals, **extras).to_dict()))
    outputs.write("csv", lambda: csv_text(result.class_table()))
    outputs.write("detections_csv", lambda: csv_text(result.detection_table(score_threshold, iou=iou)))
    outputs.write("objects_csv", lambda: csv_text(result.object_table(score_threshold, iou=iou)))
    outputs.write("images_csv", lambda: csv_text(result.image_table(score_threshold, iou=iou)))
    outputs.write("curves_csv", lambda: csv_text(result.curve_table(iou=iou)))
    outputs.plot(result, iou)
    outputs.show(
        lambda: tables_text([*result.tables(intervals), *tables], result.sources), result.warnings_with(intervals)
    )


def _refuse_bad_options(resamples: int | None, resampling: dict[str, Any]) -> None:
    """Before the long work."""
    for name in resampling:
        options.require_with(name, ["bootstrap"])
    options.require_with("beta", _POINT_OPTIONS)
    options.require_with("at_iou", [*_POINT_OPTIONS, "confusion", "plots_path", *_TABLES_AT_IOU])
    if resamples is not None:
        from detval.analysis.bootstrap import Resampling

        Resampling(resamples, **resampling)


def _evaluate(ground_truth: str, detections: tuple[str, ...], settings: dict[str, Any], iou: float | None) -> "Result":
    if iou is not None and "protocol" in settings:
        from detval.engine.protocol import make_protocol

        make_protocol(settings["protocol"], iou=settings.get("iou")).threshold_index(iou)
    if len(detections) > 1 or "scheduler" in settings:
        return detval.evaluate_shards(ground_truth, detections if len(detections) > 1 else detections[0], **settings)
    return detval.evaluate(ground_truth, detections[0], **settings)


def _operating_points(
    result: "Result", wanted: dict[str, Any], beta: float, iou: float | None
) -> tuple[list["Table"], dict[str, Any]]:
    """A table for each kind of point that was asked for, and the same for the JSON."""
    tables, documents = [], {}
    for option, value in wanted.items():
        from detval.analysis.operating import ThresholdWriter
        from detval.display.result_tables import ALL_CLASSES, operating_table

        if option == "score_threshold":
            target, overall = {option: value}, result.at_threshold(value, iou=iou, beta=beta)
        else:
            target = {_TARGETS[option]: value} if option in _TARGETS else {}
            overall = result.operating_point(iou=iou, beta=beta, **target)
        per_class = result.operating_points(iou=iou, beta=beta, **target)
        title = f"Best F{beta:g}" if option == "best_f" else f"At {option.replace('_', ' ')} {value:.15g}"
        tables.append(
            operating_table(title, {**per_class, ALL_CLASSES: overall}, beta, ThresholdWriter(result.outcomes.score))
        )
        documents[option] = {"overall": asdict(overall), "per_class": {k: asdict(p) for k, p in per_class.items()}}
    return tables, {"operating_points": documents} if documents else {}
