"""Matches the detections of some images against their part of a ground truth that is loaded once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detval.analysis.input_warnings import input_warnings
from detval.analysis.warnings import ground_truth_notes
from detval.api import Task
from detval.data.catalog import Classes, Images
from detval.data.dataset import CheckedCells, Detections, GroundTruth
from detval.data.shapes import Shapes
from detval.engine.admission import cap_classes
from detval.engine.outcomes import OVER_CAP
from detval.engine.protocol import Protocol
from detval.engine.scope import Scope
from detval.engine.scorecard import Scorecard
from detval.engine.scoring import match_inputs
from detval.engine.surroundings import Surroundings
from detval.errors import plural
from detval.io.keys import Key
from detval.io.origin import Origin
from detval.io.readings import Choices
from detval.result import Result
from detval.runtime.arrays import Array, Indices
from detval.runtime.ragged import Ragged
from detval.runtime.sorting import group_rows
from detval.streaming.partial import PartialResult

_IMAGES_TO_INSPECT = 500


def match_partial(
    truth: GroundTruth,
    detections: Detections,
    image_ids: Sequence[Key | None],
    protocol: Protocol,
    classes: list[Key] | None,
    threads: int,
    inspect: bool,
    with_surroundings: bool = True,
) -> PartialResult:
    """`inspect` looks for suspicious input, which can be done only while the shapes are at hand."""
    outcomes, scope, _, inputs = match_inputs(truth, detections, protocol, threads, None, classes)
    partial = PartialResult.of(image_ids, scope.classes, outcomes, inputs)
    if with_surroundings:
        around = Surroundings.of(truth, detections, inputs.geometry, outcomes, scope, threads)
        partial = replace(partial, surroundings=around)
    if not inspect:
        return partial
    if len(image_ids) > _IMAGES_TO_INSPECT:
        truth = truth.take(np.flatnonzero(truth.image < _IMAGES_TO_INSPECT))
        detections = detections.take(np.flatnonzero(detections.image < _IMAGES_TO_INSPECT))
        outcomes, scope, _, inputs = match_inputs(truth, detections, protocol, threads, None, classes)
    card = Scorecard(outcomes, scope, threads, inputs)
    images = plural(min(len(image_ids), _IMAGES_TO_INSPECT), "image")
    warnings = [f"In a sample of {images}: {text}" for text in input_warnings(card)]
    return replace(partial, warnings=(*warnings, *partial.warnings))


def no_detections(images: Images, classes: Classes) -> Detections:
    nothing = np.empty(0, np.int32)
    return Detections(images, classes, nothing, nothing, np.empty(0), Shapes(np.empty((0, 4))), Origin("detections"))


@dataclass(frozen=True, eq=False)
class PartialMatcher:
    task: Task

    @cached_property
    def _whole(self) -> tuple[PartialResult, str, Array]:
        task, truth = self.task, self.task.truth
        nothing = no_detections(truth.images, truth.classes)
        card = Scorecard(*match_inputs(truth, nothing, task.protocol, task.threads, task.image_ids, task.classes))
        is_selected = np.ones(len(truth.images), np.bool_) if card.scope.selected is None else card.scope.selected
        partial = self.match(np.flatnonzero(is_selected), nothing)
        partial = replace(
            partial,
            is_seen=~partial.is_seen,
            warnings=(*truth.warnings, *ground_truth_notes(card, truth), *partial.warnings),
        )
        return partial, card.scope.fingerprint(truth.fingerprint(task.protocol.iou_type)), is_selected

    @property
    def blank(self) -> PartialResult:
        """Every image to score, with no detections."""
        return self._whole[0]

    @property
    def fingerprint(self) -> str:
        return self._whole[1]

    @property
    def is_selected(self) -> Array:
        return self._whole[2]

    @cached_property
    def _objects(self) -> Ragged:
        return Ragged(*group_rows(self.task.truth.image, len(self.task.truth.images)))

    @cached_property
    def _checked(self) -> Ragged | None:
        checked = self.task.truth.checked
        return None if checked is None else Ragged(*group_rows(checked.image, len(self.task.truth.images)))

    def match(
        self, positions: Array, detections: Detections, inspect: bool = False, with_surroundings: bool = True
    ) -> PartialResult:
        """`detections.image` refers to `positions`, which lists images of the ground truth, perhaps some twice."""
        task, truth = self.task, self.task.truth
        images = truth.images.take(positions.tolist())
        objects = self._objects.take(positions)
        checked = None
        if self._checked is not None and truth.checked is not None:
            cells = self._checked.take(positions)
            checked = CheckedCells(
                slots_of(cells.lengths), truth.checked.label[cells.values], truth.checked.partial[cells.values]
            )
        own = replace(
            truth.take(objects.values), images=images, image=slots_of(objects.lengths), checked=checked, selected=None
        )
        own = replace(own, origin=Origin(truth.origin.source, truth.origin.noun, own.origin.ids, own.origin.numbers))
        detections = replace(detections, images=images)
        return match_partial(
            own, detections, images.ids, task.protocol, task.classes, task.threads, inspect, with_surroundings
        )


def slots_of(counts: Array | Sequence[int]) -> Indices:
    """Each row's position among images that have these numbers of rows."""
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts)


def _capped(around: Surroundings) -> Surroundings:
    """A cap on a whole class applies only once all images are joined."""
    outcomes = cap_classes(around.outcomes)
    if outcomes is around.outcomes:
        return around
    overlaps = around.overlaps.take(np.flatnonzero(outcomes.tier[around.overlaps.detection] < OVER_CAP))
    return replace(around, outcomes=outcomes, overlaps=overlaps)


def result_of(
    partial: PartialResult, fingerprint: str, threads: int, known: Images | None, choices: Mapping[str, Choices]
) -> Result:
    """From a partial that `combine` made. `known` supplies the images' file names and fields."""
    ids = [position if key is None else key for position, key in enumerate(partial.image_ids)]
    images = Images.of(ids) if known is None else known.take([known.position[key] for key in ids])
    result = Result(
        partial.outcomes,
        Scope(images, partial.classes),
        threads,
        fingerprint=fingerprint,
        choices=choices,
        surroundings=partial.surroundings and _capped(partial.surroundings),
    )
    result.warnings[:0] = partial.warnings
    return result
