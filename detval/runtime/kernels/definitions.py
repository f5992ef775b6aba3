"""The functions that are compiled, as their modules define them."""

import enum
import linecache
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_NEXT_STATEMENT = re.compile(r"\n\n+(?=[^\s#])")


class Role(enum.Enum):
    KERNEL = "kernel"
    STEP = "step"
    ROUTINE = "routine"
    INSTRUCTION = "instruction"
    EXTERNAL = "external"


class Definition(NamedTuple):
    function: Callable[..., Any]
    role: Role
    file_lines: list[str]  # As they were at import, for the file may be replaced while a program runs.

    @property
    def name(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}"

    @property
    def source(self) -> str:
        """`inspect.getsource` would take longer than a small evaluation."""
        rest = "".join(self.file_lines[self.function.__code__.co_firstlineno - 1 :])
        end = _NEXT_STATEMENT.search(rest)
        return rest[: end.start()] if end else rest.rstrip()


DEFINITIONS: dict[Callable[..., Any], Definition] = {}


def define(function: Callable[..., Any], role: Role) -> Definition:
    if function.__qualname__ != function.__name__:
        raise TypeError(f"{function.__qualname__}: a {role.value} must be defined at the top level of a module")
    path = function.__code__.co_filename
    linecache.checkcache(path)
    lines = linecache.getlines(path, function.__globals__)
    if not lines:
        raise ImportError(f"{path}: cannot be read, and detval finds its kernels by their source")
    DEFINITIONS[function] = Definition(function, role, lines)
    return DEFINITIONS[function]


def imported_kernels() -> list[Definition]:
    """The kernels of the modules that have been imported so far."""
    latest = {found.name: found for found in list(DEFINITIONS.values()) if found.role is Role.KERNEL}
    return list(latest.values())
