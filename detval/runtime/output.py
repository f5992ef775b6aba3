"""The one guard on outputs. No output replaces what its run reads, and each is replaced whole or not at all.

A run is a command or a public call. Readers tell it what they read through `note_inputs`, a run announces its outputs
through `plan_output` before the long work, and all writing goes through `replacing`.
"""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from detval.errors import InputError

PathLike = str | os.PathLike[str]
# A new folder must be empty or absent. Into a plain folder, files are written one by one.
OutputKind = Literal["file", "folder", "new folder"]

_STANDARD_STREAMS = (1, 2)


@dataclass(eq=False)
class Run:
    inputs: set[str] = field(default_factory=set)  # Absolute paths.
    outputs: dict[str, os.stat_result | None] = field(default_factory=dict)  # With the file that each would replace.
    destinations: set[str] = field(default_factory=set)  # The outputs' real paths.


_runs: ContextVar[tuple[Run, ...]] = ContextVar("runs", default=())


@contextlib.contextmanager
def guarded() -> Iterator[Run]:
    """Start a run. What it reads also counts for the runs around it."""
    token = _runs.set((*_runs.get(), run := Run()))
    try:
        yield run
    finally:
        _runs.reset(token)


def note_inputs(paths: Iterable[PathLike]) -> None:
    """The run reads these files, or they are part of a data set that it reads. Refuses an output aimed at one."""
    if not (runs := _runs.get()):
        return
    here = os.getcwd()
    absolute = {os.path.join(here, path) for path in paths}
    for run in runs:
        for output, status in run.outputs.items():
            _refuse_input(output, status, absolute - run.inputs)
        run.inputs |= absolute


def plan_output(path: PathLike, kind: OutputKind = "file") -> None:
    """Refuse now what could not be written later, and from now on any input that this output would replace."""
    name = os.fspath(path)
    status = _check(name, kind, ())
    if runs := _runs.get():
        if (destination := os.path.realpath(name)) in runs[-1].destinations:
            raise InputError(f"{name}: two outputs have the same destination")
        runs[-1].outputs[name] = status
        runs[-1].destinations.add(destination)


def is_standard_output(path: PathLike) -> bool:
    """Such as /dev/stdout, or the file to which standard output is redirected."""
    return _stream_of(_status(path)) == 1


@contextlib.contextmanager
def replacing(path: PathLike, kind: OutputKind = "file", inputs: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a path at which to write a file or build a new folder; on success it takes the place of `path`.

    `inputs` are files that were read before this run, such as those behind a result that is saved.
    """
    import shutil
    import tempfile

    status = _check(os.fspath(path), kind, inputs)
    try:
        if status is None or not _is_stream(status):
            with _draft_beside(Path(path).resolve()) as draft:
                yield draft
            return
        with tempfile.TemporaryDirectory() as folder:
            yield (draft := Path(folder, "draft"))
            descriptor = _stream_of(status)  # Opening it anew would lose its place in a file.
            with draft.open("rb") as content, open(descriptor or path, "ab", closefd=not descriptor) as stream:
                shutil.copyfileobj(content, stream)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error


def write_text(path: PathLike, text: str, inputs: Iterable[str] = ()) -> None:
    """Replace a file with UTF-8 text."""
    with replacing(path, inputs=inputs) as draft:
        draft.write_bytes(text.encode(errors="backslashreplace"))


@contextlib.contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    import shutil

    draft = target.with_name(f".{target.stem[:40]}.{os.urandom(6).hex()}{target.suffix[:20]}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        with contextlib.suppress(OSError):
            draft.unlink()


def _check(name: str, kind: OutputKind, inputs: Iterable[str]) -> os.stat_result | None:
    """Returns the status of what is there now."""
    if not name or "\0" in name:
        raise InputError(f"found the output {name!r}, expected the path of a {kind}")
    if (status := _status(name)) is not None:
        _require_kind(name, kind, stat.S_ISDIR(status.st_mode))
        for read in (inputs, *(run.inputs for run in _runs.get()[:1])):
            _refuse_input(name, status, read)
        if _is_stream(status):
            return status
    target = Path(name).resolve()
    folder = next(filter(os.path.exists, [target, *target.parents] if kind == "folder" else target.parents), target)
    if not folder.is_dir():
        raise InputError(f"{name}: cannot be written: {folder} is not a folder")
    for place in (folder, *([target] if status else [])):
        # The system lets an administrator write anything, but whoever took the write bits away meant it.
        if not os.access(place, os.W_OK) or not place.stat().st_mode & 0o222:
            raise InputError(f"{name}: cannot be written: {'it' if place == target else place} is read-only")
    return status


def _require_kind(name: str, kind: OutputKind, is_folder: bool) -> None:
    if is_folder == (kind == "file"):
        expected = "a new or empty folder" if kind == "new folder" else f"the name of the {kind} to write"
        raise InputError(f"{name}: found a {'folder' if is_folder else 'file'}, expected {expected}")
    if kind == "new folder" and any(Path(name).iterdir()):
        raise InputError(f"{name}: found a folder that is not empty and is never overwritten; name a new or empty one")


def _refuse_input(name: str, status: os.stat_result | None, inputs: Iterable[str]) -> None:
    """Links and letter case give a file many paths, so files are told apart by their status."""
    if status is not None and stat.S_ISREG(status.st_mode):
        for other in filter(None, map(_status, inputs)):
            # An output that has been replaced since may have left its number to a new file.
            if os.path.samestat(status, other) and (now := _status(name)) and os.path.samestat(now, other):
                raise InputError(f"{name}: this is an input, and an output may not replace it")


def _status(path: PathLike | int) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def _stream_of(status: os.stat_result | None) -> int | None:
    """The descriptor of the standard stream that writes to this file."""
    streams = ((number, _status(number)) for number in _STANDARD_STREAMS)
    return next((number for number, own in streams if status and own and os.path.samestat(status, own)), None)


def _is_stream(status: os.stat_result) -> bool:
    """A pipe, a device or a redirected standard stream, which is added to rather than replaced."""
    return not stat.S_ISDIR(status.st_mode) and (not stat.S_ISREG(status.st_mode) or _stream_of(status) is not None)
