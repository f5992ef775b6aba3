"""Compiles in child processes, which keeps numba and its memory out of the user's process and uses every core."""

import contextlib
import functools
import json
import logging
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from pathlib import Path
from typing import TextIO, cast

from detval.runtime.kernels.store import CACHE_VARIABLE, Key
from detval.runtime.threads import raise_if_abandoned, thread_count

REPLY_MARK = "detval replies: "  # Whatever else a child prints is kept for the message if it dies.

_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from detval.runtime.kernels.child import serve; serve()"
_KERNELS_WORTH_A_CHILD = 3
_POLL_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 120  # For another process, which may have been suspended.

Job = list[Key]  # One kernel, for one or more targets.
Outcome = tuple[Job, list[bytes] | str]  # The code for each target, or why there is none.


class CompileError(RuntimeError):
    """A kernel could not be compiled."""


@contextlib.contextmanager
def turn_to_compile(key: Key, folder: str | None) -> Iterator[None]:
    """Processes that start together wait for the first. That only saves work: the cache is safe without it."""
    with contextlib.ExitStack() as stack:
        if folder is not None and sys.platform != "win32":
            with contextlib.suppress(OSError):
                path = Path(folder, f"{key.file_name}.lock")
                _wait_for_lock(stack.enter_context(path.open("ab")).fileno())
        yield


def _wait_for_lock(descriptor: int) -> None:
    import fcntl

    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError, PermissionError):
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        _announce(is_kept=True)
        raise_if_abandoned()
        time.sleep(_POLL_SECONDS)


def compile_keys(keys: Sequence[Key], needed: Collection[Key], is_kept: bool) -> Iterator[tuple[Key, bytes]]:
    """Yield each key's code as it is ready. Only the failure of a needed one is an error."""
    jobs: dict[str, Job] = {}
    for key in sorted(keys, key=lambda key: -len(key.recipe)):  # The slowest come first.
        jobs.setdefault(key.recipe, []).append(key)
    if not jobs:
        return
    _announce(is_kept)
    with _progress_line(len(jobs)) as advance, contextlib.closing(_run(list(jobs.values()))) as outcomes:
        for job, outcome in outcomes:
            advance()
            if not isinstance(outcome, str):
                yield from zip(job, outcome, strict=True)
            elif any(key in needed for key in job):
                raise CompileError(f"detval could not compile {job[0].module}.{job[0].function}:\n{outcome}")


def _run(jobs: Sequence[Job]) -> Generator[Outcome, None, None]:
    waiting: queue.SimpleQueue[Job] = queue.SimpleQueue()
    outcomes: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
    for job in jobs:
        waiting.put(job)
    with contextlib.ExitStack() as stack:
        for _ in range(min(thread_count(None), 1 + len(jobs) // _KERNELS_WORTH_A_CHILD)):
            raise_if_abandoned()
            child = stack.enter_context(contextlib.closing(_Child(jobs[0][0].target.checks_bounds)))
            child.work_through(waiting, outcomes)
        for _ in jobs:
            yield _next_outcome(outcomes)


def _next_outcome(outcomes: queue.SimpleQueue[Outcome]) -> Outcome:
    while True:
        raise_if_abandoned()
        with contextlib.suppress(queue.Empty):
            return outcomes.get(timeout=_POLL_SECONDS)


class _Child:
    """A plain subprocess: `multiprocessing` would import the user's script again, and refuses daemonic workers."""

    def __init__(self, checks_bounds: bool) -> None:
        if getattr(sys, "frozen", False) or not sys.executable:
            raise CompileError("detval needs a Python interpreter to compile its kernels; install it from a wheel")
        # The user's settings for numba must not reach code that other runs will use.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        # numba need not optimise, since its code is optimised afterwards for each target.
        environment |= {"NUMBA_OPT": "0", "NUMBA_BOUNDSCHECK": str(int(checks_bounds)), "NUMBA_DISABLE_JIT": "0"}
        root, path = str(Path(__file__).parents[3]), [str(folder) for folder in sys.path if folder]
        self._process = subprocess.Popen(
            [sys.executable, "-c", _CHILD, *([] if root in path else [root]), *path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            text=True,
            errors="replace",
        )

    def work_through(self, waiting: queue.SimpleQueue[Job], outcomes: queue.SimpleQueue[Outcome]) -> None:
        def work() -> None:
            with contextlib.suppress(queue.Empty, OSError), self._process:
                while job := waiting.get_nowait():
                    outcomes.put((job, self._compile(job)))

        threading.Thread(target=work, name="detval-compiler", daemon=True).start()

    def _compile(self, job: Job) -> list[bytes] | str:
        requests, replies = cast(TextIO, self._process.stdin), cast(TextIO, self._process.stdout)
        with contextlib.suppress(OSError):  # If it has died, what it printed says why.
            print(json.dumps(job), file=requests, flush=True)
        printed = []
        for line in replies:
            if line.startswith(REPLY_MARK) and line.endswith("\n"):
                reply = json.loads(line.removeprefix(REPLY_MARK))
                return reply if isinstance(reply, str) else list(map(bytes.fromhex, reply))
            printed.append(line)
        return f"{''.join(printed)}The compiler's process ended with status {self._process.wait()}."

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


@functools.cache
def _announce(is_kept: bool) -> None:
    outlook = "later runs reuse them" if is_kept else f"set {CACHE_VARIABLE} to a writable folder to keep them"
    logging.getLogger("detval").warning("detval is compiling its kernels, which takes some seconds; %s.", outlook)


@contextlib.contextmanager
def _progress_line(total: int) -> Iterator[Callable[[], None]]:
    """On a terminal, a count that is rewritten in place, and erased at the end."""
    is_shown = sys.stderr is not None and sys.stderr.isatty()
    lines = (f"Compiling kernels: {done} of {total}" for done in range(total + 1))

    def show(line: str) -> None:
        if is_shown:
            print(f"\r{line:40}\r", end="", file=sys.stderr, flush=True)

    show(next(lines))
    try:
        yield lambda: show(next(lines))
    finally:
        show("")
