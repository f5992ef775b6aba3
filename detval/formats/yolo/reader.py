"""A text file for each image, with the class names and the images that lie around it."""

import os
from collections.abc import Sequence

import numpy as np

from detval.data.catalog import Images
from detval.data.join.lookup import MISSING, images_by_id
from detval.data.records import Records
from detval.formats.base import Claim, Request, Rows, each, mostly, together
from detval.formats.shared import sizes
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.layout import images_folder, split_of
from detval.formats.shared.line_boxes import class_number, in_the_image, normalised_orders, read_image_files, table_of
from detval.formats.shared.names import description_of
from detval.formats.yolo import data_yaml
from detval.formats.yolo.rows import add_shapes
from detval.io.files import File, open_source
from detval.io.kinds import SUFFIXES
from detval.io.lines import trailing_numbers
from detval.io.readings import Basis
from detval.io.values import LARGEST_FRACTION


def probe(request: Request) -> list[Claim]:
    if not request.source.is_folder and request.files("yaml"):
        return [] if request.is_detections else each(request.files("yaml"))
    files, rows = request.text_files(_are_predictions if request.is_detections else _are_labels)
    basis = _basis_of_predictions(rows, request) if request.is_detections else _basis_of_labels(rows, request)
    if not rows and request.source.is_folder and len(files) == 1 and files[0].head(512).strip():
        return []  # A note.
    return [] if basis is None else together(files, basis)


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
    source, pictures = request.source, None
    description = files[0] if files[0].suffix in SUFFIXES["yaml"] else None
    if description:
        files, pictures = data_yaml.files_of_split(description, request)
    records, lines = read_image_files(files, request, numbers_are="index")
    if request.truth is not None:
        points = request.truth.shapes.keypoints
        stated = 0 if points is None else int(points.lengths.max(initial=0)) // 3
    else:
        description = description or description_of(source)
        stated = data_yaml.keypoint_count(description) if description else 0
    add_shapes(records, lines, stated, request)
    records.box_format = fixed_layout(request, "cxcywhn")
    request.choices.state("box_format", records.box_format, box_format="cxcywh")
    if not request.is_detections:
        _add_pictures(records, _pictures(request) if pictures is None or request.choices.option("images") else pictures)
        _add_saved_sizes(records, source.name, os.path.dirname(os.path.abspath(source.name)))
    return records


def _pictures(request: Request) -> list[File]:
    source, split = request.source, request.choices.taken.get("split")
    if folder := request.choices.option("images") or images_folder(source.name):
        source = open_source(folder)
    return [file for file in source.files if split is None or split_of(file.folder, source) in (split, None)]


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
