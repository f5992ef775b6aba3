"""Results that were made elsewhere. Each is read once, with the user's options, and becomes COCO results."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detval.api import Task
from detval.errors import InputError
from detval.formats.coco.writer import write
from detval.formats.export.rows import Export
from detval.io.readings import Choices
from detval.options import DetectionOptions, without
from detval.prediction.detector import digest_of_files
from detval.prediction.entries import Entry
from detval.prediction.labels import class_keys
from detval.prediction.sources import Source

_LOOKS_LIKE_RESULTS = re.compile(rb'(?i)"(scores?|bbox|image_id)"|\A\x80')  # As JSON or as a pickle.
_HEAD_BYTES = 4096


def read_results(sources: Sequence[Source], task: Task, scratch: Path) -> dict[Source, Entry]:
    """Other kinds of file that lie in a run folder, such as logs and configurations, get no entry."""
    entries = {}
    for position, source in enumerate(sources):
        try:
            entries[source] = _entry(source, task, scratch / f"{position}.json")
        except InputError as error:
            if source.is_named or _looks_like_results(source.path):
                entries[source] = Entry.of(source, "", error)
    read = [entry.choices for entry in entries.values() if entry.choices]
    if len(read) == len(entries):  # An option may have been meant for a file that failed.
        task.require_applied([*read, Choices("the models", applied={"drop_unknown_classes", "class_map"})])
    return entries


def without_reading(task: Task) -> Task:
    """For COCO results that detval wrote, to which the options for other result files do not apply."""
    return replace(task, reading=without(DetectionOptions, task.reading))


def _entry(source: Source, task: Task, path: Path) -> Entry:
    result = task.score(source.path)
    truth, detections = task.truth, result.inputs.detections
    # With the keys that a model's results have, which the writer would otherwise turn into numbers.
    keyed = replace(truth, classes=replace(truth.classes, ids=class_keys(truth)), image_naming="id", class_naming="id")
    count, _ = write(Export.of(keyed, detections, task.protocol.iou_type, None, task.threads), path)
    again = without_reading(task).score(path)
    if not np.array_equal(list(again.metrics.values()), list(result.metrics.values()), equal_nan=True):
        raise InputError(f"{source.path}: COCO results cannot hold all that decides its scores; rank it with compare")
    entry = Entry.of(source, digest_of_files([path]), path)
    record = replace(entry.record, detections=count)
    return replace(entry, record=record, warnings=list(detections.warnings), choices=detections.choices.copy())


def _looks_like_results(path: str) -> bool:
    try:
        with open(path, "rb") as stream:
            return bool(_LOOKS_LIKE_RESULTS.search(stream.read(_HEAD_BYTES)))
    except OSError:
        return True
