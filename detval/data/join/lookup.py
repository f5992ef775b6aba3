"""Finds the image or class that an id or name refers to, allowing for the ways in which tools respell them."""

import functools
import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal
from urllib.parse import unquote

from detval.data.catalog import Classes, Images
from detval.errors import InputError, listing, quote
from detval.io.keys import Key, as_key, as_number
from detval.io.readings import Basis, Choices, Reading
from detval.runtime.interface import option_name

MISSING, AMBIGUOUS = -1, -2
IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .png .bmp .gif .tif .tiff .webp .jfif .avif .heic .heif .mpo .ppm .pgm .jp2 .dng".split()
)

_DEEPEST_FOLDER, _SAMPLED_IMAGES = 8, 32
# What Label Studio puts before the name of an uploaded file, and what Roboflow puts after it.
_TOOL_MARKS = re.compile(r"(?<![^/\\])[0-9a-f]{8}(?:-|__)(?=[^/\\]+$)|(?:_[a-zA-Z]{3,4})?\.rf\.[0-9a-zA-Z]{20,32}\b")

Spelling = Callable[[Key], Hashable]


def without_suffix(name: str) -> str:
    """A file name without its image suffix. Other dots are part of the name."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and f".{suffix.lower()}" in IMAGE_SUFFIXES else name


def is_picture_name(name: object) -> bool:
    return isinstance(name, str) and without_suffix(name) != name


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


def _last_parts(count: int) -> Spelling:
    return lambda key: tuple(path_parts(key)[-count:])


# From strict to loose. The first under which a reference is found decides.
_NAME_SPELLINGS: tuple[Spelling, ...] = (
    stem_of,
    lambda key: unicodedata.normalize("NFKC", stem_of(key)).casefold(),
    _stem_number,
)
# Tools that rename a file also replace its spaces and punctuation.
_RENAMED_SPELLINGS: tuple[Spelling, ...] = (*_NAME_SPELLINGS, lambda key: tuple(re.findall(r"[^\W_]+", stem_of(key))))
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


def _look_up_paths(references: Sequence[Key], known: Sequence[Key | None]) -> list[int]:
    """A tool may have renamed one side's files. Two renamed files stay apart: their marks may be all that differs."""
    found = _look_up_ends(references, known, _NAME_SPELLINGS)
    if MISSING in found and any(originals := list(map(_original_name, known))):
        found = _filled(found, _look_up_ends(references, originals, _RENAMED_SPELLINGS))
    if MISSING in found and any(originals := list(map(_original_name, references))):
        again = _look_up_ends([name or "" for name in originals], known, _RENAMED_SPELLINGS)
        found = _filled(found, [at if name else MISSING for name, at in zip(originals, again, strict=True)])
    return found


def _original_name(key: Key | None) -> str | None:
    """A file's name before a labelling tool changed it, or None if none did."""
    if not isinstance(key, str):
        return None
    original = _TOOL_MARKS.sub("", unquote(_without_query(key)))
    return None if original == key else original


def _without_query(name: str) -> str:
    """A signed URL has more after the file's name."""
    path = name.partition("?")[0]
    return path if "://" in path and is_picture_name(path) else name


def _filled(found: list[int], others: list[int]) -> list[int]:
    return [other if position == MISSING else position for position, other in zip(found, others, strict=True)]


def _look_up_ends(references: Sequence[Key], known: Sequence[Key | None], spellings: Sequence[Spelling]) -> list[int]:
    """Paths may start differently, so the longest end that they share decides."""
    depth = min(_depth(references), _depth(known), _DEEPEST_FOLDER)
    found = _look_up(references, known, (lambda key: key, *map(_last_parts, range(depth, 1, -1)), *spellings))
    return _in_their_folders(references, known, found) if depth > 1 else found


def _depth(keys: Sequence[Key | None]) -> int:
    return 1 + max((key.count("/") + key.count("\\") for key in keys if isinstance(key, str)), default=0)


def _in_their_folders(references: Sequence[Key], known: Sequence[Key | None], found: list[int]) -> list[int]:
    """cam2/1.jpg is not cam1/1.jpg if either side shows that those are two folders."""
    own = [tuple(path_parts(key)[:-1]) for key in references]
    theirs = [() if key is None else tuple(path_parts(key)[:-1]) for key in known]
    ends = [{folder[-count:] for folder in set(side) for count in range(1, len(folder) + 1)} for side in (own, theirs)]

    @functools.cache
    def is_another_folder(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
        for count in range(1, min(len(first), len(second)) + 1):
            if first[-count:] != second[-count:]:
                return first[-count:] in ends[1] or second[-count:] in ends[0]
        return False

    pairs = zip(own, found, strict=True)
    return [MISSING if at >= 0 and is_another_folder(folder, theirs[at]) else at for folder, at in pairs]


def images_by_id(references: Sequence[Key], images: Images) -> list[int]:
    """Each reference's position, or MISSING or AMBIGUOUS."""
    try:
        return list(map(images.position.__getitem__, references))
    except KeyError:
        return _look_up_paths(references, images.ids)


def images_by_name(references: Sequence[Key], images: Images) -> list[int]:
    return _look_up_paths(references, images.file_names)


def are_plain_ids(references: Sequence[Key], found: list[int], images: Images) -> bool:
    """Whether references are written just as the ids that they find, and not as 0007 or 7.jpg are for 7."""
    pairs = zip(references, found, strict=True)
    return set(map(type, references)) <= {int} or all(at < 0 or str(key) == str(images.ids[at]) for key, at in pairs)


def has_other_numbers(images: Images) -> bool:
    """Whether, judging by a sample, the images' files are called by numbers that are not their ids."""
    rows = range(0, len(images), len(images) // _SAMPLED_IMAGES + 1)
    return any(_stem_number(images.file_names[row] or "") not in (None, images.ids[row]) for row in rows)


def classes_by_name(references: Sequence[Key], classes: Classes) -> list[int]:
    return _look_up(references, classes.names, _CLASS_SPELLINGS)


def classes_by_id(references: Sequence[Key], classes: Classes) -> list[int]:
    try:
        return list(map(classes.position.__getitem__, references))
    except KeyError:
        return _look_up(references, classes.ids, (lambda key: key, as_number))


def count_found(found: list[int]) -> tuple[int, int]:
    """How well a reading fits: the references that it finds, and then those that it finds several times."""
    return sum(position >= 0 for position in found), found.count(AMBIGUOUS)


def most_fitting(readings: Sequence[Reading[list[int]]]) -> list[Reading[list[int]]]:
    """The readings that find every reference, or else those that find most."""
    counts = [count_found(reading.value) for reading in readings]
    return [reading for reading, count in zip(readings, counts, strict=True) if count == max(counts)]


def look_up_images(references: Sequence[Key], images: Images, option: str = "") -> list[int]:
    """For references that may be ids or file names. What is written as an id is one, by convention.

    The lines of an `image_set` follow no such convention, so there both readings must agree.
    """
    by_id = images_by_id(references, images)
    are_names = any(isinstance(key, str) for key in images.ids[:1])
    is_plain = are_names or are_plain_ids(references, by_id, images)
    is_open = option == "image_set" and not are_names and any(isinstance(key, str) for key in references)
    if is_plain and not is_open and min(by_id, default=0) >= 0:
        return by_id
    readings = [
        Reading("ids", by_id, basis=Basis.DEFAULT if is_plain and not is_open else Basis.FITS),
        Reading("file names", images_by_name(references, images), basis=Basis.FITS if is_plain else Basis.STATED),
    ]
    remedy = "write file names with their extensions, or give ids with {image_ids}"
    return Choices(option_name(option)).settle("images", most_fitting(readings), _find_the_same, remedy)


def _find_the_same(first: list[int], second: list[int]) -> bool:
    return sorted(first) == sorted(second)


def look_up_classes(references: Sequence[Key], classes: Classes, first: Literal["id", "name"] = "name") -> list[int]:
    """For references that their source says are ids, or names. Text that fits better as the other is that."""
    finders = (classes_by_id, classes_by_name) if first == "id" else (classes_by_name, classes_by_id)
    stated = finders[0](references, classes)
    if min(stated, default=0) >= 0 or (first == "id" and not all(isinstance(key, str) for key in references)):
        return stated
    readings = [Reading(first, stated, basis=Basis.STATED), Reading("otherwise", finders[1](references, classes))]
    return Choices("").settle("classes", most_fitting(readings))


def _keys(values: Sequence[Any], option: str) -> list[Key]:
    keys = [as_key(value) for value in values]
    if None in keys:
        raise InputError(
            f"{option_name(option)}: found {quote(values[keys.index(None)])}, expected a whole number or a name"
        )
    return keys  # type: ignore[return-value]


def find_images(values: Sequence[Any], images: Images, option: str) -> list[int]:
    """The positions of the images that an option names by id or file name."""
    references = _keys(values, option)
    found = look_up_images(references, images, option)
    for reference, position in zip(references, found, strict=True):
        if position < 0:
            raise InputError(
                f"{option_name(option)}: found {quote(reference)}, expected one of the images {listing(images.ids)}"
            )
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
                f"{option_name(option)}: found {quote(reference)}, expected one of the classes {listing(classes.names)}"
            )
        found.append(positions[0])
    return found
