"""Loading and evaluating: the functions that most users call."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from detval.data.dataset import Detections, GroundTruth
from detval.engine.protocol import Protocol, make_protocol
from detval.engine.scoring import match_inputs
from detval.formats import detections as detection_formats
from detval.formats import ground_truth as ground_truth_formats
from detval.formats.reading import DETECTION_OPTIONS, GROUND_TRUTH_OPTIONS, Reading, is_path
from detval.io.files import open_source
from detval.io.keys import Key
from detval.result import Result

PROTOCOL_OPTIONS = ("iou", "interpolation", "max_detections", "area_ranges", "class_agnostic", "sigmas")


def load_ground_truth(source: Any, **options: Any) -> GroundTruth:
    """Read and validate ground truth: a file, folder or archive in any supported format, or a COCO dict.

    Options, all described in docs/formats.md: `ground_truth_format`, `image_set`, `names`, `box_format`,
    `angle_format`, `images`, `image_sizes`, `image_labels`, `hierarchy`, `threads`, and `iou_type` to skip the
    geometry that it does not need. Bad input raises `InputError`. The source is never changed.

    >>> load_ground_truth("datasets/sample/coco/instances.json").classes.names[:2]
    ['circle', 'cross']
    """
    return ground_truth_formats.load(source, Reading.of(options, DETECTION_OPTIONS))


def load_detections(source: Any, ground_truth: Any, **options: Any) -> Detections:
    """Read detections and join them to the ground truth's images and classes.

    `source` is a file, folder or archive in any supported format, a list of COCO records, or pycocotools' N x 7
    array (image id, x, y, width, height, score, category id). Options, all described in docs/formats.md:
    `detection_format`, `names`, `box_format`, `detection_box_format`, `angle_format`, `join_images`, `join_classes`,
    `class_offset`, `drop_unknown_classes`, `threads` and `iou_type`.
    """
    reading = Reading.of(options, GROUND_TRUTH_OPTIONS)
    return detection_formats.load(source, ground_truth_formats.load(ground_truth, reading), reading)


def evaluate(
    ground_truth: Any,
    detections: Any,
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    **options: Any,
) -> Result:
    """Score detections against ground truth. Each is a loaded object, or anything that its loader takes.

    Args:
        protocol: coco, voc07, voc12, lvis, openimages, dota or ultralytics. By default the ground truth's format
            picks it.
        iou_type: bbox, segm, keypoints, obb or polygon. By default bbox, and obb for DOTA.
        iou: Thresholds from 0 to 1: a number, a sequence, or text such as "0.5:0.95:0.05".
        interpolation: none, all-point, 11-point, 101-point or trapezoid.
        max_detections: Caps on the detections of one class in one image (of one image, for LVIS), or "none".
        area_ranges: Names with a lowest and highest area in square pixels. "all" is always there.
        class_agnostic: Pool all classes into one.
        sigmas: For keypoints, each point's sigma.
        image_ids: Score only these images, given by id or file name.
        classes: Score only these classes, given by name or id. Detections of unknown classes are then dropped.
        threads: By default one for each core, up to 8. The result does not depend on it.
        **options: Those of `load_ground_truth` and `load_detections`.

    Equal scores keep a stable order. A metric without objects is NaN, and one without detections is 0.

    >>> result = evaluate("datasets/sample/coco/instances.json", "datasets/sample/coco/epoch_12.json")
    >>> list(result.metrics)[:3]
    ['AP', 'AP50', 'AP75']
    """
    return Task.prepare(ground_truth, protocol, iou_type, options, detections).score(detections)


@dataclass(frozen=True)
class Task:
    """Ground truth and settings, against which any number of detection sets can be scored."""

    truth: GroundTruth
    protocol: Protocol
    reading: Reading
    image_ids: list[Key] | None = None
    classes: list[Key] | None = None

    @staticmethod
    def prepare(
        ground_truth: Any,
        protocol: str | Protocol | None,
        iou_type: str | None,
        options: dict[str, Any],
        example: Any = None,
    ) -> "Task":
        """From the arguments of `evaluate`. `example` is a source of detections, whose names may pick an image set."""
        options = dict(options)
        settings = {name: options.pop(name) for name in PROTOCOL_OPTIONS if name in options}
        image_ids, classes = (as_key_list(options.pop(name, None)) for name in ("image_ids", "classes"))
        reading = Reading.of(options)
        chosen = None if protocol is None else make_protocol(protocol, iou_type=iou_type, **settings)
        reading = replace(reading, iou_type=chosen.iou_type if chosen else iou_type or "bbox")
        truth = ground_truth_formats.load(ground_truth, reading, lambda: _set_name(example))
        chosen = chosen or make_protocol(truth.protocol, iou_type=iou_type, **settings)
        if "openimages" in (truth.protocol, chosen.name) and truth.protocol != chosen.name:
            truth = replace(truth, protocol=chosen.name)  # Only that protocol drops detections on unknown images.
        drops = reading.drop_unknown_classes or classes is not None
        return Task(
            truth, chosen, replace(reading, iou_type=chosen.iou_type, drop_unknown_classes=drops), image_ids, classes
        )

    def load(self, detections: Any) -> Detections:
        return detection_formats.load(detections, self.truth, self.reading)

    def score(self, detections: Any) -> Result:
        loaded = self.load(detections)
        return Result(
            *match_inputs(self.truth, loaded, self.protocol, self.reading.workers, self.image_ids, self.classes)
        )


def as_key_list(values: Key | Iterable[Key] | None) -> list[Key] | None:
    if values is None:
        return None
    return [values] if isinstance(values, int | str) else list(values)


def _set_name(detections: Any) -> str | None:
    from detval.formats.devkit import set_name_of

    return set_name_of(open_source(detections).files) if is_path(detections) else None
