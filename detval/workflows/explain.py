"""`explain`: every account of one result at once."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from detval.analysis.calibration import Calibration
from detval.analysis.disagreement import Bridge, Rescorer
from detval.analysis.error_kinds import ErrorAnalysis, ErrorKind
from detval.analysis.image_groups import ImageGroups
from detval.analysis.misreadings import Misreading, Options, try_misreadings
from detval.api import Task, require_sources
from detval.data.dataset import Detections
from detval.data.records import Records
from detval.display import explanation_tables as tables
from detval.display.table import ShownAsTables, Table
from detval.engine.protocol import Protocol
from detval.errors import InputError
from detval.formats import loading
from detval.io.documents import plain
from detval.io.keys import Keys
from detval.options import Annotations, EvaluationOptions, Unpack
from detval.result import Result
from detval.runtime.declared import takes
from detval.runtime.ragged import Ragged
from detval.stored.versions import versions


@dataclass(frozen=True, eq=False)
class Explanation(ShownAsTables):
    """If the detections are refused as written, `result` is None and only `readings` is filled."""

    protocol: Protocol
    readings: list[Misreading]
    sources: dict[str, dict[str, Any]]
    result: Result | None = None
    errors: ErrorAnalysis | None = None
    protocols: dict[str, float] = field(default_factory=dict)
    bridge: Bridge | None = None
    calibration: Calibration | None = None
    slices: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def warnings(self) -> list[str]:
        if self.result:
            return self.result.warnings
        return [f"As written, the detections are refused: {self.readings[0].refusal}"]

    @property
    def input_files(self) -> frozenset[str]:
        return self.result.input_files if self.result else frozenset()

    def tables(self) -> list[Table]:
        readings = tables.readings_table(self.readings, self.protocol)
        if not (self.result and self.errors and self.bridge and self.calibration):
            return [readings]
        return [
            tables.errors_table(self.errors),
            *([tables.class_errors_table(self.errors)] if len(self.errors.class_names) > 1 else []),
            tables.protocols_table(self.protocols),
            tables.bridge_table(self.bridge),
            tables.calibration_table(self.calibration),
            *([tables.slices_table(self.slices)] if self.slices else []),
            readings,
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `detval explain --json` writes."""
        readings = [asdict(reading) | {"flags": reading.flags} for reading in self.readings]
        if not (self.result and self.errors and self.bridge and self.calibration):
            head = {"protocol": self.protocol.name, "iou_type": self.protocol.iou_type, "warnings": self.warnings}
            return plain(versions() | head | {"sources": self.sources, "readings": readings})
        per_class = {name: _kinds_document(kinds) for name, kinds in self.errors.per_class.items()}
        errors = {"iou": self.errors.iou, "ap": self.errors.ap, "kinds": _kinds_document(self.errors.kinds)}
        return self.result.stored(
            errors=errors | {"per_class": per_class},
            protocols=self.protocols,
            bridge=asdict(self.bridge) | {"steps": [step._asdict() for step in self.bridge.steps]},
            calibration=asdict(self.calibration),
            slices=self.slices,
            readings=readings,
        ).to_dict()


def _kinds_document(kinds: dict[str, ErrorKind]) -> dict[str, dict[str, float]]:
    return {name: kind._asdict() for name, kind in kinds.items()}


@takes(EvaluationOptions)
def explain(
    ground_truth: Annotations,
    detections: Annotations,
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    *,
    at_iou: float | None = None,
    versus: str | Protocol | None = None,
    slices: ImageGroups | None = None,
    **options: Unpack[EvaluationOptions],
) -> Explanation:
    """Say where AP is lost, why other tools give other numbers, and whether the scores can be believed.

    Takes the arguments of `evaluate`. Errors and calibration are at `at_iou`. The bridge leads to the protocol
    `versus`: by default coco, or from coco to voc07. Each part is also a method of `Result`, or `try_readings`.
    """
    require_sources([detections])
    task = Task.prepare(ground_truth, protocol, iou_type, options)
    task.protocol.threshold_index(at_iou)  # A wrong one is refused before the long work.
    explanation = explain_source(task, detections, at_iou, versus, slices)
    if explanation.result:
        task.require_applied([explanation.result.inputs.detections.choices])
    return explanation


def explain_source(
    task: Task,
    detections: Annotations,
    at_iou: float | None,
    versus: str | Protocol | None,
    slices: ImageGroups | None,
    readings_below: float | None = None,
) -> Explanation:
    """With `readings_below`, other readings are tried only if there are detections and their AP is lower."""
    records = _as_records(detections, task)
    try:
        is_loaded = isinstance(detections, Detections)
        result = task.score_loaded(
            task.load(detections) if is_loaded else loading.join(records, task.truth, task.reading)
        )
    except InputError as error:
        readings = _readings(records, task)
        if all(reading.refusal for reading in readings):
            raise
        sources = {"ground_truth": task.truth.choices.to_dict(), "detections": records.choices.to_dict()}
        return Explanation(task.protocol, [replace(readings[0], refusal=str(error)), *readings[1:]], sources)
    explanation = explain_result(result, at_iou, versus, slices)
    if readings_below is None or (len(records) and result.metrics[result.headline] < readings_below):
        return replace(explanation, readings=_readings(records, task))
    return explanation


def explain_result(
    result: Result, at_iou: float | None, versus: str | Protocol | None, slices: ImageGroups | None
) -> Explanation:
    """All but the readings, as far as what the result keeps allows."""
    explanation = Explanation(
        protocol=result.protocol,
        readings=[],
        sources=result.sources,
        result=result,
        errors=result.errors(iou=at_iou) if result.has_surroundings else None,
        calibration=result.calibration(iou=at_iou),
        slices={} if slices is None else result.slices(slices),
    )
    if not result.has_inputs:
        return explanation
    rescorer = Rescorer(result)
    bridge = rescorer.bridge(None, _usual_rival(result) if versus is None else versus)
    return replace(explanation, protocols=rescorer.under_protocols(), bridge=bridge)


def _usual_rival(result: Result) -> str:
    if result.protocol.summary != "coco":
        return "coco"
    return "ultralytics" if result.inputs.truth.normalised else "voc07"


@takes(EvaluationOptions)
def try_readings(
    ground_truth: Annotations,
    detections: Annotations,
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    **options: Unpack[EvaluationOptions],
) -> list[Misreading]:
    """The headline AP as written, and then under each likely mistake, from the best down. Nothing is repaired.

    Takes the arguments of `evaluate`, and also detections that it refuses for their classes or boxes.
    """
    require_sources([detections])
    task = Task.prepare(ground_truth, protocol, iou_type, options)
    return _readings(_as_records(detections, task), task)


def _as_records(detections: Annotations, task: Task) -> Records:
    if not isinstance(detections, Detections):
        return loading.read_detections(detections, task.truth, task.reading)
    loaded = task.load(detections)
    loaded = loaded.take(np.flatnonzero(loaded.label >= 0))
    shapes, truth = loaded.shapes, task.truth
    image, label = Keys.of_integers(loaded.image.astype(np.int64)), Keys.of_integers(loaded.label.astype(np.int64))
    return Records(
        origin=loaded.origin,
        image=Keys([loaded.images.ids[position] for position in image.values], image.codes),
        label=Keys([loaded.classes.ids[position] for position in label.values], label.codes),
        image_naming=truth.image_naming,
        class_naming=truth.class_naming,
        boxes=shapes.boxes,
        box_format=("xyxy" if shapes.corners else "xywh") + "n" * truth.normalised,
        oriented=None if shapes.quads is None else Ragged.of_table(shapes.quads),
        masks=shapes.masks,
        keypoints=shapes.keypoints,
        numbers={"score": loaded.score},
    )


def _readings(records: Records, task: Task) -> list[Misreading]:
    def score(options: Options) -> float:
        loaded = loading.join(records, task.truth, {**task.reading, **options})
        return task.scorecard(task.truth, loaded, task.protocol_for(loaded).headline_only()).metrics["mAP"]

    return try_misreadings(records, score, tries_boxes=task.protocol.needs.is_box)
