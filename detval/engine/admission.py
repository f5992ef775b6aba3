"""Which detections and objects take part, and in which area ranges they count."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detval.engine.lanes import NO_BAND
from detval.engine.outcomes import LEFT_OUT, OVER_CAP, UNCHECKED, Links, Outcomes
from detval.engine.protocol import Protocol
from detval.geometry.base import Extents
from detval.geometry.overlap import box_area
from detval.runtime.arrays import Bools, Bytes, Floats, Floats2D, Indices, Longs2D
from detval.runtime.jit import kernel, unsigned
from detval.runtime.sorting import Groups, group_rows, sort_by_score

_NONE = np.empty(0)


class Caps(NamedTuple):
    tier_of_rank: Bytes
    per_image: bool  # or else for each class in an image, which is all that matching sees of a cap by class

    @staticmethod
    def of(protocol: Protocol, most_detections: int) -> "Caps":
        tiers = np.full(most_detections, OVER_CAP if protocol.max_detections else 0, np.uint8)
        for tier, cap in reversed(list(enumerate(protocol.max_detections))):
            tiers[:cap] = tier
        return Caps(tiers, protocol.cap_scope == "image")


def cap_classes(outcomes: Outcomes) -> Outcomes:
    """Apply caps that hold for a class over all images. Equal scores are cut by row.

    That can wait until all images are matched, because no detection changes the match of one that ranks before it.
    """
    protocol = outcomes.protocol
    if protocol.cap_scope != "class" or not protocol.max_detections:
        return outcomes
    counts = np.bincount(outcomes.label + 1, minlength=outcomes.class_count + 1)[1:]
    is_full = np.append(counts > protocol.max_detections[0], False)
    if not is_full.any():
        return outcomes
    # Those that are not scored use up the cap too.
    by_class = group_rows(outcomes.label, len(counts), np.flatnonzero(is_full[outcomes.label]).astype(np.int32))
    sort_by_score(by_class, outcomes.score)
    tier_of_rank, tier = Caps.of(protocol, by_class.largest).tier_of_rank, outcomes.tier.copy()
    for rows in np.split(by_class.rows, by_class.offsets[1:-1]):
        tier[rows] = np.maximum(tier[rows], tier_of_rank[: len(rows)])
    is_scored, links = tier < OVER_CAP, outcomes.links
    return replace(
        outcomes,
        tier=tier,
        sequence=outcomes.sequence[is_scored[outcomes.sequence]],
        links=Links._make(column[is_scored[links.detection]] for column in links),
        repeats=outcomes.repeats[is_scored[outcomes.repeats]],
    )


def assign_bands(extents: Extents, pixel: float, edges: Floats, start: int, stop: int, band: Bytes) -> None:
    """Fill band[start:stop]."""
    area = _NONE if extents.area is None else extents.area[start:stop]
    _assign_bands(extents.boxes[start:stop], extents.corners, pixel, area, edges, band[start:stop])


@kernel
def _assign_bands(boxes: Floats2D, corners: bool, pixel: float, given: Floats, edges: Floats, band: Bytes) -> None:
    """`given` is empty, or has an area or NaN for each box."""
    for row in range(len(band)):
        area = given[row] if len(given) else np.nan
        if area != area:
            area = box_area(boxes, row, corners, pixel)
        reached = 0
        for edge in range(len(edges)):
            reached += area >= edges[edge]
        band[row] = reached


@kernel
def mark_unchecked(
    detections: Groups,
    label: Indices,
    cells: Groups,
    cell_label: Indices,
    partial: Bools,
    marks: Longs2D,
    tier: Bytes,
    band: Bytes,
) -> None:
    """Drop detections outside the checked cells, and excuse those in cells that are only partly labelled.

    Both groupings are by image. `marks` is 2 x classes of -1.
    """
    for image in range(len(detections.offsets) - 1):
        for i in range(cells.offsets[image], cells.offsets[image + 1]):
            marks[int(partial[cells.rows[i]]), cell_label[cells.rows[i]]] = image
        for i in range(detections.offsets[image], detections.offsets[image + 1]):
            row = detections.rows[i]
            if tier[row] == LEFT_OUT:
                continue
            if marks[0, label[row]] != image:
                tier[row] = UNCHECKED
            elif marks[1, label[row]] == image:
                band[row] = NO_BAND


@kernel
def admit(detections: Groups, label: Indices, caps: Caps, seen: Indices, tier: Bytes, admitted: Groups) -> None:
    """Set the tiers of the detections whose tier is 0. They are grouped by image, in order of falling score.

    `admitted` receives the ones under the largest cap. `seen` is a zero for each class.
    """
    fill = admitted.offsets[0] = 0
    for image in range(len(detections.offsets) - 1):
        start, stop = detections.offsets[image], detections.offsets[image + 1]
        first = fill
        for i in range(start, stop):
            row = unsigned(detections.rows[unsigned(i)])
            if tier[row]:  # It still uses up a cap that applies to the image.
                continue
            own = unsigned(label[row])
            tier[row] = caps.tier_of_rank[unsigned(i - start if caps.per_image else seen[own])]
            is_admitted = tier[row] != OVER_CAP
            seen[own] += is_admitted
            admitted.rows[unsigned(fill)] = row
            fill += is_admitted
        for i in range(unsigned(first), unsigned(fill)):
            seen[unsigned(label[unsigned(admitted.rows[i])])] = 0
        admitted.offsets[image + 1] = fill
