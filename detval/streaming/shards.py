"""Scores detections that are split over many files, on this machine or on a Dask cluster."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from detval.api import require_sources
from detval.engine.protocol import Protocol
from detval.errors import InputError, plural, quote
from detval.formats.loading import require_applied
from detval.formats.shared.layout import box_files
from detval.io.files import open_source
from detval.io.kinds import by_kind
from detval.io.readings import Choices, Reading
from detval.options import Annotations, EvaluationOptions, Unpack
from detval.result import Result
from detval.runtime.declared import declared, is_path, takes
from detval.runtime.output import PathLike, note_inputs
from detval.runtime.progress import track
from detval.runtime.threads import thread_count
from detval.streaming import shard_tasks as tasks
from detval.streaming.cluster import Cluster, Sealed, connected, is_closed
from detval.streaming.cluster_result import ClusterResult, score_by_class
from detval.streaming.matching import result_of
from detval.streaming.partial import combine
from detval.workflows.compare import natural_order

_MOST_ROWS_TO_GATHER = 1 << 20  # The client takes about 130 MB for these. A cluster scores more class by class.


@takes(EvaluationOptions)
def evaluate_shards(
    ground_truth: Annotations,
    shards: PathLike | Iterable[Annotations],
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    *,
    scheduler: object = None,
    **options: Unpack[EvaluationOptions],
) -> Result:
    """`evaluate` for detections in several files, with the same bits as for those files joined end to end.

    `shards` lists their paths, or is a folder of them. `scheduler` is the address of a Dask scheduler, or a client;
    its workers must have detval and see the same paths. Without one, this process does the work.

    Of over a million detections, a cluster returns only the scores. The first analysis that needs each detection's
    outcome then reads the shards again, and gathers the outcomes here.
    """
    sources = _list_shards(shards)
    require_sources(sources)
    paths = {
        name: os.path.abspath(value)
        for name, (_, option) in declared(EvaluationOptions).items()
        if option.metavar in ("FILE", "FOLDER") and is_path(value := options.get(name))
    }
    truth = os.path.abspath(ground_truth) if is_path(ground_truth) else ground_truth
    return _Job(truth, sources, protocol, iou_type, {**options, **paths}, scheduler).run()


@dataclass(frozen=True)
class _Job:
    truth: Annotations
    sources: list[Annotations]
    protocol: str | Protocol | None
    iou_type: str | None
    options: dict[str, Any]
    scheduler: object

    def run(self, must_gather: bool = False) -> Result:
        threads = thread_count(self.options.get("threads"))
        with connected(self.scheduler) as cluster:
            submit, fetch = cluster.submit, cluster.fetch
            # The ground truth is loaded by a task, not scattered, so that it can be loaded again if its worker dies.
            matcher = submit(tasks.prepare, Sealed(self.truth), self.protocol, self.iou_type, Sealed(self.options))
            parts, rows, choices = self._read(cluster, matcher)
            truth = fetch(submit(tasks.describe, matcher))
            sides = {"ground_truth": truth.choices, "detections": choices}
            note_inputs(name for own in sides.values() for name in own.files)
            require_applied(self.options, sides.values())
            gathers = must_gather or not cluster.is_remote or rows <= _MOST_ROWS_TO_GATHER
            matched = _match(cluster, matcher, parts, with_surroundings=gathers)
            del parts
            if not gathers:
                scores = score_by_class(cluster, matcher, matched)
                return ClusterResult(scores, truth, threads, sides, self._gathered)
            partials = list(map(fetch, track(matched, "Matching shards", len(matched))))
        return result_of(combine(partials), truth.fingerprint, threads, truth.images, sides)

    def _read(self, cluster: Cluster, matcher: Any) -> tuple[list[Any], int, Choices]:
        """The shards as they lie on the workers, their number of detections, and how they were read."""
        count = len(self.sources)
        parts = [cluster.submit(tasks.load, matcher, Sealed(own), i, count) for i, own in enumerate(self.sources)]
        reports = [cluster.submit(tasks.report, part) for part in parts]
        rows, choices = zip(*map(cluster.fetch, track(reports, "Reading shards", count)), strict=True)
        return parts, sum(rows), Choices.merged(choices)

    def _gathered(self) -> Result:
        job = replace(self, scheduler=None) if is_closed(self.scheduler) else self
        return job.run(must_gather=True)

    def __getstate__(self) -> dict[str, Any]:
        """A result keeps its job, and a client does not pickle."""
        return vars(self) | {"scheduler": self.scheduler if isinstance(self.scheduler, str) else None}


def _match(cluster: Cluster, matcher: Any, parts: list[Any], with_surroundings: bool) -> list[Any]:
    """Partials in which each image lies once. The first has the images without detections."""
    submit = cluster.submit
    plan = submit(tasks.plan, *(submit(tasks.count, part) for part in parts))
    matched = [submit(tasks.match_rest, matcher, plan)]
    for group, owners in enumerate(cluster.fetch(submit(tasks.owners, plan))):
        selected = [submit(tasks.select, parts[owner], plan, group) for owner in owners]
        matched.append(submit(tasks.match, matcher, group == 0, with_surroundings, *selected))
    return matched


def _list_shards(shards: Any) -> list[Any]:
    if is_path(shards):
        shards = sorted(_shards_in(shards), key=natural_order) if os.path.isdir(shards) else [shards]
    sources = [os.path.abspath(shard) if is_path(shard) else shard for shard in shards]
    if not sources:
        raise InputError("shards: found none, expected one or more files of detections")
    return sources


def _shards_in(folder: PathLike) -> list[str]:
    """Text files are a file for each image or class, which are one source together."""
    kinds = by_kind(source := open_source(folder))
    if len(box_files(source, kinds.get("text", []))) > 1:
        return [source.name]
    holding = {kind: files for kind, files in kinds.items() if kind not in ("text", "xml", "yaml")}
    readings = [
        Reading(plural(len(files), f"{kind} file"), files, detail=quote(files[0].name))
        for kind, files in holding.items()
    ]
    if not readings:
        return [source.name]
    return [file.name for file in Choices(source.name).settle("shards", readings, remedy="list those to read")]
