"""How data sets lay out their files: which are labels, which split they belong to, and what lies beside them."""

import os
import re
from collections.abc import Iterator, Sequence

from detval.data.join.lookup import without_suffix
from detval.io.files import File, Source

_SPLITS = {"train", "trainval", "val", "valid", "validate", "validation", "test"}
_NAMES_FILES = ("classes.txt", "labels.txt", "names.txt", "_classes.txt", "_darknet.labels")
_NOT_BOXES = re.compile(r"readme.*|licen[cs]e|labelmap|(train|trainval|val|valid|validation|test)\d*", re.IGNORECASE)


def folders_of(folder: str, source: Source) -> list[str]:
    """The folders between a source and one of its folders, in lower case."""
    return [part for part in folder[len(source.name) :].lower().split(os.sep) if part]


def is_split_name(name: str) -> bool:
    return name.lower().rstrip("0123456789") in _SPLITS


def split_of(folder: str, source: Source) -> str | None:
    return next((part for part in folders_of(folder, source) if is_split_name(part)), None)


def same_split(first: str, second: str) -> bool:
    """Letter case and a year are free, and 'val', 'valid' and 'validation' are one name."""
    names = [
        re.sub(r"^valid(ate|ation)?$", "val", name.lower().rstrip("0123456789")) or name for name in (first, second)
    ]
    return names[0] == names[1]


def is_names_file(file: File) -> bool:
    return file.suffix == ".names" or file.base_name.lower() in _NAMES_FILES


def is_note(file: File, source: Source) -> bool:
    """A text file that lists names or images, or is for people. An image may be called 'test' too."""
    if is_names_file(file) or "imagesets" in folders_of(file.folder, source):
        return True
    return bool(_NOT_BOXES.fullmatch(file.stem)) and not re.match(rb"\s*(\S+(\s+[-\d.]+){4}|$)", file.head(512))


def box_files(source: Source, texts: list[File]) -> list[File]:
    """Those of a source's text files that may hold boxes."""
    if not source.is_folder:
        return texts
    lists = {folder for folder in {file.folder for file in texts} if "imagesets" in folders_of(folder, source)}
    may_be_note = re.compile("|".join([_NOT_BOXES.pattern, *(name.split(".")[0] for name in _NAMES_FILES)]), re.I)
    return [f for f in texts if f.folder not in lists and not (may_be_note.fullmatch(f.stem) and is_note(f, source))]


def image_keys(files: Sequence[File]) -> list[str]:
    """The image that each per-image file is for: its stem, after any folders in which the files differ."""
    folders = {file.folder for file in files}
    if len(folders) < 2:
        return [without_suffix(file.stem) for file in files]
    shared = len(os.path.commonpath(list(folders)))
    inner = {folder: folder[shared:].replace(os.sep, "/").strip("/") for folder in folders}
    return [f"{inner[file.folder]}/{without_suffix(file.stem)}".lstrip("/") for file in files]


def folders_above(source: Source) -> Iterator[str]:
    """Those in which a data set keeps its class names: the parent, and more for labels/val or valid/labels."""
    folder = os.path.abspath(source.name)
    for level in range(3):
        name = os.path.basename(folder).lower()
        if level and name != "labels" and name.rstrip("0123456789") not in _SPLITS:
            return
        folder = os.path.dirname(folder)
        yield folder


def images_folder(labels: str) -> str | None:
    """YOLO's convention: the same path, with the last `labels` replaced by `images`."""
    parts = os.path.abspath(labels).split(os.sep)
    for position in reversed(range(len(parts))[-3:]):
        if parts[position].lower() in ("labels", "labeltxt"):
            for name in ("images", "Images"):
                if os.path.isdir(folder := os.sep.join([*parts[:position], name, *parts[position + 1 :]])):
                    return folder
    return None
