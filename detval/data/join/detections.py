"""From a reader's records to validated detections on a ground truth's images, classes and scale."""

import numpy as np

from detval.data.boxes import split_box_format
from detval.data.catalog import Classes
from detval.data.dataset import Detections, GroundTruth
from detval.data.join.classes import ClassJoin
from detval.data.join.images import join_images
from detval.data.join.lookup import images_by_id
from detval.data.records import Records
from detval.data.shapes import Shapes
from detval.data.validation import first, valid_scores, valid_shapes
from detval.errors import InputError, plural, quote
from detval.io.values import LARGEST_FRACTION
from detval.runtime.arrays import Floats, Indices
from detval.runtime.interface import advice

MASKS_WITH_BOXES = (
    "The mask results also carry a bbox. Their size ranges come from the masks, as detectron2 and mmdetection "
    "report them; pycocotools would use the boxes, and give other APs, APm and APl."
)


def sizes_advice() -> str:
    return advice("give the images' folder with {images}", "give their sizes with {image_sizes}")


def join_detections(
    records: Records, truth: GroundTruth, names: Classes | None = None, option: str = "names"
) -> Detections:
    """Under the options of `records.choices`. `names` are those of the `option` that names class numbers."""
    score, shapes = valid_scores(records), valid_shapes(records)
    image = join_images(records, truth)
    classes = ClassJoin(records, truth, names, option)
    label, warnings = classes.label, [*records.warnings, *classes.warnings]
    if len(image) and image.min() < 0:
        unknown = image < 0
        warnings.append(
            f"Dropped {plural(int(unknown.sum()), 'detection')} on images with no box or label, as the Open Images "
            f"protocol does; the first is {records.origin.at(int(unknown.argmax()))}."
        )
        image, label = np.maximum(image, 0), np.where(unknown, np.int32(-1), label)
    if split_box_format(records.box_format)[1] != truth.normalised and len(records):
        shapes = _rescaled(shapes, records, truth, image)
    return Detections(
        truth.images,
        classes.classes,
        image,
        label,
        score,
        shapes,
        records.origin,
        image_sizes=_stated_sizes(records, truth, image),
        guessed_classes=classes.guessed,
        iou_type=records.iou_type,
        warnings=tuple(warnings),
        choices=records.choices,
    )


def _rescaled(shapes: Shapes, records: Records, truth: GroundTruth, image: Indices) -> Shapes:
    """One side is in pixels and the other in fractions of the image."""
    sizes = np.where(np.isnan(truth.images.sizes[image]), _own_sizes(records), truth.images.sizes[image])
    if (row := first(np.isnan(sizes[:, 0]))) is None:
        return shapes.scaled(1 / sizes if truth.normalised else sizes)
    if truth.normalised and shapes.boxes is not None and np.abs(shapes.boxes).max() <= LARGEST_FRACTION:
        return shapes  # Fractions too, in a format that usually holds pixels.
    sides = ["pixels", "fractions of the image"][:: 1 if truth.normalised else -1]
    raise InputError(
        f"{records.origin.at(row)}: the detections are in {sides[0]} and the ground truth in {sides[1]}, but the size "
        f"of the image {quote(truth.images.ids[image[row]])} is unknown{sizes_advice()}"
    )


def _stated_sizes(records: Records, truth: GroundTruth, image: Indices) -> Floats | None:
    """The images' sizes according to the detections, if that adds to what the ground truth says."""
    if records.images is None or np.isnan(records.images.sizes).all() or not np.isnan(truth.images.sizes).any():
        return None
    sizes = np.full_like(truth.images.sizes, np.nan)
    sizes[image] = _own_sizes(records)
    return sizes


def _own_sizes(records: Records) -> Floats | float:
    if records.images is None:
        return np.nan
    return records.images.sizes_at(images_by_id(records.image.values, records.images))[records.image.codes]
