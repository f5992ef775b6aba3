"""A `Chart` as SVG paths. Its text is HTML, which keeps its size on a phone and follows the page's theme."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detval.charts.chart import COLOUR_COUNT, Chart, Series
from detval.reporting.blocks import Block
from detval.runtime.arrays import Array, Floats

_SIDE = 1000  # Of the square that paths are drawn in. The page stretches it.
_MOST_TICKS = 6


class Stroke(NamedTuple):
    look: str  # Its classes in the style sheet.
    path: str
    dots: str
    label: str


class Tick(NamedTuple):
    share: float  # of the way along its axis
    text: str


@dataclass(frozen=True)
class Figure(Block):
    chart: Chart
    caption: str
    is_half: bool = True

    @property
    def strokes(self) -> list[Stroke]:
        return [stroke_of(series, self.chart) for series in self.chart.series]

    @property
    def x_ticks(self) -> list[Tick]:
        return _ticks(self.chart.x_range, self.chart.is_log_x)

    @property
    def y_ticks(self) -> list[Tick]:
        return _ticks(self.chart.y_range, False)


def stroke_of(series: Series, chart: Chart) -> Stroke:
    x, y = _shares(series.x, chart.x_range, chart.is_log_x), 1 - _shares(series.y, chart.y_range, False)
    points = np.round(np.column_stack([x, y]) * _SIDE)
    dots = ""
    if series.form in ("marked", "dots"):  # Lines of no length, whose round ends make dots.
        dots = "".join(f"M{a:.0f} {b:.0f}h0" for a, b in points.tolist() if math.isfinite(a + b))
    if series.steps != "default":
        xs, ys = np.repeat(points, 2, axis=0).T
        points = np.column_stack([xs[:-1], ys[1:]] if series.steps == "steps-pre" else [xs[1:], ys[:-1]])
    colour = series.colour if isinstance(series.colour, str) else f"colour-{series.colour % COLOUR_COUNT}"
    return Stroke(f"{colour} {series.form}", _path(points.tolist()), dots, series.label)


def _path(points: Sequence[list[float]]) -> str:
    words: list[str] = []
    last = None
    for point in points:
        if not math.isfinite(sum(point)):
            last = None
        elif point != last:
            words.append(f"{'M' if last is None else ' '}{point[0]:.0f} {point[1]:.0f}")
            last = point
    return "".join(words)


def _shares(values: Array, limits: tuple[float, float], is_log: bool) -> Floats:
    low, high = np.log(limits) if is_log else limits
    return ((np.log(values) if is_log else values) - low) / (high - low)


def round_numbers(low: float, high: float, most: int) -> Floats:
    """Up to `most` multiples of 1, 2 or 5 times a power of ten, from `low` to `high`."""
    least = (high - low) / (most - 1)
    if not 1e-300 < least < 1e300:
        return np.array([low])
    exponent = math.floor(math.log10(least))
    factor = next(factor for factor in (1, 2, 5, 10) if factor * 10.0**exponent >= least * (1 - 1e-9))
    step = factor * 10.0**exponent
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return np.array([float(f"{multiple * factor}e{exponent}") for multiple in multiples])


def _ticks(limits: tuple[float, float], is_log: bool) -> list[Tick]:
    if is_log:
        powers = np.arange(math.ceil(math.log10(limits[0])), math.floor(math.log10(limits[1])) + 1)
        values = 10.0 ** powers[:: len(powers) // (_MOST_TICKS + 1) + 1]
    else:
        values = round_numbers(*limits, _MOST_TICKS + 1)
    shares = _shares(values, limits, is_log).round(4).tolist()
    return [Tick(share, f"{value:g}") for share, value in zip(shares, values, strict=True)]
