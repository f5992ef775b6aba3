"""Charts of AP: by threshold and by epoch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from detval.analysis.standings import Standing
from detval.charts.chart import COLOUR_COUNT, Chart, Series, band, figure_of, range_of
from detval.charts.names import short_names
from detval.errors import plural
from detval.result import Result


def ap_per_iou(result: Result) -> Chart:
    measure, thresholds = result.protocol.needs.measure, np.array(result.protocol.iou_thresholds)
    ap, series = result.ap[~np.isnan(result.ap).any(axis=1)], []
    if len(ap):
        text = f"mean of {plural(len(ap), 'class')}"
        series.append(Series(thresholds, ap.mean(axis=0), text, 0, "marked" if len(thresholds) <= 11 else "line"))
    if len(ap) > 3 and len(thresholds) > 1:
        low, high = np.quantile(ap, [0.25, 0.75], axis=0)
        series.append(band(thresholds, low, high, "the middle half of them"))
    return Chart(f"AP per {measure} threshold", f"{measure} threshold", "AP", series, range_of(thresholds))


def by_epoch(ranking: Sequence[Standing], metric: str, epochs: Mapping[str, tuple[str, float]]) -> Chart:
    """`epochs` gives checkpoints their series and epoch. The best of those without one are level lines."""
    runs = defaultdict(list)
    for row in ranking:
        if row.name in epochs:
            run, epoch = epochs[row.name]
            runs[run].append((epoch, row.value, *row.interval))
    x_range, series = range_of(np.array([epoch for _, epoch in epochs.values()], np.float64)), []
    for position, (name, rows) in enumerate(zip(short_names(runs), runs.values(), strict=True)):
        x, value, low, high = np.array(sorted(rows)).T
        series += [band(x, low, high, "", position), Series(x, value, name or metric, position, "marked")]
    others = [row for row in ranking if row.name not in epochs][:COLOUR_COUNT]
    for position, (name, row) in enumerate(zip(short_names(row.name for row in others), others, strict=True)):
        text = f"{name}, {figure_of(row.value)}"
        series.append(Series(np.array(x_range), np.full(2, row.value), text, len(runs) + position, "dashed"))
    y_range = range_of(np.concatenate([line.y for line in series]))
    return Chart(f"{metric} against the epoch", "epoch", metric, series, x_range, y_range)
