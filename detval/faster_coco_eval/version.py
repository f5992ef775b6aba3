"""Callers compare this with faster-coco-eval's releases, so it is the one that the facade follows."""

from detval.patching.stand_ins import PACKAGES

__version__ = PACKAGES["faster_coco_eval"]
