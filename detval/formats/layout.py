"""How data sets lay out their files: which are labels, which split they belong to, and what lies beside them."""

import os
from collections.abc import Iterator, Sequence

from detval.data.join.lookup import without_suffix
from detval.errors import InputError, listing
from detval.io.files import File, Source

_SPLITS = {"train", "trainval", "val", "valid", "validation", "test"}


def folders_of(file: File, source: Source) -> list[str]:
    """The folders between a source and one of its files, in lower case."""
    return [part for part in file.folder[len(source.name) :].lower().split(os.sep) if part]


def split_of(file: File, source: Source) -> str | None:
    return next((part for part in folders_of(file, source) if part.rstrip("0123456789") in _SPLITS), None)


def require_one_split(files: Sequence[File], source: Source) -> None:
    """Scoring the training images along with the others would lower every number in silence."""
    splits = sorted({split_of(file, source) or "" for file in {file.folder: file for file in files}.values()} - {""})
    if len(splits) > 1:
        raise InputError(f"{source.name}: found the splits {listing(splits)}, expected one; name its folder")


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
