"""The image files of a data set, as small JPEGs to put in a page."""

import base64
import io
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from detval.data.catalog import Images
from detval.data.join.lookup import images_by_name
from detval.errors import InputError, listing, plural
from detval.formats.shared.sizes import pictures_in
from detval.io.files import File, open_source
from detval.result import Result
from detval.runtime.arrays import Bools, Floats
from detval.runtime.output import PathLike

_LONGEST_SIDE = 560
_QUALITY = 72


class Photo(NamedTuple):
    uri: str
    size: tuple[int, int]
    origin: Floats  # The data's x and y at the photo's top left corner.
    scale: Floats  # The photo's pixels for each unit of the data's x and y.


@dataclass(frozen=True, eq=False)
class Pictures:
    files: list[File | None]  # for each of the ground truth's images
    names: list[str]
    unreadable: list[str]  # It grows as photos are asked for.

    @property
    def is_found(self) -> Bools:
        return np.array([file is not None for file in self.files], np.bool_)

    def warnings(self, result: Result) -> list[str]:
        is_lost = ~self.is_found & (True if result.scope.selected is None else result.scope.selected)
        faults = {
            "with no file among the images": [self.names[image] for image in np.flatnonzero(is_lost)],
            "that cannot be read": list(dict.fromkeys(self.unreadable)),
        }
        return [
            f"Found {plural(len(names), 'image')} {fault}, which the report cannot show: {listing(names, 3)}."
            for fault, names in faults.items()
            if names
        ]

    def photo(self, image: int, extent: Floats, focus: Floats | None = None) -> Photo | None:
        """`extent` is the image's width and height in the data's units, or NaN. `focus` is an xyxy box to crop to."""
        picture = self._decoded(image)
        if picture is None:
            return None
        size = np.array(picture.size, np.float64)
        unit = np.where(np.isnan(extent), 1.0, size / extent)
        low, high = (0 * size, size) if focus is None else _window(focus * np.tile(unit, 2), size)
        shown = np.maximum(np.round((high - low) * _LONGEST_SIDE / (high - low).max()), 1)
        width, height = map(int, shown)
        small = picture.resize((width, height), Image.Resampling.LANCZOS, (*low, *high), reducing_gap=3)
        small.info.clear()  # A JPEG's comment would travel with it.
        small.save(stream := io.BytesIO(), "JPEG", quality=_QUALITY)
        uri = "data:image/jpeg;base64," + base64.b64encode(stream.getvalue()).decode()
        return Photo(uri, (width, height), low / unit, unit * shown / (high - low))

    def _decoded(self, image: int) -> Image.Image | None:
        """As it is shown, which is how labelling tools see it."""
        if (file := self.files[image]) is None:
            return None
        try:
            with warnings.catch_warnings(), file.open() as stream:
                warnings.simplefilter("ignore")
                picture = ImageOps.exif_transpose(Image.open(stream))
                if picture.mode.startswith(("I", "F")):  # Converting 16 bits would clip them to white.
                    values = np.nan_to_num(np.asarray(picture, np.float32))
                    picture = Image.fromarray(
                        ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
                    )
                return picture.convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            self.unreadable.append(file.base_name)
            return None


def _window(box: Floats, size: Floats) -> tuple[Floats, Floats]:
    """The corners of a 4:3 view of a box with its surroundings, moved and cut to lie within the image."""
    shape = np.array([4.0, 3.0])
    span = np.minimum(shape * max((2 * (box[2:] - box[:2]) / shape).max(), 40), size)
    low = np.clip((box[:2] + box[2:] - span) / 2, 0, size - span)
    return low, np.minimum(low + span, size)


def find_pictures(folder: PathLike, images: Images) -> Pictures:
    """Names are only looked up in the folder's listing, so that one like ../secret.png leads nowhere."""
    files = pictures_in(open_source(folder).files)
    known, listed = Images.of(list(files), file_names=list(files)), list(files.values())
    names = [str(name or key) for key, name in zip(images.ids, images.file_names, strict=True)]
    found = images_by_name(names, known)
    if len(images) and max(found) < 0:
        raise InputError(f"images: found {listing(files, 3)} in {folder}, expected files such as {listing(names, 3)}")
    return Pictures([listed[place] if place >= 0 else None for place in found], names, [])
