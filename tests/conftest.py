"""Fixtures that all tests share."""

import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from click.testing import CliRunner

from detval.cli import cli
from detval.engine import accumulation, matching, ranking
from detval.geometry import masks, search
from detval.runtime.kernels import bundle, targets

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "datasets" / "sample"
SHARED = ROOT.parent / "shared"

# lvis and tidecv import OpenCV only to draw, and its wheel needs a display library that servers lack.
sys.modules.setdefault("cv2", MagicMock())


@pytest.fixture(scope="session", autouse=True)
def compiled_kernels():
    """Some tests need every kernel for every target, and one batch is far quicker than many."""
    if not targets.current_target().checks_bounds:
        bundle.bundled_files()


@pytest.fixture(scope="session")
def shared():
    """The folder of public data beside the checkout."""
    if not (SHARED / "real").is_dir():
        pytest.skip("the public data is not beside this checkout")
    return SHARED


@pytest.fixture
def run():
    """Run a detval command in this process. The result has exit_code, stdout and stderr."""

    def invoke(*arguments):
        return CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)

    return invoke


@pytest.fixture
def small_tasks(monkeypatch):
    """Every stage is cut into many tasks, and pairs come in many batches."""
    monkeypatch.setattr(matching, "ROWS_PER_TASK", 24)
    monkeypatch.setattr(ranking, "ROWS_PER_TASK", 24)
    monkeypatch.setattr(accumulation, "_ROWS_PER_TASK", 24)
    monkeypatch.setattr(masks, "_BOUNDS_PER_TASK", 2000)
    monkeypatch.setattr(search, "_PAIRS_AT_ONCE", 8)


@pytest.fixture(params=["whole", "split"])
def threads(request):
    """One thread on whole data, and three on small tasks."""
    if request.param == "whole":
        return 1
    request.getfixturevalue("small_tasks")
    return 3
