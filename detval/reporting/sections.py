"""The sections that reports on detectors and on classifiers share."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from detval.analysis.calibration import Calibration
from detval.analysis.confusion import ConfusionMatrix
from detval.charts import curves as charts
from detval.charts.names import short_names
from detval.charts.subjects import Curves
from detval.display.explanation_tables import calibration_table
from detval.display.table import Table, printable, source_lines
from detval.reporting.blocks import Link, Matrix, Square, TableBlock, Widget
from detval.reporting.examples import MATRIX_CLASSES, Examples, confusions_of
from detval.reporting.figures import Figure
from detval.reporting.page import Section
from detval.runtime.output import PathLike

_MOST_CONFUSIONS = 10


def base_name(path: PathLike) -> str:
    """Without its folders, which a report that is passed on should not give away."""
    return os.path.basename(os.path.abspath(path))


def what_was_read(sources: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return source_lines({side: {**source, "path": base_name(source["path"])} for side, source in sources.items()})


def precision_recall_figure(curves: Curves) -> Figure:
    return Figure(
        charts.precision_recall(curves), "An envelope is the best precision at each recall or any higher one."
    )


def f_beta_figure(curves: Curves) -> Figure:
    return Figure(charts.f_beta(curves), "The legend gives each line's peak, and the threshold at which it lies.")


def matrix_block(matrix: ConfusionMatrix, title: str, examples: Examples) -> Matrix | None:
    reduced, sources = matrix.reduced(MATRIX_CLASSES)
    if not reduced.cells.counts.any():
        return None
    names, counts, shares = list(map(str, reduced.labels)), reduced.counts.tolist(), reduced.normalised().tolist()

    def square(row: int, column: int) -> Square:
        look = "right" if sources[row] >= 0 else "mixed"  # The sum of the other classes holds both right and wrong.
        href = examples.of_cell(names[row], names[column])
        return Square(counts[row][column], shares[row][column], look if row == column else "wrong", href)

    rows = [[square(row, column) for column in range(len(names))] for row in range(len(names))]
    note = "Each count is shaded by its share of the row, and leads to its examples."
    return Matrix(title, note, short_names(names), list(map(printable, names)), rows)


def confusions_block(matrix: ConfusionMatrix, examples: Examples) -> TableBlock | None:
    rows = [examples.row_of(confusion) for confusion in confusions_of(matrix)[:_MOST_CONFUSIONS]]
    table = Table("The classes most often confused", ["truth → taken for", "count", "share of the truth"], rows)
    return TableBlock(table, is_half=True) if rows else None


def kind_cell(kind: str, examples: Examples | None, name: str = "") -> str:
    return Link.to(kind, examples.of_kind(kind, name) if examples else "")


def gallery_section(lead: str, kinds: Mapping[str, str], roles: Mapping[str, str], remark: str) -> Section:
    settings = {"kinds": kinds, "roles": roles, "remark": remark}
    return Section("Mistakes", "Mistakes", lead, [Widget("gallery", settings)])


def calibration_section(calibration: Calibration, lead: str) -> Section:
    caption = "Below the diagonal the scores are too confident, and above it too modest."
    table = calibration_table(calibration)
    block = TableBlock(replace(table, title="Bins of scores"), is_half=True)
    if not table.rows:
        return Section("Calibration", table.title, "", [block] * (not calibration.is_probability))
    return Section("Calibration", table.title, lead, [Figure(charts.reliability(calibration), caption), block])
