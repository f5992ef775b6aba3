"""Reruns the tests that push kernels hardest, with every array access checked."""

import numpy as np
import pytest

from detval.formats.coco.scanner.block import new_block
from detval.formats.coco.scanner.kernel import scan_records
from detval.runtime.kernels.targets import current_target
from detval.runtime.sorting import group_rows
from tests.builders.processes import python

CHECKED = (
    "formats/test_scanner.py",
    "io/test_cells.py",
    "io/test_csv_writing.py",
    "geometry/test_masks.py",
    "runtime/test_sorting.py",
    "engine/test_coco.py::test_default_settings",
    "engine/test_coco.py::test_big_cells",
    "engine/test_coco.py::test_a_hundred_thresholds",
    "engine/test_lvis.py",
    "engine/test_metrics.py::test_boundaries_of_masks_with_holes_that_fill_their_images",
    "engine/test_metrics.py::test_weights_act_as_copies_of_images",
    "geometry/test_oriented.py::test_quadrilaterals",
    "geometry/test_shapes.py::test_an_empty_side",
    "runtime/test_bounds.py::check_that_bad_indices_raise",
)


def check_that_bad_indices_raise():
    """Collected only in the checked process, for these calls go past the ends of their arrays."""
    with pytest.raises(IndexError):
        group_rows(np.array([3], np.int32), 2)
    unpadded = np.frombuffer(bytearray(b'{"image_id": 1, "score": 1' + bytes(64)), np.uint8)[:-64]
    with pytest.raises(IndexError):
        scan_records(unpadded, 0, 99, 1, new_block(99))


@pytest.mark.skipif(current_target().checks_bounds, reason="this process checks bounds itself")
def test_no_kernel_leaves_its_arrays():
    done = python(
        *("-m", "pytest", "-p", "no:cacheprovider", "-o", "python_functions=test_ check_", "-x"),
        *(f"tests/{name}" for name in CHECKED),
        DETVAL_KERNELS="checked",
    )
    assert " passed" in done.stdout
