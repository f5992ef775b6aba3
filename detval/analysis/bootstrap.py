"""Intervals from resampled images. The matches stay as they are; only the weight of each image changes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from detval.analysis.image_groups import group_codes
from detval.analysis.margins import FEWEST_UNITS, Margins, draw
from detval.engine.interpolation import INTERPOLATIONS
from detval.engine.protocol import Protocol
from detval.engine.scorecard import Scorecard
from detval.engine.summary import Metric, metric_named, metrics_of
from detval.errors import InputError, plural, quote
from detval.options import ImageGroups, ResamplingOptions, only
from detval.runtime.arrays import Array, Floats, Indices
from detval.runtime.interface import option_name
from detval.runtime.progress import hidden, track

MAX_RESAMPLES = 1_000_000
_NUMBERS_PER_BATCH = 1 << 21
_MOST_PER_BATCH = 100
_ENOUGH_UNITS = 20
_UNEVEN = 0.8

Interval = tuple[float, float]
SCOPE_OF_INTERVALS = "An interval is for the mean over test sets of this size."


@dataclass(frozen=True)
class Resampling:
    """Draws that depend only on these settings and the images, so that results can share them."""

    resamples: int = 1000
    seed: int = 0
    confidence: float = 0.95
    groups: ImageGroups | None = None  # Images of one group are drawn together.
    # Entries and metrics that count the same objects share their margins.
    _margins: dict[object, Margins] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.resamples, Integral) or not 2 <= self.resamples <= MAX_RESAMPLES:
            raise _refusal("bootstrap", self.resamples, f"2 to {MAX_RESAMPLES:,} resamples")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise _refusal("seed", self.seed, "a whole number of 0 or more")
        if not isinstance(self.confidence, Real) or not 0 < self.confidence < 1:
            raise _refusal("confidence", self.confidence, "a share such as 0.95")

    @staticmethod
    def of(options: Mapping[str, Any]) -> "Resampling":
        """From a function's options, among which are `ResamplingOptions` and `bootstrap`."""
        return Resampling(options.get("bootstrap", Resampling.resamples), **only(ResamplingOptions, options))

    def units(self, card: Scorecard) -> tuple[Array, Array]:
        """The scored images, and for each the number of the unit with which it is drawn: itself, or its group."""
        scope = card.scope
        scored = np.arange(len(scope.images)) if scope.selected is None else np.flatnonzero(scope.selected)
        if self.groups is None:
            return scored, np.arange(len(scored))
        if not (unit := group_codes(self.groups, scope.images, scored)).any():
            raise InputError(f"{option_name('groups')}: found all images in one group, expected several to draw from")
        return scored, unit

    def weights(self, card: Scorecard, batch: int) -> Iterator[Indices]:
        """Batches of resample x image: how often each image is drawn."""
        scope, (scored, unit) = card.scope, self.units(card)
        units, generator = int(unit.max(initial=-1)) + 1, np.random.default_rng(self.seed)
        for start in range(0, self.resamples, batch):
            weights = np.zeros((min(batch, self.resamples - start), len(scope.images)), np.int32)
            for row in weights if units else ():
                row[scored] = draw(generator, units)[unit]
            yield weights

    def margins(self, card: Scorecard, metric: Metric) -> Margins:
        outcomes, (scored, unit) = card.outcomes, self.units(card)
        unit_of_image = np.zeros(len(card.scope.images), np.int64)
        unit_of_image[scored] = unit
        counts = outcomes.counted_objects(metric.area_range) & (outcomes.object_label >= 0)
        if metric.frequency:
            frequencies = enumerate(card.scope.classes.frequencies)
            counts &= np.isin(outcomes.object_label, [label for label, own in frequencies if own == metric.frequency])
        label, object_unit = outcomes.object_label[counts], unit_of_image[outcomes.object_image[counts]]
        sizes = (outcomes.class_count, int(unit.max(initial=-1)) + 1)
        if (key := (label.tobytes(), object_unit.tobytes(), sizes)) not in self._margins:
            self._margins[key] = Margins(label, object_unit, *sizes, self.resamples, self.seed)
        return self._margins[key]

    def caution(self, margins: Margins) -> list[str]:
        """A warning if the units are few."""
        units = plural(margins.units, "image" if self.groups is None else "group")
        if margins.units < FEWEST_UNITS:
            return [
                f"The objects lie in only {units}, too few to say whether any difference is real. "
                f"That takes {FEWEST_UNITS} or more."
            ]
        if margins.equal_units >= _ENOUGH_UNITS:
            return []
        is_uneven = margins.equal_units < _UNEVEN * margins.units
        worth = f", which tell as much as {margins.equal_units:.1f} of equal size" if is_uneven else ""
        return [f"The objects lie in only {units}{worth}, so intervals are wide and only large differences can show."]

    def to_dict(self) -> dict[str, Any]:
        settings = {"resamples": int(self.resamples), "seed": int(self.seed), "confidence": self.confidence}
        return settings | {"by_group": self.groups is not None}


@dataclass(frozen=True, eq=False)
class Intervals:
    """For the mean over test sets of this size. Resamples in which a metric is undefined are left out."""

    resampling: Resampling
    metrics: dict[str, Interval]
    per_class: dict[str, Interval]  # of AP
    samples: dict[str, Floats]  # each metric in each resample
    warnings: list[str]

    def __getitem__(self, metric: str) -> Interval:
        return self.metrics[metric]


def _refusal(option: str, value: object, expected: str) -> InputError:
    return InputError(f"{option_name(option)}: found {quote(value)}, expected {expected}")


def chosen_metrics(protocol: Protocol, names: Sequence[str] | str | None) -> tuple[Metric, ...]:
    """The metrics with these names; by default those of the protocol's summary."""
    if names is None:
        return metrics_of(protocol)
    return tuple(metric_named(protocol, name) for name in ([names] if isinstance(names, str) else names))


def batch_size(card: Scorecard) -> int:
    """How many weightings of the images to tally at once."""
    numbers = max(len(card.scope.images), card.tally.ap[0].size, 1)
    return min(max(_NUMBERS_PER_BATCH // numbers, 1), _MOST_PER_BATCH)


def bootstrap(card: Scorecard, resampling: Resampling, names: Sequence[str] | str | None = None) -> Intervals:
    headline, metrics = metric_named(card.protocol, card.headline), chosen_metrics(card.protocol, names)
    batch = batch_size(card)
    values: dict[str, list[Floats]] = {metric.name: [] for metric in metrics}
    class_ap = []
    for weights in track(resampling.weights(card, batch), "Resampling", -(-resampling.resamples // batch)):
        with hidden():
            summary = card.summary(weights, (headline, *metrics))
        class_ap.append(summary.per_class(headline))
        for metric in metrics:
            values[metric.name].append(summary.per_weighting(metric))
    samples = {name: np.concatenate(parts) for name, parts in values.items()}
    # One missed object loses AP's whole last level of recall, which no resample shows where none was missed.
    levels = len(INTERPOLATIONS[card.protocol.interpolation].levels)
    confidence, step = resampling.confidence, 1 / levels if levels else 0.0
    ends = [
        resampling.margins(card, metric).interval(
            card.value(metric), samples[metric.name], confidence, step if metric.is_precision else 0.0
        )
        for metric in metrics
    ]
    overall = resampling.margins(card, headline)
    class_ends = overall.class_intervals(card.ap.mean(axis=1), np.concatenate(class_ap), confidence, step)
    return Intervals(
        resampling,
        _named([metric.name for metric in metrics], ends),
        _named(card.class_names, class_ends),
        samples,
        resampling.caution(overall),
    )


def _named(names: Sequence[str], ends: Iterable[Floats]) -> dict[str, Interval]:
    return {name: (float(low), float(high)) for name, (low, high) in zip(names, ends, strict=True)}
