"""Text files whose lines are a word and then numbers: per-image boxes, YOLO labels, and the devkits' results."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detval.errors import InputError, listing, plural, quote
from detval.io.cells import Cells, split_cells
from detval.io.files import File, read_files
from detval.io.keys import Keys
from detval.io.origin import Origin
from detval.io.spans import Spans
from detval.runtime.arrays import Floats, Longs
from detval.runtime.progress import track
from detval.runtime.ragged import Ragged, offsets_of

_FEWEST_NUMBERS = 4
MOST_TITLE_LINES = 5
_SAMPLED_BYTES, _SAMPLED_LINES = 1 << 14, 12
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf)", re.IGNORECASE)
_OTHER_SEPARATOR = re.compile(r"[,;]|[^\S \t]")


class Lines(NamedTuple):
    head: Keys
    numbers: Ragged
    origin: Origin
    counts: Longs  # for each file
    difficult: Floats | None  # Whether a line ends in that word.
    warnings: list[str]
    not_read: list[str]  # Titles and comments, in words.

    def table(self, width: int, expected: str) -> Floats:
        """The numbers, if every line has `width` of them."""
        if (wrong := self.numbers.lengths != width).any():
            row = int(wrong.argmax())
            found = (
                f"{plural(self.numbers.lengths[row], 'number')} after {quote(self.head.values[self.head.codes[row]])}"
            )
            raise InputError(f"{self.origin.at(row)}: found {found}, expected {expected}")
        return self.numbers.values.reshape(-1, width)


def read_lines(files: Sequence[File], source: str, width: int, heads_are_images: bool = False) -> Lines:
    """A head that is not a number may be several words, and then `width` numbers are taken to follow it.

    A name may start with #. A row is commented out only if its head is otherwise a class of other rows, or a number.
    """
    lines = _read_plain(files, source, width) or _read_one_by_one(*text_lines(files, source), width)
    return lines if heads_are_images else _without_commented_rows(lines)


def sample_rows(files: Sequence[File], most_files: int) -> list[list[str]]:
    """The fields of the first lines that hold a box's worth of numbers, from files spread over these."""
    rows: list[list[str]] = []
    stride, filled = len(files) // most_files + 1, 0
    for file in (file for start in range(stride) for file in files[start::stride]):
        head = file.head(_SAMPLED_BYTES)
        texts = head.decode("utf-8-sig", "replace").splitlines()
        if len(head) == _SAMPLED_BYTES and len(texts) > 1:
            texts.pop()  # It is cut short.
        own = [fields for fields in map(split_fields, texts[:_SAMPLED_LINES]) if _has_box(fields)]
        rows += own
        if (filled := filled + bool(own)) == most_files:
            break
    return rows


def _has_box(fields: list[str]) -> bool:
    return (
        len(fields) > _FEWEST_NUMBERS and sum(map(is_number, fields[:12])) >= _FEWEST_NUMBERS and not is_comment(fields)
    )


def trailing_numbers(fields: list[str]) -> list[float]:
    """Those after a row's head. Where there are too few for a box, NaN makes up the rest."""
    fields = fields[:-1] if fields[-1].lower() == "difficult" else fields
    numbers = list(map(float, itertools.takewhile(is_number, fields[:0:-1])))[::-1]
    return numbers + [np.nan] * (_FEWEST_NUMBERS - len(numbers))


def is_comment(fields: list[str]) -> bool:
    """A line that starts with #, unless that starts a name with numbers after it."""
    if not fields[0].startswith("#"):
        return False
    return fields[0].strip("#")[:1] in ("", " ") or sum(map(is_number, fields[1:])) < 2


def _without_commented_rows(lines: Lines) -> Lines:
    heads = lines.head.values
    marked = [code for code, head in enumerate(heads) if head[:1] == "#" and (head[1:] in heads or is_number(head[1:]))]
    if not marked:
        return lines
    rows = np.flatnonzero(~np.isin(lines.head.codes, marked)).astype(np.int32)
    difficult = None if lines.difficult is None else lines.difficult[rows]
    kept = _lines(lines.head.take(rows), lines.numbers.take(rows), lines.origin.take(rows), difficult)
    comments = plural(len(lines.head) - len(rows), "row")
    return kept._replace(warnings=lines.warnings, not_read=[*lines.not_read, f"{comments} commented out"])


def text_lines(files: Sequence[File], source: str) -> tuple[list[str], Origin]:
    """The lines of all the files that are not blank."""
    texts: list[str] = []
    counts = []
    for file in track(files, "Reading text files", len(files)):
        texts += (own := file.text().splitlines())
        counts.append(len(own))
    offsets = offsets_of(counts)
    numbers = np.arange(1, len(texts) + 1) - np.repeat(offsets[:-1], counts)
    origin = Origin(source, "line", None, numbers, [file.name for file in files], offsets)
    if all(map(str.strip, texts)):
        return texts, origin
    is_filled = list(map(bool, map(str.strip, texts)))
    return list(itertools.compress(texts, is_filled)), origin.take(np.flatnonzero(is_filled))


def split_words(files: Sequence[File], source: str) -> tuple[Cells, Origin] | None:
    """The words on each line that is not blank, or None if the files are not plain enough for `split_cells`."""
    if (cells := split_cells(read_files(files, "Reading text files"))) is None:
        return None
    return cells, Origin(source, "line", None, cells.lines, [file.name for file in files], cells.file_offsets)


def plain_phrases(words: Spans, firsts: Longs, lasts: Longs) -> Keys | None:
    """Runs of words, joined by single spaces. None if `split_fields` would part one of them otherwise."""
    try:
        phrases = Spans(words.text, words.starts[firsts], words.stops[lasts]).keys()
    except UnicodeDecodeError:
        return None
    if _OTHER_SEPARATOR.search(" ".join(phrases.values)):
        return None
    return Keys([" ".join(phrase.split()) for phrase in phrases.values], phrases.codes)


def _read_plain(files: Sequence[File], source: str, width: int) -> Lines | None:
    """The fast way, for lines that all hold a head and then numbers."""
    if (split := split_words(files, source)) is None:
        return None
    (words, offsets, _, _), origin = split
    starts, counts = offsets[:-1], np.diff(offsets) - 1
    heads = plain_phrases(words, starts, starts)
    if heads is None or counts.min(initial=_FEWEST_NUMBERS) < _FEWEST_NUMBERS:
        return None
    if any(not head.strip("#") for head in heads.values):
        return None
    if counts.max(initial=0) > width and not all(map(is_number, heads.values)):
        counts = np.minimum(counts, width)
        heads = plain_phrases(words, starts, offsets[1:] - counts - 1)
        if heads is None or not all(_is_whole_head(head, width) for head in heads.values):
            return None
    numbers = _numbers_from(words, offsets[1:] - counts, counts)
    return None if numbers is None else _lines(heads, numbers, origin)


def _is_whole_head(head: str, width: int) -> bool:
    return _head_and_numbers([*head.split(), *["0.5"] * width], width)[0] == head


def _numbers_from(words: Spans, starts: Longs, counts: Longs) -> Ragged | None:
    numbers = words.number_rows(starts, counts)
    if len(unread := np.flatnonzero(np.isnan(numbers.values))):  # Such as .5, which JSON lacks.
        rows = np.searchsorted(numbers.offsets, unread, side="right") - 1
        places = starts[rows] + unread - numbers.offsets[rows]
        others = plain_phrases(words, places, places)
        if others is None or not all(map(is_number, others.values)):
            return None
        numbers.values[unread] = np.array(list(map(float, others.values)))[others.codes]
    return numbers


def _lines(head: Keys, numbers: Ragged, origin: Origin, difficult: Floats | None = None) -> Lines:
    return Lines(head, numbers, origin, np.diff(np.asarray(origin.file_offsets)), difficult, [], [])


def split_fields(line: str) -> list[str]:
    """Split at the line's separator, and make any decimal commas points."""
    if "," not in line and ";" not in line:
        fields = line.split()
    elif ";" in line or "\t" in line.strip():
        fields = re.split("[;\t]", line)
    else:
        has_decimal_commas = len(line.split()) > 4 and ", " not in line and "." not in line.split(maxsplit=1)[1]
        fields = line.split() if has_decimal_commas else line.split(",")
    fields = [field.strip().strip('"') for field in fields]
    return [
        number if "," in field and _NUMBER.fullmatch(number := field.replace(",", ".")) else field
        for field in fields
        if field
    ]


def _read_one_by_one(texts: list[str], origin: Origin, width: int) -> Lines:
    heads, lists, difficult, without_boxes = [], [], [], []
    kept: list[int] = []
    offsets = np.asarray(origin.file_offsets).tolist()
    for name, start, end in zip(origin.files, offsets, offsets[1:], strict=False):
        before, titles = len(kept), 0
        for row in range(start, end):
            fields = split_fields(texts[row])
            if not fields or is_comment(fields):
                continue
            is_difficult = fields[-1].lower() == "difficult"
            head, numbers = _head_and_numbers(fields[:-1] if is_difficult else fields, width)
            if len(numbers) >= _FEWEST_NUMBERS:
                heads.append(head)
                lists.append(numbers)
                kept.append(row)
                difficult.append(is_difficult)
            elif len(kept) == before and titles < MOST_TITLE_LINES and is_title(fields):
                titles += 1
            else:
                raise InputError(f"{origin.at(row)}: found {quote(texts[row])}, expected a name and then numbers")
        if titles and len(kept) == before:
            without_boxes.append(name)
    if without_boxes and not kept:
        raise InputError(f"{listing(without_boxes)}: found only text, expected lines of a name and then numbers")
    origin = origin.take(np.array(kept, np.int64))
    lines = _lines(Keys.of(heads), Ragged.of_lists(lists), origin, np.array(difficult, np.float64))
    if len(kept) < len(texts):
        lines.not_read.append(f"{plural(len(texts) - len(kept), 'line')} of titles or comments")
    if without_boxes:
        count = plural(len(without_boxes), "file")
        lines.warnings.append(f"Found text but no box in {count}: {listing(without_boxes)}.")
    return lines


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def is_title(fields: list[str]) -> bool:
    """Mostly words. A damaged box is mostly numbers, whatever parts them."""
    return sum(bool(re.search(r"^\W*\d", field)) for field in fields) < min(3, len(fields) / 2 + 0.5)


def _head_and_numbers(fields: list[str], width: int) -> tuple[str, list[float]]:
    start = len(fields)
    while start > 1 and _NUMBER.fullmatch(fields[start - 1]):
        start -= 1
    if not fields or (_NUMBER.fullmatch(fields[0]) and start > 1 and len(fields) - start < width):
        return "", []
    if not _NUMBER.fullmatch(fields[0]):
        while len(fields) - start > width and fields[start].isdecimal():  # as in 'class 3'
            start += 1
    return " ".join(fields[:start]), list(map(float, fields[start:]))
