"""LLVM's code for the instructions that `machine.py` and `cpython.py` declare, and for calls of C functions."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from detval.runtime.kernels.signature import Scalar, Signature

BYTE, C_INT, WORD, FLOAT = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
POINTER = BYTE.as_pointer()
_WIDE = ir.IntType(128)
_BYTES = ir.VectorType(BYTE, 32)
_TEXT = types.Array(types.uint8, 1, "C")
_C_TYPES = {
    Scalar.NONE: ir.VoidType(),
    Scalar.C_INT: C_INT,
    Scalar.INT: WORD,
    Scalar.FLOAT: FLOAT,
    Scalar.ADDRESS: POINTER,
}


class Writer:
    """The place in a function at which code is being written."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def call(self, name: str, result: Any, *arguments: Any, more: Sequence[Any] | None = None) -> Any:
        """Call a C function. `more` is for one that takes any number of further arguments."""
        function_type = ir.FunctionType(result, [argument.type for argument in arguments], var_arg=more is not None)
        function = cgutils.get_or_insert_function(self.builder.module, function_type, name)
        return self.builder.call(function, [*arguments, *(more or ())])

    def address(self, text: Any, at: Any, content: Any, width: Any) -> Any:
        """Of `width` bytes from text[at], as a pointer to `content`. They are checked wherever bounds are."""
        array = self.context.make_array(_TEXT)(self.context, self.builder, text)
        if self.context.enable_boundscheck:
            for edge in (at, self.builder.add(at, self.builder.sub(width, WORD(1)))):
                cgutils.do_boundscheck(self.context, self.builder, edge, array.nitems)
        return self.builder.bitcast(self.builder.gep(array.data, [at]), content.as_pointer())

    def bytes_at(self, text: Any, at: Any) -> Any:
        return self.builder.load(self.address(text, at, _BYTES, WORD(32)), align=1)


def call_external(function: Callable[..., Any], writer: Writer, *arguments: Any) -> Any:
    builder, (parameters, result) = writer.builder, Signature.of(function)
    passed = [
        builder.inttoptr(argument, POINTER) if kind is Scalar.ADDRESS else argument
        for argument, kind in zip(arguments, parameters.kinds.values(), strict=True)
    ]
    value = writer.call(function.__name__, _C_TYPES[result], *passed)  # type: ignore[index]
    if result is Scalar.ADDRESS:
        return builder.ptrtoint(value, WORD)
    return None if result is Scalar.NONE else value


def byte_at(writer: Writer, text: Any, at: Any) -> Any:
    return writer.builder.zext(writer.builder.load(writer.address(text, at, BYTE, WORD(1))), WORD)


def word_at(writer: Writer, text: Any, at: Any) -> Any:
    return writer.builder.load(writer.address(text, at, WORD, WORD(8)), align=1)


def put_word(writer: Writer, text: Any, at: Any, word: Any) -> None:
    writer.builder.store(word, writer.address(text, at, WORD, WORD(8)), align=1)


def non_digits(writer: Writer, text: Any, at: Any) -> Any:
    builder = writer.builder
    values = builder.sub(writer.bytes_at(text, at), _BYTES([48] * 32))
    digits = builder.bitcast(builder.icmp_unsigned("<", values, _BYTES([10] * 32)), C_INT)
    return builder.not_(builder.zext(digits, WORD))


def nineteen_digits(writer: Writer, text: Any, at: Any, whole: Any, count: Any) -> Any:
    builder = writer.builder
    before, after = writer.bytes_at(text, at), writer.bytes_at(text, builder.add(at, WORD(1)))
    digits = builder.and_(builder.select(_lanes_below(builder, whole), before, after), _BYTES([15] * 32))
    groups = builder.select(_lanes_below(builder, count), digits, _BYTES(None))
    # Neighbours merge three times. The weights end the third group after three digits instead of eight.
    for weights in ([10] * 9 + [1] * 7, [100] * 4 + [10] * 4, [10_000] * 2 + [1] * 2):
        half = 128 // len(weights)
        lanes = ir.VectorType(ir.IntType(2 * half), len(weights))
        pairs = builder.bitcast(groups, lanes)
        first = builder.and_(pairs, lanes([2**half - 1] * len(weights)))
        groups = builder.add(builder.mul(first, lanes(weights)), builder.lshr(pairs, lanes([half] * len(weights))))
    high, middle, low = (builder.extract_element(groups, WORD(lane)) for lane in range(3))
    return builder.add(builder.add(builder.mul(high, WORD(10**11)), builder.mul(middle, WORD(1000))), low)


def _lanes_below(builder: Any, limit: Any) -> Any:
    first = builder.insert_element(_BYTES(None), builder.trunc(limit, BYTE), WORD(0))
    limits = builder.shuffle_vector(first, first, ir.VectorType(C_INT, 32)(None))
    return builder.icmp_signed("<", _BYTES(list(range(32))), limits)


def trailing_zeros(writer: Writer, word: Any) -> Any:
    return writer.builder.cttz(word, cgutils.false_bit)


def leading_zeros(writer: Writer, word: Any) -> Any:
    return writer.builder.ctlz(word, cgutils.false_bit)


def high_product(writer: Writer, left: Any, right: Any) -> Any:
    builder = writer.builder
    product = builder.mul(builder.zext(left, _WIDE), builder.zext(right, _WIDE))
    return builder.trunc(builder.lshr(product, _WIDE(64)), WORD)


def float_of_bits(writer: Writer, bits: Any) -> Any:
    return writer.builder.bitcast(bits, FLOAT)


def address_of(writer: Writer, longs: Any) -> Any:
    array = writer.context.make_array(types.Array(types.int64, 1, "C"))(writer.context, writer.builder, longs)
    return writer.builder.ptrtoint(array.data, WORD)


def copy_memory(writer: Writer, source: Any, count: Any, out: Any, fill: Any) -> None:
    target = writer.address(out, fill, BYTE, count)
    cgutils.raw_memcpy(writer.builder, target, writer.builder.inttoptr(source, POINTER), count, 1)


def word_in_memory(writer: Writer, address: Any) -> Any:
    return writer.builder.load(writer.builder.inttoptr(address, WORD.as_pointer()))
