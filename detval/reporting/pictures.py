"""The image files of a data set, as small photos to put in a page."""

import base64
import io
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from detval.data.catalog import Images
from detval.data.join.lookup import images_by_name
from detval.engine.scope import Scope
from detval.errors import InputError, listing, plural
from detval.formats.shared.sizes import pictures_in
from detval.io.files import File, open_source
from detval.runtime.arrays import Bools, Floats
from detval.runtime.output import PathLike

_QUALITY = 65
_EFFORT = 2  # Of WebP's 0 to 6. More takes twice as long and saves little.
_SMALLEST_SIDE = 32


def image_name(images: Images, image: int) -> str:
    return str(images.file_names[image] or images.ids[image])


@dataclass(frozen=True, eq=False)
class Pictures:
    images: Images
    files: list[File | None]  # for each image
    applies_exif: bool
    unreadable: set[str] = field(default_factory=set)  # It grows as pictures are asked for.

    @property
    def is_found(self) -> Bools:
        return np.array([file is not None for file in self.files], np.bool_)

    def warnings(self, scope: Scope) -> list[str]:
        is_lost = ~self.is_found & (True if scope.selected is None else scope.selected)
        faults = {
            "with no file among the images": [
                image_name(self.images, image) for image in np.flatnonzero(is_lost).tolist()
            ],
            "that cannot be read": sorted(self.unreadable),
        }
        return [
            f"Found {plural(len(names), 'image')} {fault}, which the report cannot show: {listing(names, 3)}."
            for fault, names in faults.items()
            if names
        ]

    def decoded(self, image: int) -> Image.Image | None:
        if (file := self.files[image]) is None:
            return None
        try:
            with file.open() as stream, Image.open(stream) as stored:
                picture = self._turned(stored, self.images.sizes[image])
                if picture.mode.startswith(("I", "F")):  # Converting 16 bits would clip them to white.
                    values = np.nan_to_num(np.asarray(picture, np.float32))
                    picture = Image.fromarray(
                        ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
                    )
                return picture.convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            self.unreadable.add(file.base_name)
            return None

    def _turned(self, stored: Image.Image, stated: Floats) -> Image.Image:
        """A stated size that fits only the turned or only the stored picture decides."""
        turned = ImageOps.exif_transpose(stored)
        fitting = [picture for picture in (stored, turned) if picture.size == tuple(stated)]
        if len(fitting) == 1:
            return fitting[0]
        return turned if self.applies_exif else stored


class Photo(NamedTuple):
    uri: str
    pixels: int


def photo_of(picture: Image.Image, window: Floats, scale: float, most_bytes: float) -> Photo:
    """A window of whole pixels. It is made smaller than `scale` says if it would take more than `most_bytes`."""
    left, top, right, bottom = map(int, window)
    part = picture.crop((left, top, right, bottom))
    part.info.clear()  # A photo's comments would travel with it.
    while True:
        width, height = (max(round(side * scale), 1) for side in part.size)
        small = part.resize((width, height), Image.Resampling.HAMMING, reducing_gap=2)
        small.save(stream := io.BytesIO(), "WEBP", quality=_QUALITY, method=_EFFORT)
        uri = "data:image/webp;base64," + base64.b64encode(stream.getvalue()).decode()
        if len(uri) <= most_bytes or max(width, height) <= _SMALLEST_SIDE:
            return Photo(uri, width * height)
        scale *= 0.9 * (most_bytes / len(uri)) ** 0.5


def find_pictures(folder: PathLike, images: Images, exif: str | None) -> Pictures:
    """Names are only looked up in the folder's listing, so that one like ../secret.png leads nowhere."""
    files = pictures_in(open_source(folder).files)
    known, listed = Images.of(list(files), file_names=list(files)), list(files.values())
    names = [image_name(images, image) for image in range(len(images))]
    found = images_by_name(names, known)
    if len(images) and max(found) < 0:
        raise InputError(f"images: found {listing(files, 3)} in {folder}, expected files such as {listing(names, 3)}")
    return Pictures(images, [listed[place] if place >= 0 else None for place in found], exif != "ignore")
