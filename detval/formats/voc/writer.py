"""Writes a VOC devkit tree, or the devkit's result files."""

import re
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

from detval.data.boxes import as_corners
from detval.data.dataset import Detections, Flag
from detval.errors import InputError, quote
from detval.formats.export.losses import LEFT_OUT, Loss, of_plain_boxes
from detval.formats.export.names import UNWRITABLE, file_identity, require_distinct, require_file_name
from detval.formats.export.rows import Export
from detval.formats.export.writing import create, groups, numbers
from detval.runtime.arrays import Floats

# Common readers require pose and truncated, though no score depends on them.
_OBJECT = """\
  <object>
    <name>{}</name>
    <pose>Unspecified</pose>
    <truncated>0</truncated>
    <difficult>{:d}</difficult>
    <bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>
  </object>
"""


def write(export: Export, folder: Path) -> tuple[int, dict[str, Loss]]:
    """Returns the number of rows written, and what became of all that the format cannot hold."""
    export = export.in_pixels()
    boxes = as_corners(export.extents.boxes, export.extents.corners)
    set_name = re.sub("[^A-Za-z0-9]", "", export.set_name or "") or "test"
    folder.mkdir()
    if isinstance(export.side, Detections):
        _write_results(export, export.side, boxes, folder, set_name)
    else:
        _write_annotations(export, boxes, folder)
        create(folder / f"ImageSets/Main/{set_name}.txt", "".join(f"{stem}\n" for stem in export.stems.values()))
    return len(export.side), of_plain_boxes() | {
        **dict.fromkeys(("crowds", "ignored"), Loss("marked difficult")),
        "class_ids": Loss("classes go by their names"),
        "empty_classes": Loss(LEFT_OUT),
        "spaced_names": Loss(
            "written all the same, though the devkit splits its lists at spaces",
            sum(" " in stem for stem in export.stems.values()),
        ),
    }


def _text(name: str, noun: str) -> str:
    if not name.strip() or UNWRITABLE.search(name):
        raise InputError(f"the {noun} {quote(name)} cannot be written as XML: expected text without control characters")
    return escape(name)


def _write_annotations(export: Export, boxes: Floats, folder: Path) -> None:
    truth, label = export.truth, export.side.label
    used = {position: truth.classes.names[position] for position in np.unique(label).tolist()}
    require_distinct(list(used.values()), list(used.values()), "classes", str.strip)
    names = {position: _text(name, "class") for position, name in used.items()}
    is_difficult = export.flags & np.uint8(Flag.DIFFICULT | Flag.CROWD | Flag.IGNORE) != 0
    sizes = numbers(truth.images.sizes)
    for rows, (image, stem) in zip(groups(export.side.image, export.images), export.stems.items(), strict=True):
        file_name = _text(re.split(r"[/\\]", export.file_names[image])[-1], "image")
        lines = ["<annotation>\n", f"  <filename>{file_name}</filename>\n"]
        if sizes[image][0] > 0:
            lines.append("  <size><width>{}</width><height>{}</height></size>\n".format(*sizes[image]))
        objects = zip(label[rows].tolist(), is_difficult[rows].tolist(), numbers(boxes[rows]), strict=True)
        lines += [_OBJECT.format(names[position], flag, *box) for position, flag, box in objects]
        create(folder / "Annotations" / f"{stem}.xml", "".join([*lines, "</annotation>\n"]))


def _write_results(export: Export, detections: Detections, boxes: Floats, folder: Path, set_name: str) -> None:
    """The devkit wants a file for each class, even one without detections."""
    names, stems = detections.classes.names, export.stems
    files = [f"comp4_det_{set_name}_{name}.txt" for name in names]
    for name, file in zip(names, files, strict=True):
        require_file_name(file, "class", name)
    require_distinct(names, files, "classes", file_identity)
    for rows, file in zip(groups(detections.label, range(len(names))), files, strict=True):
        columns = (detections.image[rows].tolist(), detections.score[rows].tolist(), *boxes[rows].T.tolist())
        lines = [f"{stems[i]} {score} {x1} {y1} {x2} {y2}\n" for i, score, x1, y1, x2, y2 in zip(*columns, strict=True)]
        create(folder / file, "".join(lines))
