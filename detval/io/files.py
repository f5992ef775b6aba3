"""The files behind a path: one file, a folder, or the members of a .zip or .gz, which are unpacked in memory only."""

import io
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from detval.errors import InputError, plural, quote
from detval.runtime.output import PathLike, note_inputs
from detval.runtime.progress import track

MAX_FILES = 5_000_000
MAX_UNPACKED_BYTES = 16 << 30
# Annotations pack about 10:1 and bombs about 1000:1. Small archives may pack as well as they like.
MAX_PACKING_RATIO = 200
ALWAYS_UNPACKED_BYTES = 128 << 20

_SMALL_BYTES = 1 << 16
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_STRAY_NAMES = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini"}
_UNPACKING_ERRORS = (zlib.error, EOFError, OSError, RuntimeError, ValueError)


@dataclass(eq=False)
class File:
    name: str  # Its path, as messages show it.
    unpack: Callable[[], bytes] | None = None  # Gives the content of a file that is not on disk.

    def __post_init__(self) -> None:
        folder, separator, self.base_name = self.name.rpartition(os.sep)
        self.folder = folder or separator
        stem, dot, suffix = self.base_name.rpartition(".")
        self.stem, self.suffix = (stem, f".{suffix.lower()}") if dot else (suffix, "")
        self.was_read = False

    @property
    def is_on_disk(self) -> bool:
        return self.unpack is None

    @cached_property
    def _content(self) -> bytes:
        return self.unpack() if self.unpack else b""

    @property
    def size(self) -> int:
        with self._stream() as stream:
            return stream.seek(0, os.SEEK_END)

    def open(self) -> io.FileIO | io.BytesIO:
        """From now on it is an input of the run."""
        self.was_read = True
        note_inputs([self.name] if self.is_on_disk else [])
        return self._stream()

    def _stream(self) -> io.FileIO | io.BytesIO:
        if self.unpack:
            return io.BytesIO(self._content)
        try:
            return io.FileIO(self.name)
        except OSError as error:
            raise InputError(f"{self.name}: cannot be read: {error.strerror}") from error

    def head(self, count: int) -> bytes:
        """A look at its start, which does not make it an input."""
        with self._stream() as stream:
            return stream.read(count)

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def text(self) -> str:
        try:
            return read_files([self])[0].decode("utf-8-sig")
        except UnicodeDecodeError as error:
            found = f"byte 0x{error.object[error.start]:02x} at position {error.start}"
            raise InputError(f"{self.name}: found {found}, expected UTF-8 text; save the file as UTF-8") from error


@dataclass(eq=False)
class InMemory(File):
    """What a file would hold once parsed, such as a COCO dict."""

    value: Any = None
    kind: str = "json"

    @property
    def is_on_disk(self) -> bool:
        return False

    def _stream(self) -> io.BytesIO:
        raise InputError(f"{self.name}: found {quote(self.value)}, expected a file in the format that is named")


@dataclass(eq=False)
class Source:
    """What a user pointed at."""

    name: str
    files: list[File]  # In order of name, without hidden and stray ones.
    is_folder: bool  # Archives count as folders.

    def having(self, *suffixes: str) -> list[File]:
        return [file for file in self.files if file.suffix in suffixes]


def read_files(files: Sequence[File], stage: str | None = None) -> list[bytes]:
    """`File.read` for each, with far fewer system calls for short files. Folders hold thousands of those."""
    note_inputs([file.name for file in files if file.is_on_disk])
    return list(map(_read_short, files if stage is None else track(files, stage, len(files))))


def _read_short(file: File) -> bytes:
    if not file.is_on_disk:
        return file.read()
    try:
        descriptor = os.open(file.name, _READ_FLAGS)
        try:
            content = os.read(descriptor, _SMALL_BYTES)
            is_whole = not os.read(descriptor, 1)
        finally:
            os.close(descriptor)
    except OSError:
        is_whole = False  # `read` reports it.
    file.was_read = True
    return content if is_whole else file.read()


def open_source(path: PathLike) -> Source:
    """A path may go on into an archive, as in export.zip/valid."""
    if not (given := os.fspath(path)) or "\0" in given:
        raise InputError(f"found the path {quote(given)}, expected that of a file or folder")
    name = os.path.normpath(given)
    if os.path.isdir(name):
        return Source(name, _within_count(name, _walk(name)), True)
    if not os.path.exists(name) and (archive := next(filter(os.path.isfile, Path(name).parents), None)):
        return _inside(open_source(archive), name)
    file = File(name)
    note_inputs([name])
    if not os.path.isfile(name):  # A pipe can be read only once.
        file = File(name, partial(bytes, file.read()))
    magic = file.head(4)
    if magic in (b"PK\x03\x04", b"PK\x05\x06"):
        return Source(name, _within_count(name, _zip_members(file)), True)
    return Source(name, [_gunzipped(file) if magic.startswith(b"\x1f\x8b") else file], False)


def _inside(archive: Source, name: str) -> Source:
    files = [file for file in archive.files if f"{file.name}{os.sep}".startswith(f"{name}{os.sep}")]
    if not files:
        raise InputError(f"{name}: cannot be read: {archive.name} holds no such file or folder")
    return Source(name, files, files[0].name != name)


def open_file(path: PathLike) -> File:
    """A path that must lead to one file."""
    source = open_source(path)
    if len(source.files) != 1:
        raise InputError(f"{source.name}: found {plural(len(source.files), 'file')}, expected one")
    return source.files[0]


def _is_stray(name: str) -> bool:
    return (name.startswith((".", "~$")) and name not in (".", "..")) or name.lower() in _STRAY_NAMES


def _within_count(name: str, files: Iterator[File]) -> list[File]:
    found = []
    for file in files:
        found.append(_gunzipped(file) if file.suffix == ".gz" and file.is_on_disk else file)
        if len(found) > MAX_FILES:
            raise InputError(f"{name}: found more than the limit of {MAX_FILES:,} files")
    return sorted(found, key=lambda file: file.name)


def _walk(root: str) -> Iterator[File]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from error

    visited = set()
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in visited else sorted(name for name in folders if not _is_stray(name))
        if real not in visited:
            visited.add(real)
            yield from (File(f"{folder}{os.sep}{name}") for name in names if not _is_stray(name))


def _check_unpacked(name: str, unpacked: int, packed: int) -> None:
    if unpacked > min(MAX_UNPACKED_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * packed)):
        raise InputError(
            f"{name}: {packed:,} bytes unpack to {unpacked:,}, past the limit of {MAX_PACKING_RATIO} times "
            f"their size or {MAX_UNPACKED_BYTES >> 30} GiB; unpack it yourself if you trust it"
        )


def _zip_members(file: File) -> Iterator[File]:
    import zipfile

    errors = (zipfile.BadZipFile, *_UNPACKING_ERRORS)
    try:
        archive = zipfile.ZipFile(io.BytesIO(file.read()) if file.unpack else file.name)
    except errors as error:
        raise InputError(f"{file.name}: not a readable zip archive: {error}") from error

    def unpack(member: zipfile.ZipInfo) -> bytes:
        try:
            # zipfile bounds what it inflates by the count asked for, but not what bzip2 or LZMA unpack.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is neither stored nor deflated")
            with archive.open(member) as stream:
                return stream.read(member.file_size)
        except errors as error:
            raise InputError(f"{file.name}: {member.filename} cannot be unpacked: {error}") from error

    _check_unpacked(file.name, sum(member.file_size for member in archive.infolist()), file.size)
    if "xl/workbook.xml" in archive.namelist():
        yield from _sheets(file)
        return
    for member in archive.infolist():
        parts = [part for part in member.filename.replace("\\", "/").split("/") if part]
        if parts and not member.is_dir() and not any(map(_is_stray, parts)):
            yield File(os.sep.join([file.name, *parts]), partial(unpack, member))


def _sheets(workbook: File) -> Iterator[File]:
    """A workbook counts as a folder of tables, so book.xlsx/Sheet2 names one."""
    from detval.io.workbooks import sheets_of

    for title, content in sheets_of(io.BytesIO(workbook.read()), workbook.name).items():
        sheet = File(f"{workbook.name}{os.sep}{title}", partial(bytes, content))
        sheet.stem, sheet.suffix = title, ".csv"
        yield sheet


def _gunzipped(file: File) -> File:
    import gzip

    def unpack() -> bytes:
        content = io.BytesIO()
        try:
            with file.open() as packed, gzip.open(packed) as stream:
                while piece := stream.read(1 << 22):
                    content.write(piece)
                    _check_unpacked(file.name, content.tell(), packed.tell())
        except InputError:
            raise
        except _UNPACKING_ERRORS as error:
            raise InputError(f"{file.name}: not a readable gzip file: {error}") from error
        return content.getvalue()

    unpacked = File(file.name[:-3] if file.suffix == ".gz" else file.name, unpack)
    unpacked.name = file.name
    return unpacked
