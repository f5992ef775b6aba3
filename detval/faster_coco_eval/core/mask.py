"""faster-coco-eval's mask functions, which are pycocotools' with looser arguments."""

from typing import Any

import numpy as np

from detval.coco.reference import mask as _reference
from detval.runtime.arrays import Array

area, decode, frPyObjects = _reference.area, _reference.decode, _reference.frPyObjects
iou, merge, toBbox = _reference.iou, _reference.merge, _reference.toBbox


def encode(bimask: Array) -> Any:
    """The run lengths of an H x W array, or a list of them for H x W x N, in any memory order."""
    return _reference.encode(np.asfortranarray(bimask, np.uint8))


def segmToRle(segm: Any, w: int, h: int) -> Any:
    """Any COCO segmentation as packed run lengths."""
    if isinstance(segm, list):
        return merge(frPyObjects(segm, h, w))
    return frPyObjects(segm, h, w) if isinstance(segm["counts"], list) else segm
