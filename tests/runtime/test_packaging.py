"""A wheel carries the kernels, so that its first run compiles nothing."""

import shutil
import tarfile
import zipfile

from detval.challenge.wheel import build_wheel
from tests.builders.processes import ROOT, python
from tests.conftest import SAMPLE

SCORE = f"""
import sys, detval
result = detval.evaluate({str(SAMPLE / "coco" / "instances.json")!r}, {str(SAMPLE / "coco" / "epoch_12.json")!r})
print(detval.__file__, round(result.metrics["AP"], 4), "detval.runtime.kernels.workers" in sys.modules, sep="\\n")
"""


def assert_runs_without_compiling(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    for mode in ("baseline", None):
        done = python("-c", SCORE, cwd=folder, NUMBA_CACHE_DIR=folder / "cache", DETVAL_KERNELS=mode)
        assert done.stdout.splitlines() == [str(folder / "detval" / "__init__.py"), "0.5996", "False"]


def test_a_wheel_built_from_a_source_archive_with_no_linker(tmp_path):
    source = tmp_path / "source"
    for folder in ("detval", "build_support"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)

    def build(kind, folder):
        script = f"import backend; backend.build_{kind}({str(tmp_path)!r})"
        python("-c", script, cwd=folder, PYTHONPATH=folder / "build_support", PATH="")

    build("sdist", source)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path / "unpacked")
    build("wheel", next((tmp_path / "unpacked").iterdir()))
    (wheel,) = tmp_path.glob("*.whl")
    assert "-py3-none-" in wheel.name
    assert not wheel.name.endswith("-any.whl")
    assert_runs_without_compiling(wheel, tmp_path / "installed")


def test_the_wheel_that_a_challenge_exports(tmp_path):
    (wheel := tmp_path / "exported.whl").write_bytes(build_wheel())
    assert_runs_without_compiling(wheel, tmp_path / "installed")


def test_modules_with_kernels_import_only_what_a_build_has():
    script = """
import sys
before = set(sys.modules)
from detval.runtime.kernels.bundle import all_kernels
all_kernels()
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    imported = {name for name in python("-c", script).stdout.split() if not name.startswith(("_", "cython"))}
    assert imported == {"detval", "numpy"}
