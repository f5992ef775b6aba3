"""The answers of the threshold that moves. The page only looks them up.

For each aim, a curve has rising `levels` and the point that answers each. The answer to a wish is that of the first
level at or above it. A short curve has every level at which the answer changes; a long one has a grid of them.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from detval.analysis.operating import ThresholdWriter, find_point, target_level, trade_off
from detval.display.table import shown
from detval.engine.curves import Curve
from detval.reporting.figures import round_numbers
from detval.runtime.arrays import Array, Floats, Longs

FINEST_GRID = 1000  # steps from 0 to 1
_GRIDS = (FINEST_GRID, 100, 20, 10)
_POINTS_PER_STEP = 3  # About what a grid costs, so a curve with no more than this is held whole.
_MOST_POINTS = 25_000  # of all classes together
_TARGETS = ("precision", "recall", "fp_per_image")


class Grid:
    """The wishes that a long curve answers exactly."""

    def __init__(self, steps: int, score_range: tuple[float, float]) -> None:
        self.steps, self._score_range = steps, score_range

    @staticmethod
    def within_budget(lengths: Sequence[int], score_range: tuple[float, float]) -> "Grid":
        """The finest that suits curves of up to these lengths."""
        fitting = (n for n in _GRIDS if np.minimum(lengths, _POINTS_PER_STEP * n).sum() <= _MOST_POINTS)
        return Grid(next(fitting, _GRIDS[-1]), score_range)

    @cached_property
    def wishes(self) -> dict[str, Floats]:
        """Rising, for each aim."""
        shares, (low, high) = np.arange(self.steps + 1) / self.steps, self._score_range
        digits = (10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90) if self.steps >= 100 else (10, 20, 50)
        budgets = [0.0, *(float(f"{digit}e{power}") for power in range(-5, 2) for digit in digits)]
        scores = shares if low >= 0 and high <= 1 else round_numbers(low, high, self.steps + 1)
        return {"threshold": scores, "precision": shares, "recall": shares, "fp_per_image": np.array(budgets)}


def answers_of(name: str, curve: Curve, grid: Grid, write: ThresholdWriter) -> dict[str, object]:
    """For a curve with a point for each distinct score, and with something to find."""
    is_whole = len(curve) <= _POINTS_PER_STEP * grid.steps
    finite = np.flatnonzero(np.isfinite(curve.scores))[::-1]
    aims = {"threshold": (curve.scores[finite], finite)} | {target: _front(curve, target) for target in _TARGETS}
    if not is_whole:
        for aim, (levels, points) in aims.items():
            aims[aim] = _on_grid(levels, points, np.sort(target_level(aim, grid.wishes[aim])))
    best = np.flatnonzero(curve.scores == find_point(curve).threshold)
    held = np.unique(np.concatenate([best, *(points for _, points in aims.values())]))
    return {
        "name": name,
        "isWhole": is_whole,
        "points": _texts(curve, held, write),
        "best": held.searchsorted(best).tolist(),
        "aims": {aim: [levels.tolist(), held.searchsorted(points).tolist()] for aim, (levels, points) in aims.items()},
        "nothing": f"- 0 0 {curve.positives:,} - 0.0000 0.0000 0.0000",
    }


def _front(curve: Curve, target: str) -> tuple[Floats, Longs]:
    """The points that `find_point` can choose for a target, each with the highest level that it meets."""
    points = np.union1d(curve.rises, np.arange(min(len(curve), 1)))  # No other point is better than the one before.
    level, merit = (values[points] for values in trade_off(curve, target))
    preferred = np.flatnonzero(np.isfinite(level))
    preferred = preferred[np.argsort(-merit[preferred], kind="stable")]
    highest = np.maximum.accumulate(level[preferred])
    is_harder = np.diff(highest, prepend=-np.inf) > 0
    return highest[is_harder], points[preferred[is_harder]]


def _on_grid(levels: Floats, points: Longs, wishes: Floats) -> tuple[Floats, Longs]:
    """The last level stays, so that a target that cannot be reached is known as such."""
    kept = np.append(wishes[wishes < levels.max(initial=-np.inf)], levels[-1:])
    return kept, points[levels.searchsorted(kept)]


def _texts(curve: Curve, held: Array, write: ThresholdWriter) -> list[str]:
    """Each point as the words of its row: threshold, tp, fp, fn, precision, recall, F1 and false positive rate."""
    part = Curve(curve.scores[held], curve.tp[held], curve.fp[held], curve.positives, curve.negatives)
    numbers = (part.tp, part.fp, part.positives - part.tp, part.precision, part.recall, part.f_beta())
    columns = [column.tolist() for column in (*numbers, part.false_positive_rate)]
    thresholds = map(write, part.scores.tolist())
    return [" ".join(map(shown, row)) for row in zip(thresholds, *columns, strict=True)]
