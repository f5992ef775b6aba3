"""The settings that change a torchvision detector's output and are not in its weights, and where it keeps them."""

import inspect
import operator
from collections.abc import Mapping
from typing import Any

from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.models.detection.rpn import RPNHead

from detval.prediction.checkpoints.stored_settings import as_numbers
from detval.stored.runs import Value

ANCHOR_SETTINGS = ("anchor_sizes", "aspect_ratios")

_COLOURS = {"image_mean": "transform.image_mean", "image_std": "transform.image_std"}
_SIZES = {name: f"transform.{name}" for name in ("min_size", "max_size", "fixed_size", "size_divisible")}
_ONE_STAGE = {name: name for name in ("score_thresh", "nms_thresh", "detections_per_img", "topk_candidates")}
_TWO_STAGE = {
    "rpn_pre_nms_top_n_test": "rpn._pre_nms_top_n.testing",
    "rpn_post_nms_top_n_test": "rpn._post_nms_top_n.testing",
    "rpn_nms_thresh": "rpn.nms_thresh",
    "rpn_score_thresh": "rpn.score_thresh",
    "box_score_thresh": "roi_heads.score_thresh",
    "box_nms_thresh": "roi_heads.nms_thresh",
    "box_detections_per_img": "roi_heads.detections_per_img",
    "bbox_reg_weights": "roi_heads.box_coder.weights",
}
_PLACES = {
    GeneralizedRCNN: _SIZES | _COLOURS | _TWO_STAGE,
    detection.RetinaNet: _SIZES | _COLOURS | _ONE_STAGE,
    detection.FCOS: _SIZES | _COLOURS | _ONE_STAGE,
    detection.ssd.SSD: _COLOURS | _ONE_STAGE,  # Its size is fixed.
}
_DEFAULTS_FOR_NONE = {
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
    "bbox_reg_weights": [10, 10, 5, 5],
}
ALL_SETTINGS = {name for places in _PLACES.values() for name in places}


def places_in(detector_class: type) -> dict[str, str]:
    """For each keyword of a detector's class, the attribute that keeps it."""
    return next((places for base, places in _PLACES.items() if issubclass(detector_class, base)), {})


def detector_in(model: Any) -> Any:
    """The model itself, or the one of torchvision's that it wraps. Otherwise None."""
    return next((module for module in model.modules() if places_in(type(module))), None)


def has_background(detector: Any) -> bool:
    """Whether it never gives label 0. RetinaNet and FCOS treat that like any other."""
    return isinstance(detector, GeneralizedRCNN | detection.ssd.SSD)


def settings_in_force(detector: Any) -> dict[str, Value]:
    values = {}
    for name in places_in(type(detector)):
        holder, key = _place(detector, name)
        values[name] = normalised(name, holder[key])
    if anchors := _anchor_generator(detector):
        values |= {"anchor_sizes": as_numbers(anchors.sizes), "aspect_ratios": as_numbers(anchors.aspect_ratios)}
    return values


def normalised(name: str, value: Any) -> Value:
    """As lists of numbers. Of several smallest sizes, training draws one and testing takes the last."""
    numbers = as_numbers(value.tolist() if hasattr(value, "tolist") else value)
    return numbers[-1] if name == "min_size" and isinstance(numbers, list) else numbers


def is_default(detector: Any, name: str, value: Value) -> bool:
    """Whether the detector's class has this value where it is given none."""
    if name in _DEFAULTS_FOR_NONE:
        return value == _DEFAULTS_FOR_NONE[name]
    takers = [*type(detector).__mro__, type(detector.transform)]
    parameters = (inspect.signature(taker.__init__).parameters.get(name) for taker in takers)  # type: ignore[misc]
    return any(parameter and normalised(name, parameter.default) == value for parameter in parameters)


def change_setting(detector: Any, name: str, value: Value) -> None:
    holder, key = _place(detector, name)
    holder[key] = (value,) if name == "min_size" else value


def change_anchors(detector: Any, settings: Mapping[str, Any], count: int | None) -> None:
    """`count` is the number of anchors at each place, if the weights of a region proposal network show it."""
    if not (old := _anchor_generator(detector)) or not settings.keys() & set(ANCHOR_SETTINGS):
        return
    levels = len(old.sizes)
    ratios = _for_each_level(settings.get("aspect_ratios", old.aspect_ratios), levels)
    sizes = settings.get("anchor_sizes", old.sizes)
    count = count or old.num_anchors_per_location()[0]
    if _is_flat(sizes) and len(sizes) == levels and count == len(ratios[0]):
        sizes = [[size] for size in sizes]
    anchors = AnchorGenerator(_for_each_level(sizes, levels), ratios)
    if not isinstance(detector, GeneralizedRCNN):
        detector.anchor_generator = anchors
        return
    depth = len(detector.rpn.head.conv)
    detector.rpn.anchor_generator = anchors
    detector.rpn.head = RPNHead(detector.backbone.out_channels, anchors.num_anchors_per_location()[0], depth)


def _anchor_generator(detector: Any) -> Any:
    anchors = getattr(getattr(detector, "rpn", detector), "anchor_generator", None)
    return anchors if isinstance(anchors, AnchorGenerator) else None


def _is_flat(values: Any) -> bool:
    return isinstance(values, list | tuple) and not isinstance(values[0], list | tuple)


def _for_each_level(values: Any, levels: int) -> tuple[tuple[float, ...], ...]:
    values = values if isinstance(values, list | tuple) else [values]
    nested = [values] if _is_flat(values) else values
    return tuple(map(tuple, nested * levels if len(nested) == 1 else nested))


def _place(detector: Any, name: str) -> tuple[dict[str, Any], str]:
    path, _, key = places_in(type(detector))[name].rpartition(".")
    holder = operator.attrgetter(path)(detector) if path else detector
    return holder if isinstance(holder, dict) else vars(holder), key
