"""From an ONNX file to its detector."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import onnxruntime

from detval.errors import InputError, quote
from detval.io.readings import Basis, Choices, Reading
from detval.options import PredictionOptions
from detval.prediction.detector import Detect, Detector, Detectors, digest_of, digest_of_files, failing_as
from detval.prediction.onnx import from_torchvision, from_transformers, from_ultralytics
from detval.prediction.onnx.graph import Export, Graph
from detval.runtime.arrays import Array
from detval.runtime.interface import option_name
from detval.stored.runs import Setting

# Each reads the graphs that it knows. Only Ultralytics signs its own.
_EXPORTERS = {
    "torchvision": (from_torchvision.read, Basis.FITS),
    "transformers": (from_transformers.read, Basis.FITS),
    "ultralytics": (from_ultralytics.read, Basis.STATED),
}
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ERRORS_ONLY = 3


class OnnxReader:
    def __init__(self, options: PredictionOptions) -> None:
        has_cuda = _CUDA in onnxruntime.get_available_providers()
        self._device = str(options.get("device") or ("cuda" if has_cuda else "cpu"))
        self._threads = options.get("threads")
        kind, _, index = self._device.partition(":")
        self._providers: list[Any] = [_CPU]
        if kind == "cuda" and has_cuda:
            self._providers.insert(0, (_CUDA, {"device_id": index or "0"}))
        elif kind != "cpu":
            expected = "cpu or cuda" if has_cuda else "cpu, which is all that this build of ONNX Runtime is run on"
            raise InputError(f"{option_name('device')}: found {quote(self._device)}, expected {expected}")

    def read(self, path: str, file_digest: str) -> Detectors:
        with failing_as(f"{path}: not a readable ONNX model"):
            graph = Graph.load(path)
            readings = [
                Reading(name, export, basis=basis)
                for name, (read, basis) in _EXPORTERS.items()
                if (export := read(graph))
            ]
        if not readings:
            inputs, outputs = (", ".join(map(str, ports)) or "nothing" for ports in (graph.inputs, graph.outputs))
            raise InputError(
                f"{path}: found a graph from {quote(inputs)} to {quote(outputs)}, expected a detector as "
                "torchvision, transformers or Ultralytics export it"
            )
        choices = Choices(path)
        export = choices.settle("exporter", readings)
        settings = {"exporter": Setting(choices.taken["exporter"], "tensors")} | export.settings
        digest = digest_of(file_digest, digest_of_files(graph.data_files), export.configuration)
        return {"": Detector(digest, export.head, settings, self._device, partial(self._loaded, path, export))}

    @contextlib.contextmanager
    def _loaded(self, path: str, export: Export) -> Iterator[Detect]:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = self._threads or 0, _ERRORS_ONLY
        with failing_as(f"{path}: cannot be loaded"):
            session = onnxruntime.InferenceSession(path, settings, providers=self._providers)
        names = [output.name for output in session.get_outputs()]

        def run(inputs: dict[str, Array]) -> dict[str, Array]:
            return dict(zip(names, session.run(None, inputs), strict=True))

        yield partial(export.detect, run)
