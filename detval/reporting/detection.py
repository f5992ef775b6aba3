"""The report on a detector: scores the inputs, and gathers the sections."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from detval.analysis.bootstrap import Resampling
from detval.analysis.image_groups import ImageGroups
from detval.api import Task, require_sources
from detval.display.result_tables import describe
from detval.errors import InputError, plural
from detval.options import EitherSideOptions, GroundTruthOptions, only, without
from detval.reporting.detector_sections import comparison_section, result_sections
from detval.reporting.page import Page
from detval.reporting.pictures import find_pictures
from detval.reporting.sections import source_name
from detval.runtime.declared import is_path
from detval.workflows.compare import compare, name_checkpoints
from detval.workflows.explain import explain


def detection_page(
    ground_truth: Any,
    detections: Any,
    title: str | None,
    *,
    protocol: Any = None,
    iou_type: str | None = None,
    at_iou: float | None = None,
    score_threshold: float | None = None,
    slices: ImageGroups | None = None,
    metric: str | None = None,
    baseline: Any = None,
    bootstrap: int | None = None,
    seed: int = 0,
    confidence: float = 0.95,
    groups: ImageGroups | None = None,
    **options: Any,
) -> Page:
    sources = _checkpoints(detections, baseline)
    draws: dict[str, Any] = {"seed": seed, "confidence": confidence, "groups": groups}
    resampling = Resampling(1000 if bootstrap is None else bootstrap, **draws)
    name = next(iter(sources))
    require_sources(sources.values())
    task = Task.prepare(ground_truth, protocol, iou_type, options)
    task.protocol.threshold_index(at_iou)  # A wrong one is refused before the long work.
    pictures = find_pictures(options["images"], task.truth.images) if options.get("images") else None
    options = without(GroundTruthOptions, options) | only(EitherSideOptions, options)

    comparison = None
    if len(sources) > 1:
        settings: dict[str, Any] = {"bootstrap": resampling.resamples, "metric": metric, "baseline": baseline}
        comparison = compare(task.truth, sources, task.protocol, **settings, **draws, **options)
        name = comparison.ranking[0].name
    elif given := [key for key, value in (("metric", metric), ("baseline", baseline)) if value is not None]:
        raise InputError(f"{given[0]}: it applies to several checkpoints, and one is given")
    # A comparison keeps no matches, so its best checkpoint is scored again.
    explanation = explain(task.truth, sources[name], task.protocol, at_iou=at_iou, slices=slices, **options)
    if (result := explanation.result) is None:
        raise InputError(explanation.readings[0].refusal)
    intervals = None
    if bootstrap is not None or groups is not None:
        intervals = result.bootstrap(resampling.resamples, **draws)

    parts = result_sections(explanation, intervals, score_threshold, pictures)
    if comparison:
        parts[0] = replace(parts[0], title=f"The best checkpoint: {name}")
        parts.insert(1, comparison_section(comparison))
    warnings = [*(comparison or result).warnings, *(pictures.warnings(result) if pictures else ())]
    title = title or (plural(len(sources), "checkpoint") if comparison else name)
    subtitle = f"Scored against {source_name(ground_truth, 'ground truth')}: {describe(result.protocol)}"
    return Page(title, subtitle, warnings, parts)


def _checkpoints(detections: Any, baseline: Any) -> dict[str, Any]:
    """Each source under its name. A list of anything but paths is one set of COCO records."""
    if isinstance(detections, Mapping) and "annotations" not in detections:
        if not detections:
            raise InputError("checkpoints: found none, expected one or more")
        return {str(name): source for name, source in detections.items()}
    paths = [detections] if is_path(detections) else detections
    if not (isinstance(paths, list | tuple) and paths and all(map(is_path, paths))):
        return {"Detections": detections}
    sources = name_checkpoints([*paths, baseline] if is_path(baseline) and os.path.exists(baseline) else paths)
    return sources if len(sources) > 1 else {source_name(paths[0], ""): paths[0]}
