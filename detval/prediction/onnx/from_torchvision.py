"""torchvision's detectors, as torch.onnx.export writes them: they scale their image and suppress their boxes."""

from functools import partial

import numpy as np

from detval.prediction.checkpoints.weights import head_sizes
from detval.prediction.detector import Head
from detval.prediction.onnx.graph import Export, Graph, Port, Run, as_input, resized
from detval.runtime.arrays import Array, Bytes
from detval.stored.runs import Setting


def read(graph: Graph) -> Export | None:
    if len(graph.inputs) != 1 or (image := graph.inputs[0]).dtype.kind != "f" or len(image.shape) not in (3, 4):
        return None
    # Users name the outputs as they like, and often in the wrong order.
    fields = [(_field_of(port), port.name) for port in graph.outputs]
    if [field for field, _ in fields[-2:]] == ["keypoints", "boxes"]:  # The last is the keypoints' scores.
        fields.pop()
    outputs = dict(fields)
    if len(outputs) < len(fields) or "unknown" in outputs or not outputs.keys() >= {"boxes", "scores", "labels"}:
        return None
    sizes = head_sizes(graph.weight_shapes)
    settings = {name: Setting(size, "tensors") for name, size in sizes.items()}
    if all(image.shape[-2:]):
        settings["fixed_size"] = Setting([image.shape[-1], image.shape[-2]], "tensors")
    has_background = any("roi_heads" in name or "module_list" in name for name in graph.weight_shapes)
    return Export(Head(sizes.get("num_classes"), has_background), settings, partial(_detect, image, outputs))


def _field_of(port: Port) -> str:
    if len(port.shape) == 1:
        return "scores" if port.dtype.kind == "f" else "labels"
    return {2: "boxes", 3: "keypoints", 4: "masks"}.get(len(port.shape), "unknown")


def _detect(image: Port, names: dict[str, str], run: Run, pixels: Bytes) -> dict[str, Array]:
    """A graph of a fixed size gets its image stretched to that size."""
    height, width = pixels.shape[:2]
    own_height, own_width = image.shape[-2] or height, image.shape[-1] or width
    outputs = run({image.name: as_input(resized(pixels, own_width, own_height), image)})
    found = {field: outputs[name] for field, name in names.items()}
    scale = [width / own_width, height / own_height]
    found["boxes"] = found["boxes"] * np.tile(scale, 2)
    if "keypoints" in found:
        found["keypoints"] = found["keypoints"] * np.array([*scale, 1])
    if "masks" in found:
        rows = ((np.arange(height) + 0.5) / scale[1]).astype(np.intp)
        columns = ((np.arange(width) + 0.5) / scale[0]).astype(np.intp)
        found["masks"] = (found["masks"][:, 0] > 0.5)[:, rows[:, None], columns]
    return found
