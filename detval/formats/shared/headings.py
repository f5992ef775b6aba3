"""The plain names of the columns that say which image and class a row belongs to, in any table."""

import numpy as np

from detval.data.join.lookup import stem_of
from detval.io.tables import Spreadsheet

IMAGE_NAMES = (
    "filename",
    "imagename",
    "imagefile",
    "imagepath",
    "filepath",
    "file",
    "image",
    "img",
    "path",
    "imgpath",
    "imgname",
)
IMAGE_IDS = ("imageid", "imgid")
FRAMES = ("frame", "frameid")  # A frame's number may count only within its video.
CLASS_NAMES = ("labelname", "classname", "categoryname", "name")
CLASSES = ("label", "class", "category", "cls", "labels", "classes", "categories")  # These may hold names or numbers.
CLASS_IDS = ("categoryid", "classid", "labelid", "classindex")


def image_column(table: Spreadsheet, others: tuple[str, ...] = ()) -> int | None:
    """The column of file names, or else of ids, or else of frames, or else that with one of the `others`."""
    for names in (IMAGE_NAMES, IMAGE_IDS, FRAMES, others):
        if columns := table.named(names):
            return table.one_of("images", columns, same=lambda *pair: name_same_images(table, *pair))
    return None


def name_same_images(table: Spreadsheet, column: int, other: int) -> bool:
    """As a file name and its path do."""
    stems = [list(map(stem_of, table.keys(own).values)) for own in (column, other)]
    return stems[0] == stems[1] and go_together(table, column, other)


def go_together(table: Spreadsheet, column: int, other: int) -> bool:
    """Whether each value of one column always stands beside one value of the other, and the reverse."""
    return np.array_equal(table.keys(column).codes, table.keys(other).codes)
