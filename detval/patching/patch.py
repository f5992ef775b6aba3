"""`patch` and `patch_pycocotools`. Importing this module imports no evaluator, and not NumPy either."""

import sys
from contextlib import ExitStack
from types import ModuleType

from detval.patching.stand_ins import PACKAGES, StandIns, facade_of


class Patch:
    """In force until `undo` is called, or its `with` block ends."""

    def __init__(self) -> None:
        self._undoing = ExitStack()

    def undo(self) -> None:
        self._undoing.close()

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def cover_pycocotools(self) -> None:
        """Replace two classes. The rest of pycocotools stays, since the drop-in builds on it."""
        from detval.coco import COCO, COCOeval, reference

        displaced = _remove_modules(reference.aliases())
        self._undoing.callback(sys.modules.update, displaced)
        sys.modules.update(reference.MODULES)
        self._assign(reference.MODULES["pycocotools.coco"], "COCO", COCO)
        self._assign(reference.MODULES["pycocotools.cocoeval"], "COCOeval", COCOeval)

    def cover_other_packages(self) -> None:
        """Answer every later import of faster_coco_eval and lvis."""
        if any(isinstance(finder, StandIns) for finder in sys.meta_path):
            return
        imported = _remove_modules(_covered_modules())
        self._undoing.callback(sys.modules.update, imported)
        self._undoing.callback(lambda: _remove_modules(_covered_modules()))
        finder = StandIns()
        sys.meta_path.insert(0, finder)
        self._undoing.callback(sys.meta_path.remove, finder)
        # Code that has imported one of the packages already still reaches it through its own reference.
        for package in imported.keys() & set(PACKAGES):
            facade = facade_of(package)
            for name in set(facade.__all__) & set(vars(imported[package])):
                self._assign(imported[package], name, getattr(facade, name))

    def _assign(self, module: ModuleType, name: str, value: object) -> None:
        self._undoing.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, value)


def _covered_modules() -> list[str]:
    return [name for name in list(sys.modules) if name.partition(".")[0] in PACKAGES]


def _remove_modules(names: list[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in names}


def patch() -> Patch:
    """Make `pycocotools`, `faster_coco_eval` and `lvis` run on detval. The last two need not be installed.

    Call it before importing the code that uses them: a class that a module has imported already stays as it is.
    """
    applied = patch_pycocotools()
    applied.cover_other_packages()
    return applied


def patch_pycocotools() -> Patch:
    """`patch` for pycocotools alone: its `COCO` and `COCOeval` become detval's subclasses of them."""
    applied = Patch()
    applied.cover_pycocotools()
    return applied
