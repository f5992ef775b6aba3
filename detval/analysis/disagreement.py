"""Why tools disagree: the same detections under other protocols, and the way between two, one rule at a time."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from detval.data.dataset import Flag
from detval.engine.geometry import make_geometry
from detval.engine.matching import match
from detval.engine.protocol import Protocol, make_protocol
from detval.engine.scorecard import Scorecard

COMPARED = ("voc07", "voc12", "coco", "ultralytics")
_NAMED_RULES = {
    "interpolation": ("interpolation", "epsilon"),
    "matching": (),  # All that the others leave.
    "pixel convention": ("pixel", "clips_boxes"),
    "ignore rule": ("ignored_flags", "region_flags", "dropped_flags", "ignored_last", "federated", "area_ranges"),
    "cap": ("max_detections", "cap_scope"),
    "thresholds": ("iou_thresholds",),
}
_NOT_RULES = ("name", "summary", "extra_metrics", "ranges_by", "drops_unknown_images", "skips_corrupt_images")
_NOT_MATCHING = (*_NOT_RULES, *(name for names in _NAMED_RULES.values() for name in names))
RULES = _NAMED_RULES | {"matching": tuple(f.name for f in fields(Protocol) if f.name not in _NOT_MATCHING)}


class Step(NamedTuple):
    rule: str
    before: str  # What the rule is under each protocol.
    after: str
    ap: float  # once this rule and all before it have changed
    change: float


@dataclass(frozen=True)
class Bridge:
    """The steps' changes add up to `end_ap - start_ap`. Each depends on the rules that changed before it."""

    start: str
    end: str
    start_ap: float
    end_ap: float
    steps: list[Step]


class Rescorer:
    """Scores a result's detections under other rules, each set of rules once."""

    def __init__(self, card: Scorecard) -> None:
        self._card, self._inputs = card, card.inputs
        self._known = {card.protocol.headline_only(): card.metrics[card.headline]}

    def _named(self, protocol: str | Protocol | None) -> Protocol:
        own = self._card.protocol
        if protocol is None or isinstance(protocol, Protocol):
            return replace(protocol or own, class_agnostic=own.class_agnostic)
        named = make_protocol(
            protocol, iou_type=own.iou_type, class_agnostic=own.class_agnostic, sigmas=own.sigmas or None
        )
        return replace(named, input_size=named.input_size and (own.input_size or named.input_size))

    def _ap(self, protocol: Protocol) -> float:
        """NaN where inclusive pixels would need the sizes of normalised images."""
        protocol, card, inputs = protocol.headline_only(), self._card, self._inputs
        if inputs.truth.normalised and protocol.box_pixel:
            return np.nan
        if protocol not in self._known:
            geometry = inputs.geometry
            if protocol.needs.is_box or _overlap_rules(protocol) != _overlap_rules(card.protocol):
                geometry = make_geometry(inputs.truth, inputs.detections, protocol, card.threads)
            outcomes = match(inputs.truth, inputs.detections, geometry, protocol, card.scope, card.threads)
            self._known[protocol] = Scorecard(outcomes, card.scope, card.threads).metrics["mAP"]
        return self._known[protocol]

    def under_protocols(self) -> dict[str, float]:
        return {name: self._ap(self._named(name)) for name in COMPARED}

    def bridge(self, start: str | Protocol | None, end: str | Protocol) -> Bridge:
        first, last = self._named(start), self._named(end)
        steps, current = [], first
        for rule, names in RULES.items():
            following = replace(current, **{name: getattr(last, name) for name in names})
            ap = self._ap(following)
            steps.append(Step(rule, _wording(rule, first), _wording(rule, last), ap, ap - self._ap(current)))
            current = following
        return Bridge(first.name, last.name, self._ap(first), self._ap(last), steps)


def _overlap_rules(protocol: Protocol) -> tuple[object, ...]:
    """Those on which shapes other than boxes depend. Measuring such shapes again is slow."""
    grid = protocol.input_size and (protocol.input_size, protocol.dropped_flags)
    return protocol.box_area_share, protocol.ignores_empty_poses, protocol.probiou, grid


def _wording(rule: str, protocol: Protocol) -> str:
    thresholds, caps = protocol.iou_thresholds, protocol.max_detections
    ignored = [flag.name.lower().replace("_", " ") for flag in Flag if flag & protocol.ignored_flags]
    return {
        "interpolation": protocol.interpolation,
        "matching": "a taken object blocks" if protocol.best_blocks else "the next best object",
        "pixel convention": "+1 pixel" if protocol.box_pixel else "continuous",
        "ignore rule": ", ".join(ignored) or "none",
        "cap": f"{caps[-1]:,}" if caps else "none",
        "thresholds": f"{thresholds[0]:g}" + (f" to {thresholds[-1]:g}" if len(thresholds) > 1 else ""),
    }[rule]
