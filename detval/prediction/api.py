"""`predict`: runs detection models over a data set's images. Their libraries are imported only then."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from detval.api import load_ground_truth
from detval.data.dataset import GroundTruth
from detval.errors import InputError, listing, plural
from detval.options import (
    Annotations,
    CheckpointOptions,
    GroundTruthOptions,
    ModelOptions,
    PredictionOptions,
    Unpack,
    only,
)
from detval.prediction.entries import Entry, Failure, Job, Planner
from detval.prediction.folder import OutputFolder
from detval.prediction.labels import Labeller
from detval.prediction.pictures import Pictures, find_pictures, usual_folder
from detval.prediction.predictions import Predictions, Run
from detval.prediction.running import Runner
from detval.prediction.sources import Kind, Source, find_sources
from detval.runtime.declared import is_path, takes
from detval.runtime.interface import option_name
from detval.runtime.output import PathLike, guarded
from detval.runtime.progress import track
from detval.runtime.threads import thread_count
from detval.stored.runs import copies_among

Checkpoints = PathLike | Iterable[PathLike]


@takes(PredictionOptions)
def predict(
    ground_truth: Annotations, checkpoints: Checkpoints, output: PathLike, **options: Unpack[PredictionOptions]
) -> Predictions:
    """Run each checkpoint on each image, and write its COCO results as NAME.json in the folder `output`.

    `checkpoints` are torchvision checkpoints, ONNX files, Hugging Face detectors by folder or name, or run folders
    that hold them. Results that `output` already has are kept, and a run that was stopped resumes. If a checkpoint
    fails, the others are run before `InputError` is raised. See docs/checkpoints.md.
    """
    predictor = Predictor(ground_truth, checkpoints, output, options)
    truth = load_ground_truth(ground_truth, iou_type="bbox", **only(GroundTruthOptions, options))
    predictions = predictor.run(truth, drops_unknown=bool(options.get("drop_unknown_classes")))
    if predictions.failures:
        raise predictions.error()
    return predictions


class Predictor:
    """What `predict` and `benchmark` share. Making it finds the sources and checks the options for checkpoints."""

    def __init__(
        self, ground_truth: Annotations, checkpoints: Checkpoints, output: PathLike, options: PredictionOptions
    ) -> None:
        self._output, self._options = output, options
        self._planner = Planner(options)
        if only(CheckpointOptions, options):
            self._planner.reader(Kind.CHECKPOINT)
        files = [value for value in options.values() if is_path(value) and os.path.isfile(value)]
        self._found = find_sources(checkpoints, output, [ground_truth, options.get("images"), *files])
        self.models = [source for source in self._found.sources if source.kind is not Kind.RESULTS]
        self.result_files = [source for source in self._found.sources if source.kind is Kind.RESULTS]
        if not self.models:
            _refuse_any(only(ModelOptions, options), "models")
        if not any(source.kind is Kind.CHECKPOINT for source in self.models):
            _refuse_any(only(CheckpointOptions, options), "torchvision's checkpoints")
        self.images = options.get("images") or (usual_folder(ground_truth) if self.models else None)

    def run(
        self,
        truth: GroundTruth,
        drops_unknown: bool,
        images: Sequence[int] | None = None,
        results: Mapping[Source, Entry] | None = None,
    ) -> Predictions:
        """`images` narrows those of the ground truth. `results` has the entries of the result files that are taken."""
        results = results or {}
        unread = [source for source in self.result_files if source not in results]
        if named_ones := [source.path for source in unread if source.is_named]:
            raise InputError(f"{named_ones[0]}: found neither a checkpoint nor a model")
        passed_over = [*self._found.passed_over, *(source.path for source in unread)]
        if not self.models and not results:
            raise InputError(f"found no checkpoint or model, but only {listing(passed_over)}")
        with guarded():  # The caller may go on to read what this writes.
            folder = OutputFolder(self._output)
            labeller = Labeller(truth, self._options.get("labels"), drops_unknown)
            pictures = self._pictures(truth, images)
            models = track(self.models, "Reading checkpoints", len(self.models))
            planned = [entry for source in models for entry in self._planner.entries(source, labeller, pictures)]
            entries = folder.named([*planned, *results.values()])
            runner = Runner(truth, pictures.each, folder)
            new, failures = _bring_up_to_date(entries, folder, runner, needs_device="device" in self._options)
        finished = {name: entry for name, entry in entries.items() if name not in failures}
        runs = _runs(finished, folder, new)
        devices = ", ".join(dict.fromkeys(run.device for run in runs.values() if run.device))
        warnings = [*truth.warnings, *_warnings(finished, folder)]
        sources = {"ground_truth": truth.choices.to_dict()}
        sources |= {f"detections of {name}": own.choices.to_dict() for name, own in finished.items() if own.choices}
        return Predictions(runs, devices, warnings, failures, passed_over, sources, pictures.exif)

    def _pictures(self, truth: GroundTruth, images: Sequence[int] | None) -> Pictures:
        if not self.models or self.images is None:
            return Pictures([], {})
        candidates = range(len(truth.images)) if images is None else sorted(set(images))
        chosen = [image for image in candidates if truth.selected is None or truth.selected[image]]
        threads = thread_count(self._options.get("threads"))
        return find_pictures(truth, chosen, self.images, self._options.get("exif"), threads)


def _refuse_any(options: Mapping[str, object], subject: str) -> None:
    for name in options:
        raise InputError(f"{option_name(name)}: it applies to {subject}, and none is given")


def _bring_up_to_date(
    entries: Mapping[str, Entry], folder: OutputFolder, runner: Runner, needs_device: bool
) -> tuple[set[str], dict[str, Failure]]:
    """Returns the names of the entries that were run, and why those that failed did."""
    failures: dict[str, Failure] = {}
    waiting = {}
    for name, entry in entries.items():
        if isinstance(entry.work, Failure):
            failures[name] = entry.work
        elif not folder.reuse(name, entry.record, needs_device and isinstance(entry.work, Job)):
            if isinstance(entry.work, Path):
                folder.adopt(name, entry.work, entry.record)
            else:
                waiting[name] = entry.work, entry.record
    folder.remove_outdated(entries)
    copies = copies_among({name: record.fingerprint for name, (_, record) in waiting.items()})
    failures |= runner.run({name: work for name, work in waiting.items() if name not in copies})
    for name, original in copies.items():
        if not folder.reuse(name, entries[name].record, needs_device):
            failures[name] = failures[original]
            folder.remove([name])
    return set(waiting) - set(copies), {name: failures[name] for name in entries if name in failures}


def _runs(entries: Mapping[str, Entry], folder: OutputFolder, new: set[str]) -> dict[str, Run]:
    copies = copies_among({name: entry.record.fingerprint for name, entry in entries.items()})
    runs = {}
    for name, entry in entries.items():
        record = folder.records[name]
        runs[name] = Run(
            results=folder.results(name),
            detections=record.detections,
            seconds=folder.seconds(name),
            source=entry.source.path,
            device=record.device,
            epoch=record.epoch,
            settings=record.settings,
            is_new=name in new,
            copy_of=copies.get(name),
        )
    return runs


def _warnings(entries: Mapping[str, Entry], folder: OutputFolder) -> list[str]:
    """One that all entries share stands without their names."""
    holders = defaultdict(list)
    for name, entry in entries.items():
        for text in entry.warnings:
            holders[text].append(name)
    warnings = [
        text if len(names) == len(entries) else f"{', '.join(names)}: {text}" for text, names in holders.items()
    ]
    for name in entries:
        if dropped := folder.records[name].dropped:
            count = plural(sum(dropped.values()), "detection")
            warnings.append(f"{name}: dropped {count} whose labels are no class: {listing(dropped)}.")
    return warnings + _unlike_assumptions(entries)


def _unlike_assumptions(entries: Mapping[str, Entry]) -> list[str]:
    """Such as for bare weights beside full checkpoints of the same training run."""
    stated = {
        (entry.source.training_run, key): (name, setting.value)
        for name, entry in entries.items()
        for key, setting in entry.record.settings.items()
        if setting.origin == "checkpoint" and entry.source.kind is Kind.CHECKPOINT and key != "labels"
    }
    warnings = []
    for name, entry in entries.items():
        for key, setting in entry.record.settings.items():
            other, value = stated.get((entry.source.training_run, key), (name, setting.value))
            if setting.origin == "assumed" and value != setting.value:
                warnings.append(
                    f"{name} does not state {key} and ran with {setting.value}, but {other} states {value}."
                )
    return warnings
