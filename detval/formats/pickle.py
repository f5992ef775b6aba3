"""py-faster-rcnn's detections.pkl and mmdetection's result pickles."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from detval.data.catalog import Classes
from detval.data.dataset import GroundTruth
from detval.data.join.class_readings import names_option
from detval.data.masks import Masks
from detval.data.records import Records
from detval.data.standard_classes import VOC_NAMES
from detval.errors import InputError, plural, quote
from detval.formats.base import Claim, Request, each
from detval.formats.shared.box_layouts import fixed_layout
from detval.io.documents import expecting
from detval.io.files import File
from detval.io.keys import Keys, as_key
from detval.io.origin import Origin
from detval.io.pickles import load_pickle, pickled_array
from detval.runtime.arrays import Array, Longs
from detval.runtime.interface import advice, option_name
from detval.runtime.memory import collector_paused
from detval.runtime.ragged import offsets_of

# References let a small pickle stand for a huge one. Honest ones hold at least a byte for each cell or number.
_MOST_ITEMS_PER_BYTE = 2


class _Cell(NamedTuple):
    image: Any
    label: int | Longs
    rows: Array  # N x 5: x1, y1, x2, y2, score
    masks: Any = None
    file_name: Any = None


def probe(request: Request) -> list[Claim]:
    return each(request.files("pickle"))


@collector_paused()
def read(files: list[File], request: Request) -> Records:
    file, truth = files[0], request.truth
    assert truth is not None
    results = load_pickle(file)
    budget = _MOST_ITEMS_PER_BYTE * file.size
    with expecting(file.name, "py-faster-rcnn's or mmdetection's lists of N x 5 arrays"):
        if results and isinstance(results[0], Mapping):
            cells, class_count, shift = _samples(results, budget), None, 0
        else:
            cells, class_count, shift = _nested_lists(results, truth, budget, file.name)
        if sum(cell.rows.size for cell in cells) > budget:
            raise ValueError("it repeats its arrays past the limit of twice its size")
        records = _records(cells, file.name)
    if records.boxes is not None and truth.first_pixel:
        records.boxes += truth.first_pixel  # These frameworks count pixels from 0.
    elif records.boxes is not None:
        records.boxes[:, 2:] += shift
    fixed_layout(request, "xyxy")
    if request.either("names") is None:
        records.classes, records.assumes_classes = _classes_in_order(truth, class_count, file.name), True
    return records


def _nested_lists(results: Any, truth: GroundTruth, budget: int, source: str) -> tuple[list[_Cell], int, int]:
    """The cells, the number of classes, and 1 if the far corners are inclusive pixels."""
    images = [truth.images.ids[i] for i in (range(len(truth.images)) if truth.listed is None else truth.listed)]
    has_masks = isinstance(results[0], tuple) and len(results[0]) == 2 and isinstance(results[0][0], list)
    table = [entry[0] for entry in results] if has_masks else results
    if len(table) * len(table[0]) > budget or any(len(entry) != len(table[0]) for entry in table):
        raise ValueError("its lists differ in length, or repeat past the limit of twice its size")
    # Only py-faster-rcnn has plain empty lists, for the background; its port to PyTorch has empty arrays.
    has_background = len(table[0]) == len(images) and not any(_rows(cell).size for cell in table[0])
    if has_background and (len(table) != len(images) or isinstance(table[0][0], list)):
        cells = [
            _Cell(image, label, _rows(cell))
            for label, entry in enumerate(table[1:])
            for image, cell in zip(images, entry, strict=True)
        ]
        return cells, len(table) - 1, 1
    if len(table) != len(images):
        raise InputError(
            f"{source}: found {len(table):,} lists of {len(table[0]):,} arrays, expected one of those to be the "
            f"{plural(len(images), 'image')} of the ground truth"
            f"; give the run's images with {option_name('image_set')} as the ground truth is read"
        )
    cells = [
        _Cell(image, label, _rows(cell), results[position][1][label] if has_masks else None)
        for position, image in enumerate(images)
        for label, cell in enumerate(table[position])
    ]
    return cells, len(table[0]), 0


def _rows(cell: Any) -> Array:
    if isinstance(cell, list) and cell:
        raise ValueError("found a list where an array belongs")
    rows = pickled_array(cell or np.empty(0)) if isinstance(cell, list) else pickled_array(cell)
    if rows.size and (rows.ndim != 2 or rows.shape[1] != 5):
        raise ValueError(f"found an array of shape {rows.shape}")
    return rows


def _samples(results: Any, budget: int) -> list[_Cell]:
    """mmdetection 3 writes one dict for each image."""
    cells = []
    for sample in results:
        found = sample["pred_instances"]
        rows = np.column_stack([pickled_array(found["bboxes"]).reshape(-1, 4), pickled_array(found["scores"])])
        image = as_key(sample["img_id"] if "img_id" in sample else sample["img_path"])
        labels = pickled_array(found["labels"]).reshape(len(rows))
        cells.append(_Cell(image, labels, rows, found.get("masks"), as_key(sample.get("img_path"))))
        if (budget := budget - rows.size) < 0:
            raise ValueError("it repeats its arrays past the limit of twice its size")
    return cells


def _records(cells: list[_Cell], source: str) -> Records:
    cells = [cell for cell in cells if cell.rows.size]
    counts = [len(cell.rows) for cell in cells]
    rows = np.concatenate([np.empty((0, 5)), *(cell.rows for cell in cells)], dtype=np.float64)
    own = [cell.label for cell in cells]
    labels = (
        np.concatenate(own) if own and isinstance(own[0], np.ndarray) else np.repeat(np.array(own, np.int64), counts)
    )
    images = Keys.of(cell.image for cell in cells)
    offsets = offsets_of(counts)
    places = [f"{source}: image {quote(value)}" for value in images.values]
    origin = Origin(
        source,
        "row",
        None,
        np.arange(len(rows)) - np.repeat(offsets[:-1], counts),
        [places[code] for code in images.codes.tolist()],
        offsets,
    )
    image = Keys(images.values, np.repeat(images.codes, counts))
    records = Records(origin, image, Keys.of_integers(labels.astype(np.int64)), "id", "index", rows[:, :4].copy())
    records.numbers["score"] = rows[:, 4].copy()
    if cells and all(cell.file_name for cell in cells):
        names = Keys.of(cell.file_name for cell in cells)
        records.file_name = Keys(names.values, np.repeat(names.codes, counts))
    if cells and all(isinstance(cell.masks, list) and len(cell.masks) == len(cell.rows) for cell in cells):
        records.masks = Masks.of([mask if isinstance(mask, Mapping) else None for cell in cells for mask in cell.masks])
    return records


def _classes_in_order(truth: GroundTruth, count: int | None, source: str) -> Classes:
    """A pickle's classes are the data set's, in order: as a COCO file lists them, and alphabetical for VOC."""
    classes = truth.numbered_classes
    names = [classes.names[label] for label in truth.listed_classes or range(len(classes))]
    if truth.has_root_class and count != len(names):
        names.remove(classes.names[0])
    remedy = advice(f"list its classes in order with {{{names_option(truth)}}}")
    if truth.class_naming == "name":
        if set(names) <= set(VOC_NAMES) and count in (None, len(VOC_NAMES)):
            names = list(VOC_NAMES)
        elif len(names) > 1:
            raise InputError(f"{source}: its classes are numbered{remedy}")
    if count not in (None, len(names)):
        found = f"{plural(count or 0, 'class')} and the ground truth has {len(names)}"
        raise InputError(f"{source}: it has {found}{remedy}")
    return Classes(list(range(len(names))), list(names))
