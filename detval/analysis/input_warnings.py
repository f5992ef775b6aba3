"""Warnings about input that is legal, and scored as written, but probably not what was meant."""

from collections.abc import Iterator

import numpy as np

from detval.analysis.rematch import match_across_classes
from detval.data.boxes import as_corners
from detval.data.dataset import Detections, GroundTruth
from detval.data.masks import POLYGONS
from detval.engine.outcomes import OVER_CAP, Links
from detval.engine.scorecard import Scorecard
from detval.errors import InputError, plural, quote
from detval.runtime.arrays import Array, Bools

_SAMPLE = 256  # Boxes looked at before all are.
_LOW_AP = 0.25
_LARGEST_FRACTION = 1.5  # Normalised coordinates may lie a little outside the image.
_ENOUGH = 20  # Of fewer boxes or images, a share says nothing.
_SAMPLED_DETECTIONS = 20_000


def input_warnings(card: Scorecard) -> Iterator[str]:
    truth, detections = card.inputs.truth, card.inputs.detections
    of_boxes = [*_corners_as_sizes(detections, "detection", truth), *_corners_as_sizes(truth, "object", truth)]
    if not truth.normalised:
        of_boxes += _normalised(detections, truth, "detection", "; if so, use --detection-box-format xywhn or cxcywhn")
        of_boxes += _normalised(truth, detections, "object", "")
    if not of_boxes and _is_poor(card):
        of_boxes += [
            *_tiny_shapes(detections, truth, "detection", card),
            *_tiny_shapes(truth, detections, "object", card),
        ]
        of_boxes += [*_out_of_frame(detections, "detection", truth), *_out_of_frame(truth, "object", truth)]
    yield from of_boxes
    if card.protocol.iou_type == "obb":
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
        advice = " If so, use --detection-box-format xyxy." if noun == "detection" else ""
        yield (
            f"The boxes of all {plural(len(boxes), noun)} look like xyxy, but were read as x, y, width and height: "
            f"{side.origin.at(row)} has {quote(boxes[row])}.{advice}"
        )


def _normalised(
    side: GroundTruth | Detections, other: GroundTruth | Detections, noun: str, advice: str
) -> Iterator[str]:
    boxes, others = side.shapes.boxes, other.shapes.boxes
    if boxes is None or others is None or not len(boxes) or not len(others):
        return
    is_small = np.abs(boxes[_sample_of(boxes)]).max() <= _LARGEST_FRACTION
    if is_small and np.abs(boxes).max() <= _LARGEST_FRACTION < np.abs(others).max():
        yield (
            f"The boxes of all {plural(len(boxes), noun)} look normalised, but were read as pixels: "
            f"{side.origin.at(0)} has {quote(boxes[0])}{advice}."
        )


def _tiny_shapes(
    side: GroundTruth | Detections, other: GroundTruth | Detections, noun: str, card: Scorecard
) -> Iterator[str]:
    """Normalised polygons and keypoints. The rows of a binary mask in nested lists pass for such polygons too."""
    iou_type = card.protocol.iou_type
    if not card.inputs.truth.normalised and 0 < _reach(side, iou_type) <= _LARGEST_FRACTION < (
        _reach(other, iou_type) or np.inf
    ):
        cause = "" if iou_type == "keypoints" else " A binary mask must be an array, not nested lists."
        yield (
            f"The points of all {plural(len(side), noun)}, such as {side.origin.at(0)}, look normalised, but were "
            f"read as pixels.{cause}"
        )


def _reach(side: GroundTruth | Detections, iou_type: str) -> float:
    """The largest coordinate of the keypoints or polygons that are scored, or 0 if there are none."""
    masks, keypoints = side.shapes.masks, side.shapes.keypoints
    if iou_type == "keypoints" and keypoints is not None:
        return float(np.abs(keypoints.values.reshape(-1, 3)[:, :2]).max(initial=0))
    if iou_type != "bbox" and masks is not None and (masks.kind == POLYGONS).all():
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
    """Boxes that are right while their classes are consistently other ones."""
    outcomes, detections = card.outcomes, card.inputs.detections
    if outcomes.class_count < 2 or not len(outcomes.score) or not (detections.guessed_classes or _is_poor(card)):
        return
    links = _well_placed_sample(card)
    said, meant = outcomes.label[links.detection].astype(np.int64), outcomes.object_label[links.object]
    is_explained = _usual_meaning(said, meant, outcomes.class_count)[said] == meant
    moved = is_explained & (said != meant)
    is_consistent = is_explained.sum() >= 0.7 * len(said)
    is_repeated = moved.sum() >= max(3, 1.5 * len(set(said[moved].tolist())))  # One box a class fits any numbering.
    if not (is_consistent and is_repeated and moved.sum() >= 0.4 * len(said)):
        return
    shifts = meant[moved] - said[moved]
    shift = int(np.median(shifts))
    is_shift = abs(shift) == 1 and (shifts == shift).mean() >= 0.8
    names = card.class_names
    example = int(moved.argmax())
    evidence = (
        f"{moved.sum():,} of {plural(len(said), 'well-placed detection')} lie on another class, as "
        f"{quote(names[said[example]])} on {quote(names[meant[example]])} at "
        f"{detections.origin.at(links.detection[example])}"
    )
    advice = f"--class-offset={shift}" if is_shift else "--names with the detector's own list"
    if detections.guessed_classes:
        raise InputError(
            f"{detections.origin.source} and the ground truth seem to number their classes differently: {evidence}. "
            f"Use {advice}, or insist with --join-classes"
        )
    verdict = "shifted by one" if is_shift else "numbered differently"
    yield f"The classes look {verdict}: {evidence}. If so, use {advice}."


def _well_placed_sample(card: Scorecard) -> Links:
    """Detections and the objects that they lie on, whatever their classes, in evenly spaced images."""
    outcomes = card.outcomes
    stride = len(outcomes.score) // _SAMPLED_DETECTIONS + 1
    in_sample = np.arange(outcomes.image_count) % stride == 0
    detections = in_sample[outcomes.image] & (outcomes.label >= 0)
    objects = in_sample[outcomes.object_image] & outcomes.counted_objects()
    return match_across_classes(card, detections, objects, iou=0.5)


def _usual_meaning(said: Array, meant: Array, class_count: int) -> Array:
    """What each detected class most often lies on, one to one, or -1."""
    pairs, counts = np.unique(said * class_count + meant, return_counts=True)
    meaning, is_taken = np.full(class_count, -1), np.zeros(class_count, np.bool_)
    for pair in pairs[np.argsort(-counts, kind="stable")].tolist():
        label, object_label = divmod(pair, class_count)
        if meaning[label] < 0 and not is_taken[object_label]:
            meaning[label], is_taken[object_label] = object_label, True
    return meaning


def _images_left_out(card: Scorecard) -> Iterator[str]:
    """A good detector that is silent on many images with objects was probably not run on them."""
    outcomes = card.outcomes
    if not len(outcomes.score) or outcomes.image_count < _ENOUGH or not (card.tally.recall[0, 0, :, 0] < 0.7).any():
        return
    has_objects, has_detections = np.zeros((2, outcomes.image_count), np.bool_)
    has_objects[outcomes.object_image[outcomes.counted_objects()]] = True
    has_detections[outcomes.image] = True
    silent = has_objects & ~has_detections
    if silent.sum() >= max(10, 0.4 * has_objects.sum()):
        yield (
            f"{silent.sum():,} of the {plural(int(has_objects.sum()), 'image')} with objects have no detection, "
            f"such as {quote(card.scope.images.ids[silent.argmax()])}. If the detector ran on a subset, name it "
            "with --image-set."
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
        f"{quote(card.scope.images.ids[outcomes.image[row]])}. The protocol asks for this; --max-detections raises it."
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
