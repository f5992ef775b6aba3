"""Plots of AP: by class, by threshold, by kind of error and by checkpoint."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from detval.analysis.error_kinds import ErrorAnalysis
from detval.charts import scores as charts
from detval.charts.chart import figure_of
from detval.charts.names import short_names
from detval.charts.subjects import Curves, Scored, landmarks, ranked
from detval.plot import style
from detval.plot.drawing import draw
from detval.plot.style import BLUE, GREY, SMALL
from detval.result import Result
from detval.workflows.compare import Comparison

_MOST_BARS = 100
_POINTS_PER_BAR = 10
_MOST_CHECKPOINTS = 60


def ap_per_class(result: Scored, ax: Axes | None = None, *, limit: int | None = None) -> Axes:
    """A bar for each class that has objects, best first. A detector's AP is the mean over its thresholds.

    More than `limit` classes are drawn as one profile, with the best, the median and the worst named. By default
    that is as many as fit on `ax`, or 100.
    """
    curves = Curves.of(result, None)
    ap = result.ap.mean(axis=1) if isinstance(result, Result) else curves.ap
    order, names = ranked(ap), curves.classes.names
    if limit is None:
        limit = _MOST_BARS if ax is None else int(ax.bbox.height / ax.figure.dpi * 72 / _POINTS_PER_BAR)
    if not len(order):
        return style.say(style.start(ax, "AP per class", "AP"))
    mean = float(ap[order].mean())
    title, look = f"AP per class: the mean is {figure_of(mean)}", {"linewidth": 1, "dashes": (4, 3)}
    if len(order) <= limit:
        pitch = float(np.clip(3.3 / len(order), 0.165, 0.55))
        ax = style.start_rows(ax, title, "AP", [names[label] for label in order], pitch)
        ax.barh(range(len(order)), ap[order], 0.7, color=BLUE)
        ax.axvline(mean, color=style.ink(ax), **look)  # type: ignore[arg-type]
        ax.set_xlim(0, 1)
        _write_beside(ax, [figure_of(value) for value in ap[order]])
        return ax
    ax = style.start(ax, title, f"{len(order):,} classes, from the best to the worst", "AP")
    ax.stairs(ap[order], np.arange(len(order) + 1) + 0.5, fill=True, color=BLUE, alpha=0.45, linewidth=0)
    entries: list[tuple[Artist, str]] = [(ax.axhline(mean, color=style.ink(ax), **look), "mean")]  # type: ignore[arg-type]
    roles = landmarks(order)
    for (label, role), name, marker in zip(roles.items(), short_names(names[i] for i in roles), "^ov", strict=False):
        place = np.flatnonzero(order == label) + 1
        (mark,) = ax.plot(place, ap[label], marker, color=style.ink(ax), clip_on=False, zorder=4)
        entries.append((mark, f"{role}: {name}, {figure_of(ap[label])}"))
    ax.set(xlim=(0.5, len(order) + 0.5), ylim=(0, 1))
    return style.legend(ax, entries)


def _write_beside(ax: Axes, texts: Sequence[str]) -> None:
    """A column of figures to the right of the rows, clear of every bar."""
    for row, text in enumerate(texts):
        ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize=SMALL, color=style.ink(ax))


def ap_per_iou(result: Result, ax: Axes | None = None) -> Axes:
    """The mean AP at each evaluated threshold, within the middle half of the classes."""
    chart = charts.ap_per_iou(result)
    ax = draw(chart, ax)
    ax.set_ylim(0, 1.06)
    if chart.series and (mean := chart.series[0]).form == "marked":
        ax.set_xticks(mean.x, [f"{threshold:.3g}" for threshold in mean.x])
        for point in zip(mean.x, mean.y, strict=True):
            look = {"fontsize": SMALL - 1, "color": style.ink(ax)}
            ax.annotate(figure_of(point[1]), point, (-3, 7), textcoords="offset points", **look)
    return ax


def error_breakdown(subject: Result | ErrorAnalysis, ax: Axes | None = None, *, iou: float | None = None) -> Axes:
    """The AP that fixing each kind of error would gain, with the number of such errors."""
    errors = subject if isinstance(subject, ErrorAnalysis) else subject.errors(iou=iou)
    names = [f"{name} ({kind.count:,})" for name, kind in errors.kinds.items()]
    x_label = f"AP gained by fixing each kind, at {errors.measure} {errors.iou:g}"
    ax = style.start_rows(ax, "Where AP is lost", x_label, names, 0.5)
    gains = np.array([kind.gain for kind in errors.kinds.values()])
    ax.barh(range(len(gains)), np.nan_to_num(gains), 0.62, color=style.RED)
    ax.set_xlim(0, max(np.nan_to_num(gains).max() * 1.05, 0.01))
    ax.locator_params(axis="x", nbins=6)
    _write_beside(ax, [f"+{figure_of(gain)}" if gain == gain else "-" for gain in gains])
    return ax


def checkpoints(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Each checkpoint's metric with its interval, in the order given. Of more than 60, the best and the baseline."""
    kept = {row.name: row for row in comparison.ranking if row.rank <= _MOST_CHECKPOINTS}
    kept = dict(list(kept.items())[:_MOST_CHECKPOINTS])
    kept |= {row.name: row for row in comparison.ranking if row.name == comparison.baseline}
    rows = [kept[name] for name in comparison.results if name in kept]
    title = "Checkpoints" + (f": {len(rows)} of {len(comparison.ranking):,}" * (len(rows) < len(comparison.ranking)))
    x_label = f"{comparison.metric}, with its {comparison.resampling.confidence:.0%} interval"
    ax = style.start_rows(ax, title, x_label, [row.name for row in rows], float(np.clip(2.2 / len(rows), 0.2, 1.1)))
    entries: list[tuple[Artist, str]] = []
    for leads, colour, marker, label in (
        (True, BLUE, "D", "the best, or not told from it"),
        (False, GREY, "o", "worse"),
    ):
        if places := [place for place, row in enumerate(rows) if (row.group == 1) == leads]:
            ax.hlines(places, *np.transpose([rows[place].interval for place in places]), color=colour, linewidth=2.2)
            entries.append((ax.plot([rows[place].value for place in places], places, marker, color=colour)[0], label))
    baseline = ax.axvline(kept[comparison.baseline].value, color=style.ink(ax), linewidth=1, dashes=(4, 3))
    _write_beside(ax, [figure_of(row.value) for row in rows])
    return style.legend(ax, [*entries, (baseline, "baseline")])
