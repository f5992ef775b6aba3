"""Which columns of a table hold scores, and of which classes."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from detval.classification.answers import is_yes, respellings
from detval.classification.label_columns import are_fractional, as_label, readable_numbers
from detval.data.join.lookup import folded
from detval.data.validation import first
from detval.errors import InputError, listing, quote
from detval.io.keys import Key, as_number
from detval.io.readings import Basis, Choices, Reading
from detval.io.tables import Spreadsheet, plain_name
from detval.runtime.arrays import Array, Bools, Floats
from detval.runtime.interface import advice

SCORE_NAMES = [
    before + word + after
    for word in "score scores probability probabilities prob probs proba logit logits p confidence conf".split()
    for before in ("", "y", "ypred", "pred", "predict", "predicted", "prediction")
    for after in ("", "pos", "positive")
]
# Words in the names of columns that hold other numbers than a class's scores.
_NOT_CLASSES = {
    *"id index row image imageid file filename path name sample sampleid split fold weight epoch step".split(),
    *"loss entropy margin uncertainty latency time timestamp duration ms seconds value threshold raw max std".split(),
    *SCORE_NAMES,
}
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[^\W\d_])(?=\d)")
_ROUNDING = 0.01  # A probability may stray this far from its range.
_LARGEST_USUAL_LOGIT = 20
_NAME_THEM = "name the columns of scores with {score_columns}"

Columns = dict[str, int]  # Positions, by the class that each column's name holds.


def adds_up_to_one(scores: Array) -> bool:
    """Whether each row is of probabilities that exclude each other, if rounded to as few as two decimals."""
    return bool(_rows_that_add_up(scores).all())


def _rows_that_add_up(scores: Array) -> Bools:
    slack = min(0.0051 * scores.shape[1], 0.05)
    return (scores.min(axis=1) >= 0) & (_distances_from_one(scores) <= slack)


def _distances_from_one(scores: Array) -> Floats:
    return np.abs(scores.sum(axis=1, dtype=np.float64) - 1)


def are_few(count: int, total: int) -> bool:
    """Whether so many odd cells or rows are mistakes, and not the nature of their columns."""
    return count <= total // 100 or (count == 1 and total >= 4)


def numbers_of(table: Spreadsheet, columns: Sequence[int]) -> Floats:
    """Row x column. Refuses a cell that is no number."""
    numbers = np.column_stack([table.numbers(column) for column in columns])
    refuse_cell(table, columns, np.isnan(numbers), "a number")
    return numbers


def refuse_cell(table: Spreadsheet, columns: Sequence[int], is_bad: Bools, expected: str) -> None:
    """The first that `is_bad`, which is row x column."""
    if (position := first(is_bad.ravel())) is not None:
        row, column = divmod(position, len(columns))
        text = table.texts(columns[column])[row]
        raise table.origin.fault(row, table.headings[columns[column]], quote(text) if text else "nothing", expected)


def refuse_stray_scores(table: Spreadsheet, columns: Sequence[int], scores: Floats) -> None:
    """For scores that are cut at a threshold: a few beyond 0 to 1 would make logits of all the probabilities."""
    is_outside = (scores < 0) | (scores > 1)
    is_telling = scores.size >= 8 or np.abs(scores).max() > _LARGEST_USUAL_LOGIT
    if is_telling and are_few(int(is_outside.sum()), scores.size):
        expected = "a probability, as in the other cells" + advice("if they are none, give {score_threshold}")
        refuse_cell(table, columns, is_outside, expected)


def check_sums(table: Spreadsheet, columns: Sequence[int], scores: Floats) -> list[str]:
    """Where nearly all rows add up to 1: refuse a cell that is no probability, and warn of a row that does not."""
    is_odd = ~_rows_that_add_up(scores)
    if not is_odd.any() or not are_few(int(is_odd.sum()), len(scores)):
        return []
    refuse_cell(table, columns, np.abs(scores - 0.5) > 0.5 + _ROUNDING, "a probability, as in the other rows")
    row = int(is_odd.argmax())
    return [f"{table.origin.at(row)}: the scores add up to {scores[row].sum():.4g}, where other rows add up to 1."]


def _partings(heading: str) -> Iterator[tuple[str, str]]:
    """Each way to part a name such as score_cat, p(-1) or cat_prob into a plain affix and a class."""
    for gap in _WORD_BREAK.finditer(heading):
        left, right = heading[: gap.start()], heading[gap.end() :]
        if left and right:
            sign = "-" if gap[0][1:].endswith("-") and right[0].isdecimal() else ""
            is_bracketed = "(" in gap[0] or "[" in gap[0]
            yield plain_name(left), sign + (right.rstrip(")]") if is_bracketed else right)
            yield plain_name(right), left


def families_of(table: Spreadsheet, positions: Iterable[int], affixes: Iterable[str]) -> dict[str, Columns]:
    """The columns that share each of these affixes. That of y_true_cat is y_true, and not y."""
    known = set(affixes)
    found: dict[str, Columns] = {}
    for position in positions:
        fitting = [(affix, name) for affix, name in _partings(table.headings[position]) if affix in known]
        for affix, name in fitting:
            if not any(other != affix and other.startswith(affix) for other, _ in fitting):
                found.setdefault(affix, {})[name] = position
    return found


def settle_family(choices: Choices, table: Spreadsheet, role: str, families: Sequence[Columns], remedy: str) -> Columns:
    """Of several sets of columns that fit equally well, probabilities come before other numbers."""

    def reading(family: Columns) -> Reading[Columns]:
        is_usual = len(families) > 1 and all(_are_shares(readable_numbers(table.texts(i))) for i in family.values())
        name = f"from {listing(table.headings[position] for position in family.values())}"
        return Reading(name, family, basis=Basis.DEFAULT if is_usual else Basis.FITS)

    def same(family: Columns, other: Columns) -> bool:
        return family.keys() == other.keys() and all(table.have_same_cells(family[key], other[key]) for key in family)

    return choices.settle(role, list(map(reading, families)), same, remedy)


def _are_shares(numbers: Floats) -> bool:
    return are_few(int(np.count_nonzero((numbers < 0) | (numbers > 1))), len(numbers))


def _no_first(columns: Columns) -> Columns:
    """Of p_yes and p_no, the first is class 1."""
    return dict(sorted(columns.items(), key=lambda column: len(columns) == 2 and bool(is_yes(column[0]))))


class ClassColumns:
    """Finds the columns of scores that are named after classes, with or without an affix."""

    def __init__(self, table: Spreadsheet, choices: Choices, labels: Iterable[Key]) -> None:
        """`labels` are the true classes, and then the predicted ones."""
        self._table, self._choices, self._labels = table, choices, dict.fromkeys(labels)
        respelled = respellings(self._labels, ())
        self._spelling = {folded(own := respelled.get(label, label)): own for label in self._labels}
        self._read: dict[int, Floats] = {}

    @property
    def class_count(self) -> int:
        return len(self._spelling)

    def class_of(self, name: str) -> Key | None:
        """The label that a column's name stands for, if any does."""
        key = as_label(name)
        if folded(key) not in self._spelling and is_yes(key) is not None:
            key = respellings(self._labels, [key]).get(key, key)
        return self._spelling.get(folded(key))

    def name_of(self, name: str) -> Key:
        """The class of a column: as the labels write it, if they differ only in letter case or the like."""
        return self._spelling.get(folded(as_label(name)), as_label(name))

    def given(self, positions: Sequence[int]) -> Columns:
        """The columns that the user names."""
        families = families_of(self._table, positions, SCORE_NAMES).values()
        whole = [family for family in families if len(family) == len(positions)]
        return max([*whole, self._bare(positions)], key=lambda family: len(self._of_classes(family)))

    def among(self, positions: Sequence[int]) -> Columns:
        families = list(families_of(self._table, positions, SCORE_NAMES).values())
        named = [(self._of_classes(family), family) for family in (*families, self._bare(positions))]
        if most := max(len(known) for known, _ in named):
            best = [(known, family) for known, family in named if len(known) == most]
            chosen = self._settle([known for known, _ in best])
            columns = self._with_absent_classes(next(family for known, family in best if known is chosen))
            return columns if any(self.name_of(name) in self._labels for name in chosen) else _no_first(columns)
        # Labels may be indexes into columns such as p_cat and p_dog.
        fitting = [family for family in families if len(family) > 1 and self._are_probabilities(family)]
        if not fitting:
            return {}
        family = self._settle(fitting)
        self._choices.state("classes", "by position")
        return _no_first(family)

    def _settle(self, families: Sequence[Columns]) -> Columns:
        return settle_family(self._choices, self._table, "scores", families, _NAME_THEM)

    def _bare(self, positions: Iterable[int]) -> Columns:
        return {self._table.headings[position]: position for position in positions}

    def _of_classes(self, columns: Columns) -> Columns:
        return {name: position for name, position in columns.items() if self.class_of(name) is not None}

    def _with_absent_classes(self, family: Columns) -> Columns:
        """A column that no label names is a class if it is numbered like the classes, or makes the rows add up to 1."""
        known = self._of_classes(family)
        if len(known) < self.class_count:
            return known
        if all(isinstance(name, int) for name in self._spelling.values()):
            known |= {name: position for name, position in family.items() if as_number(name) is not None}
            known = dict(sorted(known.items(), key=lambda column: column[1]))
        others = [name for name, position in family.items() if name not in known and self._has_fractions(position)]
        if not others:
            return known
        numbers_of(self._table, list(known.values()))  # A bad cell there is not the fault of another column.
        shares = {name for name in others if _are_shares(self._numbers(family[name]))}
        doubtful = [name for name in others if _NOT_CLASSES.isdisjoint(_WORD_BREAK.split(name.casefold()))]
        candidates = [
            {name: position for name, position in family.items() if name in known or name in added}
            for added in (set(), shares.intersection(doubtful), shares)
        ]
        if fitting := [columns for columns in candidates if self._are_probabilities(columns)]:
            return min(fitting, key=self._distance_from_one)
        if doubtful:
            headings = listing([self._table.headings[family[name]] for name in doubtful])
            raise InputError(
                f"{self._table.origin.source}: cannot tell whether {headings} holds the scores of a class without "
                f"samples{advice(_NAME_THEM)}"
            )
        return known

    def _numbers(self, position: int) -> Floats:
        if position not in self._read:
            self._read[position] = readable_numbers(self._table.texts(position))
        return self._read[position]

    def _has_fractions(self, position: int) -> bool:
        numbers = self._numbers(position)
        return bool(are_fractional(numbers).any() and 2 * np.isnan(numbers).sum() <= len(numbers))

    def _readable_rows(self, columns: Columns) -> Floats:
        scores = np.column_stack([self._numbers(position) for position in columns.values()])
        return scores[~np.isnan(scores).any(axis=1)]

    def _are_probabilities(self, columns: Columns) -> bool:
        """But for a few rows, which are named once the columns are read."""
        rows = self._readable_rows(columns)
        return len(rows) > 0 and are_few(int(np.count_nonzero(~_rows_that_add_up(rows))), len(rows))

    def _distance_from_one(self, columns: Columns) -> tuple[int, float]:
        """The rows that do not add up, and the mean error of the others."""
        rows = self._readable_rows(columns)
        adds_up = _rows_that_add_up(rows)
        return int(np.count_nonzero(~adds_up)), float(_distances_from_one(rows[adds_up]).mean().round(9))
