"""Where each row came from, so that a message can point at it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from detval.errors import InputError, quote
from detval.runtime.arrays import Array, Longs


@dataclass(frozen=True, eq=False)
class Origin:
    """Rows of one source, which may be a folder of files."""

    source: str
    noun: str = "record"  # What a row is called there: annotation, line, object.
    ids: Array | None = None  # The ids that rows give themselves.
    numbers: Array | None = None  # Each row's number in its file. By default its index.
    files: Sequence[str] = ()
    file_offsets: Longs | None = None

    def at(self, row: int) -> str:
        """Such as 'gt.json: annotation 104 (index 3)' or 'labels/a.txt: line 2'."""
        where = self.source
        if self.file_offsets is not None:
            where = self.files[int(np.searchsorted(self.file_offsets, row, side="right")) - 1]
        if self.ids is not None and self.ids[row] is not None:
            return f"{where}: {self.noun} {quote(self.ids[row])} (index {self.number(row)})"
        return f"{where}: {self.noun} {self.number(row)}"

    def number(self, row: int) -> int:
        return int(row if self.numbers is None else self.numbers[row])

    def fault(self, row: int, field: str, found: str, expected: str) -> InputError:
        """The error for a bad value."""
        return InputError(f"{self.at(row)}: {field}: found {found}, expected {expected}")

    def take(self, rows: Array) -> "Origin":
        """The origin of some rows, given in rising order."""
        return replace(
            self,
            ids=None if self.ids is None else self.ids[rows],
            numbers=rows if self.numbers is None else self.numbers[rows],
            file_offsets=None if self.file_offsets is None else np.searchsorted(rows, self.file_offsets),
        )
