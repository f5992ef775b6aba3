"""Joins the labels of batch after batch to a loaded ground truth's classes."""

from dataclasses import replace

import numpy as np

from detval.data.boxes import split_box_format
from detval.data.dataset import GroundTruth
from detval.data.records import Records
from detval.formats import loading
from detval.formats.base import ReadingOptions
from detval.io.keys import Key, Keys
from detval.streaming.buffer import Rows


class BatchJoiner:
    """A label means the same in every batch, so the full join runs only for a batch that brings a new one."""

    def __init__(self, truth: GroundTruth) -> None:
        self._truth = truth
        self._class_ids: dict[tuple[str, str | None], dict[Key, Key]] = {}  # By the way in which labels are read.

    def join(self, records: Records, counts: list[int], reading: ReadingOptions) -> tuple[Rows, tuple[str, ...]]:
        """The rows, whose images are the ground truth's already, and any warnings."""
        known = self._class_ids.setdefault((records.class_naming, reading.get("join_classes")), {})
        labels, is_plain = records.label, self._needs_only_labels(records)
        if is_plain and known.keys() >= set(labels.values):
            joined = replace(records, label=Keys([known[key] for key in labels.values], labels.codes))
            return Rows.of(joined, counts, None), ()
        loaded = loading.join(records, self._truth, {**reading, "join_images": "id", "detection_box_format": None})
        if is_plain and not loaded.warnings and loaded.classes is self._truth.classes:
            positions = np.empty(len(labels.values), np.int32)
            positions[labels.codes] = loaded.label
            known.update(zip(labels.values, (loaded.classes.ids[own] for own in positions.tolist()), strict=True))
        return Rows.of_detections(loaded, counts), loaded.warnings

    def _needs_only_labels(self, records: Records) -> bool:
        """Otherwise the join also reads the batch's own class names, settles angles or scales shapes."""
        is_in_same_units = split_box_format(records.box_format)[1] == self._truth.normalised
        return records.classes is None and records.oriented is None and is_in_same_units
