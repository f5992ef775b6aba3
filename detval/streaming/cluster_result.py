"""Ranks and accumulates class by class on the workers, so that the client holds nothing for each detection."""

import operator
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detval.analysis.warnings import of_detections, of_scores
from detval.data.catalog import Classes
from detval.engine.accumulation import Accumulator
from detval.engine.class_scores import ClassScores
from detval.engine.interpolation import INTERPOLATIONS
from detval.engine.level_arrays import Arrays
from detval.engine.outcomes import Outcomes
from detval.engine.protocol import Protocol
from detval.engine.ranking import Ranking
from detval.engine.scope import Scope
from detval.engine.scorecard import Scorecard
from detval.engine.surroundings import Surroundings
from detval.errors import InputError, listing, require_choice
from detval.io.readings import Choices
from detval.result import Result
from detval.runtime.arrays import Floats, Longs
from detval.runtime.progress import track
from detval.runtime.ragged import offsets_of
from detval.runtime.threads import weighted_spans
from detval.streaming.by_class import Piece, join_pieces, split_by_class
from detval.streaming.cluster import Cluster, Sealed
from detval.streaming.matching import PartialMatcher
from detval.streaming.partial import PartialResult, all_classes
from detval.streaming.shard_tasks import TruthDescription

_ROWS_PER_TASK = 1 << 21


class _Contents(NamedTuple):
    """Of a partial."""

    classes: Classes
    rows: Longs  # For each class, its detections and objects.
    warnings: tuple[str, ...]


class _Run(NamedTuple):
    """All that comes back of one run of classes."""

    protocol: Protocol
    scores: ClassScores
    per_class: dict[str, dict[str, float]]
    arrays: Arrays
    ap_under: dict[str, Floats]
    hit_overlaps: Floats
    warnings: list[str]


class Scores(NamedTuple):
    classes: Classes
    runs: list[_Run]
    warnings: list[str]  # Of reading and matching.


def score_by_class(cluster: Cluster, matcher: Any, partials: list[Any]) -> Scores:
    """It empties `partials`, so that workers can let go of each once it is split."""
    submit, fetch = cluster.submit, cluster.fetch
    described = [submit(_contents, partial) for partial in partials]
    contents = list(map(fetch, track(described, "Matching shards", len(described))))
    classes = all_classes([own.classes for own in contents])
    rows = np.zeros(len(classes), np.int64)
    for own in contents:
        rows[[classes.position[key] for key in own.classes.ids]] += own.rows
    spans = weighted_spans(offsets_of(rows), _ROWS_PER_TASK)

    splits = [submit(_split, matcher, partial, Sealed((classes, spans))) for partial in partials]
    scored = [
        submit(_score, matcher, classes.take(range(*span)), *(submit(operator.getitem, own, i) for own in splits))
        for i, span in enumerate(spans)
    ]
    partials.clear()
    del splits
    runs = list(map(fetch, track(scored, "Scoring classes", len(scored))))
    return Scores(classes, runs, list(dict.fromkeys(text for own in contents for text in own.warnings)))


def _contents(partial: PartialResult) -> _Contents:
    labels = np.concatenate([partial.outcomes.label, partial.outcomes.object_label])
    rows = np.bincount(labels + 1, minlength=len(partial.classes) + 1)[1:]
    return _Contents(partial.classes, rows, partial.warnings)


def _split(matcher: PartialMatcher, partial: PartialResult, runs: Sealed) -> list[Piece]:
    position = matcher.task.truth.images.position
    images = np.array([position[key] for key in partial.image_ids if key is not None], np.int32)
    return split_by_class(partial, images, *runs.value)


def _score(matcher: PartialMatcher, classes: Classes, *pieces: Piece) -> _Run:
    images = matcher.task.truth.images
    card = Scorecard(
        join_pieces(pieces, len(images)), Scope(images, classes, matcher.is_selected), matcher.task.threads
    )
    ap_under = {name: card.ap_under(name) for name in INTERPOLATIONS}
    warnings = [f"Among the classes {listing(classes.names, 3)}: {text}" for text in of_detections(card)]
    return _Run(
        card.protocol, card.class_scores(), card.per_class, card.arrays(), ap_under, card.hit_overlaps(), warnings
    )


class ClusterResult(Result):
    """It holds the metrics, `per_class` and the arrays. What needs each detection's outcome calls `gather` once."""

    def __init__(
        self,
        scores: Scores,
        truth: TruthDescription,
        threads: int,
        choices: Mapping[str, Choices],
        gather: Callable[[], Result],
    ) -> None:
        runs = self._runs = scores.runs
        self.scope, self.threads, self._gather = Scope(truth.images, scores.classes), threads, gather
        self._inputs, self._verdicts, self._truth_fingerprint = None, {}, truth.fingerprint
        self.choices = {side: own for side, own in choices.items() if own.source}
        joined = ClassScores.join([run.scores for run in runs])
        self.metrics, self.tally = joined.metrics(self.protocol, scores.classes), joined.tally
        self.per_class = {name: row for run in runs for name, row in run.per_class.items()}
        self.warnings = [*scores.warnings, *of_scores(self), *(text for run in runs for text in run.warnings)]

    @property
    def protocol(self) -> Protocol:
        return self._runs[0].protocol

    @property
    def has_detections(self) -> bool:
        return True

    @cached_property
    def _arrays(self) -> Arrays:
        by_array = zip(*(run.arrays for run in self._runs), strict=True)
        return Arrays(*(np.concatenate(parts, axis=-3) for parts in by_array))

    def ap_under(self, interpolation: str) -> Floats:
        require_choice("interpolation", interpolation, INTERPOLATIONS)
        return np.concatenate([run.ap_under[interpolation] for run in self._runs])

    def hit_overlaps(self, iou: float | None = None) -> Floats:
        if self.protocol.threshold_index(iou) != self.protocol.threshold_index(None):
            return super().hit_overlaps(iou)
        return np.hstack([run.hit_overlaps for run in self._runs])

    @cached_property
    def _gathered(self) -> Result:
        result = self._gather()
        is_same = np.array_equal(result.scores, self.scores, equal_nan=True)
        if not is_same or not np.array_equal(result.precision, self.precision, equal_nan=True):
            raise InputError("this needs the shards again, and they or the ground truth have changed; evaluate anew")
        return result

    @property
    def outcomes(self) -> Outcomes:  # type: ignore[override]
        return self._gathered.outcomes

    @property
    def ranking(self) -> Ranking:  # type: ignore[override]
        return self._gathered.ranking

    @property
    def accumulator(self) -> Accumulator:  # type: ignore[override]
        return self._gathered.accumulator

    @property
    def has_surroundings(self) -> bool:
        return True

    def surroundings(self, floor: float = 1.0) -> Surroundings:
        return self._gathered.surroundings(floor)
