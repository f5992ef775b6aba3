"""Finds detections that repeat another exactly, as a padded sampler's extra images leave them."""

import numpy as np

from detval.io.keys import HASH_MULTIPLIER
from detval.runtime.arrays import Floats, Indices, Longs2D
from detval.runtime.jit import kernel, signed, step, unsigned
from detval.runtime.sorting import Groups


def find_repeats(by_image: Groups, label: Indices, score: Floats, boxes: Floats) -> Indices:
    """The rows with the class, score and box of an earlier one in their image, whose rows are in order of score."""
    slots, repeats = np.empty(4 * by_image.largest, np.int32), np.empty(by_image.offsets[-1], np.int32)
    return repeats[: _find(by_image, label, score, boxes.view(np.int64), HASH_MULTIPLIER, slots, repeats)].copy()


@kernel
def _find(
    by_image: Groups, label: Indices, score: Floats, boxes: Longs2D, multiplier: int, slots: Indices, repeats: Indices
) -> int:
    """Each run of equal scores gets a hash table, so that even a file of nothing but ties takes linear time."""
    rows, offsets = by_image
    count = 0
    for image in range(len(offsets) - 1):
        start = offsets[image]
        while start < offsets[image + 1]:
            stop, tied = start + 1, score[unsigned(rows[unsigned(start)])]
            while stop < offsets[image + 1] and score[unsigned(rows[unsigned(stop)])] == tied:
                stop += 1
            if stop - start > 1:
                count = _find_in_run(rows, start, stop, label, boxes, multiplier, slots, repeats, count)
            start = stop
    return count


@step
def _find_in_run(
    rows: Indices,
    start: int,
    stop: int,
    label: Indices,
    boxes: Longs2D,
    multiplier: int,
    slots: Indices,
    repeats: Indices,
    count: int,
) -> int:
    size = 4
    while size < 2 * (stop - start):
        size *= 2
    for slot in range(size):
        slots[slot] = -1
    for i in range(start, stop):
        row = rows[i]
        mixed = signed(label[row])
        for column in range(4):
            mixed ^= boxes[row, column]
            mixed = (mixed ^ (mixed >> 32)) * multiplier
        slot = (mixed >> 32) & (size - 1)
        while slots[slot] >= 0 and not _is_same(slots[slot], row, label, boxes):
            slot = (slot + 1) & (size - 1)
        repeats[count] = row
        count += slots[slot] >= 0
        slots[slot] = row
    return count


@step
def _is_same(row: int, other: int, label: Indices, boxes: Longs2D) -> bool:
    differences = label[row] ^ label[other]
    for column in range(4):
        differences |= boxes[row, column] ^ boxes[other, column]
    return differences == 0
