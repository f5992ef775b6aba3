"""Numbers as JSON writes them, to the same bits as Python's own parser.

Every `text` ends in PADDING zero bytes. A function that meets anything it does not accept returns
the position of that padding, where every later step fails too. So no step can pass the end, and few need to check.
"""

import numpy as np

from detval.runtime.arrays import Array, Bytes
from detval.runtime.jit import routine, signed, step
from detval.runtime.machine import (
    Word,
    byte_at,
    float_of_bits,
    has_multiply_add,
    high_product,
    leading_zeros,
    multiply_add,
    nineteen_digits,
    non_digits,
    trailing_zeros,
    word_at,
)

PADDING = 64

_ZERO, _MINUS, _PLUS, _POINT, _LETTER_E = b"0-+.e"
_LOW_NIBBLES = Word(0x0F0F0F0F0F0F0F0F)
_TO_THE_TOP = np.array([256 ** (8 - count) % 2**64 for count in range(9)], np.uint64)  # Drops the bytes after `count`.
MOST_DIGITS = 19  # Any number with this many fits in a uint64.
_LONGEST_NUMBER = 600  # Below the least that Python's limit on the digits of an int can be set to.
_LOWEST_POWER, _HIGHEST_POWER = -342, 308


def _leading_bits_of_five_to(power: int) -> int:
    """The top 128 bits of 5**power, rounded as the Eisel-Lemire algorithm needs them."""
    value = 5 ** abs(power)
    if power >= 0:
        value <<= 128
    else:
        value = (1 << (value.bit_length() + 127 if power >= -27 else 2 * value.bit_length() + 128)) // value + 1
    return value >> (value.bit_length() - 128)


_POWERS_OF_FIVE: Array = np.array(
    [divmod(_leading_bits_of_five_to(power), 1 << 64) for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1)], np.uint64
)
_WHOLE_TENS = np.array([10**power for power in range(9)], np.uint64)
_DIVISORS = np.array([float(10 ** (MOST_DIGITS - whole)) for whole in range(9)])  # By the digits before the point.
_RECIPROCALS = 1 / _DIVISORS
_MOST_WHOLE_DIGITS = np.where(np.arange(256) == _ZERO, 1, 8).astype(np.uint8)  # By the first of them.


@step
def stuck(text: Bytes) -> int:
    """The position that stands for failure."""
    return len(text) - PADDING


@step
def append_digits(text: Bytes, at: int, count: int, value: Word) -> Word:
    """Append `count` digits, at most eight."""
    digits = (word_at(text, at) & _LOW_NIBBLES) * _TO_THE_TOP[Word(count)]
    pairs = (digits * Word(10 * 2**8 + 1) >> 8) & Word(0x00FF00FF00FF00FF)
    fours = (pairs * Word(100 * 2**16 + 1) >> 16) & Word(0x0000FFFF0000FFFF)
    return value * _WHOLE_TENS[Word(count)] + (fours * Word(10000 * 2**32 + 1) >> 32)


@step
def read_number(text: Bytes, at: int) -> tuple[int, float]:
    """The position after a number, and its value. It fails if only arbitrary precision could give that."""
    end, value = _usual_number(text, at)
    if end == at:
        end, value = _any_number(text, at)
        if value != value:  # Asking this of every number would make the next wait for its value.
            return stuck(text), value
    return end, value


@step
def skip_number(text: Bytes, at: int) -> int:
    end, _ = _usual_number(text, at)
    return end if end != at else _any_number(text, at)[0]


@routine
def _any_number(text: Bytes, at: int) -> tuple[int, float]:
    """Its value may be NaN."""
    is_negative = byte_at(text, at) == _MINUS
    start = at + is_negative
    end, value = _usual_number(text, start)
    is_int = end == start + 1  # That matters only for zero.
    if end == start:
        end, value, is_int = _unusual_number(text, start)
    if is_negative:
        value = 0.0 - value if is_int else -value  # The int -0 has no sign.
    return end, value


@step
def _usual_number(text: Bytes, start: int) -> tuple[int, float]:
    """One with no sign or exponent, and at most 8 digits before its point and 19 in all. Others end at `start`."""
    breaks = non_digits(text, start)
    count = whole = trailing_zeros(breaks)
    end = start + whole
    if byte_at(text, end) == _POINT:
        count = trailing_zeros(breaks & (breaks - Word(1))) - 1
        end = start + count + 1
        if count == whole:
            return start, 0.0
    is_whole_usual = Word(whole - 1) < _MOST_WHOLE_DIGITS[byte_at(text, start)]
    if not is_whole_usual or count > MOST_DIGITS or byte_at(text, end) | 32 == _LETTER_E:
        return start, 0.0
    high, low = nineteen_digits(text, start, whole, count)
    return end, _quotient(high, low, _DIVISORS[Word(whole)], _RECIPROCALS[Word(whole)])


@step
def _quotient(high: float, low: float, divisor: float, reciprocal: float) -> float:
    """(high + low) / divisor, correctly rounded, for whole numbers and a power of ten up to 1e18.

    A rough quotient is corrected by its remainder, to within 2**-49 of its last place. No such quotient below 1e8
    lies nearer than 2**-43 of that place to a point where rounding changes.
    """
    total = high + low
    lost = low - (total - high)
    rough = total * reciprocal
    return rough + (_remainder(total, rough, divisor) + lost) * reciprocal


@step
def _remainder(total: float, quotient: float, divisor: float) -> float:
    """total - quotient * divisor, exactly."""
    if has_multiply_add():
        return multiply_add(-quotient, divisor, total)
    (quotient_top, quotient_rest), (divisor_top, divisor_rest) = _halves(quotient), _halves(divisor)
    product = quotient * divisor
    error = (quotient_top * divisor_top - product) + quotient_top * divisor_rest + quotient_rest * divisor_top
    return (total - product) - (error + quotient_rest * divisor_rest)


@step
def _halves(value: float) -> tuple[float, float]:
    """Dekker's split into two floats of 26 bits, whose products are exact."""
    scaled = value * (2.0**27 + 1)
    top = scaled - (scaled - value)
    return top, value - top


@routine
def _unusual_number(text: Bytes, start: int) -> tuple[int, float, bool]:
    """One with an exponent or many digits, from its first digit on. Also returns whether it is an int."""
    end, mantissa, power, truncated, point = start, Word(0), 0, False, -1
    while 0 <= byte_at(text, end) - _ZERO <= 9 or (point < 0 and byte_at(text, end) == _POINT):
        if byte_at(text, end) == _POINT:
            point = end
        elif mantissa < Word(10 ** (MOST_DIGITS - 1)):
            mantissa, power = mantissa * Word(10) + Word(byte_at(text, end) - _ZERO), power - (point >= 0)
        else:
            power, truncated = power + (point < 0), truncated or byte_at(text, end) != _ZERO
        end += 1
    whole, is_int = (end if point < 0 else point) - start, point < 0
    is_valid = whole == 1 or (whole > 1 and byte_at(text, start) != _ZERO)
    is_valid &= point != end - 1 and end - start <= _LONGEST_NUMBER
    if byte_at(text, end) | 32 == _LETTER_E:
        sign = byte_at(text, end + 1)
        end += 1 + (sign == _MINUS) + (sign == _PLUS)
        count = min(trailing_zeros(non_digits(text, end)), 8)  # A ninth digit fails the next step.
        power += signed(append_digits(text, end, count, Word(0))) * (-1 if sign == _MINUS else 1)
        end, is_valid, is_int = end + count, is_valid and count > 0, False
    value = _nearest_float(mantissa, power)
    if truncated and value != _nearest_float(mantissa + Word(1), power):
        value = np.nan
    return end if is_valid else stuck(text), value, is_int


@step
def _nearest_float(mantissa: Word, power: int) -> float:
    """mantissa * 10**power by the Eisel-Lemire algorithm; NaN if that is subnormal or overflows."""
    if mantissa == Word(0):
        return 0.0
    if not _LOWEST_POWER <= power <= _HIGHEST_POWER:
        return np.nan
    shift = leading_zeros(mantissa)
    mantissa <<= shift
    row = Word(power - _LOWEST_POWER)
    carry = high_product(mantissa, _POWERS_OF_FIVE[row, 1])
    low = mantissa * _POWERS_OF_FIVE[row, 0] + carry
    high = high_product(mantissa, _POWERS_OF_FIVE[row, 0]) + Word(low < carry)
    dropped = signed(high >> 63) + 9
    kept = signed(high >> dropped)  # 53 bits and one to round by
    is_half_way = (low <= Word(1)) & (-4 <= power <= 23) & (Word(kept) << dropped == high)
    kept -= is_half_way & (kept & 3 == 1)  # Round to even.
    exponent = ((217706 * power) >> 16) + dropped - shift + 1077  # 217706 / 2**16 is log2(10).
    if not 0 < exponent < 2046:
        return np.nan
    return float_of_bits(((exponent - 1) << 52) + ((kept + 1) >> 1))
