"""Calling kernels: what they accept, what they return, and the two loaders."""

import ctypes
import sys
import threading
from typing import NamedTuple

import numpy as np
import pytest

import detval
from detval.runtime.arrays import Array, Floats, Floats2D, Longs
from detval.runtime.jit import kernel
from detval.runtime.kernels import bundle, loader, signature, supply, targets
from detval.runtime.kernels.definitions import DEFINITIONS
from detval.runtime.kernels.store import Key
from tests.builders.processes import python
from tests.builders.scenes import coco_scene


class Weighted(NamedTuple):
    table: Floats2D
    scale: float


@kernel
def row_sums(weighted: Weighted, first: int, negated: bool, out: Floats) -> tuple[int, tuple[float, bool]]:
    total = 0.0
    for row in range(first, len(weighted.table)):
        out[row] = 0.0
        for column in range(weighted.table.shape[1]):
            out[row] += weighted.table[row, column] * (-weighted.scale if negated else weighted.scale)
        total += out[row]
    return len(out) - first, (np.exp(total), negated)


@kernel
def wait_for_flag(flags: Longs, rounds: int) -> bool:
    """Sets the first flag, and says whether another thread set the second meanwhile."""
    flags[0] = 1
    for turn in range(rounds):
        flags[flags[2]] = turn + 1  # It might be the second flag, so that must be read again.
        if flags[1]:
            return True
    return False


TABLE = np.arange(6.0).reshape(2, 3)


def test_arguments_and_results_keep_their_values():
    out = np.zeros(2)
    assert row_sums(Weighted(TABLE, 0.5), 0, False, out) == (2, (pytest.approx(np.exp(7.5)), False))
    assert out.tolist() == [1.5, 6.0]
    frozen = np.frombuffer(TABLE.tobytes()).reshape(2, 3)
    count, (_, negated) = row_sums(Weighted(frozen, np.int8(2)), np.int32(1), np.True_, out)
    assert (count, out.tolist()) == (1, [1.5, -24.0])
    assert negated is True


@pytest.mark.parametrize(
    "table",
    [
        TABLE.astype(np.float32),
        TABLE.astype(np.int64),
        TABLE.astype(TABLE.dtype.newbyteorder()),
        TABLE.astype(object),
        TABLE.ravel(),
        TABLE[None],
        TABLE.T,
        TABLE[:, ::2],
        TABLE[::-1],
        np.frombuffer(bytes(49), offset=1).reshape(2, 3),
        TABLE.tolist(),
        TABLE.data,
        None,
    ],
    ids=lambda table: type(table).__name__,
)
def test_an_array_of_another_type_or_layout_is_refused(table):
    out = np.full(2, 7.0)
    with pytest.raises(TypeError, match=r"row_sums: arguments\.weighted\.table: .* 2-D array of float64, found"):
        row_sums(Weighted(table, 1.0), 0, False, out)
    assert out.tolist() == [7.0, 7.0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Weighted(TABLE, 1.0), 0.5, False), "first: expected int64, found float"),
        ((Weighted(TABLE, 1.0), 2**63, False), "first: expected int64"),
        ((Weighted(TABLE, "1"), 0, False), "scale: expected float64, found str"),
        ((Weighted(TABLE, 1.0), 0, TABLE), "negated: expected boolean"),
        (((TABLE,), 0, False), r"weighted: expected 2 values \(table, scale\)"),
        (([TABLE, 1.0], 0, False), "weighted: expected 2 values"),
        ((Weighted(TABLE, 1.0), 0), "expected 4 values"),
    ],
)
def test_other_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(TypeError, match=message):
        row_sums(*arguments, np.zeros(2))


def test_a_call_leaks_no_reference():
    table, out = TABLE.copy(), np.zeros(2)
    before = sys.getrefcount(table), sys.getrefcount(out)
    result = row_sums(Weighted(table, 1.0), 0, False, out)
    assert (sys.getrefcount(table), sys.getrefcount(out)) == before
    plain = (2, (float(np.exp(15.0)), False))
    assert sys.getrefcount(result) == sys.getrefcount(plain)
    assert sys.getrefcount(result[1]) == sys.getrefcount(plain[1])


def test_other_threads_run_during_a_call():
    flags = np.array([0, 0, 3, 0])

    def answer():
        while not flags[0]:
            pass
        flags[1] = 1

    (thread := threading.Thread(target=answer)).start()
    assert wait_for_flag(flags, 10**10)
    thread.join()


def test_an_annotation_must_state_the_type():
    with pytest.raises(TypeError, match="count: values: found the annotation"):
        signature.kind_of(Array, "count: values")


def test_llvm_loads_the_same_code():
    (code,) = supply.code_of([Key.of(DEFINITIONS[row_sums.__wrapped__], targets.current_target())])
    entry = ctypes.PYFUNCTYPE(*[ctypes.py_object] * 4)(loader.load_with_llvm(code))
    arguments = Weighted(TABLE, 0.5), 0, True, np.zeros(2)
    assert entry(np.ndarray, None, arguments) == row_sums(*arguments)


def test_every_kernel_is_found_and_loads():
    names = {found.name for found in bundle.all_kernels()}
    assert {"detval.runtime.sorting._counting_sort", "detval.geometry.runs.measure"} <= names
    keys = [Key.of(found, targets.current_target()) for found in bundle.all_kernels()]
    assert all(map(loader.load, supply.code_of(keys)))


def digests():
    results = [detval.evaluate(*coco_scene(0, kind), iou_type=kind) for kind in ("bbox", "segm", "keypoints")]
    return "".join(result.precision.tobytes().hex() for result in results)


def test_the_baseline_gives_the_same_bits_and_no_run_imports_numba():
    script = f"""
import sys
from {__name__} import digests, targets
print(digests(), targets.current_target() == targets.BASELINE, sorted({{"numba"}} & set(sys.modules)))
"""
    assert python("-c", script, DETVAL_KERNELS="baseline").stdout.split() == [digests(), "True", "[]"]


@pytest.mark.parametrize(
    ("found", "is_modern"), [(["X86_V3"], True), (["AVX", "F16C", "FMA3", "AVX2"], True), (["AVX"], False), ([], False)]
)
def test_the_instruction_set_follows_the_processor(monkeypatch, found, is_modern):
    monkeypatch.delenv(targets.MODE_VARIABLE, raising=False)
    monkeypatch.setattr(np, "show_config", lambda mode: {"SIMD Extensions": {"baseline": ["SSE2"], "found": found}})
    assert targets.current_target.__wrapped__() == (targets.MODERN if is_modern else targets.BASELINE)
