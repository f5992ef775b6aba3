"""A model's output for one image, as COCO results."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from detval.data.boxes import as_sizes
from detval.errors import InputError
from detval.io.keys import Key
from detval.prediction.labels import Labels
from detval.runtime.arrays import Array

# The shape of each output after its first axis; None is any length.
_SHAPES = {"boxes": (4,), "scores": (), "labels": (), "masks": (None, None), "keypoints": (None, 3)}


def result_records(
    outputs: Mapping[str, Array], image: Key, labels: Labels, dropped: Counter[int], where: str
) -> list[dict[str, Any]]:
    """Detections whose labels are no class are counted in `dropped`. Masks are binary, N x height x width."""
    _require_sound(outputs, where)
    columns = {
        # Widened first, so that x + width gives the model's corner back.
        "bbox": as_sizes(outputs["boxes"].astype(np.float64), corners=True).tolist(),
        "score": outputs["scores"].tolist(),
    }
    if "masks" in outputs:
        from pycocotools.mask import encode

        packed = (encode(np.asfortranarray(mask, np.uint8)) for mask in outputs["masks"])
        columns["segmentation"] = [{"size": mask["size"], "counts": os.fsdecode(mask["counts"])} for mask in packed]
    if "keypoints" in outputs:
        columns["keypoints"] = [points.ravel().tolist() for points in outputs["keypoints"]]
    records = []
    for label, *values in zip(outputs["labels"].tolist(), *columns.values(), strict=True):
        if (key := labels.class_of(label, where)) is None:
            dropped[label] += 1
        else:
            records.append({"image_id": image, "category_id": key, **dict(zip(columns, values, strict=True))})
    return records


def _require_sound(outputs: Mapping[str, Array], where: str) -> None:
    count = outputs["scores"].size
    for field, values in outputs.items():
        shape = (count, *_SHAPES[field])
        if values.ndim != len(shape) or any(n not in (m, None) for m, n in zip(values.shape, shape, strict=True)):
            expected = " x ".join("any" if length is None else str(length) for length in shape)
            raise InputError(f"{where}: {field}: found the shape {list(values.shape)}, expected {expected}")
        if field != "masks" and not np.isfinite(values).all():
            raise InputError(f"{where}: {field}: found NaN or infinity, expected finite numbers; did training diverge?")
