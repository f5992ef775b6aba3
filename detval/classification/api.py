"""The functions that score a classifier."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Annotated, Any

import numpy as np

from detval.classification import ranking
from detval.classification.result import ClassificationResult
from detval.classification.samples import make_samples
from detval.classification.table import read_labels
from detval.errors import InputError, quote, require_choice
from detval.options import INTERPOLATIONS, Key, ThreadOptions, Unpack
from detval.runtime.declared import Option, takes
from detval.runtime.output import PathLike, guarded
from detval.runtime.threads import thread_count


def average_precision(labels: Any, scores: Any, interpolation: str = "none", *, positive: Any = None) -> float:
    """The AP of binary labels ranked by their scores. Tied scores form one threshold.

    `interpolation` is "none" (scikit-learn's), "all-point", "11-point" or "101-point". `positive` names the class
    that the scores are for, unless that is plain, as with 0 and 1. With no positive sample, AP is NaN.

    >>> round(average_precision([1, 0, 1, 1, 0], [0.96, 0.94, 0.92, 0.90, 0.88]) * 36, 9)
    29.0
    """
    require_choice("interpolation", interpolation, ranking.NAMES)
    samples = make_samples(labels, None, scores, None, positive)
    if samples.scores is None or samples.scores.shape[1] != 1:
        raise InputError("scores: expected one for each sample; evaluate_classification takes a column for each class")
    ap = float(ranking.areas(samples, samples.scores, 1)[0][0, ranking.NAMES.index(interpolation)])
    if np.isnan(ap):
        warnings.warn("No sample is positive, so AP is undefined.", RuntimeWarning, stacklevel=2)
    return ap


def evaluate_classification(
    labels: Any,
    predictions: Any = None,
    scores: Any = None,
    *,
    classes: Sequence[Any] | None = None,
    positive: Any = None,
    score_threshold: float | None = None,
    beta: float = 1.0,
    top_k: int | Sequence[int] | None = None,
    interpolation: str = "none",
    threads: int | None = None,
) -> ClassificationResult:
    """Score a binary, multi-class or multi-label classifier, from its predicted labels, its scores, or both.

    Args:
        labels: Each sample's class, as an integer or a name. Multi-label: N x K flags, or a set for each sample.
            One-hot rows with softmax scores or logits are multi-class, unless `score_threshold` is given.
        predictions: Like `labels`. By default the highest score, or the scores that reach `score_threshold`.
        scores: N x K, or for two classes N scores of the positive one. The result keeps a reference to them.
        classes: The class of each column. By default a data frame's column names, 0 to K - 1 if the labels are
            among those, or else the sorted labels.
        positive: The positive class of a binary task, unless that is plain, as with 0 and 1 or no and yes.
        score_threshold: For binary and multi-label scores. By default 0.5, or 0 if they are not probabilities.
        beta: Adds F-beta. 0 gives precision, and infinity recall.
        top_k: For top-k accuracy. By default 5 with more than five classes, and 2 with more than two.
        interpolation: Of AP: "none", "all-point", "11-point" or "101-point".

    >>> evaluate_classification(["cat", "cat", "dog"], ["cat", "dog", "dog"]).per_class["cat"]["recall"]
    0.5
    """
    require_choice("interpolation", interpolation, ranking.NAMES)
    if score_threshold is not None and (np.isnan(score_threshold) or predictions is not None):
        raise InputError(f"score_threshold: found {quote(score_threshold)}, expected a number, and no predictions")
    samples = make_samples(labels, predictions, scores, classes, positive, has_threshold=score_threshold is not None)
    columns = 0 if samples.scores is None or samples.is_multi_label else samples.scores.shape[1]
    if top_k is None:
        top_k = [5] if columns > 5 else [2] if columns > 2 else []
    ks = list(top_k) if isinstance(top_k, Sequence | np.ndarray) else [top_k]
    if ks and (columns < 2 or not all(isinstance(k, Integral) and k >= 1 for k in ks)):
        expected = "whole numbers of 1 or more, with one label a sample and a column of scores for each class"
        raise InputError(f"top_k: found {quote(top_k)}, expected {expected}")
    return ClassificationResult(samples, score_threshold, beta, ks, interpolation, thread_count(threads))


class FileOptions(ThreadOptions, total=False):
    """Those of `evaluate_classification` that a table does not give."""

    classes: Annotated[Sequence[Key] | None, Option("The class of each column of scores.")]
    positive: Annotated[Key | None, Option("The positive class of a binary task.", metavar="CLASS")]
    score_threshold: Annotated[float | None, Option("For binary and multi-label scores.", "0.5")]
    beta: Annotated[float | None, Option("Add F-beta.")]
    top_k: Annotated[int | Sequence[int] | None, Option("For top-k accuracy.")]
    interpolation: Annotated[str | None, Option("Of AP.", "none", choices=INTERPOLATIONS[:4])]


@takes(FileOptions)
def classify_file(
    path: PathLike,
    *,
    label_column: str | None = None,
    prediction_column: str | None = None,
    score_columns: Sequence[str] | None = None,
    label_separator: str | None = None,
    **options: Unpack[FileOptions],
) -> ClassificationResult:
    """`evaluate_classification` for a table, whose columns are recognised by name unless they are given."""
    columns = {"label_column": label_column, "prediction_column": prediction_column, "score_columns": score_columns}
    with guarded() as run:
        table = read_labels(path, {**columns, "label_separator": label_separator, **options})
    try:
        result = evaluate_classification(table.labels, table.predictions, table.scores, **{**table.options, **options})
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    result.warnings[:0] = table.warnings
    result.sources, result.input_files = {"table": table.choices.to_dict()}, frozenset(run.inputs)
    return result
