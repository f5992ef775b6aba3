"""The patch for a process that has only just started."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from detval.patching.patch import Patch


class _FirstImport:
    """Patches pycocotools when it is first imported, by itself or by the drop-in."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in ("pycocotools", "detval.coco"):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """The patch imports both modules. Python then hands out what is in `sys.modules`, and not this blank one."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        del sys.modules[module.__name__]
        Patch().cover_pycocotools()
        importlib.import_module(module.__name__)


def patch_on_import() -> None:
    """Like `patch`, but NumPy is not loaded before the script has set its environment, nor in idle workers."""
    Patch().cover_other_packages()
    sys.meta_path.insert(0, _FirstImport())
