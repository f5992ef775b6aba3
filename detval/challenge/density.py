"""Bounds the work of reading a submission, by counts that are taken before anything is parsed.

A parser spends its memory and time on records, lines and values, not on bytes. So a submission may have no more of
them than the limit on detections allows, and no more than detections of its size would have.
"""

from collections.abc import Sequence

from detval.challenge.kit import Kit
from detval.challenge.problems import refusal, require_within, too_many
from detval.io.files import Source
from detval.io.kinds import by_kind

_LINE_ENDS = tuple(end.encode() for end in "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")  # Those of str.splitlines.
_SEPARATORS = (b",", b";", b" ", b"\t", b"|")
_TITLES = 1000  # Records and lines that are no detections.
_CHEAP = 100_000  # So many of anything are read, and their faults listed.
_MOST_YAML = 1 << 18  # It can only name the classes, and is slow to parse.
# Well under what the shortest detections take.
_BYTES_FOR_EACH = {"records": 40, "lists": 12, "lines": 6}
# On average, and well over what a mask or a line with all of an image's detections takes.
_VALUES_IN_EACH = {"records": 10_000, "lines": 50_000}


def bound_work(source: Source, kit: Kit) -> None:
    """Raises RefusedError. The exact number of detections is checked after parsing."""
    name, kinds = source.name, by_kind(source)
    require_within(name, sum(file.size for file in kinds.get("yaml", ())), _MOST_YAML, "bytes of YAML")
    others = {*kinds.get("json", ()), *kinds.get("yaml", ())}
    documents = [file.read() for file in kinds.get("json", ())]
    texts = [file.read() for file in source.files if file not in others]
    records, lines = _count(documents, b"{"), _count(texts, *_LINE_ENDS) - _count(texts, b"\r\n") + len(texts)

    listed = len(kit.blank.images) + len(kit.blank.classes)
    # A detection takes one or two opening braces, or lines.
    if records + lines > 2 * (kit.limits.detections + listed) + len(texts) + _TITLES:
        raise too_many(name, kit.limits.detections, "detections")
    lists = _count(documents, b"[")
    for noun, count, contents in (
        ("records", records, documents),
        ("lists", lists, documents),
        ("lines", lines, texts),
    ):
        if count > (size := sum(map(len, contents))) // _BYTES_FOR_EACH[noun] + listed + _CHEAP:
            raise refusal("limit", f"{name}: found {count:,} {noun} in {size:,} bytes, too short to be detections")
    for noun, count, values in (
        ("records", records, _count(documents, b",")),
        ("lines", lines, _count(texts, *_SEPARATORS)),
    ):
        if values > count * _VALUES_IN_EACH[noun] + _CHEAP:
            raise refusal("limit", f"{name}: found {values:,} values in {count:,} {noun}, too long to be detections")


def _count(contents: Sequence[bytes], *marks: bytes) -> int:
    return sum(content.count(mark) for content in contents for mark in marks)
