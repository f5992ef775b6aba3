"""The report on a classifier."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detval.analysis.confusion import ConfusionMatrix
from detval.charts import curves as charts
from detval.charts.subjects import Curves
from detval.classification import ClassificationResult, classify_file
from detval.display.table import Table
from detval.errors import InputError, plural, quote
from detval.reporting import sections
from detval.reporting.album import Album, Card
from detval.reporting.blocks import Numbers, TableBlock
from detval.reporting.class_views import ClassViews
from detval.reporting.examples import CORRECT, Cases, Examples
from detval.reporting.figures import Figure
from detval.reporting.marks import score_text
from detval.reporting.page import Page, Section
from detval.runtime.arrays import Array
from detval.runtime.declared import is_path

_OF_ONE_LABEL = {"wrong": "a sample that is taken for another class", CORRECT: "a sample that is given its class"}
_OF_MANY_LABELS = {
    "false positive": "a label that the sample does not have",
    "missed": "a label that the sample is not given",
    CORRECT: "a label that the sample has",
}
_CASES_PER_KIND = 8  # for each class of multi-label data


def table_page(path: Any, title: str | None, **options: Any) -> Page:
    if not is_path(path):
        raise InputError(f"detections: found none, and {quote(path)} is not the path of a classifier's table")
    try:
        result = classify_file(path, **options)
    except InputError as error:
        raise InputError(
            f"{error}. A file on its own is read as a classifier's table. For a detector, add DT."
        ) from None
    return classification_page(result, title or sections.base_name(path))


def classification_page(result: ClassificationResult, title: str | None) -> Page:
    if not isinstance(result, ClassificationResult):
        raise InputError(f"result: found a {type(result).__name__}, expected a ClassificationResult")
    (classes, means, summary), samples = result.tables()[-3:], result.samples
    curves = Curves.of(result, None) if result.has_scores else None
    lengths = dict.fromkeys(map(str, result.classes), len(samples.truth))
    classes = classes.starting_with(["class", "f1"])
    views = ClassViews(classes, "f1", curves, lengths, np.empty(0) if samples.scores is None else samples.scores)
    matrix = None if samples.is_multi_label else result.confusion_matrix()
    kinds = _OF_MANY_LABELS if samples.is_multi_label else _OF_ONE_LABEL
    examples, cards = _examples(result, list(kinds), views.featured, matrix)
    album = Album(np.empty((0, 2)), None, 1)
    album.add(cards)

    numbers = Numbers(summary, "accuracy", sources=sections.what_was_read(result.sources))
    lead = "The worst come first. A name leads to that class's own view."
    blocks = (
        [
            sections.matrix_block(matrix, "Samples by truth and prediction", examples),
            sections.confusions_block(matrix, examples),
        ]
        if matrix
        else []
    )
    remark = "These are the most confident mistakes, not all of them. Samples are counted from 1."
    parts = [
        Section("Summary", "Summary", "", [numbers, TableBlock(means)]),
        Section("Classes", "Classes", lead, [TableBlock(views.table, bars="f1")]),
        views.section(None, matrix is not None),
        Section("Confusion", "Confusion", "", blocks),
        sections.gallery_section("", kinds, {}, remark),
        *(_score_sections(result, curves, views) if curves else []),
    ]
    subtitle = f"{summary.title}, {plural(len(result.classes), 'class')}"
    data = views.data(examples, lambda _: []) | album.data()
    return Page(title or "Classifier", subtitle, result.warnings, parts, data, input_files=result.input_files)


def _score_sections(result: ClassificationResult, curves: Curves, views: ClassViews) -> list[Section]:
    figures = [
        sections.precision_recall_figure(curves),
        Figure(charts.roc(curves), "A classifier that guesses lies on the diagonal."),
    ]
    rows = [
        [name, views.best_thresholds[name], point.precision, point.recall, point.f_beta, point.tp, point.fp, point.fn]
        for name, point in views.best.items()
    ]
    headings = ["class", "threshold", "precision", "recall", "F1", "tp", "fp", "fn"]
    table = Table("Each class's best F1", headings, rows, "The thresholds are chosen on these same samples.")
    blocks = [
        views.threshold_widget("a false positive rate of", "fp rate"),
        replace(sections.f_beta_figure(curves), is_half=False),
        TableBlock(table),
    ]
    is_top = result.task != "multi-label" and len(result.scored_classes) > 1
    return [
        Section("Curves", "Curves", "Each class is set against all the others.", figures),
        Section("Thresholds", "Choosing a threshold", "Samples that score the threshold or more are positive.", blocks),
        sections.calibration_section(
            result.calibration(), "Of each sample's highest score." if is_top else "Of all scores."
        ),
    ]


def _examples(
    result: ClassificationResult, kinds: Sequence[str], featured: list[str], matrix: ConfusionMatrix | None
) -> tuple[Examples, list[Card]]:
    names = list(map(str, result.classes))
    if result.samples.is_multi_label:
        cases, rows = _label_cases(result, np.flatnonzero(np.isin(names, featured)))
    else:
        cases, rows = _sample_cases(result)
    examples, cards = Examples(cases, kinds, names, featured, matrix), []
    for case, tags in zip(examples.rows.tolist(), examples.tags, strict=True):
        row, label, prediction = int(rows[case]), int(cases.label[case]), int(cases.prediction[case])
        is_confused = prediction not in (-1, label)
        title = f"{names[label]} → {names[prediction]}" if is_confused else names[label]
        scores = {own: result.scores_of(own) for own in ([prediction, label] if is_confused else [label])}
        told = [f"{names[own]} {score_text(column[row])}" for own, column in scores.items() if column is not None]
        cards.append(Card(f"sample {row + 1:,}", title, f"Scores: {', '.join(told)}." if told else "", None, tags))
    return examples, cards


def _sample_cases(result: ClassificationResult) -> tuple[Cases, Array]:
    """Each sample with its row, the most confident mistakes first."""
    (truth, said), scores = result.labels(), result.samples.scores
    confidence = np.zeros(len(truth))
    if scores is not None and scores.shape[1] > 1:
        confidence = scores[np.arange(len(truth)), said].astype(np.float64)
    elif scores is not None:
        confidence = np.where(said == result.samples.positive, scores[:, 0], 1 - scores[:, 0])
    rows = np.lexsort((-confidence, truth == said))
    truth, said = truth[rows].astype(np.int64), said[rows].astype(np.int64)
    return Cases((truth == said).astype(np.int64), truth, truth, said), rows


def _label_cases(result: ClassificationResult, labels: Array) -> tuple[Cases, Array]:
    """A few samples of each class and kind, with their rows. All would be as many as the scores."""
    found, (true_sets, said_sets) = [], result.label_sets()
    for label in labels.tolist():
        has, said, scores = true_sets.samples_of(label), said_sets.samples_of(label), result.scores_of(label)
        is_said = np.isin(has, said)
        for kind, (rows, sign) in enumerate([(np.setdiff1d(said, has), -1), (has[~is_said], 1), (has[is_said], -1)]):
            if scores is not None:
                rows = rows[np.argsort(sign * scores[rows], kind="stable")]
            found += [(kind, label, row) for row in rows[:_CASES_PER_KIND].tolist()]
    kinds, labels, rows = np.array(sorted(found, key=lambda case: case[0]), np.int64).reshape(-1, 3).T
    nowhere = np.full(len(rows), -1)
    return Cases(kinds, labels, nowhere, nowhere), rows
