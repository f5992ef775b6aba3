"""Finds and decodes the image files of a data set."""

import os
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from detval.data.catalog import Images
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import AMBIGUOUS, IMAGE_SUFFIXES, images_by_name
from detval.errors import InputError, listing, plural
from detval.formats.export.names import file_names
from detval.formats.shared.layout import images_folder
from detval.io.files import File, open_source
from detval.io.keys import Key
from detval.runtime.arrays import Bytes
from detval.runtime.declared import is_path
from detval.runtime.output import PathLike


class Picture(NamedTuple):
    key: Key
    file: File
    size: tuple[float, ...]  # Width and height as the ground truth states them, or NaN.

    def pixels(self) -> Bytes:
        """Height x width x RGB, turned as EXIF says, unless the ground truth's size is that of the unturned image."""
        from PIL import Image, ImageOps

        try:
            with self.file.open() as stream, Image.open(stream) as stored:
                if stored.mode.startswith(("I", "F")):  # Converting would clip these to white.
                    raise ValueError(f"its mode is {stored.mode}, not 8 bits a channel")
                shown = ImageOps.exif_transpose(stored)
                picture = (stored if stored.size == self.size != shown.size else shown).convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"{self.file.name}: not a readable image: {error}") from error
        if self.size[0] > 0 and picture.size != self.size:
            raise InputError(
                "{}: found {} x {} pixels, expected {:g} x {:g} as the ground truth states, "
                "for boxes would be on another scale".format(self.file.name, *picture.size, *self.size)
            )
        return np.array(picture)


def find_pictures(truth: GroundTruth, source: Any, folder: PathLike | None) -> list[Picture]:
    """The file of each image that is scored. All are found before the first is run."""
    opened = open_source(folder or _usual_folder(source))
    files = opened.having(*IMAGE_SUFFIXES)
    paths = [os.path.relpath(file.name, opened.name).replace(os.sep, "/") for file in files]
    images = range(len(truth.images)) if truth.selected is None else np.flatnonzero(truth.selected).tolist()
    if not images:
        raise InputError(f"{truth.origin.source}: found no images, expected one or more")
    every_name = file_names(truth)
    names = [every_name[image] for image in images]
    found = images_by_name(names, Images.of(paths, file_names=paths))
    uses = Counter(found)
    if bad := [name for name, position in zip(names, found, strict=True) if position < 0 or uses[position] > 1]:
        problem = "no single file" if AMBIGUOUS in uses or min(found) >= 0 else "no file"
        raise InputError(
            f"{opened.name}: found {problem} for {plural(len(bad), 'image')}: {listing(bad)}; "
            "give their folder with --images, or the images to run with --image-set"
        )
    sizes = truth.images.sizes.tolist()
    return [Picture(truth.images.ids[i], files[at], tuple(sizes[i])) for i, at in zip(images, found, strict=True)]


def _usual_folder(source: Any) -> str:
    """Where VOC and YOLO keep the images of these labels."""
    if is_path(source):
        path = os.fspath(source)
        inside = (os.path.join(path, name) for name in ("JPEGImages", "images", "../JPEGImages"))
        if folder := images_folder(path) or next(filter(os.path.isdir, inside), None):
            return folder
    raise InputError("images: found no folder of images beside the ground truth; give it with --images")
