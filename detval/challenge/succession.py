"""A challenge that corrects an earlier one takes over its images and classes, under the ids that entries use."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from detval.challenge.folder import Challenge
from detval.challenge.kit import public_file_names
from detval.data.dataset import GroundTruth
from detval.errors import InputError, listing, plural, quote
from detval.io.keys import Key, key_order
from detval.runtime.arrays import Array, Bools, Indices
from detval.runtime.sorting import places_in


class Succession(NamedTuple):
    """The ground truth, with the old challenge's images and classes that it lacked."""

    truth: GroundTruth
    place: Indices  # For each image of the ground truth as it was given: its place now.
    old_place: Array  # For each image: its place in the old challenge, or -1.
    is_withdrawn: Bools  # For each image: only the old challenge has it.
    warnings: list[str]


class _Union(NamedTuple):
    """Of a new and an old list. Its rows are the new ones, and then the `missing` old ones."""

    ids: list[Key]
    old_place: list[int]
    missing: list[int]
    renumbered: int


def succeed(old: Challenge, truth: GroundTruth) -> Succession:
    images, old_images = truth.images, old.kit.blank.images
    of_images = _unite(images.ids, public_file_names(images), old_images.ids, public_file_names(old_images))
    if max(of_images.old_place[: len(images)], default=-1) < 0:
        raise InputError(f"{old.path}: found none of the images {listing(images.ids, 3)} in this challenge")
    gone = old.truth.images.take(of_images.missing)
    file_names, sizes = images.file_names + gone.file_names, np.vstack([images.sizes, gone.sizes])
    all_images = replace(images.extended(gone.ids), ids=of_images.ids, file_names=file_names, sizes=sizes)

    classes, old_classes = truth.classes, old.truth.classes
    of_classes = _unite(classes.ids, classes.names, old_classes.ids, old_classes.names)
    unused = old_classes.take(of_classes.missing)
    all_classes = replace(classes.extended(unused.ids, unused.names), ids=of_classes.ids)

    image_order, class_order = np.array(key_order(of_images.ids)), np.array(key_order(of_classes.ids))
    image_place, class_place = places_in(image_order, len(image_order)), places_in(class_order, len(class_order))
    checked = truth.checked
    truth = replace(
        truth,
        images=all_images.take(image_order.tolist()),
        classes=all_classes.take(class_order.tolist()),
        image=image_place[truth.image],
        label=class_place[truth.label],
        image_naming=old.truth.image_naming,
        class_naming=old.truth.class_naming,
        checked=checked and checked._replace(image=image_place[checked.image], label=class_place[checked.label]),
    )
    warnings = [
        f"The ground truth numbers {plural(union.renumbered, noun)} otherwise than {quote(old.kit.name)} did. "
        "The kit keeps the earlier ids, so that earlier entries mean the same."
        for noun, union in (("image", of_images), ("class", of_classes))
        if union.renumbered
    ]
    if truth.normalised != old.truth.normalised:
        warnings.append("Only one of the two challenges is in pixels, so earlier entries in JSON may be misread.")
    old_place = np.array(of_images.old_place)[image_order]
    return Succession(truth, image_place[: len(images)], old_place, image_order >= len(images), warnings)


def _unite(
    ids: Sequence[Key], names: Sequence[str] | None, old_ids: Sequence[Key], old_names: Sequence[str] | None
) -> _Union:
    """Tools number images and classes anew when they export them. So names come first, and then the ids."""
    found = [-1] * len(ids)
    if names and old_names and len(set(names)) == len(names) and len(set(old_names)) == len(old_names):
        by_name = {name: row for row, name in enumerate(old_names)}
        found = [by_name.get(name, -1) for name in names]
    renumbered = sum(row >= 0 and old_ids[row] != key for key, row in zip(ids, found, strict=True))
    if not renumbered:  # An id under another name was renamed.
        by_id = {key: row for row, key in enumerate(old_ids)}
        found = [by_id.get(key, -1) for key in ids]
    old = set(old_ids)
    unused = count(max((key for key in (*ids, *old_ids) if isinstance(key, int)), default=0) + 1)
    united: list[Key] = []
    for key, row in zip(ids, found, strict=True):
        if row >= 0:
            united.append(old_ids[row])
        else:
            united.append(next(unused) if key in old else key)
    missing = sorted(set(range(len(old_ids))) - set(found))
    return _Union(united + [old_ids[row] for row in missing], found + missing, missing, renumbered)
