"""The limit on the pairs of one image. Where all shapes meet, their pairs grow with the square of the input."""

from typing import NamedTuple

import numpy as np

from detval.errors import InputError
from detval.io.origin import Origin
from detval.runtime.arrays import Indices, Longs
from detval.runtime.interface import advice


class CrowdedImageError(InputError):
    """An image has more pairs than the limit."""


class PairLimit(NamedTuple):
    most: int
    origin: Origin  # of the detections


class PairCounter:
    """Follows batches of pairs that come image by image. An image that ends within a batch is not counted further."""

    def __init__(self, limit: PairLimit, object_offsets: Longs) -> None:
        """`object_offsets` are those of each image's places."""
        self._limit, self._offsets = limit, object_offsets
        self._image, self._count = -1, 0

    def add(self, detection: Indices, place: Indices) -> None:
        if not len(place):
            return
        image = int(np.searchsorted(self._offsets, place[-1], "right")) - 1
        if image != self._image:
            self._image, self._count = image, 0
        self._count += int(np.count_nonzero(place >= self._offsets[image]))
        if self._count > self._limit.most:
            remedies = advice("raise the lowest threshold with {iou}", "cap the detections with {max_detections}")
            raise CrowdedImageError(
                f"{self._limit.origin.at(int(detection[-1]))}: its image has more than {self._limit.most:,} pairs of a "
                f"detection and an object that may match, the limit{remedies}"
            )
