"""The sizes of images, from their headers or from a table."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detval.data.catalog import Images
from detval.data.join.lookup import IMAGE_SUFFIXES, images_by_id, most_fitting
from detval.data.validation import first
from detval.errors import InputError, listing, quote
from detval.formats.shared.headings import image_column
from detval.formats.shared.layout import image_keys
from detval.io.documents import expecting, load_json
from detval.io.files import File, open_file
from detval.io.keys import as_number
from detval.io.readings import Basis, Choices, Reading
from detval.io.tables import Spreadsheet, read_table
from detval.runtime.arrays import Floats
from detval.runtime.declared import is_path
from detval.runtime.interface import option_name
from detval.runtime.output import note_inputs
from detval.runtime.progress import track

SIZES_FILE = "image_sizes.json"
_ORIENTATION_TAG = 0x0112


def pictures_in(files: Sequence[File]) -> dict[str, File]:
    """The image files among these, by the name that their labels would have."""
    pictures = [file for file in files if file.suffix in IMAGE_SUFFIXES]
    note_inputs(file.name for file in pictures if file.is_on_disk)
    return dict(zip(image_keys(pictures), pictures, strict=True))


def measure_pictures(pictures: Mapping[str, File]) -> Images:
    sizes = [_header_size(file) for file in track(pictures.values(), "Reading image sizes", len(pictures))]
    return Images.of(list(pictures), sizes, [file.base_name for file in pictures.values()])


def _header_size(file: File) -> tuple[float, float]:
    """As the image is shown, which is how labelling tools see it. NaN if it cannot be read."""
    from PIL import Image

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # No pixel is decoded, so a large image is no danger.
            with Image.open(io.BytesIO(file.unpack()) if file.unpack else file.name) as picture:
                # Asking a PNG for its EXIF would decode it.
                is_turned = "exif" in picture.info and picture.getexif().get(_ORIENTATION_TAG, 1) in (5, 6, 7, 8)
                return (picture.height, picture.width) if is_turned else picture.size
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return np.nan, np.nan


def read_image_sizes(sizes: Any) -> Images:
    """From a mapping of images to (width, height), the same as JSON, a COCO document, or a table."""
    source = option_name("image_sizes")
    if is_path(sizes):
        file = open_file(sizes)
        source = file.name
        if file.suffix != ".json":
            table = read_table(file, _is_header, "columns for the image, its width and its height")
            others = tuple(name for name in table.names if name and name not in ("width", "height"))
            image = image_column(table, ("name",) if "name" in others else others) or 0
            return Images.of(table.texts(image), np.column_stack([_sides(table, "width"), _sides(table, "height")]))
        sizes = load_json(file)
    with expecting(source, "a mapping of each image to its width and height"):
        if isinstance(listed := sizes if isinstance(sizes, list) else sizes.get("images"), list):
            sizes = {image["file_name"]: image for image in listed}
        pairs = [(size["width"], size["height"]) if isinstance(size, Mapping) else size for size in sizes.values()]
        return Images.of(
            [key if isinstance(key, int) else str(key) for key in sizes],
            np.array(pairs, np.float64).reshape(len(pairs), 2),
        )


def _sides(table: Spreadsheet, side: str) -> Floats:
    """A column of widths or heights, in which 1,920 must not pass for 1.92."""
    column = table.require(side, [side])
    sides = table.numbers(column)
    if (row := first(np.floor(sides) < sides)) is not None:
        raise table.origin.fault(row, side, quote(table.texts(column)[row]), "an image's size in whole pixels")
    return sides


def _is_header(names: list[str]) -> bool:
    return {"width", "height"} < set(filter(None, names))


def with_sizes(images: Images, known: Images) -> Images:
    """Fill in the sizes that `images` lack."""
    return replace(images, sizes=np.where(np.isnan(images.sizes), _sizes_among(images, known), images.sizes))


def with_stated_sizes(images: Images, stated: Images) -> Images:
    """The user's sizes replace the source's."""
    sizes = _sizes_among(images, stated)
    if len(images) and np.isnan(sizes).all():
        expected = f"the sizes of images such as {listing(images.ids, 3)}"
        raise InputError(f"{option_name('image_sizes')}: found {listing(stated.ids, 3)}, expected {expected}")
    return replace(images, sizes=np.where(np.isnan(sizes), images.sizes, sizes))


def _sizes_among(images: Images, known: Images) -> Floats:
    """One reading holds for all: the id 7 must not take the size of 0007.jpg because its own file is not listed."""
    names = [name or key for key, name in zip(images.ids, images.file_names, strict=True)]
    by_id, by_name = images_by_id(images.ids, known), images_by_id(names, known)
    are_files = any(isinstance(key, str) and str(as_number(key)) != key for key in known.ids)
    if are_files and max(by_name, default=-1) >= 0 and isinstance(images.ids[0], int):
        return known.sizes_at(by_name)
    readings = most_fitting([Reading("by id", by_id, basis=Basis.DEFAULT), Reading("by name", by_name)])
    return known.sizes_at(Choices("the images' sizes").settle("images", readings))
