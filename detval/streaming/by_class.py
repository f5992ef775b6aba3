"""Outcomes that were matched by image, regrouped by class. A worker can then score its classes alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detval.data.catalog import Classes
from detval.engine.joining import Joining
from detval.engine.outcomes import Links, Outcomes
from detval.runtime.arrays import Indices, Longs
from detval.runtime.ragged import Ragged
from detval.runtime.sorting import group_rows
from detval.runtime.threads import Span
from detval.streaming.partial import PartialResult


class Piece(NamedTuple):
    """The rows of one run of classes, from some images."""

    outcomes: Outcomes
    images: Indices  # For each of its images, the position in the ground truth.
    row_order: Longs


def split_by_class(partial: PartialResult, images: Indices, classes: Classes, spans: Sequence[Span]) -> list[Piece]:
    """A piece for each span of `classes`. `images` has the position of each of the partial's in the ground truth."""
    o, links = partial.outcomes, partial.outcomes.links
    assert partial.row_order is not None
    new_label = np.array([*map(classes.position.__getitem__, partial.classes.ids), len(classes)], np.int32)
    span_of_label = np.searchsorted([last for _, last in spans], new_label, side="right").astype(np.int32)
    span, object_span = span_of_label[o.label], span_of_label[o.object_label]

    def grouped(spans_of_rows: Indices) -> Ragged:
        return Ragged(*group_rows(spans_of_rows, len(spans) + 1))  # The last holds the rows that are left out.

    found, drawn = grouped(span), grouped(object_span)
    linked, scored, repeated = (grouped(span[rows]) for rows in (links.detection, o.sequence, o.repeats))
    place, object_place = _places_in_groups(found), _places_in_groups(drawn)
    pieces = []
    for index, (first, last) in enumerate(spans):
        rows, objects, pairs = found.row(index), drawn.row(index), linked.row(index)
        used, image = np.unique(np.concatenate([o.image[rows], o.object_image[objects]]), return_inverse=True)
        ends = place[links.detection[pairs]], object_place[links.object[pairs]]
        own = replace(
            o,
            image_count=len(used),
            class_count=last - first,
            image=image[: len(rows)].astype(np.int32),
            label=new_label[o.label[rows]] - np.int32(first),
            score=o.score[rows],
            band=o.band[rows],
            tier=o.tier[rows],
            sequence=place[o.sequence[scored.row(index)]],
            object_image=image[len(rows) :].astype(np.int32),
            object_label=new_label[o.object_label[objects]] - np.int32(first),
            object_band=o.object_band[objects],
            links=Links(*ends, links.overlap[pairs], links.hit[pairs], links.absorbed[pairs]),
            repeats=place[o.repeats[repeated.row(index)]],
        )
        pieces.append(Piece(own, images[used], partial.row_order[rows]))
    return pieces


def _places_in_groups(groups: Ragged) -> Indices:
    """For each row, its position within its group."""
    places = np.empty(len(groups.values), np.int32)
    places[groups.values] = np.arange(len(places)) - np.repeat(groups.offsets[:-1], groups.lengths)
    return places


def join_pieces(pieces: Sequence[Piece], image_count: int) -> Outcomes:
    """Of one run of classes, on all images of the ground truth. No image lies in two of the pieces."""
    parts, images = [piece.outcomes for piece in pieces], np.concatenate([piece.images for piece in pieces])
    in_order = np.argsort(images)
    joined = Joining(parts, in_order, np.concatenate([piece.row_order for piece in pieces])).outcomes(parts)
    position = images[in_order]
    return replace(
        joined, image_count=image_count, image=position[joined.image], object_image=position[joined.object_image]
    )
