"""The kernel that reads a run of COCO records from one block of text."""

import numpy as np

from detval.data.masks import ABSENT, PACKED, POLYGONS, RUNS
from detval.formats.coco.scanner.block import (
    BBOX_FIELD,
    COUNTS_FIELD,
    FIELDS,
    FINISHED,
    FIRST_NUMBER,
    KEYPOINTS,
    KEYPOINTS_FIELD,
    NO_KEY,
    ORIENTED,
    PACKED_BYTES,
    PARTS,
    PAUSED,
    POOLED,
    SEGMENTATION_FIELD,
    SIZE_FIELD,
    STUCK,
    UNKNOWN_FIELD,
    Block,
    clear_block,
    clear_row,
)
from detval.formats.coco.scanner.tokens import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    copy_ascii,
    read_literal,
    read_numbers,
    read_scalar,
    skip_past,
    skip_space,
    skip_string,
    skip_value,
)
from detval.io.numbers import append_digits, stuck
from detval.runtime.arrays import Bytes, Longs2D
from detval.runtime.jit import kernel, routine, signed, step
from detval.runtime.machine import Word, byte_at, non_digits, trailing_zeros, word_at

_MOST_PLAIN_DIGITS = 18
_FIVE, _SEVEN, _LETTER_N, _ZERO, _POINT, _LETTER_E = b"57n0.e"


def _as_words(texts: list[bytes]) -> np.typing.NDArray[np.uint64]:
    return np.frombuffer(b"".join(text.ljust(16, b"\0") for text in texts), "<u8").reshape(-1, 2).copy()


_QUOTED = [f'"{name}"'.encode() for name in FIELDS]
_NAME_WORDS = _as_words(_QUOTED)
_NAME_MASKS = _as_words([b"\xff" * len(name) for name in _QUOTED])
_NAME_LENGTHS = np.array([len(name) for name in _QUOTED])
_ALL_BUT_CASE = Word(0xDFDFDFDFDFDFDFDF)


@kernel
def scan_records(text: Bytes, at: int, limit: int, wanted: int, block: Block) -> tuple[int, int, int, int]:
    """Read records from the brace at `at`, until one closes at or after `limit` or the list ends.

    `wanted` has a bit for each field to keep. Returns why it stopped, where to go on (the next record, or the byte
    after the list), the number of rows, and the bits of the fields that it met.
    """
    clear_block(block)
    rows = met = 0
    while True:
        clear_row(block, rows)
        end, fields = _read_record(text, at, wanted, block, rows)
        after = skip_space(text, end)
        if byte_at(text, after) == CLOSE_LIST:
            return FINISHED, after + 1, rows + 1, met | fields
        following = skip_past(text, after, COMMA)
        if byte_at(text, following) != OPEN_OBJECT:
            return STUCK, at, rows, met
        at, rows, met = following, rows + 1, met | fields
        if end > limit or rows == len(block.mask_kind):
            return PAUSED, at, rows, met


@step
def _read_record(text: Bytes, at: int, wanted: int, block: Block, row: int) -> tuple[int, int]:
    """Returns the position after the record, and the bits of its fields."""
    at, fields = skip_past(text, at, OPEN_OBJECT), 0
    while True:
        at, field = _read_name(text, at)
        if not wanted >> field & 1:
            at = skip_value(text, at)
        elif fields >> field & 1:
            return stuck(text), fields
        else:
            fields |= 1 << field
            at = _read_field(text, at, field, block, row)
        at = skip_space(text, at)
        if byte_at(text, at) != COMMA:
            return (at + 1 if byte_at(text, at) == CLOSE_OBJECT else stuck(text)), fields
        at = skip_space(text, at + 1)


@step
def _read_name(text: Bytes, at: int) -> tuple[int, int]:
    """Returns the position of a member's value, and its field."""
    head, tail = word_at(text, at), word_at(text, at + 8)
    field, end = UNKNOWN_FIELD, 0
    for known in range(UNKNOWN_FIELD):
        if head & _NAME_MASKS[known, 0] == _NAME_WORDS[known, 0] and (
            tail & _NAME_MASKS[known, 1] == _NAME_WORDS[known, 1]
        ):
            field, end = known, at + _NAME_LENGTHS[known]
            break
    if field == UNKNOWN_FIELD:
        end = _skip_unknown_name(text, at)
    return skip_past(text, end, COLON), field


@routine
def _skip_unknown_name(text: Bytes, at: int) -> int:
    """Fails on a known name with capitals, and on an escaped ASCII letter, which could spell one."""
    head, tail = word_at(text, at), word_at(text, at + 8)
    for known in range(UNKNOWN_FIELD):
        differences = (head ^ _NAME_WORDS[known, 0]) & _NAME_MASKS[known, 0]
        differences |= (tail ^ _NAME_WORDS[known, 1]) & _NAME_MASKS[known, 1]
        if not differences & _ALL_BUT_CASE:
            return stuck(text)
    end = skip_string(text, at)
    for i in range(at, end if end != stuck(text) else at):
        is_low_escape = word_at(text, i) & Word(0xFFFFFFFF) == Word(0x30307500 | BACKSLASH)
        if is_low_escape and _FIVE <= byte_at(text, i + 4) <= _SEVEN:
            return stuck(text)
    return end


@step
def _read_field(text: Bytes, at: int, field: int, block: Block, row: int) -> int:
    if field < FIRST_NUMBER:
        at, block.keys[field, row] = _read_key(text, at, field, block.pool, block.pool_state)
    elif field < BBOX_FIELD:
        at, block.numbers[field - FIRST_NUMBER, row] = read_scalar(text, at)
    elif byte_at(text, at) == _LETTER_N:
        at = read_literal(text, at)[0]
    elif field == BBOX_FIELD:
        at, fill = read_numbers(text, at, block.boxes, 4 * row, 4 * row + 4)
        if 0 < fill - 4 * row < 4:
            return stuck(text)
    elif field != SEGMENTATION_FIELD:
        column, out = (KEYPOINTS, block.keypoints) if field == KEYPOINTS_FIELD else (ORIENTED, block.oriented)
        if block.offsets[column, row + 1] != block.offsets[column, row]:  # both obb and poly
            return stuck(text)
        at, block.offsets[column, row + 1] = read_numbers(text, at, out, block.offsets[column, row], len(out))
    elif byte_at(text, at) == OPEN_LIST:
        at = _read_polygons(text, at, block, row)
    else:
        at = _read_run_lengths(text, at, block, row)
    return at


@step
def _read_key(text: Bytes, at: int, field: int, pool: Bytes, state: Longs2D) -> tuple[int, int]:
    count = trailing_zeros(non_digits(text, at))
    is_plain = (count == 1) | ((1 < count <= _MOST_PLAIN_DIGITS) & (byte_at(text, at) != _ZERO))
    if is_plain and byte_at(text, at + count) != _POINT and byte_at(text, at + count) | 32 != _LETTER_E:
        value = append_digits(text, at, min(count, 8), Word(0))
        for done in range(8, count, 8):
            value = append_digits(text, at + done, min(count - done, 8), value)
        return at + count, signed(value)
    return _pool_key(text, at, field, pool, state)


@routine
def _pool_key(text: Bytes, at: int, field: int, pool: Bytes, state: Longs2D) -> tuple[int, int]:
    """Leave a value for json.loads. Records come in runs of one image, so a repeated value is stored once."""
    end = skip_value(text, at)
    if end == stuck(text):
        return end, NO_KEY
    length, differences = end - at, 1
    if length == state[field, 1]:
        differences, last = 0, state[field, 0]
        for i in range(length):
            differences |= byte_at(text, at + i) ^ byte_at(pool, last + i)
    if differences:
        fill, count = state[-1, 0], state[-1, 1]
        for i in range(length):
            pool[Word(fill + i)] = byte_at(text, at + i)
        pool[fill + length] = COMMA
        state[field, 0], state[field, 1], state[field, 2] = fill, length, count
        state[-1, 0], state[-1, 1] = fill + length + 1, count + 1
    return end, POOLED + state[field, 2]


@step
def _read_part(text: Bytes, at: int, block: Block, row: int) -> int:
    """Add one list of numbers to a row's mask."""
    part = block.offsets[PARTS, row + 1]
    at, block.part_offsets[part + 1] = read_numbers(
        text, at, block.mask_numbers, block.part_offsets[part], len(block.mask_numbers)
    )
    block.offsets[PARTS, row + 1] = part + 1
    return at


@step
def _read_polygons(text: Bytes, at: int, block: Block, row: int) -> int:
    block.mask_kind[row] = POLYGONS
    at = skip_space(text, at + 1)
    if byte_at(text, at) == CLOSE_LIST:
        return at + 1
    while True:
        at = skip_space(text, _read_part(text, at, block, row))
        if byte_at(text, at) != COMMA:
            return at + 1 if byte_at(text, at) == CLOSE_LIST else stuck(text)
        at += 1


@step
def _read_run_lengths(text: Bytes, at: int, block: Block, row: int) -> int:
    at, has_size = skip_past(text, at, OPEN_OBJECT), False
    while True:
        at, field = _read_name(text, at)
        if field == SIZE_FIELD:
            at, fill = read_numbers(text, at, block.mask_size, 2 * row, 2 * row + 2)
            has_size = fill == 2 * row + 2
        elif field != COUNTS_FIELD:
            at = skip_value(text, at)
        elif block.mask_kind[row] != ABSENT:
            return stuck(text)
        elif byte_at(text, at) == QUOTE:
            block.mask_kind[row] = PACKED
            at, block.offsets[PACKED_BYTES, row + 1] = copy_ascii(
                text, at, block.packed, block.offsets[PACKED_BYTES, row]
            )
        else:
            block.mask_kind[row] = RUNS
            at = _read_part(text, at, block, row)
        at = skip_space(text, at)
        if byte_at(text, at) != COMMA:
            is_whole = has_size and block.mask_kind[row] != ABSENT
            return at + 1 if is_whole and byte_at(text, at) == CLOSE_OBJECT else stuck(text)
        at = skip_space(text, at + 1)
