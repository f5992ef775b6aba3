"""Shapes on a resized image do not match those on the original, so every size that a batch states is checked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detval.errors import InputError
from detval.formats.per_image.entries import Sample, stated_size
from detval.io.tensors import to_numpy
from detval.runtime.arrays import Floats

# Keys that state an image's size before any resizing, and then those that state it as the model saw it.
_ORIGINAL_KEYS, _RESIZED_KEYS = ("orig_size", "ori_shape"), ("size", "image_size", "img_shape")
_SIZE_KEYS = frozenset([*_ORIGINAL_KEYS, *_RESIZED_KEYS, "height", "masks"])


class _Size(NamedTuple):
    source: str
    height: float
    width: float
    is_ordered: bool = True  # Under one key, DETR puts the height first and RT-DETR the width.

    def fits(self, height: float, width: float) -> bool:
        return (self.height, self.width) == (height, width) or (
            not self.is_ordered and (self.width, self.height) == (height, width)
        )


def require_loaded_sizes(predictions: Sequence[Sample], targets: Sequence[Sample] | None, sizes: Floats) -> None:
    """`sizes` has each image's width and height in the loaded ground truth, or NaN.

    Predictions that state no size are taken to be on their target's image.
    """
    for position, prediction in enumerate(predictions):
        role, size = "predictions", _size_of_shapes(prediction)
        if size is None and targets is not None:
            role, size = "targets", _size_of_target(targets[position])
        if size is None:
            continue
        width, height = sizes[position].tolist()
        if not np.isnan(width) and not size.fits(height, width):
            remedy = "Scale the predictions back to that size"
            if role == "targets":
                remedy += ", and give the targets their orig_size or pass image_ids in their place"
            raise InputError(
                f"{role}[{position}]: {size.source}: found an image of height {size.height:g} and width "
                f"{size.width:g}, expected {height:g} and {width:g} as in the ground truth. {remedy}."
            )


def _size_of_shapes(sample: Sample) -> _Size | None:
    size = stated_size(sample)
    return None if size is None else _Size("boxes", float(size[0]), float(size[1]))


def _size_of_target(target: Sample) -> _Size | None:
    """A framework that notes the original size scales its predictions back to it, so that size comes first."""
    if _SIZE_KEYS.isdisjoint(target):
        return _size_of_shapes(target)
    if size := _under_keys(target, _ORIGINAL_KEYS):
        return size
    if pair := _two_numbers([target.get("height"), target.get("width")]):
        return _Size("height and width", *pair)
    if size := _size_of_shapes(target) or _under_keys(target, _RESIZED_KEYS):
        return size
    shape: Sequence[int] = getattr(target.get("masks"), "shape", ())
    return _Size("masks", shape[-2], shape[-1]) if len(shape) >= 3 and shape[0] else None


def _under_keys(target: Sample, keys: Sequence[str]) -> _Size | None:
    for key in keys:
        if target.get(key) is not None and (pair := _two_numbers(target[key])):
            return _Size(key, *pair, is_ordered=False)
    return None


def _two_numbers(value: Any) -> tuple[float, float] | None:
    """None for anything else, since a key such as `size` may mean something else to the caller."""
    try:
        first, second = map(float, value if isinstance(value, list | tuple) else to_numpy(value).ravel())
    except (TypeError, ValueError):
        return None
    return first, second
