"""The VOC and DOTA devkits' results: one file for each class, with lines of `image score shape`."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from detval.data.dataset import GroundTruth
from detval.data.join.lookup import classes_by_name, images_by_id, images_by_name
from detval.data.records import Records
from detval.errors import InputError, quote
from detval.io.files import File
from detval.io.keys import Keys
from detval.io.lines import read_lines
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


def set_name_of(files: Sequence[File]) -> str | None:
    """The image set that result files are named for, such as 'test' in comp4_det_test_cat.txt."""
    names = {match[2] for file in files if (match := _RESULT_NAME.fullmatch(file.stem))}
    return names.pop() if len(names) == 1 else None


def read_results(files: Sequence[File], source: str, truth: GroundTruth) -> Records:
    names = _class_names(files, truth)
    if len(set(names)) < len(names):
        [(twice, _)] = Counter(names).most_common(1)
        both = [file.name for file, name in zip(files, names, strict=True) if name == twice]
        raise InputError(f"{both[0]} and {both[1]} both hold the class {quote(twice)}; keep one run in each folder")
    is_oriented = any(file.stem.lower().startswith("task1") for file in files) or truth.protocol == "dota"
    lines = read_lines(files, source, width=9 if is_oriented else 5)
    records = Records(lines.origin, lines.head, Keys.of_runs(names, lines.counts), warnings=lines.warnings)
    if len(records) and lines.numbers.offsets[1] == 9:
        table = lines.table(9, "an image, a score and the eight numbers of four corners")
        records.oriented = Ragged.of_table(table[:, 1:])
    else:
        table = lines.table(5, "an image, a score, xmin, ymin, xmax and ymax")
        records.boxes = np.ascontiguousarray(table[:, 1:])
    records.numbers["score"] = table[:, 0].copy()
    return records


def _class_names(files: Sequence[File], truth: GroundTruth) -> list[str]:
    """Both the set's name and the classes' may hold underscores, so the known classes decide where one ends."""
    stems = [file.stem for file in files]
    readings = [[match[3] if (match := _RESULT_NAME.fullmatch(stem)) else stem for stem in stems]]
    shared = "".join(letters[0] for letters in takewhile(lambda own: len(set(own)) == 1, zip(*stems, strict=False)))
    readings += [[stem[end + 1 :] for stem in stems] for end, letter in enumerate(shared) if letter == "_"]
    return max(readings, key=lambda names: sum(label >= 0 for label in classes_by_name(names, truth.classes)))
