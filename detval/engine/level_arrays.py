"""Precision and scores at each recall level, in pycocotools' layout."""

from typing import NamedTuple

import numpy as np

from detval.engine.accumulation import Accumulator, Tally, View
from detval.engine.interpolation import Interpolation
from detval.runtime.arrays import Floats, Floats3D, Indices
from detval.runtime.jit import kernel, unsigned
from detval.runtime.threads import run_tasks

_CELLS_WORTH_THREADS = 1 << 17


class Arrays(NamedTuple):
    """In pycocotools' layout, with NaN where it has -1."""

    precision: Floats  # threshold x recall level x class x area range x cap
    recall: Floats  # threshold x class x area range x cap
    scores: Floats  # like precision: the score at which each level is reached


def full_arrays(accumulator: Accumulator, interpolation: Interpolation, undefined: float) -> Arrays:
    """pycocotools' three arrays, holding `undefined` for classes without objects."""
    outcomes, rows = accumulator.outcomes, accumulator.ranking.rows
    ranges, caps = len(outcomes.protocol.area_ranges), max(len(outcomes.protocol.max_detections), 1)
    tally = accumulator.tally([View(a, m) for a in range(ranges) for m in range(caps)], interpolation, keep=2)
    views, classes, thresholds, levels = tally.samples.shape
    precision, scores = (np.empty((thresholds, levels, classes, views)) for _ in range(2))

    def work(threshold: int) -> None:
        _arrange(tally, threshold, rows, outcomes.score, undefined, precision[threshold], scores[threshold])

    threads = accumulator.threads if precision.size > _CELLS_WORTH_THREADS else 1
    run_tasks(work, range(thresholds), threads, "Accumulating")
    recall = np.where(tally.positives[0, :, :, None] > 0, tally.recall[0], undefined).T.copy()
    return Arrays(*(values.reshape(*values.shape[:-1], ranges, caps) for values in (precision, recall, scores)))


@kernel
def _arrange(
    tally: Tally, threshold: int, rows: Indices, score: Floats, undefined: float, precision: Floats3D, scores: Floats3D
) -> None:
    """Fill one threshold's level x class x view."""
    levels, classes, views = precision.shape
    for label in range(classes):
        for level in range(levels):
            for view in range(views):
                sample = reached_at = undefined
                if tally.positives[0, view, label] > 0:
                    sample = tally.samples[view, label, unsigned(threshold), level]
                    place = tally.sample_places[view, label, unsigned(threshold), level]
                    reached_at = score[unsigned(rows[unsigned(place)])] if place >= 0 else 0.0
                precision[level, label, view], scores[level, label, view] = sample, reached_at
