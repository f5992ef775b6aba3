"""The output folder. It keeps what still holds, lets no entry take another's files, and drops what is out of date."""

import contextlib
import csv
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from detval.errors import InputError
from detval.prediction.detector import digest_of_files
from detval.prediction.entries import Entry
from detval.prediction.journal import Journal
from detval.prediction.naming import possible_names, short_names
from detval.prediction.sources import Kind
from detval.runtime.arrays import Floats
from detval.runtime.output import PathLike, plan_output, replacing
from detval.stored.runs import RECORD_SUFFIX, RESULTS_SUFFIX, TIMING_SUFFIX, RunRecord, names_in


class OutputFolder:
    def __init__(self, path: PathLike) -> None:
        plan_output(path, "folder")
        self.path = Path(path)
        self.records: dict[str, RunRecord] = {}
        for name in names_in(path, RECORD_SUFFIX):
            with contextlib.suppress(InputError):  # A damaged record only means that its entry is run again.
                self.records[name] = RunRecord.load(self.path / (name + RECORD_SUFFIX))

    def results(self, name: str) -> Path:
        return self.path / (name + RESULTS_SUFFIX)

    def timing(self, name: str) -> Path:
        return self.path / (name + TIMING_SUFFIX)

    def journal(self, name: str, record: RunRecord) -> Journal:
        return Journal(self.path / f".{name}.partial", f"{record.fingerprint[:24]} {record.device}")

    def named(self, entries: list[Entry]) -> dict[str, Entry]:
        """Each under its shortest name that neither another entry has nor the results of another source."""
        shorts = short_names(entry.source for entry in entries)
        earlier = {name.casefold(): record for name, record in self.records.items()}
        taken = {Path(entry.source.path).stem.casefold() for entry in entries if self._holds(entry)}
        named = {}
        for entry in entries:
            for name in possible_names(entry.source, shorts[entry.source], entry.part):
                holder = earlier.get(name.casefold(), entry.record)
                is_own = holder.source == entry.record.source or holder.fingerprint == entry.record.fingerprint
                if is_own and name.casefold() not in taken:
                    break
            taken.add(name.casefold())
            named[name] = entry
            if name not in self.records or holder.fingerprint != entry.record.fingerprint:
                for file in self._files(name):
                    plan_output(file)
        return named

    def reuse(self, name: str, wanted: RunRecord, needs_device: bool) -> bool:
        """Give an entry the results of any run that was the same, under whatever name. Returns whether one was."""
        for other in sorted(self.records, key=lambda other: other != name):
            made = self.records[other]
            is_same = made.fingerprint == wanted.fingerprint and (made.device == wanted.device or not needs_device)
            if is_same and self._digest(other) == made.files_digest:
                if other != name:
                    _copy(self.results(other), self.results(name))
                    if made.device:
                        _copy(self.timing(other), self.timing(name))
                self.record(name, replace(wanted, device=made.device, detections=made.detections, dropped=made.dropped))
                return True
        return False

    def adopt(self, name: str, results: Path, record: RunRecord) -> None:
        """Results that were made elsewhere."""
        self.remove([name])
        _copy(results, self.results(name))
        self.record(name, record)

    def record(self, name: str, record: RunRecord) -> None:
        """Once its other files are written. Until then they do not match a record, and so are never reused."""
        record = replace(record, files_digest=self._digest(name))
        if self.records.get(name) != record:
            record.save(self.path / (name + RECORD_SUFFIX))
            self.records[name] = record

    def seconds(self, name: str) -> Floats:
        """For each image. Results that were made elsewhere have none."""
        if self.records[name].device is None:
            return np.empty(0)
        with self.timing(name).open(encoding="utf-8", newline="") as stream:
            return np.array([float(row["seconds"]) for row in csv.DictReader(stream)])

    def remove_outdated(self, entries: Mapping[str, Entry]) -> None:
        """The results of what these sources held before they changed."""
        digests = {entry.record.source: entry.record.source_digest for entry in entries.values()}
        of_these = {name: record for name, record in self.records.items() if record.source in digests}
        self.remove([name for name, record in of_these.items() if record.source_digest != digests[record.source]])

    def remove(self, names: Iterable[str]) -> None:
        """Only what detval wrote: results that have a record or a timing beside them."""
        for name in names:
            if self.records.pop(name, None) or self.timing(name).is_file():
                for file in self._files(name):
                    try:
                        file.unlink(missing_ok=True)
                    except OSError as error:
                        raise InputError(f"{file}: is out of date, and cannot be removed: {error.strerror}") from error

    def _files(self, name: str) -> list[Path]:
        return [self.results(name), self.timing(name), self.path / (name + RECORD_SUFFIX)]

    def _digest(self, name: str) -> str:
        return digest_of_files(filter(os.path.isfile, (self.results(name), self.timing(name))))

    def _holds(self, entry: Entry) -> bool:
        """Whether its source is a result file in this folder, whose name no output may take."""
        return entry.source.kind is Kind.RESULTS and Path(entry.source.path).resolve().parent == self.path.resolve()


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as draft:
        shutil.copyfile(source, draft)
