"""Finds and decodes the image files of a data set."""

import contextlib
import hashlib
import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from detval.data.catalog import Images
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import AMBIGUOUS, IMAGE_SUFFIXES, images_by_name
from detval.errors import InputError, listing, plural
from detval.formats.export.names import file_names
from detval.formats.shared.layout import images_folder
from detval.io.files import File, open_source
from detval.io.keys import Key
from detval.io.readings import Basis, Choices, Reading
from detval.prediction.detector import digest_of
from detval.runtime.arrays import Bytes
from detval.runtime.declared import is_path
from detval.runtime.interface import advice, option_name
from detval.runtime.output import PathLike
from detval.runtime.threads import run_tasks
from detval.stored.runs import Setting

# For each EXIF orientation, what leads from the picture as it is shown back to its stored pixels.
_UNTURNING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
_FIRST_SIDEWAYS = 5
_READINGS = {"apply": "boxes on the pictures as EXIF turns them", "ignore": "boxes on their stored pixels"}


class PictureError(InputError):
    """No model could run on the data set as it is, so it stops them all."""


class Picture(NamedTuple):
    key: Key
    file: File
    digest: str
    orientation: int | None  # None if it is stored upright.
    exif: str | None  # "apply" or "ignore", where that makes a difference.

    def pixels(self) -> Bytes:
        """Height x width x RGB."""
        with _opened(self.file, self.file.read()) as picture:
            if self.orientation:  # Pillow turns a TIFF as it loads it, so all are turned, and then back.
                picture = ImageOps.exif_transpose(picture)
            if self.orientation and self.exif == "ignore":
                picture = picture.transpose(_UNTURNING[self.orientation])
            return np.array(picture.convert("RGB"))


@dataclass(frozen=True)
class Pictures:
    each: list[Picture]
    settings: dict[str, Setting]

    @property
    def exif(self) -> str | None:
        """The reading of the pictures whose size does not tell, if there is one for all."""
        value = self.settings["exif"].value if self.settings else None
        return str(value) if value in _READINGS else None

    @cached_property
    def digest(self) -> str:
        return digest_of([(picture.key, picture.digest, picture.exif) for picture in self.each])


def find_pictures(
    truth: GroundTruth, images: Sequence[int], folder: PathLike, exif: str | None, threads: int
) -> Pictures:
    """Each of these images' files. All are found and checked before the first is run."""
    if not images:
        raise InputError(f"{truth.origin.source}: found no images, expected one or more")
    files, sizes = _files(truth, images, folder), truth.images.sizes.tolist()
    tasks = [(truth.images.ids[image], file, tuple(sizes[image])) for image, file in zip(images, files, strict=True)]
    pictures = run_tasks(lambda task: _inspected(*task), tasks, threads, "Images")
    if not any(picture.orientation for picture in pictures):
        return Pictures(pictures, {})
    pictures = _without_measured_evidence(pictures, truth, exif)
    setting = _settled_exif(pictures, os.fspath(folder), exif)
    settled = [own._replace(exif=str(setting.value)) if own.orientation and not own.exif else own for own in pictures]
    return Pictures(settled, {"exif": setting})


def usual_folder(ground_truth: Any) -> str:
    """Where VOC and YOLO keep the images of these labels."""
    if is_path(ground_truth):
        path = os.fspath(ground_truth)
        inside = (os.path.join(path, name) for name in ("JPEGImages", "images", "../JPEGImages"))
        if folder := images_folder(path) or next(filter(os.path.isdir, inside), None):
            return folder
    raise InputError(f"found no folder of images beside the ground truth{advice('give it with {images}')}")


def _files(truth: GroundTruth, images: Sequence[int], folder: PathLike) -> list[File]:
    opened = open_source(folder)
    files = opened.having(*IMAGE_SUFFIXES)
    paths = [os.path.relpath(file.name, opened.name).replace(os.sep, "/") for file in files]
    every_name = file_names(truth)
    names = [every_name[image] for image in images]
    found = images_by_name(names, Images.of(paths, file_names=paths))
    uses = Counter(found)
    if bad := [name for name, position in zip(names, found, strict=True) if position < 0 or uses[position] > 1]:
        problem = "no single file" if AMBIGUOUS in uses or min(found) >= 0 else "no file"
        remedy = advice("give their folder with {images}", "the images to run with {image_set}")
        raise InputError(f"{opened.name}: found {problem} for {plural(len(bad), 'image')}: {listing(bad)}{remedy}")
    return [files[position] for position in found]


@contextlib.contextmanager
def _opened(file: File, content: bytes) -> Iterator[Any]:
    try:
        with Image.open(io.BytesIO(content)) as picture:
            yield picture
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise PictureError(f"{file.name}: not a readable image: {reason}") from error


def _inspected(key: Key, file: File, stated: tuple[float, ...]) -> Picture:
    """From its header, without decoding it. `stated` is the ground truth's width and height, or NaN."""
    content = file.read()
    with _opened(file, content) as picture:
        if picture.mode.startswith(("I", "F")):
            raise ValueError(f"its mode is {picture.mode}, not 8 bits a channel")
        if _has_deep_colour(picture):
            raise ValueError("it has more than 8 bits a channel, and the rest would be lost")
        tags = getattr(picture, "tag_v2", None)
        stored = (tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]) if tags else picture.size
        # A PNG is decoded to look for EXIF after its pixels, which is worth it only if there is some.
        exif = picture.getexif() if b"eXIf" in content else Image.Image.getexif(picture)
        orientation = exif.get(ExifTags.Base.Orientation)
    with _opened(file, content) as picture:
        picture.verify()
    orientation = int(orientation) if orientation in _UNTURNING else None
    shown = stored[::-1] if orientation and orientation >= _FIRST_SIDEWAYS else stored
    fitting = [name for name, size in (("apply", shown), ("ignore", stored)) if size == stated]
    if stated[0] > 0 and not fitting:
        raise InputError(
            f"{file.name}: found {shown[0]} x {shown[1]} pixels, expected {stated[0]:g} x {stated[1]:g} as the ground "
            "truth states, for boxes would be on another scale"
        )
    return Picture(
        key, file, hashlib.sha256(content).hexdigest(), orientation, fitting[0] if len(fitting) == 1 else None
    )


def _has_deep_colour(picture: Any) -> bool:
    """Pillow opens such a file as plain RGB, and only the arguments of its decoder tell."""
    for decoder, _, _, arguments in picture.tile:
        if decoder.startswith("ppm"):
            return isinstance(arguments, tuple) and arguments[-1] > 255
        if ";16" in str(arguments) and picture.format != "BMP":  # In BMP, that counts all three channels.
            return True
    return max(getattr(picture, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, [8])) > 8


def _without_measured_evidence(pictures: list[Picture], truth: GroundTruth, given: str | None) -> list[Picture]:
    """A size that the ground truth took from the picture is that as it is shown, and tells nothing of the boxes."""
    are_fractions = truth.choices.taken.get("box_format", "").endswith("n")
    if not (truth.has_measured_sizes or (are_fractions and "image_sizes" not in truth.choices.applied)):
        return pictures
    if are_fractions and given == "ignore" and any(picture.exif == "apply" for picture in pictures):
        raise InputError(
            f"{truth.origin.source}: its boxes are fractions of the pictures as EXIF turns them"
            + advice("give the sizes of their stored pixels with {image_sizes}")
        )
    return [picture._replace(exif=None) if picture.exif == "apply" else picture for picture in pictures]


def _settled_exif(pictures: list[Picture], folder: str, given: str | None) -> Setting:
    """For the pictures whose size does not tell. If it tells the same of all the others, that holds for these too."""
    told = {picture.exif for picture in pictures if picture.exif}
    undecided = [picture.file.base_name for picture in pictures if picture.orientation and not picture.exif]
    if not undecided:
        if given and given not in told:
            raise InputError(
                f"{option_name('exif')}: found {given!r}, but the ground truth's image sizes contradict it"
            )
        return Setting(", ".join(sorted(told)), "ground truth")
    detail = f"{plural(len(undecided), 'picture')}: {listing(undecided, 3)}"
    readings = [
        Reading(words, name, {"exif": name}, Basis.STATED if told == {name} else Basis.FITS, detail * (name == "apply"))
        for name, words in _READINGS.items()
    ]
    taken = Choices(folder, {"exif": given}).settle("EXIF orientation", readings)
    return Setting(taken, "given" if given else "ground truth")
