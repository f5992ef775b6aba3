"""From loaded ground truth and detections to outcomes."""

from collections.abc import Iterable
from dataclasses import replace

from detval.data.dataset import Detections, GroundTruth
from detval.engine.geometry import make_geometry
from detval.engine.matching import match
from detval.engine.outcomes import Outcomes
from detval.engine.protocol import Protocol
from detval.engine.scope import Scope, make_scope
from detval.engine.scorecard import Inputs
from detval.io.keys import Key


def match_inputs(
    truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    threads: int,
    image_ids: Iterable[Key] | None = None,
    classes: Iterable[Key] | None = None,
) -> tuple[Outcomes, Scope, int, Inputs]:
    """The arguments of a `Scorecard`."""
    if truth.normalised:  # No area in pixels is known, so no object is in a range of sizes.
        whole, *sized = protocol.area_ranges
        protocol = replace(protocol, area_ranges=(whole, *((name, -1.0, -1.0) for name, _, _ in sized)))
    scope = make_scope(truth, detections, protocol, image_ids, classes)
    geometry = make_geometry(truth, detections, protocol, threads)
    return (
        match(truth, detections, geometry, protocol, scope, threads),
        scope,
        threads,
        Inputs(truth, detections, geometry),
    )
