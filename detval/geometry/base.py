"""What the engine asks of a geometry."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from detval.runtime.arrays import Bools, Floats, Indices


class OverlapRules(Protocol):
    """The fields of a protocol that a geometry's builder may read."""

    @property
    def sigmas(self) -> tuple[float, ...]: ...
    @property
    def single_precision(self) -> bool: ...
    @property
    def highest_threshold(self) -> float: ...
    @property
    def pixel(self) -> float: ...
    @property
    def union_epsilon(self) -> float: ...
    @property
    def clips_boxes(self) -> bool: ...
    @property
    def box_area_share(self) -> float | None: ...
    @property
    def dilation_ratio(self) -> float: ...


class Extents(NamedTuple):
    """For each row, an upright box that holds its shape, and its area."""

    boxes: Floats  # N x 4
    corners: bool  # xyxy, or else xywh
    area: Floats | None = None  # For area ranges. Where it is None or NaN, the box's.
    exact_area: Floats | None = None  # Of a detection that is not a box. It bounds the overlap.


class Candidates(NamedTuple):
    """Pairs whose exact overlap is wanted. Any overlap below `floor` may be reported as 0."""

    detection: Indices
    object: Indices
    is_region: Bools  # The overlap is a share of the detection rather than of the union.
    floor: float


class Geometry(NamedTuple):
    objects: Extents
    detections: Extents
    refine: Callable[[Candidates], Floats] | None = None  # None: the boxes are the shapes.
    is_local: bool = True  # Shapes whose boxes are apart have no overlap.
    warnings: tuple[str, ...] = ()


def stated_or(stated: Floats | None, measured: Floats) -> Floats:
    """The areas that a source states, and the measured ones where it states none."""
    return measured if stated is None else np.where(np.isnan(stated), measured, stated)
