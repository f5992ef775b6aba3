"""The participants' kit: the rules, the images and the classes. Submissions are checked against nothing else."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from detval.api import reading_under
from detval.data.catalog import Classes, Images
from detval.data.dataset import GroundTruth
from detval.data.shapes import Shapes
from detval.engine.protocol import Protocol
from detval.errors import InputError, quote
from detval.formats.base import ReadingOptions
from detval.io.documents import expecting, load_json, plain
from detval.io.files import open_file
from detval.io.origin import Origin
from detval.options import JoinOptions
from detval.runtime.output import PathLike
from detval.stored.versions import up_to_date, versions

KIT_FILE = "kit/kit.json"
# The options of `evaluate` by which an organiser fixes how every submission is read.
READING_OPTIONS = ("angle_format", *JoinOptions.__annotations__)


@dataclass(frozen=True)
class Limits:
    """The most that one submission may hold."""

    bytes: int = 500_000_000  # As it is handed in.
    unpacked_bytes: int = 1_000_000_000
    files: int = 5_000
    detections: int = 10_000_000

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, Integral) or value < 1:
                raise InputError(f"limit_{name}: found {quote(value)}, expected a whole number of 1 or more")


@dataclass(frozen=True, eq=False)
class Kit:
    """All that participants may know of a challenge."""

    name: str
    protocol: Protocol
    limits: Limits
    reading: ReadingOptions
    blank: GroundTruth  # The images and classes, without any object.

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
            images, classes, layout = document["images"], document["categories"], document["layout"]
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
            return Kit(document["name"], protocol, Limits(**document["limits"]), reading, blank)


def kit_document(name: str, truth: GroundTruth, protocol: Protocol, reading: ReadingOptions, limits: Limits) -> Any:
    """Each field is named here, so that nothing else that a source says of its images or classes can get through."""
    options = {option: reading.get(option) for option in READING_OPTIONS}
    if truth.class_naming == "index" and reading.get("class_offset") is None:
        options["class_offset"] = 0  # Participants have no option with which to settle a guess.
    document = {
        "name": name,
        "protocol": protocol.name,
        "iou_type": protocol.iou_type,
        "limits": asdict(limits),
        "settings": protocol.to_dict(),
        "reading": options,
        "layout": {key: getattr(truth, key) for key in ("image_naming", "class_naming", "normalised", "protocol")},
        "categories": [{"id": k, "name": n} for k, n in zip(truth.classes.ids, truth.classes.names, strict=True)],
        "images": _public_images(truth.images),
    }
    return plain(versions() | document)


def _public_images(images: Images) -> list[Mapping[str, Any]]:
    """In order of id. Some formats give a size or file name only for images with objects: all have one, or none."""
    columns: dict[str, list[Any]] = {"id": images.ids}
    if all(images.file_names):
        # A folder may be named after a class or a source.
        names = [str(name).replace("\\", "/").rpartition("/")[2] for name in images.file_names]
        columns["file_name"] = names if len(set(names)) == len(set(images.file_names)) else images.file_names
    if not np.isnan(images.sizes).any():
        for side, lengths in zip(("width", "height"), images.sizes.T.tolist(), strict=True):
            columns[side] = [int(length) if length.is_integer() else length for length in lengths]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
