"""The one guard on outputs."""

import json
import os
import subprocess
import sys

import pytest

import detval
from detval import InputError
from detval.formats import loading
from tests.builders.files import DETECTION_FILES, GROUND_TRUTHS, RESULTS, coco, write, zipped

VOC = {f"voc/Annotations/{name}": text for name, text in GROUND_TRUTHS["voc"].items()}


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    files = {"gt.json": coco(), "run/predictions.json": RESULTS, "dt.csv": DETECTION_FILES["csv"]["dt.csv"]}
    files |= VOC | {"voc/ImageSets/Main/val.txt": "a 1\ncafé", "classes.txt": "cat\n", "ids.txt": "1\n"}
    files |= {f"yolo/{name}": content for name, content in GROUND_TRUTHS["yolo"].items()}
    monkeypatch.chdir(write(tmp_path, files))
    zipped(tmp_path / "export.zip", {"valid/gt.json": coco()})
    os.link("gt.json", "link.json")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    yield
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    "command",
    [
        "eval gt.json run --json run/predictions.json",
        "eval gt.json run --csv link.json",
        "eval voc dt.csv --json voc/Annotations/empty.xml",
        "eval voc dt.csv --json voc/ImageSets/Main/val.txt",
        "eval export.zip/valid run --json export.zip",
        "eval gt.json run --classes classes.txt --json classes.txt",
        "eval gt.json run --image-ids ids.txt --images-csv ids.txt",
        "eval yolo/labels dt.csv --json yolo/classes.txt",
        "eval yolo/labels dt.csv --json yolo/images/empty.png",
        "eval gt.json run/predictions.json dt.csv --json dt.csv",
        "report gt.json run --images yolo/images -o yolo/images/empty.png",
        "compare gt.json run dt.csv --markdown run/predictions.json",
        "explain gt.json run --json run/predictions.json",
        "convert run run/predictions.json --to coco --ground-truth gt.json",
    ],
)
def test_no_command_replaces_what_it_reads(inputs, run, command):
    done = run(*command.split())
    assert (done.exit_code, "this is an input" in done.stderr) == (2, True)


def test_nor_does_saving_later_from_another_folder(inputs, tmp_path, monkeypatch):
    truth = detval.load_ground_truth("gt.json")
    result, evaluator = detval.evaluate(truth, "run"), detval.Evaluator(truth)
    monkeypatch.chdir("run")
    for save, path in [
        (result.save, "predictions.json"),
        (result.save, "../link.json"),
        (evaluator.save, "../gt.json"),
    ]:
        with pytest.raises(InputError, match="this is an input"):
            save(path)
    for _ in range(2):
        result.save("result.json")


def test_plots_replace_no_picture_of_the_data_set(tmp_path):
    from detval.plot import save_plots

    picture = GROUND_TRUTHS["yolo"]["images/empty.png"]
    folder = write(
        tmp_path, GROUND_TRUTHS["yolo"] | {"images/roc.png": picture, "dt.csv": DETECTION_FILES["csv"]["dt.csv"]}
    )
    with pytest.raises(InputError, match=r"roc\.png: this is an input"):
        save_plots(detval.evaluate(folder / "labels", folder / "dt.csv"), folder / "images")
    assert (folder / "images/roc.png").read_bytes() == picture


@pytest.mark.skipif(not os.path.exists("/dev/stdout"), reason="there is no /dev/stdout")
def test_standard_output_is_added_to(inputs, tmp_path):
    log = tmp_path / "log"
    log.write_text("before\n")
    with log.open("a") as stream:
        command = [sys.executable, "-m", "detval", "eval", "gt.json", "run", "--json", "/dev/stdout"]
        subprocess.run(command, stdout=stream, check=True)
    first, rest = log.read_text().split("\n", 1)
    assert (first, json.loads(rest)["protocol"]) == ("before", "coco")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval gt.json run --json locked.json", "read-only"),
        ("eval gt.json run --json locked/new.json", "read-only"),
        ("eval gt.json run --json run", "found a folder"),
        ("eval gt.json run --plots dt.csv", "found a file"),
        ("eval gt.json absent.json", "absent.json: cannot be read"),
        ("compare gt.json run absent.json", "absent.json: cannot be read"),
        ("eval gt.json run --image-set absent.txt", "--image-set: absent.txt"),
        ("eval gt.json run --bootstrap 1", "resamples"),
        ("eval gt.json run --beta 2", "--beta applies to"),
        ("eval gt.json run --protocol coco --confusion --at-iou 0.33", "0.33"),
        ("eval gt.json run --iou 7", "--iou: found"),
    ],
)
def test_refusals_come_before_any_reading(inputs, run, monkeypatch, tmp_path, command, message):
    write(tmp_path, {"locked.json": "", "locked/old": ""})
    for name in ("locked.json", "locked"):
        os.chmod(name, 0o555)
    monkeypatch.setattr(loading, "read_source", lambda *arguments: pytest.fail("a source was read"))
    done = run(*command.split())
    assert (done.exit_code, message in done.stderr) == (2, True)
