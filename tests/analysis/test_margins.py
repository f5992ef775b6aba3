"""That intervals and verdicts keep their stated confidence."""

import numpy as np
import pytest

import detval
from benchmarks import coverage
from detval.analysis.bootstrap import Resampling
from detval.analysis.margins import Margins
from detval.analysis.standings import Criterion, Estimate, Standings


def scored(sizes):
    """A result with one object in each image, and the groups of these sizes."""
    groups = dict(enumerate(np.repeat(np.arange(len(sizes)), sizes).tolist()))
    objects = [{"image_id": image, "category_id": 1, "bbox": [0, 0, 9, 9]} for image in groups]
    return detval.evaluate({"annotations": objects}, []), groups


def boards(sizes, entries, count, spread, gain=0.0):
    """Standings of entries whose score is a mean over images. Each group adds an error with its `spread`."""
    result, groups = scored(sizes)
    criterion, rng = Criterion(result, "AP", Resampling(300, groups=groups)), np.random.default_rng(0)
    drawn = np.add.reduceat(next(criterion.resampling.weights(result, 300)), np.cumsum(sizes) - sizes, axis=1)
    for _ in range(count):
        scores = rng.normal(size=(entries, len(sizes))) * spread
        scores[0] += gain
        values, samples = scores @ sizes / sizes.sum(), scores @ drawn.T / drawn.sum(axis=1)
        yield Standings({str(i): Estimate(values[i], (0, 1), samples[i]) for i in range(entries)}, criterion)


@pytest.mark.parametrize("units", [2, 3, 6, 30])
def test_equal_units_give_students_t(units):
    stats = pytest.importorskip("scipy.stats")
    margins = Margins(np.zeros(units, int), np.arange(units), 1, units, resamples=1000, seed=0)
    for chance in (0.5, 0.05, 0.001):
        expected = stats.t.isf(chance / 2, units - 1) * np.sqrt(units / (units - 1))
        assert margins.limit(chance) == pytest.approx(expected, rel=0.04)
        assert margins.tail(margins.limit(chance)) == pytest.approx(chance, rel=1e-5)


@pytest.mark.parametrize(
    ("sizes", "entries"), [([5] * 6, 2), ([5] * 6, 8), ([3] * 10, 30), ([1, 1, 2, 3, 4, 6, 9, 13, 19, 29], 8)]
)
@pytest.mark.parametrize("frames_go_alike", [True, False])
def test_equal_entries_are_seldom_told_apart(sizes, entries, frames_go_alike):
    sizes = np.array(sizes)
    equal = boards(sizes, entries, 400, 1 if frames_go_alike else sizes**-0.5)
    assert np.mean([standings.rows[-1].group > 1 for standings in equal]) <= 0.07


def test_two_entries_are_told_apart_as_often_as_by_a_t_test():
    stats = pytest.importorskip("scipy.stats")
    found = [standings.rows[-1].group > 1 for standings in boards(np.full(6, 5), 2, 600, 1, gain=1.8)]
    power = stats.nct.sf(stats.t.isf(0.025, 5), 5, 1.8 * np.sqrt(6 / 2))
    assert np.mean(found) == pytest.approx(power, abs=0.05)


def test_verdict_interval_and_p_value_agree():
    differences = [standings.difference("0", "1") for standings in boards(np.arange(1, 9), 4, 60, 1, gain=2.5)]
    assert {difference.significant for difference in differences} == {True, False}
    for difference in differences:
        low, high = difference.interval
        assert difference.significant == (difference.p_value < 0.05) == (low > 0 or high < 0)


@pytest.mark.parametrize("protocol", ["coco", "voc07"])
@pytest.mark.parametrize("skill", ["weak", "nearly perfect"])
@pytest.mark.parametrize(("size", "widest"), [(3, 0.85), (8, 0.65), (60, 0.26)])
def test_a_rare_class_has_an_interval_that_holds(protocol, skill, size, widest):
    values, intervals = coverage.class_trials(protocol, coverage.SKILLS[skill], size, 150, np.random.default_rng(1))
    low, high = np.transpose(intervals)
    assert np.mean((low <= values.mean()) & (values.mean() <= high)) >= 0.92
    assert np.mean(high - low) <= widest


def test_a_perfect_score_on_few_objects_gets_wilsons_interval():
    objects = [{"image_id": image, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 1} for image in range(10)]
    intervals = detval.evaluate({"annotations": objects}, objects, "voc12").bootstrap(100)
    assert intervals["mAP"] == intervals.per_class["1"] == pytest.approx((0.7225, 1), abs=1e-4)
