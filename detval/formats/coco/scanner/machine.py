"""Machine instructions that numba does not offer, in portable form. Memory access obeys NUMBA_BOUNDSCHECK."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD, _WIDE = ir.IntType(64), ir.IntType(128)
_BYTES = ir.VectorType(ir.IntType(8), 32)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for edge in (index, builder.add(index, index.type(width - 1))):
            cgutils.do_boundscheck(context, builder, edge, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), ir.IntType(8 * width).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def byte_at(typing_context: Any, text: Any, at: Any) -> Any:
    """text[at] as an int64, without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.load(_address(context, builder, signature, arguments, 1)), _WORD)

    return types.int64(text, at), generate


@intrinsic  # type: ignore[untyped-decorator]
def word_at(typing_context: Any, text: Any, at: Any) -> Any:
    """The eight bytes from text[at] as a uint64, in the machine's byte order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, 8), align=1)

    return types.uint64(text, at), generate


@intrinsic  # type: ignore[untyped-decorator]
def non_digits(typing_context: Any, text: Any, at: Any) -> Any:
    """A uint64 whose bit i is clear if text[at + i] is a digit. It looks at 32 bytes; the higher bits are set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.sub(
            _bytes_at(builder, _address(context, builder, signature, arguments, 32), 0), _BYTES([48] * 32)
        )
        digits = builder.bitcast(builder.icmp_unsigned("<", values, _BYTES([10] * 32)), ir.IntType(32))
        return builder.not_(builder.zext(digits, _WORD))

    return types.uint64(text, at), generate


@intrinsic  # type: ignore[untyped-decorator]
def nineteen_digits(typing_context: Any, text: Any, at: Any, whole: Any, count: Any) -> Any:
    """The `count` digits from text[at], which has a point after the first `whole`, padded with zeros to 19 digits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 33)
        before, after = (_bytes_at(builder, address, offset) for offset in (0, 1))
        is_whole, is_digit = (_lanes_below(builder, limit) for limit in arguments[2:])
        digits = builder.and_(builder.select(is_whole, before, after), _BYTES([15] * 32))
        groups = builder.select(is_digit, digits, _BYTES(None))
        # Neighbours merge three times. The weights end the third group after three digits instead of eight.
        for weights in ([10] * 9 + [1] * 7, [100] * 4 + [10] * 4, [10_000] * 2 + [1] * 2):
            half = 128 // len(weights)
            lanes = ir.VectorType(ir.IntType(2 * half), len(weights))
            pairs = builder.bitcast(groups, lanes)
            first = builder.and_(pairs, lanes([2**half - 1] * len(weights)))
            groups = builder.add(builder.mul(first, lanes(weights)), builder.lshr(pairs, lanes([half] * len(weights))))
        high, middle, low = (builder.extract_element(groups, _WORD(lane)) for lane in range(3))
        return builder.add(builder.add(builder.mul(high, _WORD(10**11)), builder.mul(middle, _WORD(1000))), low)

    return types.uint64(text, at, types.int64, types.int64), generate


def _bytes_at(builder: Any, address: Any, offset: int) -> Any:
    start = builder.gep(builder.bitcast(address, _BYTES.element.as_pointer()), [_WORD(offset)])
    return builder.load(builder.bitcast(start, _BYTES.as_pointer()), align=1)


def _lanes_below(builder: Any, limit: Any) -> Any:
    first = builder.insert_element(_BYTES(None), builder.trunc(limit, _BYTES.element), _WORD(0))
    limits = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 32)(None))
    return builder.icmp_signed("<", _BYTES(list(range(32))), limits)


@intrinsic  # type: ignore[untyped-decorator]
def put_word(typing_context: Any, text: Any, at: Any, word: Any) -> Any:
    """Write a uint64 to the eight bytes from text[at]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments, 8), align=1)
        return context.get_dummy_value()

    return types.none(text, at, types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    """Of a uint64; 64 for zero."""
    return types.int64(types.uint64), lambda context, builder, _, words: builder.cttz(words[0], cgutils.false_bit)


@intrinsic  # type: ignore[untyped-decorator]
def leading_zeros(typing_context: Any, word: Any) -> Any:
    """Of a uint64; 64 for zero."""
    return types.int64(types.uint64), lambda context, builder, _, words: builder.ctlz(words[0], cgutils.false_bit)


@intrinsic  # type: ignore[untyped-decorator]
def high_product(typing_context: Any, left: Any, right: Any) -> Any:
    """The upper half of the 128-bit product of two uint64."""

    def generate(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        product = builder.mul(builder.zext(words[0], _WIDE), builder.zext(words[1], _WIDE))
        return builder.trunc(builder.lshr(product, _WIDE(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def float_of_bits(typing_context: Any, word: Any) -> Any:
    """The float64 whose bits are this int64."""
    return types.float64(types.int64), lambda context, builder, _, words: builder.bitcast(words[0], ir.DoubleType())
