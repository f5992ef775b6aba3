"""Columns as CSV, byte for byte as `csv.writer` would write them, without its microsecond for each float."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from detval.io.keys import Keys
from detval.io.spans import Spans
from detval.runtime.arrays import Array, Bytes, Floats, Longs
from detval.runtime.jit import kernel, signed, step, unsigned
from detval.runtime.machine import Word, bits_of_float, high_product, put_word, word_at
from detval.runtime.threads import Span, even_spans, run_tasks, thread_count

Column = Array | Keys  # Numbers, of which NaN is left empty; or texts.

_ROWS_PER_TASK = 1 << 13
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_COMMA, _MINUS, _POINT, _ZERO, _RETURN, _NEWLINE = b",-.0\r\n"

# A kernel spells the floats that `repr` writes without an exponent, from this size on and below 10**15.
_LOWEST_POWER = -4
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(_LOWEST_POWER, 16)])
_POWERS_OF_FIVE = np.array([5**power for power in range(17 - _LOWEST_POWER)], np.uint64)
_ROOM = 48  # For the text of one number, with spare zeros on both sides.
_DIGITS_AT = 16  # Where its 17 digits are put.
_ZEROS = Word(0x3030303030303030)


def csv_rows(columns: Sequence[Column]) -> str:
    """Lines that end in CR LF. A row of one empty cell is an empty line."""
    spellers = list(map(_speller, columns))

    def work(span: Span) -> bytes:
        return _joined([spell(slice(*span)) for spell in spellers])

    spans = even_spans(len(columns[0]) if columns else 0, _ROWS_PER_TASK)
    return b"".join(run_tasks(work, spans, thread_count(None), "Writing CSV")).decode()


def _speller(column: Column) -> Callable[[slice], Spans]:
    """A function that gives the cells of some rows."""
    if not isinstance(column, Keys):
        return lambda rows: _spelled_numbers(column[rows])
    texts = Spans.of(map(_quoted, column.values))
    return lambda rows: texts.take(column.codes[rows])


def _quoted(text: str) -> str:
    text = text.encode(errors="backslashreplace").decode()
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _spelled_numbers(numbers: Array) -> Spans:
    count = len(numbers)
    cells = Spans(np.empty((count + 2) * _ROOM, np.uint8), np.empty(count, np.int64), np.empty(count, np.int64))
    _spell_all(np.ascontiguousarray(numbers, np.float64), numbers.dtype.kind != "f", cells)
    for row in np.flatnonzero(cells.starts < 0).tolist():
        text, start = repr(numbers[row].item()).encode(), row * _ROOM
        cells.text.data[start : start + len(text)] = text
        cells.starts[row], cells.stops[row] = start, start + len(text)
    return cells


def _joined(columns: list[Spans]) -> bytes:
    lengths = sum(own.stops - own.starts for own in columns) + len(columns) + 1
    ends = np.cumsum(lengths)
    text, places = np.empty(ends[-1], np.uint8), ends - lengths
    for own in columns:
        _add_cells(own, ends, places, text)
    text[ends - 2], text[ends - 1] = _RETURN, _NEWLINE
    return text.tobytes()


@kernel
def _add_cells(cells: Spans, ends: Longs, places: Longs, text: Bytes) -> None:
    """Append a cell and a comma to each row. Whole words are copied where the rest of the row has room for them."""
    for row in range(len(places)):
        start, length, place = cells.starts[row], cells.stops[row] - cells.starts[row], places[row]
        if place + length + 8 <= ends[row]:
            for at in range(0, length, 8):
                put_word(text, place + at, word_at(cells.text, start + at))
        else:
            for at in range(length):
                text[unsigned(place + at)] = cells.text[unsigned(start + at)]
        text[unsigned(place + length)], places[row] = _COMMA, place + length + 1


@kernel
def _spell_all(numbers: Floats, are_whole: bool, cells: Spans) -> None:
    """A number that it cannot spell gets the start -1."""
    for row in range(len(numbers)):
        size, start, stop = abs(numbers[row]), 0, 0
        if size == 0 or _POWERS_OF_TEN[0] <= size < _POWERS_OF_TEN[-1]:
            start, stop = _spell(size, are_whole, cells.text, row * _ROOM + _DIGITS_AT)
            cells.text[unsigned(start - 1)] = _MINUS
            start -= bits_of_float(numbers[row]) < 0
        elif size == size:
            start = -1
        cells.starts[row], cells.stops[row] = start, stop


@step
def _spell(size: float, is_whole: bool, text: Bytes, at: int) -> tuple[int, int]:
    """Write its digits from text[at], and move those before the point to the left. Returns where it all lies."""
    digits, power = _shortest_digits(size) if size else (0, 0)
    put_word(text, at - 8, _ZEROS)
    text[unsigned(at)] = _ZERO + digits // 10**16
    put_word(text, at + 1, _eight_digits(digits // 10**8 % 10**8))
    put_word(text, at + 9, _eight_digits(digits % 10**8))
    if is_whole:
        return at, at + power + 1
    start, point, stop = at + min(power, 0) - 1, at + power, at + 17
    for place in range(start, point):
        text[unsigned(place)] = text[unsigned(place + 1)]
    text[unsigned(point)] = _POINT
    while stop > point + 2 and text[unsigned(stop - 1)] == _ZERO:
        stop -= 1
    return start, stop


@step
def _shortest_digits(size: float) -> tuple[int, int]:
    """The fewest digits that read back as this float, padded with zeros to 17; and the power of ten of the first."""
    power = _LOWEST_POWER
    for i in range(1, len(_POWERS_OF_TEN)):
        power += size >= _POWERS_OF_TEN[i]
    bits, places = bits_of_float(size), 16 - power
    mantissa, spacing = Word(bits & (2**52 - 1) | 2**52), _POWERS_OF_FIVE[unsigned(places)]
    # size * 10**places is mantissa * spacing / 2**shift, so in those units its neighbours are `spacing` away.
    shift, low = 1075 - (bits >> 52) - places, mantissa * spacing
    whole = signed(high_product(mantissa, spacing) << Word(64 - shift) | low >> Word(shift))
    fraction = signed(low) & ((1 << shift) - 1)
    for unit in (100, 10):
        digits, distance = _rounded(whole, fraction, shift, unit)
        if 2 * distance < signed(spacing):
            return digits, power
    return _rounded(whole, fraction, shift, 1)[0], power


@step
def _rounded(whole: int, fraction: int, shift: int, unit: int) -> tuple[int, int]:
    """whole + fraction / 2**shift to the nearest multiple of `unit`, or the even one; and how far that is."""
    count = whole // unit
    below = (whole - count * unit) << shift | fraction
    above = (unit << shift) - below
    return (count + (above < below + (count & 1))) * unit, min(below, above)


@step
def _eight_digits(number: int) -> Word:
    """As the bytes of a word. Each step halves all its parts at once, dividing by a product and a shift."""
    fours = number // 10_000 | (number % 10_000) << 32
    high = (fours * 10486 >> 20) & 0x0000007F0000007F
    twos = high | (fours - 100 * high) << 16
    high = (twos * 103 >> 10) & 0x000F000F000F000F
    return Word(high | (twos - 10 * high) << 8) | _ZEROS
