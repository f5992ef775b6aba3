"""Ultralytics' NDJSON: a line that describes the data set, and then a line for each image with YOLO's rows."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from detval.data.catalog import Classes, Images
from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.base import Claim, Request, each
from detval.io.documents import expecting, load_json
from detval.io.files import File, InMemory
from detval.io.json_lines import as_list
from detval.io.keys import Key, Keys
from detval.io.origin import Origin
from detval.runtime.ragged import Ragged

_HEADER = rb'"type"\s*:\s*"dataset"'
_ROWS_OF_TASK = {"detect": "boxes", "segment": "segments", "pose": "pose", "obb": "obb"}


def probe(request: Request) -> list[Claim]:
    files = request.json_files(lambda keys: "type" in keys)
    return each([file for file in files if not isinstance(file, InMemory) and re.search(_HEADER, file.head(1 << 14))])


def read(files: list[File], request: Request) -> Records:
    from detval.formats.shared.splits import settle_split
    from detval.formats.yolo.data_yaml import pose_format_of
    from detval.formats.yolo.labels import with_labels

    source = files[0].name
    with expecting(source, "a line for the data set, and then one for each image with its file, split and annotations"):
        header, *entries = load_json(as_list(files[0]))
        if (task := header.get("task", "detect")) not in _ROWS_OF_TASK:
            raise InputError(f"{source}: task: found {quote(task)}, expected one of {', '.join(_ROWS_OF_TASK)}")
        splits = list(dict.fromkeys(entry["split"] for entry in entries))
        if not splits:
            raise ValueError("found no image")
        split = settle_split(request, splits, stated="val")
        chosen = {number: entry for number, entry in enumerate(entries, 1) if entry["split"] == split}
        rows = [_rows_of(entry, task, request) for entry in chosen.values()]
        records = _records(chosen, rows, source)
        records.classes = _classes(header, records.label, request)
        numbers = Ragged.of_lists([row[1:] for own in rows for row in own])
    if (is_short := numbers.lengths < 4).any():
        row = int(is_short.argmax())
        raise records.origin.fault(row, "annotations", quote(numbers.row(row)), "a box or a polygon after the class")
    records.other_splits = tuple(other for other in splits if other != split)
    return with_labels(records, numbers, pose_format_of(header, source), request)


def _rows_of(entry: Mapping[str, Any], task: str, request: Request) -> list[list[float]]:
    """Those of the data set's task, or else the first kind that the image has."""
    annotations = entry.get("annotations") or {}
    kind = _ROWS_OF_TASK[task] if _ROWS_OF_TASK[task] in annotations else next(iter(annotations), None)
    notes = (f"the annotations {quote(other)}" for other in annotations if other != kind)
    request.choices.not_read += [note for note in notes if note not in request.choices.not_read]
    return annotations.get(kind) or []


def _records(entries: Mapping[int, Mapping[str, Any]], rows: list[list[list[float]]], source: str) -> Records:
    ids = [_image_id(number, entry) for number, entry in entries.items()]
    sizes = [(entry.get("width"), entry.get("height")) for entry in entries.values()]
    counts = np.array(list(map(len, rows)), np.int64)
    return Records(
        Origin(source, "line", numbers=np.repeat(np.array(list(entries)) + 1, counts)),
        Keys.of_runs(ids, counts),
        Keys.of([row[0] for own in rows for row in own]),
        image_naming="id",
        class_naming="index",
        images=Images.of(ids, sizes, [str(entry["file"]) for entry in entries.values()]),
    )


def _image_id(number: int, entry: Mapping[str, Any]) -> Key:
    """The name under which Ultralytics stores the image, and so the one in its predictions."""
    for path in (entry.get("url") or "").partition("?")[0], entry["file"]:
        if re.fullmatch("[0-9a-f]{32}", stem := PurePosixPath(path).stem):
            return f"{stem}_{number}"
    return number


def _classes(header: Mapping[str, Any], labels: Keys, request: Request) -> Classes | None:
    """Ultralytics makes up a name for a class that the header lacks."""
    from detval.formats.shared.names import read_names

    if (given := request.choices.option("names")) is not None:
        return read_names(given)
    if (classes := read_names(header.get("class_names") or None)) is None:
        return None
    unnamed = [key for key in labels.values if isinstance(key, int) and key >= 0 and key not in classes.position]
    return classes.extended(unnamed, [f"class{key}" for key in unnamed])
