"""Joins the images that detections name to those of the ground truth."""

from typing import Any

from detval.data.catalog import Images
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import AMBIGUOUS, MISSING, first_that_fits, images_by_id, images_by_name
from detval.data.records import Records
from detval.data.validation import valid_keys
from detval.errors import InputError, listing, quote
from detval.io.keys import Key, Keys, as_number
from detval.runtime.arrays import Indices


def join_images(records: Records, truth: GroundTruth, join: str | None) -> Indices:
    """Each detection's image, or -1 where the protocol drops detections on images that it does not know."""
    keys, references, by_file_name = _references(records, truth, join)
    found = _read(references, records, truth, join, by_file_name)
    is_dropped = truth.protocol == "openimages" and min(found, default=0) == MISSING and max(found) >= 0
    if min(found, default=0) < 0 and not is_dropped:
        code = found.index(min(found))
        raise _unknown_image(records, keys.first_row(code), references[code], found, truth, by_file_name)
    if len(set(found)) < len(found):
        _refuse_collisions(records, references, found, truth.images)
    return keys.translated(found)


def _references(records: Records, truth: GroundTruth, join: str | None) -> tuple[Keys, list[Key], bool]:
    """The column that says which image a row is in, its values, and whether they are known to be file names.

    Two files may number the same images differently, so file names are preferred where both sides have them.
    """
    ids = valid_keys(records.image, records.origin, records.image_field)
    has_names = truth.image_naming == "name" or any(truth.images.file_names)
    if join == "id" or not has_names or records.image_naming != "id":
        return records.image, ids, False
    if records.images is not None:
        names = _file_names(ids, records.images)
        # Where ids and names both agree, the ids also tell apart images that share a name.
        if None not in names and (truth.image_naming == "name" or names != _file_names(ids, truth.images)):
            return records.image, names, True
    if records.file_name is not None and all(isinstance(name, str) for name in records.file_name.values):
        names = records.file_name.values
        found = _read(names, records, truth, join, by_file_name=True)
        if min(found, default=0) >= 0 or _contradicts_ids(records.file_name.translated(found), records, ids, truth):
            return records.file_name, names, True
    return records.image, ids, False


def _file_names(ids: list[Key], images: Images) -> list[Any]:
    return [images.file_names[row] if row >= 0 else None for row in images_by_id(ids, images)]


def _contradicts_ids(by_name: Indices, records: Records, ids: list[Key], truth: GroundTruth) -> bool:
    """Whether some row's file name is that of an image with another id. Then the ids are not to be trusted."""
    return bool(((by_name >= 0) & (by_name != records.image.translated(images_by_id(ids, truth.images)))).any())


def _read(
    references: list[Key], records: Records, truth: GroundTruth, join: str | None, by_file_name: bool
) -> list[int]:
    images = truth.images
    if truth.image_naming == "id" and (by_file_name or join == "name"):
        return images_by_name(references, images)
    by_id = images_by_id(references, images)
    fits = min(by_id, default=0) >= 0
    if join == "id" or (fits and (truth.image_naming == "name" or records.image_naming == "id")):
        return by_id
    by_name = images_by_name(references, images)
    conflicts = (code for code, position in enumerate(by_name) if 0 <= position != by_id[code])
    if fits and (code := next(conflicts, None)) is not None:
        raise InputError(
            f"{records.origin.source}: the image {quote(references[code])} has two readings: the one with that id "
            f"({quote(images.file_names[by_id[code]])}), and the file {quote(images.file_names[by_name[code]])}. "
            "Choose with --join-images id or --join-images name"
        )
    return first_that_fits(by_id, by_name)


def _unknown_image(
    records: Records, row: int, reference: Key, found: list[int], truth: GroundTruth, by_file_name: bool
) -> InputError:
    images = truth.images
    known = f"ids {listing(images.ids, 4)}"
    if truth.image_naming == "id" and any(images.file_names):
        known += f"; files {listing(images.file_names, 3)}"
    if AMBIGUOUS in found:
        return records.origin.fault(row, "image", f"{quote(reference)}, which fits several images", f"one of: {known}")
    advice = ""
    if by_file_name:
        advice = ". If only the file names differ, use --join-images id"
    elif truth.image_naming == "name":
        advice = ". An --image-set must list it. Without one, give it an empty label file if it has no objects"
    missing = f"{quote(reference)} ({found.count(MISSING):,} of the {len(found):,} images named are unknown)"
    return records.origin.fault(row, records.image_field, missing, f"an image of the ground truth: {known}{advice}")


def _refuse_collisions(records: Records, references: list[Key], found: list[int], images: Images) -> None:
    """Two names for one image more likely mean that the ground truth lacks one of two images."""
    spelled: dict[int, Key] = {}
    for reference, position in zip(references, found, strict=True):
        other = spelled.setdefault(position, reference)
        same_number = as_number(other) is not None and as_number(other) == as_number(reference)
        if position >= 0 and other != reference and not same_number:
            raise InputError(
                f"{records.origin.source}: found both {quote(other)} and {quote(reference)} for the image "
                f"{quote(images.ids[position])}, expected one name for each image"
            )
