"""Hugging Face's detectors, as Optimum writes them: the bare network, with its image processor's settings beside it."""

import os
from functools import partial
from types import SimpleNamespace
from typing import Any

from detval.errors import InputError, import_extra
from detval.prediction.onnx.graph import Export, Graph, Run
from detval.runtime.arrays import Array, Bytes

_CONFIGURATION = ("config.json", "preprocessor_config.json")


def read(graph: Graph) -> Export | None:
    if not {port.name for port in graph.outputs} >= {"logits", "pred_boxes"}:
        return None
    import_extra("transformers", "huggingface")
    from detval.prediction import hugging_face

    config, processor = hugging_face.read_configuration(_folder(graph.path))
    settings = hugging_face.settings_of(config, processor)
    configuration = processor.to_json_string()
    return Export(hugging_face.head_of(config), settings, partial(_detect, graph, processor), configuration)


def _folder(path: str) -> str:
    """Repositories on the Hub keep their graphs one folder down."""
    own = os.path.dirname(os.path.abspath(path))
    for folder in (own, *([os.path.dirname(own)] if os.path.basename(own) == "onnx" else [])):
        if all(os.path.isfile(os.path.join(folder, name)) for name in _CONFIGURATION):
            return folder
    raise InputError(f"{path}: found no {' and '.join(_CONFIGURATION)} beside it, which say how to prepare its images")


def _detect(graph: Graph, processor: Any, run: Run, pixels: Bytes) -> dict[str, Array]:
    import torch

    from detval.prediction import hugging_face

    def forward(inputs: Any) -> SimpleNamespace:
        outputs = run({port.name: inputs[port.name].numpy().astype(port.dtype, copy=False) for port in graph.inputs})
        return SimpleNamespace(**{name: torch.from_numpy(values) for name, values in outputs.items()})

    return hugging_face.detect(processor, forward, pixels)
