"""The kinds of file. In a folder the suffix tells, and for one file the content."""

import re
from collections.abc import Mapping
from typing import Any

from detval.errors import InputError
from detval.io.files import File, InMemory, Source

SUFFIXES = {
    "json": (".json", ".jsonl", ".ndjson", ".odgt"),
    "xml": (".xml",),
    "yaml": (".yaml", ".yml"),
    "table": (".csv", ".tsv"),
    "frame": (".parquet",),
    "text": (".txt",),
    "workbook": (".xlsx", ".xlsm", ".xls"),  # Only one that is named itself is opened.
    "pickle": (".pkl", ".pickle"),
    "array": (".npy",),
}
_KIND_OF_SUFFIX = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes}
_JSON_KEY = re.compile(rb'"([\w ]{1,40})"\s*:')
_DEEPEST_KEYS, _ITEMS_LOOKED_AT = 6, 2


def kind_of(file: File) -> str:
    if isinstance(file, InMemory):
        return file.kind
    head, named = file.head(4096), _KIND_OF_SUFFIX.get(file.suffix)
    start = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")[:1]
    if head.startswith(b"\x93NUMPY"):
        return "array"
    if head.startswith(b"PAR1"):
        return "frame"
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{file.name}: found a workbook of Excel 2003 or older, expected .xlsx or CSV; save it so")
    if head.startswith(b"\x80"):
        return "pickle"
    if head[257:262] == b"ustar":
        raise InputError(f"{file.name}: found a tar archive, expected a .zip or a folder; unpack it first")
    if named in ("pickle", "table", "yaml", "json"):
        return named
    return {b"{": "json", b"[": "json", b"<": "xml"}.get(start, "text")


def by_kind(source: Source) -> dict[str, list[File]]:
    """A source's files of each kind that it has."""
    if not source.is_folder:
        return {kind_of(source.files[0]): source.files}
    groups: dict[str, list[File]] = {}
    for file in source.files:
        if kind := _KIND_OF_SUFFIX.get(file.suffix):
            groups.setdefault(kind, []).append(file)
    return groups


def json_keys(file: File) -> frozenset[str]:
    """The keys near the start of a JSON document, at any depth, found without parsing it."""
    if isinstance(file, InMemory):
        return frozenset(_keys_in(file.value, _DEEPEST_KEYS))
    return frozenset(key.decode() for key in set(_JSON_KEY.findall(file.head(1 << 14))))


def _keys_in(value: Any, depth: int) -> set[str]:
    if depth and isinstance(value, Mapping):
        return {key for key in value if isinstance(key, str)}.union(
            *(_keys_in(own, depth - 1) for own in value.values())
        )
    if depth and isinstance(value, list | tuple):
        return set().union(*(_keys_in(item, depth - 1) for item in value[:_ITEMS_LOOKED_AT]))
    return set()
