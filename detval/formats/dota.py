"""DOTA's labels: one file for each image, with lines of `x1 y1 ... x4 y4 class [difficult]`."""

from collections.abc import Sequence

import numpy as np

from detval.data.catalog import Images
from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.layout import image_keys
from detval.io.files import File
from detval.io.keys import Keys
from detval.io.lines import is_number, split_fields, text_lines
from detval.io.values import as_floats
from detval.runtime.ragged import Ragged

_HEADERS = ("imagesource", "gsd", "#")


def is_dota(file: File) -> bool:
    lines = file.read(2048).decode("utf-8-sig", "replace").lower().splitlines()
    return any(line.startswith("imagesource") or _is_label(split_fields(line)) for line in lines[:-1] or lines)


def _is_label(fields: list[str]) -> bool:
    return len(fields) > 8 and all(map(is_number, fields[:8])) and not is_number(fields[8])


def read_labels(files: Sequence[File], source: str) -> Records:
    texts, origin = text_lines(files, source)
    names, corners, difficult, kept = [], [], [], []
    for row, text in enumerate(texts):
        fields = split_fields(text)
        if text.lstrip().lower().startswith(_HEADERS) or sum(map(is_number, fields)) < 3:  # or a title
            continue
        if len(fields) < 9:
            raise InputError(f"{origin.at(row)}: found {quote(text)}, expected four corners and a class")
        has_flag = len(fields) > 9 and is_number(fields[-1])
        corners += fields[:8]
        names.append(" ".join(fields[8 : len(fields) - has_flag]))
        difficult.append(fields[-1] if has_flag else 0)
        kept.append(row)
    origin = origin.take(np.array(kept, np.int64))
    counts = np.diff(np.asarray(origin.file_offsets))
    keys = image_keys(files)
    records = Records(origin, Keys.of_runs(keys, counts), Keys.of(names), images=Images.of(keys), protocol="dota")
    records.oriented = Ragged.of_table(as_floats(corners, origin, "corners", per_row=8).reshape(-1, 8))
    records.numbers["difficult"] = as_floats(difficult, origin, "difficult")
    return records
