"""Warnings about input that is legal, and scored as written, but probably not what was meant."""

from collections.abc import Iterator

import numpy as np

from detval.data.boxes import as_corners
from detval.data.dataset import Detections, GroundTruth
from detval.data.masks import POLYGONS
from detval.engine.outcomes import OVER_CAP
from detval.engine.scorecard import Scorecard
from detval.errors import plural, quote
from detval.geometry.iou_types import IouType
from detval.io.values import LARGEST_FRACTION
from detval.runtime.arrays import Array, Bools
from detval.runtime.interface import advice

_SAMPLE = 256  # Boxes looked at before all are.
_LOW_AP = 0.25
_EVERY_SO_MANY = 16
_ENOUGH = 20  # Of fewer boxes or images, a share says nothing.


def input_warnings(card: Scorecard) -> Iterator[str]:
    truth, detections = card.inputs.truth, card.inputs.detections
    of_boxes = [*_corners_as_sizes(detections, "detection", truth), *_corners_as_sizes(truth, "object", truth)]
    if not truth.normalised:
        of_boxes += _normalised(
            detections,
            truth,
            "detection",
            advice("if so, use {detection_box_format=xywhn}", "{detection_box_format=cxcywhn}"),
        )
        of_boxes += _normalised(truth, detections, "object", "")
    if not of_boxes and _is_poor(card):
        of_boxes += [
            *_tiny_shapes(detections, truth, "detection", card),
            *_tiny_shapes(truth, detections, "object", card),
        ]
        of_boxes += [*_out_of_frame(detections, "detection", truth), *_out_of_frame(truth, "object", truth)]
    yield from of_boxes
    if card.protocol.needs.forms[:1] == ("quads",):
        yield from (*_upright(truth, "object"), *_upright(detections, "detection"))
    yield from _misnumbered_classes(card)
    yield from _images_left_out(card)


def _is_poor(card: Scorecard) -> bool:
    """Whether AP at the loosest threshold is low enough for a misreading to be its cause."""
    loosest = card.ap[:, 0][~np.isnan(card.ap[:, 0])]
    return len(loosest) > 0 and bool(loosest.mean() < _LOW_AP)


def _sample_of(boxes: Array) -> slice:
    return slice(None, None, len(boxes) // _SAMPLE + 1)


def _out_of_frame(side: GroundTruth | Detections, noun: str, truth: GroundTruth) -> Iterator[str]:
    """Centres read as corners, swapped axes and the coordinates of a resized image all leave the image."""
    if (boxes := side.shapes.boxes) is None or len(boxes) < _ENOUGH:
        return

    def outside(rows: slice) -> Bools:
        corners = as_corners(boxes[rows], side.shapes.corners)
        fractions = corners if truth.normalised else corners / np.tile(truth.images.sizes[side.image[rows]], 2)
        return np.abs(fractions - 0.5).max(axis=1) > 0.6

    if outside(_sample_of(boxes)).mean() >= 0.15:
        is_outside = outside(slice(None))
        yield (
            f"Found {is_outside.sum():,} of the {plural(len(boxes), noun)} far outside their images, such as "
            f"{side.origin.at(int(is_outside.argmax()))}. The boxes may be in another format, or on resized images; "
            "detval explain tries other readings."
        )


def _corners_as_sizes(side: GroundTruth | Detections, noun: str, truth: GroundTruth) -> Iterator[str]:
    """Read as xywh, corners give every box a size above its position, and push many boxes out of the image."""
    boxes = side.shapes.boxes
    if boxes is None or side.shapes.corners or not len(boxes):
        return
    for part in (boxes[_sample_of(boxes)], boxes):
        if not (part[:, 2:] >= part[:, :2]).all():
            return
    outside = (boxes[:, :2] + boxes[:, 2:] > 1.05 * truth.images.sizes[side.image]).any(axis=1)
    is_off_centre = (boxes[:, :2] > boxes[:, 2:] / 2).any(axis=1)
    if outside.mean() >= 0.1 or (len(boxes) >= _ENOUGH and is_off_centre.mean() >= 0.3):
        row = int((outside if outside.any() else is_off_centre).argmax())
        remedy = advice("If so, use {detection_box_format=xyxy}.", lead=" ") if noun == "detection" else ""
        yield (
            f"The boxes of all {plural(len(boxes), noun)} look like xyxy, but were read as x, y, width and height: "
            f"{side.origin.at(row)} has {quote(boxes[row])}.{remedy}"
        )


def _normalised(
    side: GroundTruth | Detections, other: GroundTruth | Detections, noun: str, remedy: str
) -> Iterator[str]:
    boxes, others = side.shapes.boxes, other.shapes.boxes
    if boxes is None or others is None or not len(boxes) or not len(others):
        return
    is_small = np.abs(boxes[_sample_of(boxes)]).max() <= LARGEST_FRACTION
    if is_small and np.abs(boxes).max() <= LARGEST_FRACTION < np.abs(others).max():
        yield (
            f"The boxes of all {plural(len(boxes), noun)} look normalised, but were read as pixels: "
            f"{side.origin.at(0)} has {quote(boxes[0])}{remedy}."
        )


def _tiny_shapes(
    side: GroundTruth | Detections, other: GroundTruth | Detections, noun: str, card: Scorecard
) -> Iterator[str]:
    """Normalised polygons and keypoints. The rows of a binary mask in nested lists pass for such polygons too."""
    needs = card.protocol.needs
    if not card.inputs.truth.normalised and 0 < _reach(side, needs) <= LARGEST_FRACTION < (
        _reach(other, needs) or np.inf
    ):
        cause = "" if needs.has_keypoints else " A binary mask must be an array, not nested lists."
        yield (
            f"The points of all {plural(len(side), noun)}, such as {side.origin.at(0)}, look normalised, but were "
            f"read as pixels.{cause}"
        )


def _reach(side: GroundTruth | Detections, needs: IouType) -> float:
    """The largest coordinate of the keypoints or polygons that are scored, or 0 if there are none."""
    masks, keypoints = side.shapes.masks, side.shapes.keypoints
    if needs.has_keypoints and keypoints is not None:
        return float(np.abs(keypoints.values.reshape(-1, 3)[:, :2]).max(initial=0))
    if "masks" in needs.forms and masks is not None and (masks.kind == POLYGONS).all():
        return float(np.abs(masks.numbers.values).max(initial=0))
    return 0.0


def _upright(side: GroundTruth | Detections, noun: str) -> Iterator[str]:
    shapes = side.shapes
    if len(side) and shapes.quads is None and (shapes.masks is None or not shapes.masks.numbers.values.size):
        yield (
            f"Found no corners or angle for any of the {plural(len(side), noun)}, such as {side.origin.at(0)}. "
            "They are scored as upright boxes."
        )


def _misnumbered_classes(card: Scorecard) -> Iterator[str]:
    """Where the numbering was a guess, the rule refuses it instead."""
    if not _is_poor(card):
        return
    from detval.analysis.renumbering import find_renumbering

    if found := find_renumbering(card):
        verdict = "shifted by one" if found.is_shift else "numbered differently"
        yield f"The classes look {verdict}: {found.evidence}{advice(found.remedy, lead='. If so, ')}."


def _images_left_out(card: Scorecard) -> Iterator[str]:
    """A good detector that is silent on many images with objects was probably not run on them."""
    outcomes = card.outcomes
    if not len(outcomes.score) or outcomes.image_count < _ENOUGH or not (card.tally.recall[0, 0, :, 0] < 0.7).any():
        return
    has_objects, has_detections = np.zeros((2, outcomes.image_count), np.bool_)
    has_detections[outcomes.image[::_EVERY_SO_MANY]] = True
    if np.count_nonzero(~has_detections) < 10:  # A sample mostly settles it.
        return
    has_objects[outcomes.object_image[outcomes.counted_objects()]] = True
    has_detections[outcomes.image] = True
    silent = has_objects & ~has_detections
    if silent.sum() >= max(10, 0.4 * has_objects.sum()):
        yield (
            f"{silent.sum():,} of the {plural(int(has_objects.sum()), 'image')} with objects have no detection, "
            f"such as {quote(card.scope.images.ids[silent.argmax()])}. The detector may have run on a subset"
            f"{advice('name it with {image_set}')}."
        )


def duplicates(card: Scorecard) -> Iterator[str]:
    if len(repeats := card.outcomes.repeats):
        row = int(repeats.min())
        image = f"one in the image {quote(card.scope.images.ids[card.outcomes.image[row]])}"
        yield (
            f"Found {plural(len(repeats), 'duplicate detection')} with the image, class, score and box of an earlier "
            f"one, such as {card.inputs.detections.origin.at(row) if card.has_inputs else image}. A padded "
            "distributed sampler does this. They are scored as written, mostly as false positives."
        )


def cut_by_cap(card: Scorecard) -> Iterator[str]:
    """Detectors emit a long tail that no cap need keep. It matters if most is cut, or the objects need the room."""
    outcomes, caps = card.outcomes, card.protocol.max_detections
    is_cut = outcomes.tier == OVER_CAP
    if not (cut := int(np.count_nonzero(is_cut))):
        return
    row = int(is_cut.argmax())
    if 3 * cut < len(is_cut):
        rows = np.flatnonzero(is_cut)
        is_crowded = _is_crowded(card, rows)
        if 100 * is_crowded.sum() < len(is_cut):
            return
        row = int(rows[is_crowded.argmax()])
    yield (
        f"The cap of {caps[-1]:,} cut {cut:,} of the {plural(len(is_cut), 'detection')}, some in the image "
        f"{quote(card.scope.images.ids[outcomes.image[row]])}. "
        f"The protocol asks for this{advice('{max_detections} raises it')}."
    )


def _is_crowded(card: Scorecard, rows: Array) -> Bools:
    """For each of these detections, whether the objects under the same cap would fill more than half of it."""
    outcomes, protocol = card.outcomes, card.protocol
    counted = outcomes.counted_objects()
    caps_per_image = outcomes.class_count if protocol.cap_scope == "cell" else 1

    def cap_of(image: Array, label: Array) -> Array:
        return image.astype(np.int64) * caps_per_image + label % caps_per_image

    caps, sizes = np.unique(cap_of(outcomes.object_image[counted], outcomes.object_label[counted]), return_counts=True)
    return np.isin(cap_of(outcomes.image[rows], outcomes.label[rows]), caps[2 * sizes > protocol.max_detections[-1]])
