"""One row for each detection, object, image or class, as columns that pandas and polars take directly."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from detval.data.boxes import as_corners
from detval.engine.curves import ratio
from detval.engine.outcomes import LEFT_OUT, OVER_CAP, UNCHECKED
from detval.engine.scorecard import Scorecard
from detval.geometry.base import Extents
from detval.io.keys import Key
from detval.runtime.arrays import Array, Bools

Columns = dict[str, Array]

_NOT_SCORED = {OVER_CAP: "over cap", UNCHECKED: "unchecked", LEFT_OUT: "left out"}


def key_column(keys: Sequence[Key]) -> Array:
    """Integers if all fit, and otherwise text."""
    if all(isinstance(key, int) and abs(key) < 2**63 for key in keys):
        return np.array(keys, np.int64)
    return np.array([str(key) for key in keys], object)


def _words(words: Sequence[str], choice: Array) -> Array:
    return np.array(words, object)[choice]


def _boxes(extents: Extents) -> Columns:
    return dict(zip(("xmin", "ymin", "xmax", "ymax"), as_corners(extents.boxes, extents.corners).T.copy(), strict=True))


def _is_kept(card: Scorecard, score_threshold: float | None) -> Bools:
    return card.outcomes.score >= (-np.inf if score_threshold is None else score_threshold)


def detection_rows(card: Scorecard, iou: float | None, score_threshold: float | None) -> Columns:
    outcomes, verdicts = card.outcomes, card.verdicts(iou)
    words = ["ignored", "tp", "fp", "below threshold", *_NOT_SCORED.values()]
    outcome = verdicts.is_hit + 2 * verdicts.is_false
    outcome[~_is_kept(card, score_threshold)] = 3
    for position, tier in enumerate(_NOT_SCORED, 4):
        outcome[outcomes.tier == tier] = position
    partner = np.where(outcome < 3, verdicts.partner, -1)
    columns = {
        "detection": np.arange(len(outcome)),
        "image_id": key_column(card.scope.images.ids)[outcomes.image],
        "class": _words([*card.class_names, ""], outcomes.label),
        "score": outcomes.score.copy(),
        "outcome": _words(words, outcome),
        "object": partner,
        "iou": np.where(partner >= 0, verdicts.overlap, np.nan),
    }
    columns |= _boxes(card.inputs.geometry.detections) if card.has_inputs else {}
    if card.has_surroundings:
        from detval.analysis.error_kinds import KINDS, diagnose

        kind = diagnose(card.surroundings(), card.protocol.threshold_index(iou)).kind
        columns["error"] = _words([*KINDS, ""], np.where(outcome == words.index("fp"), kind, -1))
    return columns


def object_rows(card: Scorecard, iou: float | None, score_threshold: float | None) -> Columns:
    outcomes, verdicts = card.outcomes, card.verdicts(iou)
    finder = np.where(np.append(_is_kept(card, score_threshold), False)[verdicts.finder], verdicts.finder, -1)
    outcome = np.select([finder >= 0, verdicts.is_counted, outcomes.object_label >= 0], [0, 1, 2], 3)
    columns = {
        "object": np.arange(len(finder)),
        "image_id": key_column(card.scope.images.ids)[outcomes.object_image],
        "class": _words([*card.class_names, ""], outcomes.object_label),
        "outcome": _words(["tp", "fn", "ignored", "left out"], outcome),
        "detection": finder,
        "score": np.append(outcomes.score, np.nan)[finder],
        "iou": np.append(verdicts.overlap, np.nan)[finder],
    }
    if not card.has_inputs:
        return columns
    if (ids := card.inputs.truth.origin.ids) is not None:
        columns["annotation_id"] = (
            ids.copy() if ids.dtype != object else key_column(["" if i is None else i for i in ids])
        )
    return columns | _boxes(card.inputs.geometry.objects)


def image_rows(card: Scorecard, iou: float | None, score_threshold: float | None) -> Columns:
    """For the scored images."""
    outcomes, verdicts, images = card.outcomes, card.verdicts(iou), card.scope.images
    count, is_kept = partial(np.bincount, minlength=len(images)), _is_kept(card, score_threshold)
    is_hit = verdicts.is_hit & is_kept
    objects, tp = count(outcomes.object_image[verdicts.is_counted]), count(outcomes.image[is_hit])
    fp = count(outcomes.image[verdicts.is_false & is_kept])
    columns = {
        "image_id": key_column(images.ids),
        "file_name": np.array([name or "" for name in images.file_names], object),
        "objects": objects,
        "tp": tp,
        "fp": fp,
        "fn": objects - tp,
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, objects),
        "mean_iou": ratio(count(outcomes.image[is_hit], verdicts.overlap[is_hit]), tp),
    }
    selected = card.scope.selected
    return columns if selected is None else {name: column[selected] for name, column in columns.items()}


def class_rows(per_class: dict[str, dict[str, float]]) -> Columns:
    names = next(iter(per_class.values()), {})
    columns = {name: np.array([row[name] for row in per_class.values()]) for name in names}
    return {"class": np.array(list(per_class), object), **columns}


def curve_rows(card: Scorecard, iou: float | None) -> Columns:
    """Each class's curve, with a point for each distinct score."""
    threshold = card.protocol.threshold_index(iou)
    curves = [card.curve_at(label, threshold).by_threshold().columns() for label in range(len(card.class_names))]
    columns = {name: np.concatenate([curve[name] for curve in curves]) for name in (curves[0] if curves else ())}
    classes = np.repeat(np.array(card.class_names, object), [len(curve["score"]) for curve in curves])
    return {"class": classes, **{name.replace("false_positive_rate", "fp_per_image"): c for name, c in columns.items()}}
