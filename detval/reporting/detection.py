"""The report on a detector: scores the inputs, and puts the page together."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from detval.analysis.bootstrap import Resampling, bootstrap
from detval.analysis.operating import require_threshold
from detval.api import Task
from detval.display.result_tables import describe
from detval.errors import InputError, plural
from detval.options import CompareOptions, EitherSideOptions, EvaluationOptions, GroundTruthOptions, only, without
from detval.reporting.album import Album
from detval.reporting.checkpoints import comparison_section, rival_views
from detval.reporting.detector_sections import DetectorReport
from detval.reporting.options import ReportOptions
from detval.reporting.page import Page
from detval.reporting.pictures import Pictures, find_pictures
from detval.reporting.sections import base_name
from detval.result import Result
from detval.runtime.declared import is_path
from detval.runtime.interface import option_name
from detval.runtime.output import PathLike
from detval.stored.runs import Epoch, epoch_of
from detval.workflows.compare import Checkpoints, Comparison, Entry, compare, find_checkpoints
from detval.workflows.explain import Explanation, explain_result, explain_source

_NEAR_ZERO = 0.1  # Below this AP, the report tries other readings of the file.


class _Files:
    """Checkpoints that are yet to be read and scored."""

    def __init__(self, ground_truth: Any, found: Checkpoints, options: ReportOptions) -> None:
        self._found, self._options = found, options
        self._task = Task.prepare(ground_truth, options.get("protocol"), options.get("iou_type"), options)
        self._task.protocol.threshold_index(options.get("at_iou"))  # A wrong one is refused before the long work.
        self.images = self._task.truth.images

    def compare(self) -> Comparison:
        given = only(CompareOptions, self._options) | {"baseline": self._found.baseline}
        given = without(GroundTruthOptions, given) | only(EitherSideOptions, given)
        protocol, iou_type = self._options.get("protocol"), self._options.get("iou_type")
        return compare(self._task.truth, self._found.sources, protocol, iou_type, **given)

    def score(self, name: str) -> Result:
        return self._task.score(self._found.sources[name])

    def explain(self, name: str) -> Explanation:
        at_iou, slices = self._options.get("at_iou"), self._options.get("slices")
        explanation = explain_source(self._task, self._found.sources[name], at_iou, None, slices, _NEAR_ZERO)
        if explanation.result and len(self._found.sources) == 1:
            self._task.require_applied([explanation.result.inputs.detections.choices])
        return explanation


class _Results:
    """Checkpoints that are scored already, such as by an `Evaluator`."""

    def __init__(self, found: Checkpoints, options: ReportOptions) -> None:
        scoring = only(EvaluationOptions, options).keys() | ({"protocol", "iou_type"} & options.keys())
        if foreign := sorted(scoring - {"images"}):
            raise InputError(f"{option_name(foreign[0])}: it applies to scoring, and results are given")
        self._results, self._baseline, self._options = cast(dict[str, Result], found.sources), found.baseline, options
        self.images = next(iter(self._results.values())).scope.images

    def compare(self) -> Comparison:
        resampling, metric = Resampling.of(self._options), self._options.get("metric")
        entries = {name: Entry.of(result, resampling, metric) for name, result in self._results.items()}
        return Comparison(entries, self._baseline)

    def score(self, name: str) -> Result:
        return self._results[name]

    def explain(self, name: str) -> Explanation:
        return explain_result(self._results[name], self._options.get("at_iou"), None, self._options.get("slices"))


def detection_page(ground_truth: Any, detections: Any, options: ReportOptions) -> Page:
    require_threshold(options.get("score_threshold"))
    found, resampling = _checkpoints(detections, options.get("baseline")), Resampling.of(options)
    sources, ranking = found.sources, [key for key in ("metric", "baseline") if key in options]
    if ranking and len(sources) == 1:
        raise InputError(f"{option_name(ranking[0])}: it applies to several checkpoints, and one is given")
    if "exif" in options and "images" not in options:
        raise InputError(f"{option_name('exif')}: it applies to {option_name('images')}, which is not given")
    are_scored = all(isinstance(source, Result) for source in sources.values())
    run = _Results(found, options) if are_scored else _Files(ground_truth, found, options)
    folder = options.get("images")
    pictures = find_pictures(folder, run.images, options.get("exif")) if folder else None

    comparison = run.compare() if len(sources) > 1 else None
    name = comparison.ranking[0].name if comparison else next(iter(sources))
    explanation = run.explain(name)  # A comparison keeps no matches, so its best checkpoint is scored again.
    if (result := explanation.result) is None:
        raise InputError(explanation.readings[0].refusal)
    intervals = bootstrap(result, resampling) if {"bootstrap", "groups"} & options.keys() else None

    album = _album(result, pictures)
    report = DetectorReport(
        result, explanation, intervals, options.get("at_iou"), options.get("score_threshold"), album
    )
    sections, data = report.sections, report.data
    if comparison:
        summary = replace(sections[0], title=f"The best checkpoint: {name}")
        sections = [summary, comparison_section(comparison, _epochs(sources)), *sections[1:]]
        data["rivals"] = rival_views(comparison, result, run.score, album)
    data |= album.data()
    warnings = comparison.warnings if comparison else result.warnings_with(intervals)
    against = base_name(result.sources.get("ground_truth", {}).get("path", "ground truth"))
    return Page(
        title=options.get("title") or (plural(len(sources), "checkpoint") if comparison else name),
        subtitle=f"Scored against {against}: {describe(result.protocol)}",
        warnings=[*found.warnings, *warnings, *(pictures.warnings(result.scope) if pictures else ())],
        sections=sections,
        data=data,
        comparison=comparison,
        input_files=(comparison or result).input_files,
    )


def _album(result: Result, pictures: Pictures | None) -> Album:
    sizes = result.scope.images.sizes
    is_normalised = result.has_inputs and result.inputs.truth.normalised
    return Album(np.ones_like(sizes) if is_normalised else sizes, pictures, result.threads)


def _epochs(sources: Mapping[str, Any]) -> dict[str, Epoch]:
    return {name: epoch for name, source in sources.items() if is_path(source) and (epoch := epoch_of(source))}


def _checkpoints(detections: Any, baseline: PathLike | None) -> Checkpoints:
    """A list of anything but paths is one set of COCO records."""
    if isinstance(detections, Mapping) and "annotations" not in detections:
        return find_checkpoints(detections, baseline)
    paths = [detections] if is_path(detections) else detections
    if not (isinstance(paths, list | tuple) and paths and all(map(is_path, paths))):
        return Checkpoints({"Detections": detections}, None, [])
    found = find_checkpoints(paths, baseline)
    first, *others = found.sources.values()
    return found if others else found._replace(sources={base_name(cast(str, first)): first})
