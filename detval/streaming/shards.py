"""Scores detections that are split over many files, on this machine or on a Dask cluster.

Workers read and match. An image that lies in one shard is matched where it was read, and only its outcomes travel.
The detections of an image that spans shards first go to one worker, because matching needs them all.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detval.api import Task, require_sources
from detval.data.catalog import Images
from detval.data.dataset import Detections
from detval.engine.protocol import Protocol
from detval.errors import InputError, import_extra, plural, quote
from detval.formats.loading import require_applied
from detval.formats.shared.layout import box_files
from detval.io.files import open_source
from detval.io.keys import Keys
from detval.io.kinds import by_kind
from detval.io.readings import Choices, Reading
from detval.options import Annotations, EvaluationOptions, Unpack
from detval.result import Result
from detval.runtime.arrays import Array, Longs
from detval.runtime.declared import declared, is_path, takes
from detval.runtime.interface import Interface, advice, current_interface, using
from detval.runtime.output import PathLike, note_inputs
from detval.runtime.progress import track
from detval.runtime.ragged import offsets_of
from detval.runtime.threads import thread_count, weighted_spans
from detval.streaming.buffer import Batch, Rows
from detval.streaming.matching import PartialMatcher, result_of
from detval.streaming.partial import PartialResult, combine
from detval.workflows.compare import natural_order

_ROWS_PER_TASK = 1 << 22


class _Part(NamedTuple):
    detections: Detections
    order: Longs  # Each row's place among those of all shards.


class _Cluster(NamedTuple):
    submit: Callable[..., Any]  # Arguments may be what it returned before.
    fetch: Callable[[Any], Any]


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
    """
    sources = _list_shards(shards)
    require_sources(sources)
    paths = {
        name: os.path.abspath(value)
        for name, (_, option) in declared(EvaluationOptions).items()
        if option.metavar in ("FILE", "FOLDER") and is_path(value := options.get(name))
    }
    truth = os.path.abspath(ground_truth) if is_path(ground_truth) else ground_truth
    with _connected(scheduler) as (submit, fetch):
        # The ground truth is loaded by a task, not scattered, so that it can be loaded again if its worker dies.
        matcher = submit(_prepare, _Sealed(truth), protocol, iou_type, _Sealed({**options, **paths}))
        parts = [submit(_load, matcher, _Sealed(source), number, len(sources)) for number, source in enumerate(sources)]
        counted = [submit(_count, part) for part in parts]
        counts, choices = zip(*map(fetch, track(counted, "Reading shards", len(parts))), strict=True)
        blank, fingerprint, known, of_truth = fetch(submit(_describe, matcher))
        sides = {"ground_truth": of_truth, "detections": Choices.merged(choices)}
        note_inputs(name for own in sides.values() for name in own.files)
        require_applied(options, sides.values())
        tasks: list[Any] = []
        for images, owners in _plan(counts):
            selected = [submit(_select, parts[owner], images) for owner in owners]
            tasks.append(submit(_match, matcher, not tasks, *selected))
        del parts
        partials = list(map(fetch, track(tasks, "Matching shards", len(tasks))))
    return result_of(combine([blank, *partials]), fingerprint, thread_count(options.get("threads")), known, sides)


class _Sealed:
    """Keeps Dask from searching a large argument for futures."""

    def __init__(self, value: Any) -> None:
        self.value = value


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


@contextlib.contextmanager
def _connected(scheduler: Any) -> Iterator[_Cluster]:
    if scheduler is None:
        yield _Cluster(lambda function, *arguments: function(*arguments), lambda value: value)
        return
    with contextlib.ExitStack() as stack:
        client: Any = scheduler
        if isinstance(scheduler, str):
            try:
                client = stack.enter_context(
                    import_extra("distributed", "dask").Client(scheduler, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise InputError(f"scheduler: cannot connect to {scheduler}: {error}") from error
        interface = Interface(current_interface().is_command, frozenset(declared(EvaluationOptions)))

        def submit(function: Callable[..., Any], *arguments: Any) -> Any:
            key = f"{function.__name__.lstrip('_')}-{os.urandom(8).hex()}"
            return client.submit(_on_worker, interface, function, *arguments, key=key)

        yield _Cluster(submit, lambda future: future.result())


def _on_worker(interface: Interface, function: Callable[..., Any], *arguments: Any) -> Any:
    """Its messages are in the words of the client's interface."""
    with using(interface):
        return function(*arguments)


def _plan(counts: Sequence[tuple[Array, Array]]) -> Iterator[tuple[Array, list[int]]]:
    """Sets of images to match together, each with the shards that hold their detections."""
    images, rows = map(np.concatenate, zip(*counts, strict=True))
    is_shared = np.bincount(images) > 1
    for shard, (own, _) in enumerate(counts):
        if not is_shared[own].all():
            yield own[~is_shared[own]], [shard]
    if len(shared := np.flatnonzero(is_shared)):
        for first, last in weighted_spans(
            offsets_of(np.bincount(images, rows)[shared].astype(np.int64)), _ROWS_PER_TASK
        ):
            chosen = shared[first:last]
            yield chosen, [shard for shard, (own, _) in enumerate(counts) if np.isin(own, chosen).any()]


def _prepare(truth: _Sealed, protocol: str | Protocol | None, iou_type: str | None, options: _Sealed) -> PartialMatcher:
    return PartialMatcher(Task.prepare(truth.value, protocol, iou_type, options.value))


def _describe(matcher: PartialMatcher) -> tuple[PartialResult, str, Images, Choices]:
    truth = matcher.task.truth
    return matcher.blank, matcher.fingerprint, truth.images, replace(truth.choices, reread=None)


def _load(matcher: PartialMatcher, source: _Sealed, number: int, shards: int) -> _Part:
    detections = matcher.task.load(source.value)
    if detections.guessed_classes and shards > 1:
        raise InputError(
            f"{detections.origin.source}: its class numbers have to be guessed, which could go differently in each "
            "shard" + advice("say what they are with {detection_names}", "{join_classes}", "{class_offset}")
        )
    is_scored = matcher.is_selected[detections.image]
    rows = np.flatnonzero(is_scored)
    return _Part(detections if is_scored.all() else detections.take(rows), rows + (number << 32))


def _count(part: _Part) -> tuple[tuple[Array, Array], Choices]:
    """The images that have detections and how many, and how the shard was read."""
    counts = np.bincount(part.detections.image)
    return (np.flatnonzero(counts), counts[counts > 0]), replace(part.detections.choices, reread=None)


def _select(part: _Part, images: Array) -> _Part:
    rows = np.flatnonzero(np.isin(part.detections.image, images))
    return part if len(rows) == len(part.order) else _Part(part.detections.take(rows), part.order[rows])


def _match(matcher: PartialMatcher, inspect: bool, *parts: _Part) -> PartialResult:
    truth = matcher.task.truth
    warnings = tuple(text for part in parts for text in part.detections.warnings)
    batch = Batch(
        [], Rows.join([Rows.of_detections(part.detections, [len(part.order)]) for part in parts]), None, [], warnings
    )
    slots = Keys.of_integers(np.concatenate([part.detections.image for part in parts], dtype=np.int64))
    detections = replace(batch.detections(truth.images, batch.classes(truth.classes)), image=slots.codes)
    partial = matcher.match(np.array(slots.values, np.int64), detections, inspect)
    return replace(partial, row_order=np.concatenate([part.order for part in parts]))
