"""Limits on tangled outlines. Exact overlap costs time and memory for each pair of edges that cross or nearly do."""

from collections.abc import Iterator

import numpy as np
import shapely

from detval.errors import InputError
from detval.runtime.arrays import Array, Floats
from detval.runtime.interface import advice

MAX_CROSSINGS = 100_000  # Between two shapes, or the rings of one.
MAX_SELF_CROSSINGS = 1_000  # Of one ring, whose repair costs far more for each.
MAX_NEAR_PAIRS = 10_000_000  # Of edges whose boxes meet.
_MOST_IN_A_QUERY = 1 << 21
_PAIRS_AT_ONCE = 1 << 15


def require_untangled(shapes: Array, others: Array | None, most: int, where: str) -> None:
    """Refuse polygons whose edges cross those of `others`, or else each other, more than `most` times."""
    edges = _edges(shapes)
    other_edges, copies = (edges, 2) if others is None else (_edges(others), 1)
    near = crossings = 0
    for own, other in _near_pairs(edges, other_edges):
        first, second = edges[own], other_edges[other]
        near += len(own)
        crossings += int(np.count_nonzero(_is_straddled(first, second) & _is_straddled(second, first)))
        if crossings > copies * most:
            raise _refusal(where, f"cross more than {most:,} times")
        if near > MAX_NEAR_PAIRS:
            raise _refusal(where, f"lie side by side in more than {MAX_NEAR_PAIRS:,} pairs")


def _near_pairs(edges: Floats, others: Floats) -> Iterator[Array]:
    """Batches of the rows of edges and other edges whose boxes meet. No query can find more than memory holds."""
    lines = np.asarray(shapely.linestrings(edges))
    tree = shapely.STRtree(lines if others is edges else np.asarray(shapely.linestrings(others)))
    size, batch, count = max(_MOST_IN_A_QUERY // max(len(others), 1), 1), [], 0
    for start in range(0, len(lines), size):
        pairs = tree.query(lines[start : start + size])
        pairs[0] += start
        batch.append(pairs)
        count += pairs.shape[1]
        if count >= _PAIRS_AT_ONCE or start + size >= len(lines):
            yield np.hstack(batch)
            batch, count = [], 0


def _refusal(where: str, what: str) -> InputError:
    remedy = advice("simplify the outline", "compare pixels with {iou_type=segm}")
    return InputError(f"{where}: found edges that {what}, the limit for exact polygons{remedy}")


def _edges(polygons: Array) -> Floats:
    """Edge x end x (x, y)."""
    points, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(polygons)), return_index=True)
    return np.stack([points[:-1], points[1:]], axis=1)[ring[:-1] == ring[1:]]


def _is_straddled(edges: Floats, others: Floats) -> Array:
    """Whether the ends of each other edge lie on opposite sides of an edge's line."""
    along, to_ends = edges[:, 1:] - edges[:, :1], others - edges[:, :1]
    sides = along[..., 0] * to_ends[..., 1] - along[..., 1] * to_ends[..., 0]
    return sides[:, 0] * sides[:, 1] < 0
