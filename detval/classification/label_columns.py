"""A table's columns of true and predicted classes, and the cells in them that are no class."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detval.classification.answers import is_yes
from detval.errors import InputError, quote
from detval.io.keys import Key, Keys, as_number
from detval.io.readings import Choices, Reading
from detval.io.tables import Spreadsheet
from detval.io.values import as_float
from detval.runtime.arrays import Array, Floats, Longs

_SEPARATORS = "|;"
_NOTHING = ("", "nan", "<na>", "#n/a", "#value!", "#div/0!", "#ref!", "#name?", "#num!", "#null!")
_MAYBE_NOTHING = ("n/a", "null", "?", "-")
_NOTHING_AMONG_NUMBERS = (*_MAYBE_NOTHING, "na", "none")


def as_label(text: str) -> Key:
    """Spreadsheets turn 1 into 1.0 or 1,0, and True into TRUE."""
    number = as_number(text.replace(",", "."))
    if number is not None:
        return number
    return text.lower() if text.lower() in ("true", "false") else text


def readable_numbers(texts: Collection[str]) -> Floats:
    """NaN for what is no number. What a column holds is judged by these, so that one bad cell cannot change it."""
    try:
        return np.fromiter(map(float, texts), np.float64, len(texts))
    except ValueError:
        return np.fromiter(map(_number_or_nan, texts), np.float64, len(texts))


def _number_or_nan(text: str) -> float:
    try:
        return as_float(text)
    except ValueError:
        return np.nan


def are_fractional(numbers: Floats) -> Array:
    return np.isfinite(numbers) & (numbers != np.floor(numbers))


@dataclass(frozen=True, eq=False)
class LabelColumn:
    table: Spreadsheet
    position: int
    texts: Keys

    @staticmethod
    def of(table: Spreadsheet, position: int) -> "LabelColumn":
        return LabelColumn(table, position, Keys.of(table.texts(position)))

    @cached_property
    def counts(self) -> Longs:
        """Of each distinct text."""
        return np.bincount(self.texts.codes)

    def fault(self, code: int, expected: str) -> InputError:
        """For the first cell that has one of the distinct texts."""
        found = quote(self.texts.values[code]) if self.texts.values[code] else "nothing"
        return self.table.origin.fault(self.texts.first_row(code), self.table.headings[self.position], found, expected)

    def labels_of_texts(self, separator: str | None) -> list[list[Key]]:
        """The classes that each distinct text names."""
        parted = (text.split(separator) if separator else [text] for text in self.texts.values)
        return [[as_label(name.strip()) for name in names if name.strip()] for names in parted]

    def cells(self, separator: str | None) -> Array:
        """Each sample's class, or with a `separator` its set of them."""
        labels = (set(own) if separator else own[0] for own in self.labels_of_texts(separator))
        return np.fromiter(labels, object, len(self.texts.values))[self.texts.codes]


def holds_scores(predictions: LabelColumn, truth: LabelColumn) -> bool:
    """Fractions are classes only if the true labels use them too, as with ratings. A stray one is refused."""
    numbers, counts = readable_numbers(predictions.texts.values), predictions.counts
    is_fraction = are_fractional(numbers)
    is_foreign = is_fraction & ~np.isin(numbers, readable_numbers(truth.texts.values))
    if 2 * is_foreign.sum() <= is_fraction.sum():
        return False
    if 2 * counts[is_foreign].sum() >= counts.sum():
        return True
    # The probabilities of a sure model are mostly 0 and 1.
    is_digit = np.array([isinstance(as_label(text), int) for text in predictions.texts.values])
    if len(truth.texts.values) <= 2 and 2 * counts[is_foreign | is_digit].sum() > counts.sum():
        return True
    raise predictions.fault(int(is_foreign.argmax()), "a class, as in the column's other cells")


def settle_separator(choices: Choices, columns: Iterable[LabelColumn]) -> str | None:
    """What parts the labels of a cell, if any cell has several."""
    if (given := choices.option("label_separator")) is not None:
        choices.state("separator", quote(given))
        return str(given)
    readings: dict[str, Reading[str]] = {}
    for column in columns:
        for code, text in enumerate(column.texts.values):
            for mark in _SEPARATORS:
                if mark in text and mark not in readings:
                    where = f"line {column.table.origin.number(column.texts.first_row(code))}"
                    readings[mark] = Reading(quote(mark), mark, {"label_separator": mark}, detail=where)
    return choices.settle("separator", list(readings.values())) if readings else None


def check_single_labels(columns: list[LabelColumn]) -> list[str]:
    """Refuse a cell that stands for a missing value. Returns a warning of a lone name among whole numbers."""
    texts = {text for column in columns for text in column.texts.values}
    names = {text for text in texts if isinstance(as_label(text), str) and is_yes(text) is None}
    is_among_numbers = len(names) == 1 < len(texts)
    doubtful = _NOTHING_AMONG_NUMBERS if is_among_numbers else _MAYBE_NOTHING
    headings = set(columns[0].table.headings)
    warnings = []
    for column in columns:
        others = {text for other in columns if other is not column for text in other.texts.values}
        for code, text in enumerate(column.texts.values):
            is_vouched_for = text in others or text in headings
            if text.lower() in _NOTHING or (text.lower() in doubtful and not is_vouched_for):
                raise column.fault(code, "a class")
            if is_among_numbers and text in names and not is_vouched_for and column.counts[code] == 1:
                warnings.append(f"{column.fault(code, 'a value like the others')}. It counts as a class of its own.")
    return warnings
