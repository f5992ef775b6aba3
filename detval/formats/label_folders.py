"""Ground truth as a text file for each image, with the class names and images that lie around it."""

import os
from collections.abc import Sequence
from dataclasses import replace

from detval.data.catalog import Classes, Images
from detval.data.join.lookup import MISSING, images_by_id
from detval.data.records import Records
from detval.errors import InputError
from detval.formats import data_yaml, dota, keras, sizes, text
from detval.formats.layout import images_folder, require_one_split, split_of
from detval.formats.names import data_yaml_of, description_of, names_beside, read_names
from detval.formats.reading import Reading
from detval.formats.sniffing import box_files
from detval.io.files import File, Source, open_source


def read_described(description: File, reading: Reading) -> Records:
    """The validation split of a data.yaml."""
    labels, pictures = data_yaml.validation_files(description)
    reading = replace(reading, ground_truth_format="yolo")
    records, _ = text.read_labels(labels, description.name, reading, data_yaml.keypoint_count(description))
    has_names = data_yaml_of(Source(description.name, [description], False)) is not None  # It may give only `nc`.
    records.classes = read_names(description.name if has_names else reading.names)
    _add_pictures(records, open_source(reading.images).files if reading.images else pictures)
    _add_saved_sizes(records, os.path.dirname(description.name))
    return records


def read_folder(source: Source, reading: Reading) -> Records:
    scored = _validation_split(source) if data_yaml_of(source) else source  # As Ultralytics would.
    labels = box_files(scored)
    require_one_split(labels, source)
    if not labels:
        raise InputError(f"{source.name}: found no label files, expected one .txt file for each image")
    named = reading.ground_truth_format
    if named == "dota" or (not named and dota.is_dota(next((file for file in labels if file.size), labels[0]))):
        return dota.read_labels(labels, source.name)
    if not named and len(labels) == 1 and keras.is_keras(labels[0]):
        return replace(keras.read_keras(labels[0]), classes=_own_or_given_names(source, reading))
    description = description_of(source)
    keypoint_count = data_yaml.keypoint_count(description) if description else 0
    records, is_yolo = text.read_labels(labels, source.name, reading, keypoint_count)
    if records.class_naming == "index":
        records.classes = _own_or_given_names(source, reading)
    if is_yolo:
        folder = reading.images or images_folder(source.name)
        _add_pictures(records, open_source(folder).files if folder else scored.files)
        _add_saved_sizes(records, source.name, os.path.dirname(os.path.abspath(source.name)))
    return records


def _own_or_given_names(source: Source, reading: Reading) -> Classes | None:
    """Labels keep the names that they bring, for --names may be meant for the detections."""
    try:
        return names_beside(source) or read_names(reading.names)
    except InputError:  # Such as lists that disagree, which --names settles.
        if reading.names is None:
            raise
        return read_names(reading.names)


def _validation_split(source: Source) -> Source:
    """The whole source, if it has no such split."""
    split = replace(source, files=[file for file in source.files if (split_of(file, source) or "").startswith("val")])
    return split if box_files(split) else source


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
