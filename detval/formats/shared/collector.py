"""Columns for the formats that are read one shape at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from detval.data.catalog import Classes, Images
from detval.data.masks import MAX_PIXELS, Masks, run_lengths
from detval.data.records import ONLY_CLASS, Records
from detval.errors import InputError, listing, plural, quote
from detval.formats.shared.drawn import Patch, Shape
from detval.io.keys import Key, Keys, as_key
from detval.io.origin import Origin
from detval.io.values import as_float, as_floats
from detval.runtime.ragged import Ragged, offsets_of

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
        self.skipped: list[str] = []  # The kind of each shape that is no object, such as a line.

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

    def add_shape(self, label: Any, shape: Shape, **extras: Any) -> None:
        if shape.quad is not None:
            extras["quad"] = shape.quad
        if shape.patch is not None:
            extras["mask"] = self._as_runs(shape.patch)
        elif shape.polygons:
            extras["mask"] = shape.polygons
        self.add(label, shape.box or _NO_BOX, **extras)

    def _as_runs(self, patch: Patch) -> dict[str, Any]:
        """On the current image, whose size must be known. Tools let a mask reach past its edge."""
        width, height = self._sizes[-2:]
        if not (patch.left < width and patch.top < height and 0 < width * height <= MAX_PIXELS):
            place = f"{patch.left}, {patch.top}"
            raise ValueError(f"found a mask at {place} that is not inside an image of {width:g} x {height:g}")
        size, left, top = (int(height), int(width)), max(patch.left, 0), max(patch.top, 0)
        inside = patch.pixels[top - patch.top : size[0] - patch.top, left - patch.left : size[1] - patch.left]
        return {"size": size, "counts": run_lengths(inside, size, (top, left)).tolist()}

    def records(self, class_names: Sequence[str] | None = None, may_be_classless: bool = False) -> Records:
        """Some tools let a project with one class leave every label empty."""
        is_classless = may_be_classless and set(self._labels) == {""}
        labels = [ONLY_CLASS] * len(self._labels) if is_classless else self._labels
        ids, offsets, count = list(self._images), offsets_of(self._counts), len(self._labels)
        numbers = np.arange(1, count + 1) - np.repeat(offsets[:-1], self._counts)
        origin = Origin(
            self._source, "object", numbers=numbers, files=list(self._images.values()), file_offsets=offsets
        )
        records = Records(origin, Keys.of_runs(ids, self._counts), Keys.of(labels), is_classless=is_classless)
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
            records.warnings.append(f"{self._source}: left out {shapes} of kinds that are not scored: {kinds}.")
        return records


def _as_name(label: Any) -> str:
    """A label may be written as a number. Anything else is left empty, for validation to refuse."""
    return "" if (key := as_key(label)) is None else str(key)
