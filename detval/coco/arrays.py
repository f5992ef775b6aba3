"""The arrays that `accumulate` leaves in `eval`, and the means that summaries take of them."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np

from detval.engine.accumulation import Accumulator
from detval.engine.interpolation import at_levels
from detval.engine.level_arrays import Arrays, full_arrays
from detval.engine.outcomes import Outcomes
from detval.engine.ranking import rank
from detval.errors import InputError, quote
from detval.runtime.arrays import Array, Floats
from detval.runtime.threads import thread_count

UNDEFINED = -1.0


def arrays_of(parts: Sequence[Outcomes], params: Any) -> Arrays:
    """From outcomes for all area ranges, or from one for each. Thresholds and recall levels may be in any order."""
    levels, threads = np.ravel(params.recThrs).astype(float), thread_count(None)
    if not len(levels) or not ((levels >= 0) & (levels <= 1)).all():
        raise InputError(f"params.recThrs: found {quote(levels)}, expected numbers from 0 to 1")
    interpolation = at_levels(np.sort(levels))
    by_part = [full_arrays(Accumulator(part, rank(part, threads), threads), interpolation, UNDEFINED) for part in parts]
    arrays = by_part[0]
    if len(by_part) > 1:
        arrays = Arrays(*(np.concatenate(each, axis=-2) for each in zip(*by_part, strict=True)))
    precision, recall, scores = (_in_order_of(params.iouThrs, values, axis=0) for values in arrays)
    return Arrays(_in_order_of(levels, precision, axis=1), recall, _in_order_of(levels, scores, axis=1))


def undefined_arrays(params: Any) -> Arrays:
    """Those of an evaluation without objects."""
    classes = len(params.catIds) if params.useCats else 1
    shape = (len(params.iouThrs), len(params.recThrs), classes, len(params.areaRng), len(params.maxDets))
    precision = np.full(shape, UNDEFINED)
    return Arrays(precision, precision[:, 0].copy(), precision.copy())


def _in_order_of(keys: Any, values: Floats, axis: int) -> Floats:
    """`values` follow the sorted keys along this axis."""
    keys = np.ravel(keys)
    return values if (np.diff(keys) >= 0).all() else values.take(np.argsort(np.argsort(keys)), axis)


def as_eval(params: Any, **arrays: Array) -> dict[str, Any]:
    date = datetime.datetime.now().strftime("%Y-%m-%d %H:%M:%S")
    return {"params": params, "counts": list(arrays["precision"].shape), "date": date, **arrays}


def mean_of(values: Floats, thresholds: Any = (), iou: float | None = None) -> float:
    """Of the values that are defined, or else -1. `iou` picks one of the `thresholds`, which are the first axis."""
    if iou is not None:
        values = values[np.ravel(thresholds) == iou]
    defined = values[values > UNDEFINED]
    return defined.mean() if len(defined) else UNDEFINED
