"""A folder with a table for each image, as one table."""

from collections.abc import Sequence

import numpy as np

from detval.data.join.lookup import is_picture_name
from detval.errors import InputError, listing
from detval.formats.csv.columns import IMAGE_FIELDS, Wanted, fields_by_heading, is_box_header
from detval.formats.shared.layout import image_keys, is_split_name
from detval.io.files import File
from detval.io.origin import Origin
from detval.io.spreadsheet import Spreadsheet, plain_name
from detval.io.tables import has_row
from detval.runtime.ragged import offsets_of


def are_one_for_each_image(files: Sequence[File], wanted: Wanted) -> bool:
    """They are if no column names images, under any heading, and they are not called after splits."""
    if len(files) < 2 or not {*wanted.in_order, *wanted.by_heading}.isdisjoint(IMAGE_FIELDS):
        return False
    if not wanted and not all(has_row(file, is_box_header) for file in files):
        return False
    return not any(is_split_name(file.stem) or has_row(file, _names_image) for file in files)


def _names_image(row: list[str]) -> bool:
    fields = fields_by_heading(list(map(plain_name, row)))
    return not fields.keys().isdisjoint(IMAGE_FIELDS) or any(map(is_picture_name, row))


def joined(tables: Sequence[Spreadsheet], files: Sequence[File], source: str) -> Spreadsheet:
    """With a last column of the files' images. A table without rows gets an empty one, which lists its image."""
    headings = tables[0].headings
    columns: list[list[str]] = [[] for _ in range(len(headings) + 1)]
    lines, not_read = [], []
    for table, image in zip(tables, image_keys(files), strict=True):
        if table.headings != headings:
            found, expected = listing(table.headings, 12), f"those of {files[0].name}"
            raise InputError(f"{table.origin.source}: found the columns {found}, expected {expected}")
        for column, cells in enumerate(columns[:-1]):
            cells += table.texts(column) or [""]
        assert table.origin.numbers is not None
        lines.append(table.origin.numbers if len(table) else [1])
        columns[-1] += [image] * len(lines[-1])
        not_read += table.not_read
    names, offsets = [file.name for file in files], offsets_of(list(map(len, lines)))
    origin = Origin(source, "line", numbers=np.concatenate(lines), files=names, file_offsets=offsets)
    return Spreadsheet([*headings, "image"], list(columns), origin, list(dict.fromkeys(not_read)))
