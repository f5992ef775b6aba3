"""pycocotools itself, even where another evaluator has put its own modules under that name."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING

_NAMES = ("pycocotools", "pycocotools.mask", "pycocotools.coco", "pycocotools.cocoeval")


def aliases() -> list[str]:
    """Those of pycocotools' modules that are some other package's, as after an `init_as_pycocotools()`."""
    return [name for name in _NAMES if name in sys.modules and sys.modules[name].__name__ != name]


def _import_past_aliases() -> dict[str, ModuleType]:
    aliased = {name: sys.modules.pop(name) for name in aliases()}
    try:
        return {name: importlib.import_module(name) for name in _NAMES}
    finally:
        sys.modules.update(aliased)


MODULES = _import_past_aliases()

if TYPE_CHECKING:
    from pycocotools import mask
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval
else:
    mask = MODULES["pycocotools.mask"]
    COCO = MODULES["pycocotools.coco"].COCO
    COCOeval = MODULES["pycocotools.cocoeval"].COCOeval

__all__ = ["COCO", "MODULES", "COCOeval", "aliases", "mask"]
