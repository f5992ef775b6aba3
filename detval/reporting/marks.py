"""What is drawn on a picture: the objects and detections of one image, each in its role."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detval.charts.names import short_names
from detval.data.dataset import Detections, GroundTruth
from detval.geometry.base import Extents
from detval.reporting.outlines import corner_boxes, outlines_of
from detval.result import Result
from detval.runtime.arrays import Array, Floats
from detval.runtime.ragged import Ragged
from detval.runtime.sorting import group_rows

ROLES = {
    "false": "false positive",
    "missed": "missed object",
    "hit": "true positive",
    "found": "found object",
    "ignored": "object not counted",
}
_MOST_NEIGHBOURS = 16
_MOST_OF_IMAGE = 150


class Mark(NamedTuple):
    role: str
    text: str
    path: str
    dots: str
    box: tuple[float, ...]  # Its corners, for placing the text.


class Drawing(NamedTuple):
    image: int
    marks: list[Mark]
    stressed: int = 0  # The first marks are what the picture is about.
    focus: Floats | None = None  # The corners to crop to, or None for the whole image.
    undrawn: int = 0


class Artist:
    """Draws a result's detections from one score up, and all objects. Without shapes it draws nothing."""

    def __init__(self, result: Result, iou: float | None, score_threshold: float) -> None:
        self._result, self._verdicts = result, result.verdicts(iou)
        outcomes, verdicts = result.outcomes, self._verdicts
        is_kept = (outcomes.score >= score_threshold) & (verdicts.is_hit | verdicts.is_false)
        kept = np.flatnonzero(is_kept).astype(np.int32)
        self._detections = Ragged(*group_rows(outcomes.image, outcomes.image_count, kept))
        self._objects = Ragged(*group_rows(outcomes.object_image, outcomes.image_count))
        self._is_found = np.append(is_kept, False)[verdicts.finder]
        self._made: dict[GroundTruth | Detections, dict[int, Mark]] = defaultdict(dict)
        self._names = short_names(result.inputs.detections.classes.names) if result.has_inputs else []

    def whole(self, image: int) -> Drawing:
        """With the stress on its mistakes."""
        if not self._result.has_inputs:
            return Drawing(image, [])
        found, drawn = self._detections.row(image), self._objects.row(image)
        is_wrong = np.r_[self._verdicts.is_false[found], self._verdicts.is_counted[drawn] & ~self._is_found[drawn]]
        order = np.argsort(~is_wrong, kind="stable")[:_MOST_OF_IMAGE]
        marks = self._marks(found, drawn, order)
        return Drawing(image, marks, int(is_wrong[order].sum()), None, len(is_wrong) - len(order))

    def close_up(self, image: int, detections: Sequence[int], objects: Sequence[int]) -> Drawing:
        """With the stress on these rows, of which there is at least one, and with their nearest neighbours."""
        if not self._result.has_inputs:
            return Drawing(image, [])
        geometry = self._result.inputs.geometry
        found, drawn = np.union1d(self._detections.row(image), np.array(detections, np.int32)), self._objects.row(image)
        boxes = np.vstack([corner_boxes(geometry.detections, found), corner_boxes(geometry.objects, drawn)])
        stressed = np.concatenate([found.searchsorted(detections), len(found) + drawn.searchsorted(objects)])
        focus = np.concatenate([boxes[stressed, :2].min(axis=0), boxes[stressed, 2:].max(axis=0)])
        gap = np.maximum(boxes[:, :2] - focus[2:], focus[:2] - boxes[:, 2:]).max(axis=1)
        gap[stressed] = -np.inf
        order = np.argsort(gap, kind="stable")[: len(stressed) + _MOST_NEIGHBOURS]
        return Drawing(image, self._marks(found, drawn, order), len(stressed), focus, len(boxes) - len(order))

    def enclosing(self, detection: int) -> int:
        """The object whose box holds most of a detection's, if that is more than half of it; or -1."""
        if not self._result.has_inputs:
            return -1
        geometry, drawn = self._result.inputs.geometry, self._objects.row(self._result.outcomes.image[detection])
        (own,), boxes = corner_boxes(geometry.detections, np.array([detection])), corner_boxes(geometry.objects, drawn)
        shared = np.maximum(np.minimum(boxes[:, 2:], own[2:]) - np.maximum(boxes[:, :2], own[:2]), 0).prod(axis=1)
        return int(drawn[shared.argmax()]) if 2 * shared.max(initial=0) > (own[2:] - own[:2]).prod() else -1

    def object_name(self, row: int) -> str:
        return self._names[self._result.inputs.truth.label[row]]

    def _marks(self, found: Array, drawn: Array, order: Array) -> list[Mark]:
        """`order` picks from the detections `found` followed by the objects `drawn`. Both rise."""
        inputs, count = self._result.inputs, len(found)
        marks = self._known(inputs.detections, inputs.geometry.detections, found[np.sort(order[order < count])])
        marks += self._known(inputs.truth, inputs.geometry.objects, drawn[np.sort(order[order >= count]) - count])
        return [marks[place] for place in np.sort(order).searchsorted(order).tolist()]

    def _known(self, side: GroundTruth | Detections, extents: Extents, rows: Array) -> list[Mark]:
        """The marks of rising rows of one side. Each is made once, however many cards show it."""
        truth, known = self._result.inputs.truth, self._made[side]
        if len(new := np.array([row for row in rows.tolist() if row not in known], np.int64)):
            boxes, words = corner_boxes(extents, new), self._object_words if side is truth else self._detection_words
            outlines = outlines_of(side, new, boxes, self._result.protocol.needs, truth)
            for row, outline, box in zip(new.tolist(), outlines, boxes.tolist(), strict=True):
                known[row] = Mark(*words(row), *outline, tuple(float(f"{corner:.4g}") for corner in box))
        return [known[row] for row in rows.tolist()]

    def _detection_words(self, row: int) -> tuple[str, str]:
        detections = self._result.inputs.detections
        text = f"{self._names[detections.label[row]]} {score_text(detections.score[row])}"
        return "hit" if self._verdicts.is_hit[row] else "false", text

    def _object_words(self, row: int) -> tuple[str, str]:
        if not self._verdicts.is_counted[row]:
            return "ignored", self.object_name(row)
        return "found" if self._is_found[row] else "missed", self.object_name(row)


def score_text(score: float) -> str:
    return f"{score:.2f}" if 0.1 <= abs(score) < 1000 else f"{score:.2g}"
