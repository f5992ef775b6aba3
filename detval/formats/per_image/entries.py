"""What each framework gives for one image, as one kind of dict. No framework is imported."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from detval.errors import InputError, quote
from detval.io.keys import Key, as_key
from detval.io.tensors import to_numpy

# torchvision's keys: boxes, labels, scores, masks, keypoints, image_id, area, iscrowd. An adapter may add:
#   box_format, angle_format   what the framework fixes; usual_box_format, what its users mostly write
#   class_names                the name of each label;   counts_from_zero, if labels are indexes rather than ids
#   file_name;  shapes_size    the height and width of the image that the shapes lie on
# `masks` may be a function that makes them.
Sample = Mapping[str, Any]

_OTHER_KEYS = {
    "boxes": ("bbox", "bboxes", "pred_boxes", "gt_boxes"),
    "labels": (
        "class_labels",
        "label",
        "category",
        "categories",
        "category_id",
        "classes",
        "pred_classes",
        "gt_classes",
    ),
    "scores": ("score", "confidence"),
    "masks": ("segmentation", "pred_masks", "gt_masks"),
    "keypoints": ("pred_keypoints", "gt_keypoints"),
}
NESTING_KEYS = ("objects", "instances", "pred_instances")
_UNNAMED_PICTURE = re.compile(r"image\d+\.jpg")  # What Ultralytics calls an array.


def is_entry(value: object) -> bool:
    """Whether this is all the shapes of one image, rather than the record of one box."""
    if not isinstance(value, Mapping):
        return any(hasattr(value, name) for name in ("orig_shape", "xyxy", "image_size", "pred_classes"))
    return not value.keys().isdisjoint(("boxes", "bboxes", "masks", "labels", "class_labels", *NESTING_KEYS))


def as_samples(batch: Any, role: str) -> list[Sample]:
    """One dict for each image, from a list of entries or a mapping of image ids to them."""
    if isinstance(batch, Mapping) and not is_entry(batch):
        return [{**_as_sample(entry, role, i), "image_id": key} for i, (key, entry) in enumerate(batch.items())]
    if not isinstance(batch, Sequence):
        raise InputError(f"{role}: found {type(batch).__name__}, expected a list with an entry for each image")
    return [
        entry if type(entry) is dict and "labels" in entry and "bboxes" not in entry else _as_sample(entry, role, i)
        for i, entry in enumerate(batch)
    ]


def _as_sample(entry: Any, role: str, position: int) -> Sample:
    outer = entry if isinstance(entry, Mapping) else {}
    inner = next((outer[key] for key in NESTING_KEYS if key in outer), entry)
    if isinstance(inner, list):  # Hugging Face's data sets hold a record for each box, or a list for each field.
        inner = {key: [own[key] for own in inner] for key in inner[0]} if inner else {"bbox": [], "category": []}
    if isinstance(inner, Mapping):
        return _of_dict({**outer, **inner}, f"{role}[{position}]")
    if hasattr(inner, "orig_shape"):
        return {**_of_ultralytics(inner, f"{role}[{position}]"), **outer}
    if hasattr(inner, "xyxy"):
        return {**_of_supervision(inner), **outer}
    if hasattr(inner, "image_size") or hasattr(inner, "pred_classes"):
        return {**outer, **_of_detectron2(inner)}
    expected = "a dict, or what detectron2, Ultralytics or supervision give for one image"
    raise InputError(f"{role}[{position}]: found {type(entry).__name__}, expected {expected}")


def _of_dict(entry: dict[str, Any], place: str) -> Sample:
    sample = dict(entry)
    for name, others in _OTHER_KEYS.items():
        if name not in entry and (keys := [key for key in others if key in entry]):
            if len(keys) > 1:
                raise InputError(f"{place}: found both {keys[0]!r} and {keys[1]!r}, expected the right one as {name!r}")
            sample[name] = entry[keys[0]]
    sample.setdefault("image_id", entry.get("img_id"))
    if "boxes" not in entry and "bbox" in entry:
        sample["usual_box_format"] = "xywh"
    if "class_labels" in entry and "boxes" in entry and "orig_size" in entry:
        # An image processor's targets are centres and sizes, as fractions.
        height, width = to_numpy(entry["orig_size"]).tolist()
        boxes = to_numpy(entry["boxes"]).reshape(-1, 4).astype(np.float64) * (width, height, width, height)
        sample |= {"boxes": boxes, "box_format": "cxcywh", "height": height, "width": width}
    sample["counts_from_zero"] = "labels" not in entry and "category_id" not in entry
    return sample


def _of_detectron2(instances: Any) -> Sample:
    names = {name: (name, *others) for name, others in _OTHER_KEYS.items()}
    fields = {name: getattr(instances, key) for name, keys in names.items() for key in keys if hasattr(instances, key)}
    return {
        **{name: getattr(value, "tensor", value) for name, value in fields.items()},
        "box_format": "xyxy",
        "angle_format": "degrees-ccw",
        "counts_from_zero": True,
        "shapes_size": getattr(instances, "image_size", None),
    }


def _of_ultralytics(results: Any, place: str) -> Sample:
    is_turned = getattr(results, "obb", None) is not None
    if (found := results.obb if is_turned else getattr(results, "boxes", None)) is None:
        raise InputError(f"{place}: found results without boxes, expected those of a detector")
    path = str(getattr(results, "path", None) or "")
    sample = {
        "boxes": found.xyxyxyxy if is_turned else found.xyxy,
        "labels": to_numpy(found.cls).astype(np.int64),
        "scores": found.conf,
        "box_format": "xyxy",
        "class_names": results.names,
        "counts_from_zero": True,
        "file_name": None if _UNNAMED_PICTURE.fullmatch(path) else path or None,
        "shapes_size": results.orig_shape,
        "masks": partial(_masks_of_ultralytics, results),
    }
    points = getattr(results, "keypoints", None)
    if not len(sample["labels"]):
        return sample | {"masks": [], "keypoints": []}
    if getattr(results, "masks", None) is None:
        del sample["masks"]
    return sample if points is None else sample | {"keypoints": points.data}


def _masks_of_ultralytics(results: Any) -> Any:
    """Its pixels are those of the padded input, unless it ran with retina_masks. Its outlines are the image's."""
    if tuple(results.masks.data.shape[-2:]) == tuple(results.orig_shape):
        return results.masks.data
    empty = {"size": list(results.orig_shape), "counts": [results.orig_shape[0] * results.orig_shape[1]]}
    return [[outline.ravel().tolist()] if len(outline) > 2 else empty for outline in results.masks.xy]


def _of_supervision(detections: Any) -> Sample:
    data, about = getattr(detections, "data", {}), getattr(detections, "metadata", {})
    numbers, names = detections.class_id, data.get("class_name")
    is_empty = not len(detections.xyxy)
    sample = {
        "boxes": data.get("xyxyxyxy", detections.xyxy),
        "labels": [] if is_empty else names if numbers is None else numbers,
        "scores": [] if is_empty else detections.confidence,
        "masks": [] if is_empty else getattr(detections, "mask", None),
        "box_format": "xyxy",
        "counts_from_zero": True,
        "image_id": about.get("image_id"),
        "file_name": about.get("file_name"),
    }
    if numbers is not None and names is not None:
        sample["class_names"] = dict(zip(to_numpy(numbers).tolist(), map(str, names), strict=True))
    return sample


def stated_size(sample: Sample) -> Any:
    """The height and width of the image that a sample's shapes lie on, if its framework says so, or None."""
    size = sample.get("shapes_size")
    return getattr(sample.get("boxes"), "canvas_size", None) if size is None else size


def require_same_sizes(predictions: Sequence[Sample], sizes: Iterable[Any]) -> None:
    """Shapes on a resized image do not match those on the original. `sizes` may hold None or NaN for unknown."""
    for position, (own, other) in enumerate(zip(map(stated_size, predictions), sizes, strict=True)):
        if own is not None and other is not None and (abs(own[0] - other[0]) > 0 or abs(own[1] - other[1]) > 0):
            raise InputError(
                f"predictions[{position}]: found an image of height {own[0]:g} and width {own[1]:g}, expected "
                f"{other[0]:g} and {other[1]:g} as in its ground truth; bring both to one size"
            )


def image_ids_of(given: Any, *sides: Sequence[Sample] | None, or_names: bool = True) -> list[Key] | None:
    """The ids that were given, or else those that the samples hold, or else their file names, or None."""
    for key in ("image_id", "file_name") if or_names else ("image_id",):
        for samples in sides:
            if given is None and samples and any(sample.get(key) is not None for sample in samples):
                given = [sample.get(key) for sample in samples]
    if given is None:
        return None
    values = given.tolist() if hasattr(given, "tolist") else given
    ids = [as_key(value[0] if isinstance(value, list) and len(value) == 1 else value) for value in values]
    if None in ids:
        found = quote(values[ids.index(None)])
        raise InputError(
            f"image_id: found {found} for image {ids.index(None)} of the batch, expected a whole number or a name"
        )
    return ids  # type: ignore[return-value]
