"""Ultralytics' data.yaml: where a data set's validation labels are, and how many keypoints they hold."""

import os
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from detval.errors import InputError, quote
from detval.formats.base import Request
from detval.formats.shared.layout import box_files
from detval.formats.shared.names import image_set_in
from detval.formats.shared.splits import settle_split
from detval.io.documents import expecting, load_yaml
from detval.io.files import File, open_source

_SPLITS = ("train", "val", "test")


def keypoint_count(description: File) -> int:
    """0 if it describes no pose data."""
    with expecting(f"{description.name}: kpt_shape", "the number of keypoints, and 2 or 3"):
        return int(load_yaml(description).get("kpt_shape", [0])[0])


def files_of_split(description: File, request: Request) -> tuple[list[File], list[File]]:
    """The label files of one split, by default `val`, and its images, which need not exist."""
    settings = load_yaml(description)
    listed = [split for split in _SPLITS if isinstance(settings, Mapping) and settings.get(split)]
    if not listed:
        raise InputError(f"{description.name}: val: found nothing, expected folders or lists of images")
    name = settle_split(request, listed, stated="val")
    value: Any = settings[name]
    splits = value if isinstance(value, list) else [value]
    if not splits or not all(split and isinstance(split, str) for split in splits):
        raise InputError(f"{description.name}: {name}: found {quote(value)}, expected folders or lists of images")
    here, named = description.folder or ".", str(settings.get("path") or "")
    # Roboflow writes ../valid/images for valid/images, and `path` is often that of another machine.
    roots = (os.path.join(here, named), here, os.path.join(here, "..", named))
    labels, pictures = [], []
    for split in splits:
        places = (os.path.join(root, tail) for root in roots for tail in (split, split.removeprefix("../")))
        if (found := next((pair for pair in map(_files_at, places) if pair[0]), None)) is None:
            raise InputError(
                f"{description.name}: {name}: found {quote(split)}, but no labels for it; name their folder"
            )
        labels += found[0]
        pictures += found[1]
    return labels, pictures


def _files_at(place: str) -> tuple[list[File], list[File]]:
    """For a folder of images, or a file that lists them."""
    if os.path.isfile(place):
        return _listed_files(File(place))
    if not os.path.isdir(labels := _among_labels(place)):
        return [], []
    folder = open_source(labels)
    return box_files(folder, folder.having(".txt")), open_source(place).files if os.path.isdir(place) else []


def _listed_files(listing: File) -> tuple[list[File], list[File]]:
    """The paths may start with folders of another machine, so as many are cut off as it takes to find labels."""
    paths = [PurePosixPath(str(line).replace("\\", "/")).parts for line in image_set_in(listing)]
    for cut in range(max(map(len, paths))):
        pictures = [os.path.join(listing.folder, *parts[cut:]) for parts in paths]
        candidates = (f"{os.path.splitext(_among_labels(path))[0]}.txt" for path in pictures)
        if labels := list(filter(os.path.isfile, candidates)):
            return list(map(File, labels)), [File(os.path.abspath(path)) for path in pictures]
    return [], []


def _among_labels(path: str) -> str:
    """The same path with its last `images` replaced by `labels`."""
    parts = os.path.abspath(path).split(os.sep)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return os.sep.join(parts)
