"""Chooses the few cases that a page has room for, so that every class, kind and cell has some."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detval.analysis.confusion import ConfusionMatrix
from detval.display.table import printable
from detval.reporting.blocks import Link, address
from detval.runtime.arrays import Array, Longs

MATRIX_CLASSES = 20
CORRECT = "correct"
_USUAL_COUNT = 400  # More only as far as it takes to give each group one.
_MOST = 800  # More only as far as it takes to give each class and cell one.
_MOST_PER_GROUP = 24
_CONFUSIONS_PER_CLASS = 5


class Cases(NamedTuple):
    """All that could be shown, the most telling first. Classes are positions in `Examples.names`."""

    kind: Array  # A position in `Examples.kinds`.
    label: Array  # The class that it counts for.
    truth: Array  # The row and the column in which the confusion matrix counts it, or -1.
    prediction: Array


class Confusion(NamedTuple):
    truth: str
    prediction: str
    count: int  # type: ignore[assignment]
    share: float  # of the truth's row


def confusions_of(matrix: ConfusionMatrix) -> list[Confusion]:
    """Between classes, from the commonest down: what goes to or comes from the background would crowd those out."""
    totals, labels = matrix.totals().tolist(), list(map(str, matrix.labels))
    cells = zip(*(part.tolist() for part in matrix.between_classes()), strict=True)
    return [Confusion(labels[row], labels[column], count, count / totals[row]) for row, column, count in cells]


@dataclass(frozen=True)
class Tags:
    """What the gallery's filters know of one example."""

    kind: str
    classes: list[str]
    cells: list[tuple[str, str]]


class Examples:
    """`rows` are the chosen cases, in their order, and `tags` has an entry for each.

    `names` are the classes, and then any background. Those in `featured` are sure of an example, if they have a case.
    """

    def __init__(
        self,
        cases: Cases,
        kinds: Sequence[str],
        names: Sequence[str],
        featured: Sequence[str],
        matrix: ConfusionMatrix | None,
    ) -> None:
        self._cases, self._kinds, self._names = cases, kinds, [*map(printable, names), ""]
        self._position = {name: label for label, name in enumerate(names)}
        self.confusions = _by_class(confusions_of(matrix) if matrix else [], featured)
        self._shown, self._shown_names = self._places_in(matrix)
        self.rows = _choose(self._groupings(featured))
        self.tags = list(map(self._tags_of, self.rows.tolist()))
        self._kinds_held = {(name, tags.kind) for tags in self.tags for name in ("", *tags.classes)}
        self._cells_held = {cell for tags in self.tags for cell in tags.cells}

    def of_kind(self, kind: str, name: str = "") -> str:
        """The address of the examples of one kind, perhaps for one class. It is empty if there are none."""
        choices = {"name": name, "kind": kind} if name else {"kind": kind}
        return address("mistakes", **choices) if (printable(name), kind) in self._kinds_held else ""

    def of_cell(self, truth: str, prediction: str) -> str:
        """Likewise for a cell of the confusion matrix."""
        is_held = (printable(truth), printable(prediction)) in self._cells_held
        return address("mistakes", truth=truth, prediction=prediction) if is_held else ""

    def row_of(self, confusion: Confusion) -> list[object]:
        """For a table, with a link to its examples."""
        truth, prediction, count, share = confusion
        return [Link.to(f"{truth} → {prediction}", self.of_cell(truth, prediction)), count, share]

    def _places_in(self, matrix: ConfusionMatrix | None) -> tuple[Longs, list[str]]:
        """Each class's place in the matrix as the page shows it, and the labels of those places."""
        places = np.full(len(self._names), -1)
        if matrix is None:
            return places, []
        reduced, sources = matrix.reduced(MATRIX_CLASSES)
        if -1 in sources:
            places[:-1] = sources.index(-1)
        for place, source in enumerate(sources):
            if source >= 0:
                places[self._position[str(matrix.labels[source])]] = place
        return places, [printable(str(label)) for label in reduced.labels]

    def _groupings(self, featured: Sequence[str]) -> list[Array]:
        """Each gives every case a group, or -1. The earlier have the better claim."""
        cases, size = self._cases, len(self._names)
        is_featured = np.isin(cases.label, [self._position[name] for name in featured])
        is_mistake = cases.kind != self._kinds.index(CORRECT)
        is_placed = (cases.truth >= 0) & (self._shown[cases.truth] >= 0)
        listed = {(row.truth, row.prediction) for rows in self.confusions.values() for row in rows}
        listed_cells = [self._position[truth] * size + self._position[said] for truth, said in listed]
        cell = cases.truth * size + cases.prediction
        return [
            np.where(is_featured, cases.label, -1),
            np.where(is_placed, self._shown[cases.truth] * size + self._shown[cases.prediction], -1),
            np.where(is_featured & is_mistake, cases.label * len(self._kinds) + cases.kind, -1),
            np.where(np.isin(cell, listed_cells), cell, -1),
        ]

    def _tags_of(self, row: int) -> Tags:
        kind, label, truth, prediction = (int(column[row]) for column in self._cases)
        classes, cells = [self._names[label]], []
        if truth >= 0:
            summed = (self._shown_names[self._shown[truth]], self._shown_names[self._shown[prediction]])
            cells = list(dict.fromkeys([(self._names[truth], self._names[prediction]), summed]))
            classes = list(dict.fromkeys([*classes, *cells[0]]))
        return Tags(self._kinds[kind], classes, cells)


def _by_class(confusions: Sequence[Confusion], featured: Sequence[str]) -> dict[str, list[Confusion]]:
    """The commonest that each class is part of."""
    own: dict[str, list[Confusion]] = {name: [] for name in featured}
    for confusion in confusions:
        for name in (confusion.truth, confusion.prediction):
            if name in own and len(own[name]) < _CONFUSIONS_PER_CLASS:
                own[name].append(confusion)
    return own


def _choose(groupings: Sequence[Array]) -> Longs:
    """Every group's first case, then every group's second, and so on while there is room."""
    count = len(groupings)
    turn = np.min([_places_within(groups) * count + claim for claim, groups in enumerate(groupings)], axis=0)
    room = max(min(max((turn < count).sum(), _USUAL_COUNT), _MOST), (turn < 2).sum())
    wanted = np.flatnonzero(turn < _MOST_PER_GROUP * count)
    return np.sort(wanted[np.argsort(turn[wanted], kind="stable")[:room]])


def _places_within(groups: Array) -> Longs:
    """How many earlier cases each one's group has. Without a group, too many to be chosen."""
    places = np.full(len(groups), _MOST_PER_GROUP)
    members = np.flatnonzero(groups >= 0)
    members = members[np.argsort(groups[members], kind="stable")]
    places[members] = np.arange(len(members)) - np.searchsorted(groups[members], groups[members])
    return places
