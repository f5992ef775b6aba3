"""Runs detectors over the images. Decoding and encoding go on beside the model, which never waits for them."""

import contextlib
import contextvars
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from detval.data.dataset import GroundTruth
from detval.display.table import csv_text
from detval.errors import InputError
from detval.prediction.detector import Detect, failing_as
from detval.prediction.entries import Failure, Job
from detval.prediction.folder import OutputFolder
from detval.prediction.journal import Journal, Line
from detval.prediction.label_order import require_likely_order
from detval.prediction.pictures import Picture, PictureError
from detval.prediction.records import result_records
from detval.runtime.arrays import Array
from detval.runtime.output import replacing, write_text
from detval.runtime.progress import track
from detval.stored.runs import RunRecord

Item = TypeVar("Item")
Output = TypeVar("Output")

_DECODERS = 4  # Enough to keep a GPU fed with large photographs.


class _Detected(NamedTuple):
    position: int
    outputs: Mapping[str, Array]
    seconds: float
    where: str


@dataclass(frozen=True)
class Runner:
    truth: GroundTruth
    pictures: list[Picture]
    folder: OutputFolder

    def run(self, jobs: Mapping[str, tuple[Job, RunRecord]]) -> dict[str, Failure]:
        """Run each job, from where an earlier run of it stopped. Returns why those that failed did."""
        journals = {name: self.folder.journal(name, record) for name, (_, record) in jobs.items()}
        left = {name: len(self.pictures) - journal.count() for name, journal in journals.items()}
        failures: dict[str, Failure] = {}
        done, total = 0, sum(left.values())
        for name, (job, record) in jobs.items():
            journal = journals[name]
            try:
                if left[name]:
                    with contextlib.closing(self._lines(name, job, len(self.pictures) - left[name])) as lines:
                        journal.extend(track(lines, name, total, done))
                self._publish(name, job, record, journal)
            except PictureError:
                raise
            except InputError as error:
                failures[name] = error.with_traceback(None)  # Its frames would keep the model in memory.
                self.folder.remove([name])
            done += left[name]
        return failures

    def _lines(self, name: str, job: Job, start: int) -> Generator[Line, None, None]:
        def encoded(found: _Detected) -> Line:
            dropped: Counter[int] = Counter()
            records = result_records(found.outputs, self.pictures[found.position].key, job.labels, dropped, found.where)
            return Line.of(found.position, found.seconds, records, dropped)

        with job.detector.loaded() as detect:
            yield from _in_background(encoded, self._detected(name, detect, start), 1)

    def _detected(self, name: str, detect: Detect, start: int) -> Iterator[_Detected]:
        for position, pixels in enumerate(_in_background(Picture.pixels, self.pictures[start:], _DECODERS), start):
            where = f"{name} on {self.pictures[position].file.name}"
            began = time.perf_counter()
            with failing_as(f"{where}: the model failed"):
                outputs = detect(pixels)
            yield _Detected(position, outputs, time.perf_counter() - began, where)

    def _publish(self, name: str, job: Job, record: RunRecord, journal: Journal) -> None:
        seconds, counts, dropped = [], [], Counter[int]()
        with replacing(self.folder.results(name)) as draft:
            with draft.open("wb") as stream:
                separator = b""
                stream.write(b"[")
                for line in journal.lines():
                    if line.records:
                        stream.writelines((separator, line.records))
                        separator = b",\n"
                    seconds.append(line.seconds)
                    counts.append(line.detections)
                    dropped += line.dropped
                stream.write(b"]")
            if len(counts) != len(self.pictures):
                raise InputError(f"{name}: another run in {self.folder.path} took away its unfinished results")
            require_likely_order(self.truth, draft, job.labels, name)
        timing = {"image_id": [picture.key for picture in self.pictures], "seconds": seconds, "detections": counts}
        write_text(self.folder.timing(name), csv_text(timing))
        self.folder.record(name, replace(record, detections=sum(counts), dropped=dict(sorted(dropped.items()))))
        journal.remove()


def _in_background(work: Callable[[Item], Output], items: Iterable[Item], threads: int) -> Iterator[Output]:
    """`map`, whose work goes on while the caller's thread makes the next items or uses the last output."""
    with ThreadPoolExecutor(threads, thread_name_prefix="detval") as pool:
        running: deque[Future[Output]] = deque()
        for item in items:
            running.append(pool.submit(contextvars.copy_context().run, work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
