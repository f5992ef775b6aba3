"""What every kind of model shows of itself before it is run."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from detval.errors import InputError
from detval.runtime.arrays import Array, Bytes
from detval.runtime.output import PathLike
from detval.stored.runs import Setting

# From a height x width x RGB image to `boxes` (corners, in its pixels), `scores`, `labels`, and any `masks` (binary,
# N x height x width) or `keypoints`.
Detect = Callable[[Bytes], Mapping[str, Array]]

_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Head:
    """What a model tells of its labels."""

    size: int | None  # It gives the labels from 0 to one less.
    has_background: bool  # It never gives label 0.
    names: Sequence[Mapping[int, str]] = ()  # Each list of their names that it stores.


@dataclass(frozen=True, eq=False)
class Detector:
    """It holds no weights, so that any number can wait for their turn."""

    digest: str  # Of its weights and of all else that decides its output.
    head: Head
    settings: dict[str, Setting]
    device: str
    loaded: Callable[[], contextlib.AbstractContextManager[Detect]]
    epoch: float | None = None
    warnings: list[str] = field(default_factory=list)


# Those of one source, by what each adds to its name, such as "" and "ema". One may fail without the others.
Detectors = dict[str, Detector | InputError]


def digest_of(*parts: object) -> str:
    """SHA-256 of plain values."""
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()


def digest_of_files(paths: Iterable[PathLike]) -> str:
    """SHA-256 of their content, end to end."""
    digest = hashlib.sha256()
    for path in paths:
        try:
            with open(path, "rb") as stream:
                while block := stream.read(_BLOCK_BYTES):
                    digest.update(block)
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    return digest.hexdigest()


@contextlib.contextmanager
def failing_as(problem: str) -> Iterator[None]:
    """For a user's code, a model or a library's loader, which can raise anything."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{problem}: {type(error).__name__}: {error}") from error
