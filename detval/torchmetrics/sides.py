"""The metric's state, which is lists with a tensor for each image, as the engine's columns."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from detval.coco import reference
from detval.coco.inverted import without_negative_sizes
from detval.data.assembly import flags_of
from detval.data.catalog import Classes, Images
from detval.data.dataset import Detections, GroundTruth
from detval.data.masks import Masks
from detval.data.records import Records
from detval.data.validation import valid_scores, valid_shapes
from detval.errors import InputError
from detval.io.keys import Keys
from detval.io.origin import Origin
from detval.io.tensors import to_numpy
from detval.runtime.arrays import Array, Floats
from detval.runtime.ragged import offsets_of


class Side(NamedTuple):
    """The predictions or the targets of all images, for one IoU type."""

    records: Records
    image: Array
    label: Array
    area: Floats
    shapes: Any  # As pycocotools takes them.


def joined_column(tensors: list[Tensor], dtype: type = np.float64) -> Array:
    """All values, one after another."""
    filled = [tensor for tensor in tensors if tensor.numel()]
    return to_numpy(torch.cat(filled)).astype(dtype).ravel() if filled else np.empty(0, dtype)


def side_of(source: str, labels: list[Tensor], boxes: list[Tensor], masks: list[Any], is_raster: bool) -> Side:
    """Its area is that of the scored shapes."""
    if any(own.is_floating_point() and own.numel() for own in labels):
        raise InputError(f"{source}: labels: found floats, expected whole numbers")
    counts = [own.shape[0] for own in labels]
    image, label = np.repeat(np.arange(len(counts), dtype=np.int32), counts), joined_column(labels, np.int64)
    offsets, places = offsets_of(counts), [f"{source} {i}" for i in range(len(counts))]
    origin = Origin(source, "row", numbers=np.arange(len(image)) - offsets[image], files=places, file_offsets=offsets)
    records = Records(origin, Keys.of_runs(range(len(counts)), counts), Keys.of_integers(label), box_format="xywh")
    if is_raster:
        encoded = as_segmentations(masks)
        records.masks = Masks.of(encoded)
        return Side(records, image, label, mask_areas(encoded), encoded)
    table = joined_column(boxes)
    if table.size != 4 * len(image):
        raise InputError(f"{source}: boxes: found {table.size / len(image):g} numbers for each label, expected 4")
    records.boxes = table = table.reshape(-1, 4)
    return Side(without_negative_sizes(records), image, label, table[:, 2] * table[:, 3], table)


def as_segmentations(masks: list[Any]) -> list[Any]:
    return [{"size": size, "counts": counts} for own in masks for size, counts in own]


def mask_areas(encoded: list[Any]) -> Floats:
    return np.array([reference.mask.area(mask) for mask in encoded], np.float64)


def inputs_of(drawn: Side, found: Side, image_count: int, class_ids: Array) -> tuple[GroundTruth, Detections]:
    images, classes = Images.of(range(image_count)), Classes.of(class_ids.tolist())

    def placed(side: Side) -> tuple[Images, Classes, Array, Array]:
        return images, classes, side.image, np.searchsorted(class_ids, side.label).astype(np.int32)

    objects, results = drawn.records, found.records
    truth = GroundTruth(*placed(drawn), valid_shapes(objects), drawn.area, flags_of(objects), objects.origin)
    return truth, Detections(*placed(found), valid_scores(results), valid_shapes(results), results.origin, found.area)


def ious_of(drawn: Side, found: Side, images: Array, classes: Array, cap: int) -> dict[tuple[int, int], Any]:
    """Detection x object for each image and class, by falling score. A cell that lacks either has an empty list."""
    ious: dict[tuple[int, int], Any] = {(image, label): [] for image in images.tolist() for label in classes.tolist()}
    objects = _cells(drawn, np.arange(len(drawn.image)))
    detections = _cells(found, np.argsort(-found.records.numbers["score"], kind="stable"))
    is_crowd = drawn.records.numbers["iscrowd"].astype(np.uint8)
    for cell in objects.keys() & detections.keys():
        shapes = [found.shapes[row] for row in detections[cell][:cap]], [drawn.shapes[row] for row in objects[cell]]
        ious[cell] = torch.tensor(reference.mask.iou(*shapes, is_crowd[objects[cell]].tolist()), dtype=torch.float32)
    return ious


def _cells(side: Side, rows: Array) -> dict[tuple[int, int], list[int]]:
    cells: dict[tuple[int, int], list[int]] = {}
    for row, image, label in zip(rows.tolist(), side.image[rows].tolist(), side.label[rows].tolist(), strict=True):
        cells.setdefault((image, label), []).append(row)
    return cells
