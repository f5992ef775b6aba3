"""What a kernel takes and returns, read from its annotations."""

import enum
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import numpy as np

from detval.runtime.arrays import Layout


class Scalar(enum.Enum):
    """The values are numba's names."""

    NONE = "none"
    BOOL = "boolean"
    INT = "int64"
    C_INT = "int32"
    WORD = "uint64"
    FLOAT = "float64"
    ADDRESS = "address"  # An int64 that is a pointer to C. A kernel that takes one is given a Python object.


class Members(NamedTuple):
    """A tuple, which may be a named one."""

    holder: Any
    kinds: dict[str, "Kind"]


Kind = Scalar | Layout | Members

_SCALARS = {None: Scalar.NONE, bool: Scalar.BOOL, int: Scalar.INT, np.uint64: Scalar.WORD, float: Scalar.FLOAT}


class Signature(NamedTuple):
    parameters: Members
    result: Kind

    @staticmethod
    def of(function: Callable[..., Any]) -> "Signature":
        code, annotations = function.__code__, function.__annotations__
        names = (*code.co_varnames[: code.co_argcount], "return")
        kinds = {name: kind_of(annotations.get(name, Any), f"{function.__name__}: {name}") for name in names}
        result = kinds.pop("return")
        return Signature(Members(tuple, kinds), result)

    @property
    def holds_gil(self) -> bool:
        return Scalar.ADDRESS in self.parameters.kinds.values()


def kind_of(annotation: Any, place: str) -> Kind:
    """In `Annotated[SomeTuple, {field: annotation}]`, those annotations replace the class's own."""
    replaced: Mapping[str, Any] = {}
    if get_origin(annotation) is Annotated:
        annotation, *_, note = get_args(annotation)
        if isinstance(note, Layout | Scalar):
            return note
        replaced = note
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if get_origin(annotation) is tuple:
        holder, members = tuple, {str(i): member for i, member in enumerate(get_args(annotation))}
    elif is_named_tuple(annotation):
        holder, members = annotation, {**annotation.__annotations__, **replaced}
    else:
        expected = "int, float, bool, an array type of detval.runtime.arrays other than Array, or a tuple of those"
        raise TypeError(f"{place}: found the annotation {annotation}, expected {expected}")
    return Members(holder, {name: kind_of(member, f"{place}.{name}") for name, member in members.items()})


def is_named_tuple(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def spelled(kind: Kind) -> str:
    """The same text under every version of Python and NumPy."""
    if isinstance(kind, Scalar):
        return kind.value
    if isinstance(kind, Layout):
        return f"{kind.dtype}[{kind.dimensions}]"
    members = ", ".join(f"{name}: {spelled(member)}" for name, member in kind.kinds.items())
    return f"{kind.holder.__name__}({members})"
