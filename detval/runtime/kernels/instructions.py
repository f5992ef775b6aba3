"""LLVM's code for the instructions that `machine.py` and `cpython.py` declare, and for calls of C functions."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from detval.runtime.kernels.signature import Scalar, Signature

BYTE, C_INT, WORD, FLOAT = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
POINTER = BYTE.as_pointer()
MULTIPLY_ADD_FLAG = "detval_has_multiply_add"
_SHORT, _WIDE = ir.IntType(16), ir.IntType(128)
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
    is_whole = _first_lanes(writer, whole)
    digits = builder.and_(builder.and_(after, builder.not_(is_whole)), _first_lanes(writer, count))
    digits = builder.or_(digits, builder.and_(before, is_whole))
    # Neighbours merge three times. The weights end the third group after three digits instead of eight.
    factors = [256 * weight + 1 for weight in [10] * 9 + [1] * 7]
    shorts = ir.VectorType(_SHORT, 16)
    pairs = builder.lshr(builder.mul(builder.bitcast(digits, shorts), shorts(factors)), shorts([8] * 16))
    fours = builder.trunc(_merged(builder, pairs, [100] * 4 + [10] * 4), ir.VectorType(_SHORT, 8))
    floats = ir.VectorType(FLOAT, 4)
    groups = builder.sitofp(_merged(builder, fours, [10_000] * 2 + [1] * 2), floats)
    groups = builder.fmul(groups, floats([1e11, 1e3, 1.0, 0.0]))
    high, middle, low = (builder.extract_element(groups, WORD(lane)) for lane in range(3))
    return cgutils.pack_array(builder, [high, builder.fadd(middle, low)])


def _first_lanes(writer: Writer, count: Any) -> Any:
    """The low four bits of the first `count` of 32 bytes. Loading that is quicker than computing it."""
    builder = writer.builder
    table = writer.context.insert_const_bytes(builder.module, bytes([15] * 32 + [0] * 32))
    start = builder.gep(builder.bitcast(table, POINTER), [builder.sub(WORD(32), count)])
    return builder.load(builder.bitcast(start, _BYTES.as_pointer()), align=1)


def _merged(builder: Any, shorts: Any, weights: list[int]) -> Any:
    """weight * first + second for each pair of lanes, in the form for which x86 has one instruction."""
    lanes = ir.VectorType(C_INT, len(weights))
    wide = ir.VectorType(C_INT, 2 * len(weights))
    products = builder.mul(builder.sext(shorts, wide), wide([own for weight in weights for own in (weight, 1)]))
    first, second = (lanes(list(range(start, wide.count, 2))) for start in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, places) for places in (first, second)))


def has_multiply_add(writer: Writer) -> Any:
    """The flag is weak, so that the compiler can replace it for each target."""
    module = writer.builder.module
    if MULTIPLY_ADD_FLAG not in module.globals:
        flag = ir.GlobalVariable(module, BYTE, MULTIPLY_ADD_FLAG)
        flag.linkage, flag.initializer = "weak", BYTE(0)
    return cgutils.is_not_null(writer.builder, writer.builder.load(module.globals[MULTIPLY_ADD_FLAG]))


def multiply_add(writer: Writer, left: Any, right: Any, added: Any) -> Any:
    return writer.call("llvm.fma.f64", FLOAT, left, right, added)


def trailing_zeros(writer: Writer, word: Any) -> Any:
    return writer.builder.cttz(word, cgutils.false_bit)


def leading_zeros(writer: Writer, word: Any) -> Any:
    return writer.builder.ctlz(word, cgutils.false_bit)


def high_product(writer: Writer, left: Any, right: Any) -> Any:
    builder = writer.builder
    product = builder.mul(builder.zext(left, _WIDE), builder.zext(right, _WIDE))
    return builder.trunc(builder.lshr(product, _WIDE(64)), WORD)


def bits_of_float(writer: Writer, value: Any) -> Any:
    return writer.builder.bitcast(value, WORD)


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
