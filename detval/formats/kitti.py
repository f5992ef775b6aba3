"""KITTI's object labels and results, which NVIDIA TAO and CVAT write too: a text file for each image."""

import numpy as np

from detval.data.catalog import Images
from detval.data.records import Records
from detval.data.validation import first
from detval.errors import InputError, plural
from detval.formats.base import Claim, Request, mostly, together
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.layout import image_keys
from detval.formats.shared.regions import with_regions
from detval.io.files import File
from detval.io.keys import Keys
from detval.io.lines import is_number, read_lines, trailing_numbers

# After the class: truncation, occlusion, alpha, the box, seven numbers for the box in space, and in results a score.
_BOX, _SCORE = np.arange(3, 7), 14
_REGION = "dontcare"
_OTHER_RULES = (
    "These are not KITTI's official numbers. Its benchmark asks for an IoU of 0.7 of cars and 0.5 of others, samples "
    "40 recalls, grades objects as easy, moderate or hard, and excuses a car on a van and a pedestrian on a sitting "
    "person. Here every object counts, and only DontCare regions excuse detections."
)


def probe(request: Request) -> list[Claim]:
    files, rows = request.text_files(mostly(_is_row))
    return together(files) if rows else []


def _is_row(fields: list[str]) -> bool:
    return not is_number(fields[0]) and len(trailing_numbers(fields)) in (_SCORE, _SCORE + 1)


def read(files: list[File], request: Request) -> Records:
    lines = read_lines(files, request.source.name, width=_SCORE + 1)
    request.choices.not_read += lines.not_read
    lengths, starts = lines.numbers.lengths, lines.numbers.offsets[:-1]
    if (row := first((lengths < _SCORE + request.is_detections) | (lengths > _SCORE + 1))) is not None:
        expected = "KITTI's 14" + " and a score" * request.is_detections
        found = plural(int(lengths[row]), "number")
        raise InputError(f"{lines.origin.at(row)}: found {found} after the class, expected {expected}")
    keys = image_keys(files)
    records = Records(lines.origin, Keys.of_runs(keys, lines.counts), lines.head, warnings=lines.warnings)
    records.boxes, records.box_format = lines.numbers.values[starts[:, None] + _BOX], fixed_layout(request, "xyxy")
    is_region = np.array([name.lower() == _REGION for name in lines.head.values], np.bool_)[lines.head.codes]
    if request.is_detections:
        records.numbers["score"] = lines.numbers.values[starts + _SCORE]
        if is_region.any():
            request.choices.not_read.append(f"{plural(int(is_region.sum()), 'detection')} of DontCare")
        return records.take(np.flatnonzero(~is_region).astype(np.int32))
    records.images = Images.of(keys)
    records.warnings.append(_OTHER_RULES)
    return with_regions(records, is_region, [name for name in lines.head.values if name.lower() != _REGION])
