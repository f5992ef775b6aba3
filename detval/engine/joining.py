"""The outcomes of separate runs of images as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detval.engine.outcomes import OVER_CAP, Links, Outcomes
from detval.runtime.arrays import Array, Bools, Indices, Longs
from detval.runtime.ragged import offsets_of
from detval.runtime.sorting import group_rows, places_in


def relabelled(outcomes: Outcomes, labels: Indices, class_count: int) -> Outcomes:
    """`labels` has the new position of each class, and then -1."""
    label, object_label = labels.take(outcomes.label), labels.take(outcomes.object_label)
    return replace(outcomes, class_count=class_count, label=label, object_label=object_label)


def join_outcomes(parts: Sequence[Outcomes], chosen: Array, row_order: Longs | None = None) -> Outcomes:
    """The `chosen` images, in that order, of parts that have one protocol and the same classes.

    Images are counted through all parts. Detections go by image, or else by `row_order`, which has a key for each.
    """
    image_counts = [part.image_count for part in parts]
    new_image = places_in(chosen, sum(image_counts))
    image = new_image[_joined_positions([part.image for part in parts], image_counts)]
    object_image = new_image[_joined_positions([part.object_image for part in parts], image_counts)]
    rows = group_rows(image, len(chosen), _where(image >= 0)).rows
    if row_order is not None:
        rows = rows[np.argsort(row_order[rows], kind="stable")]
    object_rows = group_rows(object_image, len(chosen), _where(object_image >= 0)).rows
    place, object_place = places_in(rows, len(image)), places_in(object_rows, len(object_image))

    def column(name: str, kept: Indices) -> Array:
        return np.concatenate([getattr(part, name) for part in parts]).take(kept)

    image, tier = image.take(rows), column("tier", rows)
    if parts[0].protocol.tie_order == "file":
        sequence = _where(tier < OVER_CAP)
    else:
        sequence = group_rows(image, len(chosen), _kept_rows(parts, [part.sequence for part in parts], place)).rows
    return replace(
        parts[0],
        image_count=len(chosen),
        image=image,
        label=column("label", rows),
        score=column("score", rows),
        band=column("band", rows),
        tier=tier,
        sequence=sequence,
        object_image=object_image[object_rows],
        object_label=column("object_label", object_rows),
        object_band=column("object_band", object_rows),
        links=_kept_links(parts, place, object_place),
        repeats=_kept_rows(parts, [part.repeats for part in parts], place),
    )


def _joined_positions(columns: Sequence[Indices], counts: Sequence[int]) -> Indices:
    """Each part's column holds positions among its own `counts` things. These are the positions among all."""
    firsts = offsets_of(counts)[:-1].tolist()
    return np.concatenate([column + first if first else column for column, first in zip(columns, firsts, strict=True)])


def _kept_rows(parts: Sequence[Outcomes], columns: Sequence[Indices], place: Indices) -> Indices:
    """The new places of the detections that `columns` list, without those that are left out."""
    rows = place.take(_joined_positions(columns, [len(part.score) for part in parts]))
    return rows[rows >= 0]


def _kept_links(parts: Sequence[Outcomes], place: Indices, object_place: Indices) -> Links:
    """The links of the detections that are kept, with both ends at their new places."""
    detections, objects, *others = zip(*(part.links for part in parts), strict=True)
    found = place[_joined_positions(detections, [len(part.score) for part in parts])]
    drawn = object_place[_joined_positions(objects, [len(part.object_label) for part in parts])]
    is_kept = found >= 0
    return Links._make(column[is_kept] for column in (found, drawn, *map(np.concatenate, others)))


def _where(is_kept: Bools) -> Indices:
    return np.flatnonzero(is_kept).astype(np.int32)
