"""Compiling, caching, processes, threads and output files."""

import copy
import gc
import importlib
import json
import multiprocessing
import pkgutil
import runpy
import shutil
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile
from numba.core.dispatcher import Dispatcher

import detval
from detval.cli import cli
from detval.options import PROTOCOLS
from detval.runtime import jit, memory
from detval.runtime.output import replacing, write_text
from detval.runtime.threads import run_tasks, weighted_spans
from tests.builders.processes import ROOT, python
from tests.builders.scenes import coco_scene

compiled_only = pytest.mark.skipif(not jit.ENABLED, reason="nothing is compiled")

ONE_KERNEL = """
import numpy as np
from detval.geometry import overlap
print(overlap.__file__)
print(overlap.overlap_ratios(np.ones(1), np.full(1, 2.0), np.full(1, 3.0), np.zeros(1, bool))[0])
"""


@compiled_only
def test_only_the_first_run_says_that_it_is_compiling(tmp_path):
    first, second = (python("-c", ONE_KERNEL, NUMBA_CACHE_DIR=tmp_path) for _ in range(2))
    assert first.stderr.count("compiling") == 1
    assert second.stderr == ""
    assert first.stdout.split()[-1] == second.stdout.split()[-1] == "0.25"


@compiled_only
def test_an_install_with_no_writable_cache(tmp_path):
    """Files stand where the cache folders would go, which stops even root."""
    shutil.copytree(ROOT / "detval", tmp_path / "detval", ignore=shutil.ignore_patterns("__pycache__"))
    for package in (tmp_path / "detval").rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    done = python("-c", ONE_KERNEL, cwd=tmp_path, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR=None)
    assert done.stdout.splitlines() == [str(tmp_path / "detval" / "geometry" / "overlap.py"), "0.25"]
    assert "NUMBA_CACHE_DIR" in done.stderr


@compiled_only
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setattr(jit.numba.config, "CACHE_DIR", str(tmp_path))

    def doubled(number):
        return 2 * number

    assert jit.kernel(doubled)(2) == 4
    for suffix in ("nbc", "nbi"):
        (path,) = tmp_path.rglob(f"*.{suffix}")
        path.write_bytes(path.read_bytes()[:40])
        assert jit.kernel(doubled)(3) == 6
        assert (again := jit.kernel(doubled))(4) == 8
        assert again.stats.cache_hits


@compiled_only
def test_a_half_saved_entry_does_not_lead_to_older_code(tmp_path, monkeypatch):
    def disk_full(*arguments):
        raise OSError

    def version(factor):
        source.write_text(f"def scaled(number):\n    return {factor} * number\n")
        jit._checksum.cache_clear()
        return jit.kernel(runpy.run_path(str(source), run_name="__main__")["scaled"])

    source = tmp_path / "versions.py"
    monkeypatch.setattr(jit.numba.config, "CACHE_DIR", str(tmp_path))
    assert version(2)(1) == 2
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", disk_full)
        upgraded = version(30)
        assert upgraded(1) == 30
    assert jit.kernel(upgraded.py_func)(1) == 30


def test_import_and_help_do_not_load_numba():
    script = """
import sys, detval
from detval.cli import cli
for arguments in [["--help"], *([name, "--help"] for name in sys.argv[1:])]:
    cli.main(arguments, standalone_mode=False)
print(sorted({"numba", "llvmlite", "shapely", "pycocotools"} & set(sys.modules)))
"""
    output = python("-c", script, *cli.list_commands(None)).stdout
    assert "--iou-type" in output
    assert output.splitlines()[-1] == "[]"


def precision_bytes(iou_type):
    return detval.evaluate(*coco_scene(0, iou_type, images=6), iou_type=iou_type, threads=2).precision.tobytes()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.usefixtures("small_tasks")
def test_a_worker_forked_after_an_evaluation():
    expected = precision_bytes("bbox")
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(precision_bytes, ["bbox"] * 2).get(timeout=300) == [expected] * 2


@pytest.mark.usefixtures("small_tasks")
def test_calls_from_several_threads():
    kinds = ["bbox", "segm", "keypoints"]
    expected = list(map(precision_bytes, kinds))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(precision_bytes, kinds * 3)) == expected * 3
    assert gc.isenabled()


def test_overlapping_pauses_leave_the_collector_on(monkeypatch):
    """Another thread's pause ends just after this one has looked at the collector."""

    def then_resumed():
        gc.enable()
        return False

    monkeypatch.setattr(memory.gc, "isenabled", then_resumed)
    with memory.collector_paused():
        monkeypatch.undo()
    is_on = gc.isenabled()
    gc.enable()
    assert is_on


def as_array(detections):
    return np.array([[d["image_id"], *d["bbox"], d["score"], d["category_id"]] for d in detections])


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("protocol", ["coco", "voc12", "lvis"])
def test_inputs_are_not_changed(protocol, iou_type):
    data = coco_scene(0, iou_type, images=6)
    before = copy.deepcopy(data)
    truth = detval.load_ground_truth(data[0])
    loaded = truth, detval.load_detections(data[1], truth)

    def state():
        shapes = [vars(side.shapes) for side in loaded]
        with np.printoptions(threshold=sys.maxsize, precision=17):
            return repr([shapes, [(s.image, s.label, s.area) for s in loaded], truth.flags, loaded[1].score])

    loaded_before = state()
    first, second = (detval.evaluate(*sources, protocol, iou_type) for sources in (data, loaded))
    np.testing.assert_array_equal(first.precision, second.precision)
    assert data == before
    assert state() == loaded_before


def kernels():
    for package in ("data", "engine", "formats.scanner", "geometry", "runtime"):
        for module in pkgutil.iter_modules(importlib.import_module(f"detval.{package}").__path__):
            members = vars(importlib.import_module(f"detval.{package}.{module.name}")).values()
            yield from (m for m in members if isinstance(m, Dispatcher) and isinstance(m._cache, jit._DiskCache))


@compiled_only
def test_each_kernel_has_one_signature(tmp_path):
    document, detections = coco_scene(0, images=6)
    array = as_array(detections)
    frozen = np.frombuffer(array.tobytes()).reshape(-1, 7)  # It cannot be changed, either.
    forms = [frozen, np.asfortranarray(array), array[::2], array[:1], array[:0], []]
    for form in (*forms, *(array.astype(dtype) for dtype in ("f2", "f4", ">f8", "i4"))):
        detval.evaluate(document, form, threads=np.int32(2))
    for protocol in PROTOCOLS:
        result = detval.evaluate(document, detections, protocol, iou=np.float32([0, 1]), classes=[2, 3])
        assert result.precision.size
        detval.evaluate(document | {"annotations": []}, detections, protocol, class_agnostic=True)
    for shape, iou_type in [("segm", "segm"), ("segm", "bbox"), ("segm", "polygon"), ("keypoints", "keypoints")]:
        data, paths = coco_scene(0, shape, images=3), [tmp_path / "objects.json", tmp_path / "found.json"]
        for path, content in zip(paths, data, strict=True):
            path.write_text(json.dumps(content))
        for sources in (data, paths, (data[0], []), (data[0] | {"annotations": []}, data[1])):
            detval.evaluate(*sources, iou_type=iou_type)
    signatures = {kernel.py_func.__name__: kernel.signatures for kernel in kernels()}
    assert sum(map(bool, signatures.values())) > 20
    assert {name: found for name, found in signatures.items() if len(found) > 1} == {}


def test_tasks_keep_their_order_and_pass_on_errors():
    assert run_tasks(lambda number: -number, range(50), 3, "") == [-number for number in range(50)]
    with pytest.raises(ZeroDivisionError):
        run_tasks(lambda number: 1 / (number - 20), range(50), 3, "")


@pytest.mark.parametrize("sizes", [[0], [100], [0, 0, 30, 0, 0], [1] * 35, [10, 10, 10], [3, 0, 50, 2, 0, 9, 0]])
def test_spans_cover_each_group_once(sizes):
    spans = weighted_spans(np.cumsum([0, *sizes]), 10)
    assert [group for span in spans for group in range(*span)] == list(range(len(sizes)))


def test_a_file_is_replaced_whole(tmp_path):
    (path := tmp_path / "scores.json").write_text("old")
    path.chmod(0o640)
    with replacing(path) as draft:
        draft.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("cause", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, detval.InputError)])
def test_an_interrupted_write_leaves_the_old_file(tmp_path, cause, raised):
    (path := tmp_path / "scores.json").write_text("old")

    def write_half():
        with replacing(path) as draft:
            draft.write_text("ne")
            raise cause

    with pytest.raises(raised):
        write_half()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_is_followed_and_a_folder_is_not_replaced(tmp_path):
    (link := tmp_path / "latest").symlink_to(tmp_path / "runs" / "scores.json")
    write_text(link, "new")
    assert link.is_symlink()
    with pytest.raises(detval.InputError, match="runs: cannot be written"):
        write_text(tmp_path / "runs", "text")
    assert link.read_text() == "new"
