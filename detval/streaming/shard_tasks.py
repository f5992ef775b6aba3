"""What workers do with shards: read them and match them.

An image that lies in one shard is matched where it was read, and only its outcomes travel. The detections of an image
that spans shards first go to one worker, because matching needs them all.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detval.api import Task
from detval.data.catalog import Images
from detval.data.dataset import Detections
from detval.data.join.detections import sizes_advice
from detval.engine.protocol import Protocol
from detval.errors import InputError
from detval.io.keys import Keys
from detval.io.readings import Choices
from detval.runtime.arrays import Array, Longs
from detval.runtime.interface import advice
from detval.runtime.ragged import offsets_of
from detval.runtime.threads import weighted_spans
from detval.streaming.buffer import Batch, Rows
from detval.streaming.cluster import Sealed
from detval.streaming.matching import PartialMatcher, no_detections
from detval.streaming.partial import PartialResult

_ROWS_PER_TASK = 1 << 22


class Part(NamedTuple):
    detections: Detections
    order: Longs  # Each row's place among those of all shards.


class Group(NamedTuple):
    """Images to match together."""

    images: Array
    owners: list[int]  # The shards that hold their detections.


class TruthDescription(NamedTuple):
    fingerprint: str
    images: Images  # The scored ones.
    choices: Choices


def prepare(truth: Sealed, protocol: str | Protocol | None, iou_type: str | None, options: Sealed) -> PartialMatcher:
    return PartialMatcher(Task.prepare(truth.value, protocol, iou_type, options.value))


def describe(matcher: PartialMatcher) -> TruthDescription:
    truth = matcher.task.truth
    images = truth.images.take(np.flatnonzero(matcher.is_selected).tolist())
    return TruthDescription(matcher.fingerprint, images, replace(truth.choices, reread=None))


def load(matcher: PartialMatcher, source: Sealed, number: int, shards: int) -> Part:
    detections = matcher.task.load(source.value)
    if detections.guessed_classes and shards > 1:
        raise InputError(
            f"{detections.origin.source}: its class numbers have to be guessed, which could go differently in each "
            "shard" + advice("say what they are with {detection_names}", "{join_classes}", "{class_offset}")
        )
    if matcher.task.protocol.clips_boxes and (stated := detections.image_sizes) is not None:
        is_needed = np.isnan(matcher.task.truth.images.sizes) & ~np.isnan(stated)
        if is_needed.any():
            raise InputError(
                f"{detections.origin.source}: shards cannot clip boxes to the image sizes that detections state"
                + sizes_advice()
            )
    is_scored = matcher.is_selected[detections.image]
    rows = np.flatnonzero(is_scored)
    return Part(detections if is_scored.all() else detections.take(rows), rows + (number << 32))


def report(part: Part) -> tuple[int, Choices]:
    """The number of its detections, and how the shard was read."""
    return len(part.order), replace(part.detections.choices, reread=None)


def count(part: Part) -> tuple[Array, Array]:
    """The images that have detections, and how many."""
    counts = np.bincount(part.detections.image)
    return np.flatnonzero(counts), counts[counts > 0]


def plan(*counts: tuple[Array, Array]) -> list[Group]:
    images, rows = map(np.concatenate, zip(*counts, strict=True))
    is_shared = np.bincount(images) > 1
    groups = [Group(own[~is_shared[own]], [shard]) for shard, (own, _) in enumerate(counts) if not is_shared[own].all()]
    if len(shared := np.flatnonzero(is_shared)):
        offsets = offsets_of(np.bincount(images, rows)[shared].astype(np.int64))
        for first, last in weighted_spans(offsets, _ROWS_PER_TASK):
            chosen = shared[first:last]
            groups.append(Group(chosen, [shard for shard, (own, _) in enumerate(counts) if np.isin(own, chosen).any()]))
    return groups


def owners(groups: list[Group]) -> list[list[int]]:
    return [group.owners for group in groups]


def select(part: Part, groups: list[Group], group: int) -> Part:
    rows = np.flatnonzero(np.isin(part.detections.image, groups[group].images))
    return part if len(rows) == len(part.order) else Part(part.detections.take(rows), part.order[rows])


def match(matcher: PartialMatcher, inspect: bool, with_surroundings: bool, *parts: Part) -> PartialResult:
    truth = matcher.task.truth
    warnings = tuple(text for part in parts for text in part.detections.warnings)
    rows = Rows.join([Rows.of_detections(part.detections, [len(part.order)]) for part in parts])
    batch = Batch([], rows, None, [], warnings)
    slots = Keys.of_integers(np.concatenate([part.detections.image for part in parts], dtype=np.int64))
    detections = replace(batch.detections(truth.images, batch.classes(truth.classes)), image=slots.codes)
    partial = matcher.match(np.array(slots.values, np.int64), detections, inspect, with_surroundings)
    return replace(partial, row_order=np.concatenate([part.order for part in parts]))


def match_rest(matcher: PartialMatcher, groups: list[Group]) -> PartialResult:
    """The images without detections, with the ground truth's warnings."""
    truth, is_left = matcher.task.truth, matcher.is_selected.copy()
    for group in groups:
        is_left[group.images] = False
    partial = matcher.match(np.flatnonzero(is_left), no_detections(truth.images, truth.classes))
    return replace(partial, row_order=np.empty(0, np.int64), warnings=matcher.blank.warnings)
