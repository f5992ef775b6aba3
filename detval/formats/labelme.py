"""LabelMe, and AnyLabeling with it: one JSON file for each image."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from detval.data.records import Records
from detval.formats.base import Claim, Request, together
from detval.formats.shared import drawn
from detval.formats.shared.collector import Collector
from detval.formats.shared.drawn import Patch, Shape
from detval.formats.shared.layout import image_keys
from detval.io.documents import expecting, load_json
from detval.io.files import File
from detval.io.values import as_float
from detval.runtime.progress import track

_FIRST_KEYS = {"version", "flags"}
_NO_CLASSES = ("__ignore__", "_background_")  # LabelMe's own converters write no object for these.


def probe(request: Request) -> list[Claim]:
    """Files without any key are damaged, which the reader will say. Those with other keys are notes or settings."""
    if not request.json_files(_are_its_keys):
        return []
    return together(request.json_files(lambda keys: not keys - _FIRST_KEYS or _are_its_keys(keys)))


def _are_its_keys(keys: frozenset[str]) -> bool:
    return bool(keys & {"shapes", "imageData", "imagePath"} and not keys & {"annotations", "images"})


def read(files: list[File], request: Request) -> Records:
    collector = Collector(request.source.name)
    needs_masks = request.needs is not None and request.needs.is_raster
    for key, file in track(zip(image_keys(files), files, strict=True), "Reading JSON", len(files)):
        document = load_json(file)
        with expecting(file.name, "LabelMe's shapes, each with a label and points"):
            size = document.get("imageWidth"), document.get("imageHeight")
            collector.image(key, file.name, str(document.get("imagePath") or key), *size)
            for pieces in _objects(document["shapes"], collector.skipped):
                shape, first = drawn.united([shape for shape, _ in pieces]), pieces[0][1]
                if needs_masks:  # A rectangle is a mask too, as in LabelMe's export to COCO.
                    shape = shape._replace(polygons=shape.outlines)
                difficult = first.get("difficult") or (first.get("flags") or {}).get("difficult") or 0
                collector.add_shape(first["label"], shape, difficult=difficult)
    return collector.records()


def _objects(entries: Sequence[Any], skipped: list[str]) -> list[list[tuple[Shape, Any]]]:
    """Shapes with one label and `group_id` are pieces of one object."""
    groups: dict[object, list[tuple[Shape, Any]]] = {}
    for number, entry in enumerate(entries):
        label, kind = entry["label"], (entry.get("shape_type") or "polygon").strip().lower()
        if label in _NO_CLASSES:
            skipped.append(label)
        elif (shape := _shape_of(entry, kind)) is None:
            skipped.append("polygon of under three points" if kind == "polygon" else str(kind))
        else:
            group = number if entry.get("group_id") is None else (label, entry["group_id"])
            groups.setdefault(group, []).append((shape, entry))
    return list(groups.values())


def _shape_of(entry: Mapping[str, Any], kind: str) -> Shape | None:
    points = [(as_float(x), as_float(y)) for x, y in entry["points"]]
    if kind == "rectangle":
        return Shape(drawn.box_around(points))
    if kind == "polygon":
        return drawn.polygon(points)
    if kind in ("rotation", "oriented_rectangle", "quadrilateral"):
        return Shape(quad=drawn.flat(points))
    if kind == "circle":
        return drawn.ellipse(points[0], [math.dist(points[0], points[1])] * 2)
    if kind == "mask":  # A picture of its own box.
        left, top, *_ = drawn.box_around(points)
        return Shape(patch=Patch(drawn.png_pixels(entry["mask"]), int(left), int(top)))
    return None
