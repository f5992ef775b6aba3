"""Optimal LRP with its parts, and FROC's sensitivities."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from detval.engine.scorecard import Scorecard
from detval.engine.summary import FROC_POINTS, extra_metrics
from detval.errors import InputError, quote


@dataclass(frozen=True)
class Lrp:
    """The optimal LRP error of Oksuz et al. (2018), from 0 to 1. Lower is better.

    `metrics` has "oLRP", its parts "oLRP_loc", "oLRP_fp" and "oLRP_fn", and "oLRP" for each area range. `per_class`
    has the same for each class, and the score "threshold" at which its error is least.
    """

    iou: float
    metrics: dict[str, float]
    per_class: dict[str, dict[str, float]] = field(repr=False)

    def __getitem__(self, metric: str) -> float:
        return self.metrics[metric]


def optimal_lrp(card: Scorecard, iou: float | None) -> Lrp:
    metrics = extra_metrics(card.protocol, "oLRP", iou)
    per_class = (*metrics, metrics[0]._replace(name="threshold", kind="lrp_threshold"))
    summary = card.summary(metrics=per_class)
    columns = {metric.name: summary.per_class(metric)[0].tolist() for metric in per_class}
    return Lrp(
        card.protocol.iou_thresholds[card.protocol.threshold_index(iou)],
        {metric.name: summary.exact(metric) for metric in metrics},
        {name: {key: column[label] for key, column in columns.items()} for label, name in enumerate(card.class_names)},
    )


def sensitivities(
    card: Scorecard, fp_per_image: float | Iterable[float] | None, label: int | None, iou: float | None
) -> dict[float, float]:
    """Of the class at the position `label`, or else the mean over classes."""
    given = FROC_POINTS if fp_per_image is None else fp_per_image
    rates = list(given) if isinstance(given, Iterable) else [given]
    if not rates or not all(isinstance(rate, Real) and 0 <= rate < np.inf for rate in rates):
        raise InputError(f"fp_per_image: found {quote(fp_per_image)}, expected numbers of 0 or more")
    mean = extra_metrics(card.protocol, "FROC", iou)[0]
    metrics = {float(rate): mean._replace(fp_per_image=(float(rate),)) for rate in rates}
    summary = card.summary(metrics=tuple(metrics.values()))
    if label is None:
        return {rate: summary.exact(metric) for rate, metric in metrics.items()}
    return {rate: float(summary.per_class(metric)[0, label]) for rate, metric in metrics.items()}
