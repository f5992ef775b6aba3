"""The result of an evaluation: its scores, with every analysis as a method."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from detval.analysis.warnings import warnings_of
from detval.display.table import ShownAsTables, Table
from detval.engine.curves import ratio
from detval.engine.outcomes import Outcomes
from detval.engine.scope import Scope
from detval.engine.scorecard import Inputs, Scorecard
from detval.io.keys import Key
from detval.io.readings import Choices
from detval.options import ResamplingOptions, Unpack
from detval.runtime.declared import takes
from detval.runtime.output import PathLike

if TYPE_CHECKING:
    from detval.analysis.bootstrap import Intervals
    from detval.analysis.calibration import Calibration
    from detval.analysis.confusion import ConfusionMatrix
    from detval.analysis.disagreement import Bridge
    from detval.analysis.error_kinds import ErrorAnalysis
    from detval.analysis.image_groups import ImageGroups
    from detval.analysis.operating import OperatingPoint
    from detval.analysis.rows import Columns
    from detval.analysis.tradeoffs import Lrp
    from detval.engine.protocol import Protocol
    from detval.engine.surroundings import Surroundings
    from detval.stored.result import StoredResult


class Result(Scorecard, ShownAsTables):
    """What `evaluate` returns. Read `metrics`, `per_class` and `warnings`.

    Wherever a method takes `iou`, it is one of the evaluated thresholds: by default 0.5, or else the lowest.
    Wherever it takes `name`, that is a class's name or id, and None pools all classes.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        scope: Scope,
        threads: int,
        inputs: Inputs | None = None,
        fingerprint: str | None = None,
        choices: Mapping[str, Choices] | None = None,
        surroundings: "Surroundings | None" = None,
    ) -> None:
        """A result without `inputs` is given the ground truth's `fingerprint`, and the `choices` of each side."""
        super().__init__(outcomes, scope, threads, inputs, surroundings)
        self._truth_fingerprint = fingerprint
        if inputs is not None:
            choices = {"ground_truth": inputs.truth.choices, "detections": inputs.detections.choices}
        self.choices = {side: own for side, own in (choices or {}).items() if own.source}
        self.warnings = warnings_of(self)

    @property
    def sources(self) -> dict[str, dict[str, Any]]:
        """What was read and how, for "ground_truth" and "detections": the `path`, `format`, `box_format` and so on."""
        return {side: own.to_dict() for side, own in self.choices.items()}

    @property
    def input_files(self) -> frozenset[str]:
        """The files behind it, which saving never replaces."""
        return frozenset().union(*(own.files for own in self.choices.values()))

    @cached_property
    def fingerprint(self) -> str | None:
        """Equal for results on the same ground truth, images and classes."""
        own = self.inputs.truth.fingerprint(self.protocol.iou_type) if self.has_inputs else self._truth_fingerprint
        return own and self.scope.fingerprint(own)

    def mean_iou(self, iou: float | None = None) -> float:
        """Over all true positives. Each class's is in `per_class`."""
        return float(ratio(*self.hit_overlaps(iou).sum(axis=1)))

    def at_threshold(
        self, score_threshold: float, name: Key | None = None, *, iou: float | None = None, beta: float = 1.0
    ) -> "OperatingPoint":
        """Counts, precision, recall and F-beta of the detections that score `score_threshold` or more."""
        from detval.analysis import operating

        return operating.at_threshold(self.curve(name, iou), score_threshold, beta)

    def operating_point(
        self,
        name: Key | None = None,
        *,
        iou: float | None = None,
        beta: float = 1.0,
        precision: float | None = None,
        recall: float | None = None,
        fp_per_image: float | None = None,
    ) -> "OperatingPoint":
        """The threshold with the best F-beta, or the best one that meets a target.

        With a `precision` or a budget of `fp_per_image`, that is the one with most recall; with a `recall`, the one
        with most precision. If none meets the target, `reached` is False and the point is the nearest.
        """
        from detval.analysis import operating

        return operating.find_point(self.curve(name, iou), beta, precision, recall, fp_per_image)

    def operating_points(
        self, *, score_threshold: float | None = None, iou: float | None = None, beta: float = 1.0, **target: float
    ) -> dict[str, "OperatingPoint"]:
        """For each class: `at_threshold` if a `score_threshold` is given, and otherwise `operating_point`."""
        from detval.analysis import operating

        threshold = self.protocol.threshold_index(iou)
        curves = ((name, self.curve_at(label, threshold)) for label, name in enumerate(self.class_names))
        if score_threshold is not None:
            return {name: operating.at_threshold(curve, score_threshold, beta) for name, curve in curves}
        return {name: operating.find_point(curve, beta, **target) for name, curve in curves}

    def confusion_matrix(self, score_threshold: float | None = None, *, iou: float | None = None) -> "ConfusionMatrix":
        """With a last row and column for the background. By default all detections count.

        The diagonal holds the true positives, and each class's row adds up to its objects.
        """
        from detval.analysis.confusion import detector_confusion

        return detector_confusion(self, float("-inf") if score_threshold is None else score_threshold, iou)

    def detection_table(self, score_threshold: float | None = None, *, iou: float | None = None) -> "Columns":
        """A row for each detection, in the input's order, with its outcome, its `object`'s row or -1, and the IoU.

        A false positive's `error` is its kind, as `errors` names it.
        """
        from detval.analysis import rows

        return rows.detection_rows(self, iou, score_threshold)

    def object_table(self, score_threshold: float | None = None, *, iou: float | None = None) -> "Columns":
        """A row for each object, in the input's order, with its outcome, its `detection`'s row or -1, and the IoU."""
        from detval.analysis import rows

        return rows.object_rows(self, iou, score_threshold)

    def image_table(self, score_threshold: float | None = None, *, iou: float | None = None) -> "Columns":
        """A row for each scored image, with its counts."""
        from detval.analysis import rows

        return rows.image_rows(self, iou, score_threshold)

    def class_table(self) -> "Columns":
        """`per_class` as columns."""
        from detval.analysis import rows

        return rows.class_rows(self.per_class)

    def curve_table(self, *, iou: float | None = None) -> "Columns":
        """A row for each class and distinct score, with precision, recall and false positives per image."""
        from detval.analysis import rows

        return rows.curve_rows(self, iou)

    @takes(ResamplingOptions)
    def bootstrap(
        self, resamples: int = 1000, *, metrics: Sequence[str] | str | None = None, **options: Unpack[ResamplingOptions]
    ) -> "Intervals":
        """Intervals for the summary metrics, or those named in `metrics`, and for each class's AP.

        Images are drawn with replacement, or whole `groups` of them: the name of a field of the images, the path of
        a table, or a mapping of images to groups.
        """
        from detval.analysis.bootstrap import Resampling, bootstrap

        return bootstrap(self, Resampling.of({"bootstrap": resamples, **options}), metrics)

    def errors(
        self, *, classes: Key | Sequence[Key] | None = None, iou: float | None = None, background_iou: float = 0.1
    ) -> "ErrorAnalysis":
        """TIDE's six kinds of error, each with its count and the AP at `iou` that fixing it would gain.

        `classes` narrows the counts and gains to some classes. Their errors are still judged against every object.
        """
        from detval.analysis.error_kinds import analyse_errors

        return analyse_errors(self, iou, background_iou, classes)

    def lrp(self, *, iou: float | None = None) -> "Lrp":
        """The optimal LRP error with its three parts, and each class's best score threshold."""
        from detval.analysis.tradeoffs import optimal_lrp

        return optimal_lrp(self, iou)

    def froc(
        self, fp_per_image: float | Iterable[float] | None = None, name: Key | None = None, *, iou: float | None = None
    ) -> dict[float, float]:
        """The sensitivity at each number of false positives per image: by default 1/8, 1/4, ... 8.

        Without a class's `name` it is the mean over classes, each with a budget of its own.
        """
        from detval.analysis.tradeoffs import sensitivities

        return sensitivities(self, fp_per_image, self.label_of(name), iou)

    def calibration(self, *, iou: float | None = None, bins: int = 10, score_threshold: float = 0.0) -> "Calibration":
        """The reliability curve and the expected calibration error, over the scores from `score_threshold` to 1."""
        from detval.analysis.calibration import calibrate

        return calibrate(self.curve(iou=iou), bins, score_threshold)

    def slices(self, slices: "ImageGroups") -> dict[str, dict[str, float]]:
        """The summary metrics and the count of `images` for each slice, without matching again.

        Slices are named by a field of the images, by the path of a table, or by a mapping of slices to images.
        """
        from detval.analysis.slices import score_slices

        return score_slices(self, slices)

    def under_protocols(self) -> dict[str, float]:
        """The headline AP of the same detections under voc07, voc12, coco and ultralytics."""
        from detval.analysis.disagreement import Rescorer

        return Rescorer(self).under_protocols()

    def bridge(self, end: "str | Protocol", start: "str | Protocol | None" = None) -> "Bridge":
        """The way from AP under one protocol, by default this result's, to that under another, a rule at a time."""
        from detval.analysis.disagreement import Rescorer

        return Rescorer(self).bridge(start, end)

    def stored(self, intervals: "Intervals | None" = None, **extras: Any) -> "StoredResult":
        """The numbers, settings and fingerprint, without the matches."""
        from detval.io.documents import plain
        from detval.stored.result import StoredResult

        extras = {"sources": self.sources, "images": self.scope.image_count, "mean_iou": self.mean_iou(), **extras}
        if intervals is not None:
            extras |= {
                "intervals": intervals.metrics,
                "class_intervals": intervals.per_class,
                "bootstrap": intervals.resampling.to_dict(),
            }
        warnings = self.warnings_with(intervals)
        metrics = self.metrics | {name: self.value(name) for name in (intervals.metrics if intervals else ())}
        return StoredResult(self.protocol, self.fingerprint, metrics, self.per_class, warnings, plain(extras))

    def warnings_with(self, intervals: "Intervals | None") -> list[str]:
        """Its own warnings, and those of its intervals."""
        return [*self.warnings, *(intervals.warnings if intervals else ())]

    def to_dict(self, intervals: "Intervals | None" = None) -> dict[str, Any]:
        """What `detval eval --json` writes."""
        return self.stored(intervals).to_dict()

    def to_log(self, prefix: str = "", *, per_class: bool = False) -> dict[str, float]:
        """The defined metrics as a flat dict of floats, for any logger. `per_class` adds keys such as "AP/cat"."""
        from detval.display.logs import as_log

        return as_log(prefix, self.metrics, self.per_class if per_class else None)

    def save(self, path: PathLike, intervals: "Intervals | None" = None) -> None:
        """Write `to_dict` as JSON, which `detval.load_result` opens."""
        self.stored(intervals).save(path, self.input_files)

    def tables(self, intervals: "Intervals | None" = None) -> list[Table]:
        from detval.display.result_tables import class_table, summary_table

        return [class_table(self, intervals), summary_table(self, intervals)]

    def __repr__(self) -> str:
        name, iou_type = self.protocol.name, self.protocol.iou_type
        return f"<Result: {name} {iou_type}, {self.headline} {self.metrics[self.headline]:.4f}>"
