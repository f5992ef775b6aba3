"""Writes a COCO document, or a list of COCO results."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from detval.data.boxes import as_sizes
from detval.data.dataset import Detections, Flag, GroundTruth
from detval.data.masks import MALFORMED, PACKED
from detval.data.shapes import Shapes
from detval.data.validation import first
from detval.errors import quote
from detval.formats.export.losses import LEFT_OUT, Loss
from detval.formats.export.names import coco_ids
from detval.formats.export.rows import Export
from detval.formats.export.writing import json_list, numbers, split
from detval.geometry.base import stated_or
from detval.io.documents import plain
from detval.io.keys import Key
from detval.runtime.arrays import Array, Floats
from detval.runtime.progress import track
from detval.runtime.ragged import Ragged

_BATCH = 20_000
_EXTRA = "kept in the field '{}', which detval reads and pycocotools does not"


def write(export: Export, path: Path) -> tuple[int, dict[str, Loss]]:
    """Returns the number of rows written, and what became of all that the format cannot hold."""
    export = export.in_pixels()
    truth, side = export.truth, export.side
    _require_writable(side)
    image_ids = coco_ids(truth.images.ids, truth.image_naming)
    class_ids = coco_ids(truth.classes.ids, truth.class_naming)
    columns = {
        "image_id": np.array(image_ids, object)[side.image],
        "category_id": np.array([*class_ids, None], object).take(side.label, mode="clip"),  # None: left out below.
    }
    if isinstance(side, GroundTruth) or _needs_boxes(side.shapes):
        columns["bbox"] = as_sizes(export.extents.boxes, export.extents.corners)
    lost = {
        "difficult": Loss(_EXTRA.format("difficult")),
        "oriented_boxes": Loss(_EXTRA.format("obb")),
        "unknown_classes": Loss("left out, for the ground truth has no id for their classes"),
    }
    for kind, ids, own in (("image_ids", image_ids, truth.images.ids), ("class_ids", class_ids, truth.classes.ids)):
        if ids != own:
            lost[kind] = Loss("numbered anew, for they mix numbers and text")
    if not any(truth.classes.frequencies):
        lost["image_labels"] = Loss(LEFT_OUT)
    if isinstance(side, Detections):
        head, tail = "", "\n"
        columns["score"] = side.score
    else:
        head, tail = json.dumps(_catalog(export, image_ids, class_ids))[:-1] + ',\n"annotations": ', "}\n"
        if (row_ids := _annotation_ids(side)) is not side.origin.ids:
            lost["annotation_ids"] = Loss("numbered anew, for pycocotools needs distinct whole numbers above 0")
        columns = {"id": row_ids, **columns, "area": _areas(export, columns["bbox"]), **_flag_columns(side)}
    rows = np.flatnonzero(export.is_numbered)
    with path.open("w", encoding="ascii") as stream:
        stream.write(head)
        stream.writelines(json_list(_records(columns, side.shapes, rows)))
        stream.write(tail)
    return len(rows), lost


def _require_writable(side: GroundTruth | Detections) -> None:
    """Loading leaves these checks to the runs that need the shapes."""
    masks, keypoints = side.shapes.masks, side.shapes.keypoints
    if masks is not None and (row := first(masks.kind == MALFORMED)) is not None:
        raise side.origin.fault(row, "segmentation", "another kind of value", "polygons or run lengths")
    outlines = None if masks is None else Ragged(masks.numbers.values, masks.numbers.offsets[masks.parts])
    for field, lists in (("segmentation", outlines), ("keypoints", keypoints)):
        if lists is not None and (position := first(~np.isfinite(lists.values))) is not None:
            raise side.origin.fault(lists.row_of(position), field, quote(lists.values[position]), "finite numbers")


def _needs_boxes(shapes: Shapes) -> bool:
    """pycocotools takes a result's area from its box if it has one, so none is added where it can do without."""
    if shapes.boxes is not None and not np.isnan(shapes.boxes).all():
        return True
    return shapes.keypoints is None if shapes.masks is None else bool((shapes.masks.kind != PACKED).any())


def _annotation_ids(truth: GroundTruth) -> Array:
    ids = truth.origin.ids
    if ids is not None and ids.dtype != object and (ids > 0).all() and len(np.unique(ids)) == len(ids):
        return ids
    return np.arange(1, len(truth) + 1)


def _areas(export: Export, boxes: Floats) -> Floats:
    """Those that scoring the source would use."""
    side = export.side
    area = stated_or(export.extents.area, boxes[:, 2] * boxes[:, 3])
    rows = np.flatnonzero(export.has("masks") & (True if side.area is None else np.isnan(side.area)))
    if export.needs.is_raster and side.shapes.masks is not None and len(rows):
        from detval.geometry.masks import MaskSet, mask_sizes
        from detval.geometry.outlines import polygon_boxes

        masks, image, origin = side.shapes.masks.take(rows), side.image[rows], side.origin.take(rows)
        polygon_boxes(masks, origin)  # Refuses those that cannot be drawn.
        drawn = MaskSet(masks, image, mask_sizes(side.images, (masks, image)), side.images, origin)
        drawn.measure(np.arange(len(rows), dtype=np.int32), export.threads)
        area[rows] = drawn.area
    return area


def _flag_columns(truth: GroundTruth) -> dict[str, Array]:
    flags = {"iscrowd": Flag.CROWD, "difficult": Flag.DIFFICULT, "ignore": Flag.IGNORE}
    columns = {name: (truth.flags & np.uint8(flag) != 0).astype(np.int64) for name, flag in flags.items()}
    columns = {name: column for name, column in columns.items() if name == "iscrowd" or column.any()}
    if truth.shapes.keypoints is not None:
        values, offsets = truth.shapes.keypoints
        labelled = np.diff(np.concatenate([[0], np.cumsum(values[2::3] > 0)])[offsets // 3])
        columns["num_keypoints"] = np.where(truth.flags & np.uint8(Flag.NO_KEYPOINTS), 0, np.maximum(labelled, 1))
    return columns


def _catalog(export: Export, image_ids: list[Key], class_ids: list[Key]) -> dict[str, Any]:
    """All of a document but its annotations."""
    truth = export.truth
    sizes, images = numbers(truth.images.sizes), {}
    for image in export.images:
        record = {"id": image_ids[image], "file_name": export.file_names[image]}
        if sizes[image][0] > 0:
            record |= dict(zip(("width", "height"), sizes[image], strict=True))
        images[image] = {**record, **(truth.images.fields[image] if truth.images.fields else {}), **record}
    if any(truth.classes.frequencies):  # LVIS's lists are built again, for the classes may have new ids.
        fields = ("neg_category_ids", "not_exhaustive_category_ids")
        for record in images.values():
            record |= {field: [] for field in fields}  # type: ignore[misc]
        for image, label, is_partial in zip(*(column.tolist() for column in truth.checked or ()), strict=True):
            if image in images:
                images[image][fields[is_partial]].append(class_ids[label])
    categories = [{"id": key, "name": name} for key, name in zip(class_ids, truth.classes.names, strict=True)]
    for category, frequency in zip(categories, truth.classes.frequencies, strict=False):
        category |= {"frequency": frequency} if frequency else {}
    return plain({"info": {}, "licenses": [], **truth.about, "categories": categories, "images": list(images.values())})


def _records(columns: dict[str, Array], shapes: Shapes, rows: Array) -> Iterator[list[dict[str, Any]]]:
    starts = range(0, len(rows), _BATCH)
    for start in track(starts, "Writing", len(starts)):
        batch = rows[start : start + _BATCH]
        lists = [column[batch].tolist() for column in columns.values()]
        records = [dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]
        for field, values in _other_shapes(shapes.take(batch)):
            for record, value in zip(records, values, strict=True):
                if value:
                    record[field] = value
        yield records


def _other_shapes(shapes: Shapes) -> Iterator[tuple[str, list[Any]]]:
    """Each field with its values, which are empty for the rows that lack it."""
    if shapes.masks is not None:
        yield "segmentation", shapes.masks.segmentations(numbers)
    if shapes.keypoints is not None:
        yield "keypoints", split(numbers(shapes.keypoints.values), shapes.keypoints.offsets)
    if shapes.quads is not None:
        yield "obb", [quad if quad[0] == quad[0] else None for quad in shapes.quads.tolist()]
