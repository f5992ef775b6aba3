"""Boxes with a negative size, which young detectors give. A facade must not end a training run over one."""

import warnings
from dataclasses import replace

import numpy as np

from detval.data.records import Records
from detval.errors import plural


def without_negative_sizes(records: Records) -> Records:
    """Such a box overlaps nothing in pycocotools, and neither does one of size 0. Take the areas before this."""
    if records.boxes is None or not (is_negative := records.boxes[:, 2:] < 0).any():
        return records
    rows = np.flatnonzero(is_negative.any(axis=1))
    warnings.warn(
        f"Found {plural(len(rows), 'box')} with a negative width or height, such as {records.origin.at(rows[0])}. "
        "They match nothing. If there are many, the box format is probably wrong.",
        stacklevel=2,
    )
    boxes = records.boxes.copy()
    boxes[:, 2:][is_negative] = 0
    return replace(records, boxes=boxes)
