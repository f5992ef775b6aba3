"""Which plots suit a result, and plots as files."""

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes

from detval.classification import ClassificationResult
from detval.errors import InputError, require_choice
from detval.plot.confusion import confusion_matrix
from detval.plot.curves import f_beta, precision_recall, reliability, roc
from detval.plot.scores import ap_per_class, ap_per_iou, checkpoints, error_breakdown
from detval.result import Result
from detval.runtime.output import PathLike, guarded, note_inputs, plan_output, replacing
from detval.workflows.compare import Comparison
from detval.workflows.explain import Explanation

PLOT_FORMATS = ("png", "svg")
_PNG_DPI = 160

Plots = dict[str, Callable[..., Axes]]


def plots_of(subject: Any, iou: float | None = None) -> Plots:
    """Each plot that suits a subject, by its function's name and ready to be called."""
    if isinstance(subject, Comparison):
        return _bound(subject, checkpoints)
    if isinstance(subject, Explanation):
        if not (subject.result and subject.errors):
            return {}
        own = _bound(subject.errors, error_breakdown) | _bound(subject.calibration, reliability)
        return plots_of(subject.result, subject.errors.iou) | own
    if isinstance(subject, Result):
        plots = _bound(subject, precision_recall, roc, f_beta, reliability, iou=iou) | _bound(subject, ap_per_class)
        if len(subject.protocol.iou_thresholds) > 1:
            plots |= _bound(subject, ap_per_iou)
        return plots | (_bound(subject, confusion_matrix, error_breakdown, iou=iou) if subject.has_surroundings else {})
    if not isinstance(subject, ClassificationResult):
        expected = "a Result, Explanation, Comparison or ClassificationResult"
        raise InputError(f"subject: found a {type(subject).__name__}, expected {expected}")
    plots = _bound(subject, precision_recall, roc, f_beta, reliability, ap_per_class) if subject.has_scores else {}
    return plots | ({} if subject.task == "multi-label" else _bound(subject, confusion_matrix))


def _bound(subject: Any, *plots: Callable[..., Axes], **options: Any) -> Plots:
    return {plot.__name__: partial(plot, subject, **options) for plot in plots}


@contextlib.contextmanager
def _for_viewers() -> Iterator[None]:
    """SVG with real text, which its viewer draws in any script, and with the same ids on every run."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "detval"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def picture(ax: Axes, plot_format: str) -> bytes:
    """The figure that holds `ax`, as the content of a file."""
    stream, figure = io.BytesIO(), ax.figure.figure
    if plot_format == "png":
        figure.savefig(stream, format="png", dpi=_PNG_DPI)
    else:
        with _for_viewers():
            figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return stream.getvalue()


def save_plots(subject: Any, folder: PathLike, plot_format: str = "png", *, iou: float | None = None) -> list[Path]:
    """Write every plot that suits a Result, Explanation, Comparison or ClassificationResult, and return the paths.

    Each file is named after its function, such as roc.png, and is replaced whole; other files in the folder stay.
    Nothing is written unless all can be drawn. `iou` is a Result's threshold for the plots that need one.
    """
    require_choice("plot_format", plot_format, PLOT_FORMATS)
    plots = {Path(folder, f"{name}.{plot_format}"): plot for name, plot in plots_of(subject, iou).items()}
    with guarded():
        note_inputs(subject.input_files)
        for path in plots:
            plan_output(path)
    files = {path: picture(plot(), plot_format) for path, plot in plots.items()}
    for path, content in files.items():
        with replacing(path) as draft:
            draft.write_bytes(content)
    return list(files)
