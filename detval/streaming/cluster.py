"""Where the tasks of a sharded evaluation run: in this process, or on a Dask cluster."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from detval.errors import InputError, import_extra
from detval.options import EvaluationOptions
from detval.runtime.declared import declared
from detval.runtime.interface import Interface, current_interface, using

_PATIENCE = 3.0  # Seconds of waiting for a task, after which the scheduler is asked whether it has workers.


class Sealed:
    """Keeps Dask from searching a large argument for futures."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Cluster:
    """This one runs each task at once, in this process."""

    is_remote = False

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Arguments may be what it returned before."""
        return function(*arguments)

    def fetch(self, submitted: Any) -> Any:
        return submitted


class _DaskCluster(Cluster):
    is_remote = True

    def __init__(self, client: Any) -> None:
        self._client, self._address = client, client.scheduler.address
        self._interface = Interface(current_interface().is_command, frozenset(declared(EvaluationOptions)))
        self._had_workers = True

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        key = f"{function.__name__.lstrip('_')}-{os.urandom(8).hex()}"
        with self._explaining_failures():
            return self._client.submit(_on_worker, self._interface, function, *arguments, key=key)

    def fetch(self, submitted: Any) -> Any:
        distributed = import_extra("distributed", "dask")
        with self._explaining_failures():
            while not submitted.done():
                try:
                    submitted.exception(timeout=_PATIENCE)  # Unlike `result`, it does not time the transfer.
                except distributed.TimeoutError:
                    self._report_lack_of_workers()
            return submitted.result()

    def _report_lack_of_workers(self) -> None:
        has_workers = bool(self._client.nthreads())
        if self._had_workers and not has_workers:
            logging.getLogger("detval").warning("The cluster at %s has no workers. Waiting for one.", self._address)
        self._had_workers = has_workers

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        distributed = import_extra("distributed", "dask")
        try:
            yield
        except distributed.KilledWorker as error:
            raise InputError(
                f"scheduler: a task killed every worker of {self._address} that tried it, probably for lack of "
                "memory; give the workers more, or use smaller shards"
            ) from error
        except Exception as error:
            is_cut_off = isinstance(error, CancelledError | distributed.comm.CommClosedError)
            if not is_cut_off and self._client.status == "running":
                raise
            raise InputError(f"scheduler: {self._address} stopped before the work was done") from error


def _on_worker(interface: Interface, function: Callable[..., Any], *arguments: Any) -> Any:
    """Its messages are in the words of the client's interface."""
    with using(interface):
        return function(*arguments)


@contextlib.contextmanager
def _without_logged_errors() -> Iterator[None]:
    """A client logs errors, with tracebacks, while it tries to reach a scheduler that has stopped."""

    def is_mild(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR

    logger = logging.getLogger("distributed.client")
    logger.addFilter(is_mild)
    try:
        yield
    finally:
        logger.removeFilter(is_mild)


def is_closed(scheduler: Any) -> bool:
    """Whether it is a Dask client that can take no more work."""
    return getattr(scheduler, "status", "running") != "running"


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Cluster]:
    """From None, the address of a Dask scheduler, or a client."""
    if scheduler is None:
        yield Cluster()
    elif isinstance(scheduler, str):
        try:
            client = import_extra("distributed", "dask").Client(scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"scheduler: cannot connect to {scheduler}: {error}") from error
        with _without_logged_errors(), client:
            yield _DaskCluster(client)
    elif is_closed(scheduler):
        raise InputError("scheduler: found a closed client, expected a running one or an address")
    else:
        yield _DaskCluster(scheduler)
