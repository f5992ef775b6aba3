"""Settles the layout of boxes, and whether they are fractions of the image."""

import numpy as np

from detval.data.boxes import split_box_format
from detval.formats.base import Request
from detval.io.readings import Basis, Reading
from detval.io.values import are_fractions
from detval.runtime.arrays import Floats

_LIKELY_LAYOUTS = ("xywh", "cxcywh", "xyxy")
_ROWS_TO_TELL_XYXY = 20  # So many sizes seldom all exceed their positions.


def fixed_layout(request: Request, box_format: str) -> str:
    """For a format that fixes it."""
    request.choices.state("box_format", box_format, box_format=box_format)
    return box_format


def named_layout(request: Request, layout: str, boxes: Floats) -> str:
    """For columns whose names give the layout but not the unit."""
    is_said_normalised = request.choices.options.get("box_format") == f"{layout}n"
    suffix = "n" * (is_said_normalised or are_fractions(boxes))
    box_format = layout + suffix
    request.choices.state("box_format", box_format, box_format=layout)
    fixed_layout(request, box_format)
    if layout == "xywh" and request.is_detections:  # Scripts put a centre under these names too.
        readings = [Reading(own + suffix, own + suffix, {"detection_box_format": own}) for own in ("xywh", "cxcywh")]
        request.choices.prefer("box_format", readings[0], readings[1:])
    return box_format


def look_like_corners(boxes: Floats) -> bool:
    return int(np.isfinite(boxes[:, 0]).sum()) >= _ROWS_TO_TELL_XYXY and _could_be_corners(boxes)


def _could_be_corners(boxes: Floats) -> bool:
    return not (boxes[:, 2:] < boxes[:, :2]).any()


def usual_bbox_layout(request: Request, boxes: Floats, is_like_coco: bool = True) -> str | None:
    """For a list called `bbox`, which is COCO's xywh to some and xyxy to as many others.

    Two sides that are misread alike still match, so the check after scoring can guard only one of them.
    """
    if look_like_corners(boxes) and not request.is_batch:
        return "xyxy" if request.is_detections else None
    return "xywh" if is_like_coco or not _could_be_corners(boxes) else None


def home_made_layout(request: Request, boxes: Floats) -> str:
    """For records that are like COCO's but for their keys. As with COCO's, `box_format` is not meant for results."""
    default = usual_bbox_layout(request, boxes)
    if not request.is_detections:
        return open_layout(request, boxes, default)
    if request.choices.options.get("detection_box_format") is not None:  # The join obeys it.
        return "xywh"
    readings = {layout: Reading(layout, layout, {"detection_box_format": layout}) for layout in _LIKELY_LAYOUTS}
    usual = readings.pop(fixed_layout(request, default or "xywh"))
    return request.choices.prefer("box_format", usual, list(readings.values()))


def open_layout(request: Request, boxes: Floats, default: str | None) -> str:
    """For four numbers that nothing names. `default` is the layout that a convention gives them, if one does."""
    suffix = "n" * are_fractions(boxes)
    if option := request.either("box_format"):
        layout, is_normalised = split_box_format(request.choices.option(option))
        return fixed_layout(request, layout + ("n" if is_normalised else suffix))
    if not len(boxes):
        return fixed_layout(request, default or "xyxy")
    could_be_corners = _could_be_corners(boxes)
    default = None if default == "xyxy" and not could_be_corners else default
    option = request.own("box_format") if default else "box_format"
    readings = [
        Reading(layout + suffix, layout + suffix, {option: layout}, Basis.DEFAULT if layout == default else Basis.FITS)
        for layout in _LIKELY_LAYOUTS
        if could_be_corners or layout != "xyxy"
    ]
    return request.choices.settle("box_format", readings)
