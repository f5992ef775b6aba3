"""`detval run`, as a process."""

import os
import subprocess
import sys

import pytest

from tests.builders.processes import ROOT

SCRIPT = """
import multiprocessing, subprocess, sys

def home(_):
    from pycocotools.cocoeval import COCOeval
    return COCOeval.__module__

if __name__ == "__main__":
    print(sys.argv[1:], "numpy" in sys.modules, input(), flush=True)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(home, [0]), flush=True)
    subprocess.run([sys.executable, "-c", "from lvis import LVIS; print(LVIS.__module__)"], check=True)
    import faster_coco_eval
    faster_coco_eval.init_as_pycocotools()
    print(faster_coco_eval.COCO.__module__, home(0))
    sys.exit(7)
"""


def detval_run(*arguments, cwd):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(cwd / "own"), str(ROOT)])}
    command = [sys.executable, "-m", "detval", "run", *arguments]
    return subprocess.run(command, cwd=cwd, env=environment, input="typed", capture_output=True, text=True, timeout=300)


def test_a_script_and_the_processes_that_it_starts(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    done = detval_run("train.py", "--help", "-m", "--", "a b", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (7, "")
    assert done.stdout.splitlines() == [
        "['--help', '-m', '--', 'a b'] False typed",
        "detval.coco.evaluator",
        "detval.lvis",
        "detval.faster_coco_eval.core.coco detval.coco.evaluator",
    ]


def test_a_module_with_the_users_own_sitecustomize(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "sitecustomize.py").write_text("print('customised')")
    module = """
import sys, detval.coco, pycocotools.coco
print(pycocotools.coco.COCO is detval.coco.COCO, sys.argv[1:])
1 / 0
"""
    (tmp_path / "train.py").write_text(module)
    done = detval_run("-m", "train", "-h", cwd=tmp_path)
    assert done.stdout.splitlines()[-2:] == ["customised", "True ['-h']"]
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "ZeroDivisionError: division by zero")


@pytest.mark.parametrize(
    ("script", "message"), [("absent.py", "no such file"), ("python3", "expected only the script")]
)
def test_what_is_no_script_is_refused(script, message, run):
    done = run("run", script, "train.py")
    assert (done.exit_code, message in done.stderr) == (2, True)
