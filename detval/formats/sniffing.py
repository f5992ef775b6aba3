"""What ground truth and detections share in being recognised: kinds of file, and the JSON formats."""

import re
from collections.abc import Sequence
from typing import Any

from detval.data.join.detections import MASKS_WITH_BOXES
from detval.data.records import Records
from detval.errors import InputError, listing
from detval.formats.coco import reader as coco
from detval.formats.createml import is_createml, read_createml
from detval.formats.labelstudio import is_label_studio, read_label_studio
from detval.formats.layout import folders_of
from detval.formats.names import is_names_file
from detval.formats.reading import Reading
from detval.io.documents import load_json
from detval.io.files import File, Source

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv")
PICKLE_SUFFIXES = (".pkl", ".pickle")

_NOT_BOXES = re.compile(r"readme.*|licen[cs]e|labelmap|(train|trainval|val|valid|validation|test)\d*", re.IGNORECASE)
_HEADER = re.compile(r"(image|file|img).*(x_? ?min|x1|bbox|width|left|predictionstring|\bw\b)", re.IGNORECASE)
_NUMBER_FIELD = re.compile(r"[\s,;]-?\.?\d[\d.]*(?:e[-+]?\d+)?(?=[\s,;]|$)")


def kind_of(file: File) -> str:
    """json, xml, pickle, array, table or text."""
    head = file.read(4096)
    start = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")[:1]
    if head.startswith(b"\x93NUMPY"):
        return "array"
    if head.startswith(b"\x80") or file.suffix in PICKLE_SUFFIXES:
        return "pickle"
    if head[257:262] == b"ustar":
        raise InputError(f"{file.name}: found a tar archive, expected a .zip or a folder; unpack it first")
    if file.suffix in TABLE_SUFFIXES:
        return "table"
    if start in (b"{", b"[") or file.suffix in JSON_SUFFIXES:
        return "json"
    if start == b"<":
        return "xml"
    lines = head.decode(errors="replace").splitlines()
    return "table" if any(_HEADER.search(line) and not _NUMBER_FIELD.search(line) for line in lines) else "text"


def box_files(source: Source) -> list[File]:
    """The text files that may hold boxes."""
    if not source.is_folder:
        return source.files
    files = source.having(".txt")
    lists = {folder for folder, file in {f.folder: f for f in files}.items() if "imagesets" in folders_of(file, source)}
    files = [file for file in files if file.folder not in lists and not is_names_file(file) and not _is_list(file)]
    is_note = len(files) == 1 and source.having(*TABLE_SUFFIXES, *JSON_SUFFIXES) and not _has_boxes(files[0])
    return [] if is_note else files


def _has_boxes(file: File) -> bool:
    lines = file.read(4096).decode(errors="replace").splitlines()
    return any(len(_NUMBER_FIELD.findall(line)) >= 4 for line in lines)


def _is_list(file: File) -> bool:
    """An image may be called 'test' too, so the name alone does not decide."""
    return bool(_NOT_BOXES.fullmatch(file.stem)) and not re.match(rb"\s*(\S+(\s+[-\d.]+){4}|$)", file.read(512))


def only_file(files: Sequence[File], source: Source) -> File:
    if len(files) > 1:
        raise InputError(f"{source.name}: found {listing(file.name for file in files)}, expected one file; name it")
    return files[0]


def read_json(source: Any, name: str, reading: Reading, is_detections: bool) -> Records:
    """A JSON file in any format but LabelMe's, or the same document in memory."""
    document: Any = None if isinstance(source, File) else source
    file = coco.as_list(source) if isinstance(source, File) else None
    named = reading.detection_format if is_detections else reading.ground_truth_format
    wants_angles = reading.iou_type in ("obb", "polygon")
    if file and ((is_detections and coco.may_name_classes(file)) or (wants_angles and coco.may_hold_angles(file))):
        document = load_json(file)
    for iou_type in (reading.iou_type, None):
        fields = coco.fields_for(is_detections, iou_type)
        scanned = coco.scan(file, fields, reading.workers) if file and document is None else None
        if scanned is None:
            document = load_json(file) if file and document is None else document
            if named == "labelstudio" or (not named and is_label_studio(document)):
                return read_label_studio(document, name)
            if named == "createml" or (not named and is_createml(document)):
                return read_createml(document, name)
        records = coco.from_document(document, name, fields) if scanned is None else scanned
        if iou_type != "bbox" or not coco.lacks_boxes(records):
            break
    records.only_for = iou_type
    if wants_angles and document is not None:
        coco.add_angles(records, document)
    has_masks = records.masks is not None and records.masks.kind.all()
    if is_detections and iou_type == "segm" and has_masks and records.boxes is not None:
        records.boxes, records.warnings = None, [*records.warnings, MASKS_WITH_BOXES]
    if is_detections and records.classes is None:
        records.classes = coco.classes_in_records(document)
    return records
