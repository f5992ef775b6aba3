"""Finds the image or class that an id or name refers to, allowing for the ways in which tools respell them."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from detval.data.catalog import Classes, Images
from detval.errors import InputError, listing, quote
from detval.io.keys import Key, as_key, as_number

MISSING, AMBIGUOUS = -1, -2
IMAGE_SUFFIXES = frozenset(".jpg .jpeg .png .bmp .gif .tif .tiff .webp .jfif .avif .heic .ppm .pgm .jp2 .dng".split())

Spelling = Callable[[Key], Hashable]


def without_suffix(name: str) -> str:
    """A file name without its image suffix. Other dots are part of the name."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and f".{suffix.lower()}" in IMAGE_SUFFIXES else name


def path_parts(name: Key) -> list[str]:
    return without_suffix(str(name).strip()).replace("\\", "/").split("/")


def stem_of(name: Key) -> str:
    return path_parts(name)[-1]


def composed(name: Any) -> Any:
    """An accented letter may be stored as one character or, as macOS does, as two."""
    return unicodedata.normalize("NFC", name) if isinstance(name, str) else name


def folded(name: Key) -> str:
    """A name without its letter case, Unicode form or choice of word separator. A minus sign stays."""
    words = re.sub(r"_|(?<=[^\W_])-|-(?!\d)", " ", unicodedata.normalize("NFKC", str(name)).casefold())
    return " ".join(words.split())


def _stem_number(name: Key) -> int | None:
    """'000042.jpg' and 'COCO_val2014_000042' are 42. '2007_000027' is 2007000027, as converters to COCO number it."""
    stem = stem_of(name)
    if stem.startswith("COCO_"):
        return as_number(stem.rpartition("_")[2])
    return as_number(stem[:4] + stem[5:] if len(stem) == 11 and stem[4] == "_" else stem)


# From strict to loose. The first under which a reference is found decides.
_IMAGE_SPELLINGS: tuple[Spelling, ...] = (
    lambda key: key,
    lambda key: tuple(path_parts(key)[-2:]),
    stem_of,
    lambda key: unicodedata.normalize("NFKC", stem_of(key)).casefold(),
    _stem_number,
)
_CLASS_SPELLINGS: tuple[Spelling, ...] = (str, folded, as_number)


def _look_up(references: Sequence[Key], known: Sequence[Key | None], spellings: Sequence[Spelling]) -> list[int]:
    found = [MISSING] * len(references)
    open_ones: Sequence[int] = range(len(references))
    for spell in spellings:
        table: dict[Hashable, int] = {}
        for position, key in enumerate(known):
            if key is not None and (spelled := spell(key)) is not None:
                table[spelled] = AMBIGUOUS if spelled in table else position
        for i in open_ones:
            found[i] = table.get(spell(references[i]), MISSING)
        if not (open_ones := [i for i in open_ones if found[i] == MISSING]):
            break
    return found


def images_by_id(references: Sequence[Key], images: Images) -> list[int]:
    """Each reference's position, or MISSING or AMBIGUOUS."""
    try:
        return list(map(images.position.__getitem__, references))
    except KeyError:
        return _look_up(references, images.ids, _IMAGE_SPELLINGS)


def images_by_name(references: Sequence[Key], images: Images) -> list[int]:
    return _look_up(references, images.file_names, _IMAGE_SPELLINGS)


def classes_by_name(references: Sequence[Key], classes: Classes) -> list[int]:
    return _look_up(references, classes.names, _CLASS_SPELLINGS)


def classes_by_id(references: Sequence[Key], classes: Classes) -> list[int]:
    try:
        return list(map(classes.position.__getitem__, references))
    except KeyError:
        return _look_up(references, classes.ids, (lambda key: key, as_number))


def first_that_fits(*readings: list[int]) -> list[int]:
    """The reading that finds every reference, or else the one that finds most."""
    return max(readings, key=lambda found: (sum(position >= 0 for position in found), found.count(AMBIGUOUS)))


def _keys(values: Sequence[Any], option: str) -> list[Key]:
    keys = [as_key(value) for value in values]
    if None in keys:
        raise InputError(f"{option}: found {quote(values[keys.index(None)])}, expected a whole number or a name")
    return keys  # type: ignore[return-value]


def find_images(values: Sequence[Any], images: Images, option: str) -> list[int]:
    """The positions of the images that an option names by id or file name."""
    references = _keys(values, option)
    found = images_by_id(references, images)
    if min(found, default=0) < 0:
        found = first_that_fits(found, images_by_name(references, images))
    for reference, position in zip(references, found, strict=True):
        if position < 0:
            raise InputError(f"{option}: found {quote(reference)}, expected one of the images {listing(images.ids)}")
    return found


def find_classes(values: Sequence[Any], classes: Classes, option: str) -> list[int]:
    """The positions of the classes that an option gives: text is a name first, and a number an id first."""
    references = _keys(values, option)
    found = []
    for reference, by_name, by_id in zip(
        references, classes_by_name(references, classes), classes_by_id(references, classes), strict=True
    ):
        positions = [p for p in ((by_name, by_id) if isinstance(reference, str) else (by_id, by_name)) if p >= 0]
        if not positions:
            raise InputError(
                f"{option}: found {quote(reference)}, expected one of the classes {listing(classes.names)}"
            )
        found.append(positions[0])
    return found
