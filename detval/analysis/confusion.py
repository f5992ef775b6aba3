"""Confusion matrices. Rows are the truth, and columns the prediction."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detval.engine.curves import ratio
from detval.engine.lanes import lanes_of
from detval.engine.outcomes import Verdicts
from detval.engine.scorecard import Scorecard
from detval.engine.surroundings import Overlaps, Surroundings
from detval.errors import require_choice
from detval.runtime.arrays import Array, Floats, Longs

BACKGROUND = "(background)"
_SUMMED_AXES = {"truth": 1, "prediction": 0, "all": None}


class Cells(NamedTuple):
    """The cells that are not zero, row after row."""

    rows: Longs
    columns: Longs
    counts: Longs


class ConfusionMatrix:
    """Only `cells` are kept, as the whole table grows with the square of the classes."""

    def __init__(self, labels: list[Any], counts: Longs | Cells) -> None:
        if not isinstance(counts, Cells):
            rows, columns = np.nonzero(counts)
            counts = Cells(rows, columns, counts[rows, columns])
        self.labels = labels
        self.cells = counts

    @staticmethod
    def of_pairs(labels: list[Any], truth: Array, prediction: Array) -> "ConfusionMatrix":
        """From positions in `labels`."""
        size = len(labels)
        places, counts = np.unique(truth.astype(np.int64) * size + prediction, return_counts=True)
        return ConfusionMatrix(labels, Cells(places // size, places % size, counts))

    @cached_property
    def counts(self) -> Longs:
        """The whole table."""
        table = np.zeros((len(self.labels), len(self.labels)), np.int64)
        table[self.cells.rows, self.cells.columns] = self.cells.counts
        return table

    def normalised(self, by: str = "truth") -> Floats:
        """Shares of each "truth" row, of each "prediction" column, or of "all". An empty one is NaN."""
        require_choice("by", by, _SUMMED_AXES)
        return ratio(self.counts, self.counts.sum(axis=_SUMMED_AXES[by], keepdims=True))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self.counts, dtype)

    def mistakes(self, limit: int) -> list[tuple[Any, Any, int]]:
        """The largest counts off the diagonal, as truth, prediction and count."""
        rows, columns, counts = (part[self.cells.rows != self.cells.columns] for part in self.cells)
        order = np.argsort(-counts, kind="stable")[:limit]
        return [(self.labels[rows[i]], self.labels[columns[i]], int(counts[i])) for i in order]

    @property
    def class_count(self) -> int:
        """The number of labels besides a detector's background."""
        return len(self.labels) - (self.labels[-1:] == [BACKGROUND])

    def totals(self, by: str = "truth") -> Longs:
        """The sum of each "truth" row, or of each "prediction" column."""
        groups = self.cells.rows if by == "truth" else self.cells.columns
        return np.bincount(groups, self.cells.counts, len(self.labels)).astype(np.int64)

    def between_classes(self) -> Cells:
        """The cells that are neither on the diagonal nor the background's, from the largest down."""
        rows, columns, counts = self.cells
        kept = np.flatnonzero((rows != columns) & (np.maximum(rows, columns) < self.class_count))
        kept = kept[np.argsort(-counts[kept], kind="stable")]
        return Cells(rows[kept], columns[kept], counts[kept])

    def reduced(self, limit: int) -> tuple["ConfusionMatrix", list[int]]:
        """The `limit` classes most often confused, then the sum of the others, and then any background.

        Also returns each label's position in this matrix, with -1 for that sum. Classes with no count are left out.
        """
        classes, mixed = self.class_count, self.between_classes()
        confused = np.bincount(np.r_[mixed.rows, mixed.columns], np.tile(mixed.counts, 2), classes)
        total = (self.totals("truth") + self.totals("prediction"))[:classes]
        order = np.lexsort((-total, -confused))[: np.count_nonzero(total)]
        kept = np.sort(order if len(order) <= limit + 1 else order[:limit]).tolist()
        others = len(order) - len(kept)
        sources = [*kept, *([-1] if others else []), *range(classes, len(self.labels))]
        labels = [self.labels[source] if source >= 0 else f"({others:,} others)" for source in sources]
        position = np.full(len(self.labels), len(kept))
        position[kept], position[classes:] = np.arange(len(kept)), len(labels) - 1
        counts = np.zeros((len(labels), len(labels)), np.int64)
        np.add.at(counts, (position[self.cells.rows], position[self.cells.columns]), self.cells.counts)
        return ConfusionMatrix(labels, counts), sources

    def to_dict(self, by: str | None = None) -> dict[str, Any]:
        """`labels`, and `cells` as row, column and count. `by` adds each cell's share, as in `normalised`."""
        rows, columns, counts = self.cells
        parts: list[Array] = [rows, columns, counts]
        if by is not None:
            require_choice("by", by, _SUMMED_AXES)
            groups = {"truth": rows, "prediction": columns}.get(by, np.zeros_like(rows))
            parts.append(counts / np.bincount(groups, counts)[groups])
        cells = zip(*(part.tolist() for part in parts), strict=True)
        return {"labels": self.labels, "cells": list(map(list, cells))}

    def __repr__(self) -> str:
        return f"ConfusionMatrix({self.labels!r}, {self.cells!r})"


class Placing(NamedTuple):
    """Where a detector's matrix counts each detection and object. Classes are those of the `Surroundings`, and the
    background follows them. What the matrix does not count has -1."""

    truth: Longs  # For each detection, its row.
    prediction: Longs  # For each object, its column.
    confused: Overlaps  # The pairs that lie off the diagonal, in no row or column of the background.


def place(around: Surroundings, verdicts: Verdicts, threshold: int, score_threshold: float) -> Placing:
    """True positives are the diagonal. A false positive on a missed object of another class is a confusion, one to
    one; the other false positives come from the background, and the other missed objects go to it."""
    outcomes, background = around.outcomes, around.outcomes.class_count
    is_kept = outcomes.score >= score_threshold
    is_hit, is_false = verdicts.is_hit & is_kept, verdicts.is_false & is_kept
    is_found = np.append(is_hit, False)[verdicts.finder]
    is_missed = verdicts.is_counted & ~is_found
    truth = np.select([is_hit, is_false], [outcomes.label, background], -1).astype(np.int64)
    prediction = np.select([is_found, is_missed], [outcomes.object_label, background], -1).astype(np.int64)

    pairs = around.overlaps
    is_possible = is_false[pairs.detection] & is_missed[pairs.object]
    is_possible &= outcomes.label[pairs.detection] != outcomes.object_label[pairs.object]
    is_possible &= pairs.overlap >= lanes_of(outcomes.protocol).thresholds[threshold]
    confused = _one_to_one(pairs.take(np.flatnonzero(is_possible)), outcomes.score)
    truth[confused.detection] = outcomes.object_label[confused.object]
    prediction[confused.object] = outcomes.label[confused.detection]
    return Placing(truth, prediction, confused)


def _one_to_one(pairs: Overlaps, score: Floats) -> Overlaps:
    """Each detection, from the highest score down, takes the nearest object that is still free."""
    pairs = pairs.take(np.lexsort((pairs.object, -pairs.overlap, pairs.detection, -score[pairs.detection])))
    kept, taken, served = [], set(), -1
    for row, (found, drawn) in enumerate(zip(pairs.detection.tolist(), pairs.object.tolist(), strict=True)):
        if found != served and drawn not in taken:
            kept.append(row)
            taken.add(drawn)
            served = found
    return pairs.take(np.array(kept, np.int64))


def detector_confusion(card: Scorecard, score_threshold: float, iou: float | None) -> ConfusionMatrix:
    """The rows and columns of the scored classes are what they would be with no class left out. After them come the
    classes that were left out and are confused with them, and last the background."""
    around, threshold = card.surroundings(), card.protocol.threshold_index(iou)
    outcomes, background = around.outcomes, around.outcomes.class_count
    placing = place(around, outcomes.verdicts(threshold), threshold, score_threshold)
    found, lost = placing.truth >= 0, placing.prediction == background
    pairs = np.hstack(
        [
            [placing.truth[found], outcomes.label[found]],
            [outcomes.object_label[lost], placing.prediction[lost]],
        ]
    )
    pairs = pairs[:, np.isin(pairs, around.chosen).any(axis=0)]
    shown = np.r_[around.chosen, np.setdiff1d(pairs, np.r_[around.chosen, background]), background]
    position = np.zeros(background + 1, np.int64)
    position[shown] = np.arange(len(shown))
    names = [around.classes.names[label] for label in shown[:-1].tolist()]
    return ConfusionMatrix.of_pairs([*names, BACKGROUND], *position[pairs])
