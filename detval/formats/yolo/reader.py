"""A text file for each image, with the class names and the images that lie around it."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from detval.data.catalog import Images
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import MISSING, images_by_id, path_parts
from detval.data.records import Records
from detval.errors import InputError, listing, plural
from detval.formats.base import Claim, Request, Rows, each, mostly, together
from detval.formats.shared import sizes
from detval.formats.shared.layout import image_keys, images_folder, same_split, split_of
from detval.formats.shared.line_boxes import class_number, in_the_image, normalised_orders, read_image_files, table_of
from detval.formats.shared.names import description_of
from detval.formats.shared.splits import settle_split
from detval.formats.yolo.data_yaml import DataYaml
from detval.formats.yolo.labels import with_labels
from detval.formats.yolo.locating import Example, Locator
from detval.formats.yolo.rows import add_predictions
from detval.io.files import File, Source, open_source
from detval.io.keys import Keys
from detval.io.kinds import SUFFIXES
from detval.io.lines import trailing_numbers
from detval.io.readings import Basis
from detval.io.values import LARGEST_FRACTION
from detval.runtime.output import note_inputs

_HAS_OWN_KEY = re.compile(rb"\b(names|train|val|test)\W?\s*:")


def probe(request: Request) -> list[Claim]:
    if not request.source.is_folder and request.files("yaml"):
        return [] if request.is_detections else each(request.files("yaml"))
    if not request.is_detections and (descriptions := _descriptions_in(request)):
        return [Claim([file], covers=[file, *request.files("text")]) for file in descriptions]
    files, rows = request.text_files(_are_predictions if request.is_detections else _are_labels)
    basis = _basis_of_predictions(rows, request) if request.is_detections else _basis_of_labels(rows, request)
    if not rows and request.source.is_folder and len(files) == 1 and files[0].head(512).strip():
        return []  # A note.
    return [] if basis is None else together(files, basis)


def _descriptions_in(request: Request) -> list[File]:
    """Of a folder's YAML files that say which of its labels to read, those nearest its top."""
    options = request.choices.options
    if options.get("image_set") is not None and options.get("split") is None:  # It picks among all the labels.
        return []
    found: list[File] = []
    for file in sorted(request.files("yaml"), key=_depth):
        if (not found or _depth(file) == _depth(found[0])) and _selects_labels(file, request):
            found.append(file)
    return found


def _selects_labels(file: File, request: Request) -> bool:
    """If its folders are gone, the data was probably rearranged. If a list is gone, the reader must refuse."""
    if not _HAS_OWN_KEY.search(file.head(1 << 20)):
        return False
    try:
        description = DataYaml.read(file)
        return (description.has_lists and bool(request.box_files)) or _locator(description, request).finds_any()
    except InputError:  # Some other program's settings.
        return False


def _depth(file: File) -> int:
    return file.name.count(os.sep)


def _locator(description: DataYaml, request: Request) -> Locator:
    return Locator(description, request.source, labels_define=request.choices.options.get("images") is not None)


def _are_predictions(rows: Rows) -> bool:
    boxes = np.array([trailing_numbers(row)[:4] for row in rows])
    return bool((np.abs(boxes) <= LARGEST_FRACTION).all(axis=1).mean() > 0.5)


def _are_labels(rows: Rows) -> bool:
    """Five numbers are a box and a score."""
    is_label = mostly(lambda row: class_number(row[0]) is not None and len(trailing_numbers(row)) != 5)
    return is_label(rows) and _are_predictions(rows)


def _basis_of_labels(rows: Rows, request: Request) -> Basis | None:
    """A `box_format` may be meant for these labels, which are then plain text, or only for the detections."""
    named, boxes = request.choices.options.get("box_format"), table_of(rows, 4)
    if named is None or len(boxes) < max(len(rows), 1) or named.startswith("cxcywh"):
        return Basis.STATED
    fitting = in_the_image({"yolo": (boxes, "cxcywh"), "named": (boxes, named)})
    if "named" not in fitting:
        return Basis.STATED
    return Basis.DEFAULT if "yolo" in fitting and not named.endswith("n") else None


def _basis_of_predictions(rows: Rows, request: Request) -> Basis | None:
    if len(table := table_of(rows, 5)) < len(rows):
        return Basis.STATED
    orders = normalised_orders(table, request)
    is_text_meant = request.either("box_format") is not None and "first" in orders
    return Basis.DEFAULT if "yolo" in orders and not is_text_meant else None


def read(files: list[File], request: Request) -> Records:
    if files[0].suffix in SUFFIXES["yaml"]:
        return _read_split(DataYaml.read(files[0]), request)
    records, lines = read_image_files(files, request, numbers_are="index")
    if request.truth is not None:
        records.image = _with_folders(records.image, request.truth)
        add_predictions(records, lines.numbers, request)
        return records
    _add_pictures(records, _pictures(request))
    _add_saved_sizes(records, request.source.name, os.path.dirname(os.path.abspath(request.source.name)))
    file = description_of(request.source)
    description = DataYaml.read(file) if file else None
    is_passed_over = description and description.splits and description.file in request.files("yaml")
    if file and is_passed_over and request.choices.options.get("image_set") is None:
        records.warnings.append(f"The splits of {file.name} lead to no labels, so those in the folder were read.")
    return with_labels(records, lines.numbers, description.pose_format if description else None, request)


def _read_split(description: DataYaml, request: Request) -> Records:
    file, choices = description.file, request.choices
    if not description.splits:
        raise InputError(f"{file.name}: val: found nothing, expected folders or lists of images")
    name = settle_split(request, description.splits, stated="val")
    split = _locator(description, request).split(name)
    if split.moved:
        choices.state("found", f"at {', '.join(split.moved)}")
    examples = _by_key(split.examples)
    labels = {key: example.label for key, example in examples.items() if example.label}
    alone = Request(Source(file.name, [file], is_folder=False), choices)  # No other list of names has a say.
    records, lines = read_image_files(list(labels.values()), alone, numbers_are="index")
    records.image, records.images = Keys.of_runs(list(labels), lines.counts), Images.of(list(examples))
    records.other_splits = tuple(other for other in description.splits if other != name)
    if pictures := {key: example.picture for key, example in examples.items() if example.picture}:
        note_inputs(picture.name for picture in pictures.values() if picture.is_on_disk)
        measured = sizes.measure_pictures(pictures)
        records.images = measured.extended([key for key in examples if key not in pictures])
    elif folder := choices.option("images"):
        _add_pictures(records, _of_split(open_source(folder), name))
    _add_saved_sizes(records, file.folder or ".")
    if split.without_image:
        missing, shown = plural(len(split.without_image), "missing image"), listing(split.without_image, 3)
        records.warnings.append(f"Left out the labels of {missing}, as Ultralytics does: {shown}.")
    return with_labels(records, lines.numbers, description.pose_format, request)


def _by_key(examples: Sequence[Example]) -> dict[str, Example]:
    """An image that is there twice, as a.jpg and a.png or in two lists, counts once."""
    paths = [example.path if example.path.endswith(".txt") else f"{example.path}.txt" for example in examples]
    return dict(zip(image_keys([File(os.path.abspath(path)) for path in paths]), examples, strict=True))


def _with_folders(images: Keys, truth: GroundTruth) -> Keys:
    """Ultralytics' validator writes the rows of day/a.png to day_a.txt."""
    known = truth.images.ids if truth.image_naming == "name" else truth.images.file_names
    names = [name for name in known if isinstance(name, str)]
    if not any("/" in name or "\\" in name for name in names):
        return images
    paths = [path_parts(name) for name in names]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    flattened = ["_".join(path[shared:]) for path in paths]
    counts = Counter(flattened)
    nested = {
        flat: name
        for flat, name, path in zip(flattened, names, paths, strict=True)
        if counts[flat] == 1 and flat != path[-1]
    }
    return Keys([nested.get(key, key) for key in images.values], images.codes)


def _pictures(request: Request) -> list[File]:
    folder = request.choices.option("images") or images_folder(request.source.name)
    return _of_split(open_source(folder) if folder else request.source, request.choices.taken.get("split"))


def _of_split(source: Source, split: str | None) -> list[File]:
    of_folder = {folder: split_of(folder, source) for folder in {file.folder for file in source.files}}
    kept = {folder for folder, own in of_folder.items() if not (split and own) or same_split(own, split)}
    return [file for file in source.files if file.folder in kept]


def _add_pictures(records: Records, files: Sequence[File]) -> None:
    """They give the sizes. One without a label file is a background image."""
    known, images = sizes.measure_pictures(sizes.pictures_in(files)), records.images or Images.of([])
    unlabelled = [key for key, row in zip(known.ids, images_by_id(known.ids, images), strict=True) if row == MISSING]
    records.images = sizes.with_sizes(images.extended(unlabelled), known)


def _add_saved_sizes(records: Records, *folders: str) -> None:
    """Those that `detval convert` leaves beside its labels."""
    path = next(filter(os.path.isfile, (os.path.join(folder, sizes.SIZES_FILE) for folder in folders)), None)
    if path and records.images:
        records.images = sizes.with_sizes(records.images, sizes.read_image_sizes(path))
