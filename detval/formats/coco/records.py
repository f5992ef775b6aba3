"""COCO and LVIS documents and results as `Records`."""

import contextlib
import json
from collections.abc import Collection, Mapping, Sequence, Set, Sized
from itertools import chain
from typing import Any

import numpy as np

from detval.data.catalog import Classes, Images, Limbs, PoseFormat
from detval.data.join.lookup import stem_of
from detval.data.masks import Masks
from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.coco.scanner.block import NUMBER_FIELDS
from detval.formats.coco.scanner.document import scan_document
from detval.formats.shared.angles import ANGLE_NAMES, turn_boxes
from detval.geometry.iou_types import IOU_TYPES
from detval.io.documents import expecting
from detval.io.files import File
from detval.io.keys import Key, Keys, as_key
from detval.io.kinds import json_keys
from detval.io.origin import Origin
from detval.io.readings import Basis, Choices, Reading
from detval.io.values import as_floats
from detval.runtime.arrays import Floats
from detval.runtime.ragged import Ragged

_FORM_FIELDS = {"masks": ("segmentation",), "keypoints": ("keypoints",), "quads": ("obb", "poly")}
_OBJECT_FIELDS = ("image_id", "category_id", "bbox", "id", "area", "iscrowd", "ignore", "difficult", "num_keypoints")
_DETECTION_FIELDS = ("image_id", "category_id", "bbox", "score", "file_name")
_OTHER_NAMES = {
    "image_id": ("image", "file_name", "filename"),
    "category_id": ("category", "category_name", "label", "class", "class_id", "class_name"),
    "score": ("confidence", "conf"),
}


def fields_for(is_detections: bool, iou_type: str | None) -> tuple[str, ...]:
    """The fields of a record that a run needs."""
    forms = _FORM_FIELDS if iou_type is None else IOU_TYPES[iou_type].forms
    shapes = (field for form in forms for field in _FORM_FIELDS[form])
    return (*(_DETECTION_FIELDS if is_detections else _OBJECT_FIELDS), *shapes)


def lacks_boxes(records: Records) -> bool:
    """If so, the other shapes are needed even where only boxes are scored."""
    return len(records) > 0 and (records.boxes is None or bool(np.isnan(records.boxes[:, 0]).any()))


def takes_areas_from_masks(records: Records, file: File) -> bool:
    """Whether keypoint results start with a mask and no box. pycocotools then measures the masks."""
    lacks_box = len(records) > 0 and (records.boxes is None or bool(np.isnan(records.boxes[0, 0])))
    return lacks_box and "segmentation" in json_keys(file)


def scan(file: File, fields: Collection[str], threads: int) -> Records | None:
    """Read a COCO file through the scanner, or return None if it declines."""
    scanned = scan_document(file, fields, threads)
    if scanned is None or ("score" in fields and "score" not in scanned[0].numbers):
        return None
    return _described(*scanned)


def from_document(document: Any, source: str, fields: Collection[str]) -> Records:
    """From a COCO document or a list of records, as `json.loads` or a program built it."""
    if isinstance(document, Mapping):
        if "annotations" not in document:
            raise InputError(f"{source}: found the keys {quote(list(document))}, expected COCO's 'annotations'")
        return _described(from_list(document["annotations"], source, "annotation", fields), document)
    return _described(from_list(document, source, "record", fields), None)


def may_name_classes(file: File) -> bool:
    """Whether results carry a name beside each category id, as SAHI's do. The scanner would skip it."""
    return b'"category_name"' in file.head(4096)


def may_hold_angles(file: File) -> bool:
    """The scanner would skip them too."""
    content = file.read()
    return any(b'"%b"' % name.encode() in content for name in ANGLE_NAMES)


def add_angles(records: Records, document: Any) -> None:
    """An angle beside each `bbox`, or among its `attributes` as CVAT exports it."""
    rows = document["annotations"] if isinstance(document, Mapping) else document
    rows = [{**own, **row} if isinstance(own := row.get("attributes"), Mapping) else row for row in rows]
    columns = {name: [row.get(name) for row in rows] for name in ANGLE_NAMES if any(name in row for row in rows)}
    if columns and records.oriented is None:
        name = _settle_key("angle", columns, records.origin.source)
        turn_boxes(records, as_floats(columns[name], records.origin, name), name)


def classes_in_records(rows: Any) -> Classes | None:
    """The numbering of a list of results, if each has both a category id and its one name."""
    if not isinstance(rows, Sequence) or not rows or not {"category_id", "category_name"} <= rows[0].keys():
        return None
    pairs = {(as_key(row.get("category_id")), as_key(row.get("category_name"))) for row in rows}
    names = {key: name for key, name in pairs if key is not None and isinstance(name, str)}
    return Classes(list(names), list(names.values())) if len(names) == len(pairs) else None


def from_list(rows: Any, source: str, noun: str, fields: Collection[str]) -> Records:
    """From Python objects, through a kernel if they are plain enough."""
    from detval.formats.coco.scanner.objects import scan_objects

    records = scan_objects(rows, fields, source, noun) if type(rows) is list else None
    if records is None or ("score" in fields and "score" not in records.numbers):
        return from_mappings(rows, source, noun, fields)
    return records


def from_mappings(rows: Any, source: str, noun: str, fields: Collection[str]) -> Records:
    """The columns that the kernels would give. It takes other spellings and types too, and reports faults."""
    if not isinstance(rows, Sequence) or isinstance(rows, str):
        raise InputError(f"{source}: found {quote(rows)}, expected a list of COCO records")
    origin = Origin(source, noun)
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        row = next(row for row, record in enumerate(rows) if not isinstance(record, Mapping))
        raise InputError(f"{origin.at(row)}: found {quote(rows[row])}, expected a record with image_id and category_id")
    present = _spellings(set(chain.from_iterable(rows)), rows, source)
    column = {field: [record.get(present[field]) for record in rows] for field in fields if field in present}.get
    if (ids := column("id")) is not None:
        origin = Origin(source, noun, _id_array(ids))
    image, label = (_keys(column(field) or [None] * len(rows)) for field in ("image_id", "category_id"))
    records = Records(origin, image, label)
    if "score" in fields and present.get("category_id", "").lower().endswith("_name"):
        records.class_naming = "number"  # Digits under such a key need not be an id.
    records.numbers = {name: as_floats(values, origin, name) for name in NUMBER_FIELDS if (values := column(name))}
    records.file_name = _keys(values) if (values := column("file_name")) else None
    records.masks = Masks.of(values) if (values := column("segmentation")) else None
    records.keypoints = _lists(values, origin, "keypoints") if (values := column("keypoints")) else None
    records.oriented = _lists(values, origin, "obb") if (values := column("obb") or column("poly")) else None
    if values := column("bbox"):
        boxes = _lists(values, origin, "bbox")
        if "obb" in fields and records.oriented is None and (boxes.lengths == 5).all():
            records.oriented, records.angle_format = boxes, "degrees-ccw"  # detectron2's rotated boxes
        else:
            records.boxes = _four_each(boxes, origin)
    return records


def _spellings(keys: Collection[Any], rows: Sequence[Mapping[Any, Any]], source: str) -> dict[str, Any]:
    """For each field, the key under which records with these keys hold it."""
    present = {key.lower(): key for key in keys if isinstance(key, str)} | {key: key for key in keys}
    for field, others in _OTHER_NAMES.items():
        if field not in present and (found := [present[name] for name in others if name in present]):
            present[field] = _settle_key(field, {key: [row.get(key) for row in rows] for key in found}, source)
    return present


def _settle_key(field: str, columns: Mapping[str, list[Any]], source: str) -> str:
    """Of several keys for one field, a name says more than a number beside it."""
    readings = [
        Reading(f"the key {quote(key)}", key, basis=Basis.STATED if isinstance(values[0], str) else Basis.FITS)
        for key, values in columns.items()
    ]

    def same(first: str, second: str) -> bool:
        spell = stem_of if field == "image_id" else str
        return list(map(spell, columns[first])) == list(map(spell, columns[second]))

    return Choices(source).settle(field, readings, same, f"call the right one {field}")


def _keys(values: list[Any]) -> Keys:
    kinds = set(map(type, values))
    if kinds == {int}:
        with contextlib.suppress(OverflowError):
            return Keys.of_integers(np.array(values, np.int64))
    if kinds <= {int, str}:
        return Keys.of(values)
    keys = [as_key(value) for value in values]
    if None in keys:  # Left for validation to report.
        return Keys(
            [value.tolist() if hasattr(value, "tolist") else value for value in values],
            np.arange(len(values), dtype=np.int32),
        )
    return Keys.of(keys)


def _id_array(ids: list[Any]) -> np.typing.NDArray[Any]:
    is_plain = set(map(type, ids)) == {int} and max(map(abs, ids)) < 2**63
    return np.fromiter(ids, np.int64, len(ids)) if is_plain else np.fromiter(map(as_key, ids), object, len(ids))


def _lists(values: list[Any], origin: Origin, field: str) -> Ragged:
    """Each value is a list of numbers, or of rows of numbers, or nothing."""
    kinds = set(map(type, values))
    if not any(issubclass(kind, str | bytes | Mapping | Set) for kind in kinds):  # These iterate, but not as meant.
        try:
            return Ragged.of_lists(values)
        except (TypeError, ValueError, OverflowError):
            pass
    rows = []
    for row, value in enumerate(values):
        try:
            numbers = () if value is None else np.asarray(json.loads(value) if isinstance(value, str) else value, float)
        except (TypeError, ValueError, OverflowError, RecursionError):
            raise origin.fault(row, field, quote(value), "a list of numbers") from None
        rows.append(np.ravel(numbers).tolist())
    return Ragged.of_lists(rows)


def _four_each(boxes: Ragged, origin: Origin) -> Floats:
    lengths = boxes.lengths
    if (lengths == 4).all():
        return boxes.values.reshape(-1, 4)
    if (wrong := (lengths != 4) & (lengths != 0)).any():
        row = int(wrong.argmax())
        raise origin.fault(row, "bbox", quote(boxes.row(row)), "four numbers: x, y, width, height")
    table = np.full((len(lengths), 4), np.nan)
    table[lengths == 4] = boxes.values.reshape(-1, 4)
    return table


def _described(records: Records, document: Mapping[str, Any] | None) -> Records:
    """Add what the format fixes, and what the document says around its annotations."""
    records.box_format, records.image_naming = "xywh", "id"
    records.class_naming = "number" if records.class_naming == "number" else "id"
    source = records.origin.source
    records.about = {key: document[key] for key in ("info", "licenses") if key in document} if document else {}
    if document and _has_rows(document.get("images")):
        with expecting(f"{source}: images", "a list of records, each with an id"):
            records.images = _images(document["images"], source)
            records.checked = _checked_cells(document["images"], records.images.ids)
            if "neg_category_ids" in document["images"][0]:
                records.protocol = "lvis"
    if document and _has_rows(document.get("categories")):
        with expecting(f"{source}: categories", "a list of records, each with an id and a name"):
            records.classes = _classes(document["categories"], source)
            records.has_root_class = _has_root_class(document["categories"])
            records.pose_format = _pose_format(document["categories"])
            records.skeletons = _skeletons(document["categories"], records.classes.ids)
    return records


def _has_root_class(categories: Sequence[Mapping[str, Any]]) -> bool:
    """Roboflow adds a category 0, which is the supercategory of all the others."""
    root, *others = sorted(categories, key=lambda row: row["id"] != 0)
    return root["id"] == 0 and bool(others) and all(row.get("supercategory", 0) == root.get("name") for row in others)


def _has_rows(rows: Any) -> bool:
    return len(rows) > 0 if isinstance(rows, Sized) else rows is not None


def _ids(rows: Sequence[Mapping[str, Any]], source: str, noun: str) -> list[Key]:
    ids = [row["id"] for row in rows]
    if set(map(type, ids)) != {int} and None in (ids := [as_key(value) for value in ids]):
        row = ids.index(None)
        raise Origin(source, noun).fault(row, "id", quote(rows[row]["id"]), "a whole number or a name")
    return ids


def _images(rows: Sequence[Mapping[str, Any]], source: str) -> Images:
    origin = Origin(source, "image")
    sizes = [as_floats([row.get(side) for row in rows], origin, side) for side in ("width", "height")]
    names = [row.get("file_name") or row.get("coco_url") for row in rows]
    names = [name if isinstance(name, str) else None for name in names]
    return Images.of(_ids(rows, source, "image"), np.column_stack(sizes), names, rows)


def _classes(rows: Sequence[Mapping[str, Any]], source: str) -> Classes:
    ids = _ids(rows, source, "category")
    names = [str(key if row.get("name") is None else row["name"]) for key, row in zip(ids, rows, strict=True)]
    frequencies = [row.get("frequency") if isinstance(row.get("frequency"), str) else None for row in rows]
    return Classes(ids, names, frequencies if any(frequencies) else ())


def _skeletons(rows: Sequence[Mapping[str, Any]], ids: Sequence[Key]) -> dict[Key, Limbs]:
    """They are only drawn, so one that is no list of pairs stops no evaluation. Some tools count from 0."""
    skeletons: dict[Key, Limbs] = {}
    for key, row in zip(ids, rows, strict=True):
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            limbs = np.array(row["skeleton"], np.int64).reshape(-1, 2)
            skeletons[key] = (limbs + (limbs.min() == 0)).tolist()
    return skeletons


def _pose_format(categories: Sequence[Mapping[str, Any]]) -> PoseFormat | None:
    counts = {len(names) for row in categories if isinstance(names := row.get("keypoints"), list) and names}
    return PoseFormat(counts.pop()) if len(counts) == 1 else None


def _class_key(value: Any) -> Key:
    if (key := as_key(value)) is None:
        raise ValueError(f"found {quote(value)} in a list of category ids")
    return key


def _checked_cells(rows: Sequence[Mapping[str, Any]], ids: list[Key]) -> list[tuple[Key, Key, bool]]:
    return [
        (image, label, is_partial)
        for field, is_partial in (("neg_category_ids", False), ("not_exhaustive_category_ids", True))
        for image, row in zip(ids, rows, strict=True)
        if field in row
        if row[field] is not None
        for label in map(_class_key, row[field])
    ]
