"""The shapes that labelling tools draw, in pixels."""

import base64
import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detval.runtime.arrays import Array

MAX_PATCH_PIXELS = 1 << 26  # Of a mask that has to be drawn in order to be read.
_ELLIPSE_POINTS = 64

Point = Sequence[float]


class Patch(NamedTuple):
    """A binary mask that covers a part of an image."""

    pixels: Array
    left: int
    top: int


class Shape(NamedTuple):
    """One object, in each form that its file gives."""

    box: Sequence[float] | None = None  # xyxy
    quad: Sequence[float] | None = None  # The corners of a turned box.
    polygons: Sequence[Sequence[float]] = ()
    patch: Patch | None = None

    @property
    def is_box(self) -> bool:
        return not self.polygons and self.patch is None

    @property
    def outlines(self) -> Sequence[Sequence[float]]:
        """Its polygons, for which a box stands in."""
        if not self.is_box:
            return self.polygons
        if self.quad is not None:
            return [self.quad]
        return [] if self.box is None else [flat(_corners(self.box))]


def flat(points: Sequence[Point]) -> list[float]:
    return [value for point in points for value in point]


def box_around(points: Sequence[Point]) -> list[float]:
    """Tools keep a rectangle's corners in the order in which they were dragged."""
    across, down = zip(*points, strict=True)
    return [min(across), min(down), max(across), max(down)]


def rectangle(box: Sequence[float], degrees: float = 0, pivot: Point | None = None) -> Shape:
    """An xyxy box, turned clockwise about a point or else about its centre."""
    if not degrees % 360:
        return Shape(box)
    x, y = pivot or ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
    return Shape(quad=_turned([(across - x, down - y) for across, down in _corners(box)], degrees, (x, y)))


def centred_box(x: float, y: float, width: float, height: float) -> list[float]:
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def polygon(points: Sequence[Point]) -> Shape | None:
    """None for a point or a line."""
    return Shape(polygons=[flat(points)]) if len(points) > 2 else None


def ellipse(centre: Point, radii: Sequence[float], degrees: float = 0) -> Shape:
    angles = [math.tau * step / _ELLIPSE_POINTS for step in range(_ELLIPSE_POINTS)]
    offsets = [(radii[0] * math.cos(angle), radii[1] * math.sin(angle)) for angle in angles]
    return Shape(polygons=[_turned(offsets, degrees, centre)])


def png_pixels(encoded: str) -> Array:
    """Those that are drawn in a PNG in Base64."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as picture:
            check_patch_size(*picture.size)
            return np.asarray(picture.getchannel("A") if picture.mode == "RGBA" else picture.convert("L")) > 0
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"found a mask that is no readable PNG: {error}") from error


def united(shapes: Sequence[Shape]) -> Shape:
    """One object that was drawn in several pieces."""
    if len(shapes) == 1:
        return shapes[0]
    outlines = [outline for shape in shapes for outline in shape.outlines]
    patches = [shape.patch for shape in shapes if shape.patch is not None]
    return Shape(patch=_painted(patches, outlines)) if patches else Shape(polygons=outlines)


def check_patch_size(width: int, height: int) -> None:
    if width * height > MAX_PATCH_PIXELS:
        raise ValueError(f"found a mask of {width:,} x {height:,} pixels, past the limit of {MAX_PATCH_PIXELS:,}")


def _painted(patches: Sequence[Patch], outlines: Sequence[Sequence[float]]) -> Patch:
    from PIL import Image, ImageDraw

    rings = [np.reshape(outline, (-1, 2)) for outline in outlines]
    starts = [(patch.left, patch.top) for patch in patches]
    ends = [(patch.left + patch.pixels.shape[1] - 1, patch.top + patch.pixels.shape[0] - 1) for patch in patches]
    left, top, right, bottom = map(math.floor, box_around(np.vstack([starts, ends, *rings]).tolist()))
    check_patch_size(right - left + 1, bottom - top + 1)
    canvas = Image.new("1", (right - left + 1, bottom - top + 1))
    for ring in rings:
        ImageDraw.Draw(canvas).polygon((ring - (left, top)).ravel().tolist(), fill=1)
    for patch in patches:
        canvas.paste(1, (patch.left - left, patch.top - top), Image.fromarray(patch.pixels))
    return Patch(np.asarray(canvas), left, top)


def _corners(box: Sequence[float]) -> list[Point]:
    left, top, right, bottom = box
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _turned(offsets: Sequence[Point], degrees: float, pivot: Point) -> list[float]:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return flat([(pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos) for x, y in offsets])
