"""Imports, processes, threads and output files."""

import copy
import gc
import json
import multiprocessing
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import detval
from detval.cli import cli
from detval.options import PROTOCOLS
from detval.runtime import memory
from detval.runtime.output import replacing, write_text
from detval.runtime.threads import run_tasks, weighted_spans
from tests.builders.processes import python
from tests.builders.scenes import coco_scene, plain_coco_files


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


def test_scoring_coco_files_imports_only_what_it_needs(tmp_path):
    files = plain_coco_files(tmp_path)
    script = f"import sys, detval; detval.evaluate(*{files}); print(*sys.modules)"
    imported = set(python("-c", script).stdout.split())
    libraries = "PIL click csv decimal html numba pycocotools rich shapely subprocess xml yaml".split()
    own = "analysis.rows formats.coco.writer formats.csv formats.labelme geometry.masks io.lines io.tables".split()
    assert "detval.formats.coco.scanner.kernel" in imported
    assert imported & {*libraries, *(f"detval.{name}" for name in own)} == set()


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


def test_kernels_accept_every_form_of_input(tmp_path):
    document, detections = coco_scene(0, images=6)
    array = as_array(detections)
    frozen = np.frombuffer(array.tobytes()).reshape(-1, 7)  # It cannot be changed, either.
    forms = [frozen, np.asfortranarray(array), array[::2], array[:1], array[:0], []]
    for form in (*forms, *(array.astype(dtype) for dtype in ("f2", "f4", ">f8", "i4"))):
        assert detval.evaluate(document, form, threads=np.int32(2)).precision.size
    for protocol in PROTOCOLS:
        result = detval.evaluate(document, detections, protocol, "bbox", iou=np.float32([0, 1]), classes=[2, 3])
        assert result.precision.size
        detval.evaluate(document | {"annotations": []}, detections, protocol, "bbox", class_agnostic=True)
    for shape, iou_type in [("segm", "segm"), ("segm", "bbox"), ("segm", "polygon"), ("keypoints", "keypoints")]:
        data, paths = coco_scene(0, shape, images=3), [tmp_path / "objects.json", tmp_path / "found.json"]
        for path, content in zip(paths, data, strict=True):
            path.write_text(json.dumps(content))
        for sources in (data, paths, (data[0], []), (data[0] | {"annotations": []}, data[1])):
            assert detval.evaluate(*sources, iou_type=iou_type).precision.size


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
    with pytest.raises(detval.InputError, match="runs: found a folder"):
        write_text(tmp_path / "runs", "text")
    assert link.read_text() == "new"
