"""A text file for each image, with lines of `class box`, or for detections `class score box`."""

import numpy as np

from detval.data.records import Records
from detval.formats.base import Claim, Request, Rows, as_fallbacks, mostly, together
from detval.formats.shared.box_layouts import look_like_corners, open_layout
from detval.formats.shared.line_boxes import normalised_orders, read_image_files, table_of
from detval.io.files import File
from detval.io.lines import is_number, trailing_numbers
from detval.io.readings import Basis, Reading
from detval.io.values import are_fractions
from detval.runtime.arrays import Floats

_ORDERS = {"first": "class,score,bbox", "last": "class,bbox,score"}


def probe(request: Request) -> list[Claim]:
    files, rows = request.text_files((lambda rows: True) if request.is_detections else mostly(_is_label))
    if not rows:
        return as_fallbacks(together(request.box_files))
    if request.is_detections and not _may_be_detections(rows, request):
        return as_fallbacks(together(files))
    return together(files, Basis.FITS)


def _is_label(row: list[str]) -> bool:
    """A name may end in a number, as in 'class 3'."""
    count = len(trailing_numbers(row))
    return count == 4 or (count == 5 and not is_number(row[0]) and row[-5].isdecimal())


def _may_be_detections(rows: Rows, request: Request) -> bool:
    """Fractions that fit only with the score last and the box centred are YOLO's."""
    if not are_fractions(np.array([trailing_numbers(row)[:4] for row in rows])):
        return True
    orders = normalised_orders(table_of(rows, 5), request)
    return "first" in orders or ("last" in orders and request.either("box_format") is not None)


def read(files: list[File], request: Request) -> Records:
    records, lines = read_image_files(files, request, numbers_are="number")
    if request.is_detections:
        table = lines.table(5, "a class, a confidence score and four numbers")
        is_last = _settle_order(table, request) == "last"
        records.numbers["score"] = table[:, 4 if is_last else 0].copy()
        boxes = np.ascontiguousarray(table[:, :4] if is_last else table[:, 1:])
    else:
        boxes = lines.table(4, "a class and four numbers")
    records.boxes, records.box_format = boxes, open_layout(request, boxes, _usual_layout(boxes))
    return records


def _settle_order(table: Floats, request: Request) -> str:
    """The score comes first, unless the numbers clearly show it to be last."""
    if request.choices.options.get("detection_columns") is not None or not len(table):
        fitting = list(_ORDERS)
    elif are_fractions(table[:, :4]):
        fitting = [order for order in normalised_orders(table, request) if order in _ORDERS] or list(_ORDERS)
    else:
        scales = {"first": _score_scale(table[:, 0]), "last": _score_scale(table[:, 4])}
        fitting = [order for order, scale in scales.items() if scale == min(scales.values())]
    readings = [
        Reading(_ORDERS[own], own, {"detection_columns": _ORDERS[own]}, Basis.DEFAULT if own == "first" else Basis.FITS)
        for own in fitting
    ]
    return request.choices.settle("columns", readings)


def _score_scale(values: Floats) -> int:
    """0 if these could be probabilities, 1 if percentages or logits, and otherwise 2."""
    if ((values >= 0) & (values <= 1)).all():
        return 0
    return 1 if (np.abs(values) <= 100).all() else 2


def _usual_layout(boxes: Floats) -> str | None:
    if are_fractions(boxes):
        return "cxcywh"
    return "xyxy" if look_like_corners(boxes) else None
