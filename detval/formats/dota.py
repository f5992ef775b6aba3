"""DOTA: a file for each image, with lines of `x1 y1 ... x4 y4 class [difficult]`, and its devkit's result files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detval.data.catalog import Images
from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.base import Claim, Request, mostly, together
from detval.formats.shared.class_files import are_dotas, read_results, result_files
from detval.formats.shared.layout import image_keys
from detval.io.files import File
from detval.io.keys import Keys
from detval.io.lines import (
    MOST_TITLE_LINES,
    is_comment,
    is_number,
    is_title,
    plain_phrases,
    split_fields,
    split_words,
    text_lines,
)
from detval.io.origin import Origin
from detval.io.values import as_floats
from detval.runtime.arrays import Floats
from detval.runtime.ragged import Ragged

_HEADERS = ("imagesource", "gsd")


def probe(request: Request) -> list[Claim]:
    if request.truth is None:
        files, rows = request.text_files(mostly(_is_label))
        has_header = bool(files) and files[0].head(64).lower().lstrip(b"\xef\xbb\xbf").startswith(b"imagesource")
        return together(files) if rows or has_header else []
    files = result_files(request.box_files, request.truth)
    return together(files) if are_dotas(files) else []


def read(files: list[File], request: Request) -> Records:
    if not request.is_detections:
        return _read_labels(files, request)
    is_upright = all(file.stem.lower().startswith("task2") for file in files)
    records = read_results(files, request, is_oriented=not is_upright)
    records.iou_type = "bbox" if is_upright else None
    return records


def _is_label(fields: list[str]) -> bool:
    return len(fields) > 8 and all(map(is_number, fields[:8])) and not is_number(fields[8])


class _Labels(NamedTuple):
    origin: Origin
    names: Keys
    corners: Floats  # flat, eight a row
    difficult: Floats


def _read_labels(files: Sequence[File], request: Request) -> Records:
    origin, names, corners, difficult = _read_plain(files, request) or _read_one_by_one(files, request)
    keys, counts = image_keys(files), np.diff(np.asarray(origin.file_offsets))
    records = Records(origin, Keys.of_runs(keys, counts), names, images=Images.of(keys), protocol="dota")
    records.oriented, records.numbers["difficult"] = Ragged.of_table(corners.reshape(-1, 8)), difficult
    return records


def _read_plain(files: Sequence[File], request: Request) -> _Labels | None:
    """The fast way, for lines that all end in a flag, or else are DOTA's own headers."""
    if (split := split_words(files, request.source.name)) is None:
        return None
    (words, offsets, _, _), origin = split
    is_label = np.diff(offsets) >= 10
    others = plain_phrases(words, offsets[:-1][~is_label], offsets[:-1][~is_label])
    if others is None or not all(word.lower().startswith(_HEADERS) for word in others.values):
        return None
    starts, flags = offsets[:-1][is_label], offsets[1:][is_label] - 1
    names = plain_phrases(words, starts + 8, flags - 1)
    corners, difficult = words.number_rows(starts, np.full_like(starts, 8)).values, words.take(flags).plain_numbers()
    if names is None or np.isnan(corners).any() or np.isnan(difficult).any():
        return None
    return _Labels(origin.take(np.flatnonzero(is_label)), names, corners, difficult)


def _read_one_by_one(files: Sequence[File], request: Request) -> _Labels:
    texts, origin = text_lines(files, request.source.name)
    names, corners, difficult = [], [], []
    kept: list[int] = []
    file_start = np.repeat(np.asarray(origin.file_offsets)[:-1], np.diff(np.asarray(origin.file_offsets))).tolist()
    for row, text in enumerate(texts):
        fields = split_fields(text)
        if not fields or text.lstrip().lower().startswith(_HEADERS) or is_comment(fields):
            continue
        is_above_objects = row - file_start[row] < MOST_TITLE_LINES and not (kept and kept[-1] >= file_start[row])
        if is_above_objects and is_title(fields):
            request.choices.not_read.append(origin.at(row))
            continue
        if len(fields) < 9:
            raise InputError(f"{origin.at(row)}: found {quote(text)}, expected four corners and a class")
        has_flag = len(fields) > 9 and is_number(fields[-1])
        corners += fields[:8]
        names.append(" ".join(fields[8 : len(fields) - has_flag]))
        difficult.append(fields[-1] if has_flag else 0)
        kept.append(row)
    origin = origin.take(np.array(kept, np.int64))
    numbers = as_floats(corners, origin, "corners", per_row=8)
    return _Labels(origin, Keys.of(names), numbers, as_floats(difficult, origin, "difficult"))
