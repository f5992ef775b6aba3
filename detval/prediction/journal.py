"""The images that a run has finished, kept as it goes, so that one which is killed can resume."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from detval.errors import InputError
from detval.runtime.output import plan_output


class Line(NamedTuple):
    """One image's."""

    position: int
    seconds: float
    detections: int
    dropped: Counter[int]
    records: bytes  # As in a JSON list, without its brackets.

    @staticmethod
    def of(position: int, seconds: float, records: list[dict[str, Any]], dropped: Counter[int]) -> "Line":
        text = json.dumps(records, allow_nan=False, separators=(",", ":"))[1:-1]
        return Line(position, seconds, len(records), dropped, text.encode())


class Journal:
    """A hidden file that is only added to. Each line has the run's key, so that no other run takes it for its own."""

    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, key
        plan_output(path)

    def lines(self) -> Iterator[Line]:
        """The whole lines of this run, in order and each once."""
        if not self._path.is_file():
            return
        position = 0
        with self._path.open("rb") as stream:
            for line in filter(None, map(self._parsed, stream)):
                if line.position == position:
                    position += 1
                    yield line

    def count(self) -> int:
        return sum(1 for _ in self.lines())

    def extend(self, lines: Iterable[Line]) -> None:
        """The file is made only once there is a line to keep."""
        mode = "ab" if next(self.lines(), None) else "wb"
        for line in lines:
            head = [self._key, line.position, line.seconds, line.detections, sorted(line.dropped.items())]
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open(mode) as stream:
                    # It starts with the break, which also ends a line that a killed run left unfinished.
                    stream.write(b"\n%b\t%b\t." % (json.dumps(head).encode(), line.records))
            except OSError as error:
                raise InputError(f"{self._path}: cannot be written: {error.strerror}") from error
            mode = "ab"

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    def _parsed(self, text: bytes) -> Line | None:
        with contextlib.suppress(ValueError):
            head, records, end = text.rstrip(b"\n").split(b"\t")
            key, position, seconds, detections, dropped = json.loads(head)
            if key == self._key and end == b".":
                return Line(position, seconds, detections, Counter(dict(dropped)), records)
        return None
