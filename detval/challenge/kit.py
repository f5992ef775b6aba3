"""The participants' kit: the rules, the images and the classes. Submissions are checked against nothing else."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from detval.api import reading_under
from detval.data.catalog import Classes, Images
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import classes_by_name
from detval.data.records import Records
from detval.data.shapes import Shapes
from detval.engine.protocol import Protocol
from detval.engine.summary import headline_of
from detval.errors import InputError, quote
from detval.formats.base import ReadingOptions
from detval.io.documents import expecting, load_json, plain
from detval.io.files import open_file
from detval.io.keys import as_number, key_order
from detval.io.origin import Origin
from detval.options import LIMITS, JoinOptions
from detval.runtime.arrays import Bools
from detval.runtime.interface import option_name
from detval.runtime.output import PathLike
from detval.runtime.threads import thread_count
from detval.stored.versions import up_to_date, versions

KIT_FILE = "kit/kit.json"
# The options of `evaluate` by which an organiser fixes how every submission is read.
READING_OPTIONS = ("angle_format", *JoinOptions.__annotations__)


@dataclass(frozen=True)
class Limits:
    """The most that one submission may hold."""

    bytes: int = LIMITS["bytes"]  # As it is handed in.
    unpacked_bytes: int = LIMITS["unpacked_bytes"]
    files: int = LIMITS["files"]
    detections: int = LIMITS["detections"]

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, Integral) or value < 1:
                option = option_name(f"limit_{name}")
                raise InputError(f"{option}: found {quote(value)}, expected a whole number of 1 or more")


@dataclass(frozen=True, eq=False)
class Kit:
    """All that participants may know of a challenge."""

    name: str
    protocol: Protocol
    metric: str  # The one that ranks.
    limits: Limits
    reading: ReadingOptions
    blank: GroundTruth  # The images and classes, without any object.
    is_withdrawn: Bools  # For each image: an earlier kit listed it, so detections on it are accepted but not scored.

    @staticmethod
    def open(path: PathLike) -> "Kit":
        """From kit.json, its folder, or the challenge's folder."""
        places = (Path(path), Path(path, "kit.json"), Path(path, KIT_FILE))
        if (found := next(filter(os.path.isfile, places), None)) is None:
            raise InputError(f"{path}: found no kit.json, expected a challenge's kit")
        return Kit.from_dict(load_json(open_file(found)), str(found))

    @staticmethod
    def from_dict(document: Any, source: str) -> "Kit":
        document = up_to_date(document, "kit", source)
        with expecting(source, "a challenge's kit"):
            listed, classes, layout = document["images"], document["categories"], document["layout"]
            images = [*listed, *document.get("withdrawn_images", ())]
            order = key_order([image["id"] for image in images])
            images = [images[row] for row in order]
            sizes = [(image.get("width"), image.get("height")) for image in images]
            no_rows = np.empty(0, np.int32)
            blank = GroundTruth(
                Images.of([image["id"] for image in images], sizes, [image.get("file_name") for image in images]),
                Classes([entry["id"] for entry in classes], [entry["name"] for entry in classes]),
                image=no_rows,
                label=no_rows,
                shapes=Shapes(np.empty((0, 4))),
                area=None,
                flags=np.empty(0, np.uint8),
                origin=Origin("the challenge"),
                image_naming=layout["image_naming"],
                class_naming=layout["class_naming"],
                normalised=layout["normalised"],
                protocol=layout["protocol"],
            )
            protocol = Protocol.from_dict(document["settings"])
            reading = reading_under(protocol, {name: document["reading"].get(name) for name in READING_OPTIONS})
            metric, limits = document.get("metric") or headline_of(protocol), Limits(**document["limits"])
            return Kit(document["name"], protocol, metric, limits, reading, blank, np.array(order) >= len(listed))

    @property
    def images(self) -> Images:
        """Those that are scored."""
        return self.blank.images.take(np.flatnonzero(~self.is_withdrawn).tolist())

    def with_threads(self, threads: int | None) -> "Kit":
        return replace(self, reading={**self.reading, "threads": thread_count(threads)})

    @property
    def leaves_numbers_open(self) -> bool:
        """Whether no option of the organiser's says what class numbers stand for."""
        return self.reading["join_classes"] is None and self.reading["class_offset"] is None

    def for_records(self, records: Records) -> "Kit":
        """Participants have no option with which to say what bare class numbers are, so the kit's README does."""
        labels = records.label.values
        if not self.leaves_numbers_open or records.classes is not None or records.class_naming == "id":
            return self
        if None in map(as_number, labels):
            return self
        if records.class_naming == "index":  # As in YOLO's files.
            meaning = "index"
        elif min(classes_by_name(labels, self.blank.classes), default=0) >= 0:
            meaning = "name"
        else:
            meaning = "index" if self.blank.class_naming == "name" else "id"
        return replace(self, reading={**self.reading, "join_classes": meaning})


def kit_document(kit: Kit) -> dict[str, Any]:
    """Each field is named here, so that nothing else that a source says of its images or classes can get through."""
    truth, options = kit.blank, {option: kit.reading.get(option) for option in READING_OPTIONS}
    if truth.class_naming == "index" and options["class_offset"] is None:
        options["class_offset"] = 0  # Participants have no option with which to settle a guess.
    document = {
        "name": kit.name,
        "protocol": kit.protocol.name,
        "iou_type": kit.protocol.iou_type,
        "metric": kit.metric,
        "limits": asdict(kit.limits),
        "settings": kit.protocol.to_dict(),
        "reading": options,
        "layout": {key: getattr(truth, key) for key in ("image_naming", "class_naming", "normalised", "protocol")},
        "categories": [{"id": k, "name": n} for k, n in zip(truth.classes.ids, truth.classes.names, strict=True)],
        "images": public_images(kit.images),
    }
    if kit.is_withdrawn.any():
        document["withdrawn_images"] = public_images(truth.images.take(np.flatnonzero(kit.is_withdrawn).tolist()))
    return plain(versions() | document)


def public_file_names(images: Images) -> list[str] | None:
    """Without their folders where that keeps them apart, for a folder may be named after a class or a source."""
    if not all(images.file_names):
        return None
    whole = list(map(str, images.file_names))
    names = [name.replace("\\", "/").rpartition("/")[2] for name in whole]
    return names if len(set(names)) == len(set(whole)) else whole


def public_images(images: Images) -> list[Mapping[str, Any]]:
    """In order of id. Some formats give a size or file name only for images with objects: all have one, or none."""
    columns: dict[str, list[Any]] = {"id": images.ids}
    if names := public_file_names(images):
        columns["file_name"] = names
    if not np.isnan(images.sizes).any():
        for side, lengths in zip(("width", "height"), images.sizes.T.tolist(), strict=True):
            columns[side] = [int(length) if length.is_integer() else length for length in lengths]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
