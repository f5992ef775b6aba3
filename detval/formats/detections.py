"""Recognises the format of detections from its content, and loads them against a ground truth."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detval.data.dataset import Detections, GroundTruth
from detval.data.join.classes import ClassOptions
from detval.data.join.detections import join_detections
from detval.data.records import Records
from detval.errors import InputError, listing, quote
from detval.formats.array import from_array
from detval.formats.names import names_beside, read_names
from detval.formats.reading import DETECTION_OPTIONS, Reading, is_path
from detval.formats.sniffing import (
    JSON_SUFFIXES,
    PICKLE_SUFFIXES,
    TABLE_SUFFIXES,
    box_files,
    kind_of,
    only_file,
    read_json,
)
from detval.io.documents import expecting
from detval.io.files import File, Source, open_source
from detval.options import split_box_format
from detval.runtime.arrays import Array

_KINDS = {"coco": "json", "createml": "json", "csv": "table", "pickle": "pickle"}


def load(source: Any, truth: GroundTruth, reading: Reading) -> Detections:
    if isinstance(source, Detections):
        if fixed := reading.given(DETECTION_OPTIONS):
            raise InputError(f"{fixed[0]}: the detections are loaded already; give this to load_detections")
        is_same = source.images is truth.images or source.images.ids == truth.images.ids
        if not is_same or source.classes.names[: len(truth.classes)] != truth.classes.names:
            raise InputError(f"{source.origin.source}: these detections were loaded against another ground truth")
        return source
    return join(read(source, truth, reading), truth, reading)


def read(source: Any, truth: GroundTruth, reading: Reading) -> Records:
    """The rows as they are written. `source` may also be an opened `Source`."""
    if is_path(source) or isinstance(source, Source):
        return _read_source(source if isinstance(source, Source) else open_source(source), truth, reading)
    if isinstance(source, list | tuple) and source and isinstance(source[0], list | tuple):
        source = np.array(source, object)
    if isinstance(source, np.ndarray):
        return from_array(_plain(source), "detections", reading.workers)
    if isinstance(document := getattr(source, "dataset", source), Mapping | Sequence):  # or pycocotools' COCO
        return read_json(document, "detections", reading, is_detections=True)
    raise InputError(f"detections: found {quote(source)}, expected a path, a list of COCO records or an N x 7 array")


def _plain(array: Array) -> Array:
    """Data frames give arrays of Python objects. What a masked array hides is missing, and so refused."""
    if array.dtype != object and not hasattr(array, "mask"):
        return array
    with expecting("detections", "N x 7 numbers"):
        return np.ma.filled(array.astype(np.float64), np.nan)


def join(records: Records, truth: GroundTruth, reading: Reading) -> Detections:
    """Validate rows and join them to the ground truth. They are left as they are, so they can be joined again."""
    records = replace(records, angle_format=reading.angle_format or records.angle_format)
    if named := reading.detection_box_format:
        layout, is_normalised = split_box_format(named)
        records.box_format = layout + "n" * (is_normalised or split_box_format(records.box_format)[1])
    options = ClassOptions(
        read_names(reading.names), reading.join_classes, reading.class_offset, reading.drop_unknown_classes
    )
    return join_detections(records, truth, reading.join_images, options)


def recognise(source: Source, named: str | None) -> tuple[str, list[File]]:
    """The kind of file that holds the detections, and those files."""
    if not source.is_folder:
        return _KINDS.get(named, "text") if named else kind_of(source.files[0]), source.files
    groups = {
        "text": box_files(source),
        "json": source.having(*JSON_SUFFIXES),
        "table": source.having(*TABLE_SUFFIXES),
        "pickle": source.having(*PICKLE_SUFFIXES),
        "array": source.having(".npy"),
    }
    if named:
        groups = {(kind := _KINDS.get(named, "text")): groups[kind]}
    if len(groups.get("text", ())) == 1 and groups.get("json"):  # One text file beside JSON is more likely a note.
        del groups["text"]
    kind, files = next(((kind, files) for kind, files in groups.items() if files), ("text", []))
    if not files and source.files:
        found = listing(file.base_name for file in source.files)
        raise InputError(f"{source.name}: found {found}, expected detections in a format that detval reads")
    return kind, files


def _read_source(source: Source, truth: GroundTruth, reading: Reading) -> Records:
    kind, files = recognise(source, reading.detection_format)
    if kind == "text":
        from detval.formats import devkit, text

        named = reading.detection_format
        per_class = [] if named in ("text", "yolo") else devkit.result_files(files, truth)
        if per_class or named in ("voc", "dota"):
            return devkit.read_results(per_class or files, source.name, truth)
        records = text.read_predictions(files, source.name, reading, truth)
        given = read_names(reading.names)
        # --names overrides the folder's own list, unless it is the ground truth's list.
        if records.class_naming == "index" and (given is None or given.names == truth.classes.names):
            records.classes = names_beside(source, looks_above=False)
        return records
    file = only_file(files, source)
    if kind == "json":
        return read_json(file, file.name, reading, is_detections=True)
    if kind == "table":
        from detval.formats.csv_boxes import read_csv

        return read_csv(file, reading.detection_box_format or reading.box_format, reading.iou_type, is_detections=True)
    if kind == "pickle":
        from detval.formats.pickles import read_pickle

        return read_pickle(file, truth, read_names(reading.names))
    if kind == "array":
        try:
            array = np.lib.format.read_array(io.BytesIO(file.read()))
        except (ValueError, MemoryError, EOFError) as error:
            raise InputError(f"{file.name}: not a readable array of numbers: {error}") from error
        return from_array(array, file.name, reading.workers)
    raise InputError(f"{file.name}: found XML, which holds no scores; are the ground truth and detections swapped?")
