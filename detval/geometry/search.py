"""Finds the pairs of a detection and an object, of one image and class, whose boxes overlap enough.

The objects of a cell are packed into tiles of neighbours, so a detection meets about the square root of them.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from detval.geometry.base import Candidates, Extents, Geometry
from detval.geometry.crowding import PairCounter
from detval.geometry.overlap import Box, box_area, box_corners, overlap_ratio, shared_area
from detval.runtime.arrays import Bools, Floats, Floats2D, Indices, Indices2D, Longs
from detval.runtime.jit import kernel, routine, step, unsigned
from detval.runtime.sorting import Groups, SortSpace, sort_into, sort_space

_ONE_TILE = 16  # A cell up to this size is not divided.
_MOST_SCREENED = 48  # In an image with more objects, the tiles are quicker than trying them all.
_SCREENED_AT_ONCE = 264  # Not a power of two, whose rows would compete for the same cache lines.
_SLACK = 0.999  # Covers the rounding between a bound and the exact overlap.
_SMALLEST = math.ulp(0.0)
_PAIRS_AT_ONCE = 1 << 16
_NO_AREAS = np.empty(0)


class Side(NamedTuple):
    """The detections or objects of a run of images."""

    by_image: Groups
    label: Indices

    def part(self, first: int, last: int) -> "Side":
        return Side(self.by_image.part(first, last), self.label)


class Pairs(NamedTuple):
    """Those of one detection are adjacent, and detections keep the order in which they were given."""

    detection: Indices
    place: Indices  # The object is objects.by_image.rows[place].
    overlap: Floats


class _Tiles(NamedTuple):
    place: Indices  # for each member
    members: Floats2D  # member x (left, top, right, bottom, area)
    is_region: Bools  # for each member
    offsets: Indices  # of each tile's members
    bounds: Floats2D  # tile x (left, top, right, bottom)
    label: Indices  # of each tile
    of_image: Indices  # offsets of each image's tiles


class _Query(NamedTuple):
    boxes: Floats2D
    corners: bool
    area: Floats  # Empty where the boxes are the shapes. Otherwise the pairs' overlaps are upper bounds.
    pixel: float
    floor: float  # Every pair qualifies if it is not positive.


class _Room(NamedTuple):
    cell_tiles: Indices2D  # class x (first tile, one past the last) in the current image; zeros at first
    found: Floats2D  # (left, top, right, bottom, area, label) x the detections being screened
    has_hope: Longs
    hopeful: Indices
    nearby: Indices  # longer than any image has objects


def find_pairs(
    geometry: Geometry, detections: Side, objects: Side, is_region: Bools, class_count: int, pixel: float, floor: float
) -> Iterator[Pairs]:
    """Yield, in batches, all pairs with an overlap of `floor` or more, and perhaps others. Each batch is valid
    until the next is asked for. `is_region` is for each object."""
    geometry = geometry.for_search(floor)
    tiles, largest = _build_tiles(geometry.objects, objects, is_region, pixel)
    boxes, corners, _, area = geometry.detections
    if geometry.refine is None:
        query = _Query(boxes, corners, _NO_AREAS, pixel, floor)
    else:
        query = _Query(boxes, corners, _NO_AREAS if area is None else area, pixel, floor * _SLACK)
    position, stop = (int(offset) for offset in detections.by_image.offsets[[0, -1]])
    room = largest + min(_PAIRS_AT_ONCE, 4 * (stop - position))
    found = Pairs(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
    scratch = _Room(
        np.zeros((class_count, 2), np.int32),
        np.empty((6, _SCREENED_AT_ONCE)),
        np.empty(_SCREENED_AT_ONCE, np.int64),
        np.empty(_SCREENED_AT_ONCE, np.int32),
        np.empty(largest + 1, np.int32),
    )
    counter = None if geometry.limit is None else PairCounter(geometry.limit, objects.by_image.offsets)
    while position < stop:
        position, count = _search(detections, query, tiles, position, scratch, found)
        pairs = Pairs(found.detection[:count], found.place[:count], found.overlap[:count])
        if counter is not None:
            counter.add(pairs.detection, pairs.place)
        if geometry.refine is not None:
            rows = objects.by_image.rows[pairs.place]
            pairs = pairs._replace(overlap=geometry.refine(Candidates(pairs.detection, rows, is_region[rows], floor)))
        yield pairs


def _build_tiles(extents: Extents, objects: Side, is_region: Bools, pixel: float) -> tuple[_Tiles, int]:
    """The tiles, and the most objects in one image."""
    offsets = objects.by_image.offsets
    count, largest = int(offsets[-1] - offsets[0]), objects.by_image.largest
    tiles = _Tiles(
        np.empty(count, np.int32),
        np.empty((count, 5)),
        np.empty(count, np.bool_),
        np.zeros(count + 1, np.int32),
        np.empty((count, 4)),
        np.empty(count, np.int32),
        np.zeros(len(offsets), np.int32),
    )
    _fill_tiles(objects, extents.boxes, extents.corners, pixel, is_region, sort_space(largest), tiles)
    return tiles, largest


@kernel
def _fill_tiles(
    objects: Side, boxes: Floats2D, corners: bool, pixel: float, is_region: Bools, space: SortSpace, tiles: _Tiles
) -> None:
    rows, offsets = objects.by_image
    tile = 0
    for image in range(len(offsets) - 1):
        start, stop = offsets[image] - offsets[0], offsets[image + 1] - offsets[0]
        for i in range(stop - start):
            space.keys[i], space.items[i] = objects.label[rows[offsets[image] + i]], offsets[image] + i
        sort_into(tiles.place, start, stop, space)
        while start < stop:
            label, end = objects.label[rows[tiles.place[start]]], start + 1
            while end < stop and objects.label[rows[tiles.place[end]]] == label:
                end += 1
            size = _pack_cell(tiles.place, start, end, rows, boxes, space)
            for first in range(start, end, size):
                tiles.label[tile], tiles.offsets[tile + 1] = label, min(first + size, end)
                _describe_tile(tiles, tile, rows, boxes, corners, pixel, is_region)
                tile += 1
            start = end
        tiles.of_image[image + 1] = tile


@step
def _pack_cell(place: Indices, start: int, stop: int, rows: Indices, boxes: Floats2D, space: SortSpace) -> int:
    """Cut a cell into upright strips and sort each from the top down. Returns the size of its tiles."""
    count = stop - start
    if count <= _ONE_TILE:
        return count
    size = int(math.sqrt(count)) + 1
    strip = count
    for axis in range(2):
        for first in range(start, stop, strip):
            last = min(first + strip, stop)
            for i in range(first, last):
                # Any order is correct, so a rough key will do. Fractions of an image keep 20 bits.
                space.keys[i - first] = int(max(min(boxes[rows[place[i]], axis], 1e12), -1e12) * 1e6)
                space.items[i - first] = place[i]
            sort_into(place, first, last, space)
        strip = size * (int(math.sqrt(size)) + 1)
    return size


@step
def _describe_tile(
    tiles: _Tiles, tile: int, rows: Indices, boxes: Floats2D, corners: bool, pixel: float, is_region: Bools
) -> None:
    members, bounds = tiles.members, tiles.bounds
    bounds[tile, 0] = bounds[tile, 1] = np.inf
    bounds[tile, 2] = bounds[tile, 3] = -np.inf
    for i in range(tiles.offsets[tile], tiles.offsets[tile + 1]):
        row = rows[tiles.place[i]]
        members[i, 0], members[i, 1], members[i, 2], members[i, 3] = box_corners(boxes, row, corners)
        members[i, 4], tiles.is_region[i] = box_area(boxes, row, corners, pixel), is_region[row]
        for axis in range(2):
            bounds[tile, axis] = min(bounds[tile, axis], members[i, axis])
            bounds[tile, axis + 2] = max(bounds[tile, axis + 2], members[i, axis + 2])


@kernel
def _search(
    detections: Side, query: _Query, tiles: _Tiles, position: int, room: _Room, found: Pairs
) -> tuple[int, int]:
    """Go on from detections.by_image.rows[position] while `found` has room. Returns the new position and the count."""
    rows, offsets = detections.by_image
    cell_tiles, count = room.cell_tiles, 0
    for image in range(len(offsets) - 1):
        if offsets[image + 1] > position:
            _index_cells(tiles, image, cell_tiles)
        while position < offsets[image + 1]:
            stop = min(position + len(room.hopeful), offsets[image + 1])
            for i in range(_screen(detections, query, tiles, image, position, stop, room)):
                if count + len(room.nearby) - 1 > len(found.place):
                    return room.hopeful[i], _measure_pairs(query, tiles, found, count)
                row = unsigned(rows[unsigned(room.hopeful[i])])
                label = unsigned(detections.label[row])
                count = _search_cell(
                    row, query, tiles, cell_tiles[label, 0], cell_tiles[label, 1], room.nearby, found, count
                )
            position = stop
    return position, _measure_pairs(query, tiles, found, count)


@step
def _index_cells(tiles: _Tiles, image: int, cell_tiles: Indices2D) -> None:
    for tile in range(tiles.of_image[image + 1] - 1, tiles.of_image[image] - 1, -1):
        cell_tiles[tiles.label[tile], 0] = tile
    for tile in range(tiles.of_image[image], tiles.of_image[image + 1]):
        cell_tiles[tiles.label[tile], 1] = tile + 1


@step
def _screen(detections: Side, query: _Query, tiles: _Tiles, image: int, start: int, stop: int, room: _Room) -> int:
    """List the positions whose detections might have a pair. Most have none, and no branch could foresee which."""
    rows, found, has_hope = detections.by_image.rows, room.found, room.has_hope
    first, last = tiles.offsets[tiles.of_image[image]], tiles.offsets[tiles.of_image[image + 1]]
    is_crowded = last - first > _MOST_SCREENED
    for i in range(stop - start):
        row = unsigned(rows[unsigned(start + i)])
        found[0, i], found[1, i], found[2, i], found[3, i] = box_corners(query.boxes, row, query.corners)
        found[4, i], found[5, i] = _area(query, row), detections.label[row]
        # A cell's tiles may be left from an earlier image.
        has_hope[i] = is_crowded and room.cell_tiles[detections.label[row], 1] > tiles.of_image[image]
    for tile in range(tiles.of_image[image], tiles.of_image[image + (not is_crowded)]):
        for member in range(tiles.offsets[tile], tiles.offsets[tile + 1]):
            _screen_against(tiles, member, tiles.label[tile], query, found, stop - start, has_hope)
    count = 0
    for i in range(stop - start):
        room.hopeful[unsigned(count)] = start + i
        count += has_hope[i]
    return count


@step
def _screen_against(
    tiles: _Tiles, member: int, label: int, query: _Query, found: Floats2D, count: int, has_hope: Longs
) -> None:
    """One object against many detections, in a loop that is vectorised and has no division."""
    members, pixel, box = tiles.members, query.pixel, _box_at(tiles.members, member)
    is_share = tiles.is_region[member] or len(query.area) > 0
    # shared / (a + b - shared) >= floor is shared >= floor / (1 + floor) * (a + b).
    share = _SLACK * query.floor / (1 if is_share else 1 + query.floor)
    area = 0.0 if is_share else members[member, 4]
    for i in range(count):
        shared = shared_area((found[0, i], found[1, i], found[2, i], found[3, i]), box, pixel)
        has_hope[i] |= (found[5, i] == label) & (shared >= share * (found[4, i] + area))


@step
def _box_at(table: Floats2D, row: int) -> Box:
    return table[row, 0], table[row, 1], table[row, 2], table[row, 3]


@step
def _area(query: _Query, row: int) -> float:
    return query.area[row] if len(query.area) else box_area(query.boxes, row, query.corners, query.pixel)


@step
def _search_cell(
    row: int, query: _Query, tiles: _Tiles, first: int, last: int, nearby: Indices, found: Pairs, count: int
) -> int:
    """Add the members that may pair with a detection. Each is written, and then kept or not without a branch."""
    members, bounds, pixel = tiles.members, tiles.bounds, query.pixel
    box = box_corners(query.boxes, row, query.corners)
    # No union is smaller than the detection, so a pair must share this much. That needs no division.
    least = max(_SLACK * query.floor * _area(query, row), _SMALLEST) if query.floor > 0 else -np.inf
    near = 0
    for tile in range(unsigned(first), unsigned(last)):
        nearby[unsigned(near)] = tile
        near += shared_area(box, _box_at(bounds, tile), pixel) >= least
    for i in range(near):
        for member in range(unsigned(tiles.offsets[nearby[i]]), unsigned(tiles.offsets[nearby[i] + 1])):
            found.detection[unsigned(count)], found.place[unsigned(count)] = row, member
            count += shared_area(box, _box_at(members, member), pixel) >= least
    return count


@routine
def _measure_pairs(query: _Query, tiles: _Tiles, found: Pairs, count: int) -> int:
    """Keep the candidates that reach the floor, and turn their members into places. Returns how many are left."""
    members, kept = tiles.members, 0
    for i in range(count):
        row, member = unsigned(found.detection[i]), unsigned(found.place[i])
        shared = shared_area(box_corners(query.boxes, row, query.corners), _box_at(members, member), query.pixel)
        is_share = (len(query.area) > 0) | tiles.is_region[member]
        overlap, slot = overlap_ratio(shared, _area(query, row), members[member, 4], is_share), unsigned(kept)
        found.detection[slot], found.place[slot], found.overlap[slot] = row, tiles.place[member], overlap
        kept += overlap >= query.floor
    return kept
