"""Machine instructions that numba does not offer, in portable form. Only kernels can call them."""

# mypy: disable-error-code="empty-body"

from typing import Any

import numpy as np

from detval.runtime.arrays import Bytes
from detval.runtime.jit import instruction

Word: Any = np.uint64


@instruction
def byte_at(text: Bytes, at: int) -> int:
    """text[at], without the test for a negative index."""


@instruction
def word_at(text: Bytes, at: int) -> Word:
    """The eight bytes from text[at], in the machine's byte order."""


@instruction
def put_word(text: Bytes, at: int, word: Word) -> None:
    """Write the eight bytes from text[at]."""


@instruction
def non_digits(text: Bytes, at: int) -> Word:
    """Bit i is clear if text[at + i] is a digit. It looks at 32 bytes; the higher bits are set."""


@instruction
def nineteen_digits(text: Bytes, at: int, whole: int, count: int) -> tuple[float, float]:
    """The `count` digits from text[at], which has a point after the first `whole`, padded with zeros to 19 digits.

    The number is the sum of two exact floats: that of its first eight digits, and that of the rest.
    """


@instruction
def has_multiply_add() -> bool:
    """Whether the target has an instruction for `multiply_add`. This is a constant in its code."""


@instruction
def multiply_add(left: float, right: float, added: float) -> float:
    """left * right + added, rounded once."""


@instruction
def trailing_zeros(word: Word) -> int:
    """64 for zero."""


@instruction
def leading_zeros(word: Word) -> int:
    """64 for zero."""


@instruction
def high_product(left: Word, right: Word) -> Word:
    """The upper half of the 128-bit product."""


@instruction
def bits_of_float(value: float) -> int:
    """The 64 bits of a float."""


@instruction
def float_of_bits(bits: int) -> float:
    """The float with these 64 bits."""
