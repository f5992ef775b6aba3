"""From the `params` of pycocotools and its kin to a protocol."""

import copy
import functools
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from detval.engine.protocol import MAX_AREA_RANGES, MAX_CAPS, MAX_THRESHOLDS, Protocol, make_protocol
from detval.errors import InputError, quote

_STANDARD = {kind: make_protocol("coco", iou_type=kind) for kind in ("bbox", "segm", "keypoints")}
_replaced = functools.lru_cache(maxsize=16)(replace)  # A training loop asks for the same one with each batch.
_FLAT = {"imgIds", "catIds", "maxDets", "iouThrs", "recThrs", "areaRngLbl", "imgCountLbl"}


def protocol_of(params: Any) -> Protocol | None:
    """None for params under which pycocotools does something that the engine does not."""
    if params.iouType not in _STANDARD or not len(params.imgIds) or not len(params.catIds):
        return None
    standard = _STANDARD[params.iouType]
    is_rising = all(low <= high for low, high in pairwise(_thresholds(params)))
    if not is_rising or _fault(params) or (standard.needs.has_keypoints and not params.useCats):
        return None
    return with_params(standard, params)


def with_params(protocol: Protocol, params: Any, **rules: Any) -> Protocol:
    """The protocol with these thresholds, caps and ranges. Its thresholds rise, and `arrays_of` orders them back."""
    if fault := _fault(params):
        name, expected = fault
        raise InputError(f"params.{name}: found {quote(getattr(params, name))}, expected {expected}")
    return _replaced(
        protocol,
        iou_thresholds=tuple(sorted(_thresholds(params))),
        max_detections=tuple(map(int, params.maxDets)),
        area_ranges=tuple((str(i), float(bounds[0]), float(bounds[1])) for i, bounds in enumerate(params.areaRng)),
        class_agnostic=not params.useCats,
        sigmas=tuple(np.ravel(params.kpt_oks_sigmas).tolist()) if protocol.needs.has_keypoints else (),
        **rules,
    )


def _thresholds(params: Any) -> list[float]:
    return np.ravel(params.iouThrs).astype(float).tolist()


def _fault(params: Any) -> tuple[str, str] | None:
    """A parameter that the engine cannot take, and what it expects there."""
    thresholds, caps = _thresholds(params), params.maxDets
    if not 0 < len(thresholds) <= MAX_THRESHOLDS or not all(threshold >= 0 for threshold in thresholds):
        return "iouThrs", f"1 to {MAX_THRESHOLDS:,} numbers that are not negative"
    if not 0 < len(caps) <= MAX_CAPS or not all(isinstance(cap, int | np.integer) and cap >= 1 for cap in caps):
        return "maxDets", f"1 to {MAX_CAPS} whole numbers of 1 or more"
    if not 0 < len(params.areaRng) < MAX_AREA_RANGES:
        return "areaRng", f"1 to {MAX_AREA_RANGES - 1} ranges"
    if params.useCats not in (0, 1):
        return "useCats", "0 or 1"
    if len(set(params.catIds)) < len(params.catIds):
        return "catIds", "each category once"
    return None


def copied(params: Any) -> Any:
    """As deep a copy as `deepcopy`'s, without its visit to each of thousands of numbers."""
    twin = copy.copy(params)
    for name, value in vars(params).items():
        if name == "areaRng" and type(value) is list:
            twin.areaRng = list(map(copy.copy, value))
        elif name in _FLAT:
            setattr(twin, name, copy.copy(value))
        else:
            setattr(twin, name, copy.deepcopy(value))
    return twin


def require_no_overrides(evaluator: object, steps: tuple[str, ...]) -> None:
    """A facade has none of its package's inner steps, and would pass over a subclass's version of one."""
    if overridden := [name for name in steps if hasattr(evaluator, name)]:
        raise NotImplementedError(
            f"{type(evaluator).__name__} overrides {overridden[0]}, which detval's engine does not call. "
            "Override it in a subclass of detval.coco.COCOeval, or use the original package."
        )
