"""The sections that reports on detectors and on classifiers share."""

import os
from typing import Any

from detval.analysis.calibration import Calibration
from detval.analysis.confusion import BACKGROUND, ConfusionMatrix
from detval.display.explanation_tables import calibration_table
from detval.display.table import Table
from detval.plot.saving import Plots
from detval.reporting.figures import figure
from detval.reporting.page import Figure, Section, TableBlock
from detval.runtime.declared import is_path

_MOST_BARS = 24
_MOST_MISTAKES = 10


def source_name(source: Any, otherwise: str) -> str:
    """Without its folders, which a report that is passed on should not give away."""
    return os.path.basename(os.path.abspath(source)) if is_path(source) else otherwise


def class_figure(plots: Plots) -> Figure | None:
    return figure(plots.get("ap_per_class"), "The dashed line is the mean over classes.", limit=_MOST_BARS)


def precision_recall_figure(plots: Plots) -> Figure | None:
    caption = "An envelope is the best precision at each recall or any higher one."
    return figure(plots.get("precision_recall"), caption)


def f_beta_figure(plots: Plots) -> Figure | None:
    return figure(plots.get("f_beta"), "The legend gives each line's peak, and the threshold at which it lies.")


def confusion_figure(plots: Plots, **options: Any) -> Figure | None:
    caption = "Each cell is a count, shaded by its share of the row. Off the diagonal are the mistakes."
    return figure(plots.get("confusion_matrix"), caption, **options)


def mistakes_table(matrix: ConfusionMatrix) -> TableBlock | None:
    """Between classes: what goes to or comes from the background would crowd those out."""
    size = len(matrix.labels) - (matrix.labels[-1:] == [BACKGROUND])
    mistakes = ConfusionMatrix(matrix.labels[:size], matrix.counts[:size, :size]).mistakes(_MOST_MISTAKES)
    totals = dict(zip(matrix.labels[:size], matrix.counts[:size].sum(axis=1).tolist(), strict=True))
    rows = [[str(truth), str(said), count, count / totals[truth]] for truth, said, count in mistakes]
    table = Table("The classes most often confused", ["truth", "taken for", "count", "share of the truth"], rows)
    return TableBlock(table, is_half=True) if rows else None


def calibration_section(plots: Plots, calibration: Calibration, lead: str) -> Section:
    caption = "Below the diagonal the scores are too confident, and above it too modest."
    table = calibration_table(calibration)
    block = TableBlock(Table("Bins of scores", table.headings, table.rows, table.note), is_half=True)
    if not table.rows:
        return Section("Calibration", table.title, "", [block] * (not calibration.is_probability))
    return Section("Calibration", table.title, lead, [figure(plots["reliability"], caption), block])
