"""Takes a stranger's files into memory. Each limit is checked before the work that it bounds."""

import gzip
import hashlib
import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from detval.challenge.density import bound_work
from detval.challenge.folder import digest_of
from detval.challenge.kit import Kit, Limits
from detval.challenge.problems import Problem, RefusedError, refusal, require_within, too_many
from detval.errors import InputError, listing
from detval.formats.shared.layout import is_names_file
from detval.io.files import File, Source, open_source
from detval.io.kinds import SUFFIXES, kind_of
from detval.runtime.output import PathLike, note_inputs

EXPECTED = "detections as JSON, CSV or text files, which may be gzipped or in one zip"
_GZIP_START = b"\x1f\x8b"
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_ZIP_ENTRY = b"PK\x01\x02"
_ARCHIVE_STARTS = (*_ZIP_STARTS, _GZIP_START, b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!")
_MODEL_SUFFIXES = (*SUFFIXES["pickle"], ".pt", ".pth", ".joblib", ".npy", ".npz")
_READ_SUFFIXES = (*SUFFIXES["json"], *SUFFIXES["table"], *SUFFIXES["text"], *SUFFIXES["yaml"])
_NOTE = re.compile(r"(?i)(readme|notes?|licen[cs]e|changelog)(\.txt)?|.*\.(md|rst|pdf|docx?|html?|png|jpe?g)")
_STRAY_NAMES = ("__macosx", "thumbs.db", "desktop.ini")
_SLACK = 1000  # For folders' entries.
# Detections pack about 10:1. Small archives may pack as well as they like.
_MOST_PACKING, _ALWAYS_UNPACKED = 100, 16 << 20
_BYTES_PER_READ = 1 << 22
# If a file is swapped for a link or a pipe after it was looked at, it is neither followed nor waited for.
_CAREFUL_OPENING = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


@dataclass(frozen=True, eq=False)
class Upload:
    """A submission's files, named without the folders above it."""

    source: Source  # Those that may hold detections or name their classes.
    notes: list[str]  # The names of the others.

    @property
    def name(self) -> str:
        return self.source.name

    def digest(self) -> str:
        """Of all that can affect the result. A text file's name says what it is about, unlike a submission's."""

        def telling_name(file: File) -> str:
            if self.source.is_folder:
                return file.name.removeprefix(self.name)
            return file.base_name if kind_of(file) == "text" else file.suffix

        files = [(telling_name(file), hashlib.sha256(file.read()).hexdigest()) for file in self.source.files]
        return digest_of(files, [name.removeprefix(self.name) for name in self.notes])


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
    return as_upload(source, kit)


def as_upload(source: Source, kit: Kit) -> Upload:
    """Of files in memory. Raises RefusedError."""
    files = [file for file in source.files if not (source.is_folder and _is_for_people(file, kit))]
    if faults := [f"{file.name}: found {what}, expected {EXPECTED}" for file, what in _forbidden(files, source)]:
        raise RefusedError([Problem.of("file", faults)])
    if source.is_folder:
        files = [file for file in files if file.suffix in _READ_SUFFIXES or is_names_file(file)]
    if not files:
        found = listing(file.base_name for file in source.files) if source.files else "no file"
        raise refusal("format", f"{source.name}: found {found}, expected {EXPECTED}")
    read, kept = Source(source.name, files, source.is_folder), set(files)
    bound_work(read, kit)
    return Upload(read, [file.name for file in source.files if file not in kept])


def is_stray(name: str) -> bool:
    """Whether an operating system left it."""
    return name.startswith(".") or name.lower() in _STRAY_NAMES


def is_note(name: str) -> bool:
    return _NOTE.fullmatch(name) is not None


def _is_for_people(file: File, kit: Kit) -> bool:
    """An image or a class may be called 'license' too."""
    if file.suffix != ".txt" or not is_note(file.base_name):
        return is_note(file.base_name)
    names = [*kit.blank.classes.names, *kit.blank.images.ids, *filter(None, kit.blank.images.file_names)]
    return all(os.path.splitext(str(name))[0] != file.stem for name in names)


def _gather(path: str, name: str, limits: Limits) -> Source:
    sizes = dict(_plain_files(path, limits))
    require_within(name, len(sizes), limits.files, "files")
    require_within(name, packed := sum(sizes.values()), limits.bytes, "bytes")
    note_inputs(sizes)
    room = min(limits.unpacked_bytes, max(_MOST_PACKING * packed, _ALWAYS_UNPACKED))
    contents = {found: _read(found, size) for found, size in sorted(sizes.items())}
    if is_zip := contents.get(path, b"").startswith(_ZIP_STARTS):
        _check_zip(contents.pop(path), name, limits.files, room)
        contents = {file.name: file.read() for file in open_source(path).files}
    require_within(name, unpacked := sum(map(len, contents.values())), room, "bytes when unpacked")
    files = []
    for found, content in contents.items():
        shown = name + found[len(path) :]
        if content.startswith(_GZIP_START):
            unpacked -= len(content)
            content = _gunzipped(content, shown, room - unpacked)
            if (unpacked := unpacked + len(content)) > room:
                raise too_many(name, room, "bytes when unpacked")
        # Its suffix is that of what was packed, and messages name it as it was handed in.
        files.append(File(re.sub(r"(?i)\.gz$", "", shown), partial(bytes, content)))
        files[-1].name = shown
    return Source(name, files, is_zip or path not in sizes)


def _gunzipped(packed: bytes, name: str, most: int) -> bytes:
    """It stops soon after `most` bytes."""
    content = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(packed)) as stream:
            while content.tell() <= most and (piece := stream.read(_BYTES_PER_READ)):
                content.write(piece)
    except (OSError, EOFError, zlib.error) as error:
        raise refusal("file", f"{name}: not a readable gzip file: {error}") from None
    return content.getvalue()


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
                        raise too_many(name, limits.files, "files")
                    waiting += [] if is_stray(entry.name) else [entry.path]
        else:
            what = "a symbolic link" if stat.S_ISLNK(status.st_mode) else "a pipe or device"
            raise refusal("file", f"{name}{path[len(root) :]}: found {what}, expected a plain file or folder")


def _read(path: str, size: int) -> bytes:
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _CAREFUL_OPENING)) as stream:
        return stream.read(size) or b""


def _check_zip(content: bytes, name: str, most_files: int, most_bytes: int) -> None:
    """Members are never unpacked past the size that they state."""
    if content.count(_ZIP_ENTRY) > 2 * most_files + _SLACK:  # Listing millions of entries is itself costly.
        raise too_many(name, most_files, "files")
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
    except (zipfile.BadZipFile, ValueError, RuntimeError) as error:
        raise refusal("file", f"{name}: not a readable zip archive: {error}") from None
    require_within(name, sum(not member.filename.endswith("/") for member in members), most_files, "files")
    require_within(name, sum(member.file_size for member in members), most_bytes, "bytes when unpacked")
    if links := [member.filename for member in members if stat.S_ISLNK(member.external_attr >> 16)]:
        raise refusal("file", f"{name}: found the symbolic links {listing(links)}, expected plain files")


def _forbidden(files: list[File], source: Source) -> Iterator[tuple[File, str]]:
    """Only readers of JSON, tables and text see a submission. These are named so that the sender learns why."""
    for file in files:
        head = file.head(512)
        if head.startswith(_ARCHIVE_STARTS) or head[257:262] == b"ustar":
            yield file, "an archive inside the submission" if source.is_folder else "an archive that is no zip"
        elif file.suffix in _MODEL_SUFFIXES or kind_of(file) in ("pickle", "array"):
            yield file, "a pickle or NumPy file, which is never opened"
