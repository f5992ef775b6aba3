"""The files that hold checkpoints: torch's zip archive, its older stream of pickles, and safetensors."""

import contextlib
import io
import json
import os
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from detval.errors import InputError
from detval.io.files import MAX_PACKING_RATIO
from detval.prediction.checkpoints.pickles import Storage, StoredTensor, Unpickler

_STREAM_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")  # The first pickle of the older layout.
_ZIP_MAGIC = b"PK\x03\x04"
_HEAD_BYTES = 32
_SAFETENSORS_DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "I64": "int64",
    "I32": "int32",
    "I16": "int16",
    "I8": "int8",
    "U8": "uint8",
    "BOOL": "bool",
}


def is_torch_file(path: str) -> bool:
    """Whether torch.save wrote it, whatever its name."""
    try:
        with open(path, "rb") as stream:
            head = stream.read(_HEAD_BYTES)
            return _STREAM_MAGIC in head or (head.startswith(_ZIP_MAGIC) and bool(_folder(zipfile.ZipFile(stream))))
    except (OSError, zipfile.BadZipFile):
        return False


@contextlib.contextmanager
def opened(path: str) -> Iterator[Any]:
    """A checkpoint's content, as `Unpickler.plain` gives it. Its tensors can be loaded within the block."""
    with contextlib.ExitStack() as stack:
        with reading(path):
            content = _content(stack.enter_context(open(path, "rb")))
        yield content


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A damaged file can raise nearly anything.
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise InputError(f"{path}: not a readable checkpoint: {reason}") from error


def _content(stream: IO[bytes]) -> Any:
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    if head.startswith(_ZIP_MAGIC):
        return _from_archive(stream)
    if _STREAM_MAGIC in head:
        return _from_pickles(stream)
    if head[8:9] == b"{":
        return _from_safetensors(stream)
    if head.startswith(b"version https://git-lfs"):
        raise ValueError("it is a pointer of Git LFS, whose file was never fetched")
    raise ValueError("neither torch.save nor safetensors wrote it" if head else "it is empty")


def _folder(archive: zipfile.ZipFile) -> str | None:
    """Everything lies in one folder, which is named after the file."""
    pickles = (name for name in archive.namelist() if name.endswith("/data.pkl") and name.count("/") == 1)
    return next((name.removesuffix("data.pkl") for name in pickles), None)


def _from_archive(stream: IO[bytes]) -> Any:
    if not zipfile.is_zipfile(stream):
        raise ValueError("it is cut short, or still being written")
    archive = zipfile.ZipFile(stream)
    folder, names = _folder(archive), archive.namelist()
    if folder is None:
        raise ValueError("it is a zip archive that torch.save did not write")
    if f"{folder}constants.pkl" in names:
        raise ValueError("it is TorchScript, which is a program; save the model's state_dict()")
    if f"{folder}byteorder" in names and archive.read(f"{folder}byteorder") != b"little":
        raise ValueError("it was written on a big-endian machine")
    if sum(member.file_size for member in archive.infolist()) > MAX_PACKING_RATIO * stream.seek(0, os.SEEK_END):
        raise ValueError(f"it unpacks to more than the limit of {MAX_PACKING_RATIO} times its size")
    pickled = io.BytesIO(archive.read(f"{folder}data.pkl"))
    return Unpickler(pickled, lambda key: archive.read(f"{folder}data/{key}")).plain()


def _from_pickles(stream: IO[bytes]) -> Any:
    """Three pickles of header, the content, the keys of its storages, and then each storage after its length."""
    import torch

    places: dict[str, tuple[int, int]] = {}

    def next_pickle() -> Unpickler:
        return Unpickler(stream, lambda key: _read_at(stream, *places[key]))

    for _ in range(3):
        next_pickle().load()
    unpickler = next_pickle()
    content = unpickler.plain()
    for key in next_pickle().load():
        length = int.from_bytes(stream.read(8), "little")
        size = length * getattr(torch, unpickler.storages[key].dtype).itemsize
        places[key] = stream.tell(), size
        stream.seek(size, os.SEEK_CUR)
    return content


def _from_safetensors(stream: IO[bytes]) -> Any:
    """The length of a JSON header, the header, and then the numbers."""
    length = int.from_bytes(stream.read(8), "little")
    header = json.loads(_read_at(stream, 8, length))
    metadata, tensors = header.pop("__metadata__", {}), {}
    for name, entry in header.items():
        start, stop = entry["data_offsets"]
        storage = Storage(
            _SAFETENSORS_DTYPES[entry["dtype"]], partial(_read_at, stream, 8 + length + start, stop - start)
        )
        tensors[name] = StoredTensor(storage, 0, tuple(entry["shape"]))
    return metadata | {"state_dict": tensors}


def _read_at(stream: IO[bytes], start: int, size: int) -> bytes:
    if start + size > stream.seek(0, os.SEEK_END):
        raise ValueError("it is cut short, or still being written")
    stream.seek(start)
    return stream.read(size)
