"""From a reader's records to validated ground truth."""

from collections import Counter
from dataclasses import replace

import numpy as np

from detval.data.boxes import split_box_format
from detval.data.catalog import Classes, Images
from detval.data.dataset import CheckedCells, Flag, GroundTruth
from detval.data.join.lookup import classes_by_id, composed, folded, images_by_id, look_up_classes
from detval.data.records import Records
from detval.data.validation import first, valid_areas, valid_keys, valid_shapes
from detval.errors import InputError, listing, plural, quote
from detval.io.keys import Key, Keys, key_order
from detval.runtime.arrays import Bytes, Indices

_FLAG_COLUMNS = {"iscrowd": Flag.CROWD, "difficult": Flag.DIFFICULT, "ignore": Flag.IGNORE, "repeated": Flag.REPEATED}


def assemble_ground_truth(records: Records) -> GroundTruth:
    """Validate the records, and put images and classes in order of id."""
    origin = records.origin
    image_keys = valid_keys(records.image, origin, records.image_field)
    class_keys = valid_keys(records.label, origin, records.class_field)
    shapes = valid_shapes(records)

    listed = Images.of(list(dict.fromkeys(image_keys))) if records.images is None else records.images
    order = key_order(listed.ids)
    images = _without_repeats(listed.take(order), origin.source)
    image = _positions(records, records.image, images_by_id(image_keys, images), records.image_field, images.ids)

    if (classes := records.classes) is None:
        class_keys = list(map(composed, class_keys))
        classes = Classes.of(list(dict.fromkeys(class_keys)))
    listed_ids = dict.fromkeys(classes.ids)
    classes = _without_repeated_ids(classes.take(key_order(classes.ids)), origin.source)
    found = look_up_classes(class_keys, classes, first="id")
    label = _positions(records, records.label, found, records.class_field, classes.ids)

    return GroundTruth(
        images,
        with_distinct_names(classes, label),
        image,
        label,
        shapes,
        valid_areas(records),
        flags_of(records),
        origin,
        records.image_naming,
        "index" if records.class_naming == "number" else records.class_naming,
        lists_classes=records.classes is not None and records.lists_classes,
        lists_images=records.images is not None and records.lists_images,
        normalised=split_box_format(records.box_format)[1],
        protocol=records.protocol,
        listed=np.argsort(order).astype(np.int32) if len(images) == len(listed) else None,
        listed_classes=tuple(map(classes.position.__getitem__, listed_ids)),
        about=records.about,
        skeletons=records.skeletons,
        is_classless=records.is_classless,
        has_root_class=records.has_root_class and not (label == 0).any(),
        first_pixel=records.first_pixel,
        pose_format=records.pose_format,
        corrupt_images=records.corrupt_images,
        other_splits=records.other_splits,
        choices=records.choices,
        checked=_checked_cells(records, images, classes),
        warnings=(*records.warnings, *_duplicate_ids(records), *_similar_names(classes, origin.source)),
    )


def in_pixels(truth: GroundTruth) -> GroundTruth:
    """Scale normalised ground truth, if the size of every image with objects is known."""
    if not truth.normalised or np.isnan(sizes := truth.images.sizes[truth.image]).any():
        return truth
    return replace(truth, shapes=truth.shapes.scaled(sizes), normalised=False)


def _positions(records: Records, keys: Keys, found: list[int], field: str, known: list[Key]) -> Indices:
    if min(found, default=0) < 0:
        code = found.index(min(found))
        expected = f"one that the ground truth lists: {listing(known)}"
        raise records.origin.fault(keys.first_row(code), field, quote(keys.values[code]), expected)
    return keys.translated(found)


def _without_repeats(images: Images, source: str) -> Images:
    """An image may be listed twice, but one id may not stand for two."""
    if len(images.position) == len(images):
        return images
    for row, key in enumerate(images.ids):
        if images.file_names[row] != (other := images.file_names[images.position[key]]):
            found = f"the id {quote(key)} for both {quote(images.file_names[row])} and {quote(other)}"
            raise InputError(f"{source}: images: found {found}, expected one id for each image")
    return images.take(list(images.position.values()))


def _without_repeated_ids(classes: Classes, source: str) -> Classes:
    if len(classes.position) == len(classes):
        return classes
    for key, name in zip(classes.ids, classes.names, strict=True):
        if name != (other := classes.names[classes.position[key]]):
            found = f"the id {quote(key)} for both {quote(name)} and {quote(other)}"
            raise InputError(f"{source}: categories: found {found}, expected one id for each class")
    return classes.take(list(classes.position.values()))


def with_distinct_names(classes: Classes, label: Indices) -> Classes:
    """Add the id to repeated names. One that alone has objects stays plain: Roboflow repeats it for a dummy."""
    if len(set(classes.names)) == len(classes):
        return classes
    has_objects = np.bincount(label, minlength=len(classes)) > 0
    named, used = Counter(classes.names), Counter(np.array(classes.names, object)[has_objects])
    names = [
        name if named[name] == 1 or (is_used and used[name] == 1) else f"{name} (id {key})"
        for key, name, is_used in zip(classes.ids, classes.names, has_objects, strict=True)
    ]
    return replace(classes, names=names)


def flags_of(records: Records) -> Bytes:
    flags = np.zeros(len(records), np.uint8)
    for name, flag in _FLAG_COLUMNS.items():
        if (column := records.numbers.get(name)) is not None:
            flags |= (column > 0).view(np.uint8) * np.uint8(flag)
    if records.keypoints is not None:
        values, offsets = records.keypoints
        counts = records.numbers.get("num_keypoints", np.full(len(records), np.nan))
        if np.isnan(counts).any():
            labelled = np.concatenate([[0], np.cumsum(values[2::3] > 0)])
            counts = np.where(np.isnan(counts), np.diff(labelled[offsets // 3]), counts)
        flags |= (counts == 0).view(np.uint8) * np.uint8(Flag.NO_KEYPOINTS)
    return flags


def _checked_cells(records: Records, images: Images, classes: Classes) -> CheckedCells | None:
    if not records.checked:
        return None
    image_ids, class_ids, partial = zip(*records.checked, strict=True)
    image, label = np.array(images_by_id(image_ids, images), np.int32), np.array(classes_by_id(class_ids, classes))
    known = label >= 0  # A subset of LVIS may still mention the classes that it left out.
    return CheckedCells(image[known], label[known].astype(np.int32), np.array(partial)[known])


def _duplicate_ids(records: Records) -> list[str]:
    ids = records.origin.ids
    if ids is None or (ids.dtype != object and (ids[1:] > ids[:-1]).all()):
        return []
    rows = np.arange(len(ids)) if ids.dtype != object else np.flatnonzero([key is not None for key in ids])
    codes = (Keys.of(map(repr, ids[rows])) if ids.dtype == object else Keys.of_integers(ids)).codes
    repeats = codes[1:] <= np.maximum.accumulate(codes)[:-1]
    if (position := first(repeats)) is None:
        return []
    return [
        f"Found {plural(int(repeats.sum()), 'duplicate annotation id')}, such as "
        f"{records.origin.at(rows[position + 1])}. Every record counts; pycocotools keeps only the last of each id."
    ]


def _similar_names(classes: Classes, source: str) -> list[str]:
    spellings: dict[str, set[str]] = {}
    for name in classes.names:
        spellings.setdefault(folded(name).strip(".,;"), set()).add(name)
    similar = [sorted(names) for names in spellings.values() if len(names) > 1]
    if not similar:
        return []
    return [
        f"{source}: found {plural(len(similar), 'class name')} spelled in several ways, such as "
        f"{listing(similar[0])}. Each spelling is scored as a class of its own."
    ]
