"""The data set and the evaluator that RT-DETRv2 and D-FINE subclass. They need torch and torchvision."""

from detval.faster_coco_eval.utils.pytorch.coco_dataset import FasterCocoDetection
from detval.faster_coco_eval.utils.pytorch.coco_eval import FasterCocoEvaluator

__all__ = ["FasterCocoDetection", "FasterCocoEvaluator"]
