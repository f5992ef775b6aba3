"""Rows of unequal length in one flat array."""

from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any, NamedTuple

import numpy as np

from detval.runtime.arrays import Array, Bytes, Floats, Longs


class Ragged(NamedTuple):
    """Row i is values[offsets[i]:offsets[i + 1]]."""

    values: Array
    offsets: Longs

    @property
    def lengths(self) -> Longs:
        return np.diff(self.offsets)

    def row(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def row_of(self, position: int) -> int:
        """The row that holds values[position]."""
        return int(np.searchsorted(self.offsets, position, side="right")) - 1

    def take(self, rows: Array) -> "Ragged":
        positions, offsets = spans_of(self.offsets, rows)
        return Ragged(self.values[positions], offsets)

    @staticmethod
    def of_lists(rows: Sequence[Any]) -> "Ragged":
        """From sequences of numbers."""
        offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        return Ragged(np.fromiter(chain.from_iterable(rows), np.float64, offsets[-1]), offsets)

    @staticmethod
    def of_table(table: Array) -> "Ragged":
        """From the rows of a two-dimensional array."""
        return Ragged(np.ravel(table), np.arange(len(table) + 1, dtype=np.int64) * table.shape[1])


# For kernels, which need to know the type of the values.
RaggedFloats = Annotated[Ragged, {"values": Floats}]
RaggedBytes = Annotated[Ragged, {"values": Bytes}]


def offsets_of(lengths: Array | Sequence[int]) -> Longs:
    """The offsets of rows with these lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


def spans_of(offsets: Longs, rows: Array) -> tuple[Longs, Longs]:
    """The flat positions of some rows, and their offsets once gathered."""
    lengths = offsets[rows + 1] - offsets[rows]
    gathered = offsets_of(lengths)
    return np.repeat(offsets[rows] - gathered[:-1], lengths) + np.arange(gathered[-1]), gathered
