"""Columns for the formats that are read one shape at a time."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from detval.data.catalog import Classes, Images
from detval.data.masks import MAX_PIXELS, Masks, run_lengths
from detval.data.records import Records
from detval.errors import InputError, listing, plural, quote
from detval.io.keys import Key, Keys, as_key
from detval.io.origin import Origin
from detval.io.values import as_float, as_floats
from detval.runtime.arrays import Array
from detval.runtime.ragged import Ragged, offsets_of

MAX_PATCH_PIXELS = 1 << 26  # Of a mask that has to be drawn in order to be read.
_NO_BOX = (None,) * 4


class Collector:
    """Call `image`, then `add` for each of its objects, and so on; then `records`."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._images: dict[Key, str] = {}  # Where each was read from.
        self._file_names: list[str | None] = []
        self._sizes: list[float] = []
        self._counts: list[int] = []
        self._labels: list[Any] = []
        self._boxes: list[Any] = []
        self._difficult: list[Any] = []
        self._extras: dict[str, dict[int, Any]] = {"mask": {}, "quad": {}, "iscrowd": {}, "score": {}}
        self.skipped: list[str] = []  # Kinds of shape that enclose no area.

    def image(self, key: Key, where: str, file_name: str | None = None, width: Any = None, height: Any = None) -> None:
        if key in self._images:
            raise InputError(f"{where}: found the image {quote(key)} again, after {self._images[key]}")
        self._images[key] = where
        self._file_names.append(file_name)
        self._counts.append(0)
        try:
            self._sizes += (as_float(width), as_float(height))
        except ValueError:  # Most metrics do not need the size, and those that do will ask for it.
            self._sizes += (math.nan, math.nan)

    def add(self, label: Any, box: Sequence[Any] = _NO_BOX, difficult: Any = 0, **extras: Any) -> None:
        """`box` is xyxy. The extras are a COCO `mask`, the eight numbers of a `quad`, `iscrowd` and `score`."""
        for name, value in extras.items():
            self._extras[name][len(self._labels)] = value
        self._labels.append(label.strip() if isinstance(label, str) else _as_name(label))
        self._boxes += box
        self._difficult.append(difficult)
        self._counts[-1] += 1

    def add_all(
        self,
        counts: list[int],
        names: Iterable[str],
        boxes: Iterable[Any],
        difficult: Iterable[Any],
        masks: dict[int, Any],
    ) -> None:
        """The objects of the last few images, with `counts` for each. `boxes` is flat; `masks` is by row."""
        self._extras["mask"] |= {len(self._labels) + row: mask for row, mask in masks.items()}
        self._counts[len(self._counts) - len(counts) :] = counts
        self._labels += names
        self._boxes += boxes
        self._difficult += difficult

    def add_turned(
        self, label: Any, box: Sequence[float], degrees: float, pivot: Sequence[float], **extras: Any
    ) -> None:
        """An xyxy box that is turned clockwise about a point."""
        if not degrees % 360:
            return self.add(label, box, **extras)
        offsets = [(box[x] - pivot[0], box[y] - pivot[1]) for x, y in ((0, 1), (2, 1), (2, 3), (0, 3))]
        return self.add(label, quad=_turned(offsets, degrees, pivot), **extras)

    def add_ellipse(
        self, label: Any, centre: Sequence[float], radii: Sequence[float], degrees: float, **extras: Any
    ) -> None:
        """As a polygon of 64 points."""
        angles = [math.tau * step / 64 for step in range(64)]
        offsets = [(radii[0] * math.cos(angle), radii[1] * math.sin(angle)) for angle in angles]
        self.add(label, mask=[_turned(offsets, degrees, centre)], **extras)

    def add_patch(self, label: Any, patch: Array, left: int, top: int, **extras: Any) -> None:
        """A binary mask that covers a part of the current image, whose size must be known."""
        width, height = self._sizes[-2:]
        is_inside = min(left, top) >= 0 and left + patch.shape[1] <= width and top + patch.shape[0] <= height
        if not is_inside or width * height > MAX_PIXELS:
            raise ValueError(f"found a mask at {left}, {top} that is not inside an image of {width:g} x {height:g}")
        size = (int(height), int(width))
        self.add(label, mask={"size": size, "counts": run_lengths(patch, size, (top, left)).tolist()}, **extras)

    def records(self, class_names: Sequence[str] | None = None) -> Records:
        ids, offsets, count = list(self._images), offsets_of(self._counts), len(self._labels)
        numbers = np.arange(1, count + 1) - np.repeat(offsets[:-1], self._counts)
        origin = Origin(
            self._source, "object", numbers=numbers, files=list(self._images.values()), file_offsets=offsets
        )
        records = Records(origin, Keys.of_runs(ids, self._counts), Keys.of(self._labels))
        records.images = Images.of(ids, self._sizes, self._file_names)
        records.classes = None if class_names is None else Classes.of(list(dict.fromkeys(class_names)))
        records.boxes = as_floats(self._boxes, origin, "box", per_row=4).reshape(-1, 4)
        records.numbers["difficult"] = as_floats(self._difficult, origin, "difficult")
        for name, values in self._extras.items():
            if not values:
                continue
            column = [values.get(row) for row in range(count)]
            if name == "mask":
                records.masks = Masks.of(column)
            elif name == "quad":
                records.oriented = Ragged.of_lists([quad or () for quad in column])
            else:
                records.numbers[name] = as_floats(column, origin, name)
        if self.skipped:
            shapes, kinds = plural(len(self.skipped), "shape"), listing(sorted(set(self.skipped)))
            records.warnings.append(f"{self._source}: left out {shapes} of kinds that detval does not read: {kinds}.")
        return records


def _as_name(label: Any) -> str:
    """A label may be written as a number. Anything else is left empty, for validation to refuse."""
    return "" if (key := as_key(label)) is None else str(key)


def check_patch_size(width: int, height: int) -> None:
    if width * height > MAX_PATCH_PIXELS:
        raise ValueError(f"found a mask of {width:,} x {height:,} pixels, past the limit of {MAX_PATCH_PIXELS:,}")


def _turned(offsets: Sequence[tuple[float, float]], degrees: float, pivot: Sequence[float]) -> list[float]:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return [value for x, y in offsets for value in (pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos)]
