"""An unpickler makes room for as many objects as the highest number that a pickle gives one, so that is found first."""

import functools
import pickletools

import numpy as np

from detval.runtime.arrays import Bytes, Longs
from detval.runtime.jit import kernel, step

_STOP, _GLOBAL, _INST, _PUT, _LONG_BINPUT, _NEWLINE, _ZERO = b".cipr\n0"
_UP_TO_NEWLINE, _AFTER_ONE_BYTE, _AFTER_EIGHT_BYTES = -1, -2, -5  # pickletools' codes. The others mean four bytes.
_HUGE = 1 << 48


def highest_memo_index(content: bytes, start: int) -> int:
    """Of the pickle that begins at `start`. Damage is left for the unpickler to report."""
    return _highest_index(np.frombuffer(content, np.uint8), start, _argument_sizes())


@functools.cache
def _argument_sizes() -> Longs:
    """For each opcode, as pickletools gives it: a count of bytes, or a negative code for how to find that."""
    sizes = np.zeros(256, np.int64)
    for opcode in pickletools.opcodes:
        sizes[ord(opcode.code)] = 0 if opcode.arg is None else opcode.arg.n
    return sizes


@kernel
def _highest_index(content: Bytes, position: int, argument_sizes: Longs) -> int:
    highest = 0
    while position < len(content) and content[position] != _STOP:
        opcode, start = content[position], position + 1
        size = argument_sizes[opcode]
        if size == _UP_TO_NEWLINE:
            position = _line_end(content, start)
            if opcode in (_GLOBAL, _INST):
                position = _line_end(content, position)
            elif opcode == _PUT:
                highest = max(highest, _decimal(content, start, position))
        elif size < 0:
            width = 8 if size == _AFTER_EIGHT_BYTES else 4
            width = 1 if size == _AFTER_ONE_BYTE else width
            position = start + width + _little_endian(content, start, width)
        else:
            position = start + size
            if opcode == _LONG_BINPUT:
                highest = max(highest, _little_endian(content, start, 4))
    return highest


@step
def _line_end(content: Bytes, position: int) -> int:
    while position < len(content) and content[position] != _NEWLINE:
        position += 1
    return position + 1


@step
def _decimal(content: Bytes, start: int, stop: int) -> int:
    """The number that the digits among these bytes spell, up to a bound."""
    number = 0
    for position in range(start, min(stop, len(content))):
        if _ZERO <= content[position] <= _ZERO + 9:
            number = min(10 * number + int(content[position]) - _ZERO, _HUGE)
    return number


@step
def _little_endian(content: Bytes, start: int, width: int) -> int:
    number = 0
    for position in range(min(start + width, len(content)) - 1, start - 1, -1):
        number = min(256 * number + int(content[position]), _HUGE)
    return number
