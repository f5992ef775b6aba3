"""The functions of CPython's stable ABI with which kernels read Python objects.

A kernel that takes an `Object` keeps the GIL. Its references are borrowed, so it must call nothing that could run
Python code: it checks each object's class first.
"""

# mypy: disable-error-code="empty-body"
# ruff: noqa: N802

from typing import Annotated, Any

from detval.runtime.arrays import Bytes, Longs
from detval.runtime.jit import external, instruction, step
from detval.runtime.kernels.signature import Scalar
from detval.runtime.kernels.targets import HEADER_BYTES

Object = Annotated[Any, Scalar.ADDRESS]  # Python passes any object, and the kernel sees its `id`.
Address = Annotated[int, Scalar.ADDRESS]
Status = Annotated[int, Scalar.C_INT]


@instruction
def address_of(array: Longs) -> int:
    """Of array[0], for a function to write to."""


@instruction
def copy_memory(source: int, count: int, out: Bytes, fill: int) -> None:
    """Copy `count` bytes from an address to out[fill:]."""


@instruction
def word_in_memory(address: int) -> int:
    """The eight bytes at an address."""


@step
def class_of(value: Object) -> int:
    """`id(type(value))`"""
    return word_in_memory(value + HEADER_BYTES - 8)


@external
def PyBytes_AsString(value: Object) -> Address: ...


@external
def PyBytes_Size(value: Object) -> int: ...


@external
def PyDict_GetItem(mapping: Object, key: Object) -> Object: ...


@external
def PyDict_Next(mapping: Object, position: Address, key: Address, value: Address) -> Status: ...


@external
def PyDict_SetItem(mapping: Object, key: Object, value: Object) -> Status: ...


@external
def PyDict_Size(mapping: Object) -> int: ...


@external
def PyErr_Clear() -> None: ...


@external
def PyErr_Occurred() -> Object: ...


@external
def PyFloat_AsDouble(value: Object) -> float: ...


@external
def PyList_GetItem(items: Object, index: int) -> Object: ...


@external
def PyList_Size(items: Object) -> int: ...


@external
def PyLong_AsLongLong(value: Object) -> int: ...


@external
def PyLong_FromLongLong(value: int) -> Object: ...


@external
def PyTuple_GetItem(items: Object, index: int) -> Object: ...


@external
def PyTuple_Size(items: Object) -> int: ...


@external
def PyUnicode_AsUTF8AndSize(text: Object, size: Address) -> Address: ...


@external
def Py_DecRef(value: Object) -> None: ...
