"""Reads COCO records that are Python dicts into the scanner's columns. Like the scanner, it succeeds or declines."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from detval.data.masks import PACKED, POLYGONS, RUNS
from detval.data.records import Records
from detval.formats.coco.scanner.block import (
    BBOX_FIELD,
    BIT,
    COUNTS_FIELD,
    FIELDS,
    FIRST_NUMBER,
    KEYPOINTS,
    KEYPOINTS_FIELD,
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
    new_block,
)
from detval.formats.coco.scanner.columns import Columns
from detval.runtime import cpython
from detval.runtime.arrays import Floats, Longs, Longs2D
from detval.runtime.cpython import Object, address_of, class_of, copy_memory
from detval.runtime.jit import kernel, routine, step

_FIRST_ROOM, _MOST_ROOM = 1 << 18, 1 << 27  # As the length of a text that would fill the block.
_REMEMBERED_KEYS = 32

# Taking the value of one of these runs no Python code. The classes of numbers come first, whole ones last.
_CLASSES = (float, np.float32, np.float64, bool, int, np.int64, np.int32, dict, list, tuple, str, bytes, type(None))
_FLOAT, _INT, _DICT, _LIST, _TUPLE, _STR, _BYTES, _NONE = map(
    _CLASSES.index, (float, int, dict, list, tuple, str, bytes, type(None))
)
_FIELD_OF_NAME = {name: field for field, name in enumerate(FIELDS)}
_DECLINED, _FULL = -1, -2  # In place of a count or a field.


class _Reader(NamedTuple):
    classes: Longs  # the `id` of each of _CLASSES
    wanted: int  # a bit for each field
    field_of_key: Object  # a dict of every key met so far
    pool: Object  # a dict from each text in a key column to its place
    remembered: Longs2D  # for each place in a record, the key last met there and its field
    cursors: Longs2D  # for a record and for its mask: the position, key and value of a walk through the dict


def scan_objects(rows: list[Any], fields: Collection[str], source: str, noun: str) -> Records | None:
    """Keep only `fields` of each record. Returns None to decline."""
    reader = _Reader(
        np.array(list(map(id, _CLASSES)), np.int64),
        sum(BIT[name] for name in fields),
        dict(_FIELD_OF_NAME),
        {},
        np.empty((_REMEMBERED_KEYS, 2), np.int64),
        np.empty((2, 3), np.int64),
    )
    columns, room = Columns(), _FIRST_ROOM
    block, done, all_met = new_block(room), 0, 0
    while done < len(rows):
        reader.pool.clear()
        status, count, met = _read_records(rows, done, reader, block)
        if status == STUCK or (count == 0 and room >= _MOST_ROOM):
            return None
        if count == 0:
            room *= 8
            block = new_block(room)
            continue
        done, all_met = done + count, all_met | met
        columns.append(block, count, met, done / len(rows), list(reader.pool))
    is_respelled = any(key.lower() in fields for key in reader.field_of_key.keys() - _FIELD_OF_NAME)
    if is_respelled or (all_met & BIT["obb"] and all_met & BIT["poly"]):
        return None
    return columns.finish(source, noun)


@kernel
def _read_records(rows: Object, start: int, reader: _Reader, block: Block) -> tuple[int, int, int]:
    """Read from rows[start] while the block has room. Returns why it stopped, the count, and the fields' bits."""
    clear_block(block)
    for place in range(len(reader.remembered)):
        reader.remembered[place, 0] = 0
    count = met = fields = 0
    for row in range(min(cpython.PyList_Size(rows) - start, len(block.mask_kind))):
        clear_row(block, row)
        fields = _read_record(cpython.PyList_GetItem(rows, start + row), reader, block, row)
        if fields < 0:
            break
        count, met = row + 1, met | fields
    has_failed = cpython.PyErr_Occurred() != 0
    cpython.PyErr_Clear()
    return STUCK if has_failed or fields == _DECLINED else PAUSED, count, met


@step
def _read_record(record: Object, reader: _Reader, block: Block, row: int) -> int:
    """Returns the bits of its fields."""
    if class_of(record) != reader.classes[_DICT]:
        return _DECLINED
    fields, cursor = 0, reader.cursors[0]
    cursor[0] = 0
    for place in range(cpython.PyDict_Size(record)):
        key, value = _next_item(record, cursor)
        slot = place % _REMEMBERED_KEYS
        if key != reader.remembered[slot, 0]:  # Records mostly share their keys, as objects and in order.
            reader.remembered[slot, 0], reader.remembered[slot, 1] = key, _field_of(key, reader)
        field = reader.remembered[slot, 1]
        if field < 0:
            return _DECLINED
        if reader.wanted >> field & 1:
            outcome = _read_field(value, field, reader, block, row)
            if outcome < 0:
                return outcome
            fields |= 1 << field
    return fields


@step
def _next_item(mapping: Object, cursor: Longs) -> tuple[Object, Object]:
    cpython.PyDict_Next(mapping, address_of(cursor), address_of(cursor) + 8, address_of(cursor) + 16)
    return cursor[1], cursor[2]


@step
def _field_of(key: Object, reader: _Reader) -> int:
    is_text = class_of(key) == reader.classes[_STR]
    return _set_default(reader.field_of_key, key, UNKNOWN_FIELD) if is_text else _DECLINED


@routine
def _set_default(numbers: Object, key: Object, default: int) -> int:
    known = cpython.PyDict_GetItem(numbers, key)
    if known:
        return cpython.PyLong_AsLongLong(known)
    number = cpython.PyLong_FromLongLong(default)
    if number:
        cpython.PyDict_SetItem(numbers, key, number)
        cpython.Py_DecRef(number)
    return default


@step
def _is_among(value: Object, classes: Longs, first: int, stop: int) -> bool:
    own, found = class_of(value), first
    while found < stop and classes[found] != own:
        found += 1
    return found < stop


@step
def _read_field(value: Object, field: int, reader: _Reader, block: Block, row: int) -> int:
    classes = reader.classes
    if field < FIRST_NUMBER:
        block.keys[field, row] = key = _key_of(value, reader)
        return _DECLINED if key < 0 else 0
    if class_of(value) == classes[_NONE]:
        return 0
    if field < BBOX_FIELD:
        if not _is_among(value, classes, _FLOAT, _DICT):
            return _DECLINED
        block.numbers[field - FIRST_NUMBER, row] = cpython.PyFloat_AsDouble(value)
        return 0
    if field == BBOX_FIELD:
        return 0 if _read_numbers(value, classes, block.boxes, 4 * row, 4 * row + 4) == 4 * row + 4 else _DECLINED
    if field == SEGMENTATION_FIELD:
        return _read_mask(value, reader, block, row)
    column, out = (KEYPOINTS, block.keypoints) if field == KEYPOINTS_FIELD else (ORIENTED, block.oriented)
    block.offsets[column, row + 1] = fill = _read_numbers(value, classes, out, block.offsets[column, row], len(out))
    return fill


@step
def _key_of(value: Object, reader: _Reader) -> int:
    if _is_among(value, reader.classes, _INT, _DICT):
        number = cpython.PyLong_AsLongLong(value)
        return number if number < POOLED else _DECLINED
    if class_of(value) == reader.classes[_STR]:
        return POOLED + _set_default(reader.pool, value, cpython.PyDict_Size(reader.pool))
    return _DECLINED


@routine
def _read_numbers(numbers: Object, classes: Longs, out: Floats, fill: int, room: int) -> int:
    """Append a list or tuple of numbers to `out`, up to out[room - 1]. Returns the new fill."""
    is_list = class_of(numbers) == classes[_LIST]
    if not is_list and class_of(numbers) != classes[_TUPLE]:
        return _DECLINED
    count = cpython.PyList_Size(numbers) if is_list else cpython.PyTuple_Size(numbers)
    if fill + count > room:
        return _FULL
    for i in range(count):
        number = cpython.PyList_GetItem(numbers, i) if is_list else cpython.PyTuple_GetItem(numbers, i)
        if not _is_among(number, classes, _FLOAT, _DICT):
            return _DECLINED
        out[fill + i] = cpython.PyFloat_AsDouble(number)
    return fill + count


@routine
def _read_mask(mask: Object, reader: _Reader, block: Block, row: int) -> int:
    if class_of(mask) == reader.classes[_DICT]:
        return _read_run_lengths(mask, reader, block, row)
    if class_of(mask) != reader.classes[_LIST]:
        return _DECLINED
    block.mask_kind[row] = POLYGONS
    for ring in range(cpython.PyList_Size(mask)):
        outcome = _read_part(cpython.PyList_GetItem(mask, ring), reader.classes, block, row)
        if outcome < 0:
            return outcome
    return 0


@step
def _read_part(numbers: Object, classes: Longs, block: Block, row: int) -> int:
    """Add one list of numbers to a row's mask."""
    part, out = block.offsets[PARTS, row + 1], block.mask_numbers
    if part + 1 == len(block.part_offsets):
        return _FULL
    block.part_offsets[part + 1] = fill = _read_numbers(numbers, classes, out, block.part_offsets[part], len(out))
    block.offsets[PARTS, row + 1] = part + 1
    return fill


@step
def _read_run_lengths(mask: Object, reader: _Reader, block: Block, row: int) -> int:
    size = counts = 0
    cursor, classes = reader.cursors[1], reader.classes
    cursor[0] = 0
    for _ in range(cpython.PyDict_Size(mask)):
        key, value = _next_item(mask, cursor)
        field = _field_of(key, reader)
        size = value if field == SIZE_FIELD else size
        counts = value if field == COUNTS_FIELD else counts
    if not size or not counts or _read_numbers(size, classes, block.mask_size, 2 * row, 2 * row + 2) != 2 * row + 2:
        return _DECLINED
    if class_of(counts) == classes[_BYTES]:
        return _add_packed(cpython.PyBytes_AsString(counts), cpython.PyBytes_Size(counts), block, row)
    if class_of(counts) == classes[_STR]:
        text = cpython.PyUnicode_AsUTF8AndSize(counts, address_of(cursor))
        return _add_packed(text, cursor[0], block, row) if text else _DECLINED
    block.mask_kind[row] = RUNS
    return _read_part(counts, classes, block, row)


@step
def _add_packed(address: int, length: int, block: Block, row: int) -> int:
    fill = block.offsets[PACKED_BYTES, row]
    if fill + length > len(block.packed):
        return _FULL
    if length:
        copy_memory(address, length, block.packed, fill)
    block.mask_kind[row], block.offsets[PACKED_BYTES, row + 1] = PACKED, fill + length
    return 0
