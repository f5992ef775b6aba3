"""The sorts against NumPy's stable sort."""

import numpy as np
import pytest

from detval.runtime.sorting import Groups, group_rows, sort_by_score

LARGEST = np.finfo(float).max
SCORES = {
    "uniform": lambda rng, count: rng.random(count),
    "logits": lambda rng, count: rng.normal(0, 5, count),
    "rounded": lambda rng, count: rng.normal(0, 1, count).round(1),
    "tied": lambda rng, count: np.full(count, 0.3),
    "rising": lambda rng, count: np.arange(count) // 3 / 7,
    "falling": lambda rng, count: -(np.arange(count) // 3 / 7),
    "extremes": lambda rng, count: rng.choice([0.0, -0.0, 5e-324, -5e-324, LARGEST, -LARGEST, np.inf, -np.inf], count),
    "last bits": lambda rng, count: 1 + rng.integers(0, 40, count) * 2.0**-52,
    "any exponent": lambda rng, count: rng.choice([-1, 1], count) * 2.0 ** rng.uniform(-1070, 1020, count),
    "nested clusters": lambda rng, count: 1 + rng.random(count) * 2.0 ** -rng.integers(0, 52, count),
    "one outlier": lambda rng, count: np.append(1 + rng.random(count) * 1e-12, -1e300)[1:],
    "many clusters": lambda rng, count: rng.permutation(count) // 25 + rng.random(count) * 1e-9,
}


@pytest.mark.parametrize("kind", SCORES)
def test_sort_by_score(kind):
    rng, sizes = np.random.default_rng(0), [0, 1, 2, 23, 24, 25, 26, 0, 49, 50, 129, 513, 2100, 40_000]
    scores = [SCORES[kind](rng, size) for size in sizes]
    offsets = np.cumsum([0, *sizes])
    groups = Groups(np.arange(offsets[-1], dtype=np.int32), offsets)
    sort_by_score(groups, np.concatenate(scores))
    expected = [start + np.argsort(-score, kind="stable") for start, score in zip(offsets, scores, strict=False)]
    np.testing.assert_array_equal(groups.rows, np.concatenate(expected))


@pytest.mark.parametrize("groups", [1, 7, 5000])
@pytest.mark.parametrize("chosen", [None, 0, 300])
def test_group_rows(groups, chosen):
    rng = np.random.default_rng(groups)
    group = rng.integers(groups, size=1000, dtype=np.int32)
    rows = rng.permutation(1000)[:chosen].astype(np.int32) if chosen is not None else np.arange(1000)
    found = group_rows(group, groups, None if chosen is None else rows)
    np.testing.assert_array_equal(found.rows, rows[np.argsort(group[rows], kind="stable")])
    np.testing.assert_array_equal(found.offsets, np.searchsorted(np.sort(group[rows]), np.arange(groups + 1)))
