"""Paints masks onto a bitmap of another size, with polygons filled as OpenCV fills them: outline included."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detval.data.masks import POLYGONS, Masks
from detval.geometry.masks import most_bounds
from detval.geometry.runs import Canvas, decode
from detval.runtime.arrays import Bytes2D, Floats, Longs, Longs2D
from detval.runtime.jit import routine, step, unsigned
from detval.runtime.sorting import SortSpace, sort_space

Patch = tuple[int, int, int, int]  # left, top, right, bottom


class Spread(NamedTuple):
    """For each column and each row of a mask: the first of the bitmap's that it sets, and one past the last."""

    columns: Longs2D
    rows: Longs2D


class Brush(NamedTuple):
    """The masks of one image, and room to decode them. A bitmap is indexed by x and then y."""

    canvas: Canvas
    spread: Spread
    bounds: Longs
    space: SortSpace

    @staticmethod
    def of(masks: Masks, size: Sequence[int], spread: Spread) -> "Brush":
        """The polygons' corners are whole numbers, which stand for the middles of pixels."""
        is_polygon = np.repeat(masks.kind == POLYGONS, np.diff(masks.numbers.offsets[masks.parts]))
        masks = masks._replace(numbers=masks.numbers._replace(values=masks.numbers.values + 0.5 * is_polygon))
        canvas = Canvas(masks, np.zeros(len(masks.kind), np.int32), np.array([size], np.int64))
        room = int(most_bounds(canvas).max(initial=0)) + 1
        return Brush(canvas, spread, np.empty(room, np.int64), sort_space(room))


@routine
def paint(brush: Brush, row: int, bitmap: Bytes2D) -> Patch:
    """Returns the part of the bitmap that it touched."""
    masks, bounds, height = brush.canvas.masks, brush.bounds, brush.canvas.sizes[0, 1]
    patch = (bitmap.shape[0], bitmap.shape[1], 0, 0)
    for i in range(0, decode(brush.canvas, row, bounds, 0, brush.space), 2):
        position = bounds[i]
        while position < bounds[i + 1]:
            x, y = divmod(position, height)
            length = min(bounds[i + 1] - position, height - y)
            patch = _paint_run(brush.spread, x, y, y + length, bitmap, patch)
            position += length
    points, offsets = masks.numbers
    for ring in range(masks.parts[row], masks.parts[row + 1] if masks.kind[row] == POLYGONS else 0):
        for at in range(offsets[ring], offsets[ring + 1], 2):
            before = at - 2 if at > offsets[ring] else offsets[ring + 1] - 2
            patch = _paint_edge(brush.spread, points, before, at, bitmap, patch)
    return patch


@step
def _paint_edge(spread: Spread, points: Floats, start: int, end: int, bitmap: Bytes2D, patch: Patch) -> Patch:
    """Bresenham's line, from its left end. Only the steps that may lie in the image are taken."""
    if points[end] < points[start]:
        start, end = end, start
    x, y = int(points[start] - 0.5), int(points[start + 1] - 0.5)
    dx, dy = int(points[end] - points[start]), int(points[end + 1] - points[start + 1])
    down = 1 if dy >= 0 else -1
    steps = max(dx, abs(dy), 1)
    width, height = len(spread.columns), len(spread.rows)
    first = -x
    if abs(dy) > dx:
        first = -y if dy > 0 else y - height
    for i in range(max(first, 0), min(first + max(width, height), steps) + 1):
        column = x + (2 * i * dx + steps - 1) // (2 * steps)
        line = y + down * ((2 * i * abs(dy) + steps - 1) // (2 * steps))
        if 0 <= column < width and 0 <= line < height:
            patch = _paint_run(spread, column, line, line + 1, bitmap, patch)
    return patch


@step
def _paint_run(spread: Spread, column: int, start: int, stop: int, bitmap: Bytes2D, patch: Patch) -> Patch:
    left, right = spread.columns[column, 0], spread.columns[column, 1]
    top, bottom = spread.rows[start, 0], spread.rows[stop - 1, 1]
    for x in range(left, right):
        for y in range(top, bottom):
            bitmap[unsigned(x), unsigned(y)] = 1
    return min(patch[0], left), min(patch[1], top), max(patch[2], right), max(patch[3], bottom)
