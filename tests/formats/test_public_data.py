"""Real exports and detector output, against their references' answers."""

import json
import shutil

import numpy as np
import pytest

import detval
from tests.builders.files import picture, rows, write, zipped

MULTIFORMAT = ["coco_format_v1", "coco_format_v2"] + [
    f"{name}_format" for name in ("cvat", "imagenet", "labelme", "openimages", "pascalvoc", "yolo")
]
LAYOUTS = {"abs_xywh": "xywh", "abs_xyx2y2": "xyxy", "rel_xywh": "cxcywh", "coco_format": None}


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text(encoding="utf-8"))


def assert_classes(result, reference, tolerance=1e-12):
    wanted = {name: ap for name, ap in reference["per_class"].items() if ap is not None and ap >= 0}
    assert wanted
    assert {name: result.per_class[name]["AP"] for name in wanted} == pytest.approx(wanted, abs=tolerance)


@pytest.mark.parametrize(
    ("name", "run", "options"),
    [
        ("coco_keypoints_4img", 0, {}),
        ("coco_val2014_100", 0, {}),
        ("coco_val2014_100", 1, {}),
        ("openimages_derived", 0, {"image_labels": "image_labels.csv"}),
        ("padilla_7img", 0, {"box_format": "xywh", "iou": 0.3}),
        ("padilla_7img", 1, {"box_format": "xywh", "iou": 0.3}),
        ("voc2012_100_multiformat", 0, {"names": "voc.names"}),
        ("voc2012_100_multiformat", 1, {"names": "voc.names"}),
        ("voc2012_100_multiformat", 6, {"names": "voc.names"}),
        ("voc2012_100_multiformat", 7, {"names": "voc.names"}),
    ],
)
def test_each_class(shared, monkeypatch, name, run, options):
    monkeypatch.chdir(shared / "real" / name)
    expected = expected_in(shared / "real" / name)
    reference = expected["runs"][run]
    truth = "gts/cvat_format" if run == 7 else expected["gt"]  # That run counts difficult objects.
    detections = reference.get("dt", expected["dt"])
    assert_classes(
        detval.evaluate(truth, detections, reference["protocol"], reference["iou_type"], **options), reference
    )


def test_voc2007_as_a_tree_without_an_image_set_and_zipped(shared, tmp_path):
    folder = shared / "real" / "voc07_test_yolov2"
    runs = expected_in(folder)["runs"]
    assert_classes(detval.evaluate(folder / "VOC2007", folder / "results"), runs[1])
    files = {f"VOCdevkit/{path.relative_to(folder)}": path.read_bytes() for path in folder.glob("*/**/*.*")}
    archive = zipped(tmp_path / "voc.zip", files)
    assert_classes(detval.evaluate(archive, archive / "VOCdevkit" / "results", "voc07"), runs[0])


@pytest.mark.parametrize("name", MULTIFORMAT)
def test_every_pair_of_formats_agrees(shared, monkeypatch, name):
    monkeypatch.chdir(folder := shared / "real" / "voc2012_100_multiformat")
    runs = expected_in(folder)["runs"]
    truth = detval.load_ground_truth(f"gts/{name}", image_sizes="gts/coco_format_v1/instances_default.json")
    # Rounded fractions move a few overlaps of exactly 0.75 or so across that threshold.
    tolerance = 1e-3 if name in ("yolo_format", "openimages_format") else 1e-12
    for layout, box_format in LAYOUTS.items():
        detections = detval.load_detections(f"dets/{layout}", truth, names="voc.names", box_format=box_format)
        result = detval.evaluate(truth, detections, "coco")
        assert result.metrics["AP"] == pytest.approx(runs[6]["metrics"]["AP"], abs=tolerance)
        assert all("'difficult'" in warning for warning in result.warnings)
        assert_classes(detval.evaluate(truth, detections, "voc12"), runs[1 if name == "pascalvoc_format" else 5])


@pytest.mark.parametrize("name", MULTIFORMAT)
def test_other_numbering_is_never_joined_in_silence(shared, name):
    folder = shared / "real" / "voc2012_100_multiformat"
    try:
        said = detval.evaluate(folder / "gts" / name, folder / "dets" / "rel_xywh", "coco").warnings[0]
    except detval.InputError as error:
        said = str(error)
    assert "names=" in said


@pytest.mark.parametrize("source", [".", "data.yaml", "valid", "valid/labels"])
@pytest.mark.parametrize("has_pictures", [False, True])
def test_roboflow_export_with_ultralytics_predictions(shared, tmp_path, source, has_pictures):
    folder = shared / "real" / "yolo_roboflow_ultralytics"
    expected, options = expected_in(folder), {"image_sizes": folder / "image_sizes.json"}
    if has_pictures:
        sizes = json.loads(options.pop("image_sizes").read_text())
        write(tmp_path, {f"valid/images/{stem}.jpg": picture(**size) for stem, size in sizes.items()})
        shutil.copytree(folder / "valid" / "labels", tmp_path / "valid" / "labels", copy_function=shutil.copyfile)
        shutil.copyfile(folder / "data.yaml", tmp_path / "data.yaml")
    truth = detval.load_ground_truth((tmp_path if has_pictures else folder) / source, **options)
    result = detval.evaluate(truth, folder / "predictions.json", "coco")
    assert_classes(result, expected["runs"][0])
    assert result.warnings == []
    # The reference's unstable sort of tied scores moves its mAP by up to 3e-5.
    result = detval.evaluate(truth, folder / "predictions.json", "ultralytics")
    assert result.metrics == pytest.approx(expected["other_runs"][1]["metrics"], abs=3e-5)


def test_labelling_tools_exports(shared):
    folder = shared / "real" / "format_samples"
    for name, counts in expected_in(folder)["counts"].items():
        truth = detval.load_ground_truth(folder / name)
        assert {"images": len(truth.images), "objects": len(truth)} == counts
        assert truth.warnings == ()
    assert rows(truth)[0][1:] == ("face", (648, 383, 1227, 1078))
    tasks = json.loads((folder / "labelstudio_json" / "data.json").read_text())
    region = tasks[0]["annotations"][0]["result"][0]
    truth = detval.load_ground_truth(folder / "labelstudio_json" / "data.json")
    assert truth.shapes.boxes[0, 0] == pytest.approx(region["value"]["x"] * region["original_width"] / 100)
    turned = detval.load_ground_truth(folder / "labelstudio_json" / "data_obb.json")
    assert np.isfinite(turned.shapes.quads[0]).all()
