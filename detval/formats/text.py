"""One text file for each image, with lines of `class [score] box`. YOLO's files are told apart here."""

from collections.abc import Sequence

import numpy as np

from detval.data.boxes import as_corners, has_corners, standard_boxes
from detval.data.catalog import Images
from detval.data.dataset import GroundTruth
from detval.data.records import Records
from detval.errors import InputError
from detval.formats import yolo
from detval.formats.layout import image_keys
from detval.formats.reading import Reading
from detval.io.files import File
from detval.io.keys import Keys, as_number
from detval.io.lines import Lines, read_lines
from detval.io.values import are_fractions
from detval.options import split_box_format
from detval.runtime.arrays import Floats

_ROWS_TO_TELL_XYXY = 20  # So many sizes do not all exceed their positions by chance.
_CLEAR_MARGIN = 0.05  # The share of boxes by which one reading must fit better than another.


def read_labels(files: Sequence[File], source: str, reading: Reading, keypoint_count: int = 0) -> tuple[Records, bool]:
    """Ground truth, and whether it is YOLO's. `keypoint_count` is what a data.yaml states, if one does."""
    lines = read_lines(files, source, width=4)
    records = _records(files, lines)
    records.images = Images.of(image_keys(files))
    if lines.difficult is not None:
        records.numbers["difficult"] = lines.difficult
    is_yolo = reading.ground_truth_format == "yolo"
    if reading.ground_truth_format is None and records.class_naming == "index" and yolo.has_fractions(lines):
        is_yolo = not reading.box_format or not _fits_better(lines, reading.box_format)
    if is_yolo:
        count = keypoint_count or yolo.count_keypoints(lines, False, are_expected=reading.iou_type == "keypoints")
        yolo.add_shapes(records, lines, False, count)
    else:
        records.boxes = lines.table(4, "a class and four numbers")
        records.box_format = _box_format(records.boxes, reading.box_format, source)
    return records, is_yolo


def read_predictions(files: Sequence[File], source: str, reading: Reading, truth: GroundTruth) -> Records:
    lines = read_lines(files, source, width=5)
    records, named = _records(files, lines), reading.detection_box_format or reading.box_format
    order = "yolo" if reading.detection_format == "yolo" else _order(lines, named)
    if order == "yolo" and reading.detection_format != "text":
        points = truth.shapes.keypoints
        count = yolo.count_keypoints(lines, True) if points is None else int(points.lengths.max(initial=0)) // 3
        yolo.add_shapes(records, lines, True, count)
    else:
        table = lines.table(5, "a class, a confidence score and four numbers")
        score, boxes = (table[:, 4], table[:, :4]) if order == "last" else (table[:, 0], table[:, 1:])
        records.numbers["score"], records.boxes = score.copy(), boxes.copy()
        records.box_format = _box_format(records.boxes, named, source)
        if order == "last" and _score_scale(score):
            records.warnings.append(f"{source}: took each line's last number as its score, as the first passes 100.")
    return records


def _order(lines: Lines, box_format: str | None) -> str:
    """Where the score is: first, last, or last in one of YOLO's rows."""
    are_normalised = yolo.has_fractions(lines)
    if (lines.numbers.lengths != 5).any() or not len(table := lines.numbers.values.reshape(-1, 5)):
        return "yolo" if are_normalised else "first"
    if not are_normalised:
        return "last" if _score_scale(table[:, 4]) < _score_scale(table[:, 0]) else "first"
    # Every column could be a score, so the reading that keeps the boxes in the image decides.
    layout = box_format or "cxcywh"
    as_yolo, first, last = _misfit(table[:, :4], "cxcywh"), _misfit(table[:, 1:], layout), _misfit(table[:, :4], layout)
    if last + _CLEAR_MARGIN < min(as_yolo, first):
        return "last"
    if abs(as_yolo - first) > _CLEAR_MARGIN or as_yolo == 0 < first:
        return "yolo" if as_yolo < first else "first"
    return "first" if box_format else "yolo"


def _records(files: Sequence[File], lines: Lines) -> Records:
    records = Records(lines.origin, Keys.of_runs(image_keys(files), lines.counts), lines.head, warnings=lines.warnings)
    numbers = [as_number(_plain(value)) for value in lines.head.values]
    if None not in numbers:
        records.label, records.class_naming = Keys(numbers, lines.head.codes), "index"
    return records


def _plain(word: str) -> str:
    """np.savetxt writes class 2 as 2.000000000000000000e+00."""
    try:
        return f"{float(word):f}" if "e+" in word else word
    except ValueError:
        return word


def _score_scale(values: Floats) -> int:
    """0 if these could be probabilities, 1 if percentages or logits, and otherwise 2."""
    return 0 if ((values >= 0) & (values <= 1)).all() else 1 if (np.abs(values) <= 100).all() else 2


def _misfit(boxes: Floats, box_format: str) -> float:
    """The share of normalised boxes that, read this way, would be inside out or stick far out of the image."""
    corners = as_corners(standard_boxes(boxes, box_format), has_corners(box_format))
    return float(
        ((corners < -0.02) | (corners > 1.02) | np.tile(corners[:, 2:] < corners[:, :2], 2)).any(axis=1).mean()
    )


def _fits_better(lines: Lines, box_format: str) -> bool:
    """Whether normalised labels are in the named format rather than YOLO's, which is fixed."""
    if (lines.numbers.lengths != 4).any() or not len(boxes := lines.numbers.values.reshape(-1, 4)):
        return False
    margin = _misfit(boxes, "cxcywh") - _misfit(boxes, box_format)
    return margin > _CLEAR_MARGIN or (margin >= 0 and box_format.endswith("n") and box_format != "cxcywhn")


def _box_format(boxes: Floats, named: str | None, source: str) -> str:
    if named and split_box_format(named)[1]:
        return named
    if are_fractions(boxes):
        return f"{named or 'cxcywh'}n"
    if named or not len(boxes) or (len(boxes) >= _ROWS_TO_TELL_XYXY and (boxes[:, 2:] >= boxes[:, :2]).all()):
        return named or "xyxy"
    raise InputError(
        f"{source}: its boxes, such as {boxes[0].tolist()}, could be corners or sizes; "
        "say which with --box-format xyxy, xywh or cxcywh"
    )
