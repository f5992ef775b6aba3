"""Long names, shortened for a label."""

from collections import defaultdict
from collections.abc import Iterable

from detval.display.table import printable

_LONGEST = 26
_CONTEXT = 4  # Letters kept before the first difference.


def short_names(names: Iterable[object]) -> list[str]:
    """Long ones lose their middle, unless that is where they differ. Distinct names stay distinct."""
    texts = [printable(str(name)) for name in names]
    short: dict[str, str] = {}
    for clipped, group in _alike(texts, map(_clipped, texts)).items():
        short |= {group[0]: clipped} if len(group) == 1 else dict(zip(group, _told_apart(group), strict=True))
    is_clear = {label: len(group) == 1 for label, group in _alike(short, short.values()).items()}
    return [short[text] if is_clear[short[text]] else text for text in texts]


def _alike(texts: Iterable[str], labels: Iterable[str]) -> dict[str, list[str]]:
    """The distinct texts under each label."""
    groups = defaultdict(list)
    for text, label in dict(zip(texts, labels, strict=True)).items():
        groups[label].append(text)
    return groups


def _clipped(text: str, length: int = _LONGEST) -> str:
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-(length // 2) :]}"


def _told_apart(texts: list[str]) -> list[str]:
    """The start that they share, and then the part in which they differ."""
    start = max(_shared_length(texts) - _CONTEXT, 0)
    end = max(_shared_length([text[start:][::-1] for text in texts]) - _CONTEXT, 0)
    return [f"{text[:6]}…{_clipped(text[start : len(text) - end], _LONGEST - 8)}…" for text in texts]


def _shared_length(texts: list[str]) -> int:
    """Of the start that all have in common."""
    first, last = min(texts), max(texts)
    return next((place for place, letter in enumerate(first) if letter != last[place]), len(first))
