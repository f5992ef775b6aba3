"""When the machine or the reader of an output fails, a command says so in one line and loses nothing else."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

import detval
from tests.builders.files import RESULTS, coco, write

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these failures are staged with POSIX's means")
DETVAL = [sys.executable, "-m", "detval"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"gt.json": coco(), "good.json": RESULTS, "poor.json": RESULTS[:1]}))


def test_a_closed_pipe_costs_neither_an_output_nor_the_gates_status(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = "compare gt.json good.json poor.json --margin 0.01 --bootstrap 2 --json - --csv out.csv".split()
    done = subprocess.run([*DETVAL, *arguments], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, "Traceback" in done.stderr, "Broken" in done.stderr) == (3, False, False)
    assert "poor" in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_standard_output_that_cannot_be_written(tmp_path, redirection):
    if redirection.endswith("full") and not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *DETVAL, "eval", "gt.json", "good.json", "--json", "out.json"]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    last = done.stderr.splitlines()[-1]
    assert (done.returncode, last.startswith("error: standard output cannot be written")) == (2, True)
    assert json.loads((tmp_path / "out.json").read_text())["protocol"] == "coco"


@pytest.mark.parametrize("failure", [MemoryError(), OSError(28, "No space left on device")])
def test_a_failure_of_the_machine_is_one_line(run, monkeypatch, failure):
    def fail(*arguments, **options):
        raise failure

    monkeypatch.setattr(detval, "evaluate", fail)
    done = run("eval", "gt.json", "good.json")
    assert (done.exit_code, len(done.stderr.splitlines()), done.stderr.startswith("error: ")) == (1, 1, True)


def test_sigterm_leaves_no_draft(tmp_path):
    stalling = "import shutil, time, detval.cli; shutil.copymode = lambda *_: time.sleep(60); detval.cli.main()"
    write(tmp_path, {"out.json": "as it was"})
    before = set(os.listdir())
    command = [sys.executable, "-c", stalling, "eval", "gt.json", "good.json", "--json", "out.json"]
    with subprocess.Popen(command) as child:
        while set(os.listdir()) == before and child.poll() is None:
            time.sleep(0.01)
        child.send_signal(signal.SIGTERM)
    assert (child.returncode, set(os.listdir()), (tmp_path / "out.json").read_text()) == (143, before, "as it was")


def test_a_file_name_forges_no_line(run, tmp_path):
    write(tmp_path, {"a\nwarning: forged.json": "[{"})
    assert len(run("eval", "gt.json", "a\nwarning: forged.json").stderr.splitlines()) == 1


def test_names_stay_text_in_a_csv_on_a_terminal(run, tmp_path, monkeypatch):
    write(tmp_path, {"gt.json": coco([], classes=["\x1b[2Jcat"]), "none.json": []})
    monkeypatch.setattr("detval.display.terminal.is_terminal", lambda stream: stream is sys.stdout)
    assert "\\x1b[2Jcat" in run("eval", "gt.json", "none.json", "--csv", "-").stdout
