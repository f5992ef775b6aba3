"""A kernel's recipe: a text that holds all on which its machine code depends, and nothing else.

Code is stored under its recipe. So checkouts and versions share what they have in common, an edit affects only the
kernels that reach it, and code made from anything else is never found.
"""

import functools
import inspect
import os
import zlib
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from detval.runtime.kernels.definitions import DEFINITIONS, Definition, Role
from detval.runtime.kernels.signature import Signature, is_named_tuple, spelled

_COMPILER_FILES = ("compiler.py", "entry.py", "instructions.py", "signature.py", "targets.py")
_LIBRARIES = ("math", "numpy")


def recipe_of(kernel: Definition) -> str:
    parts, pending, seen = [f"compiler {_compiler_checksum():08x}"], [kernel], {kernel.function}
    while pending:
        definition = pending.pop()
        parts += [definition.name, definition.source, _constant(definition.function.__defaults__)]
        if definition.role not in (Role.STEP, Role.ROUTINE):  # Those take their types from their callers.
            parts += map(spelled, Signature.of(definition.function))
        for name, value in _globals_named(definition):
            callee = DEFINITIONS.get(value) if inspect.isfunction(value) else None
            parts.append(f"{name} = {callee.name if callee else _constant(value)}")
            if callee and value not in seen:
                seen.add(value)
                pending.append(callee)
    return "\n".join(parts)


def package_file(path: str) -> bytes:
    """It may lie in a zip archive. `importlib.resources` would take longer to import than all kernels to load."""
    return __spec__.loader.get_data(path)  # type: ignore[union-attr]


@functools.cache
def _compiler_checksum() -> int:
    texts = (package_file(os.path.join(os.path.dirname(__file__), name)) for name in _COMPILER_FILES)
    return zlib.crc32(b"".join(texts).replace(b"\r", b""))


def _globals_named(definition: Definition) -> Iterator[tuple[str, Any]]:
    """The globals that a function may read, in its own module or as attributes of another."""
    names = sorted(_names_in(definition.function.__code__))
    scopes = [definition.function.__globals__]
    for scope in scopes:
        for name in filter(scope.__contains__, names):
            value = scope[name]
            is_searched = isinstance(value, ModuleType) and value.__name__ not in _LIBRARIES
            if is_searched and not any(vars(value) is earlier for earlier in scopes):
                scopes.append(vars(value))
            yield name, value


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _constant(value: Any) -> str:
    """numba freezes the values of globals into the code."""
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype.str}{value.shape} {value.tobytes().hex()}"
    if isinstance(value, tuple):
        return f"{_constant(type(value))}({', '.join(map(_constant, value))})"
    if value is None or isinstance(value, int | float | str | bytes):
        return repr(value)
    if is_named_tuple(value):
        return f"{value.__name__}{value._fields}"
    return getattr(value, "__name__", type(value).__name__)
