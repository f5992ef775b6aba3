"""The rule's step after scoring: a reading that was taken by convention is refused if another scores far better.

A better score never chooses by itself. Challenges, shards and streams skip this step.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detval.data.dataset import Detections, GroundTruth
from detval.engine.protocol import Protocol
from detval.engine.scorecard import Scorecard
from detval.errors import InputError
from detval.formats.loading import load_detections, load_truth
from detval.io.readings import Choices, Reading
from detval.runtime.interface import advice, spelled
from detval.runtime.progress import hidden

# Another reading is plainly better if its AP50 is this many times as high, and higher by this much.
_BETTER_RATIO, _BETTER_GAP = 2.0, 0.1

Scorer = Callable[[GroundTruth, Detections, Protocol], Scorecard]


def is_plainly_better(other_ap50: float, own_ap50: float) -> bool:
    return other_ap50 >= max(_BETTER_RATIO * own_ap50, own_ap50 + _BETTER_GAP)


def refuse_misreading(card: Scorecard, score: Scorer) -> None:
    """`score` scores other inputs on the card's images and classes."""
    truth, detections = card.inputs.truth, card.inputs.detections
    if truth.choices.others or detections.choices.others:
        with hidden():
            _try_others(card, score)
    if detections.guessed_classes:
        _refuse_renumbering(card)


def _refuse_renumbering(card: Scorecard) -> None:
    from detval.analysis.renumbering import find_renumbering

    detections = card.inputs.detections
    if found := find_renumbering(card):
        raise InputError(
            f"{detections.origin.source} and the ground truth seem to number their classes differently: "
            f"{found.evidence}{advice(found.remedy, 'insist with {join_classes}')}"
        )


class _Trial(NamedTuple):
    side: Choices
    question: str
    reading: Reading[None]


def _try_others(card: Scorecard, score: Scorer) -> None:
    truth, detections = card.inputs.truth, card.inputs.detections
    protocol = replace(card.protocol.headline_only(), iou_thresholds=(0.5,))
    if (threshold := card.protocol.find_threshold(0.5)) is None:
        own = score(truth, detections, protocol).metrics["mAP"]
    else:
        defined = card.ap[~np.isnan(card.ap[:, threshold]), threshold]
        own = float(defined.mean()) if len(defined) else np.nan
    if not own * _BETTER_RATIO <= 1:
        return
    best, best_ap = None, 0.0
    for trial in _trials(truth.choices, detections.choices):
        with contextlib.suppress(InputError):  # It turns out not to fit.
            ap = score(*_reloaded(truth, detections, trial), protocol).metrics["mAP"]
            if ap > best_ap:
                best, best_ap = trial, ap
    if best and is_plainly_better(best_ap, own):
        raise _refusal(best, own, best_ap)


def _trials(of_truth: Choices, of_detections: Choices) -> Iterator[_Trial]:
    for side in (of_truth, of_detections):
        for question, readings in side.kept.items():
            for reading in readings:
                yield _Trial(side, question, reading)
                if side is of_truth and of_detections.kept.get(question):
                    # The option changes both sides, of which only one may be misread.
                    options = {**of_detections.insisting[question], **reading.options}
                    yield _Trial(side, question, replace(reading, options=options))


def _reloaded(truth: GroundTruth, detections: Detections, trial: _Trial) -> tuple[GroundTruth, Detections]:
    if trial.side is truth.choices:
        truth = load_truth(truth.choices.reread, {**truth.choices.options, **trial.reading.options})
    options = {**detections.choices.options, **trial.reading.options}
    return truth, load_detections(detections.choices.reread, truth, options)


def _refusal(trial: _Trial, own: float, other: float) -> InputError:
    side, question, reading = trial
    insisting = f", or insist with {spelled(options)}" if (options := side.insisting[question]) else ""
    return InputError(
        f"{side.source}: found two readings of its {question.replace('_', ' ')}. The usual one "
        f"({side.taken[question]}) gives an AP50 of {own:.3f}, and the other ({reading.name}) gives {other:.3f}. "
        f"Choose the other with {spelled(reading.options)}{insisting}"
    )
