"""The metrics of a classifier."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from detval.analysis.calibration import Calibration, calibrate
from detval.analysis.confusion import ConfusionMatrix
from detval.analysis.rows import Columns, class_rows
from detval.classification import ranking
from detval.classification.label_sets import LabelSets
from detval.classification.samples import Samples
from detval.display.table import ShownAsTables, Table
from detval.engine.curves import Curve, f_beta, ratio
from detval.errors import InputError, listing, plural, quote, require_choice
from detval.io.documents import plain
from detval.io.keys import Key, as_number
from detval.runtime.arrays import Array, Floats
from detval.stored.versions import versions

_ROWS_AT_ONCE = 1 << 12
_UNDEFINED = {
    "precision": "never predicted",
    "recall": "without samples",
    "roc_auc": "without both positive and negative samples",
}


class RocCurve(NamedTuple):
    """It starts at (0, 0), with an infinite threshold."""

    false_positive_rate: Floats
    true_positive_rate: Floats
    thresholds: Floats


class _ByClass(dict[Key, Any]):
    """Class 1 is also found as "1", which is its name in JSON and in a table."""

    def __missing__(self, name: Key) -> Any:
        other = as_number(name) if isinstance(name, str) else str(name)
        if other is None or other not in self:
            raise KeyError(name)
        return self[other]


class ClassificationResult(ShownAsTables):
    """Read `metrics`, `per_class` and `warnings`. Undefined values are NaN, and are left out of means."""

    def __init__(
        self,
        samples: Samples,
        score_threshold: float | None,
        beta: float,
        top_k: Sequence[int],
        interpolation: str,
        threads: int,
    ) -> None:
        self.samples = samples
        self.classes = samples.classes
        self.beta = beta
        self.interpolation = interpolation
        if samples.is_multi_label:
            self.task = "multi-label"
        else:
            self.task = "binary" if len(self.classes) <= 2 else "multi-class"
        self.warnings = list(samples.warnings)
        self.sources: dict[str, dict[str, Any]] = {}  # The table that was read, if one was, as in `Result.sources`.
        self.input_files: frozenset[str] = frozenset()
        self._predicted = self._predictions(score_threshold) if samples.predicted is None else samples.predicted
        self._ap = np.full((len(self.classes), len(ranking.NAMES)), np.nan)
        self.metrics: dict[str, float] = {}
        columns = self._counts()
        self._add_accuracies(columns, top_k)
        columns = self._add_rates(columns) | self._add_areas(columns["support"], threads) | columns
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        self.per_class: dict[Key, dict[str, float]] = _ByClass(
            (name, dict(zip(columns, row, strict=True))) for name, row in zip(self.classes, rows, strict=True)
        )
        self.warnings += self._undefined(columns)

    @property
    def has_scores(self) -> bool:
        return self.samples.scores is not None

    @property
    def scored_classes(self) -> list[Key]:
        """Those that have a curve: with one column of scores, only the positive class."""
        return [self.classes[label] for label in self.samples.scored]

    def _scores(self) -> Array:
        if self.samples.scores is None:
            raise InputError("this needs scores, and only predicted labels were given")
        return self.samples.scores

    def _predictions(self, threshold: float | None) -> Array | LabelSets:
        samples, scores = self.samples, self._scores()
        if not samples.is_multi_label and scores.shape[1] > 1:
            if threshold is None:
                return scores.argmax(axis=1)
            if samples.positive is None:
                raise InputError("score_threshold: it applies to multi-label scores, or to those of a positive class")
            scores = scores[:, samples.positive, None]
        if threshold is None:
            threshold = 0.5 if scores.min() >= 0 and scores.max() <= 1 else 0.0
            if not threshold:
                self.warnings.append("The scores are not probabilities, so they were taken as logits and cut at 0.")
        passes = scores >= np.float64(threshold)
        if samples.is_multi_label:
            return LabelSets.of_flags(passes)
        return (passes[:, 0] == bool(samples.positive)).astype(np.int32)

    def labels(self) -> tuple[Array, Array]:
        """With one label a sample: the true and the predicted position in `classes`."""
        return cast(Array, self.samples.truth), cast(Array, self._predicted)

    def label_sets(self) -> tuple[LabelSets, LabelSets]:
        """Likewise for multi-label data."""
        return cast(LabelSets, self.samples.truth), cast(LabelSets, self._predicted)

    def _counts(self) -> Columns:
        if self.samples.is_multi_label:
            true_sets, said_sets = self.label_sets()
            support, said, tp = (sets.support for sets in (true_sets, said_sets, true_sets & said_sets))
        else:
            truth, predicted = self.labels()
            size = len(self.classes)
            support, said = np.bincount(truth, minlength=size), np.bincount(predicted, minlength=size)
            tp = np.bincount(truth, truth == predicted, size).astype(np.int64)
        return {"support": support, "tp": tp, "fp": said - tp, "fn": support - tp}

    def _add_accuracies(self, counts: Columns, top_k: Sequence[int]) -> None:
        support, metrics = counts["support"], self.metrics
        if self.samples.is_multi_label:  # A sample is right only if its whole set is.
            true_sets, said_sets = self.label_sets()
            metrics["accuracy"] = float((2 * (true_sets & said_sets).sizes == true_sets.sizes + said_sets.sizes).mean())
            metrics["majority_baseline"] = true_sets.commonest_count() / len(true_sets)
            metrics["hamming_loss"] = int(counts["fp"].sum() + counts["fn"].sum()) / (len(true_sets) * len(support))
            return
        truth, _ = self.labels()
        metrics["accuracy"] = int(counts["tp"].sum()) / len(truth)
        metrics["balanced_accuracy"] = _mean(ratio(counts["tp"], support))
        metrics["majority_baseline"] = int(support.max()) / len(truth)
        if top_k:
            places = np.concatenate(list(_places_of_truth(self._scores(), truth)))
            metrics |= {f"top_{k}_accuracy": float((places < k).mean()) for k in top_k}

    def _add_rates(self, counts: Columns) -> Columns:
        tp, fp, fn = counts["tp"], counts["fp"], counts["fn"]
        betas = {"precision": 0.0, "recall": np.inf, "f1": 1.0} | ({} if self.beta == 1 else {"f_beta": self.beta})
        rates = {name: f_beta(tp, fp, fn, beta) for name, beta in betas.items()}
        if self.samples.positive is not None:
            self.metrics |= {name: float(values[self.samples.positive]) for name, values in rates.items()}
        for name, values in rates.items():
            self.metrics[f"{name}_macro"] = _mean(values)
            self.metrics[f"{name}_micro"] = float(f_beta(tp.sum(), fp.sum(), fn.sum(), betas[name]))
            self.metrics[f"{name}_weighted"] = _mean(values, counts["support"])
        return rates

    def _add_areas(self, support: Array, threads: int) -> Columns:
        if not self.has_scores:
            return {}
        roc, scored = np.full(len(self.classes), np.nan), self.samples.scored
        self._ap[scored], roc[scored] = ranking.areas(self.samples, self._scores(), threads)
        ap = self.ap_under(self.interpolation)
        self.metrics |= {"roc_auc": _mean(roc), "mAP": _mean(ap)}
        if len(scored) > 1:
            self.metrics |= {"roc_auc_weighted": _mean(roc, support), "mAP_weighted": _mean(ap, support)}
        return {"roc_auc": roc, "AP": ap}

    def _undefined(self, columns: Columns) -> Iterator[str]:
        for key, cause in _UNDEFINED.items():
            relevant = self.samples.scored if key == "roc_auc" else range(len(self.classes))
            if names := [self.classes[label] for label in relevant if np.isnan(columns[key][label])]:
                what = "recall and AP are" if key == "recall" and self.has_scores else f"{key} is"
                found = f"Found {plural(len(names), 'class')} {cause}"
                yield f"{found}, whose {what} undefined and left out of means: {listing(names)}."

    def ap_under(self, interpolation: str) -> Floats:
        """Each class's AP under "none", "all-point", "11-point" or "101-point"."""
        require_choice("interpolation", interpolation, ranking.NAMES)
        return self._ap[:, ranking.NAMES.index(interpolation)]

    def curve(self, name: Key | None = None) -> Curve:
        """A class against the rest, with a point for each distinct score. By default the positive class."""
        self._scores()
        if name is None and self.samples.positive is not None:
            name = self.classes[self.samples.positive]
        try:
            return self.curve_at(self._columns[name])  # type: ignore[index]
        except KeyError:
            expected = f"one that has scores: {listing(self.scored_classes)}"
            raise InputError(f"class: found {quote(name)}, expected {expected}") from None

    def curve_at(self, column: int) -> Curve:
        """`curve` for a position in `scored_classes`."""
        return ranking.curve_of(self.samples, self._scores(), column)

    def scores_of(self, label: int) -> Array | None:
        """Each sample's score for the class at this position in `classes`, if it has scores."""
        column = self._columns.get(self.classes[label])
        return None if column is None else self._scores()[:, column]

    @cached_property
    def _columns(self) -> _ByClass:
        return _ByClass((name, column) for column, name in enumerate(self.scored_classes))

    def roc_curve(self, name: Key | None = None) -> RocCurve:
        curve = self.curve(name)
        return RocCurve(
            np.append(0.0, curve.false_positive_rate), np.append(0.0, curve.recall), np.append(np.inf, curve.scores)
        )

    def calibration(self, bins: int = 10) -> Calibration:
        """The reliability of each sample's top score; or of all scores, with one column or several labels."""
        scores, truth = self._scores(), self.samples.truth
        if scores.shape[1] == 1:
            return calibrate(self.curve(self.scored_classes[0]), bins)
        if isinstance(truth, LabelSets):
            is_right = truth.flags()
        else:
            scores, is_right = scores.max(axis=1), scores.argmax(axis=1) == truth
        order = np.argsort(-scores.ravel().astype(np.float64))
        return calibrate(Curve.of_ranked(scores.ravel()[order], is_right.ravel()[order], 0, 0), bins)

    def confusion_matrix(self) -> ConfusionMatrix:
        """Rows are the truth, and columns the prediction. See its `normalised`."""
        if self.samples.is_multi_label:
            raise InputError("multi-label data has no confusion matrix; each class's tp, fp and fn are in per_class")
        return ConfusionMatrix.of_pairs(list(self.classes), *self.labels())

    def class_table(self) -> Columns:
        """`per_class` as columns."""
        return class_rows({str(name): row for name, row in self.per_class.items()})

    def to_dict(self) -> dict[str, Any]:
        """What `detval classify --json` writes."""
        settings = {
            "task": self.task,
            "samples": len(self._predicted),
            "interpolation": self.interpolation,
            "beta": self.beta,
            "sources": self.sources,
        }
        return plain(
            versions() | settings | {"metrics": self.metrics, "per_class": self.per_class, "warnings": self.warnings}
        )

    def tables(self) -> list[Table]:
        keys = list(next(iter(self.per_class.values())))
        classes = Table(
            "Classes", ["class", *keys], [[str(name), *row.values()] for name, row in self.per_class.items()]
        )
        rates = [key for key in keys if f"{key}_macro" in self.metrics]
        means = [[kind, *(self.metrics[f"{key}_{kind}"] for key in rates)] for kind in ("macro", "micro", "weighted")]
        others = [item for item in self.metrics.items() if item[0].rpartition("_")[0] not in rates]
        title = f"Classification: {self.task}, {plural(len(self._predicted), 'sample')}"
        note = f"Interpolation of AP: {self.interpolation}." if self.has_scores else ""
        return [
            classes,
            Table("Means over classes", ["mean", *rates], means),
            Table(title, ["metric", "value"], others, note),
        ]

    def __repr__(self) -> str:
        return f"<ClassificationResult: {self.task}, accuracy {self.metrics['accuracy']:.4f}>"


def _mean(values: Floats, weights: Array | None = None) -> float:
    is_defined = ~np.isnan(values)
    weights = is_defined if weights is None else weights * is_defined
    return float(ratio((values[is_defined] * weights[is_defined]).sum(), weights.sum()))


def _places_of_truth(scores: Array, truth: Array) -> Iterator[Array]:
    """How many classes rank above the true one. Of equal scores the later class ranks higher, as in scikit-learn."""
    columns = np.arange(scores.shape[1])
    for start in range(0, len(truth), _ROWS_AT_ONCE):
        part, own = scores[start : start + _ROWS_AT_ONCE], truth[start : start + _ROWS_AT_ONCE, None]
        score = np.take_along_axis(part, own, axis=1)
        yield np.count_nonzero((part > score) | ((part == score) & (columns > own)), axis=1)
