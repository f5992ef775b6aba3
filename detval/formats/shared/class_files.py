"""The VOC and DOTA devkits' results: one file for each class, with lines of `image score shape`."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from detval.data.dataset import GroundTruth
from detval.data.join.lookup import classes_by_name, images_by_id, images_by_name
from detval.data.records import Records
from detval.errors import InputError, listing, quote
from detval.formats.base import Request
from detval.formats.shared.box_layouts import fixed_layout
from detval.io.files import File
from detval.io.keys import Keys
from detval.io.lines import read_lines, sample_rows, trailing_numbers
from detval.io.readings import Basis, Choices, Reading
from detval.runtime.ragged import Ragged

_RESULT_NAME = re.compile(r"((?:.*?_)?det_([^_]+)_|task[12]_)(.+)", re.IGNORECASE)


def result_files(files: Sequence[File], truth: GroundTruth) -> list[File]:
    """Those of these text files that hold one class each, or none if they are named after images."""
    labels = classes_by_name([file.stem for file in files], truth.classes)
    named = [file for file, label in zip(files, labels, strict=True) if label >= 0 or _RESULT_NAME.fullmatch(file.stem)]
    if not any(_RESULT_NAME.fullmatch(file.stem) for file in named):  # Bare names, some of classes without objects.
        named = list(files) if 2 * len(named) >= len(files) else []
    stems = [file.stem for file in named]
    if all(stem.lower().startswith(("comp", "task")) and _RESULT_NAME.fullmatch(stem) for stem in stems):
        return named if truth.images.position.keys().isdisjoint(stems) else []  # The devkits' own names need no search.
    are_images = any(max(find(stems, truth.images), default=-1) >= 0 for find in (images_by_id, images_by_name))
    return [] if are_images else named


def are_dotas(files: Sequence[File]) -> bool:
    """Whether result files have the names that DOTA gives them, or four corners on each line."""
    if files and all(file.stem.lower().startswith("task") for file in files):
        return True
    return any(len(trailing_numbers(row)) >= 9 for row in sample_rows(files, 2))


def read_results(files: Sequence[File], request: Request, is_oriented: bool) -> Records:
    assert request.truth is not None
    names = _class_names(files, request)
    if len(set(names)) < len(names):
        [(twice, _)] = Counter(names).most_common(1)
        both = [file.name for file, name in zip(files, names, strict=True) if name == twice]
        raise InputError(f"{both[0]} and {both[1]} both hold the class {quote(twice)}; keep one run in each folder")
    lines = read_lines(files, request.source.name, 9 if is_oriented else 5, heads_are_images=True)
    request.choices.not_read += lines.not_read
    records = Records(lines.origin, lines.head, Keys.of_runs(names, lines.counts), warnings=lines.warnings)
    if is_oriented:
        table = lines.table(9, "an image, a score and the eight numbers of four corners")
        records.oriented = Ragged.of_table(table[:, 1:])
    else:
        table = lines.table(5, "an image, a score, xmin, ymin, xmax and ymax")
        records.boxes, records.box_format = np.ascontiguousarray(table[:, 1:]), fixed_layout(request, "xyxy")
    records.numbers["score"] = table[:, 0].copy()
    return records


def _class_names(files: Sequence[File], request: Request) -> list[str]:
    """Both the set's name and the classes' may hold underscores, so the known classes decide where one ends."""
    stems = [file.stem for file in files]
    readings = [[match[3] if (match := _RESULT_NAME.fullmatch(stem)) else stem for stem in stems]]
    shared = "".join(letters[0] for letters in takewhile(lambda own: len(set(own)) == 1, zip(*stems, strict=False)))
    readings += [[stem[end + 1 :] for stem in stems] for end, letter in enumerate(shared) if letter == "_"]
    assert request.truth is not None
    known = [sum(label >= 0 for label in classes_by_name(names, request.truth.classes)) for names in readings]
    fitting = [
        Reading(listing(names, 3), names, basis=Basis.STATED if names is readings[0] else Basis.FITS)
        for names, count in zip(readings, known, strict=True)
        if count == max(known)
    ]
    return Choices(request.source.name).settle("class names", fitting, remedy="name each file after its class alone")
