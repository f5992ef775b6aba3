"""The outcomes of separate runs of images as one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detval.engine.outcomes import OVER_CAP, Links, Outcomes
from detval.runtime.arrays import Array, Bools, Indices, Longs
from detval.runtime.ragged import offsets_of
from detval.runtime.sorting import group_rows, places_in


def relabelled(outcomes: Outcomes, labels: Indices, class_count: int) -> Outcomes:
    """`labels` has the new position of each class, and then -1."""
    label, object_label = labels.take(outcomes.label), labels.take(outcomes.object_label)
    return replace(outcomes, class_count=class_count, label=label, object_label=object_label)


class Joining:
    """Where each row goes when the `chosen` images of some parts are put together, in that order.

    Images are counted through all parts. Detections go by image, or else by `row_order`, which has a key for each.
    """

    def __init__(self, parts: Sequence[Outcomes], chosen: Array, row_order: Longs | None = None) -> None:
        image_counts = [part.image_count for part in parts]
        new_image = places_in(chosen, sum(image_counts))
        image = new_image[_joined_positions([part.image for part in parts], image_counts)]
        object_image = new_image[_joined_positions([part.object_image for part in parts], image_counts)]
        rows = group_rows(image, len(chosen), _where(image >= 0)).rows
        if row_order is not None:
            rows = rows[np.argsort(row_order[rows], kind="stable")]
        object_rows = group_rows(object_image, len(chosen), _where(object_image >= 0)).rows
        self._image_count, self._image, self._object_image = len(chosen), image.take(rows), object_image[object_rows]
        self._found = _Moves(rows, places_in(rows, len(image)), [len(part.image) for part in parts])
        self._drawn = _Moves(
            object_rows, places_in(object_rows, len(object_image)), [len(part.object_image) for part in parts]
        )

    def outcomes(self, parts: Sequence[Outcomes]) -> Outcomes:
        """Of the parts, or of others with the same rows. They have one protocol and the same classes."""
        found, drawn = self._found, self._drawn
        tier = found.values([part.tier for part in parts])
        if parts[0].protocol.tie_order == "file":
            sequence = _where(tier < OVER_CAP)
        else:
            sequence = group_rows(self._image, self._image_count, found.kept([part.sequence for part in parts])).rows
        return replace(
            parts[0],
            image_count=self._image_count,
            image=self._image,
            label=found.values([part.label for part in parts]),
            score=found.values([part.score for part in parts]),
            band=found.values([part.band for part in parts]),
            tier=tier,
            sequence=sequence,
            object_image=self._object_image,
            object_label=drawn.values([part.object_label for part in parts]),
            object_band=drawn.values([part.object_band for part in parts]),
            links=Links._make(self.pairs([part.links for part in parts])),
            repeats=found.kept([part.repeats for part in parts]),
        )

    def pairs(self, parts: Sequence[Sequence[Array]]) -> list[Array]:
        """Each part has columns that start with a detection's row and an object's. Those that are kept, moved."""
        detections, objects, *others = zip(*parts, strict=True)
        found, drawn = self._found.moved(detections), self._drawn.moved(objects)
        is_kept = found >= 0
        return [column[is_kept] for column in (found, drawn, *map(np.concatenate, others))]


class _Moves(NamedTuple):
    """Of the detections, or of the objects. Each method takes a column from each part."""

    rows: Indices  # Those that are kept, counted through all parts, in their new order.
    places: Indices  # For each row, its position in `rows`, or -1.
    counts: list[int]  # Of each part's rows.

    def values(self, columns: Sequence[Array]) -> Array:
        return np.concatenate(columns).take(self.rows)

    def moved(self, columns: Sequence[Indices]) -> Indices:
        """The new places of the rows that the columns list."""
        return self.places.take(_joined_positions(columns, self.counts))

    def kept(self, columns: Sequence[Indices]) -> Indices:
        places = self.moved(columns)
        return places[places >= 0]


def _joined_positions(columns: Sequence[Indices], counts: Sequence[int]) -> Indices:
    """Each part's column holds positions among its own `counts` things. These are the positions among all."""
    firsts = offsets_of(counts)[:-1].tolist()
    return np.concatenate([column + first if first else column for column, first in zip(columns, firsts, strict=True)])


def _where(is_kept: Bools) -> Indices:
    return np.flatnonzero(is_kept).astype(np.int32)
