"""The images and classes that one evaluation covers."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from detval.data.catalog import Classes, Images
from detval.data.dataset import Detections, GroundTruth
from detval.data.join.lookup import find_classes, find_images
from detval.data.records import ONLY_CLASS
from detval.engine.protocol import Protocol
from detval.io.keys import Key
from detval.runtime.arrays import Bools, Indices


@dataclass(frozen=True, eq=False)
class Scope:
    images: Images  # All of the ground truth's, which `Outcomes.image` refers to.
    classes: Classes  # The scored ones, which `Outcomes.label` refers to.
    selected: Bools | None = None  # The scored images, if not all.
    scored_label: Indices | None = None  # For each of the data's classes, and then for -1: its scored class or -1.

    @property
    def image_count(self) -> int:
        """The number of scored images."""
        return len(self.images) if self.selected is None else int(self.selected.sum())

    @property
    def is_scored(self) -> Bools:
        """For each image."""
        return np.ones(len(self.images), np.bool_) if self.selected is None else self.selected

    def fingerprint(self, of_ground_truth: str) -> str:
        """The ground truth's fingerprint, changed by any choice of images or classes."""
        import hashlib

        is_whole = self.scored_label is None or (self.scored_label[:-1] >= 0).all()
        if is_whole and (self.selected is None or self.selected.all()):
            return of_ground_truth
        choices = (self.selected, None if self.scored_label is None or is_whole else self.scored_label >= 0)
        chosen = [None if choice is None else np.flatnonzero(choice).tolist() for choice in choices]
        return hashlib.sha256(json.dumps([of_ground_truth, *chosen]).encode()).hexdigest()

    def labels(self, image: Indices, label: Indices) -> Indices:
        """Each row's scored class, or -1 if it is out of scope."""
        if self.scored_label is not None:
            label = self.scored_label[label]
        return label if self.selected is None else np.where(self.selected[image], label, np.int32(-1))


def make_scope(
    truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    image_ids: Iterable[Key] | None = None,
    classes: Iterable[Key] | None = None,
) -> Scope:
    """`image_ids` are ids or file names, and `classes` names or ids. None is all."""
    selected = truth.selected
    if image_ids is not None:
        asked = np.zeros(len(truth.images), np.bool_)
        asked[find_images(list(image_ids), truth.images, "image_ids")] = True
        selected = asked if selected is None else asked & selected
    if protocol.skips_corrupt_images and truth.corrupt_images:
        is_sound = np.array([key not in truth.corrupt_images for key in truth.images.ids], np.bool_)
        selected = is_sound if selected is None else is_sound & selected
    known = detections.classes
    if classes is None and not protocol.class_agnostic:
        return Scope(truth.images, known, selected)
    kept = list(range(len(known))) if classes is None else sorted(set(find_classes(list(classes), known, "classes")))
    scored_label = np.full(len(known) + 1, -1, np.int32)
    scored_label[kept] = 0 if protocol.class_agnostic else np.arange(len(kept))
    scored = Classes.of([ONLY_CLASS]) if protocol.class_agnostic else known.take(kept)
    return Scope(truth.images, scored, selected, scored_label)
