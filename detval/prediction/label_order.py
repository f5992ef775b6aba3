"""A last check on labels that nothing stated: a model may have been trained on the classes in another order."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from detval.analysis.other_readings import is_plainly_better
from detval.api import evaluate, load_detections
from detval.data.dataset import Detections, GroundTruth
from detval.errors import InputError, listing
from detval.prediction.labels import NAMES_ADVICE, Labels, class_keys
from detval.result import Result
from detval.runtime.arrays import Indices
from detval.runtime.interface import advice
from detval.runtime.progress import hidden


def require_likely_order(truth: GroundTruth, results: Path, labels: Labels, name: str) -> None:
    """Refuse labels that would score plainly far better in another order. The better score never chooses by itself."""
    if labels.is_stated or len(truth.classes) < 2:
        return
    with hidden():
        detections = load_detections(results, truth, iou_type="bbox")
        result = _scored(truth, detections)
        order = _likeliest_order(result, len(truth.classes))
        if np.array_equal(order, np.arange(len(order))):
            return
        own = result.metrics["AP50"]
        other = _scored(truth, replace(detections, label=order[detections.label])).metrics["AP50"]
    if is_plainly_better(other, own):
        position = {key: position for position, key in enumerate(class_keys(truth))}
        names = (
            truth.classes.names[order[position[key]]] for _, key in sorted(labels.classes.items()) if key is not None
        )
        raise InputError(
            f"{name}: its labels score an AP50 of {own:.3f} as {labels.setting.value}, and {other:.3f} as "
            f"{listing(names, 12)}{advice(NAMES_ADVICE, 'keep them with {labels=' + str(labels.setting.value) + '}')}"
        )


def _scored(truth: GroundTruth, detections: Detections) -> Result:
    return evaluate(truth, detections, "coco", "bbox", iou=0.5)


def _likeliest_order(result: Result, count: int) -> Indices:
    """For each class as predicted, the class that it would be, one to one. The largest confusions are paired first."""
    scores = result.inputs.detections.score
    objects = len(result.inputs.truth)
    threshold = np.sort(scores)[-objects] if 0 < objects < len(scores) else None  # As many detections as objects.
    cells = result.confusion_matrix(threshold).cells
    pairs = [(int(cells.columns[i]), int(cells.rows[i])) for i in np.argsort(-cells.counts, kind="stable")]
    order, is_free = np.full(count, -1, np.int32), np.ones(count, np.bool_)
    for predicted, actual in [*pairs, *((own, own) for own in range(count))]:
        if max(predicted, actual) < count and order[predicted] < 0 and is_free[actual]:
            order[predicted], is_free[actual] = actual, False
    order[order < 0] = np.flatnonzero(is_free)
    return order
