"""Objects and detections as SVG paths over a photo, in the geometry that was scored."""

import numpy as np

from detval.data.boxes import as_corners, rectangles
from detval.data.dataset import Detections, GroundTruth
from detval.geometry.base import Extents
from detval.geometry.iou_types import IOU_TYPES
from detval.reporting.pictures import Photo
from detval.runtime.arrays import Array, Floats


def corner_boxes(extents: Extents, rows: Array) -> Floats:
    return as_corners(extents.boxes[rows], extents.corners)


def on_photo(points: Floats, photo: Photo) -> Floats:
    """As N x 2, and bounded so that wild coordinates cannot fill a page with digits."""
    return np.clip((np.reshape(points, (-1, 2)) - photo.origin) * photo.scale, -1e5, 1e5)


def path_of(side: GroundTruth | Detections, extents: Extents, row: int, iou_type: str, photo: Photo) -> str:
    """The path data of one row of a side."""
    rows = np.array([row])
    rings = list(rectangles(corner_boxes(extents, rows), True))
    scored = IOU_TYPES[iou_type].forms[:1]
    if scored == ("quads",):
        from detval.geometry.oriented import corners_of

        rings = list(corners_of(side.take(rows)))
    elif scored == ("masks",):
        rings = _region_rings(side.take(rows), 0.6 / photo.scale.max()) or rings
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in on_photo(ring, photo)) + "Z" for ring in rings)


def dots_of(side: GroundTruth | Detections, row: int, iou_type: str, photo: Photo) -> str:
    """Keypoints, as lines of no length whose round ends make dots."""
    if not IOU_TYPES[iou_type].has_keypoints or side.shapes.keypoints is None:
        return ""
    points = side.shapes.keypoints.row(row).reshape(-1, 3)
    # A detection's third number is a confidence, and all its points are scored.
    points = points[points[:, 2] > 0] if isinstance(side, GroundTruth) else points
    return "".join(f"M{x:.1f},{y:.1f}h0" for x, y in on_photo(points[:, :2], photo))


def _region_rings(side: GroundTruth | Detections, tolerance: float) -> list[Floats]:
    """The longest outlines of one mask, without detail that the photo is too small to show."""
    import shapely

    from detval.geometry.polygons import regions_of

    parts = shapely.get_parts(shapely.simplify(regions_of(side, 1), tolerance, preserve_topology=False))
    rings = sorted(shapely.get_rings(parts), key=lambda ring: -ring.length)[:30]
    return [shapely.get_coordinates(ring) for ring in rings]
