"""The rest of JSON's grammar: white space, strings, lists of numbers, and values that are only checked."""

import numpy as np

from detval.io.numbers import read_number, skip_number, stuck
from detval.runtime.arrays import Bytes, Floats
from detval.runtime.jit import routine, step
from detval.runtime.machine import Word, byte_at, put_word, trailing_zeros, word_at

QUOTE, BACKSLASH, COMMA, COLON, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b'"\\,:[]{}'
MAX_DEPTH = 60  # The open brackets are the bits of one integer.

_TRUE, _FALSE, _NULL = (Word(int.from_bytes(literal, "little")) for literal in (b"true", b"false", b"null"))
_SPACE, _LETTER_U, _LETTER_F = b" uf"
_EACH_BYTE = 0x0101010101010101
_ONES, _HIGH_BITS, _SPACES = Word(_EACH_BYTE), Word(0x80 * _EACH_BYTE), Word(0x20 * _EACH_BYTE)
_QUOTES, _BACKSLASHES = Word(QUOTE * _EACH_BYTE), Word(BACKSLASH * _EACH_BYTE)
_IS_SPACE = np.isin(np.arange(256), list(b" \t\r\n"))
_IS_SHORT_ESCAPE = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_IS_HEX = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))


@step
def skip_space(text: Bytes, at: int) -> int:
    if byte_at(text, at) > _SPACE:
        return at
    if byte_at(text, at) == _SPACE and byte_at(text, at + 1) > _SPACE:
        return at + 1
    while _IS_SPACE[byte_at(text, at)]:
        at += 1
    return at


@step
def skip_past(text: Bytes, at: int, mark: int) -> int:
    """Skip one expected mark, with the white space around it."""
    at = skip_space(text, at)
    return skip_space(text, at + 1) if byte_at(text, at) == mark else stuck(text)


@step
def _plain_bytes(word: Word) -> int:
    """How many of eight bytes come before a quote, a backslash, a control character or a byte outside ASCII."""
    special = ((word ^ _QUOTES) - _ONES) | ((word ^ _BACKSLASHES) - _ONES) | (word - _SPACES) | word
    return trailing_zeros(special & _HIGH_BITS) >> 3


@routine
def skip_string(text: Bytes, at: int) -> int:
    if byte_at(text, at) != QUOTE:
        return stuck(text)
    at += 1
    while True:
        count = _plain_bytes(word_at(text, at))
        at += count
        if count == 8:
            continue
        if byte_at(text, at) == QUOTE:
            return at + 1
        length = _escape_length(text, at) if byte_at(text, at) == BACKSLASH else _utf8_length(text, at)
        if length == 0:
            return stuck(text)
        at += length


@step
def _escape_length(text: Bytes, at: int) -> int:
    """0 if the escape is not valid."""
    if byte_at(text, at + 1) != _LETTER_U:
        return 2 if _IS_SHORT_ESCAPE[byte_at(text, at + 1)] else 0
    for digit in range(at + 2, at + 6):
        if not _IS_HEX[byte_at(text, digit)]:
            return 0
    return 6


@step
def _utf8_length(text: Bytes, at: int) -> int:
    """The bytes in a character outside ASCII; 0 if they are not valid UTF-8."""
    lead = byte_at(text, at)
    if not 0xC2 <= lead <= 0xF4:
        return 0
    lowest = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80  # Not overlong,
    highest = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF  # not a surrogate, not past U+10FFFF.
    length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    for following in range(at + 1, at + length):
        if not lowest <= byte_at(text, following) <= highest:
            return 0
        lowest, highest = 0x80, 0xBF
    return length


@routine
def copy_ascii(text: Bytes, at: int, out: Bytes, fill: int) -> tuple[int, int]:
    """Append a string whose only escapes are backslashes. `out` must have room for all of `text`."""
    at += 1
    while True:
        word = word_at(text, at)
        put_word(out, fill, word)
        count = _plain_bytes(word)
        if count == 8:
            at, fill = at + 8, fill + 8
            continue
        at, fill = at + count, fill + count
        if byte_at(text, at) == QUOTE:
            return at + 1, fill
        if byte_at(text, at) != BACKSLASH or byte_at(text, at + 1) != BACKSLASH:
            return stuck(text), fill
        at, fill = at + 2, fill + 1


@step
def read_literal(text: Bytes, at: int) -> tuple[int, float]:
    """true, false or null, as 1, 0 or NaN."""
    word = word_at(text, at)
    if word & Word(0xFFFFFFFFFF) == _FALSE:
        return at + 5, 0.0
    if word & Word(0xFFFFFFFF) == _TRUE:
        return at + 4, 1.0
    return (at + 4 if word & Word(0xFFFFFFFF) == _NULL else stuck(text)), np.nan


@step
def is_literal(text: Bytes, at: int) -> bool:
    """Whether a value that is not an object can only be true, false or null."""
    return byte_at(text, at) >= _LETTER_F


@routine
def read_scalar(text: Bytes, at: int) -> tuple[int, float]:
    """A number or a literal."""
    if is_literal(text, at):
        return read_literal(text, at)
    return read_number(text, at)


@routine
def read_numbers(text: Bytes, at: int, out: Floats, fill: int, room: int) -> tuple[int, int]:
    """Append a list of numbers to `out`, up to out[room - 1]. Returns the position and the new fill."""
    at = skip_past(text, at, OPEN_LIST)
    if byte_at(text, at) == CLOSE_LIST:
        return at + 1, fill
    while fill < room:
        at, value = read_number(text, at)
        out[Word(fill)] = value
        fill += 1
        at = skip_space(text, at)
        if byte_at(text, at) != COMMA:
            return (at + 1 if byte_at(text, at) == CLOSE_LIST else stuck(text)), fill
        at = skip_space(text, at + 1)
    return stuck(text), fill


@routine
def skip_value(text: Bytes, at: int) -> int:
    """Check any value and return the position after it."""
    open_objects = 1  # Below this marker bit, one bit for each open bracket: 1 for an object, 0 for a list.
    while True:
        first = byte_at(text, at)
        if first | 32 != OPEN_OBJECT:  # The two opening brackets differ in that bit.
            at = _skip_scalar(text, at)
        elif byte_at(text, skip_space(text, at + 1)) == first + 2:
            at = skip_space(text, at + 1) + 1
        elif open_objects >> MAX_DEPTH:
            return stuck(text)
        else:
            open_objects = 2 * open_objects + (first == OPEN_OBJECT)
            at = _start_of_member(text, at, open_objects & 1)
            continue
        while open_objects > 1:
            at = skip_space(text, at)
            if byte_at(text, at) == COMMA:
                break
            if byte_at(text, at) != (CLOSE_OBJECT if open_objects & 1 else CLOSE_LIST):
                return stuck(text)
            at, open_objects = at + 1, open_objects >> 1
        if open_objects == 1:
            return at
        at = _start_of_member(text, at, open_objects & 1)


@step
def _skip_scalar(text: Bytes, at: int) -> int:
    if byte_at(text, at) == QUOTE:
        return skip_string(text, at)
    return read_literal(text, at)[0] if is_literal(text, at) else skip_number(text, at)


@step
def _start_of_member(text: Bytes, at: int, in_object: int) -> int:
    """From an opening bracket or a comma, go to the next value."""
    at = skip_space(text, at + 1)
    return skip_past(text, skip_string(text, at), COLON) if in_object else at
