"""Pickles of arrays, tensors and plain containers, read without running anything that they name."""

import io
import pickle
from collections import OrderedDict
from functools import cached_property
from typing import Any

import numpy as np

from detval.errors import InputError, quote
from detval.io.files import File
from detval.io.pickle_memo import highest_memo_index
from detval.runtime.arrays import Array

_TENSOR_TYPES = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Byte": "u1",
    "Bool": "?",
}


class _Type:
    """Stands in for numpy.dtype, whose own pickled state could describe pointers."""

    def __init__(self, code: str, *_: Any) -> None:
        self.code, self.order = code, "="

    def __setstate__(self, state: Any) -> None:
        self.order = state[1]

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        if (dtype := np.dtype(f"{self.order}{self.code}")).kind not in "biufU":
            raise pickle.UnpicklingError(f"it holds an array of {dtype}")
        return dtype

    def array(self, data: Any) -> Array:
        return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, self._dtype)


class _Array:
    """Stands in for numpy.ndarray until the pickle has given it its state."""

    value: Array

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        shape, kind, is_fortran, data = state[-4:]
        self.value = _from_buffer(data, kind, shape, "F" if is_fortran else "C")


def _from_buffer(data: Any, kind: _Type, shape: Any, order: Any) -> Array:
    return kind.array(data).reshape(shape, order=order)


def _storage(content: bytes) -> Array:
    """A torch storage: four pickles of header, the pickle that names its type, a count, and the numbers."""
    stream = io.BytesIO(content)
    parts = [_load(content, stream, is_storage=True) for _ in range(5)]
    return np.frombuffer(content, parts[3][1], offset=stream.tell() + 8)


def _tensor(storage: Array, offset: int, shape: Any, strides: Any, *_: Any) -> Array:
    if np.prod(shape, dtype=np.float64) > len(storage):
        raise pickle.UnpicklingError("a tensor is larger than its storage")
    steps = [np.arange(size if all(shape) else 0) * stride for size, stride in zip(shape, strides, strict=True)]
    return storage[sum(np.ix_(*steps), np.asarray(offset))] if all(shape) else np.empty(shape, storage.dtype)


_BUILDERS: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _Array,
    ("numpy", "dtype"): _Type,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda kind, data: kind.array(data).item(),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin1"),
    ("builtins", "bytes"): lambda: b"",
    ("__builtin__", "bytes"): lambda: b"",
    ("collections", "OrderedDict"): lambda pairs=(): OrderedDict(pairs),
    ("torch", "Size"): tuple,
    ("torch.storage", "_load_from_bytes"): _storage,
    ("torch._utils", "_rebuild_tensor_v2"): _tensor,
    **{("torch", f"{name}Storage"): code for name, code in _TENSOR_TYPES.items()},
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, is_storage: bool = False) -> None:
        super().__init__(stream, encoding="latin1")  # py-faster-rcnn ran on Python 2.
        self._is_storage = is_storage

    def find_class(self, module: str, name: str) -> Any:
        builder = _BUILDERS.get((module.replace("numpy._core", "numpy.core"), name))
        if builder is None:
            raise pickle.UnpicklingError(f"it names {quote(f'{module}.{name}')}")
        # A fresh wrapper, because a pickle can set attributes on whatever it is handed.
        return builder if isinstance(builder, str) else lambda *arguments: builder(*arguments)

    def persistent_load(self, identity: Any) -> Any:
        if not self._is_storage:
            raise pickle.UnpicklingError("it refers to data outside itself")
        return identity


def _load(content: bytes, stream: io.BytesIO, is_storage: bool = False) -> Any:
    if highest_memo_index(content, stream.tell()) > len(content):
        raise pickle.UnpicklingError("it numbers more objects than it has bytes")
    return _Unpickler(stream, is_storage).load()


def load_pickle(file: File) -> Any:
    """Its arrays come out through `pickled_array`."""
    content = file.read()
    try:
        return _load(content, io.BytesIO(content))
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"{file.name}: expected a pickle of only arrays and plain containers, but {error}") from error


def pickled_array(value: Any) -> Array:
    if not isinstance(value, _Array | np.ndarray):
        raise ValueError(f"found {type(value).__name__} where an array belongs")
    return value.value if isinstance(value, _Array) else value
