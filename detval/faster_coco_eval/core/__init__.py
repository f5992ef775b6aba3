"""The data set, the evaluator and the mask functions."""

from detval.faster_coco_eval.core.coco import COCO
from detval.faster_coco_eval.core.faster_eval_api import COCOeval_faster

__all__ = ["COCO", "COCOeval_faster"]
