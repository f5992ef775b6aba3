"""Draws a `Chart` with matplotlib."""

from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, NullLocator

from detval.charts.chart import UNIT, Chart, Series
from detval.plot import style

_PADDED_UNIT = (-0.015, 1.015)  # Leaves room for a line along 0 or 1.
_FORMS: dict[str, dict[str, Any]] = {
    "line": {"zorder": 3},
    "thin": {"linewidth": 0.7, "alpha": 0.5, "dashes": (), "zorder": 1},
    "dashed": {"linewidth": 1, "dashes": (4, 3)},
    "marked": {"linewidth": 2, "marker": "o", "markersize": 5, "zorder": 3},
    "dots": {"linewidth": 0, "dashes": (), "marker": "o", "markersize": 5.5, "zorder": 5},
}


def draw(chart: Chart, ax: Axes | None) -> Axes:
    ax = style.start(ax, chart.title, chart.x_label, chart.y_label)
    if chart.is_log_x:
        ax.set_xscale("log")
        ax.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_locator=NullLocator())
    x_range, y_range = (_PADDED_UNIT if limits == UNIT else limits for limits in (chart.x_range, chart.y_range))
    ax.set(xlim=x_range, ylim=y_range)
    if not chart.series:
        return style.say(ax, chart.message)
    artists = [_add(ax, series) for series in chart.series]
    return style.legend(ax, [(artists[position], chart.series[position].label) for position in chart.legend])


def _add(ax: Axes, series: Series) -> Artist:
    if isinstance(series.colour, int):
        look = style.line_style(series.colour)
    else:
        look = {"color": style.ink(ax) if series.colour == "ink" else style.GREY, "linewidth": 2.4}
    if series.form == "area":
        return ax.fill(series.x, series.y, color=look["color"], alpha=0.22, linewidth=0)[0]
    look |= _FORMS[series.form]
    if not len(series.x):
        return Line2D([], [], **look)
    return ax.plot(series.x, series.y, drawstyle=series.steps, **look)[0]
