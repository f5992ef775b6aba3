"""The summary metrics of each protocol, as means over parts of a tally."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detval.data.catalog import Classes
from detval.engine.accumulation import Tally, View
from detval.engine.protocol import Protocol
from detval.runtime.arrays import Bools, Floats

_SHORT_NAMES = {"small": "s", "medium": "m", "large": "l"}


class Metric(NamedTuple):
    name: str
    is_precision: bool  # AP, or else average recall
    area_range: int
    cap: int
    iou: float | None = None  # None: the mean over all thresholds
    frequency: str | None = None  # Only LVIS classes of this frequency
    higher_is_better: bool = True


@functools.lru_cache(maxsize=64)
def metrics_of(protocol: Protocol) -> tuple[Metric, ...]:
    """In the reference's order. The first is the headline."""
    caps, top = protocol.max_detections, max(len(protocol.max_detections) - 1, 0)
    ranges = [(_SHORT_NAMES.get(name, f"_{name}"), i) for i, (name, _, _) in enumerate(protocol.area_ranges)][1:]

    def family(prefix: str, is_precision: bool, ious: Sequence[float] = (), suffix: str = "") -> list[Metric]:
        return [
            Metric(prefix + suffix, is_precision, 0, top),
            *(Metric(f"{prefix}{iou * 100:.0f}", is_precision, 0, top, iou) for iou in ious),
            *(Metric(prefix + name + suffix, is_precision, i, top) for name, i in ranges),
        ]

    by_cap = [Metric(f"AR{cap}", False, 0, i) for i, cap in enumerate(caps)]
    if protocol.summary == "ultralytics":
        whole, *rest = family("mAP", True, [0.5])
        is_standard = protocol.iou_thresholds == Protocol().iou_thresholds
        return (rest[0], whole._replace(name="mAP50-95"), *rest[1:]) if is_standard else (whole, *rest)
    if protocol.summary == "mean":
        several = len(protocol.iou_thresholds) > 1
        ious = [iou for iou in (0.5, 0.75) if several and protocol.find_threshold(iou) is not None]
        return (*family("mAP", True, ious), *(by_cap if len(caps) > 1 else ()))
    precision = family("AP", True, (0.5, 0.75))
    if protocol.summary == "lvis":
        by_frequency = [Metric(f"AP{frequency}", True, 0, top, frequency=frequency) for frequency in "rcf"]
        lower = [metric._replace(name=f"AR@{cap}") for metric, cap in zip(by_cap[:-1], caps, strict=False)]
        return (*precision, *by_frequency, *lower, *family("AR", False, suffix=f"@{caps[-1]}" if caps else ""))
    if protocol.needs.has_keypoints:
        return (*precision, *by_cap[:-1], *family("AR", False, (0.5, 0.75)))
    return (*precision, *by_cap, *family("AR", False)[bool(caps) :])


def headline_of(protocol: Protocol) -> str:
    """The name of the metric that averages AP over all thresholds and classes."""
    return next(metric.name for metric in metrics_of(protocol) if metric.iou is None)


def views_of(metrics: Sequence[Metric]) -> list[View]:
    """The views that these metrics read, starting with the headline's."""
    wants_precision: dict[tuple[int, int], bool] = {}
    for metric in metrics:
        key = (metric.area_range, metric.cap)
        wants_precision[key] = wants_precision.get(key, False) or metric.is_precision
    return [View(*key, wanted) for key, wanted in wants_precision.items()]


class Summary:
    """Reads metrics from a tally that was made for `views_of(metrics)`."""

    def __init__(self, protocol: Protocol, classes: Classes, metrics: Sequence[Metric], tally: Tally) -> None:
        self._protocol, self._classes, self._tally = protocol, classes, tally
        self._view = {view[:2]: index for index, view in enumerate(views_of(metrics))}

    def _select(self, metric: Metric) -> tuple[int, slice, Bools]:
        """The view, the thresholds, and for each weighting the classes that enter the mean."""
        view = self._view[metric.area_range, metric.cap]
        enters, thresholds = self._tally.positives[:, view] > 0, slice(None)
        if metric.frequency:
            enters &= np.array(self._classes.frequencies or [None] * len(self._classes)) == metric.frequency
        if metric.iou is not None:
            if (position := self._protocol.find_threshold(metric.iou)) is None:
                enters[:] = False
            else:
                thresholds = slice(position, position + 1)
        return view, thresholds, enters

    def per_class(self, metric: Metric) -> Floats:
        """Weighting x class."""
        view, thresholds, enters = self._select(metric)
        values = self._tally.ap if metric.is_precision else self._tally.recall
        return np.where(enters, values[:, view, :, thresholds].mean(axis=2), np.nan)

    def per_weighting(self, metric: Metric) -> Floats:
        values = self.per_class(metric)
        with np.errstate(invalid="ignore"):
            return np.nansum(values, axis=1) / (~np.isnan(values)).sum(axis=1)

    def exact(self, metric: Metric) -> float:
        """For an unweighted tally: one flat mean in pycocotools' order, so that even its rounding is the same."""
        view, thresholds, enters = self._select(metric)
        if not enters.any():
            return float("nan")
        if not metric.is_precision:
            values = self._tally.recall[0, view]
        else:
            values = self._tally.samples[view] if self._tally.samples.size else self._tally.ap[0, view]
        chosen = values[:, thresholds] if enters.all() else values[enters[0], thresholds]
        return float(np.add.reduce(chosen.reshape(len(chosen), -1).T.ravel()) / chosen.size)
