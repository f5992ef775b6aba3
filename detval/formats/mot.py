"""MOTChallenge: a text file for each sequence, with lines of `frame,track,left,top,width,height,score,class,...`."""

import re
from collections.abc import Sequence

import numpy as np

from detval.data.catalog import Classes, Images
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import path_parts
from detval.data.records import ONLY_CLASS, Records
from detval.errors import plural
from detval.formats import visdrone
from detval.formats.base import Claim, Request, mostly
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.names import read_names
from detval.formats.shared.number_rows import NumberRows, numbers_in, read_number_rows
from detval.formats.shared.sequences import file_beside, frame_keys, is_inside_sequence, read_frames, sequence_of
from detval.io.files import File
from detval.io.keys import Keys
from detval.io.lines import sample_rows
from detval.io.readings import Reading
from detval.runtime.arrays import Bools, Longs

_SCORE, _CLASS = 6, 7  # In the ground truth, the score is 0 for a row that does not count.
_WIDTHS = range(6, 11)
_FIELDS = "frame, track, left, top, width, height and up to four more numbers"
_PEDESTRIAN = 1
_DISTRACTORS = (2, 7, 8, 12)  # A person on a vehicle, a static person, a distractor and a reflection.
_OTHER_VEHICLE = 6  # A distractor in MOT20 alone.
_PICTURES = "img1"
_OTHER_RULES = (
    "These are not MOTChallenge's official numbers. Each frame is scored as an image, and tracks play no part. "
    "Pedestrians count however little of them is visible, and distractors act as crowds, where the benchmark removes "
    "one detection for each at an IoU of 0.5."
)


def probe(request: Request) -> list[Claim]:
    """A sequence's folder holds both sides, and sometimes several versions of one, such as gt_val_half.txt."""
    files, rows = request.text_files(mostly(_is_row))
    if not rows:
        return []
    if request.is_detections:
        own = _results_among(files)
    else:
        own = [file for file in files if mostly(_is_label)(sample_rows([file], 1))]
    versions: dict[str, list[File]] = {}
    for file in own:
        versions.setdefault(file.stem if is_inside_sequence(file) else "", []).append(file)
    # Results claim the ground truth beside them too, or a looser format would.
    beside = [file for file in files if file not in own] if request.is_detections else []
    return [Claim(version + beside) for version in versions.values()]


def _results_among(files: list[File]) -> list[File]:
    return [file for file in files if not re.match(r"gt($|[\W_])", file.stem.lower())] or files


def _is_row(fields: list[str]) -> bool:
    """Rows of eight numbers are VisDrone's, and rows of six could be anything."""
    numbers = numbers_in(fields)
    if len(numbers) not in (7, 9, 10) or not (numbers[0].is_integer() and numbers[1].is_integer()):
        return False
    if min(numbers[4:6]) <= 1:
        return False
    if len(numbers) == 9:
        return numbers[_CLASS].is_integer() and abs(numbers[-1]) <= 1
    return numbers[1] == -1 or (len(numbers) == 10 and numbers[-1] in (-1, 0))


def _is_label(fields: list[str]) -> bool:
    numbers = numbers_in(fields)
    if not _is_row(fields) or numbers[_SCORE] not in (0, 1) or visdrone.is_label(fields):
        return False
    return len(numbers) == 9 or numbers[1] >= 0


def read(files: list[File], request: Request) -> Records:
    files = _results_among(files) if request.is_detections else files
    rows = read_number_rows(files, request, _WIDTHS, _FIELDS)
    if request.truth is None:
        records = _read_labels(files, rows, request)
    else:
        records = _read_results(files, rows, request.truth)
    records.box_format = fixed_layout(request, "xywh")
    return records


def _has_class(rows: NumberRows) -> Bools:
    """Files without classes hold -1 in that column or, in MOT15's ten columns, a position in the world."""
    number, ninth, tenth = rows.table[:, _CLASS:].T
    return (number >= 0) & (np.isnan(tenth) | (ninth == -1))


def _class_numbers(rows: NumberRows) -> Longs:
    numbers = np.where(_has_class(rows), rows.table[:, _CLASS], _PEDESTRIAN)
    return NumberRows(numbers[:, None], rows.origin).whole(0, "class", 0)


def _records(rows: NumberRows, image: Keys, label: Longs) -> Records:
    boxes = np.ascontiguousarray(rows.table[:, 2:6])
    return Records(rows.origin, image, Keys.of_integers(label), class_naming="id", boxes=boxes)


def _read_labels(files: Sequence[File], rows: NumberRows, request: Request) -> Records:
    image, images = read_frames(files, rows, request.source, f"{_PICTURES}/{{:06d}}.jpg")
    label, counts = _class_numbers(rows), rows.table[:, _SCORE] != 0
    classes = _listed_classes(files, request)
    if classes is not None or (label[counts] != _PEDESTRIAN).any():  # Another data set in this format.
        records = _records(rows, image, label)
        records.images, records.classes, records.numbers["iscrowd"] = images, classes, (~counts).astype(np.float64)
        return records
    is_mot20 = np.repeat([sequence_of(file).startswith("MOT20") for file in files], rows.counts)
    is_distractor = np.isin(label, _DISTRACTORS) | (is_mot20 & (label == _OTHER_VEHICLE))
    records = _records(rows, image, np.full(len(label), _PEDESTRIAN))
    records.images, records.classes = images, Classes([_PEDESTRIAN], ["pedestrian"])
    records.numbers["iscrowd"], records.warnings = is_distractor.astype(np.float64), [_OTHER_RULES]
    kept = np.flatnonzero(counts | is_distractor).astype(np.int32)
    if len(kept) < len(label):
        request.choices.not_read.append(f"{plural(len(label) - len(kept), 'row')} flagged 0, which are no distractors")
    return records.take(kept)


def _listed_classes(files: Sequence[File], request: Request) -> Classes | None:
    """CVAT writes labels.txt beside gt.txt, and numbers its lines from 1."""
    lists = filter(None, (file_beside(file, request.source, "labels.txt") for file in files))
    readings = [Reading(f"from {own.name}", classes.names) for own in lists if (classes := read_names(own.name))]
    if not readings:
        return None
    names = request.choices.settle("names", readings)
    return Classes(list(range(1, len(names) + 1)), names)


def _read_results(files: Sequence[File], rows: NumberRows, truth: GroundTruth) -> Records:
    frames = frame_keys(files, rows, _folders(files, truth.images))
    pictures = Keys([f"{frame}.jpg" for frame in frames.values], frames.codes)  # A bare number could pass for an id.
    records = _records(rows, pictures, _class_numbers(rows))
    records.numbers["score"] = rows.table[:, _SCORE].copy()
    if not _has_class(rows).any() or len(records.label.values) == len(truth.classes) == 1:
        records.label, records.class_naming = Keys.of_runs([ONLY_CLASS], [len(records)]), "name"
        records.is_classless = True
    return records


def _folders(files: Sequence[File], images: Images) -> list[str]:
    """What stands before the frames of each file, so that they are named as the ground truth names them."""
    if any("/" in str(key) for key in images.ids):
        return [f"{sequence_of(file)}/" for file in files]
    known = {tuple(path_parts(name)[:-1]) for name in images.file_names if name}
    if len(files) == 1 and len(known) < 2:
        return [""]
    inner = f"{_PICTURES}/" if any(_PICTURES in folders for folders in known) else ""
    return [f"{sequence_of(file)}/{inner}" for file in files]
