"""JSON Lines."""

import re

from detval.io.files import File, InMemory

_END_OF_RECORD = re.compile(rb"\}(?=[ \t]*[\r\n])")
_SECOND_LINE = re.compile(rb"\}[ \t\r]*\n\s*\{")


def as_list(file: File) -> File:
    """JSON Lines as one JSON list with the same line numbers. Any other file as it is."""
    if isinstance(file, InMemory):
        return file
    head = file.head(1 << 20)
    start, is_named = head.lstrip(b"\xef\xbb\xbf \t\r\n")[:1], file.suffix in (".jsonl", ".ndjson")
    if not (start in (b"{", b"") if is_named else start == b"{" and _SECOND_LINE.search(head)):
        return file
    lines = file.read().removeprefix(b"\xef\xbb\xbf").rstrip()
    content = b"[%b]" % _END_OF_RECORD.sub(b"},", lines)
    return File(file.name, lambda: content)
