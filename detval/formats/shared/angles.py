"""Oriented boxes that are written as an upright box with an angle in a field of its own."""

import numpy as np

from detval.data.boxes import as_sizes, has_corners, split_box_format, standard_boxes
from detval.data.masks import ABSENT, POLYGONS
from detval.data.records import Records
from detval.runtime.arrays import Bools, Floats
from detval.runtime.ragged import Ragged, offsets_of

ANGLE_NAMES = ("angle", "theta", "rotation")


def turn_boxes(records: Records, angles: Floats, field: str) -> None:
    """Turn each box about its centre. A missing angle is 0. Labelling tools write a `rotation` in degrees."""
    has_mask = _has_mask(records)  # That says more than a turned box does.
    angles = np.where(np.isnan(angles) | has_mask, 0.0, angles)
    if records.boxes is None or not angles.any():
        return
    if split_box_format(records.box_format)[1]:
        expected = "boxes in pixels, since fractions of an image's two sides cannot be turned"
        raise records.origin.fault(int((angles != 0).argmax()), field, "an angle on a normalised box", expected)
    boxes = as_sizes(standard_boxes(records.boxes, records.box_format), has_corners(records.box_format))
    turned = np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:], angles])
    has_box = ~np.isnan(turned[:, 0]) & ~has_mask
    records.oriented = Ragged(turned[has_box].ravel(), offsets_of(5 * has_box))
    if records.masks is not None:
        records.masks = records.masks._replace(kind=np.where(has_mask, records.masks.kind, np.uint8(ABSENT)))
    records.angle_format = "degrees-cw" if field == "rotation" else records.angle_format
    # As a box, a turned one is the upright box around its corners.
    records.boxes = np.where((angles != 0)[:, None], np.nan, records.boxes)


def _has_mask(records: Records) -> Bools:
    """An empty list of polygons is none."""
    if (masks := records.masks) is None:
        return np.zeros(len(records), np.bool_)
    return np.where(masks.kind == POLYGONS, np.diff(masks.parts) > 0, masks.kind != ABSENT)
