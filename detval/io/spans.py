"""Many short texts as places in one buffer, from which columns are made without a Python object for each."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from detval.io.keys import HASH_MULTIPLIER, Keys
from detval.io.numbers import PADDING, read_number
from detval.runtime.arrays import Array, Bytes, Floats, Indices, Longs
from detval.runtime.jit import kernel, signed, step, unsigned
from detval.runtime.machine import Word, byte_at, word_at
from detval.runtime.ragged import Ragged, RaggedFloats, offsets_of

_MINUS = ord("-")


def padded(contents: Sequence[bytes]) -> tuple[Bytes, Longs]:
    """One text for kernels, with a line break after each content; and the offsets of the contents."""
    offsets = offsets_of(np.fromiter(map(len, contents), np.int64, len(contents)) + 1)
    text = np.empty(offsets[-1] + PADDING, np.uint8)  # Unlike `bytes.join`, NumPy asks for huge pages.
    places = text.data
    for start, content in zip(offsets.tolist(), contents, strict=False):
        places[start : start + len(content)] = content
    text[offsets[1:] - 1], text[offsets[-1] :] = ord("\n"), 0
    return text, offsets


class Spans(NamedTuple):
    """Text i is the UTF-8 in text[starts[i]:stops[i]]."""

    text: Bytes  # It ends in PADDING zero bytes.
    starts: Longs
    stops: Longs

    @staticmethod
    def of(texts: Iterable[str]) -> "Spans":
        text, offsets = padded(list(map(str.encode, texts)))
        return Spans(text, offsets[:-1], offsets[1:] - 1)

    @property
    def size(self) -> int:
        return len(self.starts)

    def take(self, rows: Array | slice) -> "Spans":
        return Spans(self.text, np.ascontiguousarray(self.starts[rows]), np.ascontiguousarray(self.stops[rows]))

    def texts(self) -> list[str]:
        """Raises UnicodeDecodeError, as `keys` does."""
        text = self.text.data
        spans = zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        return [str(text[start:stop], "utf-8") for start, stop in spans]

    def keys(self) -> Keys:
        """The distinct texts are in order of first appearance."""
        codes = np.empty(self.size, np.int32)
        bits = min(self.size.bit_length() + 1, 15)
        while True:
            first_rows = np.empty(1 << (bits - 1), np.int32)
            count = _factorize(self, codes, first_rows, np.full(1 << bits, -1, np.int32), bits, HASH_MULTIPLIER)
            if count >= 0:
                return Keys(self.take(first_rows[:count]).texts(), codes)
            bits += 3

    def plain_numbers(self) -> Floats:
        """What `float` gives for each text that is a number as JSON would write it, and NaN for the others."""
        return self.number_rows(np.zeros(1, np.int64), np.full(1, self.size, np.int64)).values

    def number_rows(self, firsts: Longs, counts: Longs) -> Ragged:
        """`plain_numbers` of runs of texts."""
        offsets = offsets_of(counts)
        numbers = Ragged(np.empty(offsets[-1]), offsets)
        _read_numbers(self, firsts, numbers)
        return numbers


@kernel
def _read_numbers(spans: Spans, firsts: Longs, numbers: RaggedFloats) -> None:
    values, offsets = numbers
    for row in range(len(firsts)):
        for place in range(offsets[row], offsets[row + 1]):
            span = unsigned(firsts[row] + place - offsets[row])
            end, value = read_number(spans.text, spans.starts[span])
            if value == 0 and byte_at(spans.text, spans.starts[span]) == _MINUS:
                value = -0.0  # JSON's -0 is an int, which has no sign.
            values[unsigned(place)] = value if end == spans.stops[span] else np.nan


@kernel
def _factorize(spans: Spans, codes: Indices, first_rows: Indices, slots: Indices, bits: int, multiplier: int) -> int:
    """Returns the number of distinct texts, or -1 if `first_rows` is too short."""
    count, last_slot = 0, len(slots) - 1
    for row in range(len(codes)):
        slot = unsigned((_hash(spans, row, multiplier) >> (64 - bits)) & last_slot)
        while slots[slot] >= 0 and not _are_equal(spans, first_rows[unsigned(slots[slot])], row):
            slot = unsigned((signed(slot) + 1) & last_slot)
        if slots[slot] < 0:
            if count == len(first_rows):
                return -1
            slots[slot], first_rows[count] = count, row
            count += 1
        codes[row] = slots[slot]
    return count


@step
def _word_before(text: Bytes, at: int, stop: int) -> int:
    """Up to eight bytes from text[at], without those from text[stop] on."""
    return signed(word_at(text, at) << Word(8 * max(at + 8 - stop, 0)))


@step
def _hash(spans: Spans, row: int, multiplier: int) -> int:
    mixed, stop = 0, spans.stops[unsigned(row)]
    for at in range(spans.starts[unsigned(row)], stop, 8):
        mixed ^= _word_before(spans.text, at, stop)
        mixed = (mixed ^ (mixed >> 32)) * multiplier
        mixed = (mixed ^ (mixed >> 29)) * multiplier
    return mixed


@step
def _are_equal(spans: Spans, row: int, other: int) -> bool:
    start, other_start = spans.starts[unsigned(row)], spans.starts[unsigned(other)]
    length, other_length = spans.stops[unsigned(row)] - start, spans.stops[unsigned(other)] - other_start
    return length == other_length and have_same_bytes(spans.text, start, other_start, length)


@step
def have_same_bytes(text: Bytes, start: int, other: int, length: int) -> bool:
    differences = 0
    for at in range(0, length, 8):
        differences |= _word_before(text, start + at, start + length) ^ _word_before(text, other + at, other + length)
    return differences == 0
