"""A dict for each image, as records."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detval.data.boxes import FIELD_NAMES, as_corners, as_sizes, has_corners, split_box_format, standard_boxes
from detval.data.catalog import Classes
from detval.data.masks import Masks
from detval.data.records import Records
from detval.errors import InputError, plural, quote
from detval.formats.per_image.bitmaps import segmentations_of
from detval.formats.per_image.entries import Sample
from detval.geometry.iou_types import IOU_TYPES, IouType
from detval.io.keys import Key, Keys, as_key
from detval.io.origin import Origin
from detval.io.tensors import to_numpy
from detval.runtime.arrays import Array
from detval.runtime.ragged import Ragged, offsets_of

_CHECKED_FIELDS = {"neg_category_ids": False, "not_exhaustive_category_ids": True}  # Whether partly labelled.
_OBJECT_NUMBERS = ("area", "iscrowd", "difficult", "ignore", "num_keypoints")


class BatchReader:
    """Copies one side of a batch into columns, since the caller may reuse its buffers."""

    def __init__(self, samples: list[Sample], role: str) -> None:
        self._samples, self._role = samples, role
        self.counts = self._lengths(self._field("labels"))
        offsets = offsets_of(self.counts)
        self._origin = _BatchOrigin(role, "row", file_offsets=offsets)
        self._total = int(offsets[-1])

    @property
    def states_formats(self) -> bool:
        """Whether every image with boxes says how they are written."""
        return all(stated for stated, count in zip(self._stated_formats(), self.counts, strict=True) if count)

    @property
    def usual_box_format(self) -> str:
        return next((own for sample in self._samples if (own := sample.get("usual_box_format"))), "xyxy")

    def records(self, images: Sequence[Key], iou_type: str | None, box_format: str) -> Records:
        """Without an `iou_type`, all the shapes that every image has are read."""
        samples = self._samples
        records = Records(self._origin, Keys.of_runs(images, self.counts), self._labels(), box_format=box_format)
        records.classes, records.lists_classes = self._named_classes(), False
        names = ("scores",) if self._role == "predictions" else _OBJECT_NUMBERS
        for name in names:
            if name == "scores" or any(sample.get(name) is not None for sample in samples):
                records.numbers[name.replace("scores", "score")] = self._numbers(name, (1,), name != "scores").ravel()
        if (area := records.numbers.get("area")) is not None:
            area[area <= 0] = np.nan  # torchmetrics' way to ask for the shape's own.
        self._read_shapes(records, None if iou_type is None else IOU_TYPES[iou_type])
        return records

    def checked_cells(self) -> list[tuple[int, Key, bool]]:
        """For federated protocols, from the fields that LVIS gives each image: its position, a class, and whether
        that is partly labelled."""
        cells: list[tuple[int, Any, bool]] = [
            (position, as_key(key), is_partial)
            for field, is_partial in _CHECKED_FIELDS.items()
            for position, sample in enumerate(self._samples)
            if sample.get(field) is not None
            for key in to_numpy(sample[field]).tolist()
        ]
        if any(key is None for _, key, _ in cells):
            raise InputError(f"{self._role}: expected labels in {' and '.join(_CHECKED_FIELDS)}")
        return cells

    def _named_classes(self) -> Classes | None:
        lists = {id(own): own for sample in self._samples if (own := sample.get("class_names"))}
        pairs = {
            pair for own in lists.values() for pair in (own.items() if isinstance(own, Mapping) else enumerate(own))
        }
        if len(names := dict(sorted(pairs))) < len(pairs):
            raise InputError(
                f"{self._role}: found several names for one class number, expected the output of one model"
            )
        return Classes(list(names), list(map(str, names.values()))) if names else None

    def _read_shapes(self, records: Records, needs: IouType | None) -> None:
        def all_have(name: str) -> bool:
            return all(sample.get(name) is not None for sample in self._samples)

        if all_have("boxes") or (needs.is_box if needs else not all_have("masks")):
            boxes = self._numbers("boxes", (4,) if needs and needs.needs_form else (4, 5, 8))
            if boxes.shape[1] == 5 and needs and not needs.is_turned:  # The fifth is more likely a score.
                raise InputError(f"{self._role}: boxes: found 5 numbers in a row, expected 4")
            records.boxes, records.oriented = (boxes, None) if boxes.shape[1] == 4 else (None, Ragged.of_table(boxes))
            records.angle_format = next(filter(None, (sample.get("angle_format") for sample in self._samples)), None)
            self._apply_stated_formats(records)
        if needs.has_keypoints if needs else all_have("keypoints"):
            records.keypoints = Ragged.of_table(self._keypoints())
            if needs and self._role == "predictions":
                records.boxes = None  # COCO sizes these by their points.
        if needs is None:
            records.masks = self._masks() if all_have("masks") else None
        elif needs.forms[:1] == ("masks",) and (
            needs.needs_form or any(s.get("masks") is not None for s in self._samples)
        ):
            records.masks, records.boxes = self._masks(), None

    def _keypoints(self) -> Array:
        """Points without a third number are all labelled."""
        points = self._numbers("keypoints", None)
        shapes = (np.shape(own[0]) for own in self._checked("keypoints", self._field("keypoints")))
        if next(shapes, ())[1:] != (2,):
            return points
        pairs = points.reshape(len(points), -1, 2)
        return np.dstack([pairs, np.full(pairs.shape[:2], 2.0)]).reshape(len(points), -1)

    def _stated_formats(self) -> list[Any]:
        return [sample.get("box_format") or getattr(sample.get("boxes"), "format", None) for sample in self._samples]

    def _apply_stated_formats(self, records: Records) -> None:
        """Boxes that know their format take the others' layout, so that batches can join."""
        if not any(formats := self._stated_formats()):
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
        made = [masks() if callable(masks) else masks for masks in self._field("masks")]
        stacks = zip(np.flatnonzero(self.counts), self._checked("masks", made), strict=True)
        return Masks.of([mask for i, stack in stacks for mask in segmentations_of(stack, f"{self._role}[{i}]: masks")])


class _BatchOrigin(Origin):
    """Spells out each image's place only when a message needs it."""

    def at(self, row: int) -> str:
        offsets = np.asarray(self.file_offsets)
        image = int(np.searchsorted(offsets, row, side="right")) - 1
        return f"{self.source}[{image}]: row {row - offsets[image]}"
