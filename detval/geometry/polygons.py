"""The `polygon` geometry: exact areas of any polygons, through shapely."""

from dataclasses import dataclass

import numpy as np
import shapely

from detval.data.dataset import Detections, GroundTruth
from detval.data.masks import ABSENT, POLYGONS, Masks
from detval.geometry.base import Candidates, Extents, Geometry, OverlapRules, stated_or
from detval.geometry.masks import MaskSet, mask_sizes
from detval.geometry.oriented import corners_of
from detval.geometry.outlines import polygon_boxes, require_masks
from detval.geometry.overlap import overlap_ratios
from detval.geometry.tangles import MAX_CROSSINGS, MAX_SELF_CROSSINGS, require_untangled
from detval.io.origin import Origin
from detval.runtime.arrays import Array, Bools, Floats, Longs
from detval.runtime.ragged import Ragged, offsets_of


def _repaired(polygons: Array) -> Array:
    """An outline that crosses itself stands for the regions that it encloses."""
    for row in np.flatnonzero(~shapely.is_valid(polygons)):
        pieces = shapely.get_parts(shapely.get_parts(shapely.make_valid(polygons[row])))
        polygons[row] = shapely.union_all(pieces[shapely.area(pieces) > 0])
    return polygons


def quad_polygons(corners: Floats) -> Array:
    return _repaired(np.asarray(shapely.polygons(corners.reshape(-1, 4, 2))))


def quad_areas(corners: Floats) -> Floats:
    return shapely.area(quad_polygons(corners))


def polygon_overlaps(found: Array, drawn: Array, is_region: Bools, floor: float) -> Floats:
    """For each pair of shapely geometries. Those whose areas alone put them below the floor get 0."""
    found_area, drawn_area = shapely.area(found), shapely.area(drawn)
    most = np.minimum(found_area, drawn_area)
    rows = np.flatnonzero((overlap_ratios(most, found_area, drawn_area, is_region) >= floor) & (most > 0))
    shared = np.zeros(len(found))
    shared[rows] = shapely.area(shapely.intersection(found[rows], drawn[rows]))
    return overlap_ratios(np.minimum(shared, most), found_area, drawn_area, is_region)


@dataclass
class _PolygonOverlaps:
    objects: Array
    detections: Array
    origin: Origin  # of the detections

    def __call__(self, candidates: Candidates) -> Floats:
        found, drawn = self.detections[candidates.detection], self.objects[candidates.object]
        most_crossings = shapely.get_num_coordinates(found).astype(np.int64) * shapely.get_num_coordinates(drawn)
        for pair in np.flatnonzero(most_crossings > MAX_CROSSINGS).tolist():
            where = f"{self.origin.at(candidates.detection[pair])}: its segmentation and an object's"
            require_untangled(found[pair], drawn[pair], MAX_CROSSINGS, where)
        return polygon_overlaps(found, drawn, candidates.is_region, candidates.floor)


def polygon_geometry(truth: GroundTruth, detections: Detections, rules: OverlapRules, threads: int) -> Geometry:
    objects, found = regions_of(truth, threads), regions_of(detections, threads)
    overlaps = _PolygonOverlaps(objects, found, detections.origin)
    return Geometry(_extents(objects, truth), _extents(found, detections), overlaps)


def _extents(regions: Array, side: GroundTruth | Detections) -> Extents:
    area = shapely.area(regions)
    return Extents(np.nan_to_num(shapely.bounds(regions)).reshape(-1, 4), True, stated_or(side.area, area), area)


def regions_of(side: GroundTruth | Detections, threads: int) -> Array:
    """Each row's mask, or else its oriented or upright box."""
    regions, masks = np.empty(len(side), object), side.shapes.masks
    kind = np.full(len(side), ABSENT) if masks is None else masks.kind
    if len(rows := np.flatnonzero(kind == ABSENT)):
        regions[rows] = quad_polygons(corners_of(side.take(rows)))
    for rows in map(np.flatnonzero, (kind == POLYGONS, kind > POLYGONS)):
        if masks is not None and len(rows):
            origin = side.origin.take(rows)
            chosen = require_masks(masks.take(rows), len(rows), origin)
            if chosen.kind[0] == POLYGONS:
                polygon_boxes(chosen, origin)
                regions[rows] = _united_rings(chosen, origin)
            else:
                image = side.image[rows]
                pixels = MaskSet(chosen, image, mask_sizes(side.images, (chosen, image)), side.images, origin)
                regions[rows] = _pixel_regions(pixels, threads)
    return regions


def _united_rings(masks: Masks, origin: Origin) -> Array:
    has_area = masks.numbers.lengths >= 6
    rings = masks.numbers.take(np.flatnonzero(has_area))
    of_point = np.repeat(np.arange(has_area.sum()), rings.lengths // 2)
    polygons = np.asarray(shapely.polygons(shapely.linearrings(rings.values.reshape(-1, 2), indices=of_point)))
    offsets = offsets_of(has_area)[masks.parts]
    _require_untangled_rings(Ragged(polygons, offsets), rings.lengths // 2, origin)
    polygons = _repaired(polygons)
    regions = polygons[offsets[:-1]]
    for row in np.flatnonzero(np.diff(offsets) > 1):
        regions[row] = shapely.union_all(polygons[offsets[row] : offsets[row + 1]])
    return regions


def _require_untangled_rings(rings: Ragged, points: Longs, origin: Origin) -> None:
    """Only those with enough `points` to pass a limit are looked at."""
    row_points = np.diff(offsets_of(points)[rings.offsets])
    for row in np.flatnonzero(row_points**2 > 2 * MAX_CROSSINGS).tolist():
        require_untangled(rings.row(row), None, MAX_CROSSINGS, f"{origin.at(row)}: segmentation")
    long_rings = np.flatnonzero(points**2 > 2 * MAX_SELF_CROSSINGS)
    for ring in long_rings[~shapely.is_valid(rings.values[long_rings])].tolist():
        where = f"{origin.at(rings.row_of(ring))}: segmentation"
        require_untangled(rings.values[ring], None, MAX_SELF_CROSSINGS, where)


def _pixel_regions(masks: MaskSet, threads: int) -> Array:
    """Run-length masks, such as COCO's crowds, as unions of their pixels' squares."""
    rows = np.arange(len(masks.area), dtype=np.int32)
    masks.measure(rows, threads)
    expanded, regions = masks.expand(rows), np.empty(len(rows), object)
    for row, height in enumerate(masks.canvas.sizes[masks.canvas.image, 1]):
        regions[row] = _pixel_region(expanded.bounds[expanded.starts[row] : expanded.stops[row]], height)
    return regions


def _pixel_region(bounds: Longs, height: int) -> object:
    begin, end = bounds[::2], bounds[1::2]
    (first, top), (last, bottom) = np.divmod(begin, height), np.divmod(end, height)
    # A run is the rest of its first column, whole columns, and the start of its last.
    boxes = np.hstack(
        [
            [first, top, first + 1, np.where(last > first, height, bottom)],
            [first + 1, 0 * top, last, 0 * top + height],
            [last, 0 * top, last + 1, np.where(last > first, bottom, 0)],
        ]
    )
    return shapely.union_all(shapely.box(*boxes[:, (boxes[2] > boxes[0]) & (boxes[3] > boxes[1])]))
