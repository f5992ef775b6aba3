"""The child process: it compiles the kernel that each line of its input names."""

import importlib
import json
import os
import sys
import traceback

from detval.runtime.kernels.compiler import compile_kernel
from detval.runtime.kernels.definitions import DEFINITIONS, Definition
from detval.runtime.kernels.recipe import recipe_of
from detval.runtime.kernels.store import Key
from detval.runtime.kernels.targets import Target
from detval.runtime.kernels.workers import REPLY_MARK


def serve() -> None:
    for line in sys.stdin:
        keys = [Key(module, function, Target(*target), recipe) for module, function, target, recipe in json.loads(line)]
        print(f"\n{REPLY_MARK}{json.dumps(_reply(keys))}", flush=True)
    os._exit(0)  # Taking numba down in good order would only keep the parent waiting.


def _reply(keys: list[Key]) -> list[str] | str:
    try:
        kernel = _imported(keys[0])
        if recipe_of(kernel) != keys[0].recipe:
            return "Its source has changed since this program imported it. Start the program again."
        return [code.hex() for code in compile_kernel(kernel, [key.target for key in keys])]
    except Exception:  # The parent raises it.
        return traceback.format_exc(limit=-1)


def _imported(key: Key) -> Definition:
    """From the source itself: cached bytecode misses an edit within the same second that keeps the file's size."""
    usual = sys.pycache_prefix, sys.dont_write_bytecode
    sys.pycache_prefix, sys.dont_write_bytecode = os.devnull, True
    try:
        module = importlib.import_module(key.module)
    finally:
        sys.pycache_prefix, sys.dont_write_bytecode = usual
    return DEFINITIONS[getattr(module, key.function).__wrapped__]
