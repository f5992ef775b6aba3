"""From ground truth and detections to outcomes, a run of images at a time."""

from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detval.data.boxes import as_sizes
from detval.data.dataset import CheckedCells, Detections, GroundTruth
from detval.engine import greedy
from detval.engine.admission import Caps, admit, assign_bands, mark_unchecked
from detval.engine.lanes import NO_BAND, lanes_of
from detval.engine.outcomes import LEFT_OUT, Links, Outcomes, cell_order, tie_sequence
from detval.engine.protocol import ANY_AREA, Protocol
from detval.engine.repeats import find_repeats
from detval.engine.scope import Scope
from detval.geometry.base import Extents, Geometry
from detval.geometry.search import Pairs, Side, find_pairs
from detval.runtime.arrays import Bools, Bytes, Floats, Indices
from detval.runtime.progress import track
from detval.runtime.sorting import Groups, group_rows, sort_by_score
from detval.runtime.threads import Span, even_spans, run_tasks, stream_tasks, weighted_spans

ROWS_PER_TASK = 1 << 15


def match(
    truth: GroundTruth, detections: Detections, geometry: Geometry, protocol: Protocol, scope: Scope, threads: int
) -> Outcomes:
    """Match under every threshold and area range of the protocol."""
    object_label, object_band = _admit_objects(truth, geometry.objects, protocol, scope, threads)
    label = scope.labels(detections.image, detections.label)
    band = _bands(detections, geometry.detections, protocol, threads)
    tier = _left_out(label, detections.score, geometry.detections, protocol).view(np.uint8) * np.uint8(LEFT_OUT)

    images = len(truth.images)
    by_image = cell_order(protocol, detections.image, images, detections.label, None)
    if protocol.federated:
        _apply_checked_cells(truth, object_label >= 0, detections, by_image, tier, band)
    present = np.flatnonzero(object_label >= 0).astype(np.int32)
    objects = Side(cell_order(protocol, truth.image, images, truth.label, present), object_label)
    is_region = (truth.flags & np.uint8(protocol.region_flags)) != 0
    matcher = Matcher(
        protocol, geometry, len(scope.classes), detections.label, detections.score, tier, object_band, is_region
    )
    admitted, links, repeats = matcher.run(Side(by_image, label), objects, threads)

    if protocol.tie_order == "file":
        admitted = tie_sequence(protocol, tier, detections.image, images, detections.label)
    return Outcomes(
        protocol,
        images,
        len(scope.classes),
        detections.image,
        label,
        detections.score,
        band,
        tier,
        admitted,
        truth.image,
        object_label,
        object_band,
        links,
        repeats,
    )


def _bands(side: GroundTruth | Detections, extents: Extents, protocol: Protocol, threads: int) -> Bytes:
    if protocol.ranges_by is not None:  # An image without a value lies in the first range alone.
        values = np.nan_to_num(side.images.numbers(protocol.ranges_by), nan=ANY_AREA[2]).clip(0, ANY_AREA[2])
        extents = extents._replace(area=values[side.image])
    band, edges = np.empty(len(extents.boxes), np.uint8), lanes_of(protocol).edges
    spans = even_spans(len(band), 8 * ROWS_PER_TASK)
    run_tasks(lambda span: assign_bands(extents, protocol.box_pixel, edges, *span, band), spans, threads, "Measuring")
    return band


def _is_empty(extents: Extents) -> Bools:
    sizes = as_sizes(extents.boxes, extents.corners)
    is_empty = (sizes[:, 2] <= 0) | (sizes[:, 3] <= 0)
    return is_empty if extents.area is None else np.where(np.isnan(extents.area), is_empty, extents.area <= 0)


def _admit_objects(
    truth: GroundTruth, extents: Extents, protocol: Protocol, scope: Scope, threads: int
) -> tuple[Indices, Bytes]:
    """Each object's scored class, or -1, and its band."""
    dropped = (truth.flags & np.uint8(protocol.dropped_flags)) != 0
    if protocol.drops_empty_objects:
        dropped |= _is_empty(extents)
    label = np.where(dropped, np.int32(-1), scope.labels(truth.image, truth.label))
    band = _bands(truth, extents, protocol, threads)
    band[(label < 0) | ((truth.flags & np.uint8(protocol.ignored_flags)) != 0)] = NO_BAND
    return label, band


def _left_out(label: Indices, score: Floats, extents: Extents, protocol: Protocol) -> Bools:
    left_out = label < 0
    if protocol.drops_empty_detections:
        left_out |= _is_empty(extents)
    if protocol.lowest_score is not None:
        left_out |= score <= protocol.lowest_score
    return left_out


def _apply_checked_cells(
    truth: GroundTruth, present: Bools, detections: Detections, by_image: Groups, tier: Bytes, band: Bytes
) -> None:
    """A cell with an object counts as checked, besides those that the ground truth lists."""
    cells = CheckedCells(truth.image[present], truth.label[present], np.zeros(present.sum(), np.bool_))
    if truth.checked is not None:
        cells = CheckedCells._make(map(np.concatenate, zip(cells, truth.checked, strict=True)))
    marks = np.full((2, len(detections.classes)), -1, np.int64)
    cells_by_image = group_rows(cells.image, len(truth.images))
    mark_unchecked(by_image, detections.label, cells_by_image, cells.label, cells.partial, marks, tier, band)


class Matches(NamedTuple):
    admitted: Indices  # The detections under the largest cap, by image and then by falling score.
    links: Links
    repeats: Indices


@dataclass
class Matcher:
    """Matches chosen detections to chosen objects. The arrays have a row for every detection or object."""

    protocol: Protocol
    geometry: Geometry
    class_count: int
    own_label: Indices  # Each detection's class before any pooling.
    score: Floats
    tier: Bytes  # 0 for detections that may take part. Matching sets their tiers.
    object_band: Bytes
    is_region: Bools

    def run(self, detections: Side, objects: Side, threads: int) -> Matches:
        """The rows of `detections` are used up."""
        lanes, rows = lanes_of(self.protocol), objects.by_image.rows
        taken = np.zeros((len(lanes.passed), len(rows)), np.int64)
        band, is_region = self.object_band.take(rows), self.is_region.take(rows)
        states = [greedy.Objects(band, is_region, word) for word in taken]
        nothing = Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))

        def work(span: Span) -> Matches:
            admitted = self._admit(detections.part(*span))
            batches = find_pairs(
                self.geometry,
                admitted,
                objects.part(*span),
                self.is_region,
                self.class_count,
                self.protocol.box_pixel,
                float(lanes.thresholds[0]),
            )
            links = [self._link(pairs, rows, states) for pairs in batches] or [self._link(nothing, rows, states)]
            repeats = find_repeats(admitted.by_image, self.own_label, self.score, self.geometry.detections.boxes)
            return Matches(admitted.by_image.rows, Links.join(links), repeats)

        size = ROWS_PER_TASK if self.geometry.refine is None else ROWS_PER_TASK // 8
        spans = weighted_spans(detections.by_image.offsets + objects.by_image.offsets, size)
        admitted, repeats = [], []

        def links_of(part: Matches) -> Links:
            admitted.append(part.admitted)
            repeats.append(part.repeats)
            return part.links

        with closing(stream_tasks(work, spans, threads)) as parts:
            links = Links.join(map(links_of, track(parts, "Matching", len(spans))))
        is_all = sum(map(len, admitted)) == len(detections.by_image.rows)
        return Matches(detections.by_image.rows if is_all else np.concatenate(admitted), links, np.concatenate(repeats))

    def _admit(self, detections: Side) -> Side:
        offsets = detections.by_image.offsets
        caps = Caps.of(self.protocol, detections.by_image.largest)
        sort_by_score(detections.by_image, self.score)
        admitted = Groups(detections.by_image.rows[offsets[0] : offsets[-1]], np.empty_like(offsets))  # In place.
        seen = np.zeros(self.class_count, np.int32)
        admit(detections.by_image, detections.label, caps, seen, self.tier, admitted)
        return Side(Groups(admitted.rows[: admitted.offsets[-1]], admitted.offsets), detections.label)

    def _link(self, pairs: Pairs, object_rows: Indices, states: list[greedy.Objects]) -> Links:
        protocol, lanes = self.protocol, lanes_of(self.protocol)
        reach = np.empty(len(pairs.place), np.int64)
        hit, absorbed = np.empty((2, len(states), len(reach)), np.int64)
        for word, objects in enumerate(states):
            rules = greedy.Rules(
                lanes.thresholds,
                lanes.passed[word],
                lanes.uncounted[word],
                protocol.best_blocks,
                protocol.last_wins_ties,
                protocol.ignored_last,
            )
            greedy.match_pairs(pairs, objects, rules, reach, hit[word], absorbed[word])
        kept = np.flatnonzero((hit | absorbed).any(axis=0))
        links = Links(
            pairs.detection.take(kept),
            object_rows.take(pairs.place.take(kept)),
            pairs.overlap.take(kept),
            np.ascontiguousarray(hit.take(kept, axis=1).T),
            np.ascontiguousarray(absorbed.take(kept, axis=1).T),
        )
        if protocol.lowest_region_score is not None:
            too_low = self.is_region[links.object] & (self.score[links.detection] <= protocol.lowest_region_score)
            links.absorbed[too_low] |= links.hit[too_low]
            links.hit[too_low] = 0
        return links
