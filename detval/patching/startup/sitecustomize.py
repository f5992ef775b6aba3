"""Python imports this as it starts, because `detval run` puts this folder on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys

_FOLDER = os.path.dirname(__file__)


def _run_hidden_namesake() -> None:
    """The user or the system may have a sitecustomize too."""
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    if importlib.machinery.PathFinder.find_spec(__name__):
        del sys.modules[__name__]
        importlib.import_module(__name__)


def _patch() -> None:
    if importlib.util.find_spec("detval") is None:  # It was started from a checkout that is not installed.
        sys.path.append(os.path.abspath(os.path.join(_FOLDER, "..", "..", "..")))
    from detval.patching.deferred import patch_on_import

    patch_on_import()


try:
    _run_hidden_namesake()
finally:
    if os.environ.get("DETVAL_RUN_PREFIX") == sys.prefix:  # Another environment's Python has packages of its own.
        _patch()
