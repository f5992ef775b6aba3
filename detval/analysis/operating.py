"""Counts and rates at one score threshold, and the thresholds that meet a target."""

from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context, Decimal
from typing import TypeVar

import numpy as np

from detval.engine.curves import Curve, f_beta, ratio
from detval.errors import InputError, quote
from detval.runtime.arrays import Array, Floats
from detval.runtime.interface import option_name

Number = TypeVar("Number", float, Floats)

_DECIMALS = 4
_ALL_DIGITS = 17  # They tell any two floats apart.


@dataclass(frozen=True)
class OperatingPoint:
    """What keeping the scores of `threshold` or more gives. An infinite threshold keeps nothing."""

    threshold: float
    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    f_beta: float
    fp_per_image: float
    reached: bool = True  # False: no threshold meets the target, and this is the nearest point.


def require_threshold(threshold: float | None) -> None:
    if threshold != threshold:
        raise InputError(f"{option_name('score_threshold')}: found NaN, expected a number")


def at_threshold(curve: Curve, threshold: float, beta: float = 1.0) -> OperatingPoint:
    require_threshold(threshold)
    kept = len(curve) - int(np.searchsorted(curve.scores[::-1], threshold))
    tp, fp = (int(curve.tp[kept - 1]), int(curve.fp[kept - 1])) if kept else (0, 0)
    fn = curve.positives - tp
    return OperatingPoint(
        threshold=float(threshold),
        tp=tp,
        fp=fp,
        fn=fn,
        precision=float(ratio(tp, tp + fp)),
        recall=float(ratio(tp, tp + fn)),
        f_beta=float(f_beta(tp, fp, fn, beta)),
        fp_per_image=float(ratio(fp, curve.negatives)),
    )


def find_point(
    curve: Curve,
    beta: float = 1.0,
    precision: float | None = None,
    recall: float | None = None,
    fp_per_image: float | None = None,
) -> OperatingPoint:
    """The point with the best F-beta; or that with most recall at a `precision` or within a budget of
    `fp_per_image`; or that with most precision at a `recall`. Of equally good points, the highest threshold."""
    targets = {"precision": precision, "recall": recall, "fp_per_image": fp_per_image}
    given = {name: value for name, value in targets.items() if value is not None}
    if len(given) > 1:
        raise InputError(f"found the targets {' and '.join(given)}, expected one at a time")
    for name, value in given.items():
        if not 0 <= value <= (np.inf if name == "fp_per_image" else 1):
            expected = "0 or more" if name == "fp_per_image" else "a number from 0 to 1"
            raise InputError(f"{name}: found {quote(value)}, expected {expected}")
    points = curve.by_threshold()
    if not len(points) or not points.positives:
        return replace(at_threshold(curve, np.inf, beta), reached=False)
    slack, merit = np.zeros(len(points)), points.f_beta(beta)
    for name, value in given.items():
        level, merit = trade_off(points, name)
        slack = level - target_level(name, value)
    is_reached = bool(slack.max() >= 0)
    best = np.where(slack >= min(slack.max(), 0), merit, -1).argmax()
    return replace(at_threshold(curve, points.scores[best], beta), reached=is_reached)


def trade_off(points: Curve, target: str) -> tuple[Floats, Floats]:
    """For each point: the highest `target_level` that it meets, and the merit that chooses among those that do."""
    if target == "recall":
        return points.recall, points.precision
    level = points.precision if target == "precision" else points.false_positive_rate
    return target_level(target, level), points.recall


def target_level(target: str, value: Number) -> Number:
    """A target on a scale on which higher is harder to meet. Applied twice, it gives the value back."""
    return -value if target == "fp_per_image" else value


class ThresholdWriter:
    """Shortens thresholds only so far that, typed in again, they keep the same ones of these scores."""

    def __init__(self, scores: Array) -> None:
        self._scores = np.sort(np.asarray(scores, np.float64))

    def __call__(self, threshold: float) -> Decimal:
        """With four decimals or more. One that is none of the scores came from the user, and keeps its digits."""
        exact = Decimal(repr(float(threshold)))
        if not exact.is_finite():
            return exact
        place = int(self._scores.searchsorted(threshold))
        if place < len(self._scores) and self._scores[place] == threshold:
            exact = _shortest_above(exact, float(self._scores[place - 1]) if place else -np.inf)
        padded = Decimal(f"{exact:.{_DECIMALS}f}")
        return padded if padded == exact else exact


def _shortest_above(value: Decimal, lower: float) -> Decimal:
    """`value`, cut to the fewest digits that leave it above `lower`."""
    for digits in range(max(value.adjusted() + 1 + _DECIMALS, 1), _ALL_DIGITS):
        if float(cut := Context(digits, ROUND_FLOOR).create_decimal(value)) > lower:
            return cut
    return value
