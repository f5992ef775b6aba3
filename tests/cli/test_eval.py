"""detval eval's outputs, and the files that users keep."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest

import detval
from detval.runtime.progress import listening
from detval.stored.versions import FORMAT_VERSION
from tests.conftest import ROOT, SAMPLE

FILES = SAMPLE / "coco/instances.json", SAMPLE / "coco/epoch_12.json"
STORED = ROOT / "tests/stored"
HOSTILE = ["=1+1", "[bold red]x[/]", "\x1b[2Jgone", "<b>a|b</b>", "@cmd", "-2"]


def test_json_holds_everything_and_loads_again(run, tmp_path):
    done = run("eval", *FILES, "--bootstrap", 50, "--best-f", "--target-recall", 1, "--confusion", "--json", "-")
    document, result = json.loads(done.stdout), detval.evaluate(*FILES)
    assert (document["protocol"], document["iou_type"], document["metrics"]) == ("coco", "bbox", result.metrics)
    assert document["intervals"]["AP"] == list(result.bootstrap(50)["AP"])
    assert document["operating_points"]["best_f"]["overall"]["tp"] == result.operating_point().tp
    assert document["operating_points"]["target_recall"]["overall"]["reached"] is False
    assert document["confusion"] == result.confusion_matrix().to_dict()
    (tmp_path / "result.json").write_text(done.stdout)
    stored = detval.load_result(tmp_path / "result.json")
    assert (stored.protocol, stored.fingerprint, stored.to_dict()) == (result.protocol, result.fingerprint, document)
    np.testing.assert_equal(stored.per_class, result.per_class)


def test_format_1_still_opens():
    stored, evaluator = detval.load_result(STORED / "result_1.json"), detval.Evaluator.load(STORED / "evaluator_1.npz")
    written = json.loads((STORED / "result_1.json").read_text())
    opened = stored.to_dict()
    assert written["settings"].items() <= opened["settings"].items()
    assert opened == written | {"format_version": FORMAT_VERSION, "settings": opened["settings"]}
    today = detval.evaluate(FILES[0], SAMPLE / "coco/epoch_6.json", image_ids=range(1, 9))
    for own in (stored, evaluator.compute()):
        np.testing.assert_equal(own.metrics, today.metrics)
        assert (own.protocol, own.fingerprint) == (today.protocol, today.fingerprint)


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "later.json").write_text('{"format_version": 99}')
    with pytest.raises(detval.InputError, match="newer detval"):
        detval.load_result(tmp_path / "later.json")


def test_a_voc_table_shows_both_interpolations(run):
    files = SAMPLE / "voc", SAMPLE / "voc/results/epoch_12"
    lines = run("eval", *files).stdout.splitlines()
    results = [detval.evaluate(*files, protocol) for protocol in ("voc07", "voc12")]
    assert next(line for line in lines if line.startswith("star")).split()[1:3] == [
        f"{r.per_class['star']['AP']:.4f}" for r in results
    ]
    assert any(line.startswith("Protocol: voc12") for line in lines)


def test_undefined_is_a_dash_and_null(run):
    arguments = ("eval", *FILES, "--area-ranges", "huge=1e6:inf")
    assert ["AP_huge", "-"] in [line.split() for line in run(*arguments).stdout.splitlines()]
    assert json.loads(run(*arguments, "--json", "-").stdout)["metrics"]["AP_huge"] is None


def test_names_stay_text(run, tmp_path):
    truth = json.loads(FILES[0].read_text())
    truth["categories"] = [{"id": number, "name": name} for number, name in enumerate(HOSTILE, 1)]
    (tmp_path / "gt.json").write_text(json.dumps(truth))
    tables = {option: tmp_path / f"{option}.csv" for option in ("csv", "detections-csv", "objects-csv", "curves-csv")}
    done = run(
        "eval", tmp_path / "gt.json", FILES[1], "--confusion", *(f"--{name}={path}" for name, path in tables.items())
    )
    assert all(name.replace("\x1b", "\\x1b") in done.stdout for name in HOSTILE)
    for path in tables.values():
        with path.open(newline="", encoding="utf-8") as stream:
            assert {row["class"] for row in csv.DictReader(stream)} == {"'=1+1", *HOSTILE[1:4], "'@cmd", "'-2"}
    page = detval.evaluate(truth, FILES[1])._repr_html_()
    assert "&lt;b&gt;a|b&lt;/b&gt;" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--iou", "50"], "iou: found '50'"),
        (["--iou", "0.5:0.95:0.2"], "step"),
        (["--max-detections", "0"], "--max-detections"),
        (["--threads", "0"], "threads"),
        (["--classes", "cow"], "'cow'"),
        (["--bootstrap", "1"], "resamples"),
        (["--json", "-", "--csv", "-"], "same destination"),
        (["--json", FILES[1] / "below"], "cannot be written"),
    ],
)
def test_bad_options_are_refused(run, options, message):
    done = run("eval", *FILES, *options)
    assert (done.exit_code, message in done.stderr, done.stdout) == (2, True, "")


def test_an_output_never_replaces_an_input(run, tmp_path):
    (tmp_path / "dt.json").write_text("[]")
    assert run("eval", FILES[0], tmp_path / "dt.json", "--json", tmp_path / "dt.json").exit_code == 2
    assert (tmp_path / "dt.json").read_text() == "[]"


def test_long_work_reports_progress():
    reports = []
    with listening(lambda *report: reports.append(report)):
        detval.evaluate(SAMPLE / "voc", SAMPLE / "voc/results/epoch_12").bootstrap(300)
    assert {("Reading XML", 1, 60), ("Resampling", 2, 3)} <= set(reports)


def test_the_sample_comes_from_its_script(tmp_path):
    subprocess.run([sys.executable, ROOT / "datasets/make_sample.py", tmp_path], check=True)
    written = {path.relative_to(tmp_path): path.read_text() for path in tmp_path.rglob("*.[jxtc]*")}
    assert written == {path.relative_to(SAMPLE): path.read_text() for path in SAMPLE.rglob("*.[jxtc]*")}


def test_shapes_that_were_skipped_are_not_scored_as_boxes():
    truth = detval.load_ground_truth(FILES[0], iou_type="bbox")
    with pytest.raises(detval.InputError, match="loaded for bbox alone"):
        detval.evaluate(truth, FILES[1], iou_type="polygon")
    found = detval.load_detections(FILES[1], truth, iou_type="bbox")
    with pytest.raises(detval.InputError, match="json: it was loaded for bbox alone"):
        detval.evaluate(FILES[0], found, iou_type="segm")
