"""Videos with a text file for each sequence, whose rows start with a frame's number."""

import os
import re
from collections.abc import Sequence

import numpy as np

from detval.data.catalog import Images
from detval.errors import InputError, quote
from detval.formats.shared.number_rows import NumberRows
from detval.io.files import File, Source
from detval.io.keys import Keys

MOST_FRAMES = 1 << 20  # In one sequence.
_INNER_FOLDERS = ("gt", "det")


def is_inside_sequence(file: File) -> bool:
    """As in MOT17-02/gt/gt.txt. Otherwise the file is named for its sequence."""
    return os.path.basename(os.path.abspath(file.folder)).lower() in _INNER_FOLDERS and bool(
        re.match(r"(gt|det)($|[\W_])", file.stem.lower())
    )


def sequence_of(file: File) -> str:
    return os.path.basename(os.path.dirname(os.path.abspath(file.folder))) if is_inside_sequence(file) else file.stem


def file_beside(file: File, source: Source, *parts: str) -> File | None:
    """The file at a path from this one's folder, on disk or in its archive."""
    name = os.path.normpath(os.path.join(file.folder, *parts))
    if file.is_on_disk:
        return File(name) if os.path.isfile(name) else None
    return next((other for other in source.files if other.name == name), None)


def frame_keys(files: Sequence[File], rows: NumberRows, folders: Sequence[str]) -> Keys:
    """Each row's image, such as 000001, after the folder that is given for its file."""
    if len(set(folders)) < len(folders):
        twice = next(folder for folder in folders if folders.count(folder) > 1)
        both = [file.name for file, folder in zip(files, folders, strict=True) if folder == twice]
        raise InputError(f"{both[0]} and {both[1]} both hold the sequence {quote(sequence_of(File(both[0])))}")
    frames = rows.whole(0, "frame", 0, MOST_FRAMES - 1)
    keys = Keys.of_integers(np.repeat(np.arange(len(files)), rows.counts) * MOST_FRAMES + frames)
    return Keys([f"{folders[key // MOST_FRAMES]}{key % MOST_FRAMES:06d}" for key in keys.values], keys.codes)


def read_frames(files: Sequence[File], rows: NumberRows, source: Source, picture: str) -> tuple[Keys, Images]:
    """Each row's image, and every frame, with objects or without. `picture` is the pattern of a frame's file name."""
    folders = [f"{sequence_of(file)}/" for file in files] if len(files) > 1 else [""]
    keys = frame_keys(files, rows, folders)
    ids, sizes, names = [], [], []
    for file, folder, own in zip(files, folders, np.split(rows.table[:, 0], np.cumsum(rows.counts)), strict=False):
        length, width, height = _stated(file, source)
        pictures = f"{sequence_of(file)}/" if folder or is_inside_sequence(file) else ""
        for frame in range(int(own.min(initial=1)), int(own.max(initial=min(length, MOST_FRAMES))) + 1):
            ids.append(f"{folder}{frame:06d}")
            names.append(pictures + picture.format(frame))
            sizes.append((width, height))
    return keys, Images.of(ids, sizes, names)


def _stated(file: File, source: Source) -> list[int]:
    """The length, width and height that seqinfo.ini gives, or else 0."""
    about = file_beside(file, source, os.pardir, "seqinfo.ini") if is_inside_sequence(file) else None
    settings = dict(re.findall(r"(\w+) *= *(\d{1,9})\b", about.text().lower())) if about else {}
    return [int(settings.get(name, 0)) for name in ("seqlength", "imwidth", "imheight")]
