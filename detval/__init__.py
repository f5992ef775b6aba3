"""Exact, fast evaluation of object detectors. Everything is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

from detval.errors import InputError
from detval.runtime.memory import collector_paused
from detval.version import __version__

if TYPE_CHECKING:
    from detval.api import evaluate, load_detections, load_ground_truth
    from detval.benchmarking import benchmark
    from detval.classification import average_precision, evaluate_classification
    from detval.conversion import convert
    from detval.data.dataset import Detections, GroundTruth
    from detval.display.terminal import progress
    from detval.engine.protocol import Protocol
    from detval.patching.patch import patch, patch_pycocotools
    from detval.prediction import predict
    from detval.reporting import write_report
    from detval.result import Result
    from detval.stored.result import load_result
    from detval.streaming.evaluator import Evaluator
    from detval.streaming.shards import evaluate_shards
    from detval.workflows.compare import compare
    from detval.workflows.explain import explain, try_readings

_HOMES = {
    "api": ("evaluate", "load_detections", "load_ground_truth"),
    "benchmarking": ("benchmark",),
    "classification": ("average_precision", "evaluate_classification"),
    "patching.patch": ("patch", "patch_pycocotools"),
    "workflows.compare": ("compare",),
    "conversion": ("convert",),
    "data.dataset": ("Detections", "GroundTruth"),
    "engine.protocol": ("Protocol",),
    "workflows.explain": ("explain", "try_readings"),
    "prediction": ("predict",),
    "reporting": ("write_report",),
    "display.terminal": ("progress",),
    "result": ("Result",),
    "stored.result": ("load_result",),
    "streaming.evaluator": ("Evaluator",),
    "streaming.shards": ("evaluate_shards",),
}

__all__ = [
    "Detections",
    "Evaluator",
    "GroundTruth",
    "InputError",
    "Protocol",
    "Result",
    "__version__",
    "average_precision",
    "benchmark",
    "compare",
    "convert",
    "evaluate",
    "evaluate_classification",
    "evaluate_shards",
    "explain",
    "load_detections",
    "load_ground_truth",
    "load_result",
    "patch",
    "patch_pycocotools",
    "predict",
    "progress",
    "try_readings",
    "write_report",
]


def __getattr__(name: str) -> Any:
    home = next((module for module, names in _HOMES.items() if name in names), None)
    if home is None:
        raise AttributeError(f"module 'detval' has no attribute {name!r}")
    with collector_paused():
        globals()[name] = value = getattr(importlib.import_module(f"detval.{home}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
