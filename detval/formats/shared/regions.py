"""Regions in which no detection counts, whatever its class."""

from collections.abc import Sequence

import numpy as np

from detval.data.records import Records
from detval.io.keys import Key, Keys
from detval.runtime.arrays import Bools


def with_regions(records: Records, is_region: Bools, classes: Sequence[Key]) -> Records:
    """Protocols match within a class, so each region becomes a crowd of every class."""
    rows = np.repeat(np.arange(len(records), dtype=np.int32), np.where(is_region, len(classes), 1))
    spread, is_copy = records.take(rows), is_region[rows]
    labels = np.array(spread.label.values, object)[spread.label.codes]
    labels[is_copy] = list(classes) * int(is_region.sum())
    spread.label = Keys.of(labels.tolist())
    spread.numbers["iscrowd"] = np.maximum(spread.numbers.get("iscrowd", 0.0), is_copy)
    return spread
