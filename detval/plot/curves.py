"""Plots along the score threshold: precision-recall, ROC, F-beta and reliability."""

from matplotlib.axes import Axes

from detval.analysis.calibration import Calibration
from detval.charts import curves as charts
from detval.charts.subjects import ClassChoice, Curves, Scored, calibration_of
from detval.plot.drawing import draw


def precision_recall(
    result: Scored, ax: Axes | None = None, *, classes: ClassChoice = None, iou: float | None = None
) -> Axes:
    """Each class's interpolated envelope over its measured curve, and the mean envelope.

    Of more than six classes, the best, the median and the worst are named, and up to 40 are drawn in grey.
    `classes` picks others. `iou` is one of the evaluated thresholds: by default 0.5, or else the lowest.
    """
    return draw(charts.precision_recall(Curves.of(result, iou), classes), ax)


def roc(result: Scored, ax: Axes | None = None, *, classes: ClassChoice = None, iou: float | None = None) -> Axes:
    """True against false positive rate. A detector has no true negatives, so its false positives are per image.

    `classes` and `iou` are as in `precision_recall`.
    """
    return draw(charts.roc(Curves.of(result, iou), classes), ax)


def f_beta(
    result: Scored, ax: Axes | None = None, *, beta: float = 1.0, classes: ClassChoice = None, iou: float | None = None
) -> Axes:
    """F-beta of what scores each threshold or more, with each line's peak and the threshold that gives it.

    `classes` and `iou` are as in `precision_recall`.
    """
    return draw(charts.f_beta(Curves.of(result, iou), beta, classes), ax)


def reliability(
    subject: Scored | Calibration, ax: Axes | None = None, *, bins: int = 10, iou: float | None = None
) -> Axes:
    """The share that is right against the mean score, for each bin of scores. On the diagonal they agree."""
    if not isinstance(subject, Calibration):
        subject = calibration_of(subject, bins, iou)
    return draw(charts.reliability(subject), ax)
