"""Finds boxes that are right while their classes are consistently other ones."""

from typing import NamedTuple

import numpy as np

from detval.analysis.rematch import match_across_classes
from detval.data.join.class_readings import names_option
from detval.engine.outcomes import Links
from detval.engine.scorecard import Scorecard
from detval.errors import plural, quote
from detval.runtime.arrays import Array

_SAMPLED_DETECTIONS = 20_000


class Renumbering(NamedTuple):
    evidence: str
    is_shift: bool  # By one.
    remedy: str  # A template for `advice`.


def find_renumbering(card: Scorecard) -> Renumbering | None:
    outcomes, detections = card.outcomes, card.inputs.detections
    if outcomes.class_count < 2 or not len(outcomes.score):
        return None
    links = _well_placed_sample(card)
    said, meant = outcomes.label[links.detection].astype(np.int64), outcomes.object_label[links.object]
    is_explained = _usual_meaning(said, meant, outcomes.class_count)[said] == meant
    moved = is_explained & (said != meant)
    is_consistent = is_explained.sum() >= 0.7 * len(said)
    is_repeated = moved.sum() >= max(3, 1.5 * len(set(said[moved].tolist())))  # One box a class fits any numbering.
    if not (is_consistent and is_repeated and moved.sum() >= 0.4 * len(said)):
        return None
    shifts = meant[moved] - said[moved]
    shift = int(np.median(shifts))
    is_shift = abs(shift) == 1 and (shifts == shift).mean() >= 0.8
    names = card.class_names
    example = int(moved.argmax())
    evidence = (
        f"{moved.sum():,} of {plural(len(said), 'well-placed detection')} lie on another class, as "
        f"{quote(names[said[example]])} on {quote(names[meant[example]])} at "
        f"{detections.origin.at(links.detection[example])}"
    )
    if is_shift:
        return Renumbering(evidence, True, f"use {{class_offset={shift}}}")
    return Renumbering(evidence, False, f"give the detector's own list with {{{names_option(card.inputs.truth)}}}")


def _well_placed_sample(card: Scorecard) -> Links:
    """Detections and the objects that they lie on, whatever their classes, in evenly spaced images."""
    outcomes = card.outcomes
    stride = len(outcomes.score) // _SAMPLED_DETECTIONS + 1
    in_sample = np.arange(outcomes.image_count) % stride == 0
    detections = in_sample[outcomes.image] & (outcomes.label >= 0)
    objects = in_sample[outcomes.object_image] & outcomes.counted_objects()
    return match_across_classes(card, detections, objects, iou=0.5)


def _usual_meaning(said: Array, meant: Array, class_count: int) -> Array:
    """What each detected class most often lies on, one to one, or -1."""
    pairs, counts = np.unique(said * class_count + meant, return_counts=True)
    meaning, is_taken = np.full(class_count, -1), np.zeros(class_count, np.bool_)
    for pair in pairs[np.argsort(-counts, kind="stable")].tolist():
        label, object_label = divmod(pair, class_count)
        if meaning[label] < 0 and not is_taken[object_label]:
            meaning[label], is_taken[object_label] = object_label, True
    return meaning
