"""JSON numbers, to the same bits as Python's own parser.

Throughout the scanner, `text` ends in PADDING zero bytes. A function that meets anything it does not accept returns
the position of that padding, where every later step fails too. So no step can pass the end, and few need to check.
"""

import numpy as np

from detval.runtime.arrays import Array, Bytes
from detval.runtime.jit import routine, signed, step
from detval.runtime.machine import (
    byte_at,
    float_of_bits,
    high_product,
    leading_zeros,
    nineteen_digits,
    non_digits,
    trailing_zeros,
    word_at,
)

PADDING = 64

Word = np.uint64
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
_EXACT_TENS = np.array([float(10**power) for power in range(9)])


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
    """The position after a number, and its value: NaN if only arbitrary precision could give it."""
    negative = byte_at(text, at) == _MINUS
    start, breaks = at + negative, non_digits(text, at) >> negative
    whole, fraction = trailing_zeros(breaks), 0
    end = start + whole
    is_valid = (whole == 1) | ((whole > 1) & (byte_at(text, start) != _ZERO))
    if byte_at(text, end) == _POINT:
        fraction = trailing_zeros(breaks >> (whole + 1))
        end += 1 + fraction
        is_valid &= fraction > 0
    if not is_valid:
        return stuck(text), np.nan
    is_int = fraction == 0
    if whole > 8 or whole + fraction > MOST_DIGITS or byte_at(text, end) | 32 == _LETTER_E:
        end, value, is_int = _unusual_number(text, start)
    elif fraction <= 7:  # Both operands are exact, so the quotient is correctly rounded.
        mantissa = append_digits(text, end - fraction, fraction, append_digits(text, start, whole, Word(0)))
        value = signed(mantissa) / _EXACT_TENS[Word(fraction)]
    else:
        value = _nearest_float(nineteen_digits(text, start, whole, whole + fraction), whole - MOST_DIGITS)
    if negative:
        value = 0.0 - value if is_int else -value  # The int -0 has no sign.
    return end, value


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
    is_valid, is_int = point != end - 1 and end - start <= _LONGEST_NUMBER, point < 0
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
