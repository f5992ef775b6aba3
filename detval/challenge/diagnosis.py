"""Finds all the faults of a refused submission. Readers stop at the first, so they are run on ever smaller parts."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from detval.challenge.intake import Upload
from detval.challenge.kit import Kit
from detval.challenge.problems import EXAMPLES, Problem
from detval.data.join.classes import ClassJoin
from detval.data.join.images import join_images
from detval.data.join.lookup import look_up_images
from detval.data.records import Records
from detval.data.validation import valid_shapes
from detval.engine.geometry import make_geometry
from detval.errors import InputError, quote
from detval.formats import loading
from detval.formats.coco import records as coco
from detval.io.documents import load_json
from detval.io.files import File
from detval.io.json_lines import as_list
from detval.io.keys import Keys, as_key
from detval.io.kinds import kind_of
from detval.io.origin import Origin
from detval.runtime.arrays import Array, Bools

_PARTS = 16
_MOST_FAULTS = 1000  # That one search singles out.
_MOST_ATTEMPTS = 4000  # That it makes.
_MOST_REREADS, _MOST_REREAD_BYTES, _BYTES_FOR_A_FILE = 100, 20_000_000, 2000
_LINE = re.compile(r": line (\d+): ")
_FIELD = re.compile(r": (score|bbox|segmentation|keypoints|obb): ")


def read_records(upload: Upload, kit: Kit) -> Records:
    records = loading.read_detections(upload.source, kit.blank, kit.reading)
    records.choices.not_read += upload.notes
    return records


def problems_of_reading(upload: Upload, kit: Kit, error: InputError) -> list[Problem]:
    """The records or lines that cannot be read, of which `error` tells the first, and the faults of the others."""
    problems: list[Problem] = []
    if (file := _file_named_in(str(error), upload)) is None:
        return problems
    try:
        if kind_of(file) == "json":
            records = _readable_records(file, kit, problems)
        else:
            records = _readable_lines(upload, kit, error, problems)
    except InputError:
        return [replace(problem, is_complete=False) for problem in problems]
    return problems + problems_of_records(records, kit)


def problems_of_records(records: Records, kit: Kit) -> list[Problem]:
    """A detection may have faults of several kinds."""
    problems: list[Problem] = []
    kit = kit.for_records(records)
    is_sound = np.ones(len(records), np.bool_)
    for kind, is_faulty, describe in _column_faults(records, kit):
        if len(rows := np.flatnonzero(is_faulty)):
            problems.append(Problem.of(kind, [describe(row) for row in rows[:EXAMPLES].tolist()], len(rows)))
            is_sound &= ~is_faulty

    def measure(rows: Array) -> None:
        joined = loading.join(records.take(rows), kit.blank, kit.reading)
        make_geometry(kit.blank, joined, kit.protocol, kit.reading["threads"])

    is_sound &= _search(np.arange(len(records)), lambda rows: valid_shapes(records.take(rows)), problems)
    _search(np.flatnonzero(is_sound), measure, problems)
    return problems


def _search(rows: Array, attempt: Callable[[Array], object], problems: list[Problem]) -> Bools:
    """Add a problem for each row that `attempt` refuses. Returns which of the rows are known to pass."""
    passed, found = np.zeros(len(rows), np.bool_), list[Problem]()
    attempts, has_stopped = 0, False

    def visit(part: Array) -> None:
        nonlocal attempts, has_stopped
        if not len(part):
            return
        if has_stopped := len(found) >= _MOST_FAULTS or attempts >= _MOST_ATTEMPTS:
            return
        attempts += 1
        try:
            attempt(rows[part])
        except InputError as error:
            message, before = str(error), len(found)
        else:
            passed[part] = True
            return
        for piece in np.array_split(part, _PARTS) if len(part) > 1 else ():
            visit(piece)
        if len(found) == before:  # One row, or rows that only fail together.
            found.append(_problem(message, is_complete=len(part) == 1))

    visit(np.arange(len(rows)))
    problems += [replace(problem, is_complete=False) for problem in found] if has_stopped else found
    return passed


def _problem(message: str, is_complete: bool = True) -> Problem:
    field = _FIELD.search(message)
    return Problem.of(field[1] if field else "record", [message], is_complete=is_complete)


def _file_named_in(message: str, upload: Upload) -> File | None:
    return next((file for file in upload.source.files if message.startswith(f"{file.name}: ")), None)


def _column_faults(records: Records, kit: Kit) -> Iterator[tuple[str, Bools, Callable[[int], str]]]:
    """The commonest kinds are counted in full, however many there are."""

    def unknown(keys: Keys, field: str, noun: str, row: int) -> str:
        value = keys.values[keys.codes[row]]
        found = "nothing" if value is None else quote(value)
        return str(records.origin.fault(row, field, found, f"{noun} that the kit lists"))

    def not_finite(row: int) -> str:
        found = "NaN or nothing" if np.isnan(scores[row]) else quote(scores[row])
        return str(records.origin.fault(row, "score", found, "a finite number"))

    scores = records.numbers.get("score", np.full(len(records), np.nan))
    for kind, keys, field, noun, find in (
        ("image", records.image, "image_id", "an image", _unknown_images),
        ("class", records.label, "category_id", "a class", _unknown_classes),
    ):
        is_faulty = np.array([as_key(value) in (None, "") for value in keys.values], np.bool_)[keys.codes]
        named = np.flatnonzero(~is_faulty).astype(np.int32)
        is_faulty[named] = find(records.take(named), kit)
        yield kind, is_faulty, partial(unknown, keys, field, noun)
    yield "score", ~np.isfinite(scores), not_finite


def _unknown_images(records: Records, kit: Kit) -> Bools:
    try:
        join_images(replace(records, choices=records.choices.copy(**kit.reading)), kit.blank)
    except InputError:
        keys: list[Any] = list(map(as_key, records.image.values))
        found = look_up_images(keys, kit.blank.images)
        return records.image.translated(found) < 0
    return np.zeros(len(records), np.bool_)


def _unknown_classes(records: Records, kit: Kit) -> Bools:
    dropping = replace(records, choices=records.choices.copy(**{**kit.reading, "drop_unknown_classes": True}))
    try:
        return (ClassJoin(dropping, kit.blank).label < 0) & (not kit.reading["drop_unknown_classes"])
    except InputError:  # Not one is known.
        return np.ones(len(records), np.bool_)


def _readable_records(file: File, kit: Kit, problems: list[Problem]) -> Records:
    document = load_json(as_list(file))
    rows = document.get("annotations") if isinstance(document, Mapping) else document
    if not isinstance(rows, list) or len(rows) > kit.limits.detections:
        raise InputError("no list of records within the limit")
    fields = coco.fields_for(True, kit.protocol.iou_type)

    def attempt(part: Array) -> None:
        try:
            coco.from_list(rows[part[0] : part[-1] + 1], file.name, "record", fields)
        except InputError as error:  # It counts from the start of the part.
            origin = Origin(file.name)
            raise InputError(str(error).replace(origin.at(0), origin.at(int(part[0])), 1)) from None

    kept = np.flatnonzero(_search(np.arange(len(rows)), attempt, problems))
    readable = [rows[row] for row in kept.tolist()]
    rest = {**document, "annotations": readable} if isinstance(document, Mapping) else readable
    records = coco.from_document(rest, file.name, fields)
    return replace(records, origin=replace(records.origin, numbers=kept))


def _readable_lines(upload: Upload, kit: Kit, error: InputError, problems: list[Problem]) -> Records:
    """Blank the line that the reader names, so that the others keep their numbers, and read again."""
    cost = sum(file.size + _BYTES_FOR_A_FILE for file in upload.source.files)
    for rereads_left in range(min(_MOST_REREAD_BYTES // cost, _MOST_REREADS), -1, -1):
        file = _file_named_in(str(error), upload)
        if file is None or not (place := _LINE.match(str(error), len(file.name))):
            problems.append(Problem.of("format", [str(error)]))
            break
        problems.append(_problem(str(error)))
        if not rereads_left or (mended := _without_line(file, int(place[1]))) is None:
            break
        files = [mended if own is file else own for own in upload.source.files]
        upload = replace(upload, source=replace(upload.source, files=files))
        try:
            return read_records(upload, kit)
        except InputError as next_error:
            error = next_error
    raise error


def _without_line(file: File, number: int) -> File | None:
    """None if that would change nothing."""
    lines = file.text().splitlines()
    if number > len(lines) or not lines[number - 1]:
        return None
    lines[number - 1] = ""
    mended = File(file.base_name, "\n".join(lines).encode)
    mended.name, mended.folder = file.name, file.folder
    return mended
