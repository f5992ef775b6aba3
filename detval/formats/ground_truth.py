"""Recognises the format of ground truth from its content, and loads it. Each reader is imported when it is used."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detval.data.assembly import assemble_ground_truth, in_pixels
from detval.data.catalog import Images
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import MISSING, find_images, first_that_fits, images_by_id, images_by_name
from detval.data.records import Records
from detval.data.validation import valid_keys
from detval.errors import InputError, listing, quote
from detval.formats.layout import require_one_split
from detval.formats.names import read_image_set, read_names
from detval.formats.reading import GROUND_TRUTH_OPTIONS, Reading, is_path
from detval.formats.sniffing import JSON_SUFFIXES, TABLE_SUFFIXES, box_files, kind_of, only_file, read_json
from detval.io.files import File, Source, open_source
from detval.io.keys import Key

SetName = Callable[[], str | None]

_KINDS = {"voc": "xml", "cvat": "xml", "csv": "table", "yolo": "text", "text": "text", "dota": "text"}
_JSON_MARKS = re.compile(rb'"(?:annotations?|images|shapes|imageData|annotation_id)"\s*:')
_LABELME_MARKS = re.compile(rb'"(?:shapes|imageData)"\s*:')
_HEAD_BYTES = 1 << 16


def load(source: Any, reading: Reading, set_name: SetName = lambda: None) -> GroundTruth:
    """`set_name` picks among a devkit tree's image sets, if no option does."""
    image_set = None if reading.image_set is None else read_image_set(reading.image_set)
    if isinstance(source, GroundTruth):
        if fixed := reading.given(("ground_truth_format", "image_labels", "hierarchy")):
            raise InputError(f"{fixed[0]}: the ground truth is loaded already; give this to load_ground_truth")
        return _completed(source, reading, image_set) if reading.given(GROUND_TRUTH_OPTIONS) else source
    if is_path(source):
        records = _read_source(open_source(source), reading, image_set, set_name)
    elif isinstance(document := getattr(source, "dataset", source), Mapping):  # or pycocotools' COCO
        records = read_json(document, "ground truth", reading, is_detections=False)
    else:
        raise InputError(f"ground truth: found {quote(source)}, expected a path or a COCO dict")
    records.angle_format = reading.angle_format or records.angle_format
    if image_set is not None and (not (records.images and records.lists_images) or records.image_naming == "name"):
        records.images = _with_listed_images(records, image_set)
    if reading.image_labels or reading.hierarchy:
        from detval.data.image_labels import with_image_labels
        from detval.formats.openimages import read_hierarchy, read_image_labels

        labels = read_image_labels(reading.image_labels, records) if reading.image_labels else []
        records = with_image_labels(records, labels, read_hierarchy(reading.hierarchy) if reading.hierarchy else {})
    return _completed(assemble_ground_truth(records), reading, image_set)


def _with_listed_images(records: Records, image_set: Sequence[Key]) -> Images:
    """Many formats leave out the images without objects."""
    images = records.images or Images.of(list(dict.fromkeys(valid_keys(records.image, records.origin, "image"))))
    found = images_by_id(image_set, images)
    if MISSING in found:
        found = first_that_fits(found, images_by_name(image_set, images))
    if len(images) and set(found) == {MISSING}:
        raise InputError(f"image_set: found {listing(image_set, 3)}, expected images such as {listing(images.ids, 3)}")
    added = [key for key, position in zip(image_set, found, strict=True) if position == MISSING]
    names = [key if isinstance(key, str) and records.image_naming == "id" else None for key in added]
    return replace(images.extended(added), file_names=[*images.file_names, *names])


def _completed(truth: GroundTruth, reading: Reading, image_set: Sequence[Key] | None) -> GroundTruth:
    """Apply the options that need no rereading."""
    if reading.image_sizes is not None or (reading.images and np.isnan(truth.images.sizes).any()):
        from detval.formats import sizes

        if reading.image_sizes is not None:
            known = sizes.read_image_sizes(reading.image_sizes)
        else:
            known = sizes.measure_pictures(sizes.pictures_in(open_source(reading.images or "").files))
        truth = in_pixels(replace(truth, images=sizes.with_sizes(truth.images, known)))
    if image_set is not None:
        listed = np.array(find_images(image_set, truth.images, "image_set"), np.int32)
        selected = np.bincount(listed, minlength=len(truth.images)) > 0
        truth = replace(truth, listed=listed, selected=None if selected.all() else selected)
    return truth


def _read_source(source: Source, reading: Reading, image_set: Sequence[Key] | None, set_name: SetName) -> Records:
    reader, files = _recognise(source, reading.ground_truth_format)
    if reader in ("yaml", "text"):
        from detval.formats.label_folders import read_described, read_folder

        return read_described(files[0], reading) if reader == "yaml" else read_folder(source, reading)
    if reader == "voc":
        from detval.formats.voc import read_annotations

        return read_annotations(source, files, image_set, set_name)
    require_one_split(files, source)
    if reader == "labelme":
        from detval.formats.labelme import read_labelme

        return read_labelme(files, source.name)
    file = only_file(files, source)
    if reader == "cvat":
        from detval.formats.cvat import read_cvat

        return read_cvat(file)
    if reader == "table":
        from detval.formats.csv_boxes import read_csv

        records = read_csv(file, reading.box_format, reading.iou_type, is_detections=False)
        if records.classes is None and records.class_naming != "name":
            records.classes = read_names(reading.names)
        return records
    return read_json(file, file.name, reading, is_detections=False)


def _recognise(source: Source, named: str | None) -> tuple[str, list[File]]:
    """The reader to use (yaml, text, voc, cvat, labelme, table or json), and its files."""
    if not source.is_folder and source.files[0].suffix in (".yaml", ".yml"):
        return "yaml", source.files
    for kind in [_KINDS.get(named, "json")] if named else ["xml", "json", "text", "table"]:
        if not (files := _files_of(kind, source, is_named=named is not None)):
            continue
        head = files[0].read(_HEAD_BYTES)
        if kind == "xml":
            return named or ("cvat" if re.search(rb"<annotations[\s>]", head) else "voc"), files
        if kind == "json" and (named == "labelme" or (not named and _is_labelme(head))):
            return "labelme", source.having(".json") if source.is_folder else files
        return kind, files
    raise InputError(f"{source.name}: found no annotations in a format that detval reads; see docs/formats.md")


def _files_of(kind: str, source: Source, is_named: bool) -> list[File]:
    if not source.is_folder:
        return source.files if is_named or kind_of(source.files[0]) == kind else []
    if kind == "text":
        return box_files(source)
    if kind != "json":
        return source.having(*(TABLE_SUFFIXES if kind == "table" else [".xml"]))
    # Exports keep notes in JSON too, and a COCO file may have a long list of categories before its marks.
    files = source.having(*JSON_SUFFIXES)
    marked = [file for file in files if _JSON_MARKS.search(file.read(_HEAD_BYTES))]
    return marked or (files if is_named or not (box_files(source) or source.having(*TABLE_SUFFIXES)) else [])


def _is_labelme(head: bytes) -> bool:
    return _LABELME_MARKS.search(head) is not None and re.search(rb'"(?:annotations|images)"\s*:', head) is None
