"""The decorators through which all compiled code goes. None of them imports numba.

Kernels allocate nothing: callers pass outputs and scratch space. So their machine code needs nothing of numba's
runtime, and `runtime/kernels/` can load it without numba.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from detval.runtime.kernels.definitions import Role, define
from detval.runtime.kernels.supply import Entry, entry_of

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for kernels. An unsigned index spares numba's test for a negative one, but must not be added to a signed
# number, which would give a float.
unsigned: Any = np.uint64
signed: Any = np.int64


def kernel(function: Function) -> Function:
    """A compiled function that Python calls, by position. Each call is checked against its annotations."""
    definition = define(function, Role.KERNEL)
    entry: Entry | None = None

    @functools.wraps(function)
    def call(*arguments: object) -> Any:
        nonlocal entry
        if entry is None:
            entry = entry_of(definition)
        return entry(arguments)

    return cast(Function, call)


def step(function: Function) -> Function:
    """A small function that is compiled into the kernels that call it."""
    define(function, Role.STEP)
    return function


def routine(function: Function) -> Function:
    """Like `step`, for a function that is too large or too seldom run to be worth inlining."""
    define(function, Role.ROUTINE)
    return function


def instruction(function: Function) -> Function:
    """Declare a step whose code `kernels/instructions.py` writes, under the same name."""
    define(function, Role.INSTRUCTION)
    return function


def external(function: Function) -> Function:
    """Declare a function of CPython's C API, for kernels to call."""
    define(function, Role.EXTERNAL)
    return function
