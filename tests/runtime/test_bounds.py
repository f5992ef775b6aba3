"""Reruns the tests that push kernels hardest, with every array access checked."""

import numba
import numpy as np
import pytest

from detval.formats.coco.scanner.kernel import new_block, scan_records
from detval.runtime import jit
from detval.runtime.sorting import group_rows
from tests.builders.processes import python

CHECKED = (
    "test_scanner.py",
    "test_masks.py",
    "test_sorting.py",
    "test_coco.py::test_default_settings",
    "test_coco.py::test_big_cells",
    "test_coco.py::test_a_hundred_thresholds",
    "test_lvis.py",
    "test_oriented.py::test_quadrilaterals",
    "test_shapes.py::test_an_empty_side",
    "test_bounds.py::check_that_bad_indices_raise",
)


def check_that_bad_indices_raise():
    """Collected only in the checked process, for these calls go past the ends of their arrays."""
    with pytest.raises(IndexError):
        group_rows(np.array([3], np.int32), 2)
    unpadded = np.frombuffer(bytearray(b'{"image_id": 1, "score": 1' + bytes(64)), np.uint8)[:-64]
    with pytest.raises(IndexError):
        scan_records(unpadded, 0, 99, 1, new_block(99))


@pytest.mark.skipif(not jit.ENABLED or numba.config.BOUNDSCHECK, reason="this process checks bounds itself")
def test_no_kernel_leaves_its_arrays(request, tmp_path):
    kept = getattr(request.config, "cache", None)
    done = python(
        *("-m", "pytest", "-p", "no:cacheprovider", "-o", "python_functions=test_ check_", "-x"),
        *(f"tests/engine/{name}" for name in CHECKED),
        NUMBA_BOUNDSCHECK=1,
        NUMBA_CACHE_DIR=kept.mkdir("checked-kernels") if kept else tmp_path,
    )
    assert " passed" in done.stdout
