"""The confusion matrix as a picture."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array

from detval.analysis.confusion import ConfusionMatrix
from detval.analysis.operating import ThresholdWriter
from detval.charts.names import short_names
from detval.charts.subjects import Scored
from detval.errors import InputError, quote
from detval.plot import style
from detval.plot.style import AS_TEXT, SMALL
from detval.result import Result

_CELL = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 0.47


def confusion_matrix(
    subject: Scored | ConfusionMatrix,
    ax: Axes | None = None,
    *,
    score_threshold: float | None = None,
    iou: float | None = None,
    limit: int = 20,
) -> Axes:
    """Counts, shaded by their share of the row: blue on the diagonal and orange off it.

    A detector's matrix is by default at the threshold of its best F1. Of more than `limit` classes, those most often
    confused are shown and the rest are summed. Classes with no count at all are left out.
    """
    if limit < 1:
        raise InputError(f"limit: found {quote(limit)}, expected 1 or more")
    title = "Confusion"
    if isinstance(subject, Result):
        if score_threshold is None:
            score_threshold = subject.operating_point(iou=iou).threshold
        if np.isfinite(score_threshold):
            title += f" at score {ThresholdWriter(subject.outcomes.score)(score_threshold)}"
        subject = subject.confusion_matrix(score_threshold, iou=iou)
    elif not isinstance(subject, ConfusionMatrix):
        subject = subject.confusion_matrix()
    matrix, sources = subject.reduced(limit)
    size, is_new = len(matrix.labels), ax is None
    ax = style.start(ax, title, "prediction", "truth")
    if is_new and size > 10:
        ax.figure.set_size_inches(2.2 + 0.36 * size, 1.8 + 0.28 * size)  # type: ignore[union-attr]
    names = short_names(matrix.labels)
    ax.set_xticks(range(size), names, rotation=40, ha="right", rotation_mode="anchor", **AS_TEXT)
    ax.set_yticks(range(size), names, **AS_TEXT)
    ax.set(xlim=(-0.5, max(size, 1) - 0.5), ylim=(max(size, 1) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.grid(False)

    rows, columns = np.nonzero(matrix.counts)
    # Shades are opacities, so that they and the figures on them read on any background.
    colours = to_rgba_array([style.RED, style.BLUE])[(rows == columns).astype(np.int64)]
    is_mixed = (rows == columns) & (np.array(sources, np.int64)[rows] < 0)  # It holds both right and wrong.
    colours[is_mixed] = to_rgba_array(style.GREY)
    colours[:, 3] = 0.06 + 0.56 * np.sqrt(matrix.normalised()[rows, columns])
    cells = np.column_stack([columns, rows])[:, None] + _CELL
    ax.add_collection(PolyCollection(list(cells), facecolors=colours, linewidths=0))
    look = {"ha": "center", "va": "center", "color": style.ink(ax), "fontsize": SMALL - (size > 10)}
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        ax.text(column, row, _brief(int(matrix.counts[row, column])), in_layout=False, **look)
    return ax


def _brief(count: int) -> str:
    return str(count) if count < 10**4 else f"{count / 1e3:.0f}k" if count < 10**6 else f"{count / 1e6:.1f}M"
