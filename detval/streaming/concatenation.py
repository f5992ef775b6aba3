"""Several sets of rows as one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detval.data.masks import Masks
from detval.data.shapes import Shapes
from detval.errors import InputError
from detval.io.keys import Keys
from detval.runtime.arrays import Array
from detval.runtime.ragged import Ragged, offsets_of


def join_columns(columns: Sequence[Array | None], lengths: Sequence[int], row_shape: tuple[int, ...] = ()) -> Any:
    """Parts that lack the column get NaN. If all do, there is none."""
    if all(column is None for column in columns):
        return None
    filled = [
        np.full((length, *row_shape), np.nan) if c is None else c for c, length in zip(columns, lengths, strict=True)
    ]
    return np.concatenate(filled)


def join_keys(parts: Sequence[Keys]) -> Keys:
    firsts = offsets_of([len(keys.values) for keys in parts]).tolist()
    codes = np.concatenate([keys.codes + first for keys, first in zip(parts, firsts, strict=False)])
    return Keys([value for keys in parts for value in keys.values], codes)


def _join_lists(parts: Sequence[Ragged]) -> Ragged:
    return Ragged(
        np.concatenate([part.values for part in parts]), offsets_of(np.concatenate([part.lengths for part in parts]))
    )


def _join_masks(parts: Sequence[Masks]) -> Masks:
    return Masks(
        np.concatenate([masks.kind for masks in parts]),
        np.concatenate([masks.size for masks in parts]),
        offsets_of(np.concatenate([np.diff(masks.parts) for masks in parts])),
        _join_lists([masks.numbers for masks in parts]),
        _join_lists([masks.packed for masks in parts]),
    )


def join_shapes(parts: Sequence[Shapes], lengths: Sequence[int]) -> Shapes:
    if len(parts) == 1:
        return parts[0]
    layouts = {
        shapes.corners for shapes, length in zip(parts, lengths, strict=True) if length and shapes.boxes is not None
    }
    if len(layouts) > 1:
        raise InputError("found boxes as corners in some parts and as sizes in others, expected one format in all")
    masks = keypoints = None
    if any(shapes.masks is not None for shapes in parts):
        masks = _join_masks([s.masks or Masks.of([None] * n) for s, n in zip(parts, lengths, strict=True)])
    if any(shapes.keypoints is not None for shapes in parts):
        keypoints = _join_lists([s.keypoints or Ragged.of_lists([()] * n) for s, n in zip(parts, lengths, strict=True)])
    boxes = join_columns([shapes.boxes for shapes in parts], lengths, (4,))
    return Shapes(
        boxes, any(layouts), join_columns([shapes.quads for shapes in parts], lengths, (8,)), masks, keypoints
    )
