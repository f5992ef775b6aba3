"""Hugging Face and ONNX detectors, each against its own library."""

import json
import warnings

import numpy as np
import pytest
from PIL import Image

import detval

torch = pytest.importorskip("torch")
pytest.importorskip("torchvision")

from tests.builders.detectors import CLASSES, SIDE, own_output, small_rcnn  # noqa: E402

pytestmark = [pytest.mark.torch, pytest.mark.usefixtures("offline")]


def first_results(lab, source, output, **options):
    done = detval.predict(lab / "truth.json", source, output, images=lab / "images", image_set=[1], **options)
    (path,) = done.results.values()
    return json.loads(path.read_text())


def assert_close(records, boxes, scores, classes, tolerance=1e-3):
    assert len(records) == len(scores) > 0
    assert [record["category_id"] for record in records] == classes
    corners = [[x, y, x + w, y + h] for x, y, w, h in (record["bbox"] for record in records)]
    np.testing.assert_allclose(corners, boxes, atol=tolerance)
    np.testing.assert_allclose([record["score"] for record in records], scores, atol=tolerance / 100)


def export(model, example, path, **options):
    for module in ("onnx", "onnxruntime"):
        pytest.importorskip(module)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), (example,), path, dynamo=False, **options)
    return path


@pytest.fixture
def yolos(tmp_path):
    """The folder of a tiny model, and what it detects in memory on a picture."""
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.YolosConfig(
        **sizes,
        image_size=[SIDE, SIDE],
        num_detection_tokens=5,
        id2label={0: "square", 1: "disc"},
        initializer_range=1.0,
    )
    model = transformers.YolosForObjectDetection(config).eval()
    model.save_pretrained(folder := tmp_path / "yolos")
    transformers.YolosImageProcessor(size={"shortest_edge": 48, "longest_edge": 48}).save_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)

    def detections(path):
        with torch.no_grad():
            outputs = model(**processor(images=Image.open(path), return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, 0.0, [(SIDE, SIDE)])
        return found["boxes"], found["scores"], [[7, 3][label] for label in found["labels"]]

    return folder, model, detections


def test_a_hugging_face_folder_stands_beside_checkpoints(lab, yolos, tmp_path):
    folder, _, detections = yolos
    torch.save({}, folder / "optimizer.pt")
    (folder / "trainer_state.json").write_text('{"epoch": 2.0}')
    options = {"images": lab / "images", "architecture": small_rcnn, "labels": "from-1", "bootstrap": 100}
    done = detval.benchmark(lab / "truth.json", [lab / "epoch_1.pth", folder], tmp_path / "out", **options)
    assert ([row.name for row in done.ranking], done.failures) == (["epoch_1", "yolos"], {})
    assert done.runs["yolos"].epoch == 2
    records = [record for record in json.loads(done.results["yolos"].read_text()) if record["image_id"] == 1]
    assert_close(records, *detections(lab / "images/shape_0.png"), tolerance=1e-9)


def test_weights_that_the_library_would_make_up_are_refused(lab, yolos, tmp_path):
    folder, model, _ = yolos
    model.vit.save_pretrained(folder)
    with pytest.raises(detval.InputError, match="its weights lack 12 tensors: 'bbox_predictor"):
        first_results(lab, folder, tmp_path / "out")


def test_a_graph_of_transformers_is_read_by_its_processor(lab, yolos, tmp_path):
    folder, model, detections = yolos
    names = {"input_names": ["pixel_values"], "output_names": ["logits", "pred_boxes"]}
    path = export(model, torch.zeros(1, 3, 48, 48), folder / "model.onnx", **names)
    assert_close(first_results(lab, path, tmp_path / "out"), *detections(lab / "images/shape_0.png"), tolerance=1e-2)
    with pytest.raises(detval.InputError, match=r"found no config\.json and preprocessor_config\.json beside it"):
        first_results(lab, path.rename(tmp_path / "model.onnx"), tmp_path / "out")


@pytest.mark.parametrize("kind", ["faster", "mask", "keypoint"])
def test_a_graph_of_torchvision_gives_the_models_detections(lab, weights, tmp_path, kind):
    model = small_rcnn(3, kind)
    model.load_state_dict(weights, strict=False)
    example = [torch.from_numpy(np.array(Image.open(lab / "images/shape_1.png"))).permute(2, 0, 1) / 255]
    path = export(model, example, tmp_path / "model.onnx", output_names=["boxes", "scores", "labels"])  # Misnamed.
    records, own = first_results(lab, path, tmp_path / "out"), own_output(model, lab)
    assert_close(records, own["boxes"], own["scores"], [list(CLASSES)[label - 1] for label in own["labels"]])
    assert all(("segmentation" in r, "keypoints" in r) == (kind == "mask", kind == "keypoint") for r in records)


def test_a_graph_of_a_fixed_size_has_its_boxes_scaled_back(lab, trained, tmp_path):
    path = export(trained, torch.rand(1, 3, 2 * SIDE, 2 * SIDE), tmp_path / "model.onnx")
    done = detval.benchmark(
        lab / "truth.json",
        [path, lab / "epoch_1.pth"],
        tmp_path / "out",
        images=lab / "images",
        architecture=small_rcnn,
        metric="AP50",
    )
    assert min(row.value for row in done.ranking) > 0.7
    assert len(done.ranking) == 2


class Candidates(torch.nn.Module):
    """Stands for a YOLO of 128 x 192 pixels: a centre, a size and two scores in each column."""

    def forward(self, image):
        rows = [[64, 32, 32, 32, 0.9, 0.2], [66, 32, 32, 32, 0.8, 0.0], [150, 100, 40, 20, 0.0, 0.5]]
        padding = image[0, 0, 0, 0] * 255 / 114
        return torch.tensor(rows).T[None] * padding


def test_a_graph_of_ultralytics_is_padded_and_suppressed(lab, tmp_path):
    path = export(Candidates(), torch.ones(1, 3, 128, 192), tmp_path / "yolo.onnx")
    onnx = pytest.importorskip("onnx")
    model = onnx.load(path)
    metadata = {"author": "Ultralytics", "task": "detect", "imgsz": "[128, 192]", "names": "{0: 'square', 1: 'disc'}"}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    boxes = [[8, 8, 24, 24], [49, 45, 64, 55], [8, 8, 24, 24]]
    assert_close(first_results(lab, path, tmp_path / "out"), boxes, [0.9, 0.5, 0.2], [7, 3, 3])


def test_a_graph_that_is_no_detector_is_refused(lab, tmp_path):
    path = export(
        torch.nn.Flatten(), torch.ones(1, 3, 2, 2), tmp_path / "a.onnx", input_names=["x"], output_names=["y"]
    )
    with pytest.raises(detval.InputError, match=r"found a graph from 'x \(1 x 3 x 2 x 2\)' to 'y \(1 x 12\)'"):
        first_results(lab, path, tmp_path / "out")


def test_detr_by_name_on_real_photographs(shared, tmp_path):
    photos = shared / "real/photos_85img"
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("transformers")
    try:
        hub.hf_hub_download("facebook/detr-resnet-50", "model.safetensors")
    except OSError:
        pytest.skip("needs the Hugging Face Hub")
    options = {
        "images": photos / "images",
        "image_ids": sorted(path.stem for path in (photos / "images").iterdir())[:3],
    }
    sources = ["facebook/detr-resnet-50", photos / "detection-results"]
    done = detval.benchmark(photos / "ground-truth", sources, tmp_path, **options, drop_unknown_classes=True, iou=0.5)
    assert {row.name for row in done.ranking} == {"detr-resnet-50", "detection-results"}
    subset = {"classes": ["book", "bottle", "chair", "cup", "bowl", "sink"], "image_ids": options["image_ids"]}
    result = detval.evaluate(photos / "ground-truth", done.results["detr-resnet-50"], "coco", **subset)
    assert result.metrics["AP50"] > 0.3
