"""Works out everything about each source before any image is run, so that faults show at once."""

import importlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from detval.errors import InputError, MissingExtraError, import_extra
from detval.io.readings import Choices
from detval.options import PredictionOptions
from detval.prediction.detector import Detector, Detectors, digest_of
from detval.prediction.labels import Labeller, Labels
from detval.prediction.pictures import Pictures
from detval.prediction.sources import Kind, Source
from detval.stored.runs import RunRecord

Failure = InputError | MissingExtraError


class Reader(Protocol):
    def read(self, path: str, digest: str, /) -> Detectors: ...


# For each kind of model: its extra, what it needs of that, and its reader, which is imported only then.
_READERS = {
    Kind.CHECKPOINT: ("torch", ("torch", "torchvision"), "checkpoints.detectors", "CheckpointReader"),
    Kind.HUGGING_FACE: ("huggingface", ("torch", "transformers"), "hugging_face", "HuggingFaceReader"),
    Kind.ONNX: ("onnx", ("onnx", "onnxruntime"), "onnx.detectors", "OnnxReader"),
}


@dataclass(frozen=True, eq=False)
class Job:
    """A detector that is ready to run."""

    detector: Detector
    labels: Labels


@dataclass(frozen=True, eq=False)
class Entry:
    """One row of the table: a model to run, results that were made elsewhere, or why there is neither."""

    source: Source
    part: str  # Which of the source's weights, such as "ema".
    record: RunRecord  # As it will be saved, but for what the run counts.
    work: Job | Path | Failure
    warnings: list[str] = field(default_factory=list)
    choices: Choices | None = None  # How a result file was read.

    @staticmethod
    def of(source: Source, digest: str, work: Path | Failure) -> "Entry":
        """One that has nothing to run."""
        record = RunRecord(source.identity, digest, digest, source.training_run, source.epoch)
        return Entry(source, "", record, work)


class Planner:
    def __init__(self, options: PredictionOptions) -> None:
        self._options = options
        self._readers: dict[Kind, Reader] = {}

    def reader(self, kind: Kind) -> Reader:
        """Making it checks the options that it takes."""
        if kind not in self._readers:
            extra, needed, module, name = _READERS[kind]
            for package in needed:
                import_extra(package, extra)
            self._readers[kind] = getattr(importlib.import_module(f"detval.prediction.{module}"), name)(self._options)
        return self._readers[kind]

    def entries(self, source: Source, labeller: Labeller, pictures: Pictures) -> list[Entry]:
        digest = ""
        try:
            digest = source.digest()
            detectors = self.reader(source.kind).read(source.path, digest)
        except (InputError, MissingExtraError) as error:
            return [Entry.of(source, digest, error)]
        entries = []
        for part, detector in detectors.items():
            try:
                if isinstance(detector, InputError):
                    raise detector
                labels = labeller.labels(detector.head, source.path, is_baseline=source.kind is not Kind.CHECKPOINT)
                entries.append(_ready(source, digest, part, Job(detector, labels), pictures))
            except (InputError, MissingExtraError) as error:
                entries.append(replace(Entry.of(source, digest, error), part=part))
        return entries


def _ready(source: Source, digest: str, part: str, job: Job, pictures: Pictures) -> Entry:
    detector, labels = job.detector, job.labels
    settings = detector.settings | {"labels": labels.setting} | pictures.settings
    classes = sorted((label, key) for label, key in labels.classes.items() if key is not None)
    # The option to drop unknown labels changes nothing for a model that has none, which must not run again for it.
    size = detector.head.size
    may_drop = labels.drops_unknown and (size is None or not labels.classes.keys() >= set(range(1, size)))
    record = RunRecord(
        source.identity,
        digest,
        fingerprint=digest_of(detector.digest, classes, may_drop, pictures.digest),
        series=f"{source.training_run} {part}".strip(),
        epoch=source.epoch if detector.epoch is None else detector.epoch,
        device=detector.device,
        settings=settings,
    )
    return Entry(source, part, record, job, [*detector.warnings, *labels.warnings])
