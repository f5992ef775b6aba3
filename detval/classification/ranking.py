"""AP and the area under the ROC curve, for each column of scores. Tied scores form one threshold."""

from typing import Any, NamedTuple

import numpy as np

from detval.classification.samples import Samples
from detval.engine.curves import Curve
from detval.engine.interpolation import INTERPOLATIONS, Interpolation, find_needed, integrate
from detval.runtime.arrays import Array, Bools, Floats, Floats2D, Indices
from detval.runtime.jit import kernel, step, unsigned
from detval.runtime.sorting import Groups, sort_by_score
from detval.runtime.threads import Span, even_spans, run_tasks

# "none" comes first, because the others turn the precisions into their envelope.
NAMES = ("none", "all-point", "11-point", "101-point")
_SCORES_PER_TASK = 1 << 19


class _Ranked(NamedTuple):
    """Some columns, one after another."""

    groups: Groups
    score: Floats
    is_positive: Bools


def _rank(samples: Samples, scores: Array, start: int, stop: int) -> _Ranked:
    score = np.array(scores[:, start:stop].T, np.float64, order="C").ravel()
    groups = Groups(np.arange(len(score), dtype=np.int32), np.arange(stop - start + 1, dtype=np.int64) * len(scores))
    sort_by_score(groups, score)
    return _Ranked(groups, score, samples.is_of(samples.scored[start:stop]).ravel())


def curve_of(samples: Samples, scores: Array, column: int) -> Curve:
    (rows, _), score, is_positive = _rank(samples, scores, column, column + 1)
    positives = int(is_positive.sum())
    return Curve.of_ranked(score[rows], is_positive[rows], positives, len(rows) - positives).by_threshold()


def areas(samples: Samples, scores: Array, threads: int) -> tuple[Floats, Floats]:
    """AP, as column x interpolation, and the ROC area of each column. Undefined ones are NaN."""
    ap, roc = np.full((scores.shape[1], len(NAMES)), np.nan), np.full(scores.shape[1], np.nan)
    interpolations: Any = tuple(INTERPOLATIONS[name] for name in NAMES)
    levels = max(len(interpolation.levels) for interpolation in interpolations)

    def work(span: Span) -> None:
        scratch = np.empty(len(scores) + 1), np.empty(levels, np.int32), np.empty(levels)
        _fill_areas(_rank(samples, scores, *span), interpolations, *scratch, ap[slice(*span)], roc[slice(*span)])

    run_tasks(work, even_spans(len(roc), max(_SCORES_PER_TASK // len(scores), 1)), threads, "Ranking")
    return ap, roc


@kernel
def _fill_areas(
    ranked: _Ranked,
    interpolations: tuple[Interpolation, Interpolation, Interpolation, Interpolation],
    precision: Floats,
    needed: Indices,
    samples: Floats,
    ap: Floats2D,
    roc: Floats,
) -> None:
    offsets = ranked.groups.offsets
    for column in range(len(roc)):
        positives, doubled_area = _sweep(ranked, offsets[column], offsets[column + 1], precision)
        if positives:
            roc[column] = doubled_area / (2 * positives * (offsets[column + 1] - offsets[column] - positives))
            for i in range(len(interpolations)):
                find_needed(interpolations[i], positives, needed)
                ap[column, i] = integrate(interpolations[i], precision, positives, positives, needed, samples)


@step
def _sweep(ranked: _Ranked, start: int, stop: int, precision: Floats) -> tuple[int, int]:
    """Give each positive the precision at the end of its ties.

    Returns the number of positives, and twice the number of pairs in which a positive beats a negative, with a tie
    as half.
    """
    rows, score, is_positive = ranked.groups.rows, ranked.score, ranked.is_positive
    tp = earlier_tp = doubled_area = 0
    first = start
    for i in range(start, stop):
        row = unsigned(rows[unsigned(i)])
        tp += is_positive[row]
        if i + 1 == stop or score[unsigned(rows[unsigned(i + 1)])] != score[row]:
            for hit in range(earlier_tp, tp):
                precision[hit] = tp / (i + 1 - start)
            doubled_area += (i + 1 - first - (tp - earlier_tp)) * (tp + earlier_tp)
            first, earlier_tp = i + 1, tp
    return tp, doubled_area
