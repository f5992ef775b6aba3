"""Each class's own view, and its answers for the threshold that moves."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal

import numpy as np

from detval.analysis.operating import OperatingPoint, find_point
from detval.charts.chart import Chart, Series, thinned
from detval.charts.curves import envelope_steps
from detval.charts.subjects import Curves
from detval.display.table import Table, printable, shown
from detval.engine.curves import Curve
from detval.reporting.blocks import Link, Rows, Widget, address, script_rows
from detval.reporting.examples import Examples
from detval.reporting.figures import Figure, stroke_of
from detval.reporting.page import Section
from detval.reporting.thresholds import FINEST_GRID, Grid, answers_of
from detval.runtime.arrays import Array

MOST_FEATURED = 2000
_STEPS_OF_ALL_CURVES = 5000
_SLIDER_STEPS = 100
_NOTHING = np.empty(0)
_CLASS_CHART = Chart(
    "Precision and recall",
    "recall",
    "precision",
    [Series(_NOTHING, _NOTHING, "measured", 0, "thin"), Series(_NOTHING, _NOTHING, "envelope", 0, steps="steps-pre")],
)
_POINT_CHART = Chart("", "recall", "precision", [Series(_NOTHING, _NOTHING), Series(_NOTHING, _NOTHING, "", 1, "dots")])


class ClassViews:
    """`table` is the table of classes from the worst up, in which those that are `featured` link to their views.

    `lengths` are the most points that each class's curve can have, and `scores` are all the scores.
    """

    def __init__(
        self, classes: Table, ranked_by: str, curves: Curves | None, lengths: Mapping[str, int], scores: Array
    ) -> None:
        self.table = _worst_first(classes, ranked_by)
        self.featured = [str(row[0]) for row in self.table.rows[:MOST_FEATURED]]
        self.best: dict[str, OperatingPoint] = {}  # by F1
        self.best_thresholds: dict[str, Decimal] = {}  # as they are written
        self._paths: dict[str, list[str]] = {}
        self._answers: list[dict[str, object]] = []  # Those of all classes pooled come first.
        self._where = curves.where if curves else ""
        is_finite = np.isfinite(scores)
        self._score_range = float(scores.min(initial=0, where=is_finite)), float(scores.max(initial=1, where=is_finite))
        if curves:
            self._read(curves, lengths)

    def _read(self, curves: Curves, lengths: Mapping[str, int]) -> None:
        """In one pass, which holds one curve at a time."""
        labels = {name: label for label, name in enumerate(curves.classes.names) if not np.isnan(curves.ap[label])}
        names = [name for name in self.featured if name in labels]
        grid = Grid.within_budget([lengths[name] for name in names], self._score_range)
        if curves.pooled and (pooled := curves.pooled().by_threshold()).positives:
            self._answers.append(answers_of("", pooled, Grid(FINEST_GRID, self._score_range), curves.writer(pooled)))
        steps = int(np.clip(_STEPS_OF_ALL_CURVES / max(len(names), 1), 8, 100))
        for name in names:
            curve = curves.curve(labels[name])
            self._paths[name] = _paths(curve, steps)
            points = curve.by_threshold()
            write, self.best[name] = curves.writer(points), find_point(points)
            self.best_thresholds[name] = write(self.best[name].threshold)
            self._answers.append(answers_of(printable(name), points, grid, write))

    def section(self, errors: Table | None, has_matrix: bool) -> Section:
        """`errors` has the title, headings and note of each class's table of errors."""
        settings = {
            "headings": self.table.headings[1:],
            "figure": Figure(replace(_CLASS_CHART, title=_CLASS_CHART.title + self._where), ""),
            "errors": errors,
            "has_matrix": has_matrix,
        }
        return Section("Class", "One class", "", [Widget("class_view", settings) if self.featured else None])

    def threshold_widget(self, rate: str, short_rate: str) -> Widget | None:
        """`rate` says what false positives are measured against."""
        settings = {"figure": Figure(_POINT_CHART, ""), "rate": rate, "short_rate": short_rate}
        return Widget("threshold_view", settings) if self._answers else None

    def data(self, examples: Examples | None, errors_of: Callable[[str], Rows]) -> dict[str, object]:
        """For the script. `errors_of` gives a class's table of errors."""
        views = [
            {
                "name": printable(name),
                "numbers": list(map(shown, row[1:])),
                "paths": self._paths.get(name),
                "errors": script_rows(errors_of(name)),
                "confusions": script_rows(list(map(examples.row_of, examples.confusions[name])) if examples else []),
            }
            for name, row in zip(self.featured, self.table.rows, strict=False)
        ]
        stops = {aim: wishes.tolist() for aim, wishes in Grid(_SLIDER_STEPS, self._score_range).wishes.items()}
        return {"classes": views, "curves": self._answers, "stops": stops}


def _worst_first(table: Table, column: str) -> Table:
    """Classes whose value is undefined come last."""
    at = list(table.headings).index(column)
    order = np.argsort([row[at] for row in table.rows], kind="stable").tolist()
    rows = [list(table.rows[position]) for position in order]
    for row in rows[:MOST_FEATURED]:
        row[0] = Link.to(row[0], address("class", name=row[0]))
    note = f" Only the worst {MOST_FEATURED:,} have a view of their own." if len(rows) > MOST_FEATURED else ""
    return replace(table, title="", rows=rows, note=f"{table.note}{note}".strip())


def _paths(curve: Curve, steps: int) -> list[str]:
    lines = (thinned(curve.recall, curve.precision, steps=steps), thinned(*envelope_steps(curve), steps=steps))
    looks = zip(_CLASS_CHART.series, lines, strict=True)
    return [stroke_of(series._replace(x=x, y=y), _CLASS_CHART).path for series, (x, y) in looks]
