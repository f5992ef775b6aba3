"""Ground truth as named arrays, whatever format it came from. The names are part of the challenge's file format."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from detval.data.dataset import CheckedCells, GroundTruth
from detval.data.masks import Masks
from detval.data.shapes import Shapes
from detval.runtime.arrays import Array
from detval.runtime.ragged import Ragged

_MASKS = ("mask_kind", "mask_size", "mask_parts", "mask_numbers", "mask_offsets", "packed", "packed_offsets")
_KEYPOINTS = ("keypoints", "keypoint_offsets")
_CHECKED = ("checked_image", "checked_label", "checked_partial")


def to_columns(truth: GroundTruth) -> dict[str, Array]:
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
    if truth.checked is not None:
        columns |= zip(_CHECKED, truth.checked, strict=True)
    return {name: np.array(column, order="C") for name, column in columns.items() if column is not None}


def from_columns(columns: Mapping[str, Array], blank: GroundTruth) -> GroundTruth:
    """The kit's images and classes, with their objects again."""

    def group(names: tuple[str, ...]) -> list[Array]:
        return [columns[name] for name in names if name in columns]

    masks, keypoints, checked = group(_MASKS), group(_KEYPOINTS), group(_CHECKED)
    return replace(
        blank,
        images=replace(blank.images, sizes=columns["sizes"]),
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
