"""The fields of a COCO record, and the columns into which kernels read a run of records."""

from typing import NamedTuple

import numpy as np

from detval.data.masks import ABSENT
from detval.runtime.arrays import Bytes, Floats, Floats2D, Longs, Longs2D
from detval.runtime.jit import step

KEY_FIELDS = ("image_id", "category_id", "id", "file_name")
NUMBER_FIELDS = ("score", "area", "iscrowd", "ignore", "difficult", "num_keypoints")
FIELDS = (*KEY_FIELDS, *NUMBER_FIELDS, "bbox", "segmentation", "keypoints", "obb", "poly", "size", "counts")
BIT = {name: 1 << field for field, name in enumerate(FIELDS)}
FIRST_NUMBER = len(KEY_FIELDS)
BBOX_FIELD, SEGMENTATION_FIELD, KEYPOINTS_FIELD = map(FIELDS.index, ("bbox", "segmentation", "keypoints"))
SIZE_FIELD, COUNTS_FIELD, UNKNOWN_FIELD = FIELDS.index("size"), FIELDS.index("counts"), len(FIELDS)

# A key column holds plain integers as they are, and any other value as POOLED + its place in a pool.
POOLED = 1 << 62
NO_KEY = -1

# Rows of Block.offsets
PARTS, PACKED_BYTES, KEYPOINTS, ORIENTED = range(4)
# Why the kernel stopped
PAUSED, FINISHED, STUCK = range(3)


class Block(NamedTuple):
    """The columns of one run of records. Lists have room for as many members as the text could hold."""

    keys: Longs2D  # field x row
    numbers: Floats2D  # field x row
    boxes: Floats  # flat, four a row
    offsets: Longs2D  # list x (row + 1)
    mask_kind: Bytes
    mask_size: Floats  # flat, two a row
    part_offsets: Longs
    mask_numbers: Floats
    packed: Bytes
    keypoints: Floats
    oriented: Floats
    pool: Bytes  # values, each followed by a comma
    pool_state: Longs2D  # for each key field the start, length and place of its last value; then the fill and count


def new_block(text_length: int) -> Block:
    rows, members = text_length // 32 + 1, text_length // 2 + 1
    return Block(
        np.empty((len(KEY_FIELDS), rows), np.int64),
        np.empty((len(NUMBER_FIELDS), rows)),
        np.empty(4 * rows),
        np.empty((4, rows + 1), np.int64),
        np.empty(rows, np.uint8),
        np.empty(2 * rows),
        np.empty(members, np.int64),
        np.empty(members),
        np.empty(text_length, np.uint8),
        np.empty(members),
        np.empty(members),
        np.empty(text_length, np.uint8),
        np.empty((len(KEY_FIELDS) + 1, 3), np.int64),
    )


@step
def clear_block(block: Block) -> None:
    for column in range(len(block.offsets)):
        block.offsets[column, 0] = 0
    for field in range(len(block.pool_state)):
        block.pool_state[field, 0] = block.pool_state[field, 1] = 0
    block.part_offsets[0] = 0


@step
def clear_row(block: Block, row: int) -> None:
    for field in range(FIRST_NUMBER):
        block.keys[field, row] = NO_KEY
    for field in range(BBOX_FIELD - FIRST_NUMBER):
        block.numbers[field, row] = np.nan
    for column in range(4):
        block.boxes[4 * row + column] = np.nan
        block.offsets[column, row + 1] = block.offsets[column, row]
    block.mask_kind[row] = ABSENT
    block.mask_size[2 * row] = block.mask_size[2 * row + 1] = 0
