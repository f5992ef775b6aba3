"""Streamed results in `compare` and the report."""

import numpy as np
import pytest

import detval
from tests.streaming.test_evaluator import stream_scene


def epochs(**options):
    """The ground truth, and for two checkpoints their records and their streamed results."""
    truth, found, predictions, targets = stream_scene()
    records, results = {}, {}
    for name, sign in (("good", 1), ("poor", -1)):
        records[name] = [record | {"score": sign * record["score"]} for record in found]
        evaluator = detval.Evaluator(**options)
        evaluator.update([sample | {"scores": sign * sample["scores"]} for sample in predictions], targets)
        results[name] = evaluator.compute()
    return truth, records, results


def test_they_compare_as_their_files_do():
    truth, records, results = epochs()
    found = detval.compare(None, results, bootstrap=50)
    np.testing.assert_equal(found.table(), detval.compare(truth, records, "coco", bootstrap=50).table())


def test_a_streamed_result_compares_with_a_file():
    truth, records, results = epochs(ground_truth=stream_scene()[0], protocol="coco")
    mixed = detval.compare(truth, records | {"poor": results["poor"]}, "coco", bootstrap=50)
    np.testing.assert_equal(mixed.table(), detval.compare(truth, records, "coco", bootstrap=50).table())


def test_what_cannot_be_compared_is_refused():
    _, records, results = epochs()
    with pytest.raises(detval.InputError, match="applies to scoring"):
        detval.compare(None, results, iou=0.5)
    with pytest.raises(detval.InputError, match="ground_truth: found none"):
        detval.compare(None, results | {"poor": records["poor"]})
    with pytest.raises(detval.InputError):
        detval.compare(None, results | {"poor": epochs(protocol="voc12")[2]["poor"]})


def test_they_go_into_the_report(tmp_path):
    pytest.importorskip("jinja2")
    page = detval.write_report(None, epochs()[2], tmp_path / "report.html", bootstrap=20)
    assert {entry.name for entry in page.comparison.ranking} == {"good", "poor"}
    assert "Confusion" in (tmp_path / "report.html").read_text(encoding="utf-8")
