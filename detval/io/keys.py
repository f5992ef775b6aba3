"""Columns of ids and names, held as codes into their distinct values."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from detval.options import Key as Key
from detval.runtime.arrays import Indices, Longs
from detval.runtime.jit import kernel, signed, unsigned

# Odd and unpredictable, so that no file can be built to collide in a hash table. Results do not depend on it.
HASH_MULTIPLIER = int.from_bytes(os.urandom(8), "little", signed=True) | 1


def as_key(value: Any) -> Key | None:
    """An id or name as an int or a str, or None if it is neither. 7.0 is 7."""
    if type(value) is int or type(value) is str:
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool):
        return None
    if isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer()):
        return int(value)  # type: ignore[call-overload]
    if hasattr(value, "tolist") and np.prod(value.shape) == 1:  # An array or tensor of one element.
        return as_key(value.item())
    return None


def as_number(key: Key) -> int | None:
    """The whole number that a key spells, such as 417 for '0417' or '417.0', or None."""
    if isinstance(key, int):
        return key
    whole, _, fraction = key.strip().partition(".")
    digits = whole.removeprefix("-")
    return int(whole) if digits.isdecimal() and len(digits) < 400 and not fraction.strip("0") else None


def key_order(keys: Sequence[Key]) -> list[int]:
    """The positions of keys in rising order, numbers before text."""
    if len(set(map(type, keys))) < 2:
        return sorted(range(len(keys)), key=keys.__getitem__)
    return sorted(range(len(keys)), key=lambda i: (isinstance(keys[i], str), keys[i]))


@dataclass(frozen=True, eq=False)
class Keys:
    """Row i holds values[codes[i]]. Every value is used by some row, and may be listed more than once."""

    values: list[Any]
    codes: Indices

    def __len__(self) -> int:
        return len(self.codes)

    def first_row(self, code: int) -> int:
        """The first row that holds values[code]."""
        return int(np.argmax(self.codes == code))

    def translated(self, positions: Sequence[int]) -> Indices:
        """Row i holds positions[codes[i]]."""
        rows = np.empty(len(self), np.int32)
        _translate(self.codes, np.array(positions, np.int32), rows)
        return rows

    def take(self, rows: Indices) -> "Keys":
        used = Keys.of_integers(self.codes[rows].astype(np.int64))
        return Keys([self.values[code] for code in used.values], used.codes)

    @staticmethod
    def of(column: Iterable[Any]) -> "Keys":
        """From hashable values."""
        column = list(column)
        code_of = {value: code for code, value in enumerate(dict.fromkeys(column))}
        return Keys(list(code_of), np.fromiter(map(code_of.__getitem__, column), np.int32, len(column)))

    @staticmethod
    def of_runs(values: Sequence[Any], lengths: Sequence[int] | Longs) -> "Keys":
        """From values that each stand for a run of rows."""
        counts = np.asarray(lengths, np.int64)
        used = np.flatnonzero(counts)
        return Keys([values[i] for i in used.tolist()], np.repeat(np.arange(len(used), dtype=np.int32), counts[used]))

    @staticmethod
    def of_integers(column: Longs) -> "Keys":
        codes = np.empty(len(column), np.int32)
        bits = min(len(column).bit_length() + 1, 15)
        while True:
            distinct = np.empty(1 << (bits - 1), np.int64)
            count = _factorize(column, codes, distinct, np.full(1 << bits, -1, np.int32), bits, HASH_MULTIPLIER)
            if count >= 0:
                return Keys(distinct[:count].tolist(), codes)
            bits += 3


@kernel
def _translate(codes: Indices, positions: Indices, rows: Indices) -> None:
    """`np.take` would first copy the codes to 64 bits."""
    for row in range(len(codes)):
        rows[row] = positions[unsigned(codes[row])]


@kernel
def _factorize(column: Longs, codes: Indices, distinct: Longs, slots: Indices, bits: int, multiplier: int) -> int:
    """Number the values by first appearance. Returns how many there are, or -1 if `distinct` is too short."""
    count, last_slot = 0, len(slots) - 1
    for row in range(len(column)):
        value = column[row]
        mixed = value * multiplier
        slot = unsigned((((mixed ^ (mixed >> 32)) * multiplier) >> (64 - bits)) & last_slot)
        while slots[slot] >= 0 and distinct[unsigned(slots[slot])] != value:
            slot = unsigned((signed(slot) + 1) & last_slot)
        if slots[slot] < 0:
            if count == len(distinct):
                return -1
            slots[slot], distinct[count] = count, value
            count += 1
        codes[row] = slots[slot]
    return count
