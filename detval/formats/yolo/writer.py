"""Writes YOLO labels or predictions, with a data.yaml that names the classes."""

import json
from pathlib import Path

import numpy as np
import yaml

from detval.data.boxes import as_sizes, rectangles
from detval.data.dataset import Detections, Flag
from detval.data.masks import POLYGONS
from detval.data.validation import first
from detval.errors import InputError, plural, quote
from detval.formats.export.losses import LEFT_OUT, Loss, of_plain_boxes
from detval.formats.export.names import require_distinct
from detval.formats.export.rows import Export
from detval.formats.export.writing import create, groups, numbers, split
from detval.formats.shared.layout import is_names_file
from detval.formats.shared.sizes import SIZES_FILE
from detval.io.files import File
from detval.runtime.arrays import Floats
from detval.runtime.ragged import Ragged


def write(export: Export, folder: Path) -> tuple[int, dict[str, Loss]]:
    """Returns the number of rows written, and what became of all that the format cannot hold."""
    truth, side = export.truth, export.side
    require_distinct(truth.classes.names, truth.classes.names, "classes", str.strip)
    indexes = truth.classes.ids if truth.class_naming == "index" else list(range(len(truth.classes)))
    sizes = np.ones((len(side), 2)) if truth.normalised else export.sizes("YOLO's coordinates are fractions")
    boxes = as_sizes(export.extents.boxes, export.extents.corners)
    centred = np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]]) / np.tile(sizes, 2)
    shapes, lost = _shapes(export, centred, sizes)
    is_written = export.is_numbered & (export.flags & np.uint8(Flag.CROWD) == 0)

    labels = folder if isinstance(side, Detections) else folder / "labels"
    of_images = groups(np.where(is_written, side.image, -1), export.images)
    for rows, (image, stem) in zip(of_images, export.stems.items(), strict=True):
        if is_names_file(File(f"{stem}.txt")):
            name = quote(export.file_names[image])
            raise InputError(f"the labels of the image {name} would be taken for a list of class names; rename it")
        ends = [f" {s}\n" for s in side.score[rows].tolist()] if isinstance(side, Detections) else ["\n"] * len(rows)
        lines = zip(side.label[rows].tolist(), _texts(shapes.take(rows)), ends, strict=True)
        create(labels / f"{stem}.txt", "".join([f"{indexes[label]} {text}{end}" for label, text, end in lines]))
    _write_description(export, dict(zip(indexes, truth.classes.names, strict=True)), shapes, folder)

    is_outside = is_written & ((centred < 0) | (centred > 1)).any(axis=1) & (export.noun == "object")
    return int(is_written.sum()), of_plain_boxes() | lost | {
        "crowds": Loss(LEFT_OUT),
        **dict.fromkeys(("difficult", "ignored"), Loss("those objects count like any other")),
        "class_ids": Loss("numbered from 0, as data.yaml lists them", 0 if indexes == truth.classes.ids else None),
        "image_sizes": Loss(f"saved in {SIZES_FILE}, which detval reads"),
        "unknown_classes": Loss("left out, for the ground truth has no number for their classes"),
        "outside_image": Loss("written with numbers outside 0 to 1, which trainers reject", int(is_outside.sum())),
    }


def _texts(shapes: Ragged) -> list[str]:
    return list(map(" ".join, split(list(map(repr, shapes.values.tolist())), shapes.offsets)))


def _shapes(export: Export, centred: Floats, sizes: Floats) -> tuple[Ragged, dict[str, Loss]]:
    """Each row's numbers between its class and its score, and the loss of the form that they stand for."""
    if export.needs.is_box or not len(centred):
        return Ragged.of_table(centred), {}
    if export.needs.has_keypoints:
        points = _points(export) / np.column_stack([sizes, np.ones(len(sizes))])[:, None]
        return Ragged.of_table(np.hstack([centred, points.reshape(len(points), -1)])), {"keypoints": Loss(LEFT_OUT, 0)}
    shapes = export.side.shapes
    quads = rectangles(export.extents.boxes, export.extents.corners)
    if shapes.quads is not None:
        quads = np.where(export.has("quads")[:, None], shapes.quads, quads)
    outlines, is_traced = Ragged.of_table(quads), np.zeros(len(quads), np.bool_)
    if (masks := shapes.masks) is not None:
        lengths = np.diff(masks.numbers.offsets[masks.parts])
        fits = lengths == 8 if export.needs.is_turned else (lengths >= 6) & (lengths % 2 == 0)
        is_traced = (masks.kind == POLYGONS) & (np.diff(masks.parts) == 1) & fits
        if export.needs.is_turned:
            is_traced &= ~export.has("quads")
        both = Ragged(
            np.concatenate([outlines.values, masks.numbers.values]),
            np.concatenate([outlines.offsets, outlines.offsets[-1] + masks.numbers.offsets[1:]]),
        )
        outlines = both.take(np.where(is_traced, len(quads) + masks.parts[:-1], np.arange(len(quads))))
    fractions = outlines.values.reshape(-1, 2) / np.repeat(sizes, outlines.lengths // 2, axis=0)
    return Ragged(fractions.ravel(), outlines.offsets), {
        "masks": Loss(
            "a row is one polygon, so these are written as their boxes' corners",
            int((export.has("masks") & ~is_traced).sum()),
        ),
        "oriented_boxes": Loss("their masks are written instead", int((export.has("quads") & is_traced).sum())),
    }


def _points(export: Export) -> Floats:
    """Row x point x (x, y, visibility)."""
    keypoints = export.side.shapes.keypoints or Ragged.of_table(np.empty((len(export.side), 0)))
    lengths = keypoints.lengths
    if (row := first((lengths != lengths.max()) | (lengths % 3 != 0) | (lengths == 0))) is not None:
        expected = "x, y and visibility for the same points in every row"
        raise export.side.origin.fault(row, "keypoints", plural(lengths[row], "number"), expected)
    return keypoints.values.reshape(len(lengths), -1, 3)


def _write_description(export: Export, names: dict[object, str], shapes: Ragged, folder: Path) -> None:
    description: dict[str, object] = {}
    if export.noun == "object":
        description |= {"train": "images", "val": "images"}  # Ultralytics requires both, even only to validate.
        sizes = numbers(export.truth.images.sizes)
        if known := {stem: sizes[image] for image, stem in export.stems.items() if sizes[image][0] > 0}:
            create(folder / SIZES_FILE, json.dumps(known) + "\n")
    if export.needs.has_keypoints and len(export.side):
        description["kpt_shape"] = [(int(shapes.offsets[1]) - 4) // 3, 3]
    create(folder / "data.yaml", yaml.safe_dump(description | {"names": names}, allow_unicode=True, sort_keys=False))
