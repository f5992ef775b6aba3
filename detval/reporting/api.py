"""The functions that write a report."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from detval.errors import InputError, import_extra
from detval.options import Annotations, Unpack
from detval.reporting.options import ReportOptions
from detval.reporting.page import Page
from detval.result import Result
from detval.runtime.declared import takes
from detval.runtime.interface import option_name
from detval.runtime.output import PathLike, plan_output

if TYPE_CHECKING:
    from detval.classification import ClassificationResult

Subject = Annotations | Result | None


@takes(ReportOptions)
def write_report(
    ground_truth: Subject, detections: Subject, output: PathLike, **options: Unpack[ReportOptions]
) -> Page:
    """Write the report on one set of detections, or on a list of paths or a mapping of names to detections.

    Of several checkpoints, the best is shown in full. A `Result`, or a mapping of names to results, may stand for both
    sources, with None for the other. If `detections` is None and `ground_truth` a path, that is a classifier's table.
    The page that is returned has the `warnings`, and the `comparison` of several checkpoints.
    """
    plan_output(output)
    return make_report(ground_truth, detections, **options).save(output)


@takes(ReportOptions)
def make_report(ground_truth: Subject, detections: Subject = None, **options: Unpack[ReportOptions]) -> Page:
    """`write_report` without the file. The page's `html()` is its text."""
    import_extra("jinja2", "plot")  # Before any work is done.
    if detections is None and _holds_results(ground_truth):
        ground_truth, detections = None, ground_truth
    if detections is not None:
        from detval.reporting.detection import detection_page

        return detection_page(ground_truth, detections, options)
    from detval.reporting.classification import table_page

    others = {name: value for name, value in options.items() if name != "title"}
    if foreign := [name for name in others if name not in ("score_threshold", "interpolation", "threads")]:
        raise InputError(f"{option_name(foreign[0])}: it applies to detections, and none are given")
    return table_page(ground_truth, options.get("title"), **cast(Any, others))


def _holds_results(subject: Subject) -> bool:
    members = subject.values() if isinstance(subject, Mapping) else [subject]
    return any(isinstance(member, Result) for member in members)


def write_classification_report(result: "ClassificationResult", path: PathLike, *, title: str | None = None) -> Page:
    """Write the report on what `evaluate_classification` or `classify_file` returned."""
    import_extra("jinja2", "plot")
    from detval.reporting.classification import classification_page

    return classification_page(result, title).save(path)
