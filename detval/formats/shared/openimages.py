"""Open Images' image-level labels and class hierarchy. Its boxes are an ordinary table."""

from typing import Any

import numpy as np

from detval.data.image_labels import Ancestors, ImageLabel
from detval.data.records import Records
from detval.data.validation import first
from detval.errors import quote
from detval.formats.shared.headings import CLASS_NAMES, CLASSES, IMAGE_IDS, IMAGE_NAMES
from detval.io.documents import expecting, load_json
from detval.io.files import open_file
from detval.io.keys import Key, as_number
from detval.io.tables import read_table
from detval.runtime.output import PathLike

_COLUMNS = (IMAGE_IDS + IMAGE_NAMES, CLASS_NAMES + CLASSES, ("confidence", "confidenceimagelabel"))


def read_image_labels(path: PathLike, records: Records) -> list[ImageLabel]:
    """The labels, with images spelled as `records` spell them."""
    table = read_table(
        open_file(path),
        lambda names: all(set(names) & set(spellings) for spellings in _COLUMNS),
        "the columns ImageID, LabelName and Confidence",
    )
    image, label, confidence = map(table.require, ("images", "classes", "confidence"), _COLUMNS)
    present = table.numbers(confidence)
    if (row := first(~np.isin(present, (0, 1)))) is not None:
        raise table.origin.fault(row, "Confidence", quote(present[row]), "1 for present or 0 for verified absent")
    for column in (image, label):
        if "" in (cells := table.texts(column)):
            raise table.origin.fault(cells.index(""), table.headings[column], "nothing", "a name")
    images: list[Any] = table.texts(image)
    if records.image_naming == "id":
        images = [name if (number := as_number(name)) is None else number for name in images]
    return list(zip(images, table.texts(label), (present == 1).tolist(), strict=True))


def read_hierarchy(path: PathLike) -> Ancestors:
    """Each class's ancestors. The root, 'Entity', is not a class. A class may have several parents."""
    file = open_file(path)
    parents: dict[Key, set[Key]] = {}
    with expecting(file.name, "a tree of LabelName and Subcategory"):
        pending: list[tuple[Any, tuple[Key, ...]]] = [(node, ()) for node in load_json(file)["Subcategory"]]
        while pending:
            node, above = pending.pop()
            name = str(node["LabelName"])
            parents.setdefault(name, set()).update(above)
            pending += [(child, (*above, name)) for child in node.get("Subcategory", ())]
    return {name: frozenset(above - {name}) for name, above in parents.items()}
