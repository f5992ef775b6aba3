"""A protocol is a frozen value: every rule in which the references differ is one field."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from detval.data.catalog import PoseFormat
from detval.data.dataset import Flag
from detval.errors import InputError, quote, require_choice
from detval.geometry.iou_types import IOU_TYPES, IouType
from detval.options import INTERPOLATIONS, Numbers, ProtocolOptions, Unpack
from detval.runtime.interface import option_name, spelled

AreaRange = tuple[str, float, float]

MAX_THRESHOLDS, MAX_CAPS, MAX_AREA_RANGES = 1001, 100, 100
MAX_INPUT_SIZE = 4096
ANY_AREA: AreaRange = ("all", 0.0, 1e300)

_COCO_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
_COCO_AREAS = (("all", 0.0, 1e10), ("small", 0.0, 32.0**2), ("medium", 32.0**2, 96.0**2), ("large", 96.0**2, 1e10))
_PERSON_SIGMAS = (0.26, 0.25, 0.25, 0.35, 0.35, 0.79, 0.79, 0.72, 0.72, 0.62, 0.62, 1.07, 1.07, 0.87, 0.87, 0.89, 0.89)
COCO_SIGMAS = tuple(sigma / 10.0 for sigma in _PERSON_SIGMAS)
_CROWDPOSE_SIGMAS = (*COCO_SIGMAS[5:], 0.79 / 10.0, 0.79 / 10.0)  # The limbs, then the top of the head and the neck.
_CROWDING = (("easy", 0.0, math.nextafter(0.2, 0)), ("medium", 0.2, math.nextafter(0.8, 0)), ("hard", 0.8, 1e10))

_EXTRA_METRIC = re.compile(r"oLRP|MR|FROC(@\d{0,9}\.?\d{1,9})?")
_MAX_EXTRA_METRICS = 100


@dataclass(frozen=True)
class Protocol:
    """The rules of one evaluation. The defaults are COCO's."""

    name: str = "coco"
    iou_type: str = "bbox"
    iou_thresholds: tuple[float, ...] = _COCO_THRESHOLDS  # rising
    interpolation: str = "101-point"
    max_detections: tuple[int, ...] = (1, 10, 100)  # rising; empty for no cap
    area_ranges: tuple[AreaRange, ...] = _COCO_AREAS  # closed at both ends; the first is the headline's
    ranges_by: str | None = None  # A field of the images, whose values the ranges hold in place of areas.
    class_agnostic: bool = False
    sigmas: tuple[float, ...] = ()

    # Overlap
    pixel: float = 0.0  # Added to a box's width and height: 1 where corners are inclusive pixels.
    single_precision: bool = False  # Box IoU and the thresholds are in float32.
    union_epsilon: float = 0.0  # Added to the divisor of box IoU.
    clips_boxes: bool = False  # To their images.
    box_area_share: float | None = None  # For keypoints: an object's area is this share of its box's.
    dilation_ratio: float = 0.02  # For boundary IoU: the boundary's width, as a share of the image's diagonal.
    probiou: bool = False  # Oriented boxes are compared as Gaussians.
    input_size: int | None = None  # Masks are compared in a network's input of this size, objects on its coarse grid.
    even_sigmas: bool = False  # Unless sigmas are given, those of K points that are not COCO's are 1 / K.
    above_threshold: bool = False  # An overlap must exceed the threshold, not merely reach it.
    must_touch: bool = False  # At threshold 0, shapes must still overlap.
    highest_threshold: float = 1 - 1e-10  # Higher ones are lowered to this, so that rounding cannot fail a perfect box.

    # Matching
    best_blocks: bool = False  # A detection whose best object is taken may not try the next.
    last_wins_ties: bool = True  # Of objects with equal overlap.
    ignored_flags: int = Flag.CROWD  # Such objects are not counted, and excuse the detections that they match.
    region_flags: int = Flag.CROWD  # These match any number of detections, by the share of each that they cover.
    dropped_flags: int = 0  # These are treated as if they were not there.
    ignored_last: bool = True  # Ignored objects are tried only when no counted one fits.
    cap_scope: Literal["cell", "image", "class"] = "cell"  # A cell is one class in one image.
    federated: bool = False  # Detections count only in cells that annotators checked.
    drops_unknown_images: bool = False  # Detections on images that the ground truth lacks are dropped, not refused.
    skips_corrupt_images: bool = False  # Those that Ultralytics' loader rejects are not scored.
    follows_oriented_boxes: bool = False  # If both sides have them and no IoU type is given, they are what is scored.
    ignores_empty_poses: bool = True  # Or else an object without labelled keypoints counts, and cannot be found.
    drops_empty_objects: bool = False
    drops_empty_detections: bool = False
    lowest_score: float | None = None  # Detections at or below it are dropped.
    lowest_region_score: float | None = None  # Those at or below it cannot find a counted region.

    # Accumulation
    tie_order: Literal["image", "file"] = "image"  # Equal scores rank by image and then by row, or by row alone.
    epsilon: float = 2.0**-52  # Added to the divisor of precision.
    summary: Literal["coco", "lvis", "mean", "ultralytics", "crowdhuman", "crowdpose"] = "coco"
    extra_metrics: tuple[str, ...] = ()  # They follow the summary's own.

    @staticmethod
    def named(name: str) -> "Protocol":
        """One of the standard protocols, such as "coco" or "voc07"."""
        require_choice("protocol", str(name).lower(), _STANDARD)
        return _STANDARD[name.lower()]

    @property
    def needs(self) -> IouType:
        """What its IoU type needs."""
        return IOU_TYPES[self.iou_type]

    @property
    def box_pixel(self) -> float:
        """`pixel` where it applies."""
        return self.pixel if self.needs.is_box else 0.0

    def headline_only(self) -> "Protocol":
        """The same headline AP, as the metric "mAP", without the work that only other metrics need."""
        ranges, caps = self.area_ranges[:1], self.max_detections[-1:]
        plain = replace(self, name="", summary="mean", extra_metrics=(), ranges_by=None)
        return replace(plain, area_ranges=ranges, max_detections=caps)

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        return {name: _nested(value, list) for name, value in asdict(self).items()}

    @staticmethod
    def from_dict(settings: Mapping[str, Any]) -> "Protocol":
        """The inverse of `to_dict`."""
        return Protocol(**{name: _nested(value, tuple) for name, value in settings.items()})

    def threshold_index(self, iou: float | None) -> int:
        """The position of one of the thresholds. By default that of 0.5, or else the lowest."""
        position = self.find_threshold(0.5 if iou is None else iou)
        if position is None and iou is not None:
            evaluated = ", ".join(f"{threshold:g}" for threshold in self.iou_thresholds)
            raise InputError(f"found the IoU {quote(iou)}, expected one of the evaluated thresholds: {evaluated}")
        return position or 0

    def find_threshold(self, iou: float) -> int | None:
        # The tolerance covers linspace's 0.8999999999999999 and thresholds in float32.
        gap, position = min((abs(threshold - iou), i) for i, threshold in enumerate(self.iou_thresholds))
        return position if gap < 1e-7 else None


def _nested(value: Any, kind: type) -> Any:
    if isinstance(value, list | tuple):
        return kind(_nested(member, kind) for member in value)
    return int(value) if isinstance(value, Flag) else value


_VOC = Protocol(
    name="voc12",
    iou_thresholds=(0.5,),
    interpolation="all-point",
    max_detections=(),
    area_ranges=(ANY_AREA,),
    pixel=1.0,
    must_touch=True,
    highest_threshold=1.0,
    best_blocks=True,
    last_wins_ties=False,
    ignored_flags=Flag.DIFFICULT | Flag.CROWD | Flag.IGNORE,
    region_flags=0,
    ignored_last=False,
    tie_order="file",
    epsilon=0.0,
    summary="mean",
)
_LVIS = Protocol(
    name="lvis",
    max_detections=(300,),
    ignored_flags=Flag.IGNORE,
    region_flags=0,
    cap_scope="image",
    federated=True,
    drops_empty_objects=True,
    drops_empty_detections=True,
    summary="lvis",
)
_STANDARD = {
    "coco": Protocol(),
    "voc07": replace(_VOC, name="voc07", interpolation="11-point"),
    "voc12": _VOC,
    "lvis": _LVIS,
    "lvis-fixed": replace(_LVIS, name="lvis-fixed", max_detections=(10_000,), cap_scope="class"),
    "openimages": replace(
        _VOC,
        name="openimages",
        max_detections=(10_000,),
        pixel=0.0,
        must_touch=False,
        ignored_flags=0,
        region_flags=Flag.CROWD,
        federated=True,
        drops_unknown_images=True,
        drops_empty_detections=True,
        lowest_score=-10.0,
        lowest_region_score=0.0,
    ),
    "dota": replace(_VOC, name="dota", iou_type="obb", interpolation="11-point", above_threshold=True),
    "ultralytics": replace(
        _VOC,
        name="ultralytics",
        iou_thresholds=_COCO_THRESHOLDS,
        interpolation="trapezoid",
        pixel=0.0,
        single_precision=True,
        must_touch=False,
        best_blocks=False,
        ignored_flags=0,
        dropped_flags=Flag.CROWD | Flag.REPEATED,
        box_area_share=0.53,
        probiou=True,
        input_size=640,
        even_sigmas=True,
        skips_corrupt_images=True,
        follows_oriented_boxes=True,
        ignores_empty_poses=False,
        summary="ultralytics",
    ),
    "crowdhuman": replace(
        _VOC,
        name="crowdhuman",
        interpolation="raw-trapezoid",
        pixel=0.0,
        union_epsilon=1e-6,
        clips_boxes=True,
        above_threshold=True,
        best_blocks=False,
        region_flags=_VOC.ignored_flags,
        summary="crowdhuman",
    ),
    "crowdpose": Protocol(
        name="crowdpose",
        iou_type="keypoints",
        max_detections=(20,),
        area_ranges=(ANY_AREA, *_CROWDING),
        ranges_by="crowdIndex",
        sigmas=_CROWDPOSE_SIGMAS,
        box_area_share=0.53,
        ignored_flags=Flag.CROWD | Flag.NO_KEYPOINTS,
        summary="crowdpose",
    ),
}


def make_protocol(
    protocol: str | Protocol = "coco", *, iou_type: str | None = None, **options: Unpack[ProtocolOptions]
) -> Protocol:
    """A named or given protocol, changed by each option that is not None."""
    if not isinstance(protocol, Protocol):
        protocol = Protocol.named(protocol)
    if iou_type is not None and iou_type != protocol.iou_type:
        require_choice("iou_type", iou_type, IOU_TYPES)
        protocol = replace(protocol, iou_type=iou_type)
        protocol = _for_keypoints(protocol) if protocol.needs.has_keypoints else _without_keypoints(protocol)
    changes: dict[str, Any] = {}
    if (iou := options.get("iou")) is not None:
        changes["iou_thresholds"] = _thresholds(iou)
    if (interpolation := options.get("interpolation")) is not None:
        require_choice("interpolation", interpolation, INTERPOLATIONS)
        changes["interpolation"] = interpolation
    if (caps := options.get("max_detections")) is not None:
        changes["max_detections"] = _caps(caps)
    if (area_ranges := options.get("area_ranges")) is not None:
        changes["area_ranges"] = _area_ranges(area_ranges, protocol.area_ranges[0])
        changes["ranges_by"] = None
    if (class_agnostic := options.get("class_agnostic")) is not None:
        changes["class_agnostic"] = bool(class_agnostic)
    if (sigmas := options.get("sigmas")) is not None:
        changes["sigmas"] = _sigmas(sigmas, protocol)
    if (dilation_ratio := options.get("dilation_ratio")) is not None:
        changes["dilation_ratio"] = _dilation_ratio(dilation_ratio, protocol)
    if (input_size := options.get("input_size")) is not None:
        changes["input_size"] = _input_size(input_size, protocol)
    if (extra_metrics := options.get("extra_metrics")) is not None:
        changes["extra_metrics"] = _extra_metrics(extra_metrics)
    return replace(protocol, **changes) if changes else protocol


def with_sigmas_of(pose_format: PoseFormat | None, protocol: Protocol) -> Protocol:
    """For where the user gives none: the sigmas that the ground truth states, or else the protocol's for its points."""
    if pose_format is None or not protocol.needs.has_keypoints:
        return protocol
    if pose_format.sigmas:
        return replace(protocol, sigmas=pose_format.sigmas)
    if protocol.even_sigmas and (pose_format.points, pose_format.has_visibility) != (len(COCO_SIGMAS), True):
        return replace(protocol, sigmas=(1 / pose_format.points,) * pose_format.points)
    return protocol


def _without_keypoints(protocol: Protocol) -> Protocol:
    return replace(protocol, sigmas=(), ignored_flags=protocol.ignored_flags & ~Flag.NO_KEYPOINTS)


def _for_keypoints(protocol: Protocol) -> Protocol:
    flags = protocol.ignored_flags | (Flag.NO_KEYPOINTS if protocol.ignores_empty_poses else 0)
    protocol = replace(protocol, sigmas=COCO_SIGMAS, ignored_flags=flags)
    if protocol.summary != "coco":  # COCO's summary of keypoints has a cap and ranges of its own.
        return protocol
    return replace(protocol, max_detections=(20,), area_ranges=(_COCO_AREAS[0], *_COCO_AREAS[2:]))


def _numbers(option: str, value: Any, expected: str, limit: int) -> list[float]:
    """A number, a sequence of them, or their text with commas between."""
    try:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):  # As a command gives them.
            value = " ".join(value)
        numbers = np.array(re.findall(r"[^\s,\[\]]+", value) if isinstance(value, str) else value, np.float64, ndmin=1)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if numbers.ndim != 1 or np.isnan(numbers).any():
        raise InputError(f"{option_name(option)}: found {quote(value)}, expected {expected}")
    if len(numbers) > limit:
        raise InputError(f"{option_name(option)}: found {len(numbers):,} values, the limit is {limit:,}")
    return numbers.tolist()


def _thresholds(value: Any) -> tuple[float, ...]:
    expected = "thresholds from 0 to 1, such as 0.5 or 0.5,0.75 or first:last:step"
    if isinstance(value, str) and value.count(":") == 2:
        first, last, stride = _numbers("iou", value.split(":"), expected, 3)
        steps = (last - first) / stride if stride > 0 else -1
        if not 0 <= steps < MAX_THRESHOLDS or abs(steps - round(steps)) > 1e-6:
            raise InputError(
                f"{option_name('iou')}: found {quote(value)}, expected first:last:step with a step that ends at last"
            )
        value = np.linspace(first, last, round(steps) + 1)
    thresholds = sorted(set(_numbers("iou", value, expected, MAX_THRESHOLDS)))
    if not thresholds or thresholds[0] < 0 or thresholds[-1] > 1:
        raise InputError(f"{option_name('iou')}: found {quote(value)}, expected {expected}")
    return tuple(thresholds)


def _caps(value: Any) -> tuple[int, ...]:
    expected = "whole numbers of 1 or more, such as 1,10,100, or 'none'"
    caps = [] if isinstance(value, str) and value == "none" else _numbers("max_detections", value, expected, MAX_CAPS)
    if not all(1 <= cap < 2**62 and cap.is_integer() for cap in caps):
        raise InputError(f"{option_name('max_detections')}: found {quote(value)}, expected {expected}")
    return tuple(sorted(set(map(int, caps))))


def _area_ranges(value: Any, whole: AreaRange) -> tuple[AreaRange, ...]:
    expected = "names with a lowest and a highest area, such as tiny=0:256,rest=256:inf"
    if isinstance(value, str):
        pieces = [piece.partition("=") for piece in value.split(",")]
        value = {name.strip(): bounds.split(":") for name, _, bounds in pieces}
    if not isinstance(value, Mapping) or len(value) >= MAX_AREA_RANGES:
        raise InputError(
            f"{option_name('area_ranges')}: found {quote(value)}, expected fewer than {MAX_AREA_RANGES} {expected}"
        )
    ranges = {"all": whole}
    for name, given in value.items():
        bounds = _numbers(f"{option_name('area_ranges')}: {quote(name)}", given, expected, 2)
        if len(bounds) != 2 or bounds[0] > bounds[1]:
            raise InputError(f"{option_name('area_ranges')}: {quote(name)}: found {quote(given)}, expected {expected}")
        ranges[str(name)] = (str(name), max(bounds[0], 0.0), min(bounds[1], ANY_AREA[2]))
    return tuple(ranges.values())


def _sigmas(value: Numbers, protocol: Protocol) -> tuple[float, ...]:
    if not protocol.needs.has_keypoints:
        needed = spelled({"iou_type": "keypoints"})
        raise InputError(f"{option_name('sigmas')}: they apply to {needed}, and this run is {protocol.iou_type}")
    sigmas = _numbers("sigmas", value, "one positive number for each keypoint", 100_000)
    if not sigmas or not all(0 < sigma < np.inf for sigma in sigmas):
        raise InputError(
            f"{option_name('sigmas')}: found {quote(value)}, expected one positive number for each keypoint"
        )
    return tuple(sigmas)


def _dilation_ratio(value: float, protocol: Protocol) -> float:
    option, expected = option_name("dilation_ratio"), "a share above 0 and up to 1, such as 0.02"
    if not protocol.needs.is_eroded:
        needed = spelled({"iou_type": "boundary"})
        raise InputError(f"{option}: it applies to {needed}, and this run is {protocol.iou_type}")
    ratios = _numbers("dilation_ratio", value, expected, 1)
    if not ratios or not 0 < ratios[0] <= 1:
        raise InputError(f"{option}: found {quote(value)}, expected {expected}")
    return ratios[0]


def _input_size(value: int, protocol: Protocol) -> int:
    option, expected = option_name("input_size"), f"a whole number of pixels from 32 to {MAX_INPUT_SIZE:,}"
    if protocol.input_size is None or not protocol.needs.is_raster or protocol.needs.is_eroded:
        needed = spelled({"protocol": "ultralytics", "iou_type": "segm"})
        raise InputError(f"{option}: it applies to {needed}, and this run is {protocol.name} {protocol.iou_type}")
    sizes = _numbers("input_size", value, expected, 1)
    if not sizes or not (32 <= sizes[0] <= MAX_INPUT_SIZE and sizes[0].is_integer()):
        raise InputError(f"{option}: found {quote(value)}, expected {expected}")
    return 32 * math.ceil(sizes[0] / 32)  # Ultralytics rounds it up to its networks' stride.


def is_extra_metric(name: object) -> bool:
    return isinstance(name, str) and bool(_EXTRA_METRIC.fullmatch(name))


def _extra_metrics(value: str | Iterable[str]) -> tuple[str, ...]:
    names = re.findall(r"[^\s,]+", value) if isinstance(value, str) else list(value)
    if len(names) > _MAX_EXTRA_METRICS or not all(map(is_extra_metric, names)):
        expected = f"up to {_MAX_EXTRA_METRICS} of oLRP, MR, FROC, and FROC@ with false positives per image, as FROC@2"
        raise InputError(f"{option_name('extra_metrics')}: found {quote(value)}, expected {expected}")
    return tuple(dict.fromkeys(names))
