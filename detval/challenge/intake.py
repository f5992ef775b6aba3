"""Takes a stranger's files into memory. Each limit is checked before the work that it bounds."""

import hashlib
import io
import os
import stat
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from detval.challenge.folder import digest_of
from detval.challenge.kit import Kit, Limits
from detval.challenge.problems import Problem, RefusedError, refusal
from detval.errors import InputError, listing
from detval.formats.shared.class_files import are_dotas, result_files
from detval.formats.shared.layout import box_files
from detval.io.files import File, Source, open_source
from detval.io.kinds import SUFFIXES, kind_of
from detval.runtime.output import PathLike, note_inputs

_EXPECTED = "one JSON file, VOC result files (one for each class), or a zip of either"
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_ZIP_ENTRY = b"PK\x01\x02"
_ARCHIVE_STARTS = (*_ZIP_STARTS, b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!")
_MODEL_SUFFIXES = (*SUFFIXES["pickle"], ".pt", ".pth", ".joblib", ".npy", ".npz")
_LINE_ENDS = tuple(end.encode() for end in "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")  # Those of str.splitlines.
_SLACK = 1000  # For folders' entries, titles and the like, in counts that are taken without parsing.
# If a file is swapped for a link or a pipe after it was looked at, it is neither followed nor waited for.
_CAREFUL_OPENING = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


@dataclass(frozen=True, eq=False)
class Upload:
    """The files that hold a submission's detections, named without the folders above the submission."""

    name: str
    files: list[File]
    format: str  # coco, voc or dota

    def anonymous(self) -> "Upload":
        """Without any name that does not affect the score."""

        def name(file: File) -> str:
            suffix = file.suffix if file.suffix in SUFFIXES["json"] else ".json"  # That of JSON Lines matters.
            return file.base_name if self.format != "coco" else f"submission{suffix}"

        return Upload("submission", [File(name(file), file.read) for file in self.files], self.format)

    def digest(self) -> str:
        return digest_of([(file.name, hashlib.sha256(file.read()).hexdigest()) for file in self.files])


def take_in(submission: PathLike, kit: Kit) -> Upload:
    """Raises RefusedError. Nothing is written to disk, and the files are not read again."""
    path = os.path.abspath(submission)
    name = os.path.basename(path)
    try:
        source = _gather(path, name, kit.limits)
    except RefusedError:
        raise
    except OSError as error:
        raise refusal("file", f"{name}: cannot be read: {error.strerror}") from None
    except InputError as error:
        raise refusal("file", str(error).replace(path, name)) from None
    if faults := [f"{file.name}: found {what}, expected {_EXPECTED}" for file, what in _forbidden(source)]:
        raise RefusedError([Problem.of("file", faults)])
    upload = _choose(source, kit)
    _bound_detections(upload, kit)
    return upload


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def require_within(name: str, found: int, limit: int, noun: str) -> None:
    if found > limit:
        raise refusal("limit", f"{name}: found {found:,} {noun}, the limit is {limit:,}")


def _too_many(name: str, limit: int, noun: str) -> RefusedError:
    return refusal("limit", f"{name}: found more than the limit of {limit:,} {noun}")


def _gather(path: str, name: str, limits: Limits) -> Source:
    sizes = dict(_plain_files(path, limits))
    require_within(name, len(sizes), limits.files, "files")
    require_within(name, sum(sizes.values()), limits.bytes, "bytes")
    note_inputs(sizes)
    contents = {found: _read(found, size) for found, size in sorted(sizes.items())}
    if is_zip := contents.get(path, b"").startswith(_ZIP_STARTS):
        _check_zip(contents.pop(path), name, limits)
        contents = {file.name: file.read() for file in open_source(path).files}
    require_within(name, sum(map(len, contents.values())), limits.unpacked_bytes, "bytes when unpacked")
    files = [File(name + found[len(path) :], partial(bytes, content)) for found, content in contents.items()]
    return Source(name, files, is_zip or path not in sizes)


def _plain_files(root: str, limits: Limits) -> Iterator[tuple[str, int]]:
    """The paths and sizes of the files at or below `root`."""
    name, waiting, seen = os.path.basename(root), [root], 0
    while waiting:
        status = os.lstat(path := waiting.pop())
        if stat.S_ISREG(status.st_mode):
            yield path, status.st_size
        elif stat.S_ISDIR(status.st_mode):
            with os.scandir(path) as entries:
                for entry in entries:
                    if (seen := seen + 1) > 2 * limits.files + _SLACK:
                        raise _too_many(name, limits.files, "files")
                    waiting += [] if is_hidden(entry.name) else [entry.path]
        else:
            what = "a symbolic link" if stat.S_ISLNK(status.st_mode) else "a pipe or device"
            raise refusal("file", f"{name}{path[len(root) :]}: found {what}, expected a plain file or folder")


def _read(path: str, size: int) -> bytes:
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _CAREFUL_OPENING)) as stream:
        return stream.read(size) or b""


def _check_zip(content: bytes, name: str, limits: Limits) -> None:
    """Members are never unpacked past the size that they state."""
    if content.count(_ZIP_ENTRY) > 2 * limits.files + _SLACK:  # Listing millions of entries is itself costly.
        raise _too_many(name, limits.files, "files")
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
    except (zipfile.BadZipFile, ValueError, RuntimeError) as error:
        raise refusal("file", f"{name}: not a readable zip archive: {error}") from None
    require_within(name, sum(not member.filename.endswith("/") for member in members), limits.files, "files")
    require_within(name, sum(member.file_size for member in members), limits.unpacked_bytes, "bytes when unpacked")
    if links := [member.filename for member in members if stat.S_ISLNK(member.external_attr >> 16)]:
        raise refusal("file", f"{name}: found the symbolic links {listing(links)}, expected plain files")


def _forbidden(source: Source) -> Iterator[tuple[File, str]]:
    """Only the JSON and text readers ever see a submission. These are named so that the sender learns why."""
    for file in source.files:
        if file.suffix in _MODEL_SUFFIXES or kind_of(file) in ("pickle", "array"):
            yield file, "a pickle or NumPy file, which is never opened"
        elif file.head(8).startswith(_ARCHIVE_STARTS):
            yield file, "an archive inside the submission" if source.is_folder else "an archive that is not a zip"


def _choose(source: Source, kit: Kit) -> Upload:
    """Notes and other files beside the detections are passed over."""
    if source.is_folder:
        documents = source.having(*SUFFIXES["json"])
    else:
        documents = [file for file in source.files if kind_of(file) == "json"]
    texts = box_files(source, source.having(".txt") if source.is_folder else source.files)
    results = result_files([file for file in texts if file not in documents], kit.blank)
    if len(documents) + bool(results) != 1:
        found = listing(file.name for file in [*documents, *results] or source.files) if source.files else "no file"
        raise refusal("format", f"{source.name}: found {found}, expected {_EXPECTED}")
    return Upload(source.name, documents or results, "coco" if documents else "dota" if are_dotas(results) else "voc")


def _bound_detections(upload: Upload, kit: Kit) -> None:
    """A detection takes one or two opening braces, or line endings. The exact count is checked after parsing."""
    marks = (b"{",) if upload.format == "coco" else _LINE_ENDS
    count = sum(content.count(mark) for content in map(File.read, upload.files) for mark in marks)
    if count > 2 * (kit.limits.detections + len(kit.blank.images) + len(kit.blank.classes)) + _SLACK:
        raise _too_many(upload.name, kit.limits.detections, "detections")
