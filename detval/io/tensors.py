"""Arrays from whatever a framework hands over, without importing the framework."""

from typing import Any

import numpy as np

from detval.runtime.arrays import Array


def to_numpy(value: Any) -> Array:
    """From a sequence, an array, or a tensor on any device. It may share the value's memory."""
    if type(value) is np.ndarray:
        return value
    if not hasattr(value, "detach"):
        return np.asarray(value)
    try:
        return value.numpy(force=True)
    except TypeError:  # NumPy has no bfloat16 or float8. float32 holds them exactly.
        return value.float().numpy(force=True)
