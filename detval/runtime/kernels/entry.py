"""A kernel's entry, which Python calls: it checks and unpacks the arguments, and releases the GIL for the kernel.

Doing that in Python would take a microsecond for each array, which is more than many kernels need for a batch.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from detval.runtime.arrays import Layout
from detval.runtime.kernels.instructions import BYTE, C_INT, FLOAT, POINTER, WORD, Writer
from detval.runtime.kernels.signature import Kind, Members, Scalar, Signature
from detval.runtime.kernels.targets import HEADER_BYTES

# Where NumPy's ABI puts the fields of an array and of a dtype, in bytes after the object's header.
_CLASS, _DATA, _DIMENSIONS, _SHAPE, _DTYPE, _FLAGS = -8, 0, 8, 16, 40, 48
_BYTE_ORDER, _TYPE_NUMBER = 10, 12
_CONTIGUOUS_AND_ALIGNED = 0x101
_FOREIGN_ORDER = ord(">" if sys.byteorder == "little" else "<")


def numba_type(kind: Kind) -> Any:
    if isinstance(kind, Scalar):
        return types.int64 if kind is Scalar.ADDRESS else getattr(types, kind.value)
    if isinstance(kind, Layout):
        return types.Array(numba.from_dtype(np.dtype(kind.dtype)), kind.dimensions, "C")
    return types.BaseTuple.from_types(list(map(numba_type, kind.kinds.values())), kind.holder)


def entry_function(compiled: Any, signature: Signature, options: Mapping[str, Any]) -> Any:
    """A C function of three Python objects: the class `ndarray`, a function that raises, and a tuple of arguments."""
    c_signature = types.voidptr(types.voidptr, types.voidptr, types.voidptr)

    def write(context: Any, builder: Any, _: Any, objects: Any) -> Any:
        array_class, fail, arguments = objects
        return _EntryWriter(context, builder, array_class, fail).write(compiled, signature, arguments)

    body = intrinsic(lambda typing_context, array_class, fail, arguments: (c_signature, write))
    return numba.cfunc(c_signature, **options)(lambda array_class, fail, arguments: body(array_class, fail, arguments))


class _EntryWriter(Writer):
    def __init__(self, context: Any, builder: Any, array_class: Any, fail: Any) -> None:
        super().__init__(context, builder)
        self._array_class, self._fail = array_class, fail
        self._end = builder.append_basic_block("end")

    def write(self, compiled: Any, signature: Signature, arguments: Any) -> Any:
        """The value is the result as a Python object, or null with an exception set."""
        builder = self.builder
        answer = cgutils.alloca_once_value(builder, POINTER(None))
        values = self._members(arguments, signature.parameters, "arguments")
        thread = None if signature.holds_gil else self.call("PyEval_SaveThread", POINTER)
        self.context.add_linking_libs([compiled.library])
        status, result = self.context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)
        if thread is not None:
            self.call("PyEval_RestoreThread", ir.VoidType(), thread)
        with builder.if_then(status.is_error, likely=False):
            self.call("PyObject_CallNoArgs", POINTER, self._fail)
            builder.branch(self._end)
        builder.store(self._object_of(result, signature.result), answer)
        builder.branch(self._end)
        builder.position_at_end(self._end)
        return builder.load(answer)

    def _require(self, condition: Any, found: Any, expected: str) -> None:
        with self.builder.if_then(self.builder.not_(condition), likely=False):
            self.call("PyErr_Clear", ir.VoidType())
            layout, message = self._text("yO"), self._text(expected)
            self.call("PyObject_CallFunction", POINTER, self._fail, layout, more=[message, found])
            self.builder.branch(self._end)

    def _value_of(self, given: Any, kind: Kind, place: str) -> Any:
        if isinstance(kind, Members):
            return self.context.make_tuple(self.builder, numba_type(kind), self._members(given, kind, place))
        if isinstance(kind, Layout):
            return self._array(given, kind, place)
        if kind is Scalar.ADDRESS:
            return self.builder.ptrtoint(given, WORD)
        if kind is Scalar.INT:
            value = self.call("PyLong_AsLongLong", WORD, given)
        elif kind is Scalar.FLOAT:
            value = self.call("PyFloat_AsDouble", FLOAT, given)
        elif kind is Scalar.BOOL:
            value = cgutils.is_not_null(self.builder, self.call("PyObject_IsTrue", C_INT, given))
        else:
            raise TypeError(f"{place}: a kernel cannot be given {kind.value}")
        is_converted = cgutils.is_null(self.builder, self.call("PyErr_Occurred", POINTER))
        self._require(is_converted, given, f"{place}: expected {kind.value}")
        return value

    def _members(self, given: Any, members: Members, place: str) -> list[Any]:
        count = len(members.kinds)
        is_whole = self._equals(self.call("PyTuple_Size", WORD, given), count)
        self._require(is_whole, given, f"{place}: expected {count} values ({', '.join(members.kinds)})")
        return [
            self._value_of(self.call("PyTuple_GetItem", POINTER, given, WORD(index)), kind, f"{place}.{name}")
            for index, (name, kind) in enumerate(members.kinds.items())
        ]

    def _array(self, given: Any, layout: Layout, place: str) -> Any:
        builder, dtype = self.builder, np.dtype(layout.dtype)
        expected = f"{place}: expected a C-contiguous, aligned {layout.dimensions}-D array of {layout.dtype}"
        own_class = self._field(given, _CLASS, POINTER)
        is_array = cgutils.is_not_null(builder, self.call("PyType_IsSubtype", C_INT, own_class, self._array_class))
        self._require(is_array, given, expected)
        flags = builder.and_(self._field(given, _FLAGS, C_INT), C_INT(_CONTIGUOUS_AND_ALIGNED))
        fits = builder.and_(self._equals(flags, _CONTIGUOUS_AND_ALIGNED), self._has_dtype(given, dtype))
        fits = builder.and_(fits, self._equals(self._field(given, _DIMENSIONS, C_INT), layout.dimensions))
        self._require(fits, given, expected)

        lengths = self._field(given, _SHAPE, WORD.as_pointer())
        shape = [builder.load(builder.gep(lengths, [WORD(axis)])) for axis in range(layout.dimensions)]
        strides = [WORD(dtype.itemsize)]
        for length in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        array_type = numba_type(layout)
        slot = cgutils.alloca_once(builder, self.context.get_value_type(array_type), zfill=True)
        array = self.context.make_array(array_type)(self.context, builder, ref=slot)
        data = self._field(given, _DATA, array.data.type)
        self.context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
        return builder.load(slot)

    def _has_dtype(self, array: Any, dtype: np.dtype[Any]) -> Any:
        found = self._field(array, _DTYPE, POINTER)
        # C's long is the same type as its int or its long long, under another number.
        numbers = {np.dtype(code).num for code in "?bBhHiIlLqQfd" if np.dtype(code) == dtype}
        is_same = cgutils.false_bit
        for number in sorted(numbers):
            is_same = self.builder.or_(is_same, self._equals(self._field(found, _TYPE_NUMBER, C_INT), number))
        is_foreign = self._equals(self._field(found, _BYTE_ORDER, BYTE), _FOREIGN_ORDER)
        return self.builder.and_(is_same, self.builder.not_(is_foreign))

    def _object_of(self, value: Any, kind: Kind) -> Any:
        if isinstance(kind, Members):
            members = zip(cgutils.unpack_tuple(self.builder, value), kind.kinds.values(), strict=True)
            objects = [self._object_of(*member) for member in members]
            return self.call("Py_BuildValue", POINTER, self._text(f"({'N' * len(objects)})"), more=objects)
        if kind is Scalar.NONE:
            return self.call("Py_BuildValue", POINTER, self._text(""), more=[])
        if kind is Scalar.BOOL:
            return self.call("PyBool_FromLong", POINTER, self.builder.zext(value, WORD))
        if kind is Scalar.INT:
            return self.call("PyLong_FromLongLong", POINTER, value)
        if kind is Scalar.FLOAT:
            return self.call("PyFloat_FromDouble", POINTER, value)
        raise TypeError(f"a kernel cannot return {kind}")

    def _field(self, holder: Any, offset: int, field_type: Any) -> Any:
        address = self.builder.gep(holder, [WORD(HEADER_BYTES + offset)])
        return self.builder.load(self.builder.bitcast(address, field_type.as_pointer()))

    def _equals(self, value: Any, number: int) -> Any:
        return self.builder.icmp_signed("==", value, value.type(number))

    def _text(self, text: str) -> Any:
        return self.context.insert_const_string(self.builder.module, text)
