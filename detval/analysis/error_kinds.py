"""Where AP is lost: the six kinds of error of TIDE (Bolya et al., 2020), from the engine's own matches.

Errors are judged with every class in view, and only then narrowed to the chosen classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detval.data.join.lookup import find_classes
from detval.engine.accumulation import Accumulator, View
from detval.engine.interpolation import INTERPOLATIONS
from detval.engine.lanes import lanes_of
from detval.engine.outcomes import Outcomes, Verdicts
from detval.engine.ranking import rank
from detval.engine.scorecard import Scorecard
from detval.engine.surroundings import BACKGROUND_IOU, Surroundings
from detval.errors import InputError, quote
from detval.io.keys import Key
from detval.runtime.arrays import Array, Bools, Floats, Indices, Longs

KINDS = {
    "class": "well placed on an object of another class",
    "location": "on an object of its class, but placed too loosely",
    "both": "loosely placed, on an object of another class",
    "duplicate": "on an object that a higher score had found",
    "background": "on no object",
    "missed": "an object that no class or location error accounts for",
}
CLASS, LOCATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(KINDS))


class ErrorKind(NamedTuple):
    count: int  # type: ignore[assignment]
    gain: float  # The AP that fixing only this kind would add. The gains do not add up to 1 - AP.


@dataclass(frozen=True, eq=False)
class ErrorAnalysis:
    """A false positive counts for the class that it names, and a missed object for its own."""

    iou: float
    measure: str  # IoU or OKS
    ap: float  # at that threshold
    class_names: list[str]
    counts: Longs  # class x kind
    gains: Floats  # class x kind: what that class's AP gains when the kind is fixed in all classes
    kind: np.typing.NDArray[np.int8]  # For each detection, its position in `kinds`, or -1 if it is no error.
    nearest: Indices  # For each detection, the object that its error is about, or -1.
    is_missed: Bools  # for each object

    @cached_property
    def kinds(self) -> dict[str, ErrorKind]:
        """The counts summed over the classes, and the gains averaged."""
        return _by_kind(self.counts.sum(axis=0).tolist(), [_mean(column) for column in self.gains.T])

    @cached_property
    def per_class(self) -> dict[str, dict[str, ErrorKind]]:
        return dict(zip(self.class_names, map(_by_kind, self.counts.tolist(), self.gains.tolist()), strict=True))

    def costliest(self, name: str | None = None) -> tuple[str, float]:
        """The kind with most gain, overall or for one class, and that gain. The kind is empty if nothing is lost."""
        kinds = self.kinds if name is None else self.per_class[name]
        worst = max(kinds, key=lambda kind: kinds[kind].gain)
        if not kinds[worst].gain > 0:  # Where nothing at all is found, taking away the missed objects gains nothing.
            worst = "missed" if kinds["missed"].count else ""
        return worst, kinds[worst or "missed"].gain

    def __getitem__(self, name: str) -> ErrorKind:
        return self.kinds[name]


def _by_kind(counts: Sequence[int], gains: Sequence[float]) -> dict[str, ErrorKind]:
    return dict(zip(KINDS, map(ErrorKind, counts, gains), strict=True))


def _mean(values: Floats) -> float:
    return float(np.nanmean(values)) if not np.isnan(values).all() else float("nan")


class Diagnosis(NamedTuple):
    """The errors of all classes at one threshold."""

    verdicts: Verdicts
    kind: np.typing.NDArray[np.int8]  # as in `ErrorAnalysis`
    nearest: Indices
    overlap: Floats  # with the nearest object, or NaN
    rescuer: Indices  # For each object that was not found: its best-scoring class or location error, or -1.

    @property
    def is_missed(self) -> Bools:
        return self.verdicts.is_counted & (self.verdicts.finder < 0) & (self.rescuer < 0)


def diagnose(around: Surroundings, threshold: int, background_iou: float = BACKGROUND_IOU) -> Diagnosis:
    """At the threshold with this position in the protocol."""
    outcomes, verdicts = around.outcomes, around.outcomes.verdicts(threshold)
    (own, other), (own_object, other_object) = _nearest_objects(around)
    passing = lanes_of(outcomes.protocol).thresholds[threshold]
    tests = {  # The first that holds decides.
        -1: ~verdicts.is_false,
        LOCATION: (own >= background_iou) & (own < passing),
        CLASS: other >= passing,
        DUPLICATE: own >= passing,
        BOTH: other > background_iou,
    }
    kind = np.select(list(tests.values()), list(tests), BACKGROUND).astype(np.int8)
    is_about = [np.isin(kind, (LOCATION, DUPLICATE)), np.isin(kind, (CLASS, BOTH))]
    nearest = np.select(is_about, [own_object, other_object], -1).astype(np.int32)

    is_unfound = verdicts.is_counted & (verdicts.finder < 0)
    fixable = np.flatnonzero((kind == CLASS) | (kind == LOCATION))
    fixable = fixable[is_unfound[nearest[fixable]]]
    fixable = fixable[np.argsort(-outcomes.score[fixable], kind="stable")]
    rescued, first = np.unique(nearest[fixable], return_index=True)
    rescuer = np.full(len(is_unfound), -1, np.int32)
    rescuer[rescued] = fixable[first]
    return Diagnosis(verdicts, kind, nearest, np.select(is_about, [own, other], np.nan), rescuer)


def _nearest_objects(around: Surroundings) -> tuple[Floats, Indices]:
    """2 x detection: the most overlap with an object of its own class and of another, or NaN, and those objects."""
    outcomes, pairs, count = around.outcomes, around.overlaps, len(around.outcomes.score)
    slot = pairs.detection + count * (outcomes.label[pairs.detection] != outcomes.object_label[pairs.object])
    is_nearest = pairs.are_nearest(slot)
    overlap, nearest = np.full(2 * count, np.nan), np.full(2 * count, -1, np.int32)
    overlap[slot[is_nearest]], nearest[slot[is_nearest]] = pairs.overlap[is_nearest], pairs.object[is_nearest]
    return overlap.reshape(2, count), nearest.reshape(2, count)


def analyse_errors(
    card: Scorecard, iou: float | None, background_iou: float, classes: Key | Sequence[Key] | None = None
) -> ErrorAnalysis:
    """`classes` are names or ids among the scored classes. None is all of them."""
    threshold = card.protocol.threshold_index(iou)
    if not 0 < background_iou <= 1:
        raise InputError(f"background_iou: found {quote(background_iou)}, expected a number above 0, up to 1")
    labels = list(range(len(card.class_names)))
    if classes is not None:
        asked = [classes] if isinstance(classes, int | str) else list(classes)
        labels = sorted(set(find_classes(asked, card.scope.classes, "classes")))
    around = card.surroundings(background_iou)
    outcomes, chosen = around.outcomes, around.chosen[labels]
    diagnosis = diagnose(around, threshold, background_iou)

    before = card.ap[labels, threshold]
    after = [_fixed_ap(outcomes, diagnosis, kind, card.threads)[chosen] for kind in range(len(KINDS))]
    # A class that the fix leaves without objects keeps its AP of 0, as in TIDE.
    gains = np.maximum(np.nan_to_num(np.column_stack(after)) - before[:, None], 0.0)
    is_chosen = np.isin(outcomes.label, chosen)
    return ErrorAnalysis(
        iou=card.protocol.iou_thresholds[threshold],
        measure=card.protocol.needs.measure,
        ap=_mean(before),
        class_names=[card.class_names[label] for label in labels],
        counts=_counts(outcomes, diagnosis)[chosen],
        gains=gains,
        kind=np.where(is_chosen, diagnosis.kind, np.int8(-1)),
        nearest=np.where(is_chosen, diagnosis.nearest, np.int32(-1)),
        is_missed=diagnosis.is_missed & np.isin(outcomes.object_label, chosen),
    )


def _counts(outcomes: Outcomes, diagnosis: Diagnosis) -> Longs:
    """Class x kind."""
    labels: list[Array] = [outcomes.label[diagnosis.kind == kind] for kind in range(MISSED)]
    labels.append(outcomes.object_label[diagnosis.is_missed])
    return np.column_stack([np.bincount(own, minlength=outcomes.class_count) for own in labels])


def _fixed_ap(outcomes: Outcomes, diagnosis: Diagnosis, kind: int, threads: int) -> Floats:
    """Each class's AP, had there been no error of one kind."""
    verdicts = diagnosis.verdicts
    rescuers = diagnosis.rescuer[diagnosis.rescuer >= 0]
    rescuers = rescuers[diagnosis.kind[rescuers] == kind]
    is_hit, label = verdicts.is_hit.copy(), outcomes.label.copy()
    is_hit[rescuers] = True
    label[rescuers] = outcomes.object_label[diagnosis.nearest[rescuers]]
    is_scored = is_hit | (verdicts.is_false & (diagnosis.kind != kind))
    is_counted = verdicts.is_counted & ~diagnosis.is_missed if kind == MISSED else verdicts.is_counted

    detections = (label, outcomes.score, outcomes.tier, outcomes.sequence[is_scored[outcomes.sequence]])
    hits, objects = is_hit[None], outcomes.object_label[is_counted]
    fixed = Outcomes.of_verdicts(
        outcomes.protocol, outcomes.class_count, detections, hits, np.zeros_like(hits), objects
    )
    accumulator = Accumulator(fixed, rank(fixed, threads), threads)
    view = View(0, len(outcomes.protocol.max_detections))
    return accumulator.tally([view], INTERPOLATIONS[outcomes.protocol.interpolation]).ap[0, 0, :, 0]
