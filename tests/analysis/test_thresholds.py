"""A threshold, as it is printed, keeps the same detections."""

import json

import numpy as np
import pytest

from detval.analysis.operating import ThresholdWriter
from tests.builders.reports import scene


@pytest.mark.parametrize("scale", [1, 1e-9, 1e6, 1e200])
def test_a_written_threshold_keeps_the_same_scores(scale):
    scores = np.random.default_rng(0).normal(size=300) * scale
    scores = np.r_[scores, np.nextafter(scores[:20], 0), scores[20:40].astype(np.float64) * (1 + 1e-6)]
    write = ThresholdWriter(scores)
    for score in scores:
        np.testing.assert_array_equal(scores >= float(str(write(score))), scores >= score)


def test_it_has_no_more_digits_than_it_needs():
    write = ThresholdWriter([0.25, float(np.float32(0.9)), 0.70009, 0.700012, 0.70001])
    assert [str(write(score)) for score in (0.25, float(np.float32(0.9)), 0.70009, 0.700012, 0.70001)] == [
        "0.2500", "0.8999", "0.70009", "0.700012", "0.7000"
    ]  # fmt: skip
    assert str(write(0.123456789)) == "0.123456789"


def test_the_thresholds_that_eval_prints_give_the_same_rows(run, tmp_path):
    truth, found = scene(["a", "b"], each=40)
    files = tmp_path / "truth.json", tmp_path / "found.json"
    files[0].write_text(json.dumps(truth))
    files[1].write_text(json.dumps([record | {"score": 0.5 + record["score"] / 1e4} for record in found]))

    def rows(*options):
        lines = run("eval", *files, *options).stdout.partition("threshold  ")[2].splitlines()
        return [line.split()[:9] for line in lines[2:5]]

    for position, row in enumerate(printed := rows("--target-precision", 0.6)):
        assert rows("--score-threshold", row[1])[position] == row
    assert [row[0] for row in printed] == ["a", "b", "(all)"]
