"""Finds the list of records in a COCO file, and scans it in blocks on several threads."""

import contextlib
import json
import re
import sys
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from detval.data.records import Records
from detval.formats.coco.scanner.block import (
    BIT,
    FINISHED,
    STUCK,
    Block,
    new_block,
)
from detval.formats.coco.scanner.columns import Columns
from detval.formats.coco.scanner.kernel import scan_records
from detval.io.files import File
from detval.io.numbers import PADDING
from detval.runtime.arrays import Bytes
from detval.runtime.memory import collector_paused
from detval.runtime.progress import track
from detval.runtime.threads import stream_tasks

BLOCK_BYTES = 5 << 17  # Text and columns stay in the cache, and below the size at which NumPy asks for huge pages.
OVERHANG_BYTES = 1 << 15  # Read past a block's end, for the record that straddles it.

_SPACE = rb"[ \t\r\n]*"
_TOP_LIST = re.compile(rb"(?:\xef\xbb\xbf)?%b\[%b(?=\{)" % (_SPACE, _SPACE))
_TOP_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?%b\{" % _SPACE)
_ANNOTATIONS = re.compile(rb'("annotations"(?<!\\"annotations")%b:%b)\[%b(?=\{)' % (_SPACE, _SPACE, _SPACE))
_BETWEEN_RECORDS = re.compile(rb"\}%b,%b(?=\{)" % (_SPACE, _SPACE))
_MOST_FALSE_STARTS = 4


def scan_document(file: File, fields: Collection[str], threads: int) -> tuple[Records, dict[str, Any] | None] | None:
    """Read a list of COCO records, or a COCO document, keeping only `fields` of each record.

    Returns the records and the rest of the document (None for a bare list), or None to decline.
    """
    if sys.byteorder != "little":
        return None
    try:
        with collector_paused():
            start, rest = _find_records(file)
        columns, end = _ListScanner(file, sum(BIT[name] for name in fields)).scan(start, threads)
        with file.open() as stream:
            stream.seek(end)
            ending = stream.read()
        # With an empty list in place of the records, json.loads checks all that surrounds them.
        if rest is None:
            json.loads(b"[]" + ending)
        elif "annotations" in (later := json.loads(b'{"annotations ":[]' + ending)):
            return None
        else:
            del later["annotations "]
            rest |= later
    except (ValueError, RecursionError):
        return None
    records = columns.finish(file.name, "record" if rest is None else "annotation")
    return None if records is None else (records, rest)


def _find_records(file: File) -> tuple[int, dict[str, Any] | None]:
    """The position of the first record, and what the document holds before it."""
    with file.open() as stream:
        head = stream.read(OVERHANG_BYTES)
        if found := _TOP_LIST.match(head):
            return found.end(), None
        searched = false_starts = 0
        while _TOP_OBJECT.match(head) and false_starts < _MOST_FALSE_STARTS:
            if found := _ANNOTATIONS.search(head, searched):
                with contextlib.suppress(json.JSONDecodeError):  # This closes the document only at the top level.
                    return found.end(), json.loads(head[: found.end(1)] + b"[]}")
                searched, false_starts = found.end(), false_starts + 1
            elif more := stream.read(len(head)):
                searched = max(searched, len(head) - OVERHANG_BYTES)
                head += more
            else:
                break
    raise ValueError("no list of records")


def _pooled_values(block: Block) -> list[Any]:
    fill = block.pool_state[-1, 0]
    return json.loads(b"[%b]" % block.pool[: fill - 1].tobytes()) if fill else []


class _Workspace(NamedTuple):
    text: Bytes
    block: Block


class _Scan(NamedTuple):
    """A run of records: where in the file it began and ended, and what the kernel said of it."""

    workspace: _Workspace
    start: int
    end: int = -1
    status: int = STUCK
    rows: int = 0
    met: int = 0


class _ListScanner:
    """Blocks are read from guessed record starts. One counts only if it begins exactly where the last ended."""

    def __init__(self, file: File, wanted: int) -> None:
        self._file, self._size, self._wanted = file, file.size, wanted
        self._idle: list[_Workspace] = []

    def scan(self, first: int, threads: int) -> tuple[Columns, int]:
        """The columns, and the position after the list. Raises ValueError to decline."""
        columns, position = Columns(), first
        starts = range(first, self._size, BLOCK_BYTES)
        # Memory that this thread allocates is used again by the stages that follow. That of other threads is not.
        self._idle = [self._workspace(0) for _ in starts[: threads + 2]]
        guesses = stream_tasks(lambda at: self._read(at, at + BLOCK_BYTES, OVERHANG_BYTES, at > first), starts, threads)
        with contextlib.closing(guesses):
            for start, scan in zip(starts, track(guesses, "Reading JSON", len(starts)), strict=False):
                limit = start + BLOCK_BYTES
                while scan.start == position or position < limit:
                    if scan.start != position or not scan.rows:
                        self._idle.append(scan.workspace)
                        scan = self._read_exactly(position, limit)
                    position = scan.end
                    share_read = 1 if scan.status == FINISHED else (position - first) / (self._size - first)
                    block = scan.workspace.block
                    columns.append(block, scan.rows, scan.met, share_read, _pooled_values(block))
                    if scan.status == FINISHED:
                        return columns, position
                self._idle.append(scan.workspace)
        raise ValueError("the list does not end")

    def _read_exactly(self, start: int, limit: int) -> _Scan:
        """Read at least one record from a known start, however long it is."""
        overhang = OVERHANG_BYTES
        while not (scan := self._read(start, max(start, limit), overhang, guess=False)).rows:
            if limit + overhang >= self._size:
                raise ValueError("not a record that the scanner reads")
            overhang *= 8
        return scan

    def _read(self, start: int, limit: int, overhang: int, guess: bool) -> _Scan:
        length = min(limit + overhang, self._size) - start
        workspace = self._workspace(length + PADDING)
        with self._file.open() as stream:
            stream.seek(start)
            length = stream.readinto(workspace.text[:length].data)
        text = workspace.text[: length + PADDING]
        text[length:] = 0
        at = 0
        if guess:
            if not (found := _BETWEEN_RECORDS.search(text.data)):
                return _Scan(workspace, -1)
            at = found.end()
        status, end, rows, met = scan_records(text, at, limit - start, self._wanted, workspace.block)
        return _Scan(workspace, start + at, start + end, status, rows, met)

    def _workspace(self, length: int) -> _Workspace:
        with contextlib.suppress(IndexError):
            if len((workspace := self._idle.pop()).text) >= length:
                return workspace
        length = max(length, min(BLOCK_BYTES + OVERHANG_BYTES, self._size) + PADDING)
        return _Workspace(np.empty(length, np.uint8), new_block(length))
