"""The pickle in a checkpoint, as plain values. Nothing that it names is imported or called.

torch's own `weights_only` refuses a whole file for one date or configuration object beside the weights. Here every
object is read as a note of how it would have been made, and the notes that matter are then interpreted.
"""

import contextlib
import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import torch

_DTYPES = {
    "torch.FloatStorage": "float32",
    "torch.DoubleStorage": "float64",
    "torch.HalfStorage": "float16",
    "torch.BFloat16Storage": "bfloat16",
    "torch.LongStorage": "int64",
    "torch.IntStorage": "int32",
    "torch.ShortStorage": "int16",
    "torch.CharStorage": "int8",
    "torch.ByteStorage": "uint8",
    "torch.BoolStorage": "bool",
    "torch.ComplexFloatStorage": "complex64",
    "torch.ComplexDoubleStorage": "complex128",
    "torch.storage.UntypedStorage": "uint8",
}
_LONGEST_ARRAY = 100_000  # Settings and class names are far shorter.


@dataclass(eq=False)
class Storage:
    """Numbers that stay in the file until they are needed, as an optimiser's never are."""

    dtype: str
    read: Callable[[], bytes]

    @cached_property
    def values(self) -> "torch.Tensor":
        import torch

        dtype, content = getattr(torch, self.dtype), bytearray(self.read())
        return torch.frombuffer(content, dtype=dtype) if content else torch.empty(0, dtype=dtype)


@dataclass(frozen=True)
class StoredTensor:
    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None  # None if it is the whole storage, row by row.

    def load(self) -> "torch.Tensor":
        values = self.storage.values
        if math.prod(self.shape) > len(values):
            raise ValueError("a tensor is larger than its storage")
        if self.strides is None:
            return values.view(self.shape)
        return values.as_strided(self.shape, self.strides, self.offset)


@dataclass(frozen=True)
class PickledModel:
    """A whole torch.nn.Module, which only its own code could rebuild."""

    name: str


class _Note:
    """Stands in for any object. A subclass stands in for its class or function."""

    name: str
    arguments: tuple[Any, ...]
    state: Any
    items: dict[Any, Any]
    elements: list[Any]

    def __new__(cls, *arguments: Any, **keywords: Any) -> "_Note":
        note = super().__new__(cls)
        note.arguments, note.state, note.items, note.elements = arguments, None, {}, []
        return note

    def __call__(self, *arguments: Any) -> "_Note":
        return type(self)(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def extend(self, elements: list[Any]) -> None:
        self.elements += elements


class Unpickler(pickle.Unpickler):
    """`read_storage` gives the bytes of a storage by its key, and is called only when a tensor is loaded."""

    def __init__(self, stream: IO[bytes], read_storage: Callable[[str], bytes]) -> None:
        super().__init__(stream, encoding="latin1")
        self._read_storage = read_storage
        self.storages: dict[str, Storage] = {}

    def find_class(self, module: str, name: str) -> type[_Note]:
        return type("Note", (_Note,), {"name": f"{module}.{name}"})

    def persistent_load(self, identity: Any) -> Any:
        if identity[0] != "storage":  # The old layout also names the class of each whole module so.
            return identity[1]
        kind, key = identity[1:3]
        dtype = _DTYPES.get(kind.name.replace(".cuda.", "."), "uint8")
        return self.storages.setdefault(key, Storage(dtype, lambda: self._read_storage(key)))

    def plain(self) -> Any:
        """Dicts, lists, numbers, text, `StoredTensor` and `PickledModel`. Any other object becomes its name."""
        return _plain(self.load(), {})


def _plain(value: Any, done: dict[int, Any]) -> Any:
    """What the pickle shares is converted once, and a reference back to an enclosing object becomes None."""
    if isinstance(value, type):
        return getattr(value, "name", None)
    if not isinstance(value, dict | list | tuple | _Note):
        return value
    if id(value) not in done:
        done[id(value)] = None
        content = _content(value) if isinstance(value, _Note) else value
        if isinstance(content, dict):
            content = {key: _plain(member, done) for key, member in content.items()}
        elif isinstance(content, list | tuple):
            content = [_plain(member, done) for member in content]
        elif isinstance(content, np.ndarray):
            content = content.tolist()
        else:
            content = _plain(content, done)
        done[id(value)] = content
    return done[id(value)]


def _content(note: _Note) -> Any:
    """What an object holds, one level deep."""
    module, _, name = note.name.rpartition(".")
    state = note.state if isinstance(note.state, dict) else {}
    if module in ("torch._utils", "torch._tensor"):
        return _tensor(name, note.arguments) or note.name
    if module.startswith("numpy"):
        with contextlib.suppress(TypeError, ValueError, AttributeError, IndexError):  # A kind that holds no setting.
            return _numpy_values(name, note)
        return note.name
    if module.startswith("omegaconf"):
        return state.get("_content", state.get("_val"))
    if "_parameters" in state:
        return PickledModel(note.name)
    if contents := note.items or note.elements or state:
        return contents
    if len(note.arguments) == 1 and not isinstance(note.arguments[0], _Note):  # Such as an Enum or a torch.Size.
        return note.arguments[0]
    return note.name


def _tensor(function: str, arguments: tuple[Any, ...]) -> Any:
    if function.startswith("_rebuild_parameter"):
        return arguments[0]
    if function.startswith("_rebuild_from_type"):  # A subclass, or a tensor with attributes.
        return _tensor(arguments[0].name.rpartition(".")[2], arguments[2])
    if function in ("_rebuild_tensor", "_rebuild_tensor_v2"):
        return StoredTensor(*arguments[:4])
    return None


def _numpy_values(function: str, note: _Note) -> Any:
    """A scalar or a short array."""
    if function == "scalar":
        kind, data = note.arguments
        shape, is_fortran = (), False
    elif function == "_reconstruct":
        shape, kind, is_fortran, data = note.state[-4:]
    else:
        return note.name
    if isinstance(data, list):  # An array of objects.
        return data
    dtype = np.dtype(kind.state[1] + kind.arguments[0])
    if dtype.kind not in "biufU" or not dtype.itemsize or not all(shape) or math.prod(shape) > _LONGEST_ARRAY:
        return note.name
    content = data.arguments[0].encode("latin1") if isinstance(data, _Note) else data  # Protocol 2 has no bytes.
    return np.frombuffer(content, dtype).reshape(shape, order="F" if is_fortran else "C")
