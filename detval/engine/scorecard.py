"""The scores of one evaluation, and the matches behind them."""

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from detval.data.dataset import Detections, GroundTruth
from detval.data.join.lookup import find_classes
from detval.engine.accumulation import Accumulator, Tally
from detval.engine.admission import cap_classes
from detval.engine.class_scores import ClassScores
from detval.engine.curves import Curve, by_confidence
from detval.engine.interpolation import INTERPOLATIONS, Interpolation
from detval.engine.level_arrays import Arrays, full_arrays
from detval.engine.outcomes import Outcomes, Verdicts
from detval.engine.protocol import Protocol
from detval.engine.ranking import rank
from detval.engine.scope import Scope
from detval.engine.summary import Metric, Summary, headline_of, metric_named, metrics_of, views_of
from detval.errors import InputError, require_choice
from detval.geometry.base import Geometry
from detval.io.keys import Key
from detval.runtime.arrays import Array, Floats, Indices, Longs
from detval.runtime.ragged import Ragged
from detval.runtime.sorting import Groups, sort_by_score

if TYPE_CHECKING:
    from detval.engine.surroundings import Surroundings
    from detval.engine.sweeps import Sweeps


@dataclass(frozen=True, eq=False)
class Inputs:
    """What was matched. Outcomes that were gathered piece by piece do not keep it."""

    truth: GroundTruth
    detections: Detections
    geometry: Geometry


class Scorecard:
    """Summary metrics are computed at once; all else when it is first read."""

    def __init__(
        self,
        outcomes: Outcomes,
        scope: Scope,
        threads: int,
        inputs: Inputs | None = None,
        surroundings: "Surroundings | None" = None,
    ) -> None:
        """Without `inputs`, from which they would be found, it may be given its `surroundings`."""
        outcomes = cap_classes(outcomes)
        self.outcomes, self.scope, self.threads, self._inputs = outcomes, scope, threads, inputs
        self.ranking = rank(outcomes, threads)
        self.accumulator = Accumulator(outcomes, self.ranking, threads)
        self.warnings: list[str] = []
        self._verdicts: dict[int, Verdicts] = {}
        self._surroundings = surroundings
        scores = self.class_scores()
        self.metrics = scores.metrics(self.protocol, scope.classes)
        self.tally: Tally = scores.tally._replace(samples=np.empty(0))

    def class_scores(self) -> ClassScores:
        metrics, interpolation = metrics_of(self.protocol), INTERPOLATIONS[self.protocol.interpolation]
        tally = self.accumulator.tally(views_of(metrics), interpolation, keep=int(interpolation.is_mean_of_levels))
        summary, positives = self._summary_of(metrics, tally), tally.positives[0, 0]
        swept = {metric: summary.per_class(metric) for metric in metrics if metric.is_swept}
        if self.protocol.summary != "ultralytics":
            return ClassScores(tally, swept, None)
        curves = [self._curve(label, 0, positives) for label in np.flatnonzero(positives).tolist()]
        return ClassScores(tally, swept, by_confidence(curves))

    @property
    def protocol(self) -> Protocol:
        return self.outcomes.protocol

    @property
    def class_names(self) -> list[str]:
        return self.scope.classes.names

    @property
    def headline(self) -> str:
        """The key in `metrics` of AP averaged over all classes and thresholds."""
        return headline_of(self.protocol)

    @property
    def ap(self) -> Floats:
        """Class x threshold."""
        return self.tally.ap[0, 0]

    @property
    def has_detections(self) -> bool:
        return len(self.outcomes.score) > 0

    @property
    def has_inputs(self) -> bool:
        return self._inputs is not None

    @property
    def inputs(self) -> Inputs:
        if self._inputs is None:
            raise InputError("this needs the shapes, which a streamed or sharded result does not keep; use evaluate")
        return self._inputs

    @property
    def has_surroundings(self) -> bool:
        return self.has_inputs or self._surroundings is not None

    def surroundings(self, floor: float = 1.0) -> "Surroundings":
        """What the accounts of mistakes read, with overlaps down to 0.1, or to a lower `floor`."""
        from detval.engine.surroundings import BACKGROUND_IOU, Surroundings

        if self._surroundings is None or self._surroundings.floor > floor:
            inputs, floor = self.inputs, min(floor, BACKGROUND_IOU)
            self._surroundings = Surroundings.of(
                inputs.truth, inputs.detections, inputs.geometry, self.outcomes, self.scope, self.threads, floor
            )
        return self._surroundings

    def summary(self, weights: Indices | None = None, metrics: tuple[Metric, ...] | None = None) -> Summary:
        """The metrics again, with each image counted weights[i, image] times in weighting i."""
        metrics = metrics or metrics_of(self.protocol)
        tally = self.accumulator.tally(views_of(metrics), INTERPOLATIONS[self.protocol.interpolation], weights)
        return self._summary_of(metrics, tally, weights)

    def _summary_of(self, metrics: tuple[Metric, ...], tally: Tally, weights: Indices | None = None) -> Summary:
        def sweep(metric: Metric, positives: Longs) -> Floats:
            own = self.scope.is_scored[None] if weights is None else weights
            return self._sweeps.per_class(own, metric, positives)

        return Summary(self.protocol, self.scope.classes, metrics, tally, sweep)

    @cached_property
    def _sweeps(self) -> "Sweeps":
        from detval.engine.sweeps import Sweeps

        return Sweeps(self.outcomes, self.ranking, self.threads)

    def value(self, metric: Metric | str) -> float:
        """Of a summary metric, or of one that any protocol can add, such as "oLRP" or "FROC@2"."""
        if isinstance(metric, str):
            return self.metrics[metric] if metric in self.metrics else self.value(metric_named(self.protocol, metric))
        if metric in metrics_of(self.protocol):
            return self.metrics[metric.name]
        return self.summary(metrics=(metric,)).exact(metric)

    def ap_under(self, interpolation: str) -> Floats:
        """Class x threshold, under another interpolation of the same matches."""
        require_choice("interpolation", interpolation, INTERPOLATIONS)
        return self.accumulator.tally(views_of(metrics_of(self.protocol)[:1]), INTERPOLATIONS[interpolation]).ap[0, 0]

    def verdicts(self, iou: float | None = None) -> Verdicts:
        """The outcome of each detection and object at one of the thresholds: by default 0.5, or else the lowest."""
        return self._verdicts_at(self.protocol.threshold_index(iou))

    def _verdicts_at(self, threshold: int) -> Verdicts:
        if (verdicts := self._verdicts.get(threshold)) is None:
            verdicts = self.outcomes.verdicts(threshold)
            self._verdicts = {threshold: verdicts}
        return verdicts

    def hit_overlaps(self, iou: float | None = None) -> Floats:
        """Two rows: each class's sum of overlaps over its true positives, and their number."""
        verdicts = self.verdicts(iou)
        count = functools.partial(np.bincount, self.outcomes.label[verdicts.is_hit], minlength=len(self.class_names))
        return np.array([count(verdicts.overlap[verdicts.is_hit]), count()])

    def curve(self, name: Key | None = None, iou: float | None = None) -> Curve:
        """The precision-recall curve of one class, given by name or id, or of all classes pooled."""
        return self.curve_at(self.label_of(name), self.protocol.threshold_index(iou))

    def label_of(self, name: Key | None) -> int | None:
        """The position of a class that is given by name or id."""
        return None if name is None else find_classes([name], self.scope.classes, "class")[0]

    def curve_at(self, label: int | None, threshold: int) -> Curve:
        """`curve` for positions among the classes and thresholds."""
        return self._curve(label, threshold, self.tally.positives[0, 0])

    def _curve(self, label: int | None, threshold: int, positives: Longs) -> Curve:
        verdicts, ranking = self._verdicts_at(threshold), self.ranking
        rows = self._pooled_rows if label is None else Ragged(ranking.rows, ranking.offsets).row(label)
        rows = rows[verdicts.is_hit[rows] | verdicts.is_false[rows]]
        count = positives.sum() if label is None else positives[label]
        return Curve.of_ranked(self.outcomes.score[rows], verdicts.is_hit[rows], int(count), self.scope.image_count)

    @cached_property
    def _pooled_rows(self) -> Indices:
        pooled = Groups(self.outcomes.sequence.copy(), np.array([0, len(self.outcomes.sequence)]))
        sort_by_score(pooled, self.outcomes.score)
        return pooled.rows

    @cached_property
    def per_class(self) -> dict[str, dict[str, float]]:
        """For each class name: the summary metrics, and the counts at IoU 0.5 (or the lowest threshold)."""
        metrics = metrics_of(self.protocol)
        summary = self._summary_of(metrics, self.tally)
        columns: dict[str, Array] = {"AP": self.ap.mean(axis=1)}
        columns |= {m.name.removeprefix("m"): summary.per_class(m)[0] for m in metrics if not m.frequency}
        outcomes, verdicts, objects = self.outcomes, self.verdicts(), self.tally.positives[0, 0]
        count = functools.partial(np.bincount, minlength=outcomes.class_count)
        tp, fp = count(outcomes.label[verdicts.is_hit]), count(outcomes.label[verdicts.is_false])
        columns |= {"objects": objects, "detections": np.diff(self.ranking.offsets), "tp": tp, "fp": fp}
        with np.errstate(invalid="ignore"):
            columns |= {"fn": objects - tp, "precision": tp / (tp + fp), "recall": tp / objects}
            columns["mean_iou"] = self.hit_overlaps()[0] / tp
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return {name: dict(zip(columns, row, strict=True)) for name, row in zip(self.class_names, rows, strict=True)}

    def arrays(self, interpolation: Interpolation | None = None) -> Arrays:
        """Every area range under every cap. The levels are the protocol's, or 101 where it has none."""
        if interpolation is None:
            own = INTERPOLATIONS[self.protocol.interpolation]
            interpolation = own if len(own.levels) else INTERPOLATIONS["101-point"]
        return full_arrays(self.accumulator, interpolation, np.nan)

    @cached_property
    def _arrays(self) -> Arrays:
        return self.arrays()

    @property
    def precision(self) -> Floats:
        """Threshold x recall level x class x area range x cap: the envelope, or NaN where there are no objects."""
        return self._arrays.precision

    @property
    def recall(self) -> Floats:
        """Threshold x class x area range x cap."""
        return self._arrays.recall

    @property
    def scores(self) -> Floats:
        """Like `precision`: the score at which each recall level is reached, or 0."""
        return self._arrays.scores
