"""Where machine code is kept: in the package, if it came from a wheel, and in a cache.

A file holds a checksum, its target and recipe in full, and the code. It is used only if all of them agree.
"""

import contextlib
import os
import sys
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from detval.runtime.kernels.definitions import Definition
from detval.runtime.kernels.recipe import package_file, recipe_of
from detval.runtime.kernels.targets import Target

CACHE_VARIABLE = "NUMBA_CACHE_DIR"
BUNDLE_FOLDER = os.path.join(os.path.dirname(__file__), "compiled")
_CHECKSUM_BYTES = 4


class Key(NamedTuple):
    """One kernel, for one target."""

    module: str
    function: str
    target: Target
    recipe: str

    @staticmethod
    def of(kernel: Definition, target: Target) -> "Key":
        return Key(kernel.function.__module__, kernel.function.__name__, target, recipe_of(kernel))

    @property
    def heading(self) -> bytes:
        return f"{self.target.name}\n{self.recipe}\0".encode()

    @property
    def file_name(self) -> str:
        return f"{self.function}-{self.target.cpu}-{zlib.crc32(self.heading):08x}.kernel"


def packed(key: Key, code: bytes) -> bytes:
    content = key.heading + code
    return _checksum(content) + content


def _unpacked(key: Key, stored: bytes) -> bytes | None:
    content, heading = stored[_CHECKSUM_BYTES:], key.heading
    is_sound = content.startswith(heading) and stored.startswith(_checksum(content))
    return content[len(heading) :] if is_sound else None


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")


def find(key: Key) -> bytes | None:
    """The code, if a sound copy is kept anywhere."""
    for stored in _copies(key.file_name):
        if code := _unpacked(key, stored):
            return code
    return None


def _copies(name: str) -> Iterator[bytes]:
    with contextlib.suppress(OSError):
        yield package_file(os.path.join(BUNDLE_FOLDER, name))
    for folder in _cache_folders():
        with contextlib.suppress(OSError), open(os.path.join(folder, name), "rb") as file:
            if _is_trusted(os.fstat(file.fileno())):
                yield file.read()


def _is_trusted(status: os.stat_result) -> bool:
    """Code that another user could have written is not run."""
    if sys.platform == "win32":
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


def _cache_folders() -> list[str]:
    if chosen := os.environ.get(CACHE_VARIABLE):
        return [os.path.join(chosen, "detval")]
    user_cache = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    folders = [
        os.path.join(user_cache or os.path.expanduser("~/.cache"), "detval"),
        os.path.join(os.path.dirname(__file__), "__pycache__"),
    ]
    return list(filter(os.path.isabs, folders))  # A user may have no home.


def writable_folder() -> str | None:
    """The first in which a new file would be trusted. Some file systems let everybody write to every file."""
    import tempfile

    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder) as probe:
                if _is_trusted(os.fstat(probe.fileno())):
                    return folder
    return None


def keep(key: Key, code: bytes, folder: str) -> None:
    """A full disk costs the next run its cache, and not this run its result."""
    draft = os.path.join(folder, f"{os.urandom(8).hex()}.draft")
    try:
        with contextlib.suppress(OSError):
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o644)) as file:
                file.write(packed(key, code))
            os.replace(draft, os.path.join(folder, key.file_name))
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)
