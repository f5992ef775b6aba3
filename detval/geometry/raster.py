"""Polygons to mask bounds, pixel for pixel as pycocotools draws them.

It walks each edge on a grid five times finer, and toggles the mask wherever the walk passes the middle of a pixel
column. Here those crossings are computed directly, so the cost follows the columns crossed and not the walk.
"""

from detval.runtime.arrays import Floats, Longs
from detval.runtime.jit import kernel, routine, signed, step, unsigned
from detval.runtime.ragged import RaggedFloats
from detval.runtime.sorting import SortSpace, sort_keys

MAX_COORDINATE = 1e8  # Five times this fits pycocotools' int.
_FINE = 5
_FINE_WORD = unsigned(_FINE)  # Unsigned division is the quicker.
_FEW_TOGGLES = 16  # In one column.


@step
def rasterise(
    rings: RaggedFloats, first: int, last: int, width: int, height: int, bounds: Longs, start: int, space: SortSpace
) -> int:
    """Write the bounds of the union of rings first:last from bounds[start]. Returns where they stop."""
    stop = start
    for ring in range(first, last):
        stop = _trace(rings.values, rings.offsets[ring], rings.offsets[ring + 1], width, height, bounds, stop, space)
    return _unite(bounds, start, stop, space) if last - first > 1 else stop


@step
def _unite(bounds: Longs, start: int, stop: int, space: SortSpace) -> int:
    """Merge several masks' bounds, which lie one after another."""
    for i in range(stop - start):
        space.keys[i], space.items[i] = bounds[start + i], 1 - 2 * (i % 2)
    sort_keys(space, stop - start)
    depth, fill = 0, start
    for i in range(stop - start):
        if depth == 0 or depth + space.items[i] == 0:
            bounds[fill] = space.keys[i]
            fill += 1
        depth += space.items[i]
    return fill


@step
def _on_grid(coordinate: float) -> int:
    return int(_FINE * coordinate + 0.5)


@step
def _columns_crossed(x: int, other_x: int, width: int) -> tuple[int, int]:
    """Column c is crossed by a step between 5c + 2 and 5c + 3 on the fine grid."""
    return max((min(x, other_x) + 2) // _FINE, 0), min((max(x, other_x) + 2) // _FINE, width)


@step
def _trace(
    points: Floats, start: int, stop: int, width: int, height: int, bounds: Longs, fill: int, space: SortSpace
) -> int:
    """Write one ring's toggles in order from bounds[fill]. Each goes straight to its column's place."""
    places = space.spare_keys
    left, right = _place_columns(points, start, stop, width, fill, places)
    for at in range(start, stop, 2):
        x, y, end_x, end_y = _edge(points, at, start, stop)
        first, last = _columns_crossed(x, end_x, width)
        is_level = abs(end_x - x) >= abs(end_y - y)
        if x > end_x if is_level else y > end_y:  # The walk is measured from the end that is lower on its axis.
            x, y, end_x, end_y = end_x, end_y, x, y
        slope = (end_y - y) / (end_x - x) if is_level else (end_x - x) / (end_y - y)
        for column in range(first, last):
            before = _FINE * column + 2
            if is_level:
                fine_y = int(y + slope * (before - x + (slope < 0)) + 0.5)
            else:
                fine_y = y + _last_step_before(x, slope, before)
            place = places[unsigned(column - left)]
            bounds[unsigned(place)] = column * height + min(signed(unsigned(max(fine_y + 2, 0)) // _FINE_WORD), height)
            places[unsigned(column - left)] = place + 1
    return _sort_columns(bounds, fill, places, right - left, space)


@step
def _edge(points: Floats, at: int, start: int, stop: int) -> tuple[int, int, int, int]:
    """From the point at `at` to the next in the ring points[start:stop]."""
    following = at + 2 if at + 2 < stop else start
    return _on_grid(points[at]), _on_grid(points[at + 1]), _on_grid(points[following]), _on_grid(points[following + 1])


@step
def _place_columns(points: Floats, start: int, stop: int, width: int, fill: int, places: Longs) -> tuple[int, int]:
    """The range of columns that a ring crosses. For each, `places` receives where its toggles will start."""
    low = high = _on_grid(points[start]) if start < stop else 0
    for at in range(start, stop, 2):
        low, high = min(low, _on_grid(points[at])), max(high, _on_grid(points[at]))
    left, right = _columns_crossed(low, high, width)
    for column in range(right - left + 1):
        places[column] = 0
    for at in range(start, stop, 2):
        x, _, end_x, _ = _edge(points, at, start, stop)
        first, last = _columns_crossed(x, end_x, width)
        if first < last:
            places[unsigned(first - left)] += 1
            places[unsigned(last - left)] -= 1
    edges = 0
    for column in range(right - left):
        edges += places[column]
        places[column], fill = fill, fill + edges
    return left, right


@step
def _sort_columns(bounds: Longs, start: int, stops: Longs, columns: int, space: SortSpace) -> int:
    """Returns where the last column stops."""
    first = start
    for column in range(columns):
        stop = stops[column]
        if stop - start == 2:
            _put_in_order(bounds, start)
        elif stop - start > _FEW_TOGGLES:
            return _sort_all(bounds, first, stops[columns - 1], space)
        else:
            for last in range(stop - 1, start, -1):  # Bubbles, which need no branch that the values decide.
                for at in range(start, last):
                    _put_in_order(bounds, at)
        start = stop
    return start


@step
def _put_in_order(bounds: Longs, at: int) -> None:
    first, second = bounds[unsigned(at)], bounds[unsigned(at + 1)]
    bounds[unsigned(at)], bounds[unsigned(at + 1)] = min(first, second), max(first, second)


@routine
def _sort_all(bounds: Longs, start: int, stop: int, space: SortSpace) -> int:
    for i in range(stop - start):
        space.keys[i] = bounds[start + i]
    sort_keys(space, stop - start)
    for i in range(stop - start):
        bounds[start + i] = space.keys[i]
    return stop


@step
def _last_step_before(x: int, slope: float, before: int) -> int:
    """On a steep edge, the last step at which the walk has not yet gone between `before` and `before` + 1."""
    steps = int((before + 0.5 - x) * (1 / slope)) + 1
    while (int(x + slope * steps + 0.5) > before) != (slope > 0):  # Rounding may put the estimate a step out.
        steps += 1
    while (int(x + slope * steps + 0.5) > before) == (slope > 0):
        steps -= 1
    return steps


@kernel
def count_crossings(rings: RaggedFloats, width: Longs, crossings: Longs) -> None:
    """For each ring, the room that tracing it needs in an image of width[ring]."""
    points, offsets = rings
    for ring in range(len(crossings)):
        count = 0
        for at in range(offsets[ring], offsets[ring + 1] if width[ring] else 0, 2):
            x, _, end_x, _ = _edge(points, at, offsets[ring], offsets[ring + 1])
            first, last = _columns_crossed(x, end_x, width[ring])
            count += max(last - first, 0)
        crossings[ring] = count
