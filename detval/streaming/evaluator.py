"""`Evaluator`: scores a validation loop batch by batch."""

import copy
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from detval.api import Task, as_key_list
from detval.data.assembly import with_distinct_names
from detval.data.boxes import split_box_format
from detval.data.catalog import Classes
from detval.data.join.class_finder import ClassFinder
from detval.data.join.lookup import find_images
from detval.engine.protocol import Protocol, make_protocol
from detval.errors import InputError, listing, plural
from detval.formats.per_image.batch import BatchReader
from detval.formats.per_image.entries import Sample, require_same_sizes, stated_size
from detval.formats.shared.names import read_names
from detval.io.files import File
from detval.io.keys import Key
from detval.options import Annotations, EvaluatorOptions, ProtocolOptions, Unpack, only
from detval.result import Result
from detval.runtime.declared import takes
from detval.runtime.interface import Interface, using
from detval.runtime.output import PathLike, replacing
from detval.runtime.threads import thread_count
from detval.streaming import ranks
from detval.streaming.buffer import Batch, Rows, checked_cells
from detval.streaming.labels import BatchJoiner
from detval.streaming.matching import PartialMatcher, match_partial, result_of
from detval.streaming.partial import PartialResult, combine, new_signatures, require_ids_or_none
from detval.streaming.rows import samples_of
from detval.streaming.sizes import require_loaded_sizes
from detval.streaming.state import dump_state, load_state

_BUFFERED_ROWS = 1 << 18
_TARGET_OPTIONS = ("names", "box_format", "angle_format", "threads", "columns", "detection_columns")
# Everything that decides how a batch is read. It is saved with the state.
_BATCH_OPTIONS = (*_TARGET_OPTIONS[:3], "detection_box_format", "join_classes", "class_offset", "drop_unknown_classes")


def _one_type(label_types: frozenset[type]) -> frozenset[type]:
    if len(label_types) > 1:
        raise InputError("labels: found both numbers and names, expected one kind, or names= to join them")
    return label_types


class Evaluator:
    """Call `update` for each batch, and then `compute`. Any batching gives the bits of one `evaluate` call.

    It takes the arguments of `evaluate`, without the detections. With a `ground_truth`, batches need only
    predictions and image ids; without one they bring their targets, and `names` may name the labels. Boxes are
    xyxy unless `box_format` says otherwise.

    >>> evaluator = Evaluator(protocol="voc12")
    >>> target = {"boxes": [[10, 10, 50, 50]], "labels": [1]}
    >>> evaluator.update([{"boxes": [[12, 10, 50, 48]], "labels": [1], "scores": [0.9]}], [target])
    >>> evaluator.compute().metrics
    {'mAP': 1.0}
    """

    @takes(EvaluatorOptions)
    def __init__(
        self,
        ground_truth: Annotations | None = None,
        protocol: str | Protocol | None = None,
        iou_type: str | None = None,
        **options: Unpack[EvaluatorOptions],
    ) -> None:
        self._matcher: PartialMatcher | None = None
        self._fingerprint: str | None = None
        if ground_truth is not None:
            task = Task.prepare(ground_truth, protocol, iou_type, options)
            self.protocol = task.protocol
            self._reading = dict(task.reading)
            self._choices = {"ground_truth": task.truth.choices}
            self._wanted = task.classes
            self._matcher, self._joiner = PartialMatcher(task), BatchJoiner(task.truth)
            self._fingerprint = self._matcher.fingerprint
        else:
            settings = only(ProtocolOptions, options)
            if others := [name for name in options if name not in (*settings, *_TARGET_OPTIONS, "classes")]:
                raise TypeError(f"Evaluator() without ground truth got an unexpected keyword argument {others[0]!r}")
            self.protocol = make_protocol(protocol or "coco", iou_type=iou_type, **settings)
            self._reading = {name: options.get(name) for name in _TARGET_OPTIONS}
            self._choices = {}
            self._wanted = as_key_list(options.get("classes"))
        self._set_names(self._reading.get("names"))
        self._blank = self._matcher.blank if self._matcher else self._match(self._read([], [], None), inspect=False)
        self.reset()

    def _set_names(self, names: Any) -> None:
        """A names file is read once, and kept as a mapping."""
        known = read_names(names)
        # Without a ground truth, results go by these names, so a repeated one must not hide a class.
        self._names = known and with_distinct_names(known, np.empty(0, np.int32))
        mapping: Any = known and dict(zip(known.ids, known.names, strict=True))
        self._reading = self._reading | {"names": mapping}

    def reset(self) -> None:
        """Forget all batches."""
        self._partials: list[PartialResult] = []
        self._buffer: list[Batch] = []
        self._buffered_rows = 0
        self._buffered_ids: set[Key | None] = set()
        self._signatures: dict[Key | None, int] = {}  # Of the images in the partials.
        self._label_types: frozenset[type] = frozenset()
        self._lacking = ranks.other_ranks()  # The ranks whose batches are not here.

    def update(
        self, predictions: Annotations, targets: Annotations | None = None, *, image_ids: Iterable[Key] | None = None
    ) -> None:
        """Add a batch, in any form that `evaluate` takes in memory: mostly lists with an entry for each image.

        An entry is a dict of `boxes`, `labels` and, for predictions, `scores`, with `masks` or `keypoints` where
        those are scored; or what detectron2, Ultralytics or supervision give. Targets may have `area`, `iscrowd` and
        `difficult`. Values are arrays, or tensors of any device and type. Ids come from `image_ids` or from each
        entry's `image_id`; an image that comes again counts once. A batch that is refused changes nothing.
        """
        with using(self._interface):
            self._update(predictions, targets, image_ids)
        self._lacking = ranks.other_ranks()

    @property
    def _interface(self) -> Interface:
        own = _TARGET_OPTIONS if self._fingerprint is None else EvaluatorOptions.__annotations__
        return Interface(options={*own, *ProtocolOptions.__annotations__, "iou_type"})

    def _update(self, predictions: Any, targets: Any, image_ids: Iterable[Key] | None) -> None:
        has_truth = self._fingerprint is not None
        found, drawn, ids = samples_of(
            predictions, targets, image_ids, self.protocol.iou_type, self._reading, has_truth
        )
        for name, given in (("targets", drawn), ("image_ids", ids)):
            if given is not None and len(given) != len(found):
                raise InputError(f"{name}: found {plural(len(given), 'image')}, expected {len(found)}, as predicted")
        if not found:
            return
        batch = self._join(found, drawn, ids) if has_truth else self._read(found, drawn, ids)
        label_types = self._label_types_with(batch)
        own = set(batch.image_ids)
        require_ids_or_none(own, self._buffered_ids, self._signatures)
        # Masks are not kept, and matching is what checks the other shapes, and the objects of a repeated image.
        if not self.protocol.needs.is_box or (batch.drawn is not None and ids and self._has_repeats(ids, own)):
            self._add([self._match(batch, inspect=not self._flush())])
        else:
            self._buffer.append(batch)
            self._buffered_ids |= own
            self._buffered_rows += len(batch.found.label) + 32 * len(found)
        self._label_types = label_types
        if self._buffered_rows >= _BUFFERED_ROWS:
            self._flush()

    def _has_repeats(self, ids: list[Key], distinct: set[Key | None]) -> bool:
        is_new = self._buffered_ids.isdisjoint(distinct) and self._signatures.keys().isdisjoint(distinct)
        return len(distinct) < len(ids) or not is_new

    def _label_types_with(self, batch: Batch) -> frozenset[type]:
        if batch.drawn is None or self._names or self.protocol.class_agnostic:
            return self._label_types
        return _one_type(
            self._label_types.union(map(type, batch.found.label.values[:1] + batch.drawn.label.values[:1]))
        )

    def _add(self, partials: list[PartialResult]) -> None:
        """All of them, or none if they contradict what has come."""
        ids = [key for partial in partials for key in partial.image_ids]
        signature = np.concatenate([np.empty(0, np.int64), *(partial.signature for partial in partials)])
        self._signatures |= new_signatures(self._signatures, ids, signature)
        self._partials += partials

    @property
    def _is_normalised(self) -> bool:
        formats = (self._reading.get("box_format"), self._reading.get("detection_box_format"))
        return any(split_box_format(own)[1] for own in formats if own)

    def _records(self, samples: list[Sample], role: str, ids: Sequence[Key]) -> tuple[Any, list[int]]:
        reader, reading = BatchReader(samples, role), self._reading
        layout = split_box_format(
            reading.get("detection_box_format") or reading.get("box_format") or reader.usual_box_format
        )[0]
        records = reader.records(ids, self.protocol.iou_type, layout + "n" * self._is_normalised)
        records.angle_format = reading.get("angle_format") or records.angle_format
        return records, reader.counts

    def _read(self, found: list[Sample], drawn: list[Sample] | None, ids: list[Key] | None) -> Batch:
        if drawn is None:
            raise InputError("targets: found none, expected them with each batch, or a ground_truth for the Evaluator")
        require_same_sizes(found, map(stated_size, drawn))
        slots = range(len(found))
        predictions = Rows.of(*self._records(found, "predictions", slots), self._names)
        targets = Rows.of(*self._records(drawn, "targets", slots), self._names)
        checked = checked_cells(drawn, self._names) if self.protocol.federated else []
        return Batch([None] * len(found) if ids is None else list(ids), predictions, targets, checked)

    def _join(self, found: list[Sample], drawn: list[Sample] | None, ids: list[Key] | None) -> Batch:
        if self._matcher is None:
            raise InputError("this state was saved without its ground truth; give that to Evaluator.load to go on")
        if ids is None:
            raise InputError("image_id: found none, expected one for each image, to find it in the ground truth")
        truth, reading = self._matcher.task.truth, self._reading
        positions = find_images(ids, truth.images, "image_id")
        if not self._is_normalised:
            require_loaded_sizes(found, drawn, truth.images.sizes[positions])
        pairs = zip(positions, found, strict=True)
        kept = [
            (truth.images.ids[position], sample) for position, sample in pairs if self._matcher.is_selected[position]
        ]
        records, counts = self._records([sample for _, sample in kept], "predictions", [key for key, _ in kept])
        # How labels are read must not depend on which of them a batch happens to hold.
        if any(isinstance(key, str) for key in records.label.values):
            records.class_naming = "name"
        elif reading["names"] is not None or truth.class_naming != "id":
            records.class_naming = "index"
        else:
            records.class_naming = "id"
        joins_by_name = records.classes is not None and ClassFinder(truth).has_names
        if any(sample.get("counts_from_zero") for sample in found) and reading["names"] is None and not joins_by_name:
            reading = reading | {"join_classes": reading.get("join_classes") or "index"}
        rows, warnings = self._joiner.join(records, counts, reading)
        return Batch([key for key, _ in kept], rows, None, [], warnings)

    def _match(self, batch: Batch, inspect: bool) -> PartialResult:
        if self._matcher is not None:
            truth = self._matcher.task.truth
            positions = np.array([truth.images.position[key] for key in batch.image_ids if key is not None], np.int64)
            return self._matcher.match(positions, batch.detections(truth.images, batch.classes(truth.classes)), inspect)
        assert batch.drawn is not None
        classes = batch.classes(self._names or Classes.of([]), () if self._names else self._wanted or ())
        truth = batch.ground_truth(batch.drawn, classes)
        detections = batch.detections(truth.images, classes)
        threads = thread_count(self._reading.get("threads"))
        return match_partial(truth, detections, batch.image_ids, self.protocol, self._wanted, threads, inspect)

    def _flush(self) -> list[PartialResult]:
        if self._buffer:
            self._add([self._match(Batch.join(self._buffer), inspect=not self._partials)])
            self._buffer, self._buffered_rows, self._buffered_ids = [], 0, set()
        return self._partials

    def compute(self, *, seen_only: bool = False, own_share: bool = False) -> Result:
        """The result so far. Images of the ground truth that have not come count as missed, unless `seen_only`.

        It never waits for other ranks of `torch.distributed`. If their batches are lacking, it refuses: call
        `all_gather` first, or ask for this rank's `own_share`.
        """
        with using(self._interface):
            self._flush()
            if not own_share and (lacking := self._lacking_ranks()):
                raise ranks.share_error(lacking)
            return self._compute(seen_only)

    def _lacking_ranks(self) -> ranks.Ranks | None:
        """None are lacking once every image of a loaded ground truth has come."""
        if self._lacking is None:  # It may have been made before the ranks were started, and have had no batch since.
            return None if self._partials else ranks.other_ranks()
        seen = {key for own in self._partials for key in compress(own.image_ids, own.is_seen)}
        return None if self._fingerprint is not None and seen.issuperset(self._blank.image_ids) else self._lacking

    def _compute(self, seen_only: bool) -> Result:
        partial = combine([self._blank, *self._partials], seen_only)
        is_whole = self._fingerprint is not None and len(partial.image_ids) == len(self._blank.image_ids)
        fingerprint = self._fingerprint if self._fingerprint and is_whole else partial.fingerprint()
        known_images = self._matcher.task.truth.images if self._matcher else None
        result = result_of(
            partial, fingerprint, thread_count(self._reading.get("threads")), known_images, self._choices
        )
        if unseen := [partial.image_ids[i] for i in np.flatnonzero(~partial.is_seen)]:
            result.warnings.append(
                f"No batch held {plural(len(unseen), 'image')} of the ground truth, such as {listing(unseen, 3)}. "
                "Their objects count as missed; compute(seen_only=True) leaves them out."
            )
        return result

    def merge(self, other: "Evaluator") -> "Evaluator":
        """Add the batches of an evaluator with the same settings, which is left as it is. Returns this one."""
        if not isinstance(other, Evaluator):
            raise TypeError(f"merge() takes one Evaluator, not a {type(other).__name__}; call it once for each")
        mine, theirs = self._settings(), other._settings()
        if differing := [key for key in ("protocol", "fingerprint", "classes", "names") if mine[key] != theirs[key]]:
            what = differing[0].replace("fingerprint", "ground truth")
            raise InputError(f"the two evaluators differ in their {what}, so they cannot be merged")
        label_types = _one_type(self._label_types | other._label_types)
        self._flush()
        self._add(other._flush())
        self._label_types, self._lacking = label_types, ranks.lacked_by_both(self._lacking, other._lacking)
        return self

    def all_gather(self, group: Any = None) -> "Evaluator":
        """A new evaluator with the batches of every rank of `torch.distributed`. All ranks must call it.

        Outside a distributed run it is a copy, so the same code serves one process.
        """
        gathered = copy.copy(self)
        if ranks.other_ranks():
            states = ranks.gather(self._dump(), group)
            gathered.reset()
            for rank, state in enumerate(states):
                gathered.merge(Evaluator._from_state(state, f"rank {rank}"))
            gathered._lacking = frozenset()  # The caller chose the group.
        return gathered

    def __copy__(self) -> "Evaluator":
        twin = Evaluator.__new__(Evaluator)
        own = {name: getattr(self, name).copy() for name in ("_partials", "_buffer", "_buffered_ids", "_signatures")}
        vars(twin).update(vars(self), **own)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        self._flush()
        return vars(self)

    def _settings(self) -> dict[str, Any]:
        reading = {name: self._reading.get(name) for name in _BATCH_OPTIONS}
        names = reading.pop("names")
        own = {"protocol": self.protocol.to_dict(), "fingerprint": self._fingerprint, "classes": self._wanted}
        return own | {"names": names and [list(pair) for pair in names.items()], "reading": reading}

    def _dump(self) -> bytes:
        lacking = None if self._lacking is None else sorted(self._lacking)
        return dump_state(combine([self._blank, *self._flush()]), self._settings() | {"lacking_ranks": lacking})

    @staticmethod
    def _from_state(content: bytes, source: str) -> "Evaluator":
        partial, settings = load_state(content, source)
        evaluator = Evaluator.__new__(Evaluator)
        evaluator.protocol = Protocol.from_dict(settings["protocol"])
        evaluator._reading = dict(settings["reading"])
        evaluator._choices = {}
        evaluator._matcher = None
        evaluator._fingerprint = settings["fingerprint"]
        evaluator._wanted = settings["classes"]
        evaluator._set_names(settings["names"] and dict(settings["names"]))
        evaluator.reset()
        if evaluator._fingerprint is None:
            evaluator._blank = evaluator._match(evaluator._read([], [], None), inspect=False)
        else:
            evaluator._blank = partial.without_detections()
        evaluator._add([partial])
        lacking = settings.get("lacking_ranks")
        evaluator._lacking = None if lacking is None else frozenset(lacking)
        return evaluator

    def save(self, path: PathLike) -> None:
        """Write the settings and outcomes to a file that every later release opens. The ground truth stays out."""
        content = self._dump()
        with replacing(path, inputs=[name for own in self._choices.values() for name in own.files]) as draft:
            draft.write_bytes(content)

    @staticmethod
    @takes(EvaluatorOptions)
    def load(
        path: PathLike, ground_truth: Annotations | None = None, **options: Unpack[EvaluatorOptions]
    ) -> "Evaluator":
        """Open what `save` wrote. One that had a ground truth needs it again, with its options, only for `update`."""
        saved = Evaluator._from_state(File(str(Path(path))).read(), str(path))
        if ground_truth is None:
            return saved
        settings: dict[str, Any] = {name: saved._reading.get(name) for name in _BATCH_OPTIONS}
        settings |= {"classes": saved._wanted, **options}
        resumed = Evaluator(ground_truth, saved.protocol, **settings).merge(saved)
        resumed._lacking = saved._lacking
        return resumed
