"""Counts what a format cannot hold, and puts it in words."""

from typing import NamedTuple

import numpy as np

from detval.data.boxes import as_sizes
from detval.data.dataset import Detections, Flag
from detval.data.join.lookup import stem_of
from detval.errors import plural
from detval.formats.export.rows import Export
from detval.io.keys import as_number

LEFT_OUT = "left out"
BOXED = "written as the upright box alone"

_NOUNS = {
    "scores": "score",
    "crowds": "crowd region",
    "difficult": "difficult flag",
    "ignored": "ignore flag",
    "masks": "mask",
    "keypoints": "keypoint set",
    "oriented_boxes": "oriented box",
    "areas": "stated area",
    "annotation_ids": "annotation id",
    "image_ids": "image id",
    "class_ids": "category id",
    "image_labels": "image-level label",
    "frequencies": "LVIS frequency group",
    "image_fields": "extra image field",
    "image_sizes": "image size",
    "empty_classes": "empty class",
    "unknown_classes": "unknown-class detection",
    "spaced_names": "space-separated image name",
    "outside_image": "out-of-image box",
}
_PROTOCOLS = {"coco": ("coco", "lvis"), "voc": ("voc12",), "yolo": ("coco",)}  # Those that reading it may select.
_KNOWN_IMAGE_FIELDS = {"id", "file_name", "width", "height", "neg_category_ids", "not_exhaustive_category_ids"}


class Loss(NamedTuple):
    """What a writer did with one kind of thing."""

    text: str
    amount: int | None = None  # None: all that the source has.


def describe(export: Export, to: str, lost: dict[str, Loss]) -> tuple[dict[str, int], list[str]]:
    """The counts by kind, and a warning for each."""
    present = _inventory(export)
    counts = {kind: present.get(kind, 0) if loss.amount is None else loss.amount for kind, loss in lost.items()}
    losses = {kind: int(count) for kind, count in counts.items() if count}
    notes = [
        f"{to.upper()} cannot hold {plural(count, _NOUNS[kind])}: {lost[kind].text}." for kind, count in losses.items()
    ]
    if export.outside:
        notes.append(f"Left out {plural(export.outside, export.noun)} on images outside the image set.")
    if export.noun == "object" and (protocol := export.truth.protocol) not in _PROTOCOLS[to]:
        notes.append(f"The output does not select the source's protocol; score it with --protocol {protocol}.")
    return losses, notes


def _inventory(export: Export) -> dict[str, int]:
    """How much the source has of each kind."""
    side, images, classes = export.side, export.truth.images, export.truth.classes
    forms = {"masks": "masks", "keypoints": "keypoints", "oriented_boxes": "quads"}
    counts = {kind: int(export.has(form).sum()) for kind, form in forms.items()}
    if isinstance(side, Detections):
        return counts | {"unknown_classes": int((~export.is_numbered).sum())}
    for kind, flag in (("crowds", Flag.CROWD), ("difficult", Flag.DIFFICULT), ("ignored", Flag.IGNORE)):
        counts[kind] = int(np.count_nonzero(side.flags & np.uint8(flag)))
    if side.area is not None:  # One that equals its box's can be worked out again.
        own = as_sizes(export.extents.boxes, export.extents.corners)[:, 2:].prod(axis=1)
        counts["areas"] = int((np.abs(side.area - own) > 1e-9 * own).sum())
    if side.origin.ids is not None:
        counts["annotation_ids"] = sum(key is not None for key in side.origin.ids.tolist())
    if side.image_naming == "id":  # One that the file name spells is not lost.
        spelled = ((images.ids[image], stem_of(export.file_names[image])) for image in export.images)
        counts["image_ids"] = sum(key not in (stem, as_number(stem)) for key, stem in spelled)
    if side.checked is not None:
        counts["image_labels"] = int(np.isin(side.checked.image, export.images).sum())
    if images.fields:
        counts["image_fields"] = len(set().union(*images.fields) - _KNOWN_IMAGE_FIELDS)
    return counts | {
        "class_ids": len(classes) * (side.class_naming == "id"),
        "frequencies": sum(map(bool, classes.frequencies)),
        "image_sizes": int(np.isfinite(images.sizes[export.images, 0]).sum()),
        "empty_classes": len(classes) - len(np.unique(side.label)),
    }


def of_plain_boxes() -> dict[str, Loss]:
    """The losses that VOC and YOLO share."""
    dropped = ("areas", "annotation_ids", "image_labels", "frequencies", "image_fields")
    return {
        **dict.fromkeys(("masks", "keypoints", "oriented_boxes"), Loss(BOXED)),
        **dict.fromkeys(dropped, Loss(LEFT_OUT)),
        "image_ids": Loss("images go by their file names"),
    }
