"""detval predict, on real torchvision models. Run with `pytest -m torch`."""

import argparse
import csv
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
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
detection, ops, nn = torchvision.models.detection, torchvision.ops, torch.nn

pytestmark = pytest.mark.torch

SIDE = 64
CLASSES = {3: "disc", 7: "square"}  # The model's labels are 1 and 2.


def small_rcnn(num_classes, kind="faster", norm=nn.BatchNorm2d, num_keypoints=3):
    """torchvision's R-CNNs on a backbone of three layers."""
    backbone = nn.Sequential(
        *(ops.Conv2dNormActivation(a, b, stride=2, norm_layer=norm) for a, b in ((3, 16), (16, 32), (32, 32)))
    )
    backbone.out_channels = 32
    options = {
        "min_size": SIDE,
        "rpn_anchor_generator": detection.anchor_utils.AnchorGenerator(((16, 26),), ((1.0,),)),
        "rpn_post_nms_top_n_train": 32,
        "rpn_post_nms_top_n_test": 16,
        "box_batch_size_per_image": 24,
        "box_roi_pool": ops.MultiScaleRoIAlign(["0"], 4, 1),
        "box_head": detection.faster_rcnn.TwoMLPHead(32 * 4 * 4, 64),
        "box_predictor": detection.faster_rcnn.FastRCNNPredictor(64, num_classes),
    }
    pool = ops.MultiScaleRoIAlign(["0"], 4, 1)
    if kind == "mask":
        predictor = detection.mask_rcnn.MaskRCNNPredictor(32, 8, num_classes)
        return detection.MaskRCNN(
            backbone, mask_roi_pool=pool, mask_head=nn.ReLU(), mask_predictor=predictor, **options
        )
    if kind == "keypoint":
        options["keypoint_predictor"] = detection.keypoint_rcnn.KeypointRCNNPredictor(32, num_keypoints)
        return detection.KeypointRCNN(backbone, keypoint_roi_pool=pool, keypoint_head=nn.ReLU(), **options)
    return detection.FasterRCNN(backbone, **options)


def drawing(rng):
    """A reddish disc or bluish square in each half of a noisy image, with their corners and labels."""
    image = Image.fromarray(rng.integers(0, 60, (SIDE, SIDE, 3), dtype=np.uint8))
    pen, boxes, labels = ImageDraw.Draw(image), [], rng.integers(1, 3, 2).tolist()
    for half, label in enumerate(labels):
        size = int(rng.integers(14, 28))
        x, y = half * 32 + int(rng.integers(32 - size)), int(rng.integers(SIDE - size))
        colour = rng.integers(60, 140, 3) + ([115, 0, 0] if label == 1 else [0, 0, 115])
        (pen.ellipse if label == 1 else pen.rectangle)([x, y, x + size - 1, y + size - 1], tuple(colour.tolist()))
        boxes.append([x, y, x + size, y + size])
    return image, boxes, labels


def as_tensor(image):
    return torchvision.transforms.functional.to_tensor(image)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("torch.hub.download_url_to_file", lambda url, *_, **__: pytest.fail(f"downloaded {url}"))
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A folder with held-out images, their truth.json, and checkpoints from before and after training."""
    folder, rng = tmp_path_factory.mktemp("lab"), np.random.default_rng(0)
    (folder / "images").mkdir()
    truth = {"images": [], "annotations": [], "categories": [{"id": k, "name": name} for k, name in CLASSES.items()]}
    for number in range(12):
        image, boxes, labels = drawing(rng)
        image.save(folder / f"images/shape_{number}.png")
        truth["images"].append({"id": number + 1, "file_name": f"shape_{number}.png", "width": SIDE, "height": SIDE})
        for (x1, y1, x2, y2), label in zip(boxes, labels, strict=True):
            record = {"id": len(truth["annotations"]) + 1, "image_id": number + 1, "iscrowd": 0}
            record |= {"category_id": list(CLASSES)[label - 1], "bbox": [x1, y1, x2 - x1, y2 - y1]}
            truth["annotations"].append(record | {"area": (x2 - x1) * (y2 - y1)})
    (folder / "truth.json").write_text(json.dumps(truth))

    torch.manual_seed(0)
    model, steps = small_rcnn(3), 200
    torch.save(model.state_dict(), folder / "epoch_0.pth")
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for _ in range(steps):
        batch = [drawing(rng) for _ in range(4)]
        targets = [{"boxes": torch.tensor(b).float(), "labels": torch.tensor(labels)} for _, b, labels in batch]
        optimiser.zero_grad()
        sum(model([as_tensor(image) for image, _, _ in batch], targets).values()).backward()
        optimiser.step()
        schedule.step()
    # As torchvision's reference script saves it.
    arguments = argparse.Namespace(lr=5e-3, output_dir=folder)
    state = {"model": model.state_dict(), "optimizer": optimiser.state_dict(), "args": arguments, "epoch": 1}
    torch.save(state, folder / "epoch_1.pth")
    return folder


@pytest.fixture
def weights(lab):
    return torch.load(lab / "epoch_1.pth", weights_only=False)["model"]


@pytest.fixture
def results_of(lab, tmp_path):
    """Save a checkpoint, run it on the lab's images, and return its records."""

    def results(checkpoint, truth=lab / "truth.json", file="model.pth", **options):
        torch.save(checkpoint, tmp_path / file)
        options = {"architecture": small_rcnn, "labels": "from-1", "images": lab / "images", "device": "cpu", **options}
        (path,) = predict(truth, tmp_path / file, tmp_path / "out", **options).results.values()
        return json.loads(path.read_text())

    return results


def own_output(model, lab):
    with torch.no_grad():
        return model.eval()([as_tensor(Image.open(lab / "images/shape_0.png"))])[0]


def test_a_trained_model_is_run_scored_and_ranked(lab, run, tmp_path):
    truth, checkpoints = lab / "truth.json", (lab / "epoch_0.pth", lab / "epoch_1.pth")
    options = ["--architecture", f"{__name__}:small_rcnn", "--labels", "from-1", "--images", lab / "images"]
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
        nn.init.constant_(model.roi_heads.mask_predictor.mask_fcn_logits.bias, 1)
    records = results_of(model.state_dict(), model_options={"kind": kind}, image_set=[1])
    expected = own_output(model, lab)
    assert len(records) > 0
    assert [[x, y, x + w, y + h] for x, y, w, h in (r["bbox"] for r in records)] == expected["boxes"].tolist()
    assert [record["score"] for record in records] == expected["scores"].tolist()
    assert [record["category_id"] for record in records] == [list(CLASSES)[i - 1] for i in expected["labels"]]
    if kind == "mask":
        masks = np.stack([rle.decode(record["segmentation"]) for record in records])
        assert masks.any()
        assert np.array_equal(masks, expected["masks"][:, 0] > 0.5)
    if kind == "keypoint":
        assert [record["keypoints"] for record in records] == expected["keypoints"].flatten(1).tolist()


@pytest.mark.parametrize(
    ("wrapper", "prefix"), [(None, "module."), ("state_dict", "model."), ("model_state_dict", "_orig_mod.module.")]
)
def test_wrappers_and_prefixes_change_nothing(results_of, weights, wrapper, prefix):
    renamed = {prefix + key: value for key, value in weights.items()}
    assert results_of({wrapper: renamed, "epoch": 3} if wrapper else renamed) == results_of(weights)


@pytest.mark.parametrize(
    ("eps", "options"),
    [(1e-5, {}), (0.0, {"norm_eps": 0}), (0.0, {"file": "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"})],
)
def test_frozen_normalisation_is_restored(lab, results_of, weights, eps, options):
    frozen = small_rcnn(3, norm=lambda channels: ops.FrozenBatchNorm2d(channels, eps))
    frozen.load_state_dict(weights)
    scores = [record["score"] for record in results_of(frozen.state_dict(), image_set=[1], **options)]
    assert scores == own_output(frozen, lab)["scores"].tolist()


def test_a_frozen_model_takes_weights_that_counted_batches(results_of, weights):
    frozen = results_of(weights, model_options={"norm": ops.FrozenBatchNorm2d})
    assert frozen[0]["score"] == pytest.approx(results_of(weights)[0]["score"], abs=1e-4)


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
        ({"labels": "id"}, "labels 0 to 2, but --labels describes 3 to 7"),
        ({"labels": {1: "disc"}}, "labels 0 to 2, but --labels describes 1 to 1"),
        ({"labels": {1: "disc", 2: "star"}}, "found 'star', expected classes of the ground truth"),
        ({"labels": "coco", "drop_unknown_classes": True}, "none of the ground truth's classes"),
        ({"labels": "guess"}, "expected id, from-1, from-0, coco or a file"),
        ({"architecture": "faster_rcnn"}, "expected one of fasterrcnn_"),
        ({"architecture": "absent.py:build"}, "cannot be loaded"),
        ({"architecture": lambda: small_rcnn(5)}, "does not fit .* size mismatch"),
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


def test_bad_checkpoints_are_refused(results_of, weights, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    scores = "roi_heads.box_predictor.cls_score.bias"
    for checkpoint, message in [
        ({"model": weights, "extra": Trap()}, "found a pickled"),
        (small_rcnn(3), "found a pickled 'torchvision"),
        ({"ema": weights}, "found the keys 'ema'"),
        (weights | {"extra.weight": torch.zeros(1)}, r"1 unexpected key \('extra.weight'\)"),
        ({key: value for key, value in weights.items() if key != scores}, "1 missing key"),
    ]:
        with pytest.raises(detval.InputError, match=message):
            results_of(checkpoint)
    assert not (tmp_path / "ran").exists()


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


class Framer(nn.Linear):
    """A custom model whose one box is the whole image."""

    def __init__(self, score=1.0):
        super().__init__(1, 1)
        self.score = score

    def forward(self, images):
        boxes = torch.tensor([[0, 0, images[0].shape[2], images[0].shape[1]]], dtype=torch.bfloat16)
        return [{"boxes": boxes, "scores": torch.tensor([self.score]), "labels": torch.tensor([1])}]


@pytest.mark.parametrize(("score", "message"), [(np.nan, "scores: found NaN"), ("high", "the model failed")])
def test_a_failing_model_names_the_image(results_of, tmp_path, score, message):
    with pytest.raises(detval.InputError, match=f"shape_0.png: {message}"):
        results_of(Framer().state_dict(), architecture=Framer, model_options={"score": score})
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("size", [(20, 40), (40, 20)])
def test_exif_is_applied_unless_the_stated_size_contradicts_it(results_of, tmp_path, size):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (40, 20)).save(tmp_path / "a.jpg", exif=exif)
    images = [{"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}]
    truth = {"images": images, "categories": [{"id": 1, "name": "all"}], "annotations": []}
    (record,) = results_of(Framer().state_dict(), truth, architecture=Framer, images=tmp_path)
    assert record["bbox"] == [0, 0, *size]


def test_outputs_replace_neither_inputs_nor_each_other(lab, tmp_path):
    options = {"architecture": small_rcnn, "labels": "from-1", "images": lab / "images"}
    with pytest.raises(detval.InputError, match="is an input"):
        predict(lab / "truth.json", shutil.copy(lab / "epoch_0.pth", tmp_path / "truth.pth"), lab, **options)
    twins = [tmp_path / "truth.pth", shutil.copy(lab / "epoch_0.pth", tmp_path / "truth.pt")]
    with pytest.raises(detval.InputError, match="would both write"):
        predict(lab / "truth.json", twins, tmp_path, **options)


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
    Path("runs").mkdir()
    for name in ("model_1", "model_2"):
        model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(num_classes=7, weights_backbone=None)
        torch.save(model.state_dict(), f"runs/{name}.pth")
    backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    torch.save(detection.FasterRCNN(backbone, 7).state_dict(), "runs/resnet18.pth")

    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/checkpoints.md").read_text(), re.DOTALL)
    for entry in re.split(r"(?m)^\$ ", "".join(blocks).replace("\\\n", ""))[1:]:
        line, _, content = entry.partition("\n")
        program, *arguments = shlex.split(line)
        if program == "cat":
            Path(*arguments).write_text(content)
        else:
            done = run(*arguments)
            assert done.exit_code == 0, done.stderr
    assert sorted(path.stem for path in Path("results").glob("*.json")) == ["model_1", "model_2", "resnet18"]
