"""The forms in which a batch holds one image's masks."""

from typing import Any

import numpy as np

from detval.errors import InputError
from detval.io.tensors import to_numpy
from detval.runtime.arrays import Array

_MOST_EQUAL_POLYGONS = 16


def segmentations_of(masks: Any, place: str) -> list[Any]:
    """What `Masks.of` takes, from pixels that are stacked, listed or nested lists, or from COCO segmentations."""
    if hasattr(masks, "shape"):
        return list(_cut(masks[:, 0] if masks.ndim == 4 and masks.shape[1] == 1 else masks, place))
    return [mask if type(mask) is dict else _segmentation(mask, place) for mask in masks]


def _segmentation(mask: Any, place: str) -> Any:
    if isinstance(mask, list | tuple):
        mask = _pixels_or_polygons(mask, place)
    if not hasattr(mask, "shape"):
        return mask
    return _cut(mask[0] if mask.ndim == 3 and len(mask) == 1 else mask, place)


def _pixels_or_polygons(rows: Any, place: str) -> Any:
    """Both are lists of lists of numbers, so only their values tell them apart."""
    try:
        if len(set(map(len, rows))) != 1 or (len(rows) == 1 and np.ndim(rows[0][0]) == 0):
            return rows
        pixels = np.array(rows, np.float64)
    except (TypeError, ValueError, LookupError):
        return rows
    if pixels.ndim > 2 or not (pixels > 1).any() or np.isin(pixels, (0, 255)).all():
        return pixels
    if len(rows) > _MOST_EQUAL_POLYGONS:
        raise InputError(
            f"{place}: found {len(rows)} lists of one length with numbers above 1, which may be pixels or polygons; "
            "expected an array, probabilities or run lengths"
        )
    return rows


def _cut(pixels: Any, place: str) -> Array:
    """On the tensor's own device, so that a byte for each pixel is copied."""
    kind = str(pixels.dtype)
    if "float" in kind and (pixels != pixels).any():
        raise InputError(f"{place}: found NaN, expected a probability for each pixel")
    return to_numpy(pixels if "bool" in kind or "uint8" in kind else pixels > 0.5)
