"""One view of a detector's or a classifier's curves, so that each chart is written once for both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from detval.analysis.calibration import Calibration
from detval.analysis.operating import ThresholdWriter
from detval.charts.chart import COLOUR_COUNT
from detval.charts.names import short_names
from detval.classification import ClassificationResult
from detval.data.catalog import Classes
from detval.data.join.lookup import find_classes
from detval.engine.curves import Curve
from detval.errors import InputError
from detval.io.keys import Key
from detval.result import Result
from detval.runtime.arrays import Array, Floats

Scored: TypeAlias = Result | ClassificationResult
ClassChoice: TypeAlias = Key | Sequence[Key] | None


def ranked(values: Floats) -> Array:
    """The positions of the defined values, from the highest down."""
    return np.argsort(-values, kind="stable")[: np.count_nonzero(~np.isnan(values))]


def landmarks(order: Array) -> dict[int, str]:
    """The classes that stand for too many to name."""
    return {int(order[0]): "best", int(order[len(order) // 2]): "median", int(order[-1]): "worst"}


@dataclass(frozen=True, eq=False)
class Curves:
    classes: Classes
    ap: Floats  # for each class; NaN without positives
    curve: Callable[[int], Curve]  # of the class at a position
    writer: Callable[[Curve], ThresholdWriter]  # for the thresholds of one of these curves
    pooled: Callable[[], Curve] | None = None  # Only a detector has one.
    where: str = ""  # such as " at IoU 0.5"

    @staticmethod
    def of(result: Scored, iou: float | None) -> "Curves":
        if isinstance(result, Result):
            protocol, position = result.protocol, result.protocol.threshold_index(iou)
            where = f" at {protocol.needs.measure} {protocol.iou_thresholds[position]:g}"
            curve = partial(result.curve_at, threshold=position)
            shared, pooled = ThresholdWriter(result.outcomes.score), cache(partial(curve, None))
            return Curves(result.scope.classes, result.ap[:, position], curve, lambda _: shared, pooled, where)
        _require_scores(result, iou)
        names = result.scored_classes
        ap = np.array([result.per_class[name]["AP"] for name in names], np.float64)
        return Curves(Classes.of(names), ap, result.curve_at, lambda curve: ThresholdWriter(curve.scores))

    def named(self, classes: ClassChoice) -> dict[int, str]:
        """The classes that get a line and a label: those asked for, all of a few, or the landmarks of many."""
        order, roles = ranked(self.ap), {}
        if classes is not None:
            chosen = find_classes(
                [classes] if isinstance(classes, int | str) else list(classes), self.classes, "classes"
            )
        elif len(order) <= COLOUR_COUNT:
            chosen = order.tolist()
        else:
            roles = landmarks(order)
            chosen = list(roles)
        names = short_names(self.classes.names[label] for label in chosen)
        return {
            label: f"{roles[label]}: {name}" if roles else name
            for label, name in zip(chosen, names, strict=True)
            if not np.isnan(self.ap[label])
        }


def _require_scores(result: object, iou: float | None) -> None:
    if not isinstance(result, ClassificationResult) or not result.has_scores:
        found = "labels without scores" if isinstance(result, ClassificationResult) else f"a {type(result).__name__}"
        raise InputError(f"result: found {found}, expected a detector's result, or a classifier's with scores")
    if iou is not None:
        raise InputError("iou: it applies to a detector, and this result is a classifier's")


def calibration_of(result: Scored, bins: int = 10, iou: float | None = None) -> Calibration:
    if isinstance(result, Result):
        return result.calibration(iou=iou, bins=bins)
    _require_scores(result, iou)
    return result.calibration(bins)
