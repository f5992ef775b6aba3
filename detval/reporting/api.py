"""The functions that write a report."""

from typing import TYPE_CHECKING, Any, cast

from detval.errors import InputError, import_extra
from detval.options import Annotations, Unpack
from detval.reporting.options import ReportOptions
from detval.reporting.page import Page
from detval.runtime.declared import takes
from detval.runtime.interface import option_name
from detval.runtime.output import PathLike, plan_output

if TYPE_CHECKING:
    from detval.classification import ClassificationResult


@takes(ReportOptions)
def write_report(
    ground_truth: Annotations, detections: Annotations | None, output: PathLike, **options: Unpack[ReportOptions]
) -> Page:
    """Write the report on one set of detections, or on a list of paths or a mapping of names to detections.

    Of several checkpoints, the best is shown in full. If `detections` is None, `ground_truth` is a classifier's table.
    The page that is returned has the `warnings`.
    """
    plan_output(output)
    return make_report(ground_truth, detections, **options).save(output)


@takes(ReportOptions)
def make_report(
    ground_truth: Annotations, detections: Annotations | None = None, **options: Unpack[ReportOptions]
) -> Page:
    """`write_report` without the file. The page's `html()` is its text."""
    _require_extra()
    title, others = options.get("title"), {name: value for name, value in options.items() if name != "title"}
    if detections is not None:
        from detval.reporting.detection import detection_page

        return detection_page(ground_truth, detections, title, **cast(Any, others))
    from detval.reporting.classification import table_page

    if foreign := [name for name in others if name not in ("score_threshold", "interpolation", "threads")]:
        raise InputError(f"{option_name(foreign[0])}: it applies to detections, and none are given")
    return table_page(ground_truth, title, **cast(Any, others))


def write_classification_report(result: "ClassificationResult", path: PathLike, *, title: str | None = None) -> Page:
    """Write the report on what `evaluate_classification` or `classify_file` returned."""
    _require_extra()
    from detval.reporting.classification import classification_page

    return classification_page(result, title).save(path, result.input_files)


def _require_extra() -> None:
    """Before any work is done."""
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "plot")
