"""Reads a whole list of images as one side of an evaluation."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detval.data.catalog import Images
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import look_up_images
from detval.data.records import Records
from detval.errors import InputError, plural, quote
from detval.formats.base import Claim, Request, each
from detval.formats.per_image.batch import BatchReader
from detval.formats.per_image.entries import (
    Sample,
    as_samples,
    image_ids_of,
    is_entry,
    require_same_sizes,
    stated_size,
)
from detval.formats.shared.box_layouts import fixed_layout, open_layout
from detval.formats.shared.headings import FRAMES, IMAGE_NAMES
from detval.formats.shared.names import name_numbers
from detval.io.documents import expecting, load_json
from detval.io.files import File, InMemory
from detval.io.frames import frame_of, is_frame
from detval.io.json_lines import as_list
from detval.io.keys import Key, Keys, as_number
from detval.io.kinds import json_keys
from detval.io.spreadsheet import plain_name
from detval.io.values import as_float

_NO_IMAGE_IDS = ("annotations", "images", "categories", "bbox", "box")  # The keys of other dicts of lists.
_ONE_ENTRY = re.compile(rb'\s*\{\s*"(labels|scores|b?boxes)"')  # As mmdetection's inferencer saves it.
_BY_POSITION = "by position"


def probe(request: Request) -> list[Claim]:
    file = request.source.files[0]
    if isinstance(file, InMemory):
        return each([file] if holds_entries(file.value) or holds_tables(file.value) else [])
    return each([file for file in request.json_files(_are_its_keys) if not _is_nested_table(file)])


def _is_nested_table(file: File) -> bool:
    """The table reader takes a file of one image, and entries that name their images as tables do."""
    if _ONE_ENTRY.match(file.head(64)):
        return True
    keys = json_keys(file)
    has_heading = not set(map(plain_name, keys)).isdisjoint((*IMAGE_NAMES, *FRAMES))
    return has_heading and keys.isdisjoint(("image_id", "img_id", "file_name", "masks", "keypoints"))


def _are_its_keys(keys: frozenset[str]) -> bool:
    is_torchvisions = "labels" in keys and not keys.isdisjoint(("boxes", "bboxes"))
    return (is_torchvisions or {"objects", "bbox"} <= keys) and keys.isdisjoint(("annotations", "images"))


def holds_entries(value: Any) -> bool:
    """Whether this is a list of images' entries, or a mapping of ids to them."""
    return isinstance(value, Sequence | Mapping) and is_entry(next(iter(_entries(value)), None))


def holds_tables(value: Any) -> bool:
    """Whether each image has a data frame, or a list with a record for each box."""
    if not isinstance(value, Sequence) and not (isinstance(value, Mapping) and value.keys().isdisjoint(_NO_IMAGE_IDS)):
        return False
    entries = _entries(value)
    first = next((entry for entry in entries if not (isinstance(entry, list | tuple) and not entry)), None)
    if first is None:
        return len(entries) > 0 and not isinstance(value, Mapping)
    return is_frame(first) or (isinstance(first, list | tuple) and isinstance(first[0], Mapping))


def _entries(value: Any) -> Any:
    return value.values() if isinstance(value, Mapping) else value


def read(files: list[File], request: Request) -> Records:
    source, value = files[0].name, load_json(as_list(files[0]))
    with expecting(source, "an entry for each image"):
        return _read_tables(value, source, request) if holds_tables(value) else _read_entries(value, source, request)


def _read_entries(value: Any, source: str, request: Request) -> Records:
    role = "predictions" if request.is_detections else "targets"
    samples = as_samples(value, role)
    ids = _image_ids(image_ids_of(None, samples), len(samples), source, request)
    reader = BatchReader(samples, role)
    records = reader.records(ids, request.iou_type, "xyxy")
    records.only_for = request.iou_type
    records.checked = [(ids[position], label, is_partial) for position, label, is_partial in reader.checked_cells()]
    if records.boxes is not None and reader.states_formats:
        fixed_layout(request, "xyxy")
    elif records.boxes is not None:
        records.box_format = open_layout(request, records.boxes, reader.usual_box_format)
    _add_images(records, ids, samples, request)
    if not any(isinstance(label, str) for label in records.label.values):
        _number_classes(records, samples, request)
    return records


def _add_images(records: Records, ids: list[Key], samples: Sequence[Sample], request: Request) -> None:
    records.image_naming = "name" if any(isinstance(key, str) for key in ids) else "id"
    if (truth := request.truth) is None:
        names = [name if isinstance(name := sample.get("file_name"), str) else None for sample in samples]
        records.images = Images.of(ids, list(map(_size_of, samples)), names)
        return
    records.images, records.lists_images = Images.of(ids), False
    if any(stated_size(sample) is not None for sample in samples):
        require_same_sizes(samples, truth.images.sizes_at(look_up_images(ids, truth.images))[:, ::-1].tolist())


def _size_of(sample: Sample) -> tuple[float, float]:
    if (size := stated_size(sample)) is not None:
        return float(size[1]), float(size[0])
    shape: Any = getattr(sample.get("masks"), "shape", ())
    if len(shape) >= 3 and shape[0]:
        return shape[-1], shape[-2]
    return as_float(sample.get("width")), as_float(sample.get("height"))


def _number_classes(records: Records, samples: Sequence[Sample], request: Request) -> None:
    """torchvision's labels are the ids of the data set that it was trained on. Other frameworks count from 0."""
    truth = request.truth
    are_indexes = truth is None or _lists_entries(truth) or any(sample.get("counts_from_zero") for sample in samples)
    records.class_naming = "index" if are_indexes or request.either("names") else "id"
    if truth is None and (names := name_numbers(request, looks_beside=False)):
        records.classes, records.lists_classes = names, True


def _lists_entries(truth: GroundTruth) -> bool:
    return truth.choices.taken.get("format") == "per_image"


def _image_ids(own: list[Key] | None, count: int, source: str, request: Request) -> list[Key]:
    """Entries without ids go by their order, where the ground truth has an order too."""
    truth = request.truth
    if own is not None and (truth is None or truth.choices.taken.get("images") != _BY_POSITION):
        if len(set(own)) < len(own):
            [(twice, _)] = Counter(own).most_common(1)
            raise InputError(f"{source}: found the image {quote(twice)} twice, expected one entry for each image")
        return own
    if truth is None:
        request.choices.state("images", _BY_POSITION)
        return list(range(count))
    request.choices.state("order", "as the ground truth's")
    if truth.listed is None or not (_lists_entries(truth) or "image_set" in truth.choices.applied):
        remedy = "give each its image_id, map ids to entries, or list the images in order with image_set"
        raise InputError(f"{source}: found entries that do not say which image they are for; {remedy}")
    if len(truth.listed) != count:
        expected = f"{len(truth.listed):,}, one for each image of the ground truth"
        raise InputError(f"{source}: found {plural(count, 'image')}, expected {expected}")
    return [truth.images.ids[position] for position in truth.listed.tolist()]


def _read_tables(value: Any, source: str, request: Request) -> Records:
    """Such as a pipeline's output, or the targets of torchvision's CocoDetection."""
    from detval.formats.coco.records import fields_for, from_document
    from detval.formats.csv.opening import fields_of
    from detval.formats.csv.reader import read_rows

    tables = [_records_of(table, source) for table in _entries(value)]
    is_self_named = not isinstance(value, Mapping) and all("image_id" in row for rows in tables for row in rows)
    own = image_ids_of(list(value), None) if isinstance(value, Mapping) else None
    ids = [] if is_self_named and any(tables) else _image_ids(own, len(tables), source, request)
    owners: Sequence[Key | None] = ids or [None] * len(tables)
    rows = [
        row if key is None else {**row, "image_id": key}
        for key, rows in zip(owners, tables, strict=True)
        for row in rows
    ]
    if all("category_id" in row and not row.keys().isdisjoint(("bbox", "segmentation", "keypoints")) for row in rows):
        records = from_document(rows, source, fields_for(request.is_detections, request.iou_type))
        records.only_for, records.box_format = request.iou_type, fixed_layout(request, "xywh")
    else:
        records = read_rows(fields_of(frame_of(rows, source), request), request)
    if ids:
        records.image = Keys(list(map(_as_given(ids), records.image.values)), records.image.codes)
        records.images, records.lists_images = Images.of(ids), not request.is_detections
    return records


def _as_given(ids: list[Key]) -> Any:
    """A table turns ids that look like numbers into numbers."""
    given = {str(key): key for key in ids} | {as_number(key): key for key in ids}
    return lambda key: given.get(key, key)


def _records_of(table: Any, source: str) -> list[Mapping[str, Any]]:
    if not is_frame(table):
        return list(table)
    frame = frame_of(table, source)
    columns = [np.asarray(cells).tolist() for cells in frame.columns]
    return [dict(zip(frame.headings, row, strict=True)) for row in zip(*columns, strict=True)]
