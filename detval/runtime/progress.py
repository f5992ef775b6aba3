"""Progress of long work. Nothing is shown unless a listener is set."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener(stage, done, total)` as work in this thread advances."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(items: Iterable[Item], stage: str, total: int, start: int = 0) -> Iterator[Item]:
    """Yield the items, and report each as done once the next is asked for. `start` of the total are done already."""
    listener = _listener.get()
    for done, item in enumerate(items, start + 1):
        yield item
        if listener:
            listener(stage, done, total)


def hidden() -> contextlib.AbstractContextManager[None]:
    """For the inner steps of work that reports its own progress."""
    return listening(lambda stage, done, total: None)
