"""The tables that show one evaluation."""

from collections.abc import Mapping
from dataclasses import astuple

import numpy as np

from detval.analysis.bootstrap import SCOPE_OF_INTERVALS, Intervals
from detval.analysis.confusion import ConfusionMatrix
from detval.analysis.operating import OperatingPoint, ThresholdWriter
from detval.display.table import Table
from detval.engine.protocol import Protocol
from detval.engine.scorecard import Scorecard
from detval.errors import plural

ALL_CLASSES = "(all)"
_VOC_INTERPOLATIONS = ("11-point", "all-point")
_WIDEST_MATRIX = 12
_MOST_MISTAKES = 20


def describe(protocol: Protocol) -> str:
    """Such as 'coco, bbox, IoU 0.5:0.95, 101-point'."""
    thresholds = protocol.iou_thresholds
    is_grid = len(thresholds) > 3 and np.allclose(np.diff(thresholds, 2), 0, atol=1e-9)
    iou = (
        f"{thresholds[0]:g}:{thresholds[-1]:g} ({len(thresholds)})"
        if is_grid
        else ",".join(f"{t:g}" for t in thresholds)
    )
    parts = [protocol.name, protocol.iou_type, f"{protocol.needs.measure} {iou}", f"{protocol.interpolation} AP"]
    return ", ".join([*parts, "class-agnostic"] if protocol.class_agnostic else parts)


def _side_by_side(card: Scorecard) -> dict[str, np.typing.NDArray[np.float64]]:
    """Each class's AP under both VOC interpolations, which papers mix up. Only VOC counts inclusive pixels."""
    if not card.protocol.box_pixel or card.protocol.interpolation not in _VOC_INTERPOLATIONS:
        return {}
    return {name: card.ap_under(name).mean(axis=1) for name in _VOC_INTERPOLATIONS}


def summary_table(card: Scorecard, intervals: Intervals | None = None) -> Table:
    rows = [[name, value] for name, value in card.metrics.items()]
    headings = ["metric", "value"]
    if intervals:
        headings.append(f"{intervals.resampling.confidence:.0%} interval")
        rows = [[*row, intervals.metrics.get(str(row[0]))] for row in rows]
    for name, ap in _side_by_side(card).items():
        mean = float(np.nanmean(ap)) if not np.isnan(ap).all() else None
        rows.append([f"{card.headline}, {name}", mean, *[None] * (len(headings) - 2)])
    objects, detections = (int(sum(row[key] for row in card.per_class.values())) for key in ("objects", "detections"))
    counts = (card.scope.image_count, objects, detections)
    note = ", ".join(plural(count, noun) for count, noun in zip(counts, ("image", "object", "detection"), strict=True))
    note = f"Scored {note}. {SCOPE_OF_INTERVALS}" if intervals else f"Scored {note}."
    return Table(f"Protocol: {describe(card.protocol)}", headings, rows, note)


def class_table(card: Scorecard, intervals: Intervals | None = None) -> Table:
    per_class = card.per_class
    known = next(iter(per_class.values()), {})

    def column(key: str) -> list[object]:
        return [row[key] for row in per_class.values()]

    columns = {f"AP {name}": ap.tolist() for name, ap in _side_by_side(card).items()} or {"AP": column("AP")}
    if intervals:
        columns[f"{intervals.resampling.confidence:.0%} interval"] = list(intervals.per_class.values())
    columns |= {
        key: column(key) for key in ("AP50", "AP75", "objects", "tp", "fp", "recall", "mean_iou") if key in known
    }
    rows = [
        row
        for row, name in zip(zip(per_class, *columns.values(), strict=True), per_class, strict=True)
        if per_class[name]["objects"] or per_class[name]["fp"]
    ]
    threshold = card.protocol.iou_thresholds[card.protocol.threshold_index(None)]
    measure = card.protocol.needs.measure
    note = f"Counts are at {measure} {threshold:g}, for all scores."
    if len(rows) < len(per_class):
        note += f" Not shown: {plural(len(per_class) - len(rows), 'class')} with no object and no detection."
    if intervals:
        note += f" {SCOPE_OF_INTERVALS}"
    return Table("Classes", ["class", *(name.replace("mean_iou", f"mean {measure}") for name in columns)], rows, note)


def operating_table(title: str, points: Mapping[str, OperatingPoint], beta: float, write: ThresholdWriter) -> Table:
    headings = ["class", "threshold", "tp", "fp", "fn", "precision", "recall", f"F{beta:g}", "fp/image"]
    rows = [[name, write(point.threshold), *astuple(point)[1:-1]] for name, point in points.items()]
    if all(point.reached for point in points.values()):
        return Table(title, headings, rows)
    rows = [[*row, "" if point.reached else "not reached"] for row, point in zip(rows, points.values(), strict=True)]
    return Table(
        title, [*headings, "target"], rows, "Where the target cannot be reached, the row is the nearest point."
    )


def confusion_table(matrix: ConfusionMatrix, title: str = "Confusion", by: str | None = None) -> Table:
    """The whole matrix if it fits on a screen, and otherwise its largest mistakes. `by` normalises it."""
    labels = list(map(str, matrix.labels))
    if len(labels) > _WIDEST_MATRIX:
        rows = [[str(truth), str(said), count] for truth, said, count in matrix.mistakes(_MOST_MISTAKES)]
        return Table(f"{title}: the commonest mistakes", ["truth", "prediction", "count"], rows)
    cells = (matrix.counts if by is None else matrix.normalised(by)).tolist()
    rows = [[label, *row] for label, row in zip(labels, cells, strict=True)]
    return Table(title, ["truth", *labels], rows, "Rows are the truth, and columns the prediction.")
