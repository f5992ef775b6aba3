"""faster-coco-eval's data set for torchvision."""

from collections.abc import Callable
from typing import Any

from torchvision.datasets import CocoDetection, VisionDataset

from detval.faster_coco_eval.core.coco import COCO
from detval.runtime.output import PathLike

Transform = Callable[..., Any]


class FasterCocoDetection(CocoDetection):  # type: ignore[misc]
    """torchvision's `CocoDetection` on the facade's COCO."""

    def __init__(
        self,
        root: PathLike,
        annFile: PathLike,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        transforms: Transform | None = None,
    ) -> None:
        VisionDataset.__init__(self, root, transforms, transform, target_transform)
        self.coco = COCO(annFile)
        self.coco.createIndex()  # Now, and not in each worker of each epoch.
        self.ids = sorted(self.coco.imgs)
