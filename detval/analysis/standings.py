"""Ranks scores that were resampled on the same images, and says which differences are real.

Each difference is measured against the spread of its own paired resamples, with Šidák's correction for the number of
pairs. That holds however the entries depend on each other, and a pair costs nothing until it is asked for.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detval.analysis.bootstrap import SCOPE_OF_INTERVALS, Interval, Resampling
from detval.analysis.margins import FEWEST_UNITS
from detval.engine.scorecard import Scorecard
from detval.engine.summary import metric_named
from detval.errors import InputError, listing, quote
from detval.runtime.arrays import Floats

_ROUNDING = 1e-12  # Scores that differ by less were only summed in another order.


class Estimate(NamedTuple):
    """One entry's metric."""

    value: float
    interval: Interval
    samples: Floats  # Its value in each resample.


@dataclass(frozen=True)
class Difference:
    value: float
    interval: Interval  # Holds together with those of all other pairs.
    p_value: float  # Corrected for all pairs.
    significant: bool


@dataclass(frozen=True)
class Standing:
    rank: int  # Equal scores share one.
    name: str
    value: float
    interval: Interval
    group: int  # From 1. No member can be told from the group's first.


class Criterion:
    """The metric that ranks, and how surely the images measure it. It is the same for any detections on them."""

    def __init__(self, card: Scorecard, metric: str, resampling: Resampling) -> None:
        chosen = metric_named(card.protocol, metric)
        self.metric, self.resampling = metric, resampling
        self.sign = 1 if chosen.higher_is_better else -1  # That of a gain.
        self.margins = resampling.margins(card, chosen)
        self.can_test = self.margins.units >= FEWEST_UNITS
        self.warnings = resampling.caution(self.margins)

    def note(self, noun: str) -> str:
        """What a ranking's groups and intervals mean, for entries that are called so."""
        direction = "" if self.sign > 0 else f"Lower {self.metric} is better. "
        verdict = (
            f"No {noun} can be told from the first of its group, by differences paired over "
            f"{self.resampling.resamples:,} resamples and corrected for all pairs."
        )
        return f"{direction}{verdict if self.can_test else self.warnings[0]} {SCOPE_OF_INTERVALS}"

    def ranks(self, values: Mapping[str, float]) -> dict[str, int]:
        """From the best down, with undefined values last. Equal values share a rank, and keep their order."""
        ranks: dict[str, int] = {}
        rank, last = 0, math.nan
        for name in sorted(values, key=lambda name: np.nan_to_num(-self.sign * values[name], nan=np.inf)):
            if values[name] != last:
                rank, last = len(ranks) + 1, values[name]
            ranks[name] = rank
        return ranks


class Standings:
    """`rows` is the ranking, best first."""

    def __init__(self, estimates: Mapping[str, Estimate], criterion: Criterion) -> None:
        self._estimates, self._criterion = dict(estimates), criterion
        self._pairs = max(math.comb(len(estimates), 2), 1)
        chance_for_each = -math.expm1(math.log(criterion.resampling.confidence) / self._pairs)
        self._limit = criterion.margins.limit(chance_for_each) if criterion.can_test else math.nan

        self.rows: list[Standing] = []
        leader, group = "", 0
        for name, rank in criterion.ranks({name: own.value for name, own in estimates.items()}).items():
            if not self.rows or self.difference(leader, name).significant:
                leader, group = name, group + 1
            self.rows.append(Standing(rank, name, estimates[name].value, estimates[name].interval, group))

    def difference(self, name: str, other: str) -> Difference:
        """The first score minus the second."""
        for key in (name, other):
            if key not in self._estimates:
                raise InputError(f"found {quote(key)}, expected one of {listing(self._estimates)}")
        first, second = self._estimates[name], self._estimates[other]
        value, paired = first.value - second.value, first.samples - second.samples
        paired = paired[~np.isnan(paired)]
        if math.isnan(value) or len(paired) < 2 or not self._criterion.can_test:
            return Difference(value, (math.nan, math.nan), math.nan, False)
        deviation = float(paired.std())
        if max(abs(value), deviation) < _ROUNDING:
            return Difference(value, (value, value), 1.0, False)
        margin = self._limit * deviation
        alone = self._criterion.margins.tail(value / max(deviation, _ROUNDING))
        p_value = -math.expm1(self._pairs * math.log1p(-alone)) if alone < 1 else 1.0
        return Difference(value, (value - margin, value + margin), p_value, abs(value) > margin)
