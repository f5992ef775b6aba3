"""The kinds of machine for which kernels are compiled."""

import functools
import os
import sys
from typing import NamedTuple

import numpy as np

MODE_VARIABLE = "DETVAL_KERNELS"


def _architecture() -> str:
    if sys.platform == "win32":  # An emulated Python is not of the machine's own architecture.
        return "arm64" if "ARM64" in sys.version else "x86_64"
    return os.uname().machine


ARCHITECTURE = _architecture()
# The code reads the fields of NumPy's arrays, which follow a header that is longer in some builds of Python.
HEADER_BYTES = object.__basicsize__


class Target(NamedTuple):
    cpu: str  # as LLVM names it
    checks_bounds: bool = False

    @property
    def name(self) -> str:
        return f"{sys.platform}-{ARCHITECTURE}-{HEADER_BYTES}-{self.cpu}{'-checked' * self.checks_bounds}"

    @property
    def has_multiply_add(self) -> bool:
        return self.cpu != "x86-64"


BASELINE = Target("x86-64" if ARCHITECTURE == "x86_64" else "generic")
MODERN = Target("x86-64-v3") if ARCHITECTURE == "x86_64" else BASELINE
CHECKED = BASELINE._replace(checks_bounds=True)
SHIPPED = sorted({BASELINE, MODERN})


@functools.cache
def current_target() -> Target:
    mode = os.environ.get(MODE_VARIABLE)
    if not mode:
        return MODERN if _is_modern() else BASELINE
    modes = {"baseline": BASELINE, "checked": CHECKED}
    if mode not in modes:
        raise ValueError(f"{MODE_VARIABLE}: found {mode!r}, expected baseline or checked")
    return modes[mode]


def _is_modern() -> bool:
    """NumPy has asked both the processor and the system. Before 2.4 it had no name for the level as a whole."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    usable = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return "X86_V3" in usable or usable >= {"AVX2", "FMA3", "F16C"}
