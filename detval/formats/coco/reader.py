"""Reads COCO JSON through the scanner where it can, and otherwise as Python objects."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from detval.data.join.detections import MASKS_WITH_BOXES
from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.base import Claim, Request, as_fallbacks, each
from detval.formats.coco import records as coco
from detval.formats.shared.box_layouts import fixed_layout, home_made_layout
from detval.io.documents import load_json
from detval.io.files import File, InMemory
from detval.io.json_lines import as_list
from detval.io.readings import Basis
from detval.runtime.interface import advice

_DOCUMENT_KEYS = frozenset(("images", "annotations", "licenses", "supercategory"))
_SHAPE_KEYS = frozenset(("bbox", "segmentation", "keypoints", "obb", "poly"))
_RECORD_KEYS = frozenset(
    "id image_id category_id score area iscrowd bbox segmentation size counts keypoints num_keypoints".split()
)
_HEADER_KEYS = _DOCUMENT_KEYS.union(
    "info description url version year contributor date_created categories name skeleton".split(),
    "file_name width height license coco_url flickr_url date_captured".split(),
)


def probe(request: Request) -> list[Claim]:
    """Other formats are JSON with some of the same keys, so theirs are the firmer claims."""
    files = request.json_files(lambda keys: keys & _DOCUMENT_KEYS or keys & _SHAPE_KEYS)
    if request.source.is_folder:
        files += [file for file in request.json_files(lambda keys: not keys) if file.head(64).split() == [b"[]"]]
    if not request.is_detections:  # Results may lie beside their ground truth.
        results = request.json_files(lambda keys: not keys or ("score" in keys and not keys & _DOCUMENT_KEYS))
        files = [file for file in files if file not in results]
    if files and _is_plainly_coco(request):
        return [Claim(files, Basis.FITS, is_certain=True)]
    return each(files, Basis.FITS) or as_fallbacks(each(request.json_files(lambda keys: True) or request.files("json")))


def _is_plainly_coco(request: Request) -> bool:
    """Whether the source is one file that starts with COCO's own keys and no others."""
    if request.source.is_folder or isinstance(request.source.files[0], InMemory):
        return False
    if request.choices.options.get(request.own("columns")) is not None:
        return False
    is_results = request.json_files(lambda keys: {"image_id", "category_id"} <= keys <= _RECORD_KEYS)
    return bool(is_results or request.json_files(lambda keys: {"images", "id"} <= keys <= _RECORD_KEYS | _HEADER_KEYS))


def read(files: list[File], request: Request) -> Records:
    file, needs = as_list(files[0]), request.needs
    wants_angles = needs is not None and needs.is_turned
    document: Any = None
    if isinstance(file, InMemory) or _has_more_than_is_scanned(file, request.is_detections, wants_angles):
        document = load_json(file)
    for iou_type in (request.iou_type, None):
        fields = coco.fields_for(request.is_detections, iou_type)
        records = coco.scan(file, fields, request.threads) if document is None else None
        if records is None:
            document = _unbatched(load_json(file) if document is None else document)
            _refuse_other_json(document, file, request)
            records = coco.from_document(document, file.name, fields)
        if not (iou_type and _needs_other_shapes(records, file, request)):
            break
    assert records is not None
    records.only_for = iou_type
    if wants_angles and document is not None:
        coco.add_angles(records, document)
    if request.is_detections:
        has_masks = records.masks is not None and records.masks.kind.all()
        if needs and needs.is_raster and has_masks and records.boxes is not None:
            records.boxes, records.warnings = None, [*records.warnings, MASKS_WITH_BOXES]
        records.classes = records.classes or coco.classes_in_records(document)
    if records.boxes is not None and _is_home_made(document):
        records.box_format = home_made_layout(request, records.boxes)
    else:
        fixed_layout(request, "xywh")
    return records


def _unbatched(document: Any) -> Any:
    """A loop over batches may append each one's list of records, where it should extend."""
    if isinstance(document, list) and document and all(map(_is_list_of_records, document)):
        return list(chain.from_iterable(document))
    return document


def _refuse_other_json(document: Any, file: File, request: Request) -> None:
    """JSON that no format knows ends up here. As a table it can be read, once its boxes are named."""
    if isinstance(document, Mapping):
        keys, is_other = list(document), "annotations" not in document
    elif isinstance(document, list) and document and isinstance(document[0], Mapping):
        keys, is_other = list(document[0]), any(map(_is_list_of_records, document[0].values()))
    else:
        return
    if is_other and _SHAPE_KEYS.isdisjoint(keys):
        remedy = advice(f"if it holds boxes under another key, name that with {{{request.own('columns')}=bbox=KEY}}")
        raise InputError(f"{file.name}: found the keys {quote(keys)}, expected COCO's 'annotations' or 'bbox'{remedy}")


def _is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, Mapping) for item in value[:1])


def _is_home_made(document: Any) -> bool:
    """Records that call their class otherwise than COCO does need not follow its layout of boxes either."""
    return isinstance(document, Sequence) and len(document) > 0 and "category_id" not in document[0]


def _needs_other_shapes(records: Records, file: File, request: Request) -> bool:
    if request.needs is not None and request.needs.has_keypoints:
        return request.is_detections and coco.takes_areas_from_masks(records, file)
    return request.needs is not None and request.needs.is_box and coco.lacks_boxes(records)


def _has_more_than_is_scanned(file: File, is_detections: bool, wants_angles: bool) -> bool:
    return (is_detections and coco.may_name_classes(file)) or (wants_angles and coco.may_hold_angles(file))
