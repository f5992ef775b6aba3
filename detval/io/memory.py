"""What a caller hands over in memory, as the kind of file that would hold it."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from detval.errors import InputError, quote
from detval.io.files import InMemory
from detval.io.frames import is_frame
from detval.io.tensors import to_numpy


def in_memory(value: Any, name: str) -> InMemory:
    if isinstance(value, InMemory):
        return value
    if is_frame(value) and not _is_nested_data_set(value):
        return InMemory(name, value=value, kind="frame")
    value = _unwrapped(value)
    if isinstance(value, np.ndarray) or _is_rows_of_numbers(value):
        return InMemory(name, value=value, kind="array")
    if isinstance(value, Mapping | Sequence) and not isinstance(value, str | bytes):
        return InMemory(name, value=value, kind="json")
    expected = "a path, a COCO dict, a table, a list of records, a list with an entry for each image, or an array"
    raise InputError(f"{name}: found {quote(value)}, expected {expected}")


def _is_nested_data_set(value: Any) -> bool:
    """One of Hugging Face's, with a row for each image."""
    return hasattr(value, "select_columns") and "objects" in value.column_names


def _unwrapped(value: Any) -> Any:
    if isinstance(value, Mapping | Sequence | np.ndarray):
        return value
    if is_frame(value):  # Reading its rows whole would decode every picture.
        return list(value.select_columns([name for name in value.column_names if name != "image"]))
    if isinstance(getattr(value, "dataset", None), Mapping):  # pycocotools' COCO
        return value.dataset
    if isinstance(getattr(value, "annotations", None), Mapping):  # supervision's DetectionDataset
        return {image: {"instances": own, "class_names": value.classes} for image, own in value.annotations.items()}
    if hasattr(value, "orig_shape") or hasattr(value, "xyxy"):  # One image's, which iterates over its boxes.
        return [value]
    if hasattr(value, "detach"):
        return to_numpy(value)
    # An iterator that gives nothing has more likely been used up, so it stays as it is, to be refused.
    return (list(value) or value) if isinstance(value, Iterable) and not isinstance(value, set | frozenset) else value


def _is_rows_of_numbers(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else None
    return isinstance(first, list | tuple) and len(first) > 0 and isinstance(first[0], Number | str)
