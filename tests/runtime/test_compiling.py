"""Compiling on first use, and the cache."""

import importlib
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from detval.runtime.kernels import store, supply, targets, workers
from detval.runtime.kernels.definitions import DEFINITIONS
from detval.runtime.kernels.store import Key
from tests.builders.processes import ROOT, python

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals, forks or file modes")

STEPS = """
from detval.runtime.jit import step

FACTOR = 2


@step
def scaled(number):
    return FACTOR * number


def unrelated():
    return 1
"""
KERNELS = """
import own_steps
from detval.runtime.jit import kernel


@kernel
def doubled(number: int) -> int:
    return own_steps.scaled(number)
"""
CALL = "import own_kernels; print(own_kernels.doubled(21))"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder on the path with a small kernel, and an empty cache."""
    (tmp_path / "own_steps.py").write_text(STEPS)
    (tmp_path / "own_kernels.py").write_text(KERNELS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(supply, "_compiled", {})
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    monkeypatch.setenv(store.CACHE_VARIABLE, str(tmp_path / "cache"))
    yield tmp_path
    for name in ("own_steps", "own_kernels"):
        sys.modules.pop(name, None)
    for function in [function for function in DEFINITIONS if function.__module__.startswith("own_")]:
        del DEFINITIONS[function]


def fresh_key(target=targets.BASELINE):
    for name in ("own_steps", "own_kernels"):
        sys.modules.pop(name, None)
    return Key.of(DEFINITIONS[importlib.import_module("own_kernels").doubled.__wrapped__], target)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_processes_that_start_together_compile_once_and_later_ones_not_at_all(project):
    script = f"{CALL}; import sys; print('numba' in sys.modules)"
    log = project / "imports"
    edit(project / "own_kernels.py", "import own_steps", f"import own_steps\nopen({str(log)!r}, 'a').write('.')")
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: python("-c", script), range(3)))
    assert [done.stdout.split() for done in runs] == [["42", "False"]] * 3
    assert max(done.stderr.count("compiling") for done in runs) == 1
    assert len(log.read_text()) == 3 + 1 or sys.platform == "win32"
    assert python("-c", script).stderr == ""


@pytest.mark.parametrize(
    ("file", "old", "new", "is_affected"),
    [
        ("own_steps.py", "FACTOR = 2", "FACTOR = 3", True),
        ("own_steps.py", "FACTOR = 2", "FACTOR = 2.0", True),
        ("own_steps.py", "FACTOR * number", "FACTOR + number", True),
        ("own_steps.py", "    return FACTOR", "    pass\n\n\n# a note\n    return FACTOR", True),
        ("own_kernels.py", "number: int", "number: float", True),
        ("own_steps.py", "return 1", "return 100", False),
        ("own_steps.py", "FACTOR = 2", "# a note\n\n\nFACTOR = 1 + 1", False),
    ],
)
def test_only_an_edit_that_reaches_a_kernel_changes_its_key(project, file, old, new, is_affected):
    before = fresh_key()
    edit(project / file, old, new)
    assert (fresh_key().file_name != before.file_name) == is_affected


def test_damaged_stale_and_foreign_files_are_never_used(project):
    key, folder = fresh_key(), store.writable_folder()
    store.keep(key, b"machine code", folder)
    assert store.find(key) == b"machine code"
    path = project / "cache" / "detval" / key.file_name
    sound = path.read_bytes()
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in range(len(sound))]
    others = [key._replace(target=targets.CHECKED), key._replace(recipe=key.recipe.replace("= 2", "= 3"))]
    for content in [b"", sound[:-1], sound + b"\0", *flipped, *(store.packed(other, b"code") for other in others)]:
        path.write_bytes(content)
        assert store.find(key) is None


@posix_only
def test_a_file_that_others_could_have_written_is_not_used(project):
    key = fresh_key()
    store.keep(key, b"machine code", store.writable_folder())
    path = project / "cache" / "detval" / key.file_name
    path.chmod(0o666)
    assert store.find(key) is None
    if os.geteuid() == 0:
        path.chmod(0o644)
        os.chown(path, 12345, 12345)
        assert store.find(key) is None


def test_a_folder_whose_files_would_not_be_trusted_is_no_cache(project, monkeypatch):
    monkeypatch.setattr(store, "_is_trusted", lambda status: False)
    assert store.writable_folder() is None


@posix_only
def test_a_daemonic_worker_with_nowhere_to_write(project):
    """Files stand where the cache folders would go, which stops even root."""
    shutil.copytree(ROOT / "detval", project / "detval", ignore=shutil.ignore_patterns("__pycache__"))
    (project / "detval" / "runtime" / "kernels" / "__pycache__").touch()
    (home := project / "home").touch()
    script = """
import multiprocessing, own_kernels
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(own_kernels.doubled, [21]))
"""
    done = python("-c", script, cwd=project, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR=None, NUMBA_DISABLE_JIT=1)
    assert done.stdout == "42\n"
    assert "set NUMBA_CACHE_DIR" in done.stderr


def test_a_source_that_changed_since_its_import_is_not_compiled(project):
    key = fresh_key()
    edit(project / "own_steps.py", "FACTOR = 2", "FACTOR = 3")
    with pytest.raises(workers.CompileError, match="source has changed"):
        supply.code_of([key])
    assert store.find(key) is None


def test_a_compiler_that_dies_is_reported(project, monkeypatch):
    monkeypatch.setattr(workers, "_CHILD", "raise SystemExit('no numba here')")
    with pytest.raises(workers.CompileError, match=r"(?s)doubled.*no numba here.*status 1"):
        supply.code_of([fresh_key()])


@posix_only
def test_ctrl_c_stops_the_compiler_that_a_thread_waits_for(project):
    mark = project / "compiler"
    stall = f"import os, time; open({str(mark)!r}, 'w').write(str(os.getpid())); time.sleep(300)"
    script = f"""
import signal, own_kernels
from detval.runtime import threads
from detval.runtime.kernels import workers
signal.signal(signal.SIGINT, signal.default_int_handler)
workers._CHILD = {stall!r}
threads.run_tasks(own_kernels.doubled, [1, 2, 3], 2, "")
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (mark.exists() and mark.read_text()):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
    with pytest.raises(ProcessLookupError):
        os.kill(int(mark.read_text()), 0)


def test_a_terminal_shows_how_many_are_done(project, monkeypatch, capsys):
    monkeypatch.setattr(workers, "_run", lambda jobs: ((job, [b"code"]) for job in jobs))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert supply.code_of([fresh_key()]) == [b"code"]
    shown = [line.strip() for line in capsys.readouterr().err.split("\r")[1::2]]
    assert shown == ["Compiling kernels: 0 of 1", "Compiling kernels: 1 of 1", ""]
