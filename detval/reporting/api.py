"""The functions that write a report."""

from typing import TYPE_CHECKING, Any

from detval.errors import InputError, import_extra
from detval.reporting.page import Page
from detval.runtime.output import PathLike

if TYPE_CHECKING:
    from detval.classification import ClassificationResult


def write_report(ground_truth: Any, detections: Any, output: PathLike, **options: Any) -> Page:
    """Write the report on one set of detections, or on a list of paths or a mapping of names to detections.

    Args:
        title: The page's heading.
        images: The folder of image files, to show the worst images and the likeliest labelling mistakes.
        at_iou: The threshold of the curves, errors and images: by default 0.5, or else the lowest.
        score_threshold: Of the confusion matrix and the images: by default that of the best F1.
        bootstrap: Resamples for intervals: by default 1,000 for several checkpoints, and none for one.
        **options: Those of `evaluate`, `slices` of `explain`, and those of `compare`.

    Of several checkpoints, the best is shown in full. If `detections` is None, `ground_truth` is a classifier's table.
    The page that is returned has the `warnings`.
    """
    return make_report(ground_truth, detections, **options).save(output, [ground_truth, detections])


def make_report(ground_truth: Any, detections: Any = None, *, title: str | None = None, **options: Any) -> Page:
    """`write_report` without the file. The page's `html()` is its text."""
    _require_extra()
    if detections is not None:
        from detval.reporting.detection import detection_page

        return detection_page(ground_truth, detections, title, **options)
    from detval.reporting.classification import table_page

    if foreign := [name for name in options if name not in ("score_threshold", "interpolation", "threads")]:
        raise InputError(f"{foreign[0]}: it applies to detections, and none are given")
    return table_page(ground_truth, title, **options)


def write_classification_report(result: "ClassificationResult", path: PathLike, *, title: str | None = None) -> Page:
    """Write the report on what `evaluate_classification` or `classify_file` returned."""
    _require_extra()
    from detval.reporting.classification import classification_page

    return classification_page(result, title).save(path)


def _require_extra() -> None:
    """Before any work is done."""
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "plot")
