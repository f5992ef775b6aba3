"""From a precision-recall curve to AP, for detectors and classifiers alike.

Recall moves only at true positives, and the envelope peaks only there. So a curve is the precision at each true
positive in rank order, with the number of positives.
"""

from typing import NamedTuple

import numpy as np

from detval.runtime.arrays import Floats, Indices
from detval.runtime.jit import step

_NONE, _ALL_POINT, _LEVELS, _TRAPEZOID, _RAW_TRAPEZOID = range(5)


class Interpolation(NamedTuple):
    kind: int
    levels: Floats  # The recalls at which the curve is read, rising; empty if it is not sampled.

    @property
    def is_mean_of_levels(self) -> bool:
        return self.kind == _LEVELS


def at_levels(levels: Floats) -> Interpolation:
    """The mean of the envelope at the first point that reaches each recall."""
    return Interpolation(_LEVELS, np.array(levels, np.float64))


# The grids are k * 0.1 and k * 0.01, which at some k lie a hair above k / 10 and k / 100.
INTERPOLATIONS = {
    "none": Interpolation(_NONE, np.empty(0)),
    "all-point": Interpolation(_ALL_POINT, np.empty(0)),
    "11-point": at_levels(np.linspace(0, 1, 11)),
    "101-point": at_levels(np.linspace(0, 1, 101)),
    "trapezoid": Interpolation(_TRAPEZOID, np.linspace(0, 1, 101)),
    "raw-trapezoid": Interpolation(_RAW_TRAPEZOID, np.empty(0)),
}


@step
def find_needed(interpolation: Interpolation, positives: int, needed: Indices) -> None:
    """For each level, the fewest true positives whose recall reaches it."""
    for i in range(len(interpolation.levels)):
        level = interpolation.levels[i]
        count = max(int(level * positives) - 1, 0)
        while count / positives < level:
            count += 1
        needed[i] = count


@step
def integrate(
    interpolation: Interpolation, precision: Floats, found: int, positives: int, needed: Indices, samples: Floats
) -> float:
    """AP of precision[:found], which becomes its envelope unless the interpolation is "none".

    `precision` has a spare place at its end. `needed` is from `find_needed`; `samples` receives the envelope there.
    """
    total, peak = 0.0, 0.0
    precision[found] = 0.0
    if interpolation.kind == _NONE:
        for i in range(found):
            total += precision[i]
        return total / positives
    for i in range(found - 1, -1, -1):
        peak = precision[i] if precision[i] > peak else peak
        precision[i] = peak
        total += peak
    if interpolation.kind == _ALL_POINT:
        return total / positives
    total = 0.0
    for i in range(len(interpolation.levels)):
        samples[i] = precision[min(max(needed[i] - 1, 0), found)]
        total += samples[i]
    return total / len(interpolation.levels)


@step
def is_trapezoid(interpolation: Interpolation) -> bool:
    return interpolation.kind == _TRAPEZOID


@step
def is_raw_trapezoid(interpolation: Interpolation) -> bool:
    return interpolation.kind == _RAW_TRAPEZOID


@step
def integrate_raw_lines(seen: Indices, found: int, positives: int) -> float:
    """CrowdHuman's AP: trapezoids under the curve itself, from its first point on. `seen` is as below."""
    total = 0.0
    for i in range(found):
        if seen[i] > 1:
            total += (i / (seen[i] - 1) + (i + 1) / seen[i]) / 2
    return total / positives


@step
def integrate_lines(
    levels: Floats, envelope: Floats, seen: Indices, found: int, positives: int, needed: Indices, samples: Floats
) -> float:
    """Ultralytics' AP: the envelope is joined by straight lines, read at the levels and summed by trapezoids.

    The curve starts at precision 1 and drops to 0 at its last recall. seen[i] is the rank of true positive i among
    all counted detections, from 1.
    """
    total = 0.0
    for i in range(len(levels)):
        passed = needed[i] if needed[i] / positives == levels[i] else needed[i] - 1
        samples[i] = 0.0
        if passed < found:
            end = start = envelope[passed]
            if seen[passed] == (seen[passed - 1] if passed else 0) + 1:  # No false positive lies between.
                start = envelope[passed - 1] if passed else 1.0
            samples[i] = start + (end - start) * (levels[i] * positives - passed)
        if i:
            total += (levels[i] - levels[i - 1]) * (samples[i] + samples[i - 1]) / 2
    return total
