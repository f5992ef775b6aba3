"""The sections of a report on one detector's result."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from detval.analysis.bootstrap import Intervals
from detval.analysis.error_kinds import ErrorAnalysis
from detval.analysis.operating import OperatingPoint, ThresholdWriter, at_threshold, find_point
from detval.charts import curves as charts
from detval.charts.scores import ap_per_iou
from detval.charts.subjects import Curves
from detval.display import explanation_tables as explained
from detval.display.result_tables import class_table, operating_table, summary_table
from detval.display.table import Table, shown
from detval.reporting import sections
from detval.reporting.album import Album
from detval.reporting.blocks import Numbers, Rows, TableBlock, Widget
from detval.reporting.class_views import ClassViews
from detval.reporting.examples import Examples
from detval.reporting.figures import Figure
from detval.reporting.marks import ROLES
from detval.reporting.mistakes import SHOWN_KINDS, Mistakes
from detval.reporting.page import Section
from detval.result import Result
from detval.workflows.explain import Explanation

_TARGETS: dict[str, dict[str, float]] = {
    "best F1": {},
    "precision of 0.9": {"precision": 0.9},
    "precision of 0.99": {"precision": 0.99},
    "recall of 0.5": {"recall": 0.5},
    "recall of 0.9": {"recall": 0.9},
    "0.1 false positives an image": {"fp_per_image": 0.1},
    "1 false positive an image": {"fp_per_image": 1.0},
}


class DetectorReport:
    """`sections` starts with the summary, and `data` is for the script. Their pictures go into the album."""

    def __init__(
        self,
        result: Result,
        explanation: Explanation,
        intervals: Intervals | None,
        at_iou: float | None,
        score_threshold: float | None,
        album: Album,
    ) -> None:
        self._result, self._album, self._asked = result, album, score_threshold
        self._iou = result.protocol.iou_thresholds[result.protocol.threshold_index(at_iou)]
        self._at = f"At {result.protocol.needs.measure} {self._iou:g}"
        self._curves, self._write = Curves.of(result, self._iou), ThresholdWriter(result.outcomes.score)
        self._pooled = result.curve(iou=self._iou).by_threshold()
        self._threshold = find_point(self._pooled).threshold if score_threshold is None else score_threshold

        errors, classes = explanation.errors, class_table(result, intervals)
        lengths = {name: int(row["detections"]) for name, row in result.per_class.items()}
        self._views = ClassViews(classes, self._ap_heading(classes), self._curves, lengths, result.outcomes.score)
        examples, accounts = self._accounts(errors) if errors else (None, [])
        errors_table = explained.errors_table(errors) if errors else None
        readings = explanation.readings and explained.readings_table(explanation.readings, result.protocol)
        slices = explanation.slices and explained.slices_table(explanation.slices)
        lead = f"{self._at}. Of the detections that score 0.8, 80% should be right."
        self.sections = [
            self._summary(explanation, intervals),
            Section("Readings", "Why AP may be so low", "", [TableBlock(readings)] if readings else []),
            self._classes(errors),
            self._views.section(errors_table and _class_errors_frame(errors_table, self._at), bool(errors)),
            *accounts,
            self._thresholds(),
            self._overlaps(),
            Section("Slices", "Subsets of the images", "", [TableBlock(slices)] if slices else []),
            sections.calibration_section(result.calibration(iou=self._iou), lead),
            _protocols(explanation),
        ]
        self.data = self._views.data(examples, lambda name: _class_errors(errors, examples, name))

    def _ap_heading(self, classes: Table) -> str:
        own = f"AP {self._result.protocol.interpolation}"
        return own if own in classes.headings else "AP"

    def _summary(self, explanation: Explanation, intervals: Intervals | None) -> Section:
        result, steps = self._result, explanation.bridge.steps if explanation.bridge else []
        table = summary_table(result, intervals)
        if intervals:
            note = f" In brackets are {table.headings[-1]}s, from {intervals.resampling.resamples:,} resamples."
            table = replace(table, note=table.note + note)
        rules = [("protocol", result.protocol.name), *((step.rule, step.before) for step in steps)]
        numbers = Numbers(table, result.headline, rules, sections.what_was_read(result.sources))
        return Section("Summary", "Summary", "", [numbers])

    def _classes(self, errors: ErrorAnalysis | None) -> Section:
        table = self._views.table
        if errors:
            rows = [[*row, errors.costliest(row[0])[0]] for row in table.rows]
            table = replace(table, headings=[*table.headings, "costliest error"], rows=rows)
        blocks = [
            TableBlock(table, bars=self._ap_heading(table)),
            replace(sections.precision_recall_figure(self._curves), is_half=False) if len(table.rows) != 1 else None,
        ]
        return Section("Classes", "Classes", "The worst come first. A name leads to that class's own view.", blocks)

    def _accounts(self, errors: ErrorAnalysis) -> tuple[Examples, list[Section]]:
        """The sections on errors, their examples and whole images."""
        result, pictures = self._result, self._album.pictures
        has_picture = pictures.is_found if pictures else np.ones(len(result.scope.images), np.bool_)
        mistakes = Mistakes(result, self._iou, self._threshold, has_picture)
        matrix = result.confusion_matrix(self._threshold, iou=self._iou)
        examples, cards = mistakes.examples(self._views.featured, matrix)
        self._album.add(cards)

        has_threshold = bool(np.isfinite(self._threshold))
        score = f" at score {self._write(self._threshold)}" if has_threshold else ""
        blocks = [
            _errors_block(errors, examples),
            sections.matrix_block(matrix, f"Confusion{score}", examples),
            sections.confusions_block(matrix, examples),
        ]
        lead = f"{self._at}, with a score threshold of {self._write(self._threshold)}." if has_threshold else ""
        remark = "These are the most confident false positives and the largest missed objects, not all of them."
        if result.has_inputs and not pictures:
            remark += " Give the folder of images to see the shapes on their photos."
        return examples, [
            Section("Errors", "Errors", _errors_lead(errors, self._at), blocks),
            sections.gallery_section(lead, SHOWN_KINDS, ROLES if result.has_inputs else {}, remark),
            Section("Images", "Images", lead, self._galleries(mistakes) if pictures else []),
        ]

    def _galleries(self, mistakes: Mistakes) -> list[Widget]:
        doubts = "The most confident detections that the labels contradict, one an image. The detector may be wrong."
        galleries = [
            ("The worst images", "By their false positives and missed objects.", mistakes.worst_images()),
            ("The likeliest labelling mistakes", doubts, mistakes.doubtful_labels()),
        ]
        return [
            Widget("fixed_gallery", {"title": title, "remark": remark, "cards": self._album.add(cards)})
            for title, remark, cards in galleries
            if cards
        ]

    def _thresholds(self) -> Section:
        points = {name: find_point(self._pooled, 1, **target) for name, target in _TARGETS.items()}
        if self._asked is not None:
            points = {f"score of {self._asked}": at_threshold(self._pooled, self._asked), **points}
        own = self._points_table("Each class's own best F1", "class", self._views.best)
        blocks = [
            self._views.threshold_widget("false positives per image,", "fp/image"),
            sections.f_beta_figure(self._curves),
            Figure(charts.roc(self._curves), "A detector's ROC curve: the recall that false positives buy."),
            TableBlock(self._points_table("One threshold for all classes", "aim", points)),
            TableBlock(own, is_folded=True) if len(own.rows) > 1 else None,
        ]
        lead = f"{self._at}. Detections that score the threshold or more are kept."
        return Section("Thresholds", "Choosing a threshold", lead, blocks)

    def _points_table(self, title: str, heading: str, points: Mapping[str, OperatingPoint]) -> Table:
        """With the answers first, where a narrow screen shows them."""
        table = operating_table(title, points, 1, self._write)
        names = [name if point.reached else f"{name} (not reached)" for name, point in points.items()]
        table = table.starting_with(["class", "threshold", "precision", "recall", "F1", "fp/image"])
        shown_columns = slice(1, 9)  # The last says which targets are not reached, which the names now do.
        rows = [[name, *row[shown_columns]] for name, row in zip(names, table.rows, strict=True)]
        return replace(table, headings=[heading, *table.headings[shown_columns]], rows=rows)

    def _overlaps(self) -> Section:
        result, measure = self._result, self._result.protocol.needs.measure
        has_objects, blocks = result.tally.positives[0, 0] > 0, []
        if len(result.protocol.iou_thresholds) > 1 and has_objects.any():
            ap, recall = (values[0, 0][has_objects].mean(axis=0) for values in (result.tally.ap, result.tally.recall))
            rows = list(zip(result.protocol.iou_thresholds, ap.tolist(), recall.tolist(), strict=True))
            blocks = [
                Figure(ap_per_iou(result), "The steeper the fall, the more AP is lost to loose placing."),
                TableBlock(Table("Means over classes", [measure, "AP", "recall"], rows), bars="AP", is_half=True),
            ]
        return Section(measure, "How tightly the detections fit", "", blocks)


def _errors_lead(errors: ErrorAnalysis, at: str) -> str:
    kind, gain = errors.costliest()
    advice = f" The costliest kind of error is “{kind}”: fixing it would add {shown(gain)}." if gain > 0 else ""
    return f"{at}, AP is {shown(errors.ap)}.{advice}"


def _errors_block(errors: ErrorAnalysis, examples: Examples) -> TableBlock:
    table = explained.errors_table(errors)
    rows = [[sections.kind_cell(kind, examples), *rest] for kind, *rest in table.rows]
    table = replace(table, title="The kinds of error", rows=rows, note=f"Counts are over all scores. {table.note}")
    return TableBlock(table, bars="AP gain", scale=(0, max(kind.gain for kind in errors.kinds.values())))


def _class_errors_frame(errors: Table, at: str) -> Table:
    note = (
        f"{at}, over all scores. The gain from class errors includes its own objects that are taken for others. "
        "That from missed objects is 0 until one is found."
    )
    return Table("What its errors cost", errors.headings[:3], [], note)


def _class_errors(errors: ErrorAnalysis | None, examples: Examples | None, name: str) -> Rows:
    own = errors.per_class[name] if errors else {}
    return [[sections.kind_cell(kind, examples, name), *numbers] for kind, numbers in own.items()]


def _protocols(explanation: Explanation) -> Section:
    tables = []
    if explanation.bridge:
        bridge = explained.bridge_table(explanation.bridge)
        tables = [explained.protocols_table(explanation.protocols), bridge.starting_with(["rule", "change", "AP"])]
    lead = "An AP can be set beside another only if both follow the same rules."
    blocks = [TableBlock(table, is_half=True) for table in tables]
    return Section("Protocols", "Why other tools give other numbers", lead, blocks)
