"""Gives a kernel its machine code when it is first called."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from detval.runtime.kernels import loader, store
from detval.runtime.kernels.definitions import Definition, imported_kernels
from detval.runtime.kernels.store import Key
from detval.runtime.kernels.targets import current_target

Entry = Callable[[tuple[object, ...]], Any]

_ENTRY_TYPE = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object, ctypes.py_object)

_compiled: dict[Key, bytes] = {}  # There may be nowhere else to keep it.
_compiling = threading.Lock()


def entry_of(kernel: Definition) -> Entry:
    key = Key.of(kernel, current_target())
    code = _known(key)
    if code is None:
        # The run is likely to call the others too, and together they can use every core.
        (code,) = code_of([key], also=[Key.of(other, key.target) for other in imported_kernels()])
    return functools.partial(_ENTRY_TYPE(loader.load(code)), np.ndarray, functools.partial(_fail, kernel.name))


def code_of(keys: Sequence[Key], also: Sequence[Key] = ()) -> list[bytes]:
    """The code for each key. Whatever has to be compiled for that is compiled together with what `also` lacks."""
    from detval.runtime.kernels import workers

    with _compiling:
        if not all(map(_known, keys)):
            folder = store.writable_folder()
            with workers.turn_to_compile(keys[0], folder):
                missing = [key for key in dict.fromkeys([*keys, *also]) if not _known(key)]
                for key, code in workers.compile_keys(missing, keys, is_kept=folder is not None):
                    _compiled[key] = code
                    if folder is not None:
                        store.keep(key, code, folder)
    return [_compiled[key] for key in keys]


def _known(key: Key) -> bytes | None:
    if key not in _compiled and (code := store.find(key)):
        _compiled[key] = code
    return _compiled.get(key)


def _fail(kernel: str, expected: bytes | None = None, found: object = None) -> NoReturn:
    """Called by an entry: with an argument that it refuses, or with none if the kernel itself raised."""
    if expected is None:
        raise IndexError(f"{kernel}: an index or a range is out of bounds")
    description = type(found).__name__
    if isinstance(found, np.ndarray):
        description = f"{found.dtype} of shape {found.shape} and strides {found.strides}"
    raise TypeError(f"{kernel}: {expected.decode()}, found {description}")


def _forget_other_threads() -> None:
    """A thread that was compiling does not exist in a forked child."""
    global _compiling
    _compiling = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
