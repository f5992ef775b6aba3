"""Which model a checkpoint is, and what its labels mean, worked out from the file."""

import argparse
import hashlib
import json
import re

import pytest

import detval
from detval.stored.runs import Setting

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")

from tests.builders.detectors import SIDE, assert_same_detections, own_output, small_rcnn  # noqa: E402

pytestmark = [pytest.mark.torch, pytest.mark.usefixtures("offline")]

detection, Frozen = torchvision.models.detection, torchvision.ops.FrozenBatchNorm2d
Anchors = detection.anchor_utils.AnchorGenerator
TWO_STAGE = {"min_size": SIDE, "rpn_post_nms_top_n_test": 3, "rpn_score_thresh": 0.0, "box_score_thresh": 0.0}
ONE_STAGE = {"score_thresh": 0.0, "detections_per_img": 40}


def published(name, **settings):
    return torchvision.models.get_model(name, weights=None, weights_backbone=None, num_classes=3, **settings)


def on_resnet(name, norm=Frozen):
    return detection.backbone_utils.resnet_fpn_backbone(backbone_name=name, weights=None, norm_layer=norm)


def run_alone(predicted, model, settings, **options):
    checkpoint = {"model": model.state_dict(), "args": argparse.Namespace(**settings)}
    (run,) = predicted(checkpoint, **{"architecture": None, "image_set": [1], **options}).runs.values()
    return run


def assert_same_scores(run, model, lab):
    """One-stage models also detect label 0, which is no class."""
    output = own_output(model, lab)
    kept = {field: values[output["labels"] > 0] for field, values in output.items()}
    assert_same_detections(json.loads(run.results.read_text()), kept)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("fasterrcnn_resnet50_fpn", TWO_STAGE),
        ("maskrcnn_resnet50_fpn_v2", TWO_STAGE),
        ("retinanet_resnet50_fpn", ONE_STAGE | {"min_size": SIDE}),
        ("fcos_resnet50_fpn", ONE_STAGE | {"min_size": SIDE}),
        ("ssdlite320_mobilenet_v3_large", ONE_STAGE),
    ],
)
def test_torchvisions_models_are_recognised(lab, predicted, name, settings):
    model = published(name, **settings)
    run = run_alone(predicted, model, settings)
    assert run.settings["architecture"] == Setting(name, "tensors")
    assert run.settings["num_classes"] == Setting(3, "tensors")
    assert_same_scores(run, model, lab)


def test_another_backbone_with_its_frozen_layers_keypoints_and_anchors(lab, predicted):
    anchors = Anchors(((8,), (16,), (24,), (32,), (48,)), ((1.0, 2.0),) * 5)
    model = detection.KeypointRCNN(on_resnet("resnet18"), 3, num_keypoints=5, rpn_anchor_generator=anchors, **TWO_STAGE)
    run = run_alone(predicted, model, TWO_STAGE | {"anchor_sizes": [8, 16, 24, 32, 48], "aspect_ratios": (1.0, 2.0)})
    values = [run.settings[name].value for name in ("architecture", "num_keypoints", "frozen_norms")]
    assert values == ["keypointrcnn_resnet18_fpn", 5, 20]
    assert_same_scores(run, model, lab)


def test_ssdlite_from_a_pretrained_backbone(lab, predicted, monkeypatch):
    build = torchvision.models.mobilenet_v3_large
    with monkeypatch.context() as patch:
        patch.setattr(detection.ssdlite, "mobilenet_v3_large", lambda weights, **options: build(**options))
        model = detection.ssdlite320_mobilenet_v3_large(num_classes=3, **ONE_STAGE)
    assert_same_scores(run_alone(predicted, model, ONE_STAGE), model, lab)


def test_the_names_of_older_releases_are_recognised(lab, predicted):
    model = detection.FasterRCNN(on_resnet("resnet18"), 3, **TWO_STAGE)
    old = {key.replace("head.conv.0.0.", "head.conv."): value for key, value in model.state_dict().items()}
    old = {re.sub(r"(_blocks\.\d)\.0", r"\1", key): value for key, value in old.items()}
    assert "rpn.head.conv.weight" in old
    (run,) = predicted({"model": old, "args": TWO_STAGE}, architecture=None, image_set=[1]).runs.values()
    assert_same_scores(run, model, lab)


def test_two_models_with_the_same_tensors_are_told_apart_or_refused(lab, predicted):
    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    model = published(name, **TWO_STAGE)
    with pytest.raises(detval.InputError, match=f'2 readings of its architecture.*architecture="{name}"'):
        run_alone(predicted, model, TWO_STAGE)
    stated = run_alone(predicted, model, TWO_STAGE | {"model": name})
    assert stated.settings["architecture"] == Setting(name, "checkpoint")
    assert_same_scores(stated, model, lab)
    assert run_alone(predicted, model, TWO_STAGE, architecture=name).settings["architecture"] == Setting(name, "given")
    # With all that they differ in stated, they are one model.
    assert not run_alone(predicted, model, TWO_STAGE | {"max_size": 640, "rpn_pre_nms_top_n_test": 150}).is_new


def test_a_size_under_another_name_is_not_guessed_at(predicted):
    model = detection.FasterRCNN(on_resnet("resnet18"), 3)
    with pytest.raises(detval.InputError, match=r'800 \(the default of .*; 64 \(args.img_size\).*"min_size=64"'):
        run_alone(predicted, model, {"img_size": 64})


def test_an_unknown_model_asks_for_a_factory(predicted):
    with pytest.raises(detval.InputError, match=r'fits no known model.*architecture="file.py:function"'):
        predicted(small_rcnn(3, "mask").state_dict(), architecture=None)


@pytest.mark.parametrize(
    ("eps", "options"),
    [(1e-5, {}), (0.0, {"norm_eps": 0}), (1e-5, {"file": "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"})],
)
def test_frozen_normalisation_is_restored(lab, results_of, weights, eps, options):
    frozen = small_rcnn(3, norm=lambda channels: Frozen(channels, eps))
    frozen.load_state_dict(weights)
    assert_same_detections(results_of(frozen.state_dict(), image_set=[1], **options), own_output(frozen, lab))


def test_published_weights_are_known_by_their_content(predicted, weights, tmp_path, monkeypatch):
    frozen = small_rcnn(3, norm=Frozen)
    frozen.load_state_dict(weights)
    torch.save(frozen.state_dict(), tmp_path / "renamed.pth")
    digest = hashlib.sha256((tmp_path / "renamed.pth").read_bytes()).hexdigest()
    monkeypatch.setattr(detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.value, "url", f"coco-{digest[:8]}.pth")
    assert predicted(None, file="renamed.pth").runs["renamed"].settings["norm_eps"] == Setting(0.0, "checkpoint")


def test_training_from_published_weights_keeps_their_epsilon(lab, predicted):
    model = detection.FasterRCNN(on_resnet("resnet50", lambda channels: Frozen(channels, 0.0)), 3, **TWO_STAGE)
    run = run_alone(predicted, model, TWO_STAGE | {"weights": "FasterRCNN_ResNet50_FPN_Weights.COCO_V1"})
    assert run.settings["norm_eps"] == Setting(0.0, "checkpoint")
    assert_same_scores(run, model, lab)


def test_a_frozen_model_takes_weights_that_counted_batches(results_of, weights):
    frozen = results_of(weights, model_options={"norm": Frozen})
    assert frozen[0]["score"] == pytest.approx(results_of(weights)[0]["score"], abs=1e-4)


def with_classes(lab, classes):
    """The lab's ground truth, with these ids and names for its discs, its squares and any more."""
    truth = json.loads((lab / "truth.json").read_text())
    truth["categories"] = [{"id": key, "name": name} for key, name in classes.items()]
    for annotation in truth["annotations"]:
        annotation["category_id"] = list(classes)[annotation["category_id"] == 7]
    return truth


@pytest.mark.parametrize(
    ("size", "classes", "rule"),
    [
        (3, {3: "disc", 7: "square"}, "from-1"),
        (3, {0: "disc", 1: "square"}, "from-1"),
        (3, {1: "disc", 2: "square"}, "id"),
        (3, {1: "disc", 2: "square", 0: "a root without objects"}, "id"),
        (8, {3: "disc", 7: "square"}, "id"),
        (91, {3: "disc", 7: "square"}, "id"),
        (91, {1: "person", 3: "car"}, "id"),
        (91, {100: "person", 200: "sofa"}, "coco"),
    ],
)
def test_labels_follow_from_the_heads_size(lab, predicted, size, classes, rule):
    done = predicted(small_rcnn(size).state_dict(), with_classes(lab, classes), drop_unknown_classes=True)
    assert done.runs["model"].settings["labels"] == Setting(rule, "assumed")


@pytest.mark.parametrize(
    ("size", "classes", "message"),
    [
        (5, {3: "disc", 7: "square"}, "its 5 labels fit neither the ids nor the number of .* 2 classes"),
        (91, {1: "car", 2: "person"}, '2 readings of its labels: id; coco. Choose with labels="id" or labels="coco"'),
    ],
)
def test_labels_that_are_open_are_refused(lab, predicted, size, classes, message):
    with pytest.raises(detval.InputError, match=message):
        predicted(small_rcnn(size).state_dict(), with_classes(lab, classes))


@pytest.mark.parametrize(
    "stored",
    [
        {"class_names": ["square", "disc"]},
        {"args": {"classes": ("__background__", "square", "disc")}},
        {"class_to_idx": {"square": 1, "disc": 2}},
        {"hyper_parameters": {"id2label": {"1": "square", "2": "disc"}}},
    ],
)
def test_stored_names_say_what_labels_mean(results_of, weights, stored):
    swapped = [record | {"category_id": 10 - record["category_id"]} for record in results_of(weights)]
    assert results_of({"model": weights, **stored}) == swapped


@pytest.mark.parametrize(
    ("stored", "renames"),
    [({}, {"disc": "shape", "square": "shape"}), ({"classes": ["round", "square"]}, {"round": "disc"})],
)
def test_a_class_map_applies_to_labels_too(lab, weights, tmp_path, stored, renames):
    torch.save({"model": weights, **stored}, tmp_path / "model.pth")
    options = {"architecture": small_rcnn, "images": lab / "images", "class_map": renames, "metric": "AP50"}
    assert detval.benchmark(lab / "truth.json", tmp_path, tmp_path / "out", **options).ranking[0].value > 0.7


def test_labels_that_score_far_better_in_another_order_are_refused(lab, predicted, weights, tmp_path):
    truth = with_classes(lab, {2: "disc", 1: "square"})
    with pytest.raises(detval.InputError, match=r"AP50 of 0\.0\d+ as id, and (0\.9|1\.0)\d+ as 'disc', 'square'; name"):
        predicted(weights, truth)
    assert not (tmp_path / "out/model.json").exists()
    assert predicted(weights, truth, labels="id").runs["model"].detections > 0
