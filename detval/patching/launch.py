"""`detval run`: starts Python so that it, and every Python process that it starts, is patched."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from detval.errors import InputError, quote


def find_script(name: str) -> str:
    """The path of a script, or of a command on the PATH that is one, such as `torchrun`."""
    if Path(name).name.removesuffix(".exe").rstrip("0123456789.") == "python":
        raise InputError(f"found {quote(name)}, expected only the script, as in: detval run train.py --epochs 3")
    script = name if os.path.exists(name) else shutil.which(name)
    if script is None:
        raise InputError(f"{name}: found no such file or command, expected a Python script or -m MODULE")
    return script


def become_python(arguments: Sequence[str]) -> NoReturn:
    """Run Python in this process's place, so that signals, streams and the exit status are the script's own."""
    search_path = [str(Path(__file__).with_name("startup")), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path), "DETVAL_RUN_PREFIX": sys.prefix}
    command = [sys.executable, *arguments]
    if os.name == "posix":
        os.execve(sys.executable, command, environment)
    # Windows cannot replace a process. Its console sends Ctrl-C to the script too, which decides what follows.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command, env=environment))
