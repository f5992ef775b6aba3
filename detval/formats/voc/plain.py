"""The fast way to read VOC's annotations, for objects that are all one upright box. It reports no faults of its own."""

import numpy as np

from detval.data.catalog import Images
from detval.data.records import Records
from detval.formats.voc.objects import CORNERS, SHAPE_TAGS, is_difficult
from detval.io.elements import Elements, read_elements
from detval.io.files import File
from detval.io.keys import Keys
from detval.io.origin import Origin
from detval.io.spans import Spans
from detval.io.values import as_float
from detval.runtime.arrays import Indices


def read_plain(files: list[File], keys: list[str], source: str) -> Records | None:
    """Returns None to decline."""
    elements = read_elements(files)
    roots, size = elements.roots, elements.child(elements.roots, "size")
    if len(set(keys)) < len(keys) or not elements.have_tag("annotation")[roots].all():
        return None
    objects, file_of_object = elements.children(roots, "object")  # Not a person's parts, which have boxes too.
    if elements.have_tag("objects", "imagesize").any() or len(elements.children(objects, *SHAPE_TAGS)[0]):
        return None
    boxes, owners = elements.children(objects, "bndbox")
    if not np.array_equal(owners, np.arange(len(objects))):
        return None
    corners = _texts(elements, boxes, *CORNERS).plain_numbers().reshape(-1, 4)
    marks, sides = _texts(elements, objects, "difficult").keys(), _texts(elements, size, "width", "height").keys()
    try:
        difficult = np.array([as_float(is_difficult(mark)) for mark in marks.values])[marks.codes]
        sizes = np.array([as_float(side) for side in sides.values])[sides.codes]
    except ValueError:
        return None
    if np.isnan(corners).any():
        return None

    offsets = np.searchsorted(file_of_object, np.arange(len(files) + 1))
    numbers = np.arange(1, len(objects) + 1) - offsets[file_of_object]
    origin = Origin(source, "object", None, numbers, [file.name for file in files], offsets)
    names = _texts(elements, objects, "name").keys()
    labels = Keys([name.strip() for name in names.values], names.codes)
    file_names = [name.strip() or None for name in _texts(elements, roots, "filename").texts()]
    records = Records(origin, Keys.of_runs(keys, np.diff(offsets)), labels, images=Images.of(keys, sizes, file_names))
    records.boxes, records.numbers["difficult"] = corners, difficult
    return records


def _texts(elements: Elements, parents: Indices, *tags: str) -> Spans:
    """For each parent, the text of its first child with each tag."""
    return elements.text(np.column_stack([elements.child(parents, tag) for tag in tags]).ravel())
