"""Label Studio's regions, whose coordinates are percentages of the image."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detval.formats.shared import drawn
from detval.formats.shared.collector import Collector
from detval.formats.shared.drawn import Patch, Point, Shape
from detval.io.values import as_float
from detval.runtime.arrays import Array, Floats

Region = dict[str, Any]

_SHAPE_KEYS = frozenset(("x", "points", "vertices", "rle", "imageDataURL", "sequence"))
_CURVE_POINTS, _PLAIN_CONTROL = 16, 0.3
_CHANNELS = 4  # A brush stroke is an RGBA picture.


def image_size(regions: Sequence[Region]) -> tuple[Any, Any]:
    """Imported regions may lack it, and so may an image without regions."""
    sized = next((region for region in regions if region.get("original_width")), {})
    return sized.get("original_width"), sized.get("original_height")


def add_regions(collector: Collector, regions: Sequence[Region]) -> None:
    size = image_size(regions)
    for region in regions:
        if _SHAPE_KEYS.isdisjoint(region):  # A choice, a note or a relation.
            continue
        if "sequence" in region:
            raise ValueError("found a track in a video, whose export holds neither the size nor every frame")
        if size[0] is None:
            raise KeyError("original_width")
        if (shape := _shape_of(region, *map(as_float, size))) is None:
            collector.skipped.append(str(region.get("type", "point or line")))
            continue
        labels = next((value for key, value in region.items() if key.endswith("labels") and value), [""])
        for label in [labels] if isinstance(labels, str) else labels:
            collector.add_shape(label, shape)


def _shape_of(region: Region, width: float, height: float) -> Shape | None:
    def in_pixels(x: Any, y: Any) -> Point:
        return as_float(x) * (width / 100), as_float(y) * (height / 100)

    degrees = as_float(region.get("rotation") or 0)
    if "points" in region:
        return drawn.polygon([in_pixels(x, y) for x, y in region["points"]])
    if "vertices" in region:
        points = _along(region["vertices"]) if region.get("closed") else []
        return drawn.polygon([in_pixels(x, y) for x, y in points])
    if "rle" in region:
        return Shape(patch=Patch(_brush_pixels(region["rle"], int(width), int(height)), 0, 0))
    if "imageDataURL" in region:
        return Shape(patch=Patch(drawn.png_pixels(region["imageDataURL"].rpartition(",")[2]), 0, 0))
    x, y = as_float(region["x"]), as_float(region["y"])
    if "radiusX" in region:
        return drawn.ellipse(in_pixels(x, y), in_pixels(region["radiusX"], region["radiusY"]), degrees)
    if "height" in region:  # An edit can leave a negative size.
        corners = [in_pixels(x, y), in_pixels(x + as_float(region["width"]), y + as_float(region["height"]))]
        return drawn.rectangle(drawn.box_around(corners), degrees, pivot=corners[0])
    return None


def _along(vertices: Sequence[Mapping[str, Any]]) -> list[Point]:
    """The points of a closed vector. A Bezier vertex has a control point before it and one after it."""
    vertices = _in_order(vertices)
    points: list[Point] = []
    for start, end in zip(vertices, [*vertices[1:], *vertices[:1]], strict=True):
        controls = [_xy(start), _control(start, "controlPoint2", end), _control(end, "controlPoint1", start), _xy(end)]
        is_curved = start.get("isBezier") or end.get("isBezier")
        gone = np.arange(_CURVE_POINTS if is_curved else 1) / _CURVE_POINTS
        left = 1 - gone
        weights = np.column_stack([left**3, 3 * left**2 * gone, 3 * left * gone**2, gone**3])
        points += (weights @ controls).tolist()
    return points


def _control(vertex: Mapping[str, Any], name: str, neighbour: Mapping[str, Any]) -> Floats:
    """Label Studio gives a plain vertex one too, a part of the way to its neighbour."""
    if vertex.get("isBezier") and vertex.get(name):
        return _xy(vertex[name])
    return _xy(vertex) + _PLAIN_CONTROL * (_xy(neighbour) - _xy(vertex))


def _xy(point: Mapping[str, Any]) -> Floats:
    return np.array([as_float(point["x"]), as_float(point["y"])])


def _in_order(vertices: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
    """Each names the one before it, which need not be its neighbour in the list."""
    after = {vertex.get("prevPointId"): vertex for vertex in vertices}
    chain = [after[None]] if None in after else list(vertices[:1])
    while len(chain) < len(vertices) and chain[-1].get("id") in after:
        chain.append(after[chain[-1].get("id")])
    return chain if len({vertex.get("id") for vertex in chain}) == len(vertices) else vertices


def _brush_pixels(packed: Sequence[int], width: int, height: int) -> Array:
    """A stream of bits: a header, and then runs that either repeat one value or list theirs."""
    drawn.check_patch_size(width, height)
    bits, position = "".join(f"{byte:08b}" for byte in bytes(packed)), 0

    def take(count: int) -> int:
        nonlocal position
        if (position := position + count) > len(bits):
            raise ValueError("found a brush mask that is cut short")
        return int(bits[position - count : position], 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != width * height * _CHANNELS:
        raise ValueError(f"found a brush mask of {total // _CHANNELS:,} pixels in an image of {width} x {height}")
    values, filled = np.zeros(total, np.bool_), 0
    while filled < total:
        is_repeated = take(1)
        length = take(length_bits[take(2)]) + 1
        values[filled : filled + length] = (
            take(value_bits) if is_repeated else [take(value_bits) for _ in range(length)]
        )
        filled += length
    return values.reshape(height, width, _CHANNELS)[:, :, -1]
