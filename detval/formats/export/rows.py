"""The rows that a writer is given, whether they are objects or detections."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detval.data.catalog import Classes
from detval.data.dataset import CheckedCells, Detections, GroundTruth
from detval.data.join.detections import sizes_advice
from detval.data.join.lookup import classes_by_name
from detval.data.masks import ABSENT, POLYGONS
from detval.data.validation import first
from detval.errors import InputError, listing, quote
from detval.formats.export.names import file_names, stems
from detval.geometry.base import Extents
from detval.geometry.boxes import box_extents
from detval.geometry.iou_types import IOU_TYPES, IouType
from detval.runtime.arrays import Bools, Bytes, Floats
from detval.runtime.interface import option_name


@dataclass(frozen=True, eq=False)
class Export:
    truth: GroundTruth
    side: GroundTruth | Detections  # The rows to write.
    images: list[int]  # The positions of the images to write, in the source's order.
    outside: int  # The rows that were left out, for their images are not in the image set.
    iou_type: str
    set_name: str | None
    threads: int

    @staticmethod
    def of(
        truth: GroundTruth, detections: Detections | None, iou_type: str, set_name: str | None, threads: int
    ) -> "Export":
        side = truth if detections is None else detections
        is_inside = np.ones(len(side), np.bool_) if truth.selected is None else truth.selected[side.image]
        if not (is_kept := is_inside & (side.label >= 0)).all():
            side = side.take(np.flatnonzero(is_kept))
        images = range(len(truth.images)) if truth.listed is None else dict.fromkeys(truth.listed.tolist())
        return Export(truth, side, list(images), int((~is_inside).sum()), iou_type, set_name, threads)

    @property
    def needs(self) -> IouType:
        return IOU_TYPES[self.iou_type]

    @property
    def noun(self) -> str:
        return "object" if isinstance(self.side, GroundTruth) else "detection"

    @cached_property
    def file_names(self) -> list[str]:
        """Of all the ground truth's images."""
        return file_names(self.truth)

    @cached_property
    def stems(self) -> dict[int, str]:
        """For each image to write, the name of its label file."""
        return dict(zip(self.images, stems([self.file_names[image] for image in self.images]), strict=True))

    @cached_property
    def extents(self) -> Extents:
        return box_extents(self.side, self.threads)

    @property
    def flags(self) -> Bytes:
        return self.side.flags if isinstance(self.side, GroundTruth) else np.zeros(len(self.side), np.uint8)

    @property
    def is_numbered(self) -> Bools:
        """The rows of the ground truth's classes. Any other class has a name, but no number."""
        return self.side.label < len(self.truth.classes)

    def has(self, form: str) -> Bools:
        """The rows that have `masks`, `keypoints` or `quads`."""
        shapes = self.side.shapes
        if form == "masks" and (masks := shapes.masks) is not None:
            return (masks.kind != ABSENT) & ((masks.kind != POLYGONS) | (np.diff(masks.parts) > 0))
        if form == "keypoints" and shapes.keypoints is not None:
            return shapes.keypoints.lengths > 0
        if form == "quads" and shapes.quads is not None:
            return ~np.isnan(shapes.quads[:, 0])
        return np.zeros(len(self.side), np.bool_)

    def sizes(self, reason: str) -> Floats:
        """The width and height of each row's image."""
        sizes = self.truth.images.sizes[self.side.image]
        if (row := first(np.isnan(sizes[:, 0]))) is not None:
            name = quote(self.file_names[self.side.image[row]])
            raise InputError(
                f"{self.truth.origin.source}: {reason}, but the size of the image {name} is unknown{sizes_advice()}"
            )
        return sizes

    def in_pixels(self) -> "Export":
        if not self.truth.normalised:
            return self
        shapes = self.side.shapes.scaled(self.sizes("its coordinates are fractions and the output's are pixels"))
        return replace(self, side=replace(self.side, shapes=shapes))


def in_class_order(
    truth: GroundTruth, detections: Detections | None, order: Classes
) -> tuple[GroundTruth, Detections | None]:
    """Both with the classes of `order`, and its numbers. Classes that only detections have may be missing from it."""
    known = truth.classes if detections is None else detections.classes
    found = np.array(classes_by_name(known.names, order), np.int32)
    if missing := [known.names[label] for label in np.unique(truth.label) if found[label] < 0]:
        raise InputError(
            f"{option_name('class_order')}: found {listing(order.names)}, expected also {listing(missing)}, once each"
        )
    if len(shared := np.flatnonzero(np.bincount(found[found >= 0]) > 1)):
        both = listing(known.names[label] for label in np.flatnonzero(found == shared[0]))
        raise InputError(
            f"{option_name('class_order')}: found {quote(order.names[shared[0]])} for {both}, expected a name for each"
        )
    others = np.flatnonzero(found < 0)
    found[others] = len(order) + np.arange(len(others))
    if known.frequencies:
        frequency_of = dict(zip(found.tolist(), known.frequencies, strict=True))
        order = replace(order, frequencies=[frequency_of.get(label) for label in range(len(order))])
    checked = truth.checked
    if checked is not None:
        rows = found[checked.label] < len(order)
        checked = CheckedCells(checked.image[rows], found[checked.label][rows], checked.partial[rows])
    truth = replace(truth, classes=order, label=found[truth.label], class_naming="index", checked=checked)
    if detections is None:
        return truth, None
    names = [known.names[label] for label in others]
    label = np.append(found, np.int32(-1))[detections.label]  # A dropped detection's -1 stays.
    return truth, replace(detections, classes=order.extended(names, names), label=label)
