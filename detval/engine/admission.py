"""Which detections and objects take part, and in which area ranges they count."""

from typing import NamedTuple

import numpy as np

from detval.engine.lanes import NO_BAND
from detval.engine.outcomes import LEFT_OUT, OVER_CAP, UNCHECKED
from detval.engine.protocol import Protocol
from detval.geometry.base import Extents
from detval.geometry.overlap import box_area
from detval.runtime.arrays import Bools, Bytes, Floats, Floats2D, Indices, Longs2D
from detval.runtime.jit import kernel, unsigned
from detval.runtime.sorting import Groups

_NONE = np.empty(0)


class Caps(NamedTuple):
    tier_of_rank: Bytes
    per_image: bool  # or else for each class in an image

    @staticmethod
    def of(protocol: Protocol, most_detections: int) -> "Caps":
        tiers = np.full(most_detections, OVER_CAP if protocol.max_detections else 0, np.uint8)
        for tier, cap in reversed(list(enumerate(protocol.max_detections))):
            tiers[:cap] = tier
        return Caps(tiers, protocol.cap_scope == "image")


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
