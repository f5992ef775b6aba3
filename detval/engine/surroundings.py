"""What lies around each detection, whatever its class. AP never needs it, and every account of mistakes does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from detval.data.catalog import Classes
from detval.data.dataset import Detections, GroundTruth
from detval.engine.admission import cap_classes
from detval.engine.lanes import lanes_of
from detval.engine.matching import ROWS_PER_TASK, match
from detval.engine.outcomes import OVER_CAP, Outcomes
from detval.engine.scope import Scope
from detval.geometry.base import Geometry
from detval.geometry.search import Side, find_pairs
from detval.runtime.arrays import Array, Bools, Floats, Indices
from detval.runtime.sorting import group_rows
from detval.runtime.threads import Span, run_tasks, weighted_spans

BACKGROUND_IOU = 0.1
_MOST_RIVALS = 16  # Bounds the pairs where many objects lie on one spot.
_LEAST_OVERLAP = 1e-300  # Even at a threshold of 0, shapes that do not touch explain nothing.


class Overlaps(NamedTuple):
    """Pairs of rows of `Outcomes`, in any order.

    Each scored detection has its nearest object of its own class, its nearest of another class, and the 16 nearest of
    other classes that reach the lowest threshold. Of equally near objects, the first counts as nearer.
    """

    detection: Indices
    object: Indices
    overlap: Floats

    def take(self, rows: Array) -> "Overlaps":
        return Overlaps(self.detection[rows], self.object[rows], self.overlap[rows])

    @staticmethod
    def join(parts: Sequence["Overlaps"]) -> "Overlaps":
        nothing = Overlaps(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        return Overlaps(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    def are_nearest(self, group: Array) -> Bools:
        """Whether each pair is the nearest of its `group`, which is a small number."""
        size = int(group.max(initial=0)) + 1
        most, first = np.zeros(size), np.full(size, np.iinfo(np.int32).max, np.int32)
        np.maximum.at(most, group, self.overlap)
        is_most = self.overlap == most[group]
        np.minimum.at(first, group[is_most], self.object[is_most])
        return is_most & (self.object == first[group])


@dataclass(frozen=True, eq=False)
class Surroundings:
    """An evaluation's detections and objects, row for row, as they fare when no class is left out."""

    outcomes: Outcomes
    classes: Classes  # Those that `outcomes` refers to.
    chosen: Indices  # For each class that the evaluation scores, its position in `classes`.
    overlaps: Overlaps
    floor: float = BACKGROUND_IOU  # `overlaps` may lack the pairs below it.

    @staticmethod
    def of(
        truth: GroundTruth,
        detections: Detections,
        geometry: Geometry,
        outcomes: Outcomes,
        scope: Scope,
        threads: int,
        floor: float = BACKGROUND_IOU,
    ) -> "Surroundings":
        whole = _with_every_class(scope, detections.classes)
        if whole is not scope:
            outcomes = cap_classes(match(truth, detections, geometry, outcomes.protocol, whole, threads))
        chosen = np.arange(len(scope.classes), dtype=np.int32)
        return Surroundings(outcomes, whole.classes, chosen, find_overlaps(outcomes, geometry, threads, floor), floor)


def _with_every_class(scope: Scope, known: Classes) -> Scope:
    """The classes that were left out follow the chosen ones."""
    if scope.scored_label is None or not len(others := np.flatnonzero(scope.scored_label[:-1] < 0)):
        return scope
    scored_label, added = scope.scored_label.copy(), known.take(others.tolist())
    scored_label[others] = len(scope.classes) + np.arange(len(others))
    return replace(scope, classes=scope.classes.extended(added.ids, added.names), scored_label=scored_label)


def pooled_side(image: Indices, is_chosen: Bools, image_count: int) -> Side:
    """Some detections or objects, as if all were of one class."""
    rows = np.flatnonzero(is_chosen).astype(np.int32)
    return Side(group_rows(image, image_count, rows), np.zeros(len(image), np.int32))


def find_overlaps(outcomes: Outcomes, geometry: Geometry, threads: int, floor: float = BACKGROUND_IOU) -> Overlaps:
    """Ignored objects take part too: they are not counted, but they are there."""
    found = pooled_side(outcomes.image, outcomes.tier < OVER_CAP, outcomes.image_count)
    drawn = pooled_side(outcomes.object_image, outcomes.object_label >= 0, outcomes.image_count)
    no_regions, pixel = np.zeros(len(outcomes.object_label), np.bool_), outcomes.protocol.box_pixel
    lowest = float(lanes_of(outcomes.protocol).thresholds[0])
    floor = max(min(floor, lowest), _LEAST_OVERLAP)

    def work(span: Span) -> Overlaps:
        parts = []
        for pairs in find_pairs(geometry, found.part(*span), drawn.part(*span), no_regions, 1, pixel, floor):
            near = Overlaps(pairs.detection, drawn.by_image.rows[pairs.place], pairs.overlap)
            parts.append(_telling_pairs(near.take(np.flatnonzero(near.overlap >= floor)), outcomes, lowest))
        return Overlaps.join(parts)

    spans = weighted_spans(found.by_image.offsets, ROWS_PER_TASK)
    return Overlaps.join(run_tasks(work, spans, threads, "Sorting errors"))


def _telling_pairs(pairs: Overlaps, outcomes: Outcomes, lowest: float) -> Overlaps:
    """Those that `Overlaps` keeps, from all the pairs of some detections. Each detection's are adjacent."""
    is_other = outcomes.label[pairs.detection] != outcomes.object_label[pairs.object]
    run = np.cumsum(np.diff(pairs.detection, prepend=-1) != 0)
    is_kept = pairs.are_nearest(2 * run + is_other)
    rivals = np.flatnonzero(is_other & (pairs.overlap >= lowest))
    rivals = rivals[np.lexsort((pairs.object[rivals], -pairs.overlap[rivals], run[rivals]))]
    place = np.arange(len(rivals)) - np.searchsorted(run[rivals], run[rivals])
    is_kept[rivals[place < _MOST_RIVALS]] = True
    return pairs.take(np.flatnonzero(is_kept))
