"""CSV from kernels, against `csv.writer`."""

import csv
import io

import numpy as np

from detval.display.table import csv_text


def assert_written_as_by_csv(**columns):
    stream = io.StringIO()
    cells = ([None if cell != cell else cell for cell in column.tolist()] for column in columns.values())
    csv.writer(stream).writerows([columns, *zip(*cells, strict=True)])
    assert csv_text(columns).split("\r\n") == stream.getvalue().split("\r\n")


def test_floats_have_the_digits_of_repr():
    rng = np.random.default_rng(0)
    spread = 10 ** rng.uniform(-6, 18, 10_000) * rng.choice([-1, 1], 10_000)
    marks = np.array([*(float(f"1e{power}") for power in range(-6, 18)), *2.0 ** np.arange(-20, 60), 0.0, 5e-324])
    edges = [marks, -marks, np.nextafter(marks, 0), np.nextafter(marks, np.inf), [np.nan, np.inf, -np.inf]]
    ties = rng.integers(1, 2**24, 10_000) / 2.0 ** rng.integers(0, 24, 10_000)
    numbers = np.concatenate([spread, spread.round(2), ties, *edges])
    assert_written_as_by_csv(double=numbers, single=numbers.astype(np.float32), again=numbers[::-1])


def test_other_columns():
    whole = np.array([0, -1, 7, 10, 99, -100, 10**15 - 1, 10**15, 2**53 + 1, -(2**63)])
    texts = np.array(["", "a,b", 'say "hi"', "two\nlines", "é", " a", "a" * 99, "", "x", "x"], object)
    mixed = np.array([1, 1.0, True, None, "1", np.nan, 0.0, -0.0, 2**70, 0.1], object)
    assert_written_as_by_csv(whole=whole, texts=texts, mixed=mixed, flags=whole > 0, small=whole.astype(np.uint8))
    assert_written_as_by_csv(nothing=whole[:0], none=texts[:0])
