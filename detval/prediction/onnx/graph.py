"""What an ONNX file declares, and what an exporter makes of that."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from detval.prediction.detector import Head
from detval.runtime.arrays import Array, Bytes
from detval.stored.runs import Setting

Run = Callable[[dict[str, Array]], dict[str, Array]]  # From a graph's inputs to its outputs, by name.


class Port(NamedTuple):
    """An input or an output."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]  # None is any length.

    def __str__(self) -> str:
        return f"{self.name} ({' x '.join('any' if length is None else str(length) for length in self.shape)})"


@dataclass(frozen=True)
class Graph:
    path: str
    inputs: list[Port]
    outputs: list[Port]
    metadata: dict[str, str]
    weight_shapes: dict[str, tuple[int, ...]]
    data_files: list[str]  # Those beside it that hold its weights.

    @staticmethod
    def load(path: str) -> "Graph":
        import onnx

        def port(value: Any) -> Port:
            kind = value.type.tensor_type
            shape = tuple(dimension.dim_value or None for dimension in kind.shape.dim)
            return Port(value.name, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type), shape)

        model = onnx.load(path, format="protobuf", load_external_data=False)
        weights = model.graph.initializer
        shapes = {weight.name: tuple(weight.dims) for weight in weights}
        locations = {entry.value for weight in weights for entry in weight.external_data if entry.key == "location"}
        return Graph(
            path,
            [port(value) for value in model.graph.input if value.name not in shapes],
            [port(value) for value in model.graph.output],
            {entry.key: entry.value for entry in model.metadata_props},
            shapes,
            [os.path.join(os.path.dirname(path), location) for location in sorted(locations)],
        )


class Export(NamedTuple):
    """How to feed a graph and read it."""

    head: Head
    settings: dict[str, Setting]
    detect: Callable[[Run, Bytes], dict[str, Array]]
    configuration: str = ""  # Anything else that decides its output, as text.


def resized(pixels: Bytes, width: int, height: int) -> Bytes:
    """Bilinear without smoothing, as OpenCV and torchvision's detectors do it. Pillow's `resize` would smooth."""
    if pixels.shape[:2] == (height, width):
        return pixels
    scale = (pixels.shape[1] / width, 0, 0, 0, pixels.shape[0] / height, 0)
    channels = [Image.fromarray(pixels[..., channel].astype(np.float32)) for channel in range(3)]  # Bytes round down.
    scaled = [
        own.transform((width, height), Image.Transform.AFFINE, scale, Image.Resampling.BILINEAR) for own in channels
    ]
    return (np.dstack([np.asarray(own) for own in scaled]) + 0.5).astype(np.uint8)


def as_input(pixels: Bytes, port: Port) -> Array:
    """Channels first, from 0 to 1, and in a batch of one if the graph takes batches."""
    image = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32) / np.float32(255)
    return image.astype(port.dtype, copy=False).reshape((1,) * (len(port.shape) - 3) + image.shape)
