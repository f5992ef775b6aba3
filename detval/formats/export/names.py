"""The names and numbers under which images and classes are written."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import takewhile

from detval.data.catalog import Naming
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import path_parts, without_suffix
from detval.errors import InputError, quote
from detval.io.keys import Key, as_number

# Not allowed in XML, or the end of a line.
UNWRITABLE = re.compile("[\x00-\x1f\x85\u2028\u2029\ud800-\udfff\ufffe\uffff]")
# Readers skip hidden files, lock files and commented lines.
_SKIPPED_STARTS = (".", "~$", "#")


def file_names(truth: GroundTruth) -> list[str]:
    """Each image's file, with its suffix where that is known."""
    pairs = zip(truth.images.ids, truth.images.file_names, strict=True)
    if truth.image_naming == "id":
        return [name or str(key) for key, name in pairs]
    return [_named_file(str(key), name) for key, name in pairs]


def _named_file(key: str, stated: str | None) -> str:
    """The name of a label file outranks the one stated in it, which is often left over from before a renaming."""
    if not stated or without_suffix(key) != key:
        return key
    parts = path_parts(key)
    return stated if path_parts(stated)[-len(parts) :] == parts else key + stated[len(without_suffix(stated)) :]


def coco_ids(keys: Sequence[Key], naming: Naming) -> list[Key]:
    """The ids that there are, or the numbers that names spell, or else a count from 1."""
    if naming == "id" and len(set(map(type, keys))) == 1:
        return list(keys)
    spelled = [number for key in keys if (number := as_number(without_suffix(str(key)))) is not None]
    return list(spelled if len(set(spelled)) == len(keys) else range(1, len(keys) + 1))


def stems(names: Sequence[str]) -> list[str]:
    """For each image a relative path without suffix, which cannot leave the folder that it is joined to.

    Folders are kept only where they tell images apart, for tools expect a flat folder of labels.
    """
    paths = [[part for part in path_parts(name) if part not in ("", ".", "..")] or [""] for name in names]
    if len({file_identity(parts[-1]) for parts in paths}) == len(paths):
        paths = [parts[-1:] for parts in paths]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    paths = [parts[shared:] for parts in paths]
    for name, parts in zip(names, paths, strict=True):
        for part in parts:
            require_file_name(part, "image", name)
    joined = ["/".join(parts) for parts in paths]
    require_distinct(names, joined, "images", file_identity)
    return joined


def file_identity(stem: str) -> str:
    """What is left of a stem on a file system that ignores case, and to a reader that drops image suffixes."""
    return unicodedata.normalize("NFC", without_suffix(stem.strip())).casefold()


def require_file_name(part: str, noun: str, name: str) -> None:
    """Refuse an image or class whose name gives a `part` that is not one plain, visible file name."""
    is_path = "/" in part or "\\" in part or os.path.splitdrive(part)[0]
    if not part.strip() or is_path or part.startswith(_SKIPPED_STARTS) or UNWRITABLE.search(part):
        raise InputError(
            f"the {noun} {quote(name)} cannot name a file: expected no slash or control character, and no leading "
            "'.', '#' or '~$'; rename it, or convert to COCO"
        )


def require_distinct(names: Sequence[str], written: Sequence[str], noun: str, identity: Callable[[str], str]) -> None:
    """Refuse two images or classes whose `written` names would be read back as one."""
    owners: dict[str, int] = {}
    for position, text in enumerate(written):
        if (other := owners.setdefault(identity(text), position)) != position:
            raise InputError(
                f"the {noun} {quote(names[other])} and {quote(names[position])} would both be written as "
                f"{quote(text)}; rename one, or convert to COCO"
            )
