"""Masks as sorted bounds: pixels bounds[0]:bounds[1], bounds[2]:bounds[3], ... are set, counted down the columns."""

import math
from typing import NamedTuple

from detval.data.masks import MAX_PIXELS, PACKED, POLYGONS, Masks
from detval.geometry.overlap import overlap_ratio
from detval.geometry.raster import rasterise
from detval.runtime.arrays import Bools, Floats, Floats2D, Indices, Longs, Longs2D
from detval.runtime.jit import kernel, routine, step, unsigned
from detval.runtime.machine import byte_at
from detval.runtime.sorting import SortSpace

# Why run lengths cannot be decoded
BAD_CHARACTER, BAD_RUN, BAD_TOTAL = -1, -2, -3


class Canvas(NamedTuple):
    """Masks, with the image that each is drawn on."""

    masks: Masks
    image: Indices
    sizes: Longs2D  # image x (width, height)


class Expanded(NamedTuple):
    """Mask i has the bounds bounds[starts[i]:stops[i]]."""

    bounds: Longs
    starts: Longs
    stops: Longs
    area: Floats


@routine
def decode(canvas: Canvas, row: int, bounds: Longs, start: int, space: SortSpace) -> int:
    """Write one mask's bounds from bounds[start]. Returns where they stop, or a negative code for corrupt runs."""
    masks, width, height = canvas.masks, canvas.sizes[canvas.image[row], 0], canvas.sizes[canvas.image[row], 1]
    if masks.kind[row] == POLYGONS:
        return rasterise(masks.numbers, masks.parts[row], masks.parts[row + 1], width, height, bounds, start, space)
    is_packed = masks.kind[row] == PACKED
    stop, total = _unpack(masks, row, bounds, start) if is_packed else _add_up_runs(masks, row, bounds, start)
    return stop if stop < 0 else stop - (stop - start) % 2 if total == width * height else BAD_TOTAL


@step
def _unpack(masks: Masks, row: int, bounds: Longs, start: int) -> tuple[int, int]:
    """Each character holds five bits of a signed value, low bits first, and a sixth that says more follow."""
    text, offsets = masks.packed
    at, end, fill = offsets[row], offsets[row + 1], start
    position = last = before_last = digits = runs = 0
    while at < end:
        digit = byte_at(text, at) - 48
        at, digits, value, shift = at + 1, digits | digit, digit & 31, 5
        while digit & 32:
            if at == end or shift > 30:
                return BAD_CHARACTER, 0
            digit = byte_at(text, at) - 48
            at, digits, value, shift = at + 1, digits | digit, value | (digit & 31) << shift, shift + 5
        # From the fourth on, a run is stored as its difference from the one two places before.
        run = value - ((digit & 16) << (shift - 4)) + before_last
        before_last, last = last, run if fill > start else 0
        position, runs = position + run, runs | run
        bounds[unsigned(fill)] = position
        fill += 1
        while fill - start > 2 and at + 1 < end:  # Most values are one character, and are taken two at a time.
            digit, following = byte_at(text, at) - 48, byte_at(text, at + 1) - 48
            if (digit | following) & ~31:
                break
            before_last, last = before_last + (digit ^ 16) - 16, last + (following ^ 16) - 16
            bounds[unsigned(fill)], bounds[unsigned(fill + 1)] = position + before_last, position + before_last + last
            at, fill, position, runs = at + 2, fill + 2, position + before_last + last, runs | before_last | last
    return BAD_CHARACTER if digits & ~63 else BAD_RUN if runs & ~MAX_PIXELS else fill, position


@step
def _add_up_runs(masks: Masks, row: int, bounds: Longs, fill: int) -> tuple[int, int]:
    numbers, offsets = masks.numbers
    position = 0
    for at in range(offsets[masks.parts[row]], offsets[masks.parts[row + 1]]):
        if not 0 <= numbers[at] <= MAX_PIXELS or numbers[at] != math.floor(numbers[at]):
            return BAD_RUN, 0
        position += int(numbers[at])
        bounds[fill] = position
        fill += 1
    return fill, position


@step
def _area(bounds: Longs, start: int, stop: int) -> int:
    area = 0
    for i in range(start, stop, 2):
        area += bounds[unsigned(i + 1)] - bounds[unsigned(i)]
    return area


@kernel
def measure(
    canvas: Canvas, rows: Indices, bounds: Longs, space: SortSpace, area: Floats, boxes: Floats2D
) -> tuple[int, int]:
    """Fill these rows' areas and tight xyxy boxes. Returns the first corrupt row and its code, or -1 and 0."""
    for row in rows:
        stop = decode(canvas, row, bounds, 0, space)
        if stop < 0:
            return row, stop
        area[row] = _enclose(bounds, stop, canvas.sizes[canvas.image[row], 1], boxes, row)
    return -1, 0


@step
def _enclose(bounds: Longs, stop: int, height: int, boxes: Floats2D, row: int) -> int:
    """Returns the area."""
    left, top, right, bottom = MAX_PIXELS, height, 0, 0
    area, column = 0, -2 * height  # The position at which the last run's column begins.
    for i in range(stop // 2):
        begin, end = bounds[unsigned(2 * i)], bounds[unsigned(2 * i + 1)]
        if begin < end:
            column += height
            if unsigned(begin - column) >= unsigned(height):  # It is mostly in the next, which needs no division.
                column, left = begin - begin % height, min(left, begin)
            area, right = area + end - begin, end
            top, bottom = min(top, begin - column), max(bottom, end - column)
    if bottom > height:  # A run goes on into the next column.
        top, bottom = 0, height
    boxes[row, 0], boxes[row, 1] = (left // height, top) if right else (0, 0)
    boxes[row, 2], boxes[row, 3] = (right + height - 1) // height, bottom
    return area


@kernel
def expand(canvas: Canvas, rows: Indices, space: SortSpace, out: Expanded) -> None:
    """Decode masks that are known to be sound, each from its place in out.starts."""
    for i in range(len(rows)):
        out.stops[i] = decode(canvas, rows[i], out.bounds, out.starts[i], space)
        out.area[i] = _area(out.bounds, out.starts[i], out.stops[i])


@kernel
def mask_overlaps(
    detections: Canvas,
    area: Floats,
    rows: Indices,
    objects: Expanded,
    slots: Indices,
    is_region: Bools,
    floor: float,
    bounds: Longs,
    space: SortSpace,
    out: Floats,
) -> None:
    """For each pair of detections[rows[i]] and objects[slots[i]]. A detection is decoded only if it might pass."""
    decoded, stop = -1, 0
    for i in range(len(rows)):
        row, slot = rows[i], slots[i]
        out[i] = 0.0
        if overlap_ratio(min(area[row], objects.area[slot]), area[row], objects.area[slot], is_region[i]) >= floor:
            if row != decoded:
                decoded, stop = row, decode(detections, row, bounds, 0, space)
            shared = _shared_pixels(bounds, stop, objects.bounds, objects.starts[slot], objects.stops[slot])
            out[i] = overlap_ratio(float(shared), area[row], objects.area[slot], is_region[i])


@step
def _shared_pixels(bounds: Longs, stop: int, others: Longs, other: int, other_stop: int) -> int:
    """A run is passed once it ends before the other mask's next begins. For like masks that is both at each step."""
    shared = at = 0
    while at < stop and other < other_stop:
        end, other_end = bounds[unsigned(at + 1)], others[unsigned(other + 1)]
        shared += max(min(end, other_end) - max(bounds[unsigned(at)], others[unsigned(other)]), 0)
        if at + 2 < stop and bounds[unsigned(at + 2)] < other_end:
            at += 2
        elif other + 2 < other_stop and others[unsigned(other + 2)] < end:
            other += 2
        else:
            at, other = at + 2, other + 2
    return shared
