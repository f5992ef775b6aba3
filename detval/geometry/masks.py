"""The `segm` geometry. Masks stay run-length encoded, and an object is drawn only when a detection is near it."""

from dataclasses import dataclass

import numpy as np

from detval.data.boxes import as_sizes, rectangles
from detval.data.catalog import Images
from detval.data.dataset import Detections, GroundTruth
from detval.data.join.detections import MASKS_WITH_BOXES, sizes_advice
from detval.data.masks import MAX_PIXELS, PACKED, POLYGONS, RUNS, Masks
from detval.data.validation import first
from detval.errors import InputError, plural, quote
from detval.geometry import runs
from detval.geometry.base import Candidates, Extents, Geometry, OverlapRules, stated_or
from detval.geometry.outlines import polygon_boxes, require_masks
from detval.geometry.raster import count_crossings
from detval.io.keys import Keys
from detval.io.origin import Origin
from detval.runtime.arrays import Bools, Floats, Indices, Longs
from detval.runtime.ragged import Ragged, offsets_of
from detval.runtime.sorting import SortSpace, sort_space
from detval.runtime.threads import run_tasks, weighted_spans

MAX_BOUNDS = 1 << 25  # In one mask. A noisy mask of a large photograph has a few million.
MAX_COLUMN_CROSSINGS = 4_000_000  # By one mask's polygons, in which a few bytes can cross the whole image.
_BOUNDS_PER_TASK = 1 << 20
_BOUNDS_AT_ONCE = 1 << 22
_CORRUPT = {
    runs.BAD_CHARACTER: "a run-length string of the characters '0' to 'o', with no value cut short",
    runs.BAD_RUN: "run lengths that are whole and not negative",
    runs.BAD_TOTAL: "run lengths that add up to the mask's height times its width",
}


class MaskSet:
    """Sound masks of one side, on images of known size."""

    def __init__(self, masks: Masks, image: Indices, sizes: Floats, images: Images, origin: Origin) -> None:
        self.origin = origin
        self.canvas = runs.Canvas(masks, image, _checked_sizes(masks, image, sizes, images, origin))
        self.room = most_bounds(self.canvas)
        if (row := first((self.room > MAX_COLUMN_CROSSINGS) & (masks.kind == POLYGONS))) is not None:
            found = f"edges that cross {self.room[row]:,} columns of pixels in all"
            expected = f"at most {MAX_COLUMN_CROSSINGS:,}, the limit; simplify the outline, or give run lengths"
            raise origin.fault(row, "segmentation", found, expected)
        if (row := first(self.room > MAX_BOUNDS)) is not None:
            raise origin.fault(row, "segmentation", plural(self.room[row], "run"), f"at most {MAX_BOUNDS:,}")
        self.area, self.boxes = np.full(len(image), np.nan), np.zeros((len(image), 4))

    def scratch(self, rows: Indices) -> tuple[Longs, SortSpace]:
        """Room to decode any one of these masks."""
        size = int(self.room[rows].max(initial=0)) + 1
        return np.empty(size, np.int64), sort_space(size)

    def measure(self, rows: Indices, threads: int) -> None:
        """Fill `area` and `boxes` for these rows, and refuse the first whose runs are corrupt."""

        def work(span: tuple[int, int]) -> tuple[int, int]:
            part = rows[span[0] : span[1]]
            return runs.measure(self.canvas, part, *self.scratch(part), self.area, self.boxes)

        spans = weighted_spans(offsets_of(self.room[rows]), _BOUNDS_PER_TASK) if len(rows) else []
        for row, code in run_tasks(work, spans, threads, "Measuring masks"):
            if code:
                masks = self.canvas.masks
                counts = masks.packed.row(row).tobytes().decode(errors="replace") or masks.polygons(row)[:1]
                raise self.origin.fault(row, "segmentation: counts", quote(counts), _CORRUPT[code])

    def expand(self, rows: Indices) -> runs.Expanded:
        offsets = offsets_of(self.room[rows] + 1)
        expanded = runs.Expanded(np.empty(offsets[-1], np.int64), offsets, np.empty_like(offsets), np.empty(len(rows)))
        runs.expand(self.canvas, rows, self.scratch(rows)[1], expanded)
        return expanded


def mask_sizes(images: Images, *sides: tuple[Masks | None, Indices]) -> Floats:
    """The images' sizes. Where one is not stated, that of a run-length mask on it; earlier sides come first."""
    sizes = images.sizes.copy()
    for masks, image in sides:
        if masks is not None and np.isnan(sizes).any():
            rows = np.flatnonzero(((masks.kind == RUNS) | (masks.kind == PACKED)) & np.isnan(sizes[image, 0]))[::-1]
            sizes[image[rows]] = masks.size[rows, ::-1]
    return sizes


def _checked_sizes(masks: Masks, image: Indices, sizes: Floats, images: Images, origin: Origin) -> Longs:
    width, height = sizes[:, 0], sizes[:, 1]
    is_usable = (width >= 1) & (height >= 1) & (width * height <= MAX_PIXELS) & (sizes == np.floor(sizes)).all(1)
    if (row := first(~is_usable[image] & (masks.kind != 0))) is not None:
        name, (wide, high) = quote(images.ids[image[row]]), sizes[image[row]]
        if np.isnan(wide):
            raise InputError(f"{origin.at(row)}: its mask needs the size of the image {name}{sizes_advice()}")
        expected = f"whole numbers that make at most {MAX_PIXELS:,} pixels, the limit"
        raise origin.fault(row, "segmentation: size", f"height {high:g} and width {wide:g}", expected)
    differs = (masks.size[:, 0] != height[image]) | (masks.size[:, 1] != width[image])
    if (row := first(differs & ((masks.kind == RUNS) | (masks.kind == PACKED)))) is not None:
        expected = f"[{height[image[row]]:g}, {width[image[row]]:g}], the height and width of its image"
        raise origin.fault(row, "segmentation: size", "[{:g}, {:g}]".format(*masks.size[row]), expected)
    return np.where(is_usable[:, None], sizes, 1).astype(np.int64)


def most_bounds(canvas: runs.Canvas) -> Longs:
    """For each mask, the most bounds that it can have."""
    masks = canvas.masks
    room = masks.packed.lengths
    if len(masks.numbers.values):
        width = np.repeat(canvas.sizes[canvas.image, 0] * (masks.kind == POLYGONS), np.diff(masks.parts))
        crossings = np.empty(len(width), np.int64)
        count_crossings(masks.numbers, width, crossings)
        room += np.diff(offsets_of(np.where(width > 0, crossings, masks.numbers.lengths))[masks.parts])
    return room


@dataclass
class MaskOverlaps:
    objects: MaskSet
    detections: MaskSet

    def __call__(self, candidates: Candidates) -> Floats:
        needed = Keys.of_integers(candidates.object.astype(np.int64))
        object_rows = np.array(needed.values, np.int32)
        if len(object_rows) > 1 and self.objects.room[object_rows].sum() > _BOUNDS_AT_ONCE:
            return self._in_halves(candidates, needed.codes < len(object_rows) // 2)
        objects = self.objects.expand(object_rows)
        overlaps, rows = np.empty(len(needed)), candidates.detection
        runs.mask_overlaps(
            self.detections.canvas,
            self.detections.area,
            rows,
            objects,
            needed.codes,
            candidates.is_region,
            candidates.floor,
            *self.detections.scratch(rows),
            overlaps,
        )
        return overlaps

    def _in_halves(self, candidates: Candidates, is_first: Bools) -> Floats:
        """So that the objects' masks need not all be drawn at once."""
        overlaps = np.empty(len(is_first))
        for half in (is_first, ~is_first):
            pairs = (candidates.detection[half], candidates.object[half], candidates.is_region[half])
            overlaps[half] = self(Candidates(*pairs, candidates.floor))
        return overlaps


def mask_geometry(truth: GroundTruth, detections: Detections, rules: OverlapRules, threads: int) -> Geometry:
    geometry, masks = measured_masks(truth, detections, threads)
    if rules.input_size is None:
        return geometry
    from detval.geometry.letterbox import letterbox_geometry

    is_dropped = (truth.flags & np.uint8(rules.dropped_flags)) != 0
    return letterbox_geometry(geometry, masks, is_dropped, rules.input_size)


def measured_masks(truth: GroundTruth, detections: Detections, threads: int) -> tuple[Geometry, MaskOverlaps]:
    """The geometry, and the masks behind it."""
    shapes, area, warnings = detections.shapes, detections.area, []
    found = shapes.masks
    if (found is None or not found.kind.any()) and shapes.boxes is not None and len(detections):
        found = Masks.of_polygons(Ragged.of_table(rectangles(shapes.boxes, shapes.corners)))
        area = stated_or(area, as_sizes(shapes.boxes, shapes.corners)[:, 2:].prod(axis=1))
        warnings.append("The detections have no masks, so each is scored as its box's rectangle, as in pycocotools.")
    elif shapes.boxes is not None and len(detections) and area is None:
        warnings.append(MASKS_WITH_BOXES)
    drawn = require_masks(truth.shapes.masks, len(truth), truth.origin)
    outlines = polygon_boxes(drawn, truth.origin)
    found = require_masks(found, len(detections), detections.origin)
    if len(found.numbers.values):
        polygon_boxes(found, detections.origin)

    sizes = mask_sizes(truth.images, (drawn, truth.image), (found, detections.image))
    objects = MaskSet(drawn, truth.image, sizes, truth.images, truth.origin)
    stated = np.full(len(truth), np.nan) if truth.area is None else truth.area
    is_measured = (drawn.kind != POLYGONS) | np.isnan(stated)
    objects.measure(np.flatnonzero(is_measured).astype(np.int32), threads)
    objects.boxes[~is_measured] = outlines[~is_measured] + [-1, -1, 1, 1]  # Pixels reach a little past the outline.
    masks = MaskSet(found, detections.image, sizes, truth.images, detections.origin)
    masks.measure(np.arange(len(detections), dtype=np.int32), threads)
    overlaps = MaskOverlaps(objects, masks)
    geometry = Geometry(
        Extents(objects.boxes, True, stated_or(stated, objects.area)),
        Extents(masks.boxes, True, stated_or(area, masks.area), masks.area),
        overlaps,
        warnings=tuple(warnings),
    )
    return geometry, overlaps
