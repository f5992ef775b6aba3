"""Counts and rates as the score threshold falls, for detectors and classifiers alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detval.errors import InputError, quote
from detval.runtime.arrays import Array, Bools, Floats, Longs


def ratio(numerator: Any, denominator: Any) -> Any:
    """NaN where the denominator is 0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(numerator, denominator)


def f_beta(tp: Any, fp: Any, fn: Any, beta: float) -> Any:
    """Beta 0 gives precision, and infinite beta recall."""
    if not beta >= 0:
        raise InputError(f"beta: found {quote(beta)}, expected a number of 0 or more")
    precision_weight = 1 / (1 + beta * beta)
    return ratio(tp, tp + precision_weight * fp + (1 - precision_weight) * fn)


@dataclass(frozen=True, eq=False)
class Curve:
    """Point i counts what ranks at or before it. Scores fall."""

    scores: Floats
    tp: Longs
    fp: Longs
    positives: int
    negatives: int  # What false positives are measured against: negative samples, or for a detector images.

    @staticmethod
    def of_ranked(scores: Floats, is_hit: Bools, positives: int, negatives: int) -> "Curve":
        """One point for each ranked detection or sample."""
        tp = np.cumsum(is_hit, dtype=np.int64)
        return Curve(scores, tp, np.arange(1, len(tp) + 1) - tp, positives, negatives)

    def __len__(self) -> int:
        return len(self.scores)

    def by_threshold(self) -> "Curve":
        """Only the points that a threshold can give: tied scores pass or fail together."""
        is_last = np.ones(len(self), np.bool_)
        is_last[:-1] = self.scores[1:] != self.scores[:-1]
        return Curve(self.scores[is_last], self.tp[is_last], self.fp[is_last], self.positives, self.negatives)

    @property
    def rises(self) -> Longs:
        """The points at which recall rises."""
        return np.flatnonzero(np.diff(self.tp, prepend=0))

    @property
    def precision(self) -> Floats:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Floats:
        return ratio(self.tp, self.positives)

    @property
    def envelope(self) -> Floats:
        """The highest precision at each point or any later one."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    @property
    def false_positive_rate(self) -> Floats:
        """Per negative sample for a classifier, and per image for a detector."""
        return ratio(self.fp, self.negatives)

    def f_beta(self, beta: float = 1.0) -> Floats:
        return f_beta(self.tp, self.fp, self.positives - self.tp, beta)

    def columns(self) -> dict[str, Array]:
        """For pandas or polars."""
        names = ("tp", "fp", "precision", "recall", "false_positive_rate")
        return {"score": self.scores, **{name: getattr(self, name) for name in names}}


def by_confidence(curves: Sequence[Curve]) -> Floats:
    """Precision and recall x curve x 1,000 confidences, as Ultralytics samples them."""
    confidence = np.linspace(0, 1, 1000)
    precision, recall = sampled = np.zeros((2, len(curves), len(confidence)))
    for row, curve in enumerate(curves):
        if len(curve):
            precision[row] = np.interp(-confidence, -curve.scores, curve.precision, left=1)
            recall[row] = np.interp(-confidence, -curve.scores, curve.recall, left=0)
    return sampled


def ultralytics_operating_point(precision: Floats, recall: Floats) -> tuple[float, float]:
    """The precision and recall that Ultralytics prints: class means where the smoothed mean F1 peaks."""
    if not len(precision):
        return float("nan"), float("nan")
    f1 = (2 * precision * recall / (precision + recall + 1e-16)).mean(axis=0)
    best = np.convolve(np.pad(f1, 50, mode="edge"), np.full(101, 1 / 101), mode="valid").argmax()
    return float(precision[:, best].mean()), float(recall[:, best].mean())
