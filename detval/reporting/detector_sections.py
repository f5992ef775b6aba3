"""The sections of a detector's report."""

from dataclasses import replace
from typing import Any

from detval.analysis.bootstrap import Intervals
from detval.analysis.disagreement import Bridge
from detval.analysis.error_kinds import ErrorAnalysis
from detval.display import explanation_tables as explained
from detval.display.result_tables import class_table, operating_table, summary_table
from detval.display.table import Table, shown
from detval.plot.saving import Plots, plots_of
from detval.plot.subjects import overlap_name
from detval.reporting import sections
from detval.reporting.figures import figure
from detval.reporting.gallery import image_section
from detval.reporting.page import Numbers, Section, TableBlock
from detval.reporting.pictures import Pictures
from detval.result import Result
from detval.workflows.compare import Comparison
from detval.workflows.explain import Explanation

_TARGETS: dict[str, dict[str, Any]] = {
    "best F1": {},
    "precision of 0.9": {"precision": 0.9},
    "precision of 0.99": {"precision": 0.99},
    "recall of 0.5": {"recall": 0.5},
    "recall of 0.9": {"recall": 0.9},
    "0.1 false positives an image": {"fp_per_image": 0.1},
    "1 false positive an image": {"fp_per_image": 1.0},
}
_NEAR_ZERO = 0.1


def result_sections(
    explanation: Explanation, intervals: Intervals | None, score_threshold: float | None, pictures: Pictures | None
) -> list[Section]:
    """The summary comes first."""
    result, errors, bridge, calibration = (
        explanation.result,
        explanation.errors,
        explanation.bridge,
        explanation.calibration,
    )
    if not (result and errors and bridge and calibration):
        return []
    plots, at = plots_of(explanation), f"At {overlap_name(result.protocol)} {errors.iou:g}"
    threshold = result.operating_point(iou=errors.iou).threshold if score_threshold is None else score_threshold
    is_near_zero = len(result.outcomes.score) and result.metrics[result.headline] < _NEAR_ZERO
    readings = explained.readings_table(explanation.readings, result.protocol)
    slices = [TableBlock(explained.slices_table(explanation.slices))] if explanation.slices else []
    calibration_lead = f"{at}. Of the detections that score 0.8, 80% should be right."
    return [
        _summary(result, intervals, bridge),
        Section("Readings", "Why AP may be so low", "", [TableBlock(readings)] if is_near_zero else []),
        _classes(result, intervals, plots),
        _overlaps(result, plots),
        _thresholds(result, errors.iou, score_threshold, plots, at),
        _errors(result, errors, threshold, plots, at),
        *([image_section(result, errors, threshold, pictures)] if pictures else []),
        Section("Slices", "Subsets of the images", "", slices),
        sections.calibration_section(plots, calibration, calibration_lead),
        _protocols(explanation.protocols, bridge),
    ]


def _summary(result: Result, intervals: Intervals | None, bridge: Bridge) -> Section:
    table = summary_table(result, intervals)
    if intervals:
        note = f" In brackets are {table.headings[-1]}s, from {intervals.resampling.resamples:,} resamples."
        table = replace(table, note=table.note + note)
    rules = [("protocol", result.protocol.name), *((step.rule, step.before) for step in bridge.steps)]
    return Section("Summary", "Summary", "", [Numbers(table, result.headline, rules)])


def _classes(result: Result, intervals: Intervals | None, plots: Plots) -> Section:
    table = replace(class_table(result, intervals), title="")
    own = f"AP {result.protocol.interpolation}"
    block = TableBlock(table, bars=own if own in table.headings else "AP")
    return Section(
        "Classes", "Classes", "", [sections.precision_recall_figure(plots), sections.class_figure(plots), block]
    )


def _overlaps(result: Result, plots: Plots) -> Section:
    measure, has_objects, blocks = overlap_name(result.protocol), result.tally.positives[0, 0] > 0, []
    if "ap_per_iou" in plots and has_objects.any():
        ap, recall = (values[0, 0][has_objects].mean(axis=0) for values in (result.tally.ap, result.tally.recall))
        rows = list(zip(result.protocol.iou_thresholds, ap.tolist(), recall.tolist(), strict=True))
        blocks = [
            figure(plots["ap_per_iou"], "The steeper the fall, the more AP is lost to loose placing."),
            TableBlock(Table("Means over classes", [measure, "AP", "recall"], rows), bars="AP", is_half=True),
        ]
    return Section(measure, "How tightly the detections fit", "", blocks)


def _thresholds(result: Result, iou: float, score_threshold: float | None, plots: Plots, at: str) -> Section:
    points = {name: result.operating_point(iou=iou, **target) for name, target in _TARGETS.items()}
    if score_threshold is not None:
        points = {f"score of {score_threshold:g}": result.at_threshold(score_threshold, iou=iou), **points}
    overall = operating_table("One threshold for all classes", points, 1)
    own = {name: point for name, point in result.operating_points(iou=iou).items() if point.tp + point.fn}
    blocks = [
        sections.f_beta_figure(plots),
        figure(plots["roc"], "A detector's ROC curve: the recall that each budget of false positives buys."),
        TableBlock(replace(overall, headings=["aim", *overall.headings[1:]])),
        TableBlock(operating_table("Each class's own best F1", own, 1), is_folded=True) if len(own) > 1 else None,
    ]
    return Section(
        "Thresholds", "Operating points", f"{at}. Detections that score the threshold or more are kept.", blocks
    )


def _errors(result: Result, errors: ErrorAnalysis, threshold: float, plots: Plots, at: str) -> Section:
    lead = f"{at}, AP is {shown(errors.ap)}."
    worst = max(errors.kinds, key=lambda name: errors[name].gain)
    if errors[worst].gain > 0:
        lead += f" The costliest kind of error is “{worst}”: fixing it would add {shown(errors[worst].gain)}."
    table = explained.errors_table(errors)
    blocks = [
        figure(plots["error_breakdown"], "In brackets are the counts, over all scores."),
        TableBlock(replace(table, title="The kinds of error"), is_half=True),
        sections.confusion_figure(plots, score_threshold=threshold),
        sections.mistakes_table(result.confusion_matrix(threshold, iou=errors.iou)),
    ]
    return Section("Errors", "Errors", lead, blocks)


def _protocols(protocols: dict[str, float], bridge: Bridge) -> Section:
    tables = (explained.protocols_table(protocols), explained.bridge_table(bridge))
    lead = "An AP can be set beside another only if both follow the same rules."
    return Section(
        "Protocols", "Why other tools give other numbers", lead, [TableBlock(s, is_half=True) for s in tables]
    )


def comparison_section(comparison: Comparison) -> Section:
    ranking, *changes = comparison.tables()
    best, *level = comparison.groups[0]
    lead = f"{best} is ahead of every other checkpoint by more than chance would explain."
    if level:
        lead = f"{best} ranks first, but cannot be told from {len(level):,} of the others."
    caption = "Intervals may overlap where a difference is real, since all checkpoints share the same images."
    blocks = [
        TableBlock(replace(ranking, title="Ranking")),
        figure(plots_of(comparison)["checkpoints"], caption),
        *(TableBlock(table, is_half=not later, is_folded=bool(later)) for later, table in enumerate(changes)),
    ]
    return Section("Checkpoints", "Checkpoints", lead, blocks)
