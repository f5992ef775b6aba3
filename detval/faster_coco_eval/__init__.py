"""A facade for faster-coco-eval, with its modules: `from detval.faster_coco_eval import COCO, COCOeval_faster`."""

from detval.faster_coco_eval.core import COCO, COCOeval_faster, coco, mask
from detval.faster_coco_eval.core import faster_eval_api as cocoeval
from detval.faster_coco_eval.version import __version__
from detval.patching.patch import patch_pycocotools as init_as_pycocotools

__all__ = ["COCO", "COCOeval_faster", "__version__", "coco", "cocoeval", "init_as_pycocotools", "mask"]
