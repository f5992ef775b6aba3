"""The tables that explain a result."""

from collections.abc import Mapping, Sequence

import numpy as np

from detval.analysis.calibration import Calibration
from detval.analysis.disagreement import Bridge
from detval.analysis.error_kinds import KINDS, ErrorAnalysis
from detval.analysis.misreadings import Misreading
from detval.display.result_tables import describe
from detval.display.table import Table, shown
from detval.engine.protocol import Protocol

_CLEAR_GAIN = 1.5
_MOST_CLASSES = 10


def errors_table(errors: ErrorAnalysis) -> Table:
    rows = [[name, kind.count, kind.gain, KINDS[name]] for name, kind in errors.kinds.items()]
    title = f"Where AP is lost: it is {shown(errors.ap)} at {errors.measure} {errors.iou:g}"
    note = "Each gain is from fixing that kind alone, so the gains do not add up."
    return Table(title, ["error", "count", "AP gain", "meaning"], rows, note)


def class_errors_table(errors: ErrorAnalysis) -> Table:
    """For the classes with most to gain."""
    order = np.argsort(-np.nan_to_num(errors.gains).sum(axis=1), kind="stable")[:_MOST_CLASSES].tolist()
    names = [errors.class_names[label] for label in order]
    rows = [
        [name, *(kind.count for kind in errors.per_class[name].values()), *errors.costliest(name)] for name in names
    ]
    note = f"These are the {len(rows)} classes with most to gain." if len(rows) < len(errors.class_names) else ""
    return Table("Errors by class", ["class name", *KINDS, "costliest", "AP gain"], rows, note)


def protocols_table(protocols: Mapping[str, float]) -> Table:
    return Table("The same detections under each protocol", ["protocol", "AP"], list(protocols.items()))


def bridge_table(bridge: Bridge) -> Table:
    rows = [("start", "", "", bridge.start_ap, np.nan), *bridge.steps]
    note = f"The changes add up to {shown(bridge.end_ap - bridge.start_ap)}. Each depends on the steps above it."
    headings = ["rule", bridge.start, bridge.end, "AP", "change"]
    return Table(f"From {bridge.start} to {bridge.end}, one rule at a time", headings, rows, note)


def calibration_table(calibration: Calibration) -> Table:
    edges = calibration.edges.tolist()
    bins = zip(
        edges, edges[1:], calibration.counts.tolist(), calibration.confidence, calibration.precision, strict=False
    )
    rows = [[f"{low:.2f} to {high:.2f}", *values] for low, high, *values in bins if values[0]]
    note = f"Expected calibration error: {shown(calibration.error)}."
    if not calibration.is_probability:
        note = "Some scores lie outside 0 to 1, so they are not probabilities and calibration is undefined."
    return Table("Can the scores be believed?", ["score", "count", "mean score", "precision"], rows, note)


def slices_table(slices: Mapping[str, Mapping[str, float]]) -> Table:
    names = [name for name in next(iter(slices.values())) if name != "images"][:6]
    rows = [[name, row["images"], *(row[metric] for metric in names)] for name, row in slices.items()]
    return Table("Slices", ["slice", "images", *names], rows)


def readings_table(readings: Sequence[Misreading], protocol: Protocol) -> Table:
    written, *others = readings
    possible = [reading for reading in others if reading.refusal is None]
    note = "No other reading is clearly better."
    if possible and (written.refusal or possible[0].ap > max(_CLEAR_GAIN * written.ap, written.ap + 0.01)):
        note = f"The likeliest reading is {possible[0].description}. To apply it, use {possible[0].flags}."
    if len(possible) < len(others):
        note += f" Readings that the data rules out: {len(others) - len(possible)}."
    rows = [[reading.description, reading.ap, reading.flags] for reading in (written, *possible)]
    return Table(f"If the detections were misread ({describe(protocol)})", ["reading", "AP", "option"], rows, note)
