"""The summary metrics of each protocol, as means over parts of a tally."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from detval.data.catalog import Classes
from detval.engine.accumulation import Tally, View
from detval.engine.protocol import Protocol, is_extra_metric
from detval.errors import InputError, quote
from detval.runtime.arrays import Bools, Floats, Longs

_SHORT_NAMES = {"small": "s", "medium": "m", "large": "l"}

LRP_PARTS = ("lrp", "lrp_localisation", "lrp_fp", "lrp_fn", "lrp_threshold")
_LRP_NAMES = ("oLRP", "oLRP_loc", "oLRP_fp", "oLRP_fn")
# False positives per image. Those of the miss rate are rounded as CrowdHuman's code rounds them.
MISS_RATE_POINTS = (0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0)
FROC_POINTS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)


class Metric(NamedTuple):
    name: str
    kind: str  # "precision", "recall", "miss_rate", "sensitivity", or one of LRP_PARTS
    area_range: int
    cap: int
    iou: float | None = None  # None: the mean over all thresholds
    frequency: str | None = None  # Only LVIS classes of this frequency
    higher_is_better: bool = True
    fp_per_image: tuple[float, ...] = ()  # Where a miss rate or sensitivity is read and averaged; rising.

    @property
    def is_precision(self) -> bool:
        return self.kind == "precision"

    @property
    def is_swept(self) -> bool:
        """Whether it comes from `sweeps`, and not from a tally."""
        return self.kind not in ("precision", "recall")


@functools.lru_cache(maxsize=64)
def metrics_of(protocol: Protocol) -> tuple[Metric, ...]:
    """In the reference's order, and then the extra ones. The first is the headline."""
    extras = [metric for name in protocol.extra_metrics for metric in extra_metrics(protocol, name)]
    return tuple({metric.name: metric for metric in (*_own_metrics(protocol), *extras)}.values())


def metric_named(protocol: Protocol, name: str) -> Metric:
    """One of the summary's metrics, or of those that any protocol can add."""
    own = metrics_of(protocol)
    for metric in (*own, *extra_metrics(protocol, name if is_extra_metric(name) else "oLRP")):
        if metric.name == name:
            return metric
    names = dict.fromkeys([*(metric.name for metric in own), "oLRP", "MR", "FROC", "FROC@2"])
    raise InputError(f"metric: found {quote(name)}, expected one of {', '.join(names)}")


def extra_metrics(protocol: Protocol, name: str, iou: float | None = None) -> list[Metric]:
    """What a name in `Protocol.extra_metrics` stands for, at one threshold: by default 0.5, or else the lowest."""
    iou = protocol.iou_thresholds[protocol.threshold_index(iou)]
    error = Metric(name, "lrp", 0, _largest_cap(protocol), iou, higher_is_better=False)
    if name == "oLRP":
        parts = [error._replace(name=own, kind=kind) for own, kind in zip(_LRP_NAMES, LRP_PARTS, strict=False)]
        return [*parts, *(error._replace(name=name + suffix, area_range=i) for suffix, i in _ranges(protocol))]
    if name == "MR":
        return [error._replace(kind="miss_rate", fp_per_image=MISS_RATE_POINTS)]
    mean = error._replace(kind="sensitivity", higher_is_better=True, fp_per_image=FROC_POINTS)
    if name == "FROC":
        return [mean, *(mean._replace(name=f"FROC@{rate:g}", fp_per_image=(rate,)) for rate in FROC_POINTS)]
    return [mean._replace(fp_per_image=(float(name.partition("@")[2]),))]


def _largest_cap(protocol: Protocol) -> int:
    return max(len(protocol.max_detections) - 1, 0)


def _ranges(protocol: Protocol) -> list[tuple[str, int]]:
    """Each range but the first: how its metrics' names end, and its position."""
    short = _SHORT_NAMES if protocol.ranges_by is None else {}
    return [(short.get(name, f"_{name}"), i) for i, (name, _, _) in enumerate(protocol.area_ranges)][1:]


def _own_metrics(protocol: Protocol) -> tuple[Metric, ...]:
    caps, top = protocol.max_detections, _largest_cap(protocol)

    def family(prefix: str, kind: str, ious: Sequence[float] = (), suffix: str = "") -> list[Metric]:
        return [
            Metric(prefix + suffix, kind, 0, top),
            *(Metric(f"{prefix}{iou * 100:.0f}", kind, 0, top, iou) for iou in ious),
            *(Metric(prefix + name + suffix, kind, i, top) for name, i in _ranges(protocol)),
        ]

    by_cap = [Metric(f"AR{cap}", "recall", 0, i) for i, cap in enumerate(caps)]
    if protocol.summary == "crowdhuman":
        return (*family("AP", "precision"), *extra_metrics(protocol, "MR"), *family("AR", "recall"))
    if protocol.summary == "ultralytics":
        whole, *rest = family("mAP", "precision", [0.5])
        is_standard = protocol.iou_thresholds == Protocol().iou_thresholds
        return (rest[0], whole._replace(name="mAP50-95"), *rest[1:]) if is_standard else (whole, *rest)
    if protocol.summary == "mean":
        several = len(protocol.iou_thresholds) > 1
        ious = [iou for iou in (0.5, 0.75) if several and protocol.find_threshold(iou) is not None]
        return (*family("mAP", "precision", ious), *(by_cap if len(caps) > 1 else ()))
    precision = family("AP", "precision", (0.5, 0.75))
    if protocol.summary == "crowdpose":
        return (*precision[:3], *by_cap[:-1], *family("AR", "recall", (0.5, 0.75))[:3], *precision[3:])
    if protocol.summary == "lvis":
        by_frequency = [Metric(f"AP{frequency}", "precision", 0, top, frequency=frequency) for frequency in "rcf"]
        lower = [metric._replace(name=f"AR@{cap}") for metric, cap in zip(by_cap[:-1], caps, strict=False)]
        return (*precision, *by_frequency, *lower, *family("AR", "recall", suffix=f"@{caps[-1]}" if caps else ""))
    if protocol.needs.has_keypoints:
        return (*precision, *by_cap[:-1], *family("AR", "recall", (0.5, 0.75)))
    return (*precision, *by_cap, *family("AR", "recall")[bool(caps) :])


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


# From a metric and the positives, both weighting x class, to its values.
Sweep = Callable[[Metric, Longs], Floats]


class Summary:
    """Reads metrics from a tally that was made for `views_of(metrics)`, and from a `sweep` with the same weights."""

    def __init__(
        self, protocol: Protocol, classes: Classes, metrics: Sequence[Metric], tally: Tally, sweep: Sweep
    ) -> None:
        self._protocol, self._classes, self._tally, self._sweep = protocol, classes, tally, sweep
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
        if metric.is_swept:
            return self._sweep(metric, self._tally.positives[:, view])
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
        if metric.is_swept:
            values = self.per_class(metric)[0]
            return float("nan") if np.isnan(values).all() else float(values[~np.isnan(values)].mean())
        if not metric.is_precision:
            values = self._tally.recall[0, view]
        else:
            values = self._tally.samples[view] if self._tally.samples.size else self._tally.ap[0, view]
        chosen = values[:, thresholds] if enters.all() else values[enters[0], thresholds]
        return float(np.add.reduce(chosen.reshape(len(chosen), -1).T.ravel()) / chosen.size)
