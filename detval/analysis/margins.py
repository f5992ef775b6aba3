"""From the spread of a score's resamples to a margin of error that holds at its stated confidence.

The spread alone is too small where there are few units to draw, where one outweighs the others, or where a class has
few objects. Every interval, and every test of a difference, takes its allowance for that from here.
"""

from functools import cached_property
from statistics import NormalDist

import numpy as np

from detval.runtime.arrays import Array, Floats, Longs

FEWEST_UNITS = 4  # With fewer, no difference is tested.

_MOST_BLOCKS = 200  # More units are dealt into this many blocks, at which the margin is 1% wider than for endless ones.
_MOST_DRAWS, _DRAWS_PER_BATCH, _CLASSES_PER_BATCH = 1000, 100, 1000
# A unit of eight times the share is taken to be twice as precise. That lies between images that are independent and
# images that all go alike, and keeps the stated confidence under both (benchmarks/ties.py).
_PRECISION_POWER = 1 / 3
_OBJECT_CORRELATION = 0.2  # How alike the objects of one class in one unit are taken to be.
_NODES = 64
_SINES = np.sin((np.arange(_NODES) + 0.5) * np.pi / (2 * _NODES))
_LARGEST_RATIO, _HALVINGS = 1e12, 32


class Margins:
    """For a mean over classes, on the objects that it counts. It depends on no detections, so all entries share it.

    It knows the distribution of a score's error divided by the standard deviation of its resamples. For units of equal
    size that is Student's t, scaled. In general the variance of the resamples is a weighted sum of chi-squares, as in
    Bell and McCaffrey's correction, and Craig's integral gives the tails of the ratio.
    """

    def __init__(self, label: Array, unit: Array, classes: int, units: int, resamples: int, seed: int) -> None:
        """`label` and `unit` are those of each object, among so many `classes` and `units`."""
        self._label, self._unit, self._classes, self._all_units = label.astype(np.int64), unit, classes, units
        self._resamples, self._seed = resamples, seed
        self._limits: dict[float, float] = {}
        self._objects = np.bincount(label, minlength=classes)
        shares = np.bincount(unit, 1 / self._objects[label])
        self.units = int(np.count_nonzero(shares))  # Those that hold an object.
        # As many units of equal size would tell as much.
        self.equal_units = float(shares.sum() ** 2 / np.sum(shares**2)) if self.units else 0.0

    def tail(self, ratio: float) -> float:
        """The chance that an error, of either sign, is more than so many standard deviations of the resamples."""
        scaled = np.outer(self._chi_square_weights, (min(abs(ratio), _LARGEST_RATIO) / _SINES) ** 2)
        return float(np.exp(-np.log1p(scaled).sum(axis=0) / 2).mean())

    def limit(self, chance: float) -> float:
        """The ratio whose `tail` is this chance."""
        if chance not in self._limits:
            low, high = 1 / _LARGEST_RATIO, _LARGEST_RATIO
            for _ in range(_HALVINGS):
                middle = (low * high) ** 0.5
                low, high = (middle, high) if self.tail(middle) > chance else (low, middle)
            self._limits[chance] = high
        return self._limits[chance]

    def interval(self, value: float, samples: Floats, confidence: float, step: float) -> Floats:
        """The low and the high end for the mean over the classes. One missed object costs a perfect score `step`."""
        objects = self._independent_objects[self._objects > 0]
        in_all = len(objects) ** 2 / np.sum(1 / objects) if len(objects) else np.nan
        return self._ends(np.array([value]), samples[:, None], np.array([in_all]), confidence, step)[0]

    def class_intervals(self, values: Floats, samples: Floats, confidence: float, step: float) -> Floats:
        """Class x (low, high), from resample x class."""
        return self._ends(values, samples, self._independent_objects, confidence, step)

    def _ends(self, values: Floats, samples: Floats, objects: Floats, confidence: float, step: float) -> Floats:
        """Wilson's interval with the resamples' variance for the binomial one, and never less than the plain margin.

        Where every object is found, or none, all resamples are alike. Wilson's interval stays open there.
        """
        if self.units < 2:
            return np.where(np.isnan(values)[:, None], np.nan, [0.0, 1.0])
        margin = self.limit(1 - confidence) * _deviation(samples)
        z = NormalDist().inv_cdf((1 + confidence) / 2)
        pull = z**2 / (objects + z**2)
        unbiased = margin * np.sqrt(objects / np.maximum(objects - 1, 1))
        centre, reach = values + pull * (0.5 - values), np.hypot((1 - pull) * unbiased, pull / 2)
        low = np.min([values - margin, centre - reach, (1 - pull) * (1 - step)], axis=0)
        return np.column_stack([low, np.maximum(values + margin, centre + reach)]).clip(0, 1)

    @cached_property
    def _independent_objects(self) -> Floats:
        """For each class: as many objects, each in a unit of its own, would tell as much. NaN if it has none."""
        cells, counts = np.unique(self._label * self._all_units + self._unit, return_counts=True)
        pairs = np.bincount(cells // max(self._all_units, 1), counts * (counts - 1), self._classes)
        objects = np.where(self._objects > 0, self._objects, np.nan)
        return objects / (1 + _OBJECT_CORRELATION * pairs / objects)

    @cached_property
    def _chi_square_weights(self) -> Floats:
        """Of the resamples' variance, as a multiple of the true one, if each block adds an error of its own."""
        blocks = min(self._all_units, _MOST_BLOCKS)
        cells = np.bincount(self._label * blocks + self._unit % blocks, minlength=self._classes * blocks)
        objects = cells.reshape(self._classes, blocks)[self._objects > 0].astype(np.float64)
        (shares,) = _shares(np.ones((1, blocks), np.int64), objects)
        # Unless units were dealt into blocks, these are the very draws of the resamples.
        generator = np.random.default_rng(self._seed)
        draws = np.array([draw(generator, blocks) for _ in range(min(self._resamples, _MOST_DRAWS))])
        batches = np.split(draws, range(_DRAWS_PER_BATCH, len(draws), _DRAWS_PER_BATCH))
        drawn_shares = np.vstack([_shares(batch, objects) for batch in batches])[:, shares > 0]
        if len(drawn_shares) < 2:
            return np.zeros(1)
        shares = shares[shares > 0]
        errors = shares ** (-_PRECISION_POWER / 2)
        covariance = np.atleast_2d(np.cov(drawn_shares * errors, rowvar=False, bias=True))
        return np.linalg.eigvalsh(covariance).clip(0) / np.sum((shares * errors) ** 2)


def draw(generator: np.random.Generator, units: int) -> Longs:
    """One resample: how often each unit is drawn."""
    return np.bincount(generator.integers(units, size=units), minlength=units)


def _shares(draws: Longs, objects: Floats) -> Floats:
    """Draw x block: each block's share in the mean over the drawn classes. Draws without any object are left out."""
    totals = draws @ objects.T
    shares = draws * (np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0) @ objects)
    shares = shares[shares.any(axis=1)]
    return shares / shares.sum(axis=1, keepdims=True)


def _deviation(samples: Floats) -> Floats:
    """Of each column, without the resamples in which it is undefined."""
    deviations = []
    for part in np.split(samples, range(_CLASSES_PER_BATCH, samples.shape[1], _CLASSES_PER_BATCH), axis=1):
        counts = np.maximum(np.count_nonzero(~np.isnan(part), axis=0), 1)
        deviations.append(np.sqrt(np.nansum((part - np.nansum(part, axis=0) / counts) ** 2, axis=0) / counts))
    return np.concatenate(deviations)
