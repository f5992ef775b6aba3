"""Text files whose lines hold only numbers, as MOT's and VisDrone's do."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detval.data.validation import first
from detval.errors import InputError, plural
from detval.formats.base import Request
from detval.io.files import File
from detval.io.lines import is_number, read_lines, text_lines
from detval.io.origin import Origin
from detval.io.values import as_floats
from detval.runtime.arrays import Floats, Longs

_LARGEST_WHOLE = 2**31


class NumberRows(NamedTuple):
    table: Floats  # NaN makes up the rows that are shorter than others.
    origin: Origin

    @property
    def counts(self) -> Longs:
        """For each file."""
        return np.diff(np.asarray(self.origin.file_offsets))

    def whole(self, column: int, field: str, lowest: int, highest: int = _LARGEST_WHOLE) -> Longs:
        values = self.table[:, column]
        if (row := first(~((values >= lowest) & (values <= highest) & (values == np.floor(values))))) is not None:
            span = f"of {lowest} or more" if highest == _LARGEST_WHOLE else f"from {lowest} to {highest:,}"
            raise self.origin.fault(row, field, f"{values[row]:g}", f"a whole number {span}")
        return values.astype(np.int64)


def numbers_in(fields: Sequence[str]) -> list[float]:
    """Those of a sampled row, or none if it holds a word."""
    return list(map(float, fields)) if all(map(is_number, fields)) else []


def read_number_rows(files: Sequence[File], request: Request, widths: range, expected: str) -> NumberRows:
    """Each file's rows must have one of these widths, and all the same: a row that is cut short may still fit."""
    texts, origin = text_lines(files, request.source.name)
    with contextlib.suppress(ValueError):  # The fast way, for plain files.
        table = np.loadtxt(texts, delimiter=",", comments=None, ndmin=2) if texts else np.empty((0, widths[0]))
        if table.shape[1] in widths:
            return NumberRows(np.pad(table, [(0, 0), (0, widths[-1] - table.shape[1])], constant_values=np.nan), origin)
    lines = read_lines(files, request.source.name, widths[-1])
    request.choices.not_read += lines.not_read
    origin, lengths = lines.origin, lines.numbers.lengths + 1
    file_start = np.repeat(np.cumsum(lines.counts) - lines.counts, lines.counts)
    if (row := first((lengths < widths[0]) | (lengths > widths[-1]) | (lengths != lengths[file_start]))) is not None:
        found = plural(int(lengths[row]), "field")
        raise InputError(f"{origin.at(row)}: found {found}, expected {expected}, alike on every line")
    table = np.full((len(lengths), widths[-1]), np.nan)
    table[:, 0] = as_floats([lines.head.values[code] for code in lines.head.codes.tolist()], origin, "the line's start")
    table[:, 1:][np.arange(1, widths[-1]) < lengths[:, None]] = lines.numbers.values
    return NumberRows(table, origin)
