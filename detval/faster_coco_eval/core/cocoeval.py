"""faster-coco-eval's Params."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detval.coco.dataset import alias
from detval.engine.protocol import Protocol, make_protocol

# The rules of each iouType. Unlike pycocotools, faster-coco-eval adds nothing to the divisor of precision.
_TYPES = ("bbox", "segm", "boundary", "keypoints")
_RULES = {kind: make_protocol(Protocol(epsilon=0.0), iou_type=kind) for kind in _TYPES}
_RULES["keypoints_crowd"] = _RULES["keypoints"]


class Params:
    """`ranges` names the area ranges after "all". Keypoints keep their own."""

    def __init__(
        self,
        iouType: str = "segm",
        kpt_sigmas: Sequence[float] | None = None,
        ranges: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        self.iouType = iouType
        rules = self.rules
        bounds: dict[str, Any] = {name: [low, high] for name, low, high in rules.area_ranges}
        if ranges is not None and not rules.needs.has_keypoints:
            bounds = {"all": bounds["all"], **ranges}
        self.imgIds: list[Any] = []
        self.catIds: list[Any] = []
        self.iouThrs, self.recThrs = np.array(rules.iou_thresholds), np.linspace(0, 1, 101)
        self.maxDets, self.useCats = list(rules.max_detections), 1
        self.areaRngLbl, self.areaRng = list(bounds), list(bounds.values())
        self.imgCountLbl = ["r", "c", "f"]
        if rules.needs.has_keypoints:
            self.kpt_oks_sigmas = np.array(rules.sigmas if kpt_sigmas is None else kpt_sigmas)

    @property
    def rules(self) -> Protocol:
        """Those of `iouType`, before the other parameters apply."""
        if self.iouType not in _RULES:
            raise TypeError(f"iouType: found {self.iouType!r}, expected one of {', '.join(_RULES)}")
        return _RULES[self.iouType]

    @property
    def useSegm(self) -> int:
        return int(self.iouType == "segm")

    @useSegm.setter
    def useSegm(self, value: int | None) -> None:
        if value is not None:
            self.iouType = "segm" if value == 1 else "bbox"

    iou_type, img_ids, cat_ids, use_cats = map(alias, ("iouType", "imgIds", "catIds", "useCats"))
    iou_thrs, rec_thrs, max_dets = map(alias, ("iouThrs", "recThrs", "maxDets"))
    area_rng, area_rng_lbl, img_count_lbl = map(alias, ("areaRng", "areaRngLbl", "imgCountLbl"))
