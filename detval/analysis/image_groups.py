"""Named sets of images, for resampling by group and for slices."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from detval.data.catalog import Images
from detval.data.join.lookup import find_images
from detval.errors import InputError, listing, quote
from detval.formats.shared.headings import FRAMES, IMAGE_IDS, IMAGE_NAMES, image_column
from detval.io.files import open_file
from detval.io.keys import Keys
from detval.io.tables import read_table
from detval.options import ImageGroups as ImageGroups
from detval.runtime.arrays import Array, Indices
from detval.runtime.declared import is_path
from detval.runtime.output import PathLike


def members_of(groups: ImageGroups, images: Images, option: str) -> dict[str, list[int]]:
    """For each group, the positions of its images. An image may be in several, or in none."""
    if isinstance(groups, Mapping):
        by_group = all(isinstance(value, list | tuple | set | range | np.ndarray) for value in groups.values())
        pairs = [(image, name) for name, own in groups.items() for image in own] if by_group else list(groups.items())
    elif not is_path(groups):
        raise InputError(f"{option}: found {quote(groups)}, expected a field's name, a table's path or a mapping")
    elif os.path.isfile(groups):
        pairs = _read_groups(groups)
    else:
        pairs = _of_field(os.fspath(groups), images, option)
    members: dict[str, dict[int, None]] = {}
    for position, (_, name) in zip(find_images([image for image, _ in pairs], images, option), pairs, strict=True):
        members.setdefault(str(name), {})[position] = None
    return {name: list(positions) for name, positions in members.items()}


def group_codes(groups: ImageGroups, images: Images, scored: Array) -> Indices:
    """A number from 0 for the group of each scored image. Each must be in exactly one."""
    codes = np.full(len(images), -1, np.int64)
    for code, positions in enumerate(members_of(groups, images, "groups").values()):
        if (again := codes[positions] >= 0).any():
            raise InputError(f"groups: found the image {quote(images.ids[positions[again.argmax()]])} in two groups")
        codes[positions] = code
    if (missing := codes[scored] < 0).any():
        raise InputError(f"groups: found no group for the images {listing(images.ids[i] for i in scored[missing])}")
    return Keys.of_integers(codes[scored]).codes


def _of_field(field: str, images: Images, option: str) -> list[tuple[Any, Any]]:
    values = [(key, fields.get(field)) for key, fields in zip(images.ids, images.fields, strict=False)]
    pairs = [
        (key, name)
        for key, value in values
        for name in (value if isinstance(value, list) else [value])
        if name is not None
    ]
    if not pairs:
        known = listing(images.fields[0] if images.fields else (), 12)
        raise InputError(f"{option}: found {quote(field)}, expected a table's path or a field of the images: {known}")
    return pairs


def _read_groups(path: PathLike) -> list[tuple[Any, Any]]:
    """With several columns of groups, each group is named column=value."""
    image_names = (*IMAGE_IDS, *IMAGE_NAMES, *FRAMES, "id")
    table = read_table(
        open_file(path), lambda names: len(names) > 1 and bool(set(names) & set(image_names)), "an image and a group"
    )
    ids = table.find("images", IMAGE_IDS)
    images = table.texts((image_column(table, ("id",)) or 0) if ids is None else ids)
    columns = [position for position, name in enumerate(table.names) if name and name not in image_names]
    return [
        (image, f"{table.headings[column]}={name}" if len(columns) > 1 else name)
        for column in columns
        for image, name in zip(images, table.texts(column), strict=True)
        if name
    ]
