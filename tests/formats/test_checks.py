"""Each checks.json gives arguments of `detval eval`, and the metrics, warnings or refusal to expect."""

import json
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
PUBLIC = (
    "coco_keypoints_4img coco_val2014_100 lvis_val_100 openimages_derived padilla_7img voc07_test_yolov2 "
    "voc2012_100_multiformat"
).split()


def absent(words, text):
    return [word for word in words if word.lower() not in text.lower()]


def run_checks(run, folder):
    """Returns all the warnings."""
    warnings, checks = [], json.loads((folder / "checks.json").read_text(encoding="utf-8"))
    assert checks
    for check in checks:
        done = run("eval", *check["args"], "--json", "-")
        if "error_mentions" in check and (done.exit_code or "metrics" not in check):
            assert done.exit_code == 2
            assert not absent(check["error_mentions"], " ".join(done.stderr.split()))
            continue
        assert done.exit_code == 0, done.stderr
        result = json.loads(done.stdout)
        assert {name: result["metrics"][name] for name in check["metrics"]} == pytest.approx(check["metrics"], abs=1e-9)
        assert not absent(check.get("warning_mentions", []), json.dumps(result["warnings"]))
        warnings += result["warnings"]
    return warnings


@pytest.mark.parametrize("name", sorted(folder.name for folder in CASES.iterdir() if folder.is_dir()))
def test_case(run, monkeypatch, name):
    monkeypatch.chdir(CASES / name)
    run_checks(run, CASES / name)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_data_is_right_and_raises_no_alarm(run, monkeypatch, shared, name):
    monkeypatch.chdir(shared / "real" / name)
    assert run_checks(run, shared / "real" / name) == []
