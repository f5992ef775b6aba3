"""The report on a classifier."""

from dataclasses import replace
from typing import Any

from detval.analysis.operating import find_point
from detval.classification import ClassificationResult, classify_file
from detval.display.table import Table
from detval.errors import InputError, plural, quote
from detval.plot.saving import plots_of
from detval.plot.subjects import calibration_of
from detval.reporting import sections
from detval.reporting.figures import figure
from detval.reporting.page import Numbers, Page, Section, TableBlock
from detval.runtime.declared import is_path


def table_page(path: Any, title: str | None, **options: Any) -> Page:
    if not is_path(path):
        raise InputError(f"detections: found none, and {quote(path)} is not the path of a classifier's table")
    try:
        result = classify_file(path, **options)
    except InputError as error:
        raise InputError(
            f"{error}\nA file on its own is read as a classifier's table. For a detector, add DT."
        ) from None
    return classification_page(result, title or sections.source_name(path, ""))


def classification_page(result: ClassificationResult, title: str | None) -> Page:
    if not isinstance(result, ClassificationResult):
        raise InputError(f"result: found a {type(result).__name__}, expected a ClassificationResult")
    plots, (classes, means, summary) = plots_of(result), result.tables()[-3:]
    parts = [
        Section("Summary", "Summary", "", [Numbers(summary, "accuracy"), TableBlock(means)]),
        Section("Classes", "Classes", "", [TableBlock(replace(classes, title=""), bars="f1")]),
    ]
    if "confusion_matrix" in plots:
        blocks = [sections.confusion_figure(plots), sections.mistakes_table(result.confusion_matrix())]
        parts.append(Section("Confusion", "Confusion", "", blocks))
    if result.has_scores:
        figures = [
            sections.precision_recall_figure(plots),
            figure(plots["roc"], "A classifier that guesses lies on the diagonal."),
            sections.class_figure(plots),
            sections.f_beta_figure(plots),
        ]
        is_top = result.task != "multi-label" and len(result.scored_classes) > 1
        lead = "Of each sample's highest score." if is_top else "Of all scores."
        parts += [
            Section("Curves", "Curves", "Each class is set against all the others.", figures),
            Section("Thresholds", "Operating points", "", [TableBlock(_thresholds_table(result))]),
            sections.calibration_section(plots, calibration_of(result), lead),
        ]
    subtitle = f"{summary.title}, {plural(len(result.classes), 'class')}"
    return Page(title or "Classifier", subtitle, result.warnings, parts)


def _thresholds_table(result: ClassificationResult) -> Table:
    points = {str(name): find_point(result.curve(name)) for name in result.scored_classes}
    rows = [[name, p.threshold, p.tp, p.fp, p.fn, p.precision, p.recall, p.f_beta] for name, p in points.items()]
    headings = ["class", "threshold", "tp", "fp", "fn", "precision", "recall", "F1"]
    return Table("Each class's best F1", headings, rows, "The thresholds are chosen on these same samples.")
