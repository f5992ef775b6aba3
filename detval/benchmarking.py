"""`benchmark`: from a training run's folder to the checkpoint to keep."""

import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from detval.analysis.standings import Standing
from detval.api import Task
from detval.data.join.lookup import find_images
from detval.display.result_tables import describe
from detval.display.table import ShownAsTables, Table
from detval.engine.protocol import Protocol
from detval.errors import InputError, MissingExtraError, listing
from detval.io.documents import plain
from detval.options import (
    Annotations,
    BenchmarkOptions,
    RankingOptions,
    ResamplingOptions,
    ThreadOptions,
    Unpack,
    only,
)
from detval.prediction import Predictions, Run
from detval.prediction.api import Checkpoints, Predictor
from detval.prediction.entries import Failure
from detval.prediction.result_files import read_results, without_reading
from detval.reporting import write_report
from detval.runtime.declared import takes
from detval.runtime.output import PathLike, plan_output
from detval.runtime.progress import hidden
from detval.stored.runs import RECORD_SUFFIX, REPORT_NAME, names_in
from detval.workflows.compare import Comparison, compare


@dataclass(frozen=True, eq=False)
class Benchmark(ShownAsTables):
    """`comparison` is what `compare` returns, and `predictions` what `predict` does."""

    comparison: Comparison
    predictions: Predictions
    report: Path | None  # None without the plot extra.
    warnings: list[str]

    @property
    def ranking(self) -> list[Standing]:
        """From the best down, without copies."""
        return self.comparison.ranking

    @property
    def best(self) -> str:
        return self.ranking[0].name

    @property
    def tied(self) -> list[str]:
        """The entries that cannot be told from the best."""
        return [row.name for row in self.ranking[1:] if not self.comparison.difference(row.name, self.best).significant]

    @property
    def runs(self) -> dict[str, Run]:
        return self.predictions.runs

    @property
    def results(self) -> dict[str, Path]:
        return self.predictions.results

    @property
    def failures(self) -> dict[str, Failure]:
        return self.predictions.failures

    @property
    def sources(self) -> dict[str, dict[str, Any]]:
        return self.predictions.sources

    def table(self) -> dict[str, list[Any]]:
        """The ranking as columns."""
        runs = [self.runs[row.name] for row in self.ranking]
        return {
            "rank": [row.rank for row in self.ranking],
            "name": [row.name for row in self.ranking],
            "epoch": [run.epoch for run in runs],
            self.comparison.metric: [row.value for row in self.ranking],
            "low": [row.interval[0] for row in self.ranking],
            "high": [row.interval[1] for row in self.ranking],
            "verdict": self._verdicts(),
            "seconds_per_image": [run.seconds_per_image for run in runs],
        }

    def tables(self) -> list[Table]:
        rows = []
        for row, verdict in zip(self.ranking, self._verdicts(), strict=True):
            run = self.runs[row.name]
            gap = None if row.name == self.best else self.comparison.difference(row.name, self.best).interval
            time = None if run.seconds_per_image is None else f"{run.seconds_per_image * 1000:,.1f}"
            rows.append((row.rank, row.name, run.epoch, row.value, row.interval, gap, verdict, time))
        interval = f"{self.comparison.resampling.confidence:.0%} interval"
        timing = f"ms per image on {self.predictions.device}" if self.predictions.device else "ms per image"
        headings = (
            "rank",
            "checkpoint",
            "epoch",
            self.comparison.metric,
            interval,
            "gap to the best",
            "verdict",
            timing,
        )
        ranking = Table(f"Ranking: {describe(self.comparison.protocol)}", headings, rows, self._decision())
        return [*self.predictions.run_tables(), ranking]

    def to_dict(self) -> dict[str, Any]:
        """What `detval benchmark --json` writes: the comparison's, with the decision and each entry's run."""
        runs = {
            name: {
                "source": run.source,
                "results": str(run.results),
                "epoch": run.epoch,
                "copy_of": run.copy_of,
                "is_new": run.is_new,
                "device": run.device,
                "seconds_per_image": run.seconds_per_image,
                "settings": {key: asdict(setting) for key, setting in run.settings.items()},
            }
            for name, run in self.runs.items()
        }
        own = {
            "best": self.best,
            "tied": self.tied,
            "runs": runs,
            "failures": {name: str(error) for name, error in self.failures.items()},
            "passed_over": self.predictions.passed_over,
            "report": self.report and str(self.report),
            "sources": self.sources,
            "warnings": self.warnings,
        }
        return self.comparison.to_dict() | plain(own)

    def _verdicts(self) -> list[str]:
        tied = set(self.tied)
        return ["best", *("tied" if row.name in tied else "worse" for row in self.ranking[1:])]

    def _decision(self) -> str:
        sentences = [f"Best: {self.best}."]
        if tied := self.tied:
            sentences.append(f"These cannot be told from it: {', '.join(tied)}.")
        elif len(self.ranking) > 1:
            sentences.append("Every other is worse.")
        if self.report:
            sentences.append(f"Report: {self.report}")
        return " ".join(sentences)


@takes(BenchmarkOptions)
def benchmark(
    ground_truth: Annotations,
    run_folder: Checkpoints,
    output: PathLike,
    *,
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    **options: Unpack[BenchmarkOptions],
) -> Benchmark:
    """Run the checkpoints in a folder as `predict` does, rank them as `compare` does, and write the report.

    `run_folder` may also be a list of folders, checkpoints, result files, ONNX files and Hugging Face detectors. One
    that fails is listed in `failures` and stops nothing. See docs/checkpoints.md.
    """
    predictor = Predictor(ground_truth, run_folder, output, options)
    plan_output(report := Path(output, REPORT_NAME))
    task = Task.prepare(ground_truth, protocol, iou_type, options)
    rules = only(ThreadOptions, options)
    rules |= {"protocol": task.protocol, "image_ids": task.image_ids, "classes": task.classes}
    scoring = rules | only(RankingOptions, options) | only(ResamplingOptions, options)
    with hidden():
        compare(task.truth, {"none": []}, **scoring)  # Refuses what could not be scored, before the long work.

    predictions = _without_unscorable(_predicted(predictor, task), task)
    results = {name: run.results for name, run in predictions.runs.items() if not run.copy_of}
    if not results:
        raise predictions.error()
    warnings = [*predictions.warnings]
    warnings += [f"{name} is not ranked: {error}" for name, error in predictions.failures.items()]
    known = predictions.runs.keys() | predictions.failures.keys()
    if earlier := [name for name in names_in(output, RECORD_SUFFIX) if name not in known]:
        warnings.append(f"{output} also holds {listing(earlier)}, which this run does not rank.")
    try:
        taken = scoring if len(results) > 1 else rules  # A report on one entry ranks nothing.
        page = write_report(task.truth, results, report, images=predictor.images, exif=predictions.exif, **taken)
    except (InputError, MissingExtraError) as error:
        page = None
        warnings.append(f"No report is written: {error}")
    comparison = (page and page.comparison) or compare(task.truth, results, **scoring)
    warnings = list(dict.fromkeys([*warnings, *comparison.warnings]))
    return Benchmark(comparison, predictions, report if page else None, warnings)


def _predicted(predictor: Predictor, task: Task) -> Predictions:
    images = None if task.image_ids is None else find_images(task.image_ids, task.truth.images, "image_ids")
    with tempfile.TemporaryDirectory() as scratch:
        results = read_results(predictor.result_files, task, Path(scratch))
        return predictor.run(task.truth, bool(task.reading.get("drop_unknown_classes")), images, results)


def _without_unscorable(predictions: Predictions, task: Task) -> Predictions:
    """Such as a baseline without keypoints, where those are scored. Its results stay in the folder."""
    runs, failures = {}, dict(predictions.failures)
    for name, run in predictions.runs.items():
        try:
            if run.device and not run.copy_of:
                with hidden():
                    without_reading(task).score(run.results)
        except InputError as error:
            failures[name] = error
        else:
            runs[name] = run
    runs = {name: run for name, run in runs.items() if run.copy_of not in failures}
    return replace(predictions, runs=runs, failures=failures)
