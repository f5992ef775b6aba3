"""The per-image dicts of torchvision and torchmetrics, and detectron2's Instances, as records."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from detval.data.boxes import FIELD_NAMES, as_corners, as_sizes, has_corners, split_box_format, standard_boxes
from detval.data.masks import Masks
from detval.data.records import Records
from detval.errors import InputError, plural, quote
from detval.geometry.iou_types import IOU_TYPES
from detval.io.keys import Key, Keys, as_key
from detval.io.origin import Origin
from detval.io.tensors import to_numpy
from detval.runtime.arrays import Array
from detval.runtime.ragged import Ragged, offsets_of
from detval.streaming.bitmaps import segmentations_of

Sample = Mapping[str, Any]

_FROM_INSTANCES = {
    "boxes": ("pred_boxes", "gt_boxes"),
    "labels": ("pred_classes", "gt_classes"),
    "scores": ("scores",),
    "masks": ("pred_masks", "gt_masks"),
    "keypoints": ("pred_keypoints", "gt_keypoints"),
}
_OBJECT_NUMBERS = ("area", "iscrowd", "difficult", "ignore", "num_keypoints")


def as_samples(batch: Any, role: str) -> list[Sample]:
    """One dict for each image, from a list of them or a mapping of image ids to them."""
    if isinstance(batch, Mapping) and not {"labels", "instances"} & batch.keys():
        return [{**_as_sample(entry, role, i), "image_id": key} for i, (key, entry) in enumerate(batch.items())]
    if not isinstance(batch, Sequence):
        raise InputError(f"{role}: found {type(batch).__name__}, expected a list with an entry for each image")
    return [
        entry if type(entry) is dict and "labels" in entry else _as_sample(entry, role, i)
        for i, entry in enumerate(batch)
    ]


def _as_sample(entry: Any, role: str, position: int) -> Sample:
    outer = entry if isinstance(entry, Mapping) else {}
    instances = outer.get("instances", entry)
    if isinstance(instances, Mapping):
        return instances
    if not hasattr(instances, "image_size") and not hasattr(instances, "pred_classes"):
        raise InputError(f"{role}[{position}]: found {type(entry).__name__}, expected a dict or detectron2's Instances")
    fields = {
        name: getattr(instances, a) for name, own in _FROM_INSTANCES.items() for a in own if hasattr(instances, a)
    }
    fields = {name: getattr(value, "tensor", value) for name, value in fields.items()}
    return {**outer, **fields, "is_instances": True, "instances_size": getattr(instances, "image_size", None)}


def stated_size(sample: Sample) -> Any:
    """The height and width that Instances or torchvision's BoundingBoxes give their image, or None."""
    size = sample.get("instances_size")
    return getattr(sample.get("boxes"), "canvas_size", None) if size is None else size


def require_same_sizes(predictions: list[Sample], sizes: Iterable[Any]) -> None:
    """Shapes on a resized image do not match those on the original. `sizes` may hold None or NaN for unknown."""
    for position, (own, other) in enumerate(zip(map(stated_size, predictions), sizes, strict=True)):
        if own is not None and other is not None and (abs(own[0] - other[0]) > 0 or abs(own[1] - other[1]) > 0):
            raise InputError(
                f"predictions[{position}]: found an image of height {own[0]:g} and width {own[1]:g}, expected "
                f"{other[0]:g} and {other[1]:g} as in its ground truth; bring both to one size"
            )


def image_ids_of(given: Any, *sides: list[Sample] | None) -> list[Key] | None:
    """The ids that were given, or else those that the samples hold, or None."""
    for samples in sides:
        if given is None and samples and any(sample.get("image_id") is not None for sample in samples):
            given = [sample.get("image_id") for sample in samples]
    if given is None:
        return None
    values = given.tolist() if hasattr(given, "tolist") else given
    ids = [as_key(value[0] if isinstance(value, list) and len(value) == 1 else value) for value in values]
    if None in ids:
        found = quote(values[ids.index(None)])
        raise InputError(
            f"image_id: found {found} for image {ids.index(None)} of the batch, expected a whole number or a name"
        )
    return ids  # type: ignore[return-value]


class BatchReader:
    """Copies one side of a batch into columns, since the caller may reuse its buffers."""

    def __init__(self, samples: list[Sample], role: str) -> None:
        self._samples, self._role = samples, role
        self.counts = self._lengths(self._field("labels"))
        offsets = offsets_of(self.counts)
        self._origin = _BatchOrigin(role, "row", file_offsets=offsets)
        self._total = int(offsets[-1])

    def records(self, images: Sequence[Key], iou_type: str, box_format: str) -> Records:
        samples = self._samples
        records = Records(self._origin, Keys.of_runs(images, self.counts), self._labels(), box_format=box_format)
        names = ("scores",) if self._role == "predictions" else _OBJECT_NUMBERS
        for name in names:
            if name == "scores" or any(sample.get(name) is not None for sample in samples):
                records.numbers[name.replace("scores", "score")] = self._numbers(name, (1,), name != "scores").ravel()
        if (area := records.numbers.get("area")) is not None:
            area[area <= 0] = np.nan  # torchmetrics' way to ask for the shape's own.
        needs = IOU_TYPES[iou_type]
        if needs.is_box or all(sample.get("boxes") is not None for sample in samples):
            boxes = self._numbers("boxes", (4, 5, 8) if needs.is_turned else (4,))
            records.boxes, records.oriented = (boxes, None) if boxes.shape[1] == 4 else (None, Ragged.of_table(boxes))
            if any(sample.get("is_instances") for sample in samples):
                records.box_format, records.angle_format = "xyxy", "degrees-ccw"
            self._apply_stated_formats(records)
        if needs.has_keypoints:
            records.keypoints = Ragged.of_table(self._numbers("keypoints", None))
            records.boxes = records.boxes if self._role == "targets" else None  # COCO sizes these by their points.
        if needs.forms[:1] == ("masks",) and (
            needs.needs_form or any(sample.get("masks") is not None for sample in samples)
        ):
            records.masks, records.boxes = self._masks(), None
        return records

    def _apply_stated_formats(self, records: Records) -> None:
        """torchvision's BoundingBoxes know their format. They take the others' layout, so that batches can join."""
        formats = [getattr(sample.get("boxes"), "format", None) for sample in self._samples]
        if not any(formats):
            return
        layouts = [str(getattr(stated, "name", stated)).lower() if stated else None for stated in formats]
        for position, layout in enumerate(layouts):
            if layout not in (None, "xyxyxyxy", *FIELD_NAMES):
                expected = "XYXY, XYWH, CXCYWH or XYXYXYXY; use convert_bounding_box_format"
                raise InputError(f"{self._role}[{position}]: boxes: found {formats[position]}, expected {expected}")
        if records.boxes is None:
            return
        corners, is_normalised = has_corners(records.box_format), split_box_format(records.box_format)[1]
        convert, boxes = as_corners if corners else as_sizes, standard_boxes(records.boxes, records.box_format)
        for layout in FIELD_NAMES.keys() & layouts:
            rows = np.repeat([own == layout for own in layouts], self.counts)
            boxes[rows] = convert(standard_boxes(records.boxes[rows], layout), has_corners(layout))
        records.boxes, records.box_format = boxes, ("xyxy" if corners else "xywh") + "n" * is_normalised

    def _field(self, name: str) -> list[Any]:
        values = [value for sample in self._samples if (value := sample.get(name)) is not None]
        if len(values) < len(self._samples):
            position = next(i for i, sample in enumerate(self._samples) if sample.get(name) is None)
            keys = quote([key for key, value in self._samples[position].items() if value is not None])
            raise InputError(f"{self._role}[{position}]: found values for {keys}, expected {name!r} too")
        return values

    def _lengths(self, values: list[Any]) -> list[int]:
        try:
            return [value.shape[0] if hasattr(value, "shape") else len(value) for value in values]
        except (TypeError, IndexError) as error:
            raise InputError(f"{self._role}: expected an array with a row for each box, but: {error}") from error

    def _checked(self, name: str, values: list[Any]) -> list[Any]:
        """The values of the images that have rows."""
        if (lengths := self._lengths(values)) != self.counts:
            for position, (length, count) in enumerate(zip(lengths, self.counts, strict=True)):
                if length != count and (count or to_numpy(values[position]).size):  # torchmetrics' empty is 1 x 0.
                    found = f"{plural(length, 'row')} of {name}"
                    raise InputError(f"{self._role}[{position}]: found {found}, expected {count}, one for each label")
        return [value for value, count in zip(values, self.counts, strict=True) if count]

    def _joined(self, name: str, values: list[Any], dtype: Any) -> Array:
        values = self._checked(name, values)
        try:
            torch = sys.modules.get("torch")
            if torch and all(isinstance(value, torch.Tensor) and value.device == values[0].device for value in values):
                values = [torch.cat(values)]  # One copy from the device rather than one for each image.
            return np.concatenate(list(map(to_numpy, values)), dtype=dtype)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{self._role}: {name}: expected arrays of numbers of one shape, but: {error}") from error

    def _numbers(self, name: str, widths: tuple[int, ...] | None, is_optional: bool = False) -> Array:
        if not self._total:
            return np.empty((0, widths[0] if widths else 0))
        if is_optional:
            pairs = zip(self._samples, self.counts, strict=True)
            values = [np.full(count, np.nan) if sample.get(name) is None else sample[name] for sample, count in pairs]
        table = self._joined(name, values if is_optional else self._field(name), np.float64).reshape(self._total, -1)
        if widths and table.shape[1] not in widths:
            expected = " or ".join(map(str, widths))
            raise InputError(
                f"{self._role}: {name}: found {plural(table.shape[1], 'number')} in a row, expected {expected}"
            )
        return np.ascontiguousarray(table)

    def _labels(self) -> Keys:
        labels = self._joined("labels", self._field("labels"), None) if self._total else np.empty(0, np.int64)
        if labels.size != self._total:
            raise InputError(f"{self._role}: labels: found the shape {labels.shape}, expected one label for each box")
        labels = labels.ravel()
        return (
            Keys.of_integers(labels.astype(np.int64, copy=False))
            if labels.dtype.kind == "i"
            else Keys.of(labels.tolist())
        )

    def _masks(self) -> Masks:
        stacks = zip(np.flatnonzero(self.counts), self._checked("masks", self._field("masks")), strict=True)
        return Masks.of([mask for i, stack in stacks for mask in segmentations_of(stack, f"{self._role}[{i}]: masks")])


class _BatchOrigin(Origin):
    """Spells out each image's place only when a message needs it."""

    def at(self, row: int) -> str:
        offsets = np.asarray(self.file_offsets)
        image = int(np.searchsorted(offsets, row, side="right")) - 1
        return f"{self.source}[{image}]: row {row - offsets[image]}"
