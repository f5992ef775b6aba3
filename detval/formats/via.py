"""The VGG Image Annotator: the projects, JSON and CSV of versions 1 and 2, and the projects of version 3."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from detval.data.records import Records
from detval.errors import plural
from detval.formats.base import Claim, Request, each
from detval.formats.shared import drawn
from detval.formats.shared.collector import Collector
from detval.formats.shared.drawn import Point, Shape
from detval.formats.shared.fields import settle_field
from detval.io.documents import expecting, load_json
from detval.io.files import File
from detval.io.kinds import kind_of
from detval.io.values import as_float

_KEYS = frozenset(("shape_attributes", "file_attributes", "base64_img_data", "_via_settings", "vid_list"))
_HEADING = re.compile(rb"region.shape.attributes", re.IGNORECASE)
_COLUMNS = ("filename", "regionshapeattributes", "regionattributes")
_USUAL_ATTRIBUTES = ("class", "label", "category")
_SHAPE_FIELDS = {
    "rect": ("x", "y", "width", "height"),
    "circle": ("cx", "cy", "r"),
    "ellipse": ("cx", "cy", "rx", "ry"),
}
_SHAPES_OF_VERSION_3 = (
    "point",
    "rect",
    "circle",
    "ellipse",
    "line",
    "polyline",
    "polygon",
    "extreme rect",
    "extreme circle",
)


class _Region(NamedTuple):
    shape: Mapping[str, Any]  # As version 2 writes it.
    attributes: Mapping[str, Any]


_Images = list[tuple[str, list[_Region]]]


def probe(request: Request) -> list[Claim]:
    tables = [file for file in request.files("table") if _HEADING.search(file.head(4096))]
    return each([*request.json_files(lambda keys: keys & _KEYS), *tables])


def read(files: list[File], request: Request) -> Records:
    file = files[0]
    collector = Collector(file.name)
    with expecting(file.name, "VIA's images, each with a filename and regions"):
        images = _in_table(file, request) if kind_of(file) == "table" else _in_document(load_json(file))
        everything = [region for _, regions in images for region in regions]
        attribute = _settle_attribute(everything, request)
    for name, regions in images:
        where = f"{file.name}: {name[-80:]}"
        collector.image(name, where, name)
        with expecting(where, "VIA's regions"):
            for region in regions:
                if (shape := _shape_of(region.shape)) is None:
                    collector.skipped.append(region.shape["name"])
                    continue
                for label in _labels(region, attribute) or [""]:
                    collector.add_shape(label, shape)
    records = collector.records(may_be_classless=True)
    polylines = sum(region.shape["name"] == "polyline" for region in everything)
    if closed := polylines - collector.skipped.count("polyline"):
        records.warnings.append(f"{file.name}: read {plural(closed, 'polyline')} whose ends nearly meet as polygons.")
    return records


def _in_document(document: Any) -> _Images:
    if isinstance(document, Mapping) and "project" in document and "metadata" in document:
        return _in_version_3(document)
    entries = document.get("_via_img_metadata", document).values() if isinstance(document, Mapping) else document
    images = []
    for entry in entries:
        regions = entry["regions"].values() if isinstance(entry["regions"], Mapping) else entry["regions"]
        own = [
            _Region(region["shape_attributes"], region.get("region_attributes") or {}) for region in regions if region
        ]
        images.append((str(entry["filename"]), own))
    return images


def _in_table(file: File, request: Request) -> _Images:
    """A row for each region, or one with `{}` for an image without any."""
    from detval.io.tables import read_table

    table = read_table(file, lambda names: set(_COLUMNS) <= set(names), "filename and VIA's region attributes")
    request.choices.not_read += table.not_read
    images: dict[str, list[_Region]] = {}
    columns = (table.texts(table.require(column, [column])) for column in _COLUMNS)
    for row, (name, *cells) in enumerate(zip(*columns, strict=True)):
        with expecting(table.origin.at(row), "attributes as JSON"):
            region = _Region(*(dict(json.loads(cell or "{}")) for cell in cells))
        images.setdefault(name, []).extend([region] if region.shape else [])
    return list(images.items())


def _in_version_3(project: Mapping[str, Any]) -> _Images:
    """Regions refer by id to a view of a file, to attributes and to their options."""
    regions: dict[str, list[_Region]] = {view: [] for view in project["view"]}
    for entry in project["metadata"].values():
        if entry.get("z"):
            raise ValueError("found a region in a video, which has a time and no frame")
        if not entry["xy"]:  # It describes the whole image.
            continue
        kind, numbers = _SHAPES_OF_VERSION_3[int(entry["xy"][0]) - 1], entry["xy"][1:]
        shape = {"name": kind, "all_points_x": numbers[::2], "all_points_y": numbers[1::2]}
        shape |= zip(_SHAPE_FIELDS.get(kind, ()), numbers, strict=False)
        attributes = {}
        for key, value in entry["av"].items():
            options = project["attribute"][key].get("options")
            chosen = {options.get(own, own): True for own in str(value).split(",") if own} if options else value
            attributes[project["attribute"][key]["aname"]] = chosen
        regions[str(entry["vid"])].append(_Region(shape, attributes))
    return [(project["file"][str(project["view"][view]["fid_list"][0])]["fname"], own) for view, own in regions.items()]


def _settle_attribute(regions: Sequence[_Region], request: Request) -> str:
    """The one that holds the class. VIA has no field for it, and a project with one class needs none."""
    names = list(dict.fromkeys(name for region in regions for name in region.attributes if _labels(region, name)))
    if not names:
        return ""

    def same(first: str, second: str) -> bool:
        return all(_labels(region, first) == _labels(region, second) for region in regions)

    usual = [name for name in names if name.lower() in _USUAL_ATTRIBUTES]
    return settle_field(request, "class", names, usual[0] if len(usual) == 1 else None, same)


def _labels(region: _Region, attribute: str) -> list[str]:
    """Checkboxes are a mapping, and may give a region several."""
    value = region.attributes.get(attribute)
    if isinstance(value, Mapping):
        return [name for name, is_checked in value.items() if is_checked]
    return [] if value is None or not str(value).strip() else [str(value).strip()]


def _shape_of(shape: Mapping[str, Any]) -> Shape | None:
    kind = shape["name"]
    if kind in _SHAPE_FIELDS:
        x, y, *sizes = (as_float(shape[field]) for field in _SHAPE_FIELDS[kind])
        if kind == "rect":
            return Shape(drawn.box_around([(x, y), (x + sizes[0], y + sizes[1])]))
        return drawn.ellipse((x, y), (sizes[0], sizes[-1]), math.degrees(as_float(shape.get("theta") or 0)))
    if kind not in ("polygon", "polyline", "extreme rect"):
        return None
    points = [(as_float(x), as_float(y)) for x, y in zip(shape["all_points_x"], shape["all_points_y"], strict=True)]
    if kind == "extreme rect":
        return Shape(drawn.box_around(points))
    return drawn.polygon(points) if kind == "polygon" or _is_closed(points) else None


def _is_closed(points: Sequence[Point]) -> bool:
    """People outline objects with the polyline tool too. Then the gap between its ends is no longer than a side."""
    return any(math.dist(points[0], points[-1]) <= math.dist(*side) for side in pairwise(points))
