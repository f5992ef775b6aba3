"""detval predict, on real torchvision models. Run with `pytest -m torch`."""

import csv
import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle

import detval
from detval.conversion import convert
from detval.errors import MissingExtraError
from detval.prediction import predict
from detval.runtime.progress import listening
from tests.builders.scenes import reference_eval
from tests.conftest import ROOT, SAMPLE

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")

from tests.builders.detectors import CLASSES, SIDE, Framer, assert_same_detections, own_output, small_rcnn  # noqa: E402

pytestmark = [pytest.mark.torch, pytest.mark.usefixtures("offline")]


def test_a_trained_model_is_run_scored_and_ranked(lab, run, tmp_path):
    truth, checkpoints = lab / "truth.json", (lab / "epoch_0.pth", lab / "epoch_1.pth")
    options = [
        "--architecture",
        "tests.builders.detectors:small_rcnn",
        "--labels",
        "from-1",
        "--images",
        lab / "images",
    ]
    done = run("predict", truth, *checkpoints, "--output", tmp_path, *options)
    assert done.exit_code == 0
    assert "seconds per image" in done.stdout
    before, after = tmp_path / "epoch_0.json", tmp_path / "epoch_1.json"
    metrics = json.loads(run("eval", truth, after, "--json", "-").stdout)["metrics"]
    print(f"AP {metrics['AP']:.3f}, AP50 {metrics['AP50']:.3f}")
    assert metrics["AP"] > 0.3
    assert metrics["AP50"] > 0.7
    assert reference_eval(json.loads(truth.read_text()), json.loads(after.read_text())).stats[0] == metrics["AP"]
    assert detval.compare(truth, [before, after]).groups == [["epoch_1"], ["epoch_0"]]
    timing = list(csv.DictReader((tmp_path / "epoch_1.timing.csv").read_text().splitlines()))
    assert [int(row["image_id"]) for row in timing] == list(range(1, 13))
    assert all(float(row["seconds"]) > 0 for row in timing)
    assert sum(int(row["detections"]) for row in timing) == len(json.loads(after.read_text()))


@pytest.mark.parametrize("kind", ["faster", "mask", "keypoint"])
def test_results_are_the_models_own(lab, results_of, weights, kind):
    model = small_rcnn(3, kind, num_keypoints=5)
    model.load_state_dict(weights, strict=False)
    if kind == "mask":  # So that the untrained masks are not empty.
        torch.nn.init.constant_(model.roi_heads.mask_predictor.mask_fcn_logits.bias, 1)
    records = results_of(model.state_dict(), model_options={"kind": kind}, image_set=[1])
    expected = own_output(model, lab)
    assert_same_detections(records, expected)
    if kind == "mask":
        masks = np.stack([rle.decode(record["segmentation"]) for record in records])
        assert masks.any()
        assert np.array_equal(masks, expected["masks"][:, 0] > 0.5)
    if kind == "keypoint":
        assert [record["keypoints"] for record in records] == expected["keypoints"].flatten(1).tolist()


@pytest.mark.parametrize("architecture", ["ssdlite320_mobilenet_v3_large", "retinanet_resnet50_fpn"])
def test_one_stage_weights_give_their_number_of_classes(results_of, architecture):
    model = torchvision.models.get_model(architecture, weights=None, weights_backbone=None, num_classes=3)
    settings = {"score_thresh": 0.0, "detections_per_img": 40} | ({} if "ssd" in architecture else {"min_size": SIDE})
    records = results_of(model.state_dict(), architecture=architecture, model_options=settings, image_set=[1])
    assert 0 < len(records) <= 40
    assert {record["category_id"] for record in records} <= set(CLASSES)


@pytest.mark.parametrize(("to", "protocol"), [("voc", "coco"), ("yolo", "ultralytics")])
def test_other_ground_truth_formats_take_the_results(lab, results_of, weights, tmp_path, to, protocol):
    convert(lab / "truth.json", tmp_path / to, to)
    shutil.copytree(lab / "images", tmp_path / to / ("JPEGImages" if to == "voc" else "images"))
    result = detval.evaluate(tmp_path / to, results_of(weights, tmp_path / to, images=None), protocol)
    expected = detval.evaluate(lab / "truth.json", results_of(weights), protocol)
    assert result.metrics == pytest.approx(expected.metrics, nan_ok=True)


def test_labels_mean_what_they_are_said_to(results_of, weights, tmp_path):
    plain = results_of(weights)
    (tmp_path / "names.txt").write_text("__background__\nsquare\ndisc\n")
    swapped = results_of(weights, labels=tmp_path / "names.txt")
    assert swapped == [record | {"category_id": 10 - record["category_id"]} for record in plain]
    discs = results_of(weights, labels={1: "disc", 2: "star"}, drop_unknown_classes=True)
    assert discs == [record for record in plain if record["category_id"] == 3]
    assert 0 < len(discs) < len(plain)


def test_dropped_detections_and_progress_are_reported(lab, tmp_path):
    stages, options = [], {"architecture": small_rcnn, "labels": ["background", "disc", "N/A"], "threads": 2}
    with listening(lambda *stage: stages.append(stage)):
        done = predict(lab / "truth.json", lab / "epoch_1.pth", tmp_path, images=lab / "images", **options)
    assert done.warnings[0] == "No label stands for 1 class: 'square'."
    assert re.fullmatch(r"epoch_1: dropped \d+ detections whose labels are no class: 2\.", done.warnings[1])
    assert ("epoch_1", 12, 12) in stages
    assert torch.get_num_threads() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "from-0"}, "label 0 is this model's background"),
        ({"labels": ["disc", "square"]}, "label 0 is this model's background"),
        ({"labels": "id"}, "labels 0 to 2, but labels describes 3 to 7"),
        ({"labels": {1: "disc"}}, "labels 0 to 2, but labels describes 1 to 1"),
        ({"labels": {1: "disc", 2: "star"}}, "found 'star', expected classes of the ground truth"),
        ({"labels": "coco", "drop_unknown_classes": True}, "none of the ground truth's classes"),
        ({"labels": "guess"}, "expected id, from-1, from-0, coco or a file"),
        ({"architecture": "faster_rcnn"}, "expected one of fasterrcnn_"),
        ({"architecture": "absent.py:build"}, "cannot be loaded"),
        ({"architecture": lambda: small_rcnn(5)}, "does not fit .* of another shape: size mismatch"),
        ({"architecture": lambda: None}, "expected a torch.nn.Module"),
        ({"architecture": "ssd300_vgg16", "model_options": {"weights": "DEFAULT"}}, "would download"),
        ({"architecture": "fasterrcnn_resnet50_fpn", "model_options": {"minsize": 1}}, "'minsize'.* does not take"),
        ({"model_options": {"kind": "mask"}}, r"4 missing keys \('roi_heads.mask_predictor"),
        ({"device": "cuda:99"}, "device: found 'cuda:99'"),
        ({"norm_eps": -1}, "norm_eps: found -1"),
        ({"images": SAMPLE / "voc"}, "no file for 12 images: 'shape_0.png'"),
    ],
)
def test_bad_options_are_refused(results_of, weights, tmp_path, options, message):
    with pytest.raises(detval.InputError, match=message):
        results_of(weights, **options)
    assert not (tmp_path / "out").exists()


def test_an_id_that_the_data_set_lacks_is_refused(results_of):
    with pytest.raises(detval.InputError, match=r"shape_0.png: found the label \d, expected 3, 7"):
        results_of(small_rcnn(8).state_dict(), labels="id")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "not a readable image"),
        (lambda path: Image.new("RGB", (32, 64)).save(path), "found 32 x 64 pixels, expected 64 x 64"),
        (lambda path: Image.new("I;16", (64, 64)).save(path), "not a readable image: its mode is I"),
    ],
)
def test_one_bad_image_leaves_earlier_results_alone(lab, results_of, weights, tmp_path, spoil, message):
    results_of(weights)
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    spoil(shutil.copytree(lab / "images", tmp_path / "images") / "shape_7.png")
    with pytest.raises(detval.InputError, match=f"shape_7.png: {message}"):
        results_of(weights, images=tmp_path / "images")
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


@pytest.mark.parametrize(("score", "message"), [(np.nan, "scores: found NaN"), ("high", "the model failed")])
def test_a_failing_model_names_the_image(results_of, tmp_path, score, message):
    with pytest.raises(detval.InputError, match=f"shape_0.png: {message}"):
        results_of(Framer().state_dict(), architecture=Framer, labels="from-1", model_options={"score": score})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("exif", "box"), [("ignore", [0, 0, 8, 16]), ("apply", [24, 16, 8, 16])])
def test_the_model_sees_a_turned_picture_as_the_option_says(results_of, tmp_path, exif, box):
    picture, tags = Image.new("L", (32, 32)), Image.Exif()
    picture.paste(255, (0, 0, 8, 16))
    tags[0x0112] = 3
    picture.save(tmp_path / "a.jpg", exif=tags)
    truth = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "all"}], "annotations": []}
    (record,) = results_of(Framer().state_dict(), truth, architecture=Framer, images=tmp_path, labels="id", exif=exif)
    assert record["bbox"] == box


def test_outputs_replace_neither_inputs_nor_each_other(lab, tmp_path):
    options = {"architecture": small_rcnn, "labels": "from-1", "images": lab / "images"}
    with pytest.raises(detval.InputError, match="is an input"):
        predict(lab / "truth.json", shutil.copy(lab / "epoch_0.pth", tmp_path / "truth.pth"), lab, **options)
    twins = [tmp_path / "truth.pth", shutil.copy(lab / "epoch_0.pth", tmp_path / "truth.pt")]
    assert len(set(predict(lab / "truth.json", twins, tmp_path, **options).results.values())) == 2


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torchvision", None)
    with pytest.raises(MissingExtraError, match="torchvision, from detval's 'torch' extra"):
        predict(SAMPLE / "voc", "model.pth", tmp_path, architecture="ssd300_vgg16", labels="id")


def test_the_documented_commands_run(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A few of the sample's images, which hold every class, are enough for full-size models.
    sample = shutil.copytree(SAMPLE, tmp_path / "datasets/sample")
    convert(SAMPLE / "coco/instances.json", sample / "coco/instances.json", "coco", image_set=[1, 2])
    truth = detval.load_ground_truth(SAMPLE / "voc")
    covering = truth.image[np.unique(truth.label, return_index=True)[1]]
    (sample / "voc/ImageSets/Main/test.txt").write_text("\n".join(truth.images.take(covering).ids))
    script = runpy.run_path(str(ROOT / "datasets/train_on_sample.py"))
    monkeypatch.setitem(script["main"].__globals__, "SAMPLE", sample)
    monkeypatch.setattr(sys, "argv", ["train_on_sample.py", "runs/shapes", "--min-size", "48"])
    script["main"]()

    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/checkpoints.md").read_text(), re.DOTALL)
    for entry in re.split(r"(?m)^\$ ", "".join(blocks).replace("\\\n", ""))[1:]:
        line, _, content = entry.partition("\n")
        program, *arguments = shlex.split(line)
        if program == "cat":
            Path(*arguments).write_text(content)
        else:
            done = run(*arguments)
            assert done.exit_code == 0, done.stderr
    assert {"model_0.json", "model_5_ema.json", "report.html"} <= {path.name for path in Path("results").iterdir()}
