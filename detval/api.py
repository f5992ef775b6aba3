"""Loading and evaluating: the functions that most users call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from detval.analysis.other_readings import refuse_misreading
from detval.data.dataset import Detections, GroundTruth
from detval.engine.protocol import Protocol, make_protocol, with_sigmas_of
from detval.engine.scorecard import Scorecard
from detval.engine.scoring import match_inputs
from detval.errors import require_choice
from detval.formats import loading
from detval.formats.base import ReadingOptions
from detval.geometry.iou_types import IOU_TYPES
from detval.io.readings import Choices
from detval.options import (
    Annotations,
    DetectionOptions,
    EitherSideOptions,
    EvaluationOptions,
    GroundTruthOptions,
    InputOptions,
    Key,
    ProtocolOptions,
    Unpack,
    only,
)
from detval.result import Result
from detval.runtime.declared import is_path, require_exists, takes
from detval.runtime.threads import thread_count


@takes(GroundTruthOptions)
def load_ground_truth(
    source: Annotations, *, iou_type: str | None = None, **options: Unpack[GroundTruthOptions]
) -> GroundTruth:
    """Read and validate ground truth: a file, folder or archive in any supported format, or annotations in memory.

    With `iou_type`, shapes that it does not need are skipped. Bad input raises `InputError`. The source is never
    changed.

    >>> load_ground_truth("datasets/sample/coco/instances.json").classes.names[:2]
    ['circle', 'cross']
    """
    truth = loading.load_truth(source, _for_iou_type(iou_type, options))
    loading.require_applied({**options, "class_map": None}, [truth.choices])  # It may yet apply to detections.
    return truth


@takes(DetectionOptions)
def load_detections(
    source: Annotations, ground_truth: Annotations, *, iou_type: str | None = None, **options: Unpack[DetectionOptions]
) -> Detections:
    """Read detections and join them to the ground truth's images and classes.

    `source` is a file, folder or archive in any supported format. In memory it is a table, a list of COCO records, a
    list with an entry for each image, or pycocotools' N x 7 array. With `iou_type`, other shapes are skipped.
    """
    truth = loading.load_truth(ground_truth, _for_iou_type(iou_type, only(EitherSideOptions, options)))
    rules = {"drops_unknown_images": Protocol.named(truth.protocol).drops_unknown_images}
    detections = loading.load_detections(source, truth, _for_iou_type(iou_type, options) | rules)
    loading.require_applied(options, [truth.choices, detections.choices])
    return detections


@takes(EvaluationOptions)
def evaluate(
    ground_truth: Annotations,
    detections: Annotations,
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    **options: Unpack[EvaluationOptions],
) -> Result:
    """Score detections against ground truth. Each is a loaded object, or anything that its loader takes.

    Args:
        protocol: A `Protocol` or its name, such as coco or voc07. By default the ground truth's format picks it.
        iou_type: The shapes to compare, such as bbox, segm, keypoints or obb. By default the protocol's.

    Equal scores keep a stable order. A metric without objects is NaN, and one without detections is 0.

    >>> result = evaluate("datasets/sample/coco/instances.json", "datasets/sample/coco/epoch_12.json")
    >>> list(result.metrics)[:3]
    ['AP', 'AP50', 'AP75']
    """
    require_sources([detections])
    return Task.prepare(ground_truth, protocol, iou_type, options).evaluate(detections)


@dataclass(frozen=True)
class Task:
    """Ground truth and settings, against which any number of detection sets can be scored."""

    truth: GroundTruth
    protocol: Protocol
    reading: ReadingOptions
    image_ids: list[Key] | None = None
    classes: list[Key] | None = None
    is_iou_type_open: bool = False  # The user gave none, so the detections may say which they are meant for.

    @staticmethod
    def prepare(
        ground_truth: Annotations, protocol: str | Protocol | None, iou_type: str | None, options: Mapping[str, Any]
    ) -> "Task":
        """From the arguments of `evaluate`."""
        settings, reading = only(ProtocolOptions, options), only(InputOptions, options)
        image_ids, classes = as_key_list(options.get("image_ids")), as_key_list(options.get("classes"))
        if protocol is None:  # Bad settings are refused before the long work, but sigmas depend on the protocol.
            make_protocol(iou_type=iou_type, **{name: value for name, value in settings.items() if name != "sigmas"})
        chosen = None if protocol is None else make_protocol(protocol, iou_type=iou_type, **settings)
        reading["class_agnostic"] = options.get("class_agnostic")
        rules = reading_under(chosen, reading) if chosen else _for_iou_type(iou_type or "bbox", reading)
        truth = loading.load_truth(ground_truth, rules)
        chosen = chosen or make_protocol(truth.protocol, iou_type=iou_type, **settings)
        if settings.get("sigmas") is None and not (isinstance(protocol, Protocol) and protocol.sigmas):
            chosen = with_sigmas_of(truth.stated_or_seen_pose_format, chosen)
        if classes is not None:
            reading["drop_unknown_classes"] = True
        is_open = iou_type is None and not isinstance(protocol, Protocol)
        return Task(truth, chosen, reading_under(chosen, reading), image_ids, classes, is_open)

    @property
    def threads(self) -> int:
        return thread_count(self.reading.get("threads"))

    def load(self, detections: Annotations) -> Detections:
        return loading.load_detections(detections, self.truth, self.reading)

    def score(self, detections: Annotations) -> Result:
        """One of several sets of detections, each of which may need other options. See `require_applied`."""
        return self.score_loaded(self.load(detections))

    def score_loaded(self, loaded: Detections) -> Result:
        protocol = self.protocol_for(loaded)
        result = Result(*match_inputs(self.truth, loaded, protocol, self.threads, self.image_ids, self.classes))
        refuse_misreading(result, self.scorecard)
        return result

    def protocol_for(self, detections: Detections) -> Protocol:
        """With the IoU type that these detections are meant for, unless the user gave one."""
        if not self.is_iou_type_open:
            return self.protocol
        # Labels of four corners serve to train both kinds of detector, so only the detections tell which it is.
        follows = self.protocol.follows_oriented_boxes and detections.shapes.are_oriented
        iou_type = "obb" if follows and self.truth.shapes.are_oriented else detections.iou_type
        return make_protocol(self.protocol, iou_type=iou_type)

    def evaluate(self, detections: Annotations) -> Result:
        """The only set of detections."""
        loaded = self.load(detections)
        self.require_applied([loaded.choices])
        return self.score_loaded(loaded)

    def scorecard(self, truth: GroundTruth, detections: Detections, protocol: Protocol) -> Scorecard:
        """Of other inputs or rules, on this task's images and classes."""
        return Scorecard(*match_inputs(truth, detections, protocol, self.threads, self.image_ids, self.classes))

    def require_applied(self, detections: Iterable[Choices]) -> None:
        """Refuse an option that applied neither to the ground truth nor to any of these detections."""
        loading.require_applied(self.reading, [self.truth.choices, *detections])


def reading_under(protocol: Protocol, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with what a protocol says of how sources are read."""
    rules = ("iou_type", "drops_unknown_images", "class_agnostic", "skips_corrupt_images")
    return {**options, **{name: getattr(protocol, name) for name in rules}}


def require_sources(sources: Iterable[Any]) -> None:
    """Refuse a missing file before the long work."""
    for path in filter(is_path, sources):
        require_exists(path)


def as_key_list(values: Key | Iterable[Key] | None) -> list[Key] | None:
    if values is None:
        return None
    return [values] if isinstance(values, int | str) else list(values)


def _for_iou_type(iou_type: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    if iou_type is not None:
        require_choice("iou_type", iou_type, IOU_TYPES)
    return {**options, "iou_type": iou_type}
