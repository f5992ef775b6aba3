"""Metrics in the form that experiment loggers take."""

import math
import re
from collections.abc import Mapping

_REFUSED_IN_KEYS = re.compile(r"[^\w.\- ]")  # MLflow refuses most of these, and a slash starts a group.


def as_log(
    prefix: str, metrics: Mapping[str, float], per_class: Mapping[str, Mapping[str, float]] | None
) -> dict[str, float]:
    """Undefined values are left out: some loggers refuse NaN, and a stand-in would be averaged or plotted."""
    values = {_plain(name): value for name, value in metrics.items()}
    taken: set[str] = set()
    for name, row in (per_class or {}).items():
        key = _plain(name)
        while key in taken:
            key += "_"
        taken.add(key)
        values |= {f"{_plain(column)}/{key}": value for column, value in row.items()}
    return {prefix + key: float(value) for key, value in values.items() if math.isfinite(value)}


def _plain(name: str) -> str:
    return _REFUSED_IN_KEYS.sub("_", name)
