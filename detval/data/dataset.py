"""Validated ground truth and detections, which refer to images and classes by position."""

import enum
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from detval.data.catalog import Classes, Images, Limbs, Naming, PoseFormat
from detval.data.shapes import Shapes
from detval.geometry.iou_types import IOU_TYPES
from detval.io.keys import Key
from detval.io.origin import Origin
from detval.io.readings import Choices
from detval.runtime.arrays import Array, Bools, Bytes, Floats, Indices

if TYPE_CHECKING:
    import hashlib


class Flag(enum.IntEnum):
    """The bits of `GroundTruth.flags`. What each means for scoring is up to the protocol."""

    CROWD = 1  # COCO's iscrowd, and Open Images' IsGroupOf
    DIFFICULT = 2
    IGNORE = 4
    NO_KEYPOINTS = 8
    REPEATED = 16  # A YOLO label row that equals an earlier one of its file.


class CheckedCells(NamedTuple):
    """Pairs of image and class that annotators looked at, in a data set where they did not look at all."""

    image: Indices
    label: Indices
    partial: Bools  # Not every object was drawn. Otherwise: the class is known to be present or absent.


class ClassMap(NamedTuple):
    """How a ground truth's classes were renamed and merged."""

    renames: dict[str, str]
    before: Classes
    positions: list[int]  # For each class before: the class that it is now.


@dataclass(frozen=True, eq=False, repr=False)
class GroundTruth:
    """A data set's objects, one a row. Images and classes are in rising order of id."""

    images: Images
    classes: Classes
    image: Indices
    label: Indices
    shapes: Shapes
    area: Floats | None  # As the source states it, or NaN.
    flags: Bytes
    origin: Origin
    image_naming: Naming = "id"
    class_naming: Naming = "id"
    lists_classes: bool = True  # False: classes without objects may exist that the source cannot name.
    lists_images: bool = True  # False: likewise images.
    normalised: bool = False  # Coordinates are fractions of images whose sizes are unknown.
    protocol: str = "coco"  # The one that its format selects.
    listed: Indices | None = None  # Images in the order of the source or image set, where that differs.
    listed_classes: tuple[int, ...] = ()  # Likewise the classes.
    first_pixel: int = 0  # For this and the next two, see Records.
    is_classless: bool = False
    has_root_class: bool = False
    class_map: ClassMap | None = None
    has_measured_sizes: bool = False  # Some sizes are not stated, but those of the pictures as they are shown.
    selected: Bools | None = None  # The images to score, if not all.
    checked: CheckedCells | None = None
    about: dict[str, object] = field(default_factory=dict)  # COCO's info and licenses, which credit the data.
    skeletons: dict[Key, Limbs] = field(default_factory=dict)  # By class id.
    pose_format: PoseFormat | None = None
    corrupt_images: Mapping[Key, str] = field(default_factory=dict)  # Why Ultralytics' loader would skip each.
    other_splits: tuple[str, ...] = ()  # See Records.
    warnings: tuple[str, ...] = ()
    choices: Choices = field(default_factory=lambda: Choices(""))  # What was read, and how.

    def __len__(self) -> int:
        return len(self.image)

    def __repr__(self) -> str:
        return f"<GroundTruth: {len(self.images)} images, {len(self.classes)} classes, {len(self)} objects>"

    @property
    def numbered_classes(self) -> Classes:
        """The classes as the source numbers them, which `listed_classes` and detections' numbers refer to."""
        return self.classes if self.class_map is None else self.class_map.before

    @property
    def stated_or_seen_pose_format(self) -> PoseFormat | None:
        """Where the rows hold another number of keypoints than the source says, the rows are right."""
        points = self.shapes.keypoint_count()
        is_as_stated = not points or (self.pose_format is not None and self.pose_format.points == points)
        return self.pose_format if is_as_stated else PoseFormat(points)

    def take(self, rows: Array) -> "GroundTruth":
        """Some of the objects, given in rising order, with all images and classes."""
        return replace(
            self,
            image=self.image[rows],
            label=self.label[rows],
            shapes=self.shapes.take(rows),
            area=None if self.area is None else self.area[rows],
            flags=self.flags[rows],
            origin=self.origin.take(rows),
        )

    def fingerprint(self, iou_type: str = "bbox") -> str:
        """A SHA-256 of all that can affect a score under `iou_type`, whatever the file's name and spelling."""
        import hashlib

        if iou_type not in self._fingerprints:
            shapes, needs = self.shapes, IOU_TYPES[iou_type]
            lists = [self.images.ids, self.classes.ids, self.classes.names, list(self.classes.frequencies)]
            digest = hashlib.sha256(json.dumps([*lists, shapes.corners, self.normalised]).encode())
            # What was loaded for other runs must not count.
            flags = self.flags if needs.has_keypoints else self.flags & ~np.uint8(Flag.NO_KEYPOINTS)
            flags = flags & ~np.uint8(Flag.REPEATED)  # It follows from the rest.
            _digest(digest, (self.image, self.label, flags, self.area, self.checked, shapes.boxes))
            is_boxed = shapes.boxes is not None and not np.isnan(shapes.boxes).any()
            if needs.has_keypoints or not is_boxed:
                _digest(digest, shapes.keypoints)
            if "masks" in needs.forms or not is_boxed:
                _digest(digest, (shapes.masks, self.images.sizes, None if needs.is_raster else shapes.quads))
            self._fingerprints[iou_type] = digest.hexdigest()
        return self._fingerprints[iou_type]

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        return {}


def _digest(digest: "hashlib._Hash", value: object) -> None:
    if isinstance(value, tuple):
        for member in value:
            _digest(digest, member)
    elif isinstance(value, np.ndarray):
        digest.update(str(value.shape).encode())
        digest.update(np.ascontiguousarray(value, value.dtype.newbyteorder("<")).data)
    else:
        digest.update(b"-")


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """A detector's output, one detection a row in the source's order, joined to one ground truth."""

    images: Images  # The ground truth's.
    classes: Classes  # The ground truth's, then any that only the detections name.
    image: Indices
    label: Indices  # -1: dropped, for its class or image is unknown.
    score: Floats
    shapes: Shapes
    origin: Origin
    area: Floats | None = None  # Replaces the shapes' areas in area ranges.
    image_sizes: Floats | None = None  # For each image, as the detections' source states them, or NaN.
    guessed_classes: bool = False  # Class numbers were joined by the one reading that fitted.
    iou_type: str | None = None  # See Records.
    warnings: tuple[str, ...] = ()
    choices: Choices = field(default_factory=lambda: Choices(""))  # What was read, and how.

    def __len__(self) -> int:
        return len(self.image)

    def __repr__(self) -> str:
        return f"<Detections: {len(self)} from {self.origin.source}>"

    def take(self, rows: Array) -> "Detections":
        """Some of the detections, given in rising order."""
        return replace(
            self,
            image=self.image[rows],
            label=self.label[rows],
            score=self.score[rows],
            area=None if self.area is None else self.area[rows],
            shapes=self.shapes.take(rows),
            origin=self.origin.take(rows),
        )
