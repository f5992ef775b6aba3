"""A set of classes for each sample. A table of flags would grow with samples times classes."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from detval.runtime.arrays import Array, Bools, Longs
from detval.runtime.ragged import Ragged, offsets_of


@dataclass(frozen=True, eq=False)
class LabelSets:
    cells: Longs  # Rising: sample x class_count + class, for each label that a sample has.
    sample_count: int
    class_count: int

    @staticmethod
    def of_flags(flags: Bools) -> "LabelSets":
        """From sample x class."""
        return LabelSets(np.flatnonzero(flags).astype(np.int64, copy=False), flags.shape[0], flags.shape[1])

    @staticmethod
    def of_lists(labels: Ragged, class_count: int) -> "LabelSets":
        """From each sample's classes, in any order and perhaps some twice."""
        rows = np.repeat(np.arange(len(labels.lengths), dtype=np.int64), labels.lengths)
        return LabelSets(np.unique(rows * class_count + labels.values), len(labels.lengths), class_count)

    def __len__(self) -> int:
        return self.sample_count

    def __and__(self, other: "LabelSets") -> "LabelSets":
        is_shared = np.append(other.cells, -1)[other.cells.searchsorted(self.cells)] == self.cells
        return LabelSets(self.cells[is_shared], self.sample_count, self.class_count)

    @property
    def labels(self) -> Longs:
        """Sample after sample."""
        return self.cells % self.class_count

    @property
    def sizes(self) -> Longs:
        """For each sample."""
        return np.diff(self.cells.searchsorted(np.arange(self.sample_count + 1) * self.class_count))

    @property
    def support(self) -> Longs:
        """For each class, its number of samples."""
        return np.bincount(self.labels, minlength=self.class_count)

    @cached_property
    def _by_class(self) -> Ragged:
        return Ragged(self.cells[np.argsort(self.labels, kind="stable")] // self.class_count, offsets_of(self.support))

    def samples_of(self, label: int) -> Array:
        """Rising."""
        return self._by_class.row(label)

    def flags(self) -> Bools:
        """Sample x class."""
        flags = np.zeros(self.sample_count * self.class_count, np.bool_)
        flags[self.cells] = True
        return flags.reshape(self.sample_count, self.class_count)

    def commonest_count(self) -> int:
        """How many samples have the set that most have."""
        labels = self.labels
        words, ends = labels.tobytes(), (offsets_of(self.sizes) * labels.itemsize).tolist()
        return max(Counter(words[start:stop] for start, stop in pairwise(ends)).values())
