"""The metrics that are read while the score threshold falls: optimal LRP, log-average miss rate and FROC.

They walk each class's true and false positives at one IoU threshold. As in accumulation, images may have weights.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detval.engine.outcomes import Outcomes
from detval.engine.ranking import Ranking
from detval.engine.summary import LRP_PARTS, Metric
from detval.runtime.arrays import Array, Bools, Floats, Floats2D, Floats3D, Indices, Indices2D, Longs, Longs2D
from detval.runtime.jit import kernel, step
from detval.runtime.ragged import offsets_of
from detval.runtime.threads import run_tasks, weighted_spans

_ROWS_PER_TASK = 1 << 20
_LEAST_SLACK = 1e-10  # Stands in for 1 - threshold at a threshold of 1.


class _Judged(NamedTuple):
    """Class k's true and false positives are offsets[k]:offsets[k + 1], in order of rank."""

    offsets: Longs
    image: Indices
    score: Floats
    is_hit: Bools
    overlap: Floats


class _Weighted(NamedTuple):
    judged: _Judged
    weights: Indices2D  # weighting x image: how often each image counts
    images: Longs  # for each weighting
    positives: Longs2D  # weighting x class


class Sweeps:
    def __init__(self, outcomes: Outcomes, ranking: Ranking, threads: int) -> None:
        self._outcomes, self._ranking, self._threads = outcomes, ranking, threads
        self._judged: dict[tuple[int, int], _Judged] = {}

    def per_class(self, weights: Array, metric: Metric, positives: Longs2D) -> Floats2D:
        """Weighting x class, like `positives`. It is NaN for a class without any. `weights` is weighting x image."""
        weights = np.ascontiguousarray(weights, np.int32)
        images = weights.sum(axis=1, dtype=np.int64)
        weighted = _Weighted(self._judged_for(metric), weights, images, np.ascontiguousarray(positives))
        if metric.kind in LRP_PARTS:
            protocol = self._outcomes.protocol
            slack = max(1 - protocol.iou_thresholds[protocol.threshold_index(metric.iou)], _LEAST_SLACK)
            parts = self._run(_optimal_lrp, weighted, slack, len(LRP_PARTS))
            return parts[..., LRP_PARTS.index(metric.kind)]
        rates = np.array(metric.fp_per_image, np.float64)
        if metric.kind == "sensitivity":
            return self._run(_sensitivities, weighted, rates, len(rates)).mean(axis=2)
        with np.errstate(divide="ignore"):
            return np.exp(np.log(self._run(_miss_rates, weighted, rates, len(rates))).mean(axis=2))

    def _judged_for(self, metric: Metric) -> _Judged:
        outcomes, ranking = self._outcomes, self._ranking
        lane = (outcomes.protocol.threshold_index(metric.iou), metric.area_range)
        if lane not in self._judged:
            verdicts = outcomes.verdicts(*lane)
            is_judged = (verdicts.is_hit | verdicts.is_false)[ranking.rows]
            rows = ranking.rows[is_judged]
            self._judged[lane] = _Judged(
                offsets_of(is_judged)[ranking.offsets],
                outcomes.image[rows],
                outcomes.score[rows],
                verdicts.is_hit[rows],
                verdicts.overlap[rows],
            )
        return self._judged[lane]

    def _run(self, fill: Callable[..., None], weighted: _Weighted, setting: float | Floats, numbers: int) -> Floats3D:
        """Weighting x class x the `numbers` that a kernel gives for each."""
        out = np.full((*weighted.positives.shape, numbers), np.nan)
        spans = weighted_spans(weighted.judged.offsets * len(out), _ROWS_PER_TASK)
        run_tasks(lambda span: fill(*span, weighted, setting, out), spans, self._threads, "Sweeping thresholds")
        return out


@kernel
def _optimal_lrp(first: int, last: int, weighted: _Weighted, slack: float, out: Floats3D) -> None:
    """Fill `LRP_PARTS` where the error is least. As in its authors' code, it may stop between tied scores."""
    judged = weighted.judged
    for label in range(first, last):
        for weighting in range(len(out)):
            positives, parts = weighted.positives[weighting, label], out[weighting, label]
            if positives == 0:
                continue
            tp, fp, overlap, least = 0, 0, 0.0, math.inf
            for i in range(judged.offsets[label], judged.offsets[label + 1]):
                copies = weighted.weights[weighting, judged.image[i]]
                if not judged.is_hit[i]:  # A false positive never lowers the error.
                    fp += copies
                elif copies:
                    tp, overlap = tp + copies, overlap + copies * judged.overlap[i]
                    error = ((tp - overlap) / slack + fp + (positives - tp)) / (positives + fp)
                    if error < least:
                        least, parts[1], parts[2] = error, (tp - overlap) / tp, fp / (tp + fp)
                        parts[3], parts[4] = (positives - tp) / positives, judged.score[i]
            parts[0] = min(least, 1.0)
            if tp == 0:
                parts[3] = 1.0


@kernel
def _miss_rates(first: int, last: int, weighted: _Weighted, rates: Floats, out: Floats3D) -> None:
    """At the first detection that reaches each rate of false positives per image, or else at the last. Rates rise."""
    judged = weighted.judged
    for label in range(first, last):
        for weighting in range(len(out)):
            positives, images = weighted.positives[weighting, label], weighted.images[weighting]
            at, tp, fp = judged.offsets[label], 0, 0
            for i in range(len(rates) if positives else 0):
                while at < judged.offsets[label + 1] and fp / images < rates[i]:
                    tp, fp = _counted(weighted, weighting, at, tp, fp)
                    at += 1
                out[weighting, label, i] = 1.0 - tp / positives


@kernel
def _sensitivities(first: int, last: int, weighted: _Weighted, rates: Floats, out: Floats3D) -> None:
    """On the line through the points that thresholds give, which stays level after the last. Rates rise."""
    judged = weighted.judged
    for label in range(first, last):
        for weighting in range(len(out)):
            positives, images = weighted.positives[weighting, label], weighted.images[weighting]
            at, stop = judged.offsets[label], judged.offsets[label + 1]
            tp = fp = earlier_tp = earlier_fp = 0
            for i in range(len(rates) if positives else 0):
                while at < stop and fp / images <= rates[i]:
                    earlier_tp, earlier_fp, score = tp, fp, judged.score[at]
                    while at < stop and judged.score[at] == score:
                        tp, fp = _counted(weighted, weighting, at, tp, fp)
                        at += 1
                found = float(tp)
                if fp / images > rates[i]:
                    share = max(rates[i] * images - earlier_fp, 0.0) / (fp - earlier_fp)
                    found = earlier_tp + share * (tp - earlier_tp)
                out[weighting, label, i] = found / positives


@step
def _counted(weighted: _Weighted, weighting: int, at: int, tp: int, fp: int) -> tuple[int, int]:
    """The counts with one more detection."""
    copies = weighted.weights[weighting, weighted.judged.image[at]]
    return (tp + copies, fp) if weighted.judged.is_hit[at] else (tp, fp + copies)
