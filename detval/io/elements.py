"""The elements of many small XML files, as columns. Attributes, namespaces and the case of tags are left out.

A kernel reads XML that is nothing but elements and text. Any other file goes through the XML library, which alone
reports faults, and is written again in that plain form.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detval.io.cells import stripped
from detval.io.documents import load_xml
from detval.io.files import File, read_files
from detval.io.keys import Keys
from detval.io.spans import Spans, have_same_bytes, padded
from detval.runtime.arrays import Bools, Bytes, Indices, Longs
from detval.runtime.jit import kernel, step, unsigned
from detval.runtime.machine import byte_at
from detval.runtime.progress import track

NO_ELEMENT = -1

_PROLOG = re.compile(rb"""(?:\xef\xbb\xbf)?<\?xml version=(["'])1\.0\1(?: encoding=(["'])(?i:utf-8)\2)? ?\?>""")
_OPEN, _CLOSE, _SLASH, _EQUALS, _QUOTE = b'<>/="'
_LETTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
_STARTS_NAME, _IS_IN_NAME, _IS_SPACE, _IS_TEXT = (
    np.array([code in codes for code in range(256)])
    for codes in (_LETTERS, _LETTERS + b"0123456789.-", b" \t\r\n", {9, 10, 13, *range(32, 256)} - set(b"<>&"))
)
# A rewritten file has these bytes, which UTF-8 never uses, for the characters that would be markup.
_HIDDEN = bytes.maketrans(b"<>&", b"\xf8\xf9\xfa")
_SHOWN = bytes.maketrans(b"\xf8\xf9\xfa", b"<>&")


class Elements(NamedTuple):
    """In the order of their start tags."""

    tags: Keys  # In lower case.
    parent: Indices
    texts: Spans  # Before its first child, without the white space around it.
    roots: Indices  # For each file.

    def have_tag(self, *tags: str) -> Bools:
        has_tag = np.zeros(len(self.parent), np.bool_)
        for code, value in enumerate(self.tags.values):
            if value in tags:
                has_tag |= self.tags.codes == code
        return has_tag

    def children(self, parents: Indices, *tags: str) -> tuple[Indices, Indices]:
        """The children of these elements that have one of the tags; and for each, its parent's place in `parents`."""
        places = np.full(len(self.parent) + 1, NO_ELEMENT, np.int32)
        places[parents] = np.arange(len(parents), dtype=np.int32)
        places[NO_ELEMENT] = NO_ELEMENT  # Some of `parents` may be that, and it is the parent of each root.
        found = np.flatnonzero(self.have_tag(*tags)).astype(np.int32)
        owners = places[self.parent[found]]
        return found[owners >= 0], owners[owners >= 0]

    def child(self, parents: Indices, tag: str) -> Indices:
        """For each of these elements, its first child with a tag, or NO_ELEMENT."""
        children, owners = self.children(parents, tag)
        first = np.full(len(parents), NO_ELEMENT, np.int32)
        first[owners[::-1]] = children[::-1]
        return first

    def text(self, elements: Indices) -> Spans:
        """Empty for NO_ELEMENT."""
        text, starts, stops = self.texts.take(elements)
        return Spans(text, starts, np.where(elements == NO_ELEMENT, starts, stops))


class _Table(NamedTuple):
    tags: Spans
    parent: Indices
    texts: Spans


def read_elements(files: Sequence[File]) -> Elements:
    contents = list(map(_plain_content, read_files(files, "Reading XML")))
    table, offsets = _parse_all(contents)
    declined = np.flatnonzero(offsets[1:] == offsets[:-1]).tolist()
    for position in track(declined, "Reading XML", len(declined)):
        contents[position] = _rewritten(files[position])
    if declined:
        table, offsets = _parse_all(contents)
    used = slice(offsets[-1])
    tags, texts = table.tags.take(used).keys(), table.texts.take(used)
    if declined:
        texts = texts._replace(text=np.frombuffer(texts.text.tobytes().translate(_SHOWN), np.uint8))
    tags = Keys([tag.lower() for tag in tags.values], tags.codes)
    return Elements(tags, table.parent[used], texts, offsets[:-1].astype(np.int32))


def _plain_content(content: bytes) -> bytes:
    """Without its prolog; or nothing, which the kernel declines, if it is not UTF-8."""
    if prolog := _PROLOG.match(content):
        content = content[prolog.end() :]
    return content if content.isascii() or content.decode(errors="ignore").encode() == content else b""


def _rewritten(file: File) -> bytes:
    parts: list[bytes] = []
    pending: list[Any] = [load_xml(file)]  # Elements, and the end tags of those that are open.
    while pending:
        element = pending.pop()
        if isinstance(element, bytes):
            parts.append(element)
            continue
        tag = re.sub(r"[^\w.-]", "_", element.tag.rpartition("}")[2], flags=re.ASCII).encode()
        parts += (b"<%b>" % tag, (element.text or "").encode().translate(_HIDDEN))
        pending += (b"</%b>" % tag, *reversed(element))
    return b"".join(parts)


def _parse_all(contents: list[bytes]) -> tuple[_Table, Longs]:
    text, bounds = padded(contents)
    room = np.count_nonzero(text == _OPEN)
    tags, texts = (Spans(text, np.empty(room, np.int64), np.empty(room, np.int64)) for _ in range(2))
    table, offsets = _Table(tags, np.empty(room, np.int32), texts), np.zeros(len(bounds), np.int64)
    _parse_files(bounds, table, offsets)
    return table, offsets


@kernel
def _parse_files(bounds: Longs, table: _Table, offsets: Longs) -> None:
    """A file that is declined gets no elements."""
    for file in range(len(bounds) - 1):
        offsets[file + 1] = _parse(bounds[file], bounds[file + 1], table, offsets[file])


@step
def _parse(at: int, end: int, table: _Table, first: int) -> int:
    """Add a file's elements from the place `first` on. Returns where they stop, which is `first` to decline."""
    text, count, current = table.tags.text, first, NO_ELEMENT
    at = _skip(text, at, end, _IS_SPACE)
    while at < end and byte_at(text, at) == _OPEN:
        is_end_tag = byte_at(text, at + 1) == _SLASH
        if is_end_tag:
            at = _skip_end_tag(table.tags, at, end, current) if current != NO_ELEMENT else end
        else:
            at = _read_start_tag(table.tags, at, end, count)
            table.parent[unsigned(count)], current, count = current, count, count + 1
        if at == end:
            break
        is_closed, stop = is_end_tag or byte_at(text, at - 2) == _SLASH, _skip(text, at, end, _IS_TEXT)
        if not is_end_tag:
            own = unsigned(current)
            table.texts.starts[own], table.texts.stops[own] = stripped(text, at, at if is_closed else stop)
        if is_closed:
            current = table.parent[unsigned(current)]
            if current == NO_ELEMENT:
                return count if _skip(text, at, end, _IS_SPACE) == end else first
        at = stop
    return first


@step
def _skip(text: Bytes, at: int, end: int, is_skipped: Bools) -> int:
    while at < end and is_skipped[unsigned(byte_at(text, at))]:
        at += 1
    return at


@step
def _skip_name(text: Bytes, at: int, end: int) -> int:
    return _skip(text, at, end, _IS_IN_NAME) if _STARTS_NAME[unsigned(byte_at(text, at))] else end


@step
def _read_start_tag(tags: Spans, at: int, end: int, element: int) -> int:
    """Returns the position after it, or `end`. It may have one attribute, as labelImg's roots do."""
    text, stop = tags.text, _skip_name(tags.text, at + 1, end)
    tags.starts[unsigned(element)], tags.stops[unsigned(element)] = at + 1, stop
    at = _skip(text, stop, end, _IS_SPACE)
    if stop < at < end and _STARTS_NAME[unsigned(byte_at(text, at))]:
        at = _skip_name(text, at, end)
        if byte_at(text, at) != _EQUALS or byte_at(text, at + 1) != _QUOTE:
            return end
        at = _skip(text, at + 2, end, _IS_IN_NAME)
        at = at + 1 if byte_at(text, at) == _QUOTE else end
    at += byte_at(text, at) == _SLASH
    return at + 1 if at < end and byte_at(text, at) == _CLOSE else end


@step
def _skip_end_tag(tags: Spans, at: int, end: int, element: int) -> int:
    """Returns the position after it, or `end` if it is not the element's."""
    start = tags.starts[unsigned(element)]
    length = tags.stops[unsigned(element)] - start
    close = at + 2 + length
    is_own = close < end and byte_at(tags.text, close) == _CLOSE and have_same_bytes(tags.text, start, at + 2, length)
    return close + 1 if is_own else end
