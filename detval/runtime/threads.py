"""Serial kernels on a thread pool that lives for one call, which is safe under fork and from any thread."""

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from itertools import pairwise
from numbers import Integral
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from detval.errors import InputError, quote
from detval.runtime.arrays import Array
from detval.runtime.progress import track

Task = TypeVar("Task")
Output = TypeVar("Output")
Other = TypeVar("Other")
Span = tuple[int, int]

# Beyond this the serial parts dominate, and training ranks that share a machine would crowd each other.
_MOST_BY_DEFAULT = 8


def thread_count(threads: int | None) -> int:
    """The number of threads to use: as asked, or one for each core that this process may run on."""
    if threads is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(cores, _MOST_BY_DEFAULT)
    if not isinstance(threads, Integral) or threads < 1:
        raise InputError(f"threads: found {quote(threads)}, expected a whole number of 1 or more")
    return int(threads)


class _Pool:
    """Threads that call functions. `concurrent.futures` takes longer to import than a small evaluation to run."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._threads: list[_Worker] = []
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.is_closed = False

    def submit(self, function: Callable[[], Output]) -> Callable[[], Output]:
        """Returns a function that waits for the output, or raises what `function` raised."""
        outcome: SimpleQueue[Any] = SimpleQueue()

        def call() -> None:
            try:
                outcome.put((function(), None))
            except BaseException as error:
                outcome.put((None, error))

        def wait() -> Output:
            output, error = outcome.get()
            if error is not None:
                raise error
            return output

        self._calls.put(call)
        if len(self._threads) < self._size:
            self._threads.append(_Worker(self))
            self._threads[-1].start()
        return wait

    def serve(self) -> None:
        while (call := self._calls.get()) and not self.is_closed:
            call()

    def close(self) -> None:
        """Drop the calls that have not begun, and wait for the others."""
        self.is_closed = True
        for _ in self._threads:
            self._calls.put(None)
        for thread in self._threads:
            if thread.is_alive():
                thread.join()


class _Worker(threading.Thread):
    def __init__(self, pool: _Pool) -> None:
        super().__init__(target=pool.serve, name="detval", daemon=True)
        self.pool, self.starter = pool, threading.current_thread()


def raise_if_abandoned() -> None:
    """For a task that waits long. Only the main thread hears Ctrl-C, and it then waits for the tasks to end."""
    thread = threading.current_thread()
    while isinstance(thread, _Worker):
        if thread.pool.is_closed:
            raise KeyboardInterrupt
        thread = thread.starter


def stream_tasks(work: Callable[[Task], Output], tasks: Sequence[Task], threads: int) -> Generator[Output, None, None]:
    """Yield each task's output in order. Few run ahead, which bounds memory and lets Ctrl-C act promptly."""
    if threads == 1 or len(tasks) < 2:
        yield from map(work, tasks)
        return
    running: deque[Callable[[], Output]] = deque()
    with contextlib.closing(_Pool(threads)) as pool:
        for task in tasks:
            running.append(pool.submit(functools.partial(work, task)))
            if len(running) > threads + 1:
                yield running.popleft()()
        while running:
            yield running.popleft()()


def run_tasks(work: Callable[[Task], Output], tasks: Sequence[Task], threads: int, stage: str) -> list[Output]:
    """Run all tasks and return their outputs in order. `stage` names the work in progress reports."""
    return list(track(stream_tasks(work, tasks, threads), stage, len(tasks)))


def both(first: Callable[[], Output], second: Callable[[], Other], threads: int) -> tuple[Output, Other]:
    """Two independent steps, side by side if there is a thread for each."""
    if threads == 1:
        return first(), second()
    with contextlib.closing(_Pool(1)) as pool:
        wait_for_second = pool.submit(second)
        return first(), wait_for_second()


def even_spans(count: int, size: int) -> list[Span]:
    """Cut range(count) into runs of `size`."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def weighted_spans(offsets: Array, size: int) -> list[Span]:
    """Cut groups into runs that hold about `size` members. Group i has offsets[i + 1] - offsets[i] of them."""
    groups = len(offsets) - 1
    if offsets[-1] <= size:
        return [(0, groups)]
    cuts = np.searchsorted(offsets, np.arange(size, offsets[-1], size))
    return list(pairwise(sorted({0, *cuts.tolist(), groups})))
