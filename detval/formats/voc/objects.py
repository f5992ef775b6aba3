"""The shapes that roLabelImg, CVAT, Roboflow, LabelMe 3 and aerial data sets write into VOC's <object>."""

import math
import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from detval.errors import InputError
from detval.formats.shared import drawn
from detval.formats.shared.collector import Collector
from detval.formats.shared.drawn import Point, Shape
from detval.io.documents import expecting
from detval.io.values import as_float

CORNERS = ("xmin", "ymin", "xmax", "ymax")
SCORE_TAGS = ("score", "confidence", "conf")
SHAPE_TAGS = frozenset(("polygon", "robndbox", "segm", "attributes", "deleted"))  # Each may overrule a <bndbox>.

_NAMED_CORNERS = ("_left_top", "_right_top", "_right_bottom", "_left_bottom")  # DIOR-R's
_ROTATION = re.compile(r"\brotation=([-+\d.e]+)")


def add_objects(collector: Collector, objects: Sequence[Element], source: str, has_scores: bool) -> None:
    for number, element in enumerate(objects, 1):
        where = f"{source}: object {number}"
        if (count := len(element.findall("bndbox"))) > 1:
            raise InputError(f"{where}: found {count} <bndbox> elements, expected one")
        with expecting(where, "a <bndbox>, <robndbox> or <polygon> with its numbers"):
            if as_float(element.findtext("deleted")) > 0:
                collector.skipped.append("deleted")
            elif (shape := _shape_of(element)) is None:
                collector.skipped.append("point or line")
            elif has_scores:
                collector.add_shape(element.findtext("name", ""), shape, score=_score(element))
            else:
                difficult = is_difficult(element.findtext("difficult", ""))
                collector.add_shape(element.findtext("name", ""), shape, difficult=difficult)


def _score(element: Element) -> str | None:
    """Some write it into the <bndbox>."""
    scores = {own.text for own in (*element, *element.findall("bndbox/*")) if own.tag in SCORE_TAGS}
    if len(scores) > 1:
        raise ValueError("found several scores")
    return next(iter(scores), None)


def is_difficult(mark: str) -> str:
    """Some tools fill the tag as they fill <pose>."""
    return "0" if mark.strip().lower() in ("unspecified", "unknown", "none") else mark


def _shape_of(element: Element) -> Shape | None:
    shape = Shape()
    if (box := element.find("bndbox")) is not None:
        shape = _box(box, _rotation(element))
    elif (box := element.find("segm/box")) is not None:  # Its mask is a picture in another folder.
        shape = _box(box, 0)
    if (turned := element.find("robndbox")) is not None:
        shape = shape._replace(quad=_turned_corners(turned))
    rings = [points for polygon in element.findall("polygon") if (points := _points(polygon))]
    if rings and shape == Shape() and element.findtext("type") == "bounding_box":
        return drawn.rectangle(drawn.box_around(rings[0]), _rotation(element))
    shape = shape._replace(polygons=[drawn.flat(points) for points in rings if len(points) > 2])
    if shape.outlines:
        return shape
    if not rings and element.find("point") is None:
        raise KeyError("bndbox")
    return None


def _box(box: Element, degrees: float) -> Shape:
    if box.find("xmin") is None and len(points := _points(box)) == 4:
        return Shape(quad=drawn.flat(points))
    return drawn.rectangle(_numbers(box, CORNERS), degrees)


def _turned_corners(box: Element) -> Sequence[float]:
    """roLabelImg's angle is in radians, clockwise."""
    if box.find("cx") is None and len(points := _points(box)) == 4:
        return drawn.flat(points)
    *sides, angle = _numbers(box, ("cx", "cy", "w", "h", "angle"))
    if not abs(angle) <= 2 * math.tau:
        raise ValueError(f"found the angle {angle:g}, which is not in radians")
    return drawn.rectangle(drawn.centred_box(*sides), math.degrees(angle)).outlines[0]


def _points(element: Element) -> list[Point]:
    """From <pt> elements, or from numbered or named tags such as <x1> and <y1>."""
    if listed := element.findall("pt"):
        return [_numbers(point, "xy") for point in listed]
    texts = {child.tag: child.text for child in element}
    ends = sorted((tag[1:] for tag in texts if tag[0] == "x" and tag[1:].isdecimal()), key=int)
    ends = ends or [name for name in _NAMED_CORNERS if f"x{name}" in texts]
    return [(float(texts[f"x{end}"] or ""), float(texts[f"y{end}"] or "")) for end in ends]


def _numbers(element: Element, tags: Sequence[str]) -> list[float]:
    texts = {child.tag: child.text for child in element if child.text}
    return [as_float(texts[tag]) for tag in tags]


def _rotation(element: Element) -> float:
    """CVAT keeps it, in degrees, among the attributes: as elements in VOC, and as text in LabelMe 3."""
    if stated := element.findtext("attributes/attribute[name='rotation']/value"):
        return as_float(stated)
    return float(found[1]) if (found := _ROTATION.search(element.findtext("attributes", ""))) else 0.0
