"""The models that can be built by name, or by a user's factory. Nothing is downloaded."""

import inspect
import pkgutil
import runpy
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torchvision import models
from torchvision.models import detection
from torchvision.models.detection import backbone_utils, ssdlite
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from detval.errors import InputError, listing, quote
from detval.prediction.detector import failing_as
from detval.runtime.interface import option_name

# Each family with a tensor that it has and those after it lack.
_FAMILIES = {
    "maskrcnn": ("roi_heads.mask_predictor.", detection.MaskRCNN),
    "keypointrcnn": ("roi_heads.keypoint_predictor.", detection.KeypointRCNN),
    "fasterrcnn": ("roi_heads.", detection.FasterRCNN),
    "fcos": ("head.regression_head.bbox_ctrness.", detection.FCOS),
    "retinanet": ("head.regression_head.bbox_reg.", detection.RetinaNet),
    "ssd": ("head.regression_head.module_list.", detection.ssd.SSD),
}
_RESNETS = """resnet18 resnet34 resnet50 resnet101 resnet152 resnext50_32x4d resnext101_32x8d resnext101_64x4d
wide_resnet50_2 wide_resnet101_2""".split()
_MOBILENETS = ("mobilenet_v2", "mobilenet_v3_small", "mobilenet_v3_large")
_DOWNLOADS = ("weights", "weights_backbone", "pretrained", "pretrained_backbone")
_ANCHOR_SIZES, _ASPECT_RATIOS = (32, 64, 128, 256, 512), (0.5, 1.0, 2.0)
_SSDLITE_TAP = 13  # The block of MobileNetV3 from whose middle SSDlite takes its first features.


@dataclass(frozen=True)
class Architecture:
    name: str
    build: Callable[..., Any]
    family: str | None = None  # None for a user's factory.

    def takes(self, keyword: str) -> bool:
        parameters = inspect.signature(self.build).parameters
        return keyword in parameters or any(own.kind is own.VAR_KEYWORD for own in parameters.values())


def family_of(keys: Collection[str]) -> str | None:
    return next((name for name, (mark, _) in _FAMILIES.items() if any(key.startswith(mark) for key in keys)), None)


def class_of(family: str) -> Any:
    return _FAMILIES[family][1]


@cache
def named_architectures() -> dict[str, Architecture]:
    """torchvision's own, and then its detectors on its other backbones."""
    builders: dict[str, Callable[..., Any]] = {
        name: partial(models.get_model_builder(name), weights=None, weights_backbone=None)
        for name in models.list_models(detection)
    }
    for family in ("fasterrcnn", "maskrcnn", "keypointrcnn"):
        for backbone in _RESNETS:
            builders.setdefault(f"{family}_{backbone}_fpn", partial(_on_resnet, class_of(family), backbone))
        for backbone in _MOBILENETS:
            builders.setdefault(f"{family}_{backbone}_fpn", partial(_on_mobilenet, class_of(family), backbone))
    for family in ("retinanet", "fcos"):
        for backbone in _RESNETS:
            builders.setdefault(f"{family}_{backbone}_fpn", partial(_one_stage_on_resnet, class_of(family), backbone))
    builders["fasterrcnn_mobilenet_v2"] = _without_pyramid
    builders["ssdlite320_mobilenet_v3_large_full_tail"] = _ssdlite_with_full_tail
    return {
        name: Architecture(name, build, next(filter(name.startswith, _FAMILIES))) for name, build in builders.items()
    }


def find_architecture(given: str | Callable[..., Any]) -> Architecture:
    """From the option `architecture`."""
    if callable(given):
        return Architecture(getattr(given, "__name__", "the factory"), given)
    if isinstance(given, str) and ":" in given:
        return Architecture(given, _imported(given))
    if not isinstance(given, str) or given not in named_architectures():
        expected = ", ".join([*models.list_models(detection), "one of those on another backbone, or module:function"])
        raise InputError(f"{option_name('architecture')}: found {quote(given)}, expected one of {expected}")
    return named_architectures()[given]


def require_known(options: Mapping[str, Any], architecture: Architecture, others: Collection[str]) -> None:
    """torchvision's models swallow keywords that they do not know, so a misspelled one would go unnoticed."""
    if architecture.family is None:
        return
    option = option_name("model_options")
    if downloads := [name for name in _DOWNLOADS if options.get(name)]:
        raise InputError(f"{option}: found {downloads[0]}, which would download; the checkpoint has all weights")
    takers = (architecture.build, detection.transform.GeneralizedRCNNTransform, class_of(architecture.family))
    known = {name for taker in takers for name in inspect.signature(taker).parameters} - {"kwargs", "options"}
    if unknown := sorted(set(options) - known - set(others)):
        raise InputError(f"{option}: found {listing(unknown)}, which {architecture.name} does not take")


def _imported(reference: str) -> Callable[..., Any]:
    home, _, name = reference.rpartition(":")
    where = f"{option_name('architecture')}: {quote(reference)}"
    with failing_as(f"{where} cannot be loaded"):
        factory = runpy.run_path(home)[name] if home.endswith(".py") else pkgutil.resolve_name(reference)
    if not callable(factory):
        raise InputError(f"{where} is {quote(factory)}, expected a function that builds a model")
    return factory


def _resnet_pyramid(name: str, **options: Any) -> Any:
    norm = torch.nn.BatchNorm2d  # The weights tell later which layers were frozen.
    return backbone_utils.resnet_fpn_backbone(backbone_name=name, weights=None, norm_layer=norm, **options)


def _on_resnet(detector: Any, backbone: str, **options: Any) -> Any:
    return detector(_resnet_pyramid(backbone), **options)


def _one_stage_on_resnet(detector: Any, backbone: str, **options: Any) -> Any:
    pyramid = _resnet_pyramid(backbone, returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(256, 256))
    return detector(pyramid, **options)


def _on_mobilenet(detector: Any, backbone: str, **options: Any) -> Any:
    norm = torch.nn.BatchNorm2d
    pyramid = backbone_utils.mobilenet_backbone(backbone_name=backbone, weights=None, fpn=True, norm_layer=norm)
    return detector(pyramid, rpn_anchor_generator=_anchors(levels=3), **options)


def _without_pyramid(**options: Any) -> Any:
    """As torchvision's tutorial builds it."""
    backbone = models.mobilenet_v2(weights=None).features
    backbone.out_channels = backbone[-1].out_channels
    pool = MultiScaleRoIAlign(["0"], output_size=7, sampling_ratio=2)
    return detection.FasterRCNN(backbone, rpn_anchor_generator=_anchors(levels=1), box_roi_pool=pool, **options)


def _anchors(levels: int) -> Any:
    return AnchorGenerator((_ANCHOR_SIZES,) * levels, (_ASPECT_RATIOS,) * levels)


def _ssdlite_with_full_tail(num_classes: int, **options: Any) -> Any:
    """As it is built on a pretrained backbone. Without one, torchvision halves the backbone's last blocks."""
    model = detection.ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None, **options)
    norm = partial(torch.nn.BatchNorm2d, eps=0.001)
    features = models.mobilenet_v3_large(weights=None, norm_layer=norm).features
    model.backbone = ssdlite.SSDLiteFeatureExtractorMobileNet(features, _SSDLITE_TAP, norm)
    channels = [features[_SSDLITE_TAP].block[0].out_channels, features[-1].out_channels]
    channels += [block[-1].out_channels for block in model.backbone.extra]
    model.head = ssdlite.SSDLiteHead(channels, model.anchor_generator.num_anchors_per_location(), num_classes, norm)
    return model
