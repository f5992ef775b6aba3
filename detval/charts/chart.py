"""A chart as a value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from detval.runtime.arrays import Array, Floats

COLOUR_COUNT = 6
UNIT = (0.0, 1.0)
NOTHING_TO_FIND = "No class has anything to find."
_STEPS = 200

Colour = int | Literal["ink", "grey"]  # A position in the palette, the colour of text, or a quiet one.


class Series(NamedTuple):
    """NaN breaks a line. One without points is only an entry in the legend."""

    x: Array
    y: Array
    label: str = ""  # Without one, it is not in the legend.
    colour: Colour = 0
    form: Literal["line", "thin", "dashed", "marked", "dots", "area"] = "line"
    steps: Literal["default", "steps-pre", "steps-post"] = "default"  # as matplotlib's drawstyle


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    x_range: tuple[float, float] = UNIT
    y_range: tuple[float, float] = UNIT
    is_log_x: bool = False
    message: str = NOTHING_TO_FIND  # Stands in place of the series if there are none.

    @property
    def legend(self) -> list[int]:
        """The positions of the labelled series. That of all classes comes first."""
        labelled = [position for position, series in enumerate(self.series) if series.label]
        is_main = {i: (self.series[i].colour, self.series[i].form) == ("ink", "line") for i in labelled}
        return sorted(labelled, key=lambda position: not is_main[position])


def figure_of(value: float) -> str:
    return f"{value:.3f}" if np.isfinite(value) else "-"


def range_of(values: Array, margin: float = 0.05) -> tuple[float, float]:
    """Limits for an axis that shows the values, but for those so large that its length would overflow."""
    finite = values[np.abs(values) < 1e300]
    if not len(finite):
        return UNIT
    low, high = float(finite.min()), float(finite.max())
    room = margin * (high - low) or 0.05 * abs(high) or 0.05
    return low - room, high + room


def band(x: Array, low: Array, high: Array, label: str = "", colour: Colour = 0) -> Series:
    return Series(np.r_[x, x[::-1]], np.r_[low, high[::-1]], label, colour, "area")


def thinned(x: Floats, y: Floats, log_x: bool = False, steps: int = _STEPS) -> tuple[Floats, Floats]:
    """A few hundred of a line's points, spread evenly along it. Its ends stay, and both ends of every long step."""
    if len(x) <= 2 * steps:
        return x, y
    moves = sum(np.abs(np.diff(v, prepend=v[0])) / (np.ptp(v) or 1) for v in (np.log(x) if log_x else x, y))
    way = np.cumsum(moves)
    step = (way * (steps / (way[-1] or 1))).astype(np.int64)
    ends = np.flatnonzero(np.diff(step))
    kept = np.unique([0, *ends, *ends + 1, len(x) - 1])
    return x[kept], y[kept]
