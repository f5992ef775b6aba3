"""Validated batches that wait to be matched together, because one large match is far cheaper than many small."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from detval.data.assembly import flags_of
from detval.data.catalog import Classes, Images
from detval.data.dataset import CheckedCells, Detections, GroundTruth
from detval.data.records import Records
from detval.data.shapes import Shapes
from detval.data.validation import valid_areas, valid_keys, valid_scores, valid_shapes
from detval.errors import listing, quote
from detval.formats.per_image.batch import BatchReader
from detval.formats.per_image.entries import Sample
from detval.io.keys import Key, Keys
from detval.io.origin import Origin
from detval.runtime.arrays import Bytes, Floats
from detval.streaming.concatenation import join_columns, join_keys, join_shapes
from detval.streaming.matching import slots_of
from detval.streaming.partial import extra_classes


def _class_id(label: Any, names: Classes | None) -> Any:
    """The id of the one class that a label names, or else the label."""
    is_name = names is not None and label not in names.position and names.names.count(label) == 1
    return names.ids[names.names.index(label)] if names and is_name else label


class Rows(NamedTuple):
    """The detections or objects of a run of images."""

    counts: list[int]
    label: Keys  # Class ids, or None for a detection that is dropped.
    shapes: Shapes
    values: Floats | None  # The detections' scores, or the objects' areas.
    flags: Bytes
    origin: Origin

    @staticmethod
    def of(records: Records, counts: list[int], names: Classes | None) -> "Rows":
        keys = valid_keys(records.label, records.origin, "labels")
        label = Keys([_class_id(key, names) for key in keys] if names else keys, records.label.codes)
        if names:
            for code, key in enumerate(label.values):
                if key not in names.position:
                    expected = f"one of {listing(names.ids)}, or the name of just one: {listing(names.names)}"
                    raise records.origin.fault(label.first_row(code), "labels", quote(key), expected)
        shapes = valid_shapes(records)
        if "score" in records.numbers:
            return Rows(counts, label, shapes, valid_scores(records), np.empty(0, np.uint8), records.origin)
        return Rows(counts, label, shapes, valid_areas(records), flags_of(records), records.origin)

    @staticmethod
    def of_detections(loaded: Detections, counts: list[int]) -> "Rows":
        label = Keys([*loaded.classes.ids, None], loaded.label % np.int32(len(loaded.classes) + 1))
        return Rows(counts, label, loaded.shapes, loaded.score, np.empty(0, np.uint8), loaded.origin)

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        lengths = [len(part.label) for part in parts]
        return Rows(
            counts=[count for part in parts for count in part.counts],
            label=join_keys([part.label for part in parts]),
            shapes=join_shapes([part.shapes for part in parts], lengths),
            values=join_columns([part.values for part in parts], lengths),
            flags=np.concatenate([part.flags for part in parts]),
            origin=Origin(parts[0].origin.source, "row"),
        )


@dataclass(frozen=True)
class Batch:
    image_ids: list[Key | None]
    found: Rows
    drawn: Rows | None  # None where the ground truth is loaded.
    checked: list[tuple[int, Key, bool]]  # The position of an image, a class, and whether it is partly labelled.
    warnings: tuple[str, ...] = ()

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        ids: list[Key | None] = []
        checked = []
        for batch in batches:
            checked += [(len(ids) + image, label, is_partial) for image, label, is_partial in batch.checked]
            ids += batch.image_ids
        drawn = [batch.drawn for batch in batches if batch.drawn is not None]
        warnings = next((batch.warnings for batch in batches if batch.warnings), ())
        return Batch(
            ids, Rows.join([batch.found for batch in batches]), Rows.join(drawn) if drawn else None, checked, warnings
        )

    def classes(self, known: Classes, wanted: Sequence[Key] = ()) -> Classes:
        """The known classes, then in order those that only this batch or `wanted` has."""
        used = {
            *self.found.label.values,
            *(self.drawn.label.values if self.drawn else ()),
            *(cell[1] for cell in self.checked),
        }
        added = extra_classes(known, used | set(wanted))
        return known.extended(added, list(map(str, added))) if added else known

    def detections(self, images: Images, classes: Classes) -> Detections:
        counts, label, shapes, score, _, origin = self.found
        positions = label.translated([classes.position.get(key, -1) for key in label.values])
        return Detections(
            images, classes, slots_of(counts), positions, np.asarray(score), shapes, origin, warnings=self.warnings
        )

    def ground_truth(self, drawn: Rows, classes: Classes) -> GroundTruth:
        images = Images.of([position if key is None else key for position, key in enumerate(self.image_ids)])
        label = drawn.label.translated([classes.position[key] for key in drawn.label.values])
        cells = np.array([(i, classes.position[key], partial) for i, key, partial in self.checked], np.int32)
        cell_image, cell_label, is_partial = cells.reshape(-1, 3).T
        checked = CheckedCells(cell_image.copy(), cell_label.copy(), is_partial != 0)
        return GroundTruth(
            images,
            classes,
            slots_of(drawn.counts),
            label,
            drawn.shapes,
            drawn.values,
            drawn.flags,
            drawn.origin,
            checked=checked,
        )


def checked_cells(targets: list[Sample], names: Classes | None) -> list[tuple[int, Key, bool]]:
    cells = BatchReader(targets, "targets").checked_cells()
    return [(position, _class_id(key, names), is_partial) for position, key, is_partial in cells]
