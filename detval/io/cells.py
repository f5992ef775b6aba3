"""Splits plain text into rows of cells, for every format of lines or tables. Like the JSON scanner, it succeeds or
declines. What it declines is read line by line in Python, which alone reports faults."""

import codecs
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detval.io.spans import Spans, padded
from detval.runtime.arrays import Bytes, Longs
from detval.runtime.jit import kernel, step, unsigned
from detval.runtime.machine import Word, byte_at, trailing_zeros, word_at

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE = b'\t\n\r "'
_ONES, _HIGH_BITS = Word(0x0101010101010101), Word(0x8080808080808080)


class Cells(NamedTuple):
    """The rows that are not empty. Row i has the cells offsets[i]:offsets[i + 1]."""

    spans: Spans
    offsets: Longs
    lines: Longs  # Each row's number in its file, from 1.
    file_offsets: Longs  # Of each file's rows.


def split_cells(contents: Sequence[bytes], separator: str | None = None) -> Cells | None:
    """Cells are words, or with a separator are as `csv` reads them, without the spaces around them.

    Files are declined if they have control characters, or quotes other than around a whole cell of a table.
    """
    text, bounds = padded([content.removeprefix(codecs.BOM_UTF8) for content in contents])
    mark = _SPACE if separator is None else ord(separator)
    most_rows, most_cells = _count(text, mark)
    spans = Spans(text, np.empty(most_cells, np.int64), np.empty(most_cells, np.int64))
    cells = Cells(spans, np.zeros(most_rows + 1, np.int64), np.empty(most_rows, np.int64), np.zeros_like(bounds))
    if not _split(bounds, mark, cells):
        return None
    rows = cells.file_offsets[-1]
    spans = spans.take(slice(cells.offsets[rows]))
    return Cells(spans, cells.offsets[: rows + 1], cells.lines[:rows], cells.file_offsets)


@kernel
def _count(text: Bytes, separator: int) -> tuple[int, int]:
    """The most rows and cells that there can be."""
    rows = separators = 0
    for at in range(len(text)):
        rows += text[at] == _NEWLINE
        separators += (text[at] == separator) | (text[at] == _TAB)
    return rows, rows + separators


@kernel
def _split(bounds: Longs, separator: int, cells: Cells) -> bool:
    text, rows = cells.spans.text, 0
    for file in range(len(bounds) - 1):
        at, line = bounds[file], 1
        while at < bounds[file + 1]:
            first = cells.offsets[rows]
            if separator == _SPACE:
                at, count = _split_words(cells.spans, at, first)
            else:
                at, count = _split_at(separator, cells.spans, at, first)
            at += byte_at(text, at) == _RETURN
            if byte_at(text, at) != _NEWLINE:
                return False
            cells.offsets[rows + 1], cells.lines[rows] = count, line
            at, rows, line = at + 1, rows + (count > first), line + 1
        cells.file_offsets[file + 1] = rows
    return True


@step
def _split_words(spans: Spans, at: int, count: int) -> tuple[int, int]:
    """Add one line's cells. Returns where it stopped, and the new count of cells."""
    text = spans.text
    while True:
        while byte_at(text, at) == _SPACE or byte_at(text, at) == _TAB:
            at += 1
        stop = _next_mark(text, at, _SPACE)
        if stop == at or byte_at(text, stop) == _QUOTE:
            return stop, count
        spans.starts[unsigned(count)], spans.stops[unsigned(count)] = at, stop
        at, count = stop, count + 1


@step
def _split_at(separator: int, spans: Spans, at: int, count: int) -> tuple[int, int]:
    """Like `_split_words`."""
    text = spans.text
    if byte_at(text, at) == _NEWLINE or byte_at(text, at) == _RETURN:
        return at, count
    while True:
        is_quoted = byte_at(text, at) == _QUOTE
        start = at + is_quoted
        stop = _next_mark(text, start, _QUOTE if is_quoted else separator)
        if is_quoted and byte_at(text, stop) != _QUOTE:
            return at, count
        at = stop + is_quoted
        spans.starts[unsigned(count)], spans.stops[unsigned(count)] = stripped(text, start, stop)
        count += 1
        if byte_at(text, at) != separator:
            return at, count
        at += 1


@step
def stripped(text: Bytes, start: int, stop: int) -> tuple[int, int]:
    """A span without the ASCII white space at its ends."""
    while start < stop and byte_at(text, start) <= _SPACE:
        start += 1
    while start < stop and byte_at(text, stop - 1) <= _SPACE:
        stop -= 1
    return start, stop


@step
def _next_mark(text: Bytes, at: int, separator: int) -> int:
    """The position of the next separator, quote or control character. It looks at eight bytes at a time."""
    while True:
        word = word_at(text, at)
        # A byte's high bit is set by borrowing, so only if it is below what is taken from it.
        marks = (word - _ONES * Word(_SPACE)) | ((word ^ _ONES * Word(separator)) - _ONES)
        marks = (marks | ((word ^ _ONES * Word(_QUOTE)) - _ONES)) & ~word & _HIGH_BITS
        if marks:
            return at + (trailing_zeros(marks) >> 3)
        at += 8
