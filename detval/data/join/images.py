"""Joins the images that detections name to those of the ground truth."""

from typing import Any, NamedTuple

import numpy as np

from detval.data.catalog import Images
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import (
    AMBIGUOUS,
    MISSING,
    are_plain_ids,
    count_found,
    has_other_numbers,
    images_by_id,
    images_by_name,
    look_up_images,
    stem_of,
    without_suffix,
)
from detval.data.records import Records
from detval.data.validation import valid_keys
from detval.errors import InputError, listing, quote
from detval.io.keys import Key, Keys, as_number
from detval.io.readings import Basis, Reading
from detval.runtime.arrays import Indices
from detval.runtime.interface import advice


class _Join(NamedTuple):
    column: Keys
    references: list[Key]  # For each of the column's distinct values: the id or name that it stands for.
    found: list[int]  # Its position among the ground truth's images, or MISSING or AMBIGUOUS.
    is_by_stated_name: bool = False  # The source has ids too.

    @property
    def fits(self) -> bool:
        return min(self.found, default=0) >= 0

    @property
    def rows(self) -> Indices:
        return self.column.translated(self.found)


def join_images(records: Records, truth: GroundTruth) -> Indices:
    """Each detection's image, or -1 where the protocol drops detections on images that it does not know."""
    choices = records.choices
    join = choices.settle("images", _readings(records, truth), _are_same)
    found = join.found
    is_dropped = choices.options.get("drops_unknown_images") and min(found, default=0) == MISSING and max(found) >= 0
    if not join.fits and not is_dropped:
        raise _unknown_image(records, join, truth)
    if len(set(found)) < len(found):
        _refuse_collisions(records, join, truth.images)
    return join.rows


def _by_id(join: _Join, basis: Basis = Basis.FITS, detail: str = "") -> Reading[_Join]:
    return Reading("by id", join, {"join_images": "id"}, basis, detail)


def _by_name(join: _Join, basis: Basis = Basis.FITS, detail: str = "") -> Reading[_Join]:
    return Reading("by name", join, {"join_images": "name"}, basis, detail)


def _are_same(first: _Join, second: _Join) -> bool:
    return len(first.found) > 0 and len(second.found) > 0 and np.array_equal(first.rows, second.rows)


def _readings(records: Records, truth: GroundTruth) -> list[Reading[_Join]]:
    images, wanted = truth.images, records.choices.options.get("join_images")
    ids = valid_keys(records.image, records.origin, records.image_field)
    by_id = _Join(records.image, ids, images_by_id(ids, images))
    if wanted == "id" or not ids:
        return [_by_name(by_id) if wanted == "name" else _by_id(by_id)]
    if (stated := _stated_names(records, by_id, truth)) is not None:
        return [_by_name(stated)]
    if truth.image_naming == "name":  # Its ids are names, and its files' own word for them is often stale.
        return [_by_name(by_id if by_id.fits else by_id._replace(found=look_up_images(ids, images)))]
    if wanted is None and by_id.fits and records.image_naming == "id" and are_plain_ids(ids, by_id.found, images):
        # Looking up every name would slow down clean files, so that reading is only kept, to be tried if need be.
        other = [_by_name(by_id._replace(found=[]))] if has_other_numbers(images) else []
        return [_by_id(by_id, Basis.DEFAULT), *other]
    by_name = by_id._replace(found=images_by_name(ids, images))
    if wanted == "name" or _are_file_names(ids, images):
        return [_by_name(by_name)]
    if by_id.fits and (conflicts := [code for code, own in enumerate(by_name.found) if 0 <= own != by_id.found[code]]):
        code = conflicts[0]
        details = [f"{quote(ids[code])} is {quote(images.file_names[own.found[code]])}" for own in (by_id, by_name)]
        return [_by_id(by_id, detail=details[0]), _by_name(by_name, detail=details[1])]
    is_named = count_found(by_name.found) >= count_found(by_id.found) and any(images.file_names)
    return [_by_name(by_name) if is_named else _by_id(by_id)]


def _are_file_names(references: list[Key], images: Images) -> bool:
    """Whether all have an extension, and some are called as files of the ground truth are."""
    if any(without_suffix(str(key)) == str(key) for key in references):
        return False
    return set(images_by_name(list(map(stem_of, references)), images)) != {MISSING}


def _stated_names(records: Records, by_id: _Join, truth: GroundTruth) -> _Join | None:
    """Two files may number the same images differently, so file names decide where both sides have them."""
    if records.image_naming != "id" or not (truth.image_naming == "name" or any(truth.images.file_names)):
        return None

    def join(column: Keys, names: list[Key]) -> _Join:
        find = images_by_name if truth.image_naming == "id" else look_up_images
        return _Join(column, names, find(names, truth.images), is_by_stated_name=True)

    if records.images is not None:
        names = _file_names(by_id.references, records.images)
        # Where ids and names both agree, the ids also tell apart images that share a name.
        if None not in names and (truth.image_naming == "name" or names != _file_names(by_id.references, truth.images)):
            return join(records.image, names)
    if records.file_name is not None and all(isinstance(name, str) for name in records.file_name.values):
        by_name = join(records.file_name, records.file_name.values)
        rows = by_name.rows
        # If some row's file is an image with another id, the ids are not to be trusted.
        if by_name.fits or ((rows >= 0) & (rows != by_id.rows)).any():
            return by_name
    return None


def _file_names(ids: list[Key], images: Images) -> list[Any]:
    return [images.file_names[row] if row >= 0 else None for row in images_by_id(ids, images)]


def _unknown_image(records: Records, join: _Join, truth: GroundTruth) -> InputError:
    images, found = truth.images, join.found
    code = found.index(min(found))
    row, reference = join.column.first_row(code), join.references[code]
    known = f"ids {listing(images.ids, 4)}"
    if truth.image_naming == "id" and any(images.file_names):
        known += f"; files {listing(images.file_names, 3)}"
    if AMBIGUOUS in found:
        return records.origin.fault(row, "image", f"{quote(reference)}, which fits several images", f"one of: {known}")
    remedy = ""
    if join.is_by_stated_name:
        remedy = advice("if only the file names differ, use {join_images=id}")
    elif truth.image_naming == "name":
        remedy = advice("if it has no objects, give it an empty label file", "list it in {image_set}")
    missing = f"{quote(reference)} ({found.count(MISSING):,} of the {len(found):,} images named are unknown)"
    return records.origin.fault(row, records.image_field, missing, f"an image of the ground truth: {known}{remedy}")


def _refuse_collisions(records: Records, join: _Join, images: Images) -> None:
    """Two names for one image more likely mean that the ground truth lacks one of two images."""
    spelled: dict[int, Key] = {}
    for reference, position in zip(join.references, join.found, strict=True):
        other = spelled.setdefault(position, reference)
        same_number = as_number(other) is not None and as_number(other) == as_number(reference)
        if position >= 0 and other != reference and not same_number:
            raise InputError(
                f"{records.origin.source}: found both {quote(other)} and {quote(reference)} for the image "
                f"{quote(images.ids[position])}, expected one name for each image"
            )
