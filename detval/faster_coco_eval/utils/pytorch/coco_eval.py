"""faster-coco-eval's evaluator for a validation loop."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import distributed

from detval.faster_coco_eval.core import COCO, COCOeval_faster, batches, mask
from detval.faster_coco_eval.core.coco import Record
from detval.io.tensors import to_numpy

Predictions = Mapping[Any, Mapping[str, Any]]


class FasterCocoEvaluator:
    """Call `update` for each batch, then `synchronize_between_processes`, `accumulate` and `summarize`.

    Only the images that were seen count, and a repeated one counts as it was first seen.
    """

    def __init__(
        self,
        coco_gt: COCO,
        iou_types: Sequence[str],
        lvis_style: bool = False,
        ranges: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        if isinstance(iou_types, str):
            raise TypeError(f"iou_types: found {iou_types!r}, expected a list, such as [{iou_types!r}]")
        self.coco_gt, self.iou_types, self.lvis_style, self.ranges = (
            copy.deepcopy(coco_gt),
            iou_types,
            lvis_style,
            ranges,
        )
        self.world_size: int | None = None
        self.stats_as_dict: dict[str, Any] = {iou_type: [] for iou_type in iou_types}
        FasterCocoEvaluator.cleanup(self)

    def cleanup(self) -> None:
        """Forget all batches."""
        settings: dict[str, Any] = {"ranges": self.ranges, "lvis_style": self.lvis_style, "separate_eval": True}
        self.coco_eval = {
            iou_type: COCOeval_faster(self.coco_gt, iouType=iou_type, print_function=print, **settings)
            for iou_type in self.iou_types
        }
        self.img_ids: list[Any] = []
        self.eval_imgs: dict[str, list[Any]] = {iou_type: [] for iou_type in self.iou_types}

    def update(self, predictions: Predictions) -> None:
        """For each image id: `boxes` (xyxy), `masks` (N x 1 x H x W) or `keypoints`, with `scores` and `labels`."""
        image_ids = list(np.unique(list(predictions)))
        for iou_type, evaluator in self.coco_eval.items():
            evaluator.cocoDt = COCO.loadRes(self.coco_gt, self.prepare(predictions, iou_type))
            evaluator.params.imgIds = image_ids
            self.eval_imgs[iou_type] += evaluator.match_images()
        self.img_ids += image_ids

    def synchronize_between_processes(self) -> None:
        """Every rank must call it."""
        for iou_type, evaluator in self.coco_eval.items():
            gathered = [image for own in all_gather(self.eval_imgs[iou_type], self.world_size) for image in own]
            images = sorted(batches.first_copies(gathered), key=lambda image: image.image_id)
            evaluator.params.imgIds = np.array([image.image_id for image in images]).tolist()
            evaluator._paramsEval = copy.deepcopy(evaluator.params)
            evaluator._evalImgs_cpp = batches.as_cells(images, evaluator.params)

    def accumulate(self) -> None:
        for evaluator in self.coco_eval.values():
            evaluator.accumulate()

    def summarize(self) -> None:
        for iou_type, evaluator in self.coco_eval.items():
            print(f"IoU metric: {iou_type}")
            evaluator.summarize()
            self.stats_as_dict[iou_type] = evaluator.stats_as_dict

    def prepare(self, predictions: Predictions, iou_type: str) -> list[Record]:
        """As COCO results."""
        by_type = {
            "bbox": self.prepare_for_coco_detection,
            "segm": self.prepare_for_coco_segmentation,
            "keypoints": self.prepare_for_coco_keypoint,
        }
        if iou_type not in by_type:
            raise ValueError(f"iou_type: found {iou_type!r}, expected one of {', '.join(by_type)}")
        return by_type[iou_type](predictions)

    def prepare_for_coco_detection(self, predictions: Predictions) -> list[Record]:
        return _results(predictions, "bbox", lambda own: convert_to_xywh(own["boxes"]).tolist())

    def prepare_for_coco_segmentation(self, predictions: Predictions) -> list[Record]:
        return _results(predictions, "segmentation", lambda own: _packed(own["masks"]))

    def prepare_for_coco_keypoint(self, predictions: Predictions) -> list[Record]:
        return _results(predictions, "keypoints", lambda own: own["keypoints"].flatten(start_dim=1).tolist())


def _results(predictions: Predictions, field: str, shapes_of: Callable[[Any], list[Any]]) -> list[Record]:
    return [
        {"image_id": image_id, "category_id": int(label), field: shape, "score": score}
        for image_id, own in predictions.items()
        if len(own)
        for label, shape, score in zip(own["labels"].tolist(), shapes_of(own), own["scores"].tolist(), strict=True)
    ]


def _packed(masks: torch.Tensor) -> list[Record]:
    encoded = [mask.encode(pixels[0]) for pixels in to_numpy(masks > 0.5)]
    return [own | {"counts": own["counts"].decode()} for own in encoded]


def convert_to_xywh(boxes: torch.Tensor) -> torch.Tensor:
    return torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], dim=1)


def all_gather(data: Any, world_size: int | None = None) -> list[Any]:
    """Each rank's `data`. A `world_size` of 1 keeps to this process."""
    if world_size == 1 or not (distributed.is_available() and distributed.is_initialized()):
        return [data]
    gathered = [None] * distributed.get_world_size()
    distributed.all_gather_object(gathered, data)
    return gathered
