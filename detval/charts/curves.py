"""Charts along the score threshold: precision-recall, ROC, F-beta and reliability."""

from collections.abc import Iterator

import numpy as np

from detval.analysis.calibration import Calibration
from detval.analysis.operating import find_point
from detval.charts.chart import NOTHING_TO_FIND, UNIT, Chart, Colour, Series, figure_of, range_of, thinned
from detval.charts.subjects import ClassChoice, Curves, ranked
from detval.engine.curves import Curve
from detval.runtime.arrays import Floats

_LEVELS = np.linspace(0, 1, 101)
_MOST_FAINT_LINES = 40
_NO_SCORES = "There are no scores."


def precision_recall(curves: Curves, classes: ClassChoice = None) -> Chart:
    named, order, series = curves.named(classes), ranked(curves.ap), []
    for position, (label, name) in enumerate(named.items()):
        curve, text = curves.curve(label), f"{name}, AP {figure_of(curves.ap[label])}"
        series.append(Series(*thinned(curve.recall, curve.precision), "", position, "thin"))
        series.append(Series(*thinned(*envelope_steps(curve)), text, position, steps="steps-pre"))
    if classes is None and len(order) > 1:
        if len(named) < len(order):
            shown = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_FAINT_LINES)).astype(np.int64)]
            heights = np.concatenate([np.r_[_sampled(curves.curve(label)), np.nan] for label in shown.tolist()])
            text = "each class" if len(shown) == len(order) else f"{len(shown)} evenly ranked classes"
            series.append(Series(np.tile(np.r_[_LEVELS, np.nan], len(shown)), heights, text, "grey", "thin"))
        total = np.zeros(len(_LEVELS))
        for label in order.tolist():
            total += _sampled(curves.curve(label))
        text = f"mean of {len(order):,}, AP {figure_of(curves.ap[order].mean())}"
        series.append(Series(_LEVELS, total / len(order), text, "ink"))
    if series:
        series.append(Series(np.empty(0), np.empty(0), "before interpolation", 0, "thin"))
    return Chart(f"Precision and recall{curves.where}", "recall", "precision", series)


def envelope_steps(curve: Curve) -> tuple[Floats, Floats]:
    """From recall 0 to 1. Each value holds up to its recall."""
    rises = curve.rises
    recall, envelope = curve.recall[rises], curve.envelope[rises]
    return np.concatenate([[0], recall, [1]]), np.concatenate([[envelope.max(initial=0)], envelope, [0]])


def _sampled(curve: Curve) -> Floats:
    return np.append(curve.envelope, 0.0)[curve.recall.searchsorted(_LEVELS)]


def _lines(curves: Curves, classes: ClassChoice) -> Iterator[tuple[str, Curve, Colour]]:
    """Each named class, after a detector's classes pooled."""
    named = curves.named(classes)
    if curves.pooled and classes is None and len(named) > 1:
        yield "all classes", curves.pooled().by_threshold(), "ink"
    for position, (label, name) in enumerate(named.items()):
        yield name, curves.curve(label).by_threshold(), position


def roc(curves: Curves, classes: ClassChoice = None) -> Chart:
    if curves.pooled:
        return _recall_by_budget(curves, classes)
    series = []
    for name, curve, colour in _lines(curves, classes):
        rate, recall = np.r_[0, curve.false_positive_rate], np.r_[0, curve.recall]
        area = float(np.diff(rate) @ (recall[1:] + recall[:-1]) / 2)
        series.append(Series(*thinned(np.nan_to_num(rate), recall), f"{name}, AUC {figure_of(area)}", colour))
    guess = Series(np.array(UNIT), np.array(UNIT), "", "grey", "dashed")
    return Chart("ROC", "false positive rate", "true positive rate", [guess, *series] if series else [])


def _recall_by_budget(curves: Curves, classes: ClassChoice) -> Chart:
    """A logarithmic axis has no 0, so a line without false positives starts at the edge, at half of one."""
    series, edge, most = [], 0.5, 10
    for name, curve, colour in _lines(curves, classes):
        edge = 0.5 / max(curve.negatives, 1)
        fp = np.r_[0, curve.fp, curve.fp.max(initial=1)]
        recall, most = np.r_[0, curve.recall, curve.recall.max(initial=0)], max(most, fp[-1])
        series.append(Series(*thinned(edge * np.maximum(2 * fp, 1), recall, log_x=True), name, colour))
    title = f"Recall and false positives{curves.where}"
    return Chart(title, "false positives per image", "recall", series, (edge, 2.4 * edge * most), is_log_x=True)


def f_beta(curves: Curves, beta: float = 1.0, classes: ClassChoice = None) -> Chart:
    series = []
    for name, curve, colour in _lines(curves, classes):
        is_finite, peak = np.isfinite(curve.scores), find_point(curve, beta)
        points = thinned(curve.scores[is_finite], np.nan_to_num(curve.f_beta(beta))[is_finite])
        if peak.reached:
            name += f", {figure_of(peak.f_beta)} at {curves.writer(curve)(peak.threshold)}"
        series.append(Series(*points, name, colour, steps="steps-post"))
        if peak.reached:
            series.append(Series(np.array([peak.threshold]), np.array([peak.f_beta]), "", colour, "dots"))
    scores = np.concatenate([[], *(line.x for line in series)])
    return Chart(
        f"F{beta:g} and the score threshold{curves.where}",
        "score threshold",
        f"F{beta:g}",
        series if len(scores) else [],
        UNIT if ((scores >= 0) & (scores <= 1)).all() else range_of(scores),
        message=_NO_SCORES if series else NOTHING_TO_FIND,
    )


def reliability(calibration: Calibration) -> Chart:
    series, is_filled = [], calibration.counts > 0
    if is_filled.any():
        heights = np.r_[0, np.repeat(calibration.counts / calibration.counts.sum(), 2), 0]
        measured = f"measured, ECE {figure_of(calibration.error)}"
        series = [
            Series(np.repeat(calibration.edges, 2), heights, "share of all scores", "grey", "area"),
            Series(np.array(UNIT), np.array(UNIT), "perfectly calibrated", "ink", "dashed"),
            Series(calibration.confidence[is_filled], calibration.precision[is_filled], measured, 0, "marked"),
        ]
    message = _NO_SCORES if calibration.is_probability else "The scores are not probabilities."
    return Chart("Reliability of the scores", "score", "share that is right", series, message=message)
