"""Open Images' additions to its boxes: image-level labels, and a hierarchy of classes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from detval.data.catalog import Classes, Images
from detval.data.join.lookup import look_up_classes, look_up_images
from detval.data.records import Records
from detval.errors import InputError, listing
from detval.io.keys import Key, Keys
from detval.runtime.interface import option_name
from detval.runtime.ragged import Ragged, offsets_of

_OPTIONS = ("image_labels", "hierarchy")

ImageLabel = tuple[Key, Key, bool]  # image, class, whether it is present
Ancestors = Mapping[Key, frozenset[Key]]


def with_image_labels(records: Records, labels: list[ImageLabel], ancestors: Ancestors) -> Records:
    """Copy boxes and positive labels up the hierarchy, and negative labels down it."""
    images = records.images or Images.of(list(dict.fromkeys(records.image.values)))
    classes = records.classes or Classes.of(list(dict.fromkeys(records.label.values)))
    image_of = _spelled([label[0] for label in labels], images, look_up_images)
    names = [*(label[1] for label in labels), *ancestors, *(name for above in ancestors.values() for name in above)]
    class_of = _spelled(names, classes, look_up_classes)
    ancestors = {class_of[name]: frozenset(map(class_of.__getitem__, above)) for name, above in ancestors.items()}
    descendants: dict[Key, list[Key]] = {}
    for name, above in ancestors.items():
        for ancestor in above:
            descendants.setdefault(ancestor, []).append(name)
    checked = [
        (image_of[image], name, False)
        for image, label, is_present in labels
        for name in (class_of[label], *(ancestors if is_present else descendants).get(class_of[label], ()))
    ]
    if ancestors:
        records = _copied_to_ancestors(records, ancestors)
    # Labels and the hierarchy name images and classes that have no box.
    if records.images is None or records.image_naming == "name":
        images = images.extended(list(dict.fromkeys(key for key in image_of.values() if key not in images.position)))
    added = list(dict.fromkeys(key for key in class_of.values() if key not in classes.position))
    classes = classes.extended(added, list(map(str, added)))
    checked = [cell for cell in checked if cell[0] in images.position]
    return replace(records, images=images, classes=classes, lists_classes=False, checked=[*records.checked, *checked])


def _spelled(written: list[Key], known: Any, look_up: Callable[[list[Key], Any], list[int]]) -> dict[Key, Key]:
    """Each written image or class as the boxes spell it, or as it is if they do not have it."""
    distinct, ids = list(dict.fromkeys(written)), known.ids
    found = look_up(distinct, known)
    if distinct and ids and max(found) < 0:
        expected = f"some of what the ground truth has, such as {listing(ids, 3)}"
        raise InputError(
            f"{' or '.join(map(option_name, _OPTIONS))}: found {listing(distinct, 3)}, expected {expected}"
        )
    return {key: ids[position] if position >= 0 else key for key, position in zip(distinct, found, strict=True)}


def _copied_to_ancestors(records: Records, ancestors: Ancestors) -> Records:
    """A file that is already expanded stays as it is."""
    families = [[name, *sorted(ancestors.get(name, ()), key=str)] for name in records.label.values]
    names = Keys.of(name for family in families for name in family)
    copies = Ragged(names.codes, offsets_of([len(family) for family in families])).take(records.label.codes)
    rows = np.repeat(np.arange(len(records), dtype=np.int32), copies.lengths)
    is_kept = np.zeros(len(rows), np.bool_)
    is_kept[copies.offsets[:-1]] = True
    if records.boxes is not None:
        identity = np.column_stack([records.image.codes[rows], copies.values, records.boxes[rows]])
        kind = np.unique(identity, axis=0, return_inverse=True)[1].ravel()
        is_kept |= ~np.isin(kind, kind[is_kept])
    else:
        is_kept[:] = True
    return replace(records.take(rows[is_kept]), label=Keys(names.values, copies.values[is_kept]))
