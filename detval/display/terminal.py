"""Text, warnings and progress on the standard streams."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TextIO

from detval.display.table import printable
from detval.errors import InputError
from detval.runtime.progress import listening

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 1.0  # Shorter work shows no progress.
_SECONDS_BETWEEN_LOG_LINES = 10.0


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def print_text(text: str, to_errors: bool = False) -> None:
    """Write to standard output or error. A reader that has gone away, as `head` does, is no failure."""
    stream = sys.stderr if to_errors else sys.stdout
    try:
        if stream is None:
            raise OSError(errno.EBADF, "it is closed")
        stream.write(text)
        stream.flush()
    except OSError as error:
        if stream is not None:  # Python would try to flush it again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not to_errors and not isinstance(error, BrokenPipeError):
            raise InputError(f"standard output cannot be written: {error.strerror}") from error


def print_lines(lines: Iterable[str], to_errors: bool = False) -> None:
    print_text("".join(f"{printable(line)}\n" for line in lines), to_errors)


def print_warnings(warnings: Iterable[str]) -> None:
    print_lines((f"warning: {warning}" for warning in warnings), to_errors=True)


class _Count(NamedTuple):
    time: float
    done: int
    total: int

    def time_left(self, now: float, done: int) -> str:
        """At the pace since this count. Nothing while there is no pace yet."""
        if done <= self.done:
            return ""
        minutes, seconds = divmod(round((now - self.time) / (done - self.done) * (self.total - done)), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left"


class _ProgressDisplay:
    """A bar on a terminal, and an occasional line in a log, each with the time left."""

    def __init__(self) -> None:
        self._next_time = time.monotonic() + (_QUIET_SECONDS if is_terminal(sys.stderr) else 3 * _QUIET_SECONDS)
        self._bar: Progress | None = None
        self._start: _Count | None = None  # The first report of the count that is going on.
        self._done = 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if self._start is None or total != self._start.total or done <= self._done:
            self._start = _Count(now, done, total)
        self._done = done
        if now < self._next_time or done == total:
            return
        left = self._start.time_left(now, done)
        if not is_terminal(sys.stderr):
            print_lines([f"{stage}: {done:,} of {total:,}{left and ', '}{left}"], to_errors=True)
            self._next_time = now + _SECONDS_BETWEEN_LOG_LINES
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            description = TextColumn("{task.description}", markup=False)
            columns = (description, BarColumn(), TaskProgressColumn(), TextColumn("{task.fields[left]}"))
            self._bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task("", left="")
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=printable(stage), completed=done, total=total, left=left)
        self._next_time = now + 0.05

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()


@contextlib.contextmanager
def progress() -> Iterator[None]:
    """Show the progress of long work in this block on standard error."""
    with contextlib.closing(_ProgressDisplay()) as display, listening(display):
        yield
