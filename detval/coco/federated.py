"""What LVIS adds to COCO's images and categories."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detval.data.catalog import Classes, Images
from detval.data.dataset import CheckedCells
from detval.errors import InputError, listing, quote

CHECKED_FIELDS = ("neg_category_ids", "not_exhaustive_category_ids")


def checked_cells(coco: Any, images: Images, classes: Classes) -> CheckedCells:
    """Of these images and classes. A list that an image lacks is empty."""
    described, position = coco.imgs, classes.position
    cells = [
        (image, position[key], is_partial)
        for is_partial, field in enumerate(CHECKED_FIELDS)
        for image, image_id in enumerate(images.ids)
        for key in described.get(image_id, {}).get(field, ())
        if key in position
    ]
    image, label, partial = np.array(cells, np.int32).reshape(-1, 3).T.copy()
    return CheckedCells(image, label, partial != 0)


def frequency_groups(coco: Any, class_ids: Sequence[Any], frequencies: Sequence[str]) -> list[list[int]]:
    """For each frequency, the positions in `class_ids` of its classes."""
    groups: dict[str, list[int]] = {frequency: [] for frequency in frequencies}
    for position, key in enumerate(class_ids):
        frequency = coco.cats.get(key, {}).get("frequency")
        if frequency not in groups:
            expected = f"one of {listing(frequencies)}"
            raise InputError(f"category {quote(key)}: frequency: found {quote(frequency)}, expected {expected}")
        groups[frequency].append(position)
    return list(groups.values())
