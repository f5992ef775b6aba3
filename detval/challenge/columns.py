"""Ground truth as named arrays, whatever format it came from. The names are part of the challenge's file format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detval.data.dataset import CheckedCells, GroundTruth
from detval.data.masks import Masks
from detval.data.shapes import Shapes
from detval.engine.protocol import Protocol
from detval.runtime.arrays import Array
from detval.runtime.ragged import Ragged

_MASKS = ("mask_kind", "mask_size", "mask_parts", "mask_numbers", "mask_offsets", "packed", "packed_offsets")
_KEYPOINTS = ("keypoints", "keypoint_offsets")
_CHECKED = ("checked_image", "checked_label", "checked_partial")
# For each column of images, the columns of boxes that have the same rows. Those under "" have a row for each image.
_BY_IMAGE = {"image": ("label", "flags", "area", "boxes"), "checked_image": _CHECKED[1:], "": ("sizes", "range_values")}


def to_columns(truth: GroundTruth, protocol: Protocol) -> dict[str, Array]:
    """All that can affect a score and is not in the kit."""
    shapes = truth.shapes
    columns: dict[str, Array | None] = {
        "image": truth.image,
        "label": truth.label,
        "flags": truth.flags,
        "area": truth.area,
        "boxes": shapes.boxes,
        "corners": np.array(shapes.corners),
        "quads": shapes.quads,
        "sizes": truth.images.sizes,
        "frequencies": np.array([frequency or "" for frequency in truth.classes.frequencies], np.str_),
    }
    if (masks := shapes.masks) is not None:
        columns |= zip(_MASKS, (masks.kind, masks.size, masks.parts, *masks.numbers, *masks.packed), strict=True)
    if shapes.keypoints is not None:
        columns |= zip(_KEYPOINTS, shapes.keypoints, strict=True)
    if protocol.ranges_by is not None:
        columns["range_values"] = truth.images.numbers(protocol.ranges_by)
    if truth.checked is not None:
        columns |= zip(_CHECKED, truth.checked, strict=True)
    return {name: np.array(column, order="C") for name, column in columns.items() if column is not None}


def from_columns(columns: Mapping[str, Array], blank: GroundTruth, protocol: Protocol) -> GroundTruth:
    """The kit's images and classes, with their objects again."""

    def group(names: tuple[str, ...]) -> list[Array]:
        return [columns[name] for name in names if name in columns]

    masks, keypoints, checked = group(_MASKS), group(_KEYPOINTS), group(_CHECKED)
    fields = [{protocol.ranges_by: value} for value in columns["range_values"].tolist()] if protocol.ranges_by else ()
    return replace(
        blank,
        images=replace(blank.images, sizes=columns["sizes"], fields=fields),
        classes=replace(blank.classes, frequencies=[name or None for name in columns["frequencies"].tolist()]),
        image=columns["image"],
        label=columns["label"],
        flags=columns["flags"],
        area=columns.get("area"),
        shapes=Shapes(
            columns.get("boxes"),
            bool(columns["corners"]),
            columns.get("quads"),
            Masks(masks[0], masks[1], masks[2], Ragged(*masks[3:5]), Ragged(*masks[5:])) if masks else None,
            Ragged(*keypoints) if keypoints else None,
        ),
        checked=CheckedCells(*checked) if checked else None,
    )


def by_image(columns: Mapping[str, Array], images: int) -> tuple[dict[str, Any], list[dict[str, Array]]]:
    """Of boxes: what holds for all images, and each image's own rows. `joined` puts them together again."""
    parts: list[dict[str, Array]] = [{} for _ in range(images)]
    types = {}
    for owner, names in _BY_IMAGE.items():
        image = columns.get(owner, np.arange(images))
        order, ends = np.argsort(image, kind="stable"), np.cumsum(np.bincount(image, minlength=images))
        for name in filter(columns.__contains__, names):
            types[name] = (columns[name].dtype.str, columns[name].shape[1:])
            for part, rows in zip(parts, np.split(columns[name][order], ends[:-1]), strict=True):
                part[name] = rows
    return {"types": types, "corners": columns["corners"], "frequencies": columns["frequencies"]}, parts


def joined(shared: Mapping[str, Any], parts: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """The columns of some images, from what `by_image` gave of them, which may have been through JSON."""
    columns = {"corners": np.array(shared["corners"]), "frequencies": np.array(shared["frequencies"], np.str_)}
    for name, (dtype, shape) in shared["types"].items():
        columns[name] = np.array([row for part in parts for row in part[name]], dtype).reshape(-1, *shape)
    for owner, (first, *_) in _BY_IMAGE.items():
        if owner and first in columns:
            columns[owner] = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part[first]) for part in parts])
    return columns
