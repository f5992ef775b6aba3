"""What the formats with a text file for each image share: the rows' images and classes, and where the score is."""

from collections.abc import Sequence

import numpy as np

from detval.data.boxes import as_corners, has_corners, standard_boxes
from detval.data.catalog import Images, Naming
from detval.data.records import Records
from detval.formats.base import Request, Rows
from detval.formats.shared.layout import image_keys
from detval.formats.shared.names import name_numbers
from detval.io.files import File
from detval.io.keys import Keys, as_number
from detval.io.lines import Lines, read_lines, trailing_numbers
from detval.runtime.arrays import Floats

_CLEAR_MARGIN = 0.05  # The share of boxes by which one reading must fit better than another.


def read_image_files(files: Sequence[File], request: Request, numbers_are: Naming) -> tuple[Records, Lines]:
    """Each line's image and class, and its numbers as they are written."""
    lines = read_lines(files, request.source.name, width=5 if request.is_detections else 4)
    keys = image_keys(files)
    records = Records(lines.origin, Keys.of_runs(keys, lines.counts), lines.head, warnings=lines.warnings)
    request.choices.not_read += lines.not_read
    numbers = [class_number(value) for value in lines.head.values]
    if None not in numbers:
        records.label, records.class_naming = Keys(numbers, lines.head.codes), numbers_are
        records.classes = name_numbers(request)
    if not request.is_detections:
        records.images = Images.of(keys)
        if lines.difficult is not None:
            records.numbers["difficult"] = lines.difficult
    return records, lines


def class_number(word: str) -> int | None:
    """np.savetxt writes class 2 as 2.000000000000000000e+00."""
    try:
        return as_number(f"{float(word):f}" if "e+" in word else word)
    except ValueError:
        return None


def table_of(rows: Rows, width: int) -> Floats:
    """The numbers of those sampled rows that have `width` of them."""
    return np.array([own for own in map(trailing_numbers, rows) if len(own) == width]).reshape(-1, width)


def in_the_image(readings: dict[str, tuple[Floats, str]]) -> list[str]:
    """Of several ways to take normalised boxes, each with its layout, those that keep them in the image best."""
    misfits = {name: _misfit(*reading) for name, reading in readings.items()}
    least = min(misfits.values())
    return [name for name, misfit in misfits.items() if misfit <= (least + _CLEAR_MARGIN if least else 0)]


def normalised_orders(table: Floats, request: Request) -> list[str]:
    """For rows of five fractions, any of which could be the score: those of "yolo", "first" and "last" that fit."""
    option = request.either("box_format")
    layout = request.choices.options[option] if option else "cxcywh"
    readings = {"yolo": (table[:, :4], "cxcywh"), "first": (table[:, 1:], layout), "last": (table[:, :4], layout)}
    return in_the_image(readings) if len(table) else ["yolo"]


def _misfit(boxes: Floats, box_format: str) -> float:
    """The share of boxes that, read this way, would be inside out or stick far out of the image."""
    corners = as_corners(standard_boxes(boxes, box_format), has_corners(box_format))
    is_inside_out = (corners[:, 2:] < corners[:, :2]).any(axis=1)
    return float((((corners < -0.02) | (corners > 1.02)).any(axis=1) | is_inside_out).mean())
