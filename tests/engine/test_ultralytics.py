"""The `ultralytics` protocol and the YOLO readers against Ultralytics' own validator, on random data sets."""

import importlib.util
import json
import subprocess
import sys

import pytest

import detval
from tests.conftest import ROOT

pytestmark = pytest.mark.torch

SIZES = [(640, 480), (427, 640), (640, 640), (640, 333)]
RUNS = {
    "boxes": ("detect", SIZES, 640, {}),
    "masks": ("segment", SIZES, 640, {}),
    "masks of large images": ("segment", [(1280, 720), (960, 1440)], 640, {}),
    "masks of small images": ("segment", [(320, 240), (500, 375)], 640, {}),
    "masks at another size": ("segment", [(320, 240), (211, 320)], 320, {}),
    "oriented boxes": ("obb", SIZES, 640, {}),
    "people": ("pose", SIZES, 640, {"kpt_shape": [17, 3]}),
    "poses without visibility": ("pose", SIZES, 640, {"kpt_shape": [17, 2]}),
    "poses with sigmas": ("pose", SIZES, 640, {"kpt_shape": [5, 3], "kpt_oks_sigmas": [0.03, 0.05, 0.1, 0.02, 0.04]}),
    "other poses": ("pose", SIZES, 640, {"kpt_shape": [12, 3]}),
}
SCORED = {"detect": {None: "B"}, "obb": {None: "B"}, "segment": {"segm": "M"}, "pose": {"bbox": "B", "keypoints": "P"}}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    if importlib.util.find_spec("ultralytics") is None:
        pytest.skip("Ultralytics is not installed")
    root = tmp_path_factory.mktemp("ultralytics")
    runs = [dict(zip(("task", "sizes", "imgsz", "settings"), run, strict=True)) for run in RUNS.values()]
    subprocess.run([sys.executable, ROOT / "tests/builders/ultralytics_run.py", root, json.dumps(runs)], check=True)
    return {name: root / str(seed) for seed, name in enumerate(RUNS)}


def printed(folder, letter):
    metrics = json.loads((folder / "metrics.json").read_text())
    return {name: metrics[f"metrics/{name}({letter})"] for name in ("mAP50", "mAP50-95", "precision", "recall")}


@pytest.mark.parametrize("saved", ["predictions.json", "labels"])
@pytest.mark.parametrize("name", RUNS)
def test_the_validators_numbers(folders, name, saved):
    folder, (task, _, imgsz, _) = folders[name], RUNS[name]
    options = {} if imgsz == 640 else {"input_size": imgsz}
    # Saving shrinks the masks of small images, which loses some of their outline.
    tolerance = 0.01 if name == "masks of small images" else 1e-7
    for iou_type, letter in SCORED[task].items():
        result = detval.evaluate(folder / "data.yaml", folder / "run" / saved, "ultralytics", iou_type, **options)
        assert 0.1 < result.metrics["mAP50-95"] < result.metrics["mAP50"] < 0.9
        assert result.metrics == pytest.approx(printed(folder, letter), abs=tolerance)


def test_boxes_beside_masks(folders):
    folder = folders["masks"]
    result = detval.evaluate(folder / "data.yaml", folder / "run" / "predictions.json", "ultralytics")
    assert result.metrics == pytest.approx(printed(folder, "B"), abs=1e-7)
    assert [warning.split(",")[0] for warning in result.warnings if warning.startswith("Left out")] == [
        "Left out the labels of 1 missing image",
        "Left out 1 repeated label row",
        "Left out 2 images that Ultralytics skips as corrupt",
    ]
