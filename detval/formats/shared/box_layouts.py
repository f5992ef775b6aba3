"""Settles the layout of boxes, and whether they are fractions of the image."""

from detval.data.boxes import split_box_format
from detval.formats.base import Request
from detval.io.readings import Basis, Reading
from detval.io.values import are_fractions
from detval.runtime.arrays import Floats

_LIKELY_LAYOUTS = ("xywh", "cxcywh", "xyxy")


def fixed_layout(request: Request, box_format: str) -> str:
    """For a format that fixes it."""
    request.choices.state("box_format", box_format, box_format=box_format)
    return box_format


def named_layout(request: Request, layout: str, boxes: Floats) -> str:
    """For columns whose names give the layout but not the unit."""
    is_said_normalised = request.choices.options.get("box_format") == f"{layout}n"
    box_format = layout + "n" * (is_said_normalised or are_fractions(boxes))
    request.choices.state("box_format", box_format, box_format=layout)
    return fixed_layout(request, box_format)


def open_layout(request: Request, boxes: Floats, default: str | None) -> str:
    """For four numbers that nothing names. `default` is the layout that a convention gives them, if one does."""
    suffix = "n" * are_fractions(boxes)
    if option := request.either("box_format"):
        layout, is_normalised = split_box_format(request.choices.option(option))
        return fixed_layout(request, layout + ("n" if is_normalised else suffix))
    if not len(boxes):
        return fixed_layout(request, default or "xyxy")
    could_be_corners = not (boxes[:, 2:] < boxes[:, :2]).any()
    default = None if default == "xyxy" and not could_be_corners else default
    option = request.own("box_format") if default else "box_format"
    readings = [
        Reading(layout + suffix, layout + suffix, {option: layout}, Basis.DEFAULT if layout == default else Basis.FITS)
        for layout in _LIKELY_LAYOUTS
        if could_be_corners or layout != "xyxy"
    ]
    return request.choices.settle("box_format", readings)
