"""LabelMe: one JSON file for each image."""

import base64
import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from detval.data.records import Records
from detval.formats.base import Claim, Request, together
from detval.formats.shared.collector import Collector, check_patch_size
from detval.formats.shared.layout import image_keys
from detval.io.documents import expecting, load_json
from detval.io.files import File
from detval.io.values import as_float
from detval.runtime.arrays import Array
from detval.runtime.progress import track

_FIRST_KEYS = {"version", "flags"}


def probe(request: Request) -> list[Claim]:
    """Files without any key are damaged, which the reader will say. Those with other keys are notes or settings."""
    if not request.json_files(_are_its_keys):
        return []
    return together(request.json_files(lambda keys: not keys - _FIRST_KEYS or _are_its_keys(keys)))


def _are_its_keys(keys: frozenset[str]) -> bool:
    return bool(keys & {"shapes", "imageData", "imagePath"} and not keys & {"annotations", "images"})


def read(files: list[File], request: Request) -> Records:
    collector = Collector(request.source.name)
    for key, file in track(zip(image_keys(files), files, strict=True), "Reading JSON", len(files)):
        document = load_json(file)
        with expecting(file.name, "LabelMe's shapes, each with a label and points"):
            size = document.get("imageWidth"), document.get("imageHeight")
            collector.image(key, file.name, str(document.get("imagePath") or key), *size)
            groups: dict[Any, list[list[float]]] = {}
            for shape in document["shapes"]:
                _add_shape(collector, shape, groups)
    return collector.records()


def _add_shape(collector: Collector, shape: Mapping[str, Any], groups: dict[Any, list[list[float]]]) -> None:
    label, kind = shape["label"], shape.get("shape_type") or "polygon"
    points = [(as_float(x), as_float(y)) for x, y in shape["points"]]
    flat = [value for point in points for value in point]
    flags: dict[str, Any] = {"difficult": shape.get("difficult") or (shape.get("flags") or {}).get("difficult") or 0}
    if kind == "rectangle":  # Its corners are in the order in which they were dragged.
        collector.add(label, (min(flat[::2]), min(flat[1::2]), max(flat[::2]), max(flat[1::2])), **flags)
    elif kind == "polygon":
        group = (label, shape.get("group_id"))
        if group[1] is not None and group in groups:  # One object in several pieces.
            groups[group].append(flat)
        else:
            groups[group] = [flat]
            collector.add(label, mask=groups[group], **flags)
    elif kind in ("rotation", "oriented_rectangle"):
        collector.add(label, quad=flat, **flags)
    elif kind == "circle":
        collector.add_ellipse(label, points[0], [math.dist(points[0], points[1])] * 2, 0, **flags)
    elif kind == "mask":
        collector.add_patch(label, _patch(shape["mask"]), int(min(flat[::2])), int(min(flat[1::2])), **flags)
    else:
        collector.skipped.append(str(kind))


def _patch(encoded: str) -> Array:
    """A mask is a PNG of its own box, in Base64."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as picture:
            check_patch_size(*picture.size)
            return np.asarray(picture.convert("L")) > 0
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"found a mask that is no readable PNG: {error}") from error
