"""The warnings of a result: why a number is undefined, or differs from what a reference would print."""

from collections.abc import Iterator

import numpy as np

from detval.analysis.input_warnings import cut_by_cap, duplicates, input_warnings
from detval.data.dataset import Flag, GroundTruth
from detval.data.join.detections import sizes_advice
from detval.engine.protocol import Protocol
from detval.engine.scorecard import Scorecard
from detval.errors import listing, plural, quote
from detval.formats.registry import formats_of

_FLAG_NAMES = {Flag.IGNORE: "'ignore'", Flag.DIFFICULT: "'difficult'"}
_LOSE_ID_0 = ("coco", "lvis", "crowdpose")  # The summaries whose references descend from pycocotools.


def warnings_of(card: Scorecard) -> list[str]:
    """Those that need the shapes are left out if the result does not keep them."""
    found = [*of_scores(card), *of_detections(card)]
    if not card.has_inputs:
        return found
    inputs = card.inputs
    of_loading = [*inputs.truth.warnings, *inputs.detections.warnings, *inputs.geometry.warnings]
    return [*input_warnings(card), *of_loading, *ground_truth_notes(card, inputs.truth), *found]


def of_scores(card: Scorecard) -> Iterator[str]:
    """Those that need no outcome of a single detection."""
    protocol, positives = card.protocol, card.tally.positives[0, 0]
    if not positives.any():
        yield "There is no object to find, so the metrics are undefined."
    elif not card.has_detections:
        yield "There are no detections, so AP is 0."
    if protocol.summary == "mean" and not protocol.federated and positives.any() and not positives.all():
        names = [card.class_names[label] for label in np.flatnonzero(positives == 0)]
        yield (
            f"Found {plural(len(names), 'class')} with no object that counts: {listing(names)}. Their AP is undefined "
            "and left out of the mean, where the devkit would enter 0 or NaN."
        )
    caps = protocol.max_detections
    asked = 20 if protocol.needs.has_keypoints else 100
    if protocol.summary == "coco" and caps and caps[-1] != asked:
        theirs = "" if asked in caps else " and would print -1"
        yield f"AP is taken at the largest cap, {caps[-1]:,}. pycocotools asks for the cap {asked}{theirs}."


def of_detections(card: Scorecard) -> Iterator[str]:
    protocol, caps, positives = card.protocol, card.protocol.max_detections, card.tally.positives[0, 0]
    if protocol.cap_scope == "class" and caps and card.has_detections:
        counts = np.bincount(card.outcomes.label + 1, minlength=len(positives) + 1)[1:]
        if short := np.count_nonzero((counts < caps[-1]) & (positives > 0)):
            yield (
                f"Found {plural(int(short), 'class')} with fewer than {caps[-1]:,} detections. Fixed AP is meant for "
                "each class's best over all images, without a cap on each image, and more would raise it."
            )
    yield from duplicates(card)
    yield from cut_by_cap(card)


def ground_truth_notes(card: Scorecard, truth: GroundTruth) -> Iterator[str]:
    protocol, outcomes = card.protocol, card.outcomes
    read_as = formats_of("ground truth").get(truth.choices.taken.get("format", ""))
    if read_as and read_as.benchmark and protocol.name != truth.protocol:
        yield f"{read_as.benchmark}'s official numbers come from the protocol {truth.protocol}, not {protocol.name}."
    if truth.normalised and len(protocol.area_ranges) > 1:
        yield f"The images' sizes are unknown, so the metrics by object size are undefined{sizes_advice()}."
    if protocol.ranges_by and (lacking := np.isnan(truth.images.numbers(protocol.ranges_by))).any():
        names = listing([own for own, _, _ in protocol.area_ranges[1:]])
        yield (
            f"Found {plural(int(lacking.sum()), 'image')} with no number for {protocol.ranges_by}, such as "
            f"{quote(truth.images.ids[lacking.argmax()])}. They are in none of {names}."
        )
    present = np.bitwise_or.reduce(truth.flags, initial=0) & ~np.uint8(protocol.ignored_flags)
    for flag, name in _FLAG_NAMES.items():
        if present & flag and (marked := ((truth.flags & np.uint8(flag)) != 0) & outcomes.counted_objects()).any():
            example = truth.origin.at(int(marked.argmax()))
            yield (
                f"Found {plural(int(marked.sum()), 'object')} marked {name}, such as {example}. "
                f"The {protocol.name} protocol has no such mark, so they count like any other."
            )
    yield from _left_out_by_loader(protocol, truth)
    ids = truth.origin.ids
    rows = np.flatnonzero(ids == 0).tolist() if ids is not None and protocol.summary in _LOSE_ID_0 else []
    if rows and (outcomes.links.object == rows[0]).any():
        yield (
            f"{truth.origin.at(rows[0])} has the id 0. Its match counts here; the reference takes 0 for "
            "'no match', and gives a lower AP."
        )


def _left_out_by_loader(protocol: Protocol, truth: GroundTruth) -> Iterator[str]:
    if protocol.dropped_flags & Flag.REPEATED and (is_repeat := (truth.flags & np.uint8(Flag.REPEATED)) != 0).any():
        yield (
            f"Left out {plural(int(is_repeat.sum()), 'repeated label row')}, as Ultralytics does; the first is "
            f"{truth.origin.at(int(is_repeat.argmax()))}."
        )
    if protocol.skips_corrupt_images and truth.corrupt_images:
        reasons = "; ".join(list(truth.corrupt_images.values())[:3])
        yield (
            f"Left out {plural(len(truth.corrupt_images), 'image')} that Ultralytics skips as corrupt, with their "
            f"objects and detections: {reasons}."
        )
