"""What the engine asks of a geometry."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from detval.geometry.crowding import PairLimit
from detval.runtime.arrays import Bools, Floats, Indices

_NEXT_TO_NOTHING = 1e-100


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
    @property
    def ignores_empty_poses(self) -> bool: ...
    @property
    def probiou(self) -> bool: ...
    @property
    def input_size(self) -> int | None: ...
    @property
    def dropped_flags(self) -> int: ...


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


@dataclass
class Reach:
    """For shapes that may overlap though their boxes do not: wider boxes, which touch for every pair that matters."""

    boxes: Callable[[float], tuple[Floats, Floats]]  # From a positive floor: the objects' and the detections', xyxy.
    _known: dict[float, tuple[Extents, Extents]] = field(default_factory=dict)

    def extents(self, floor: float) -> tuple[Extents, Extents]:
        if floor not in self._known:
            objects, detections = self.boxes(floor)
            area = np.full(len(detections), _NEXT_TO_NOTHING)  # Any shared area then passes the search's bound.
            self._known[floor] = Extents(objects, True), Extents(detections, True, exact_area=area)
        return self._known[floor]


class Geometry(NamedTuple):
    objects: Extents
    detections: Extents
    refine: Callable[[Candidates], Floats] | None = None  # None: the boxes are the shapes.
    reach: Reach | None = None  # None: the boxes bound the overlap.
    warnings: tuple[str, ...] = ()
    limit: PairLimit | None = None

    def for_search(self, floor: float) -> "Geometry":
        """With extents that bound the overlap of every pair that reaches `floor`."""
        if self.reach is None or floor <= 0:
            return self
        return Geometry(*self.reach.extents(floor), self.refine, limit=self.limit)


def in_single_precision(overlaps: Floats) -> Floats:
    """So that an overlap of three fifths reaches a threshold of 0.6 in float32."""
    return overlaps.astype(np.float32).astype(np.float64)


def stated_or(stated: Floats | None, measured: Floats) -> Floats:
    """The areas that a source states, and the measured ones where it states none."""
    return measured if stated is None else np.where(np.isnan(stated), measured, stated)
