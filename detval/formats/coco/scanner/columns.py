"""Gathers the scanner's blocks into whole columns."""

from typing import Any

import numpy as np

from detval.data.masks import ABSENT, Masks
from detval.data.records import Records
from detval.formats.coco.scanner.block import (
    BIT,
    KEY_FIELDS,
    KEYPOINTS,
    NO_KEY,
    NUMBER_FIELDS,
    ORIENTED,
    PACKED_BYTES,
    PARTS,
    POOLED,
    Block,
)
from detval.io.keys import Keys, as_key
from detval.io.origin import Origin
from detval.runtime.arrays import Array
from detval.runtime.ragged import Ragged


class _Column:
    """An array that grows. Room that is never written costs no memory, so it is reserved generously."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._room: Array = np.empty(0, dtype)
        self.fill = 0

    def extend(self, count: int, share_read: float) -> Array:
        """The next `count` places. `share_read` of the text will have been read once they are filled."""
        start, self.fill = self.fill, self.fill + count
        if self.fill > len(self._room):
            expected = self.fill / max(share_read, 1 / 4096)
            room = np.empty(self.fill if share_read >= 1 else int(1.25 * expected), self._room.dtype)
            room[:start] = self._room[:start]
            self._room = room
        return self._room[start : self.fill]

    @property
    def values(self) -> Array:
        return self._room[: self.fill]


class Columns:
    """A column exists from the first block in which its field appears."""

    def __init__(self) -> None:
        self._columns: dict[str, _Column] = {}
        self._pool: list[Any] = []
        self._rows = self._met = 0
        self._share_read = 0.0

    def append(self, block: Block, rows: int, met: int, share_read: float, pool: list[Any]) -> None:
        """`pool` holds the values of the block's pooled keys."""
        self._met |= met
        self._share_read = share_read
        for field, name in enumerate(KEY_FIELDS):
            if self._met & BIT[name]:
                keys = self._add(name, block.keys[field, :rows], self._rows, NO_KEY)
                if pool:
                    keys[keys >= POOLED] += len(self._pool)
        self._pool += pool
        for field, name in enumerate(NUMBER_FIELDS):
            if self._met & BIT[name]:
                self._add(name, block.numbers[field, :rows], self._rows, np.nan)
        if self._met & BIT["bbox"]:
            self._add("bbox", block.boxes[: 4 * rows], 4 * self._rows, np.nan)
        if self._met & BIT["keypoints"]:
            self._add_lists("keypoints", block.keypoints, block.offsets[KEYPOINTS, : rows + 1], self._rows)
        if self._met & (BIT["obb"] | BIT["poly"]):
            self._add_lists("oriented", block.oriented, block.offsets[ORIENTED, : rows + 1], self._rows)
        if self._met & BIT["segmentation"]:
            self._add_masks(block, rows)
        self._rows += rows

    def _add_masks(self, block: Block, rows: int) -> None:
        self._add("mask kind", block.mask_kind[:rows], self._rows, ABSENT)
        self._add("mask size", block.mask_size[: 2 * rows], 2 * self._rows, 0)
        self._add_lists("packed", block.packed, block.offsets[PACKED_BYTES, : rows + 1], self._rows)
        parts = block.offsets[PARTS, : rows + 1]
        self._add_offsets("parts", parts, self._rows)
        self._add_lists("mask numbers", block.mask_numbers, block.part_offsets[: parts[-1] + 1], 0)

    def _add(self, name: str, values: Array, earlier: int, absent: float) -> Array:
        """Append values to a column. If it is new, it starts with `earlier` absent values."""
        if name not in self._columns:
            self._columns[name] = _Column(values.dtype)
            places = self._columns[name].extend(earlier + len(values), self._share_read)
            places[:earlier] = absent
            places = places[earlier:]
        else:
            places = self._columns[name].extend(len(values), self._share_read)
        places[:] = values
        return places

    def _add_offsets(self, name: str, offsets: Array, earlier: int) -> None:
        before = self._columns[name].values[-1] if name in self._columns else 0
        self._add(name, offsets[1:] + before, earlier + 1, 0)

    def _add_lists(self, name: str, values: Array, offsets: Array, earlier: int) -> None:
        self._add_offsets(f"{name} offsets", offsets, earlier)
        self._add(name, values[: offsets[-1]], 0, 0)

    def finish(self, source: str, noun: str) -> Records | None:
        """The records, or None if they do not name their image and class in COCO's way."""
        columns = {name: column.values for name, column in self._columns.items()}
        if "image_id" not in columns or "category_id" not in columns:
            return None

        def lists(name: str) -> Ragged:
            return Ragged(columns[name], columns[f"{name} offsets"])

        ids = columns.get("id")
        if ids is not None and not 0 <= ids.min() <= ids.max() < POOLED:
            ids = np.fromiter(map(as_key, map(self._key, ids.tolist())), object, len(ids))
        records = Records(
            Origin(source, noun, ids), self._keys(columns["image_id"]), self._keys(columns["category_id"])
        )
        records.numbers = {name: columns[name] for name in NUMBER_FIELDS if name in columns}
        records.file_name = self._keys(columns["file_name"]) if "file_name" in columns else None
        records.boxes = columns["bbox"].reshape(-1, 4) if "bbox" in columns else None
        records.keypoints = lists("keypoints") if "keypoints" in columns else None
        records.oriented = lists("oriented") if "oriented" in columns else None
        if "mask kind" in columns:
            sizes = columns["mask size"].reshape(-1, 2)
            records.masks = Masks(columns["mask kind"], sizes, columns["parts"], lists("mask numbers"), lists("packed"))
        return records

    def _key(self, stored: int) -> Any:
        return self._pool[stored - POOLED] if stored >= POOLED else None if stored == NO_KEY else stored

    def _keys(self, column: Array) -> Keys:
        keys = Keys.of_integers(column)
        return Keys(list(map(self._key, keys.values)), keys.codes) if self._pool or NO_KEY in keys.values else keys
