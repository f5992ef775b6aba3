"""An import hook that answers for faster_coco_eval and lvis with detval's facades."""

import functools
import importlib
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.metadata import Distribution, DistributionFinder

PACKAGES = {"faster_coco_eval": "1.8.1", "lvis": "0.5.3"}  # With the releases that the facades follow.

_FASTER_MODULES = """core core.coco core.cocoeval core.faster_eval_api core.mask
utils utils.pytorch utils.pytorch.coco_dataset utils.pytorch.coco_eval version""".split()
_FACADES = {
    "faster_coco_eval": "detval.faster_coco_eval",
    **{f"faster_coco_eval.{name}": f"detval.faster_coco_eval.{name}" for name in _FASTER_MODULES},
    **dict.fromkeys(("lvis", "lvis.eval", "lvis.lvis", "lvis.results"), "detval.lvis"),
}
# Names that evaluate nothing and have no facade, with the module of the installed package that defines them.
_INSTALLED_NAMES = {("lvis", "LVISVis"): "lvis.vis"}


def facade_of(module: str) -> ModuleType:
    return importlib.import_module(_FACADES[module])


def _look_up(module: str, name: str) -> Any:
    if (module, name) in _INSTALLED_NAMES:
        return getattr(importlib.import_module(_INSTALLED_NAMES[module, name]), name)
    return getattr(facade_of(module), name)


class StandIns:
    """Finds and loads modules that pass every look-up on to a facade.

    The other modules of these packages, such as their plots, are still found where the package is installed.
    """

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _FACADES:
            return None
        spec = ModuleSpec(name, self, origin=_FACADES[name], is_package=True)  # type: ignore[arg-type]
        if installed := PathFinder.find_spec(name, path):
            spec.submodule_search_locations = list(installed.submodule_search_locations or ())
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        facade = facade_of(module.__name__)
        vars(module).update(__getattr__=functools.partial(_look_up, module.__name__), __dir__=lambda: dir(facade))

    def find_distributions(self, context: "DistributionFinder.Context | None" = None) -> Iterator["Distribution"]:
        """Ultralytics asks for a package's version, and would install it. Lists of all distributions stay true."""
        package = (getattr(context, "name", None) or "").lower().replace("-", "_")
        if package in PACKAGES:
            from detval.patching.distribution import StatedDistribution

            yield StatedDistribution(package, PACKAGES[package])
