"""Suspicious input is scored as written, with one warning that gives a count and an example."""

import numpy as np
import pytest

import detval
from tests.builders.files import CLASSES, coco, write, yolo
from tests.conftest import SAMPLE

IMAGES = [f"scene {number}" for number in range(30)]


@pytest.fixture(scope="module")
def clean():
    """Ground truth, and perfect detections as an N x 7 array."""
    generator = np.random.default_rng(0)
    corners = generator.uniform((0, 0), (130, 50), (90, 2))
    boxes = np.hstack([corners, corners + generator.uniform((50, 40), (70, 50), (90, 2))]).tolist()
    truth = coco([(IMAGES[i // 3], CLASSES[i % 3], box) for i, box in enumerate(boxes)], 1, IMAGES, [*CLASSES, "dog"])
    return truth, np.array([[r["image_id"], *r["bbox"], 0.5, r["category_id"]] for r in truth["annotations"]])


def changed(array, columns, values):
    array = array.copy()
    array[:, columns] = values
    return array


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda a: changed(a, [3, 4], a[:, 1:3] + a[:, 3:5]), ["90 detections look like xyxy", "row "]),
        (lambda a: changed(a, [1, 2, 3, 4], a[:, 1:5] / 200), ["90 detections look normalised", "row 0"]),
        (lambda a: changed(a, [1, 2], a[:, 1:3] + a[:, 3:5] / 2), ["of the 90 detections far outside", "row "]),
        (lambda a: changed(a, 6, a[:, 6] + 1), ["shifted by one", "class_offset=-1"]),
        (lambda a: np.vstack([a, a[:5]]), ["5 duplicate detections", "row 90"]),
        (lambda a: a[:30], ["20 of the 30 images", "image_set="]),
        (lambda a: a[:0], ["no detections"]),
    ],
)
def test_one_warning(clean, spoil, words):
    truth, array = clean
    [warning] = detval.evaluate(truth, spoil(array)).warnings
    assert [word for word in words if word not in warning] == []


def test_a_cap_that_cuts_many(clean):
    truth, array = clean
    many = changed(np.repeat(array[:1], 300, axis=0), 5, np.linspace(0, 0.4, 300))
    [warning] = detval.evaluate(truth, np.vstack([array, many])).warnings
    assert "cap of 100 cut 201 of the 390" in warning


def test_a_poor_detector_is_not_a_misread_one(clean):
    truth, array = clean
    generator = np.random.default_rng(1)
    guesses = changed(array, [1, 2], generator.permutation(array[:, 1:3]))
    result = detval.evaluate(truth, changed(guesses, 6, generator.integers(1, 4, len(array))))
    assert result.metrics["AP50"] < 0.25
    assert result.warnings == []


@pytest.mark.parametrize("epoch", [2, 6, 12])
def test_the_sample_raises_no_alarm(epoch):
    assert detval.evaluate(SAMPLE / "coco/instances.json", SAMPLE / f"coco/epoch_{epoch}.json").warnings == []
    assert detval.evaluate(SAMPLE / "voc", SAMPLE / f"voc/results/epoch_{epoch}").warnings == []


def test_repeated_label_rows_under_ultralytics(tmp_path):
    row = ("a 1", "cat", (10, 20, 60, 70))
    labels, predictions = write(tmp_path / "gt", yolo([row, row])), write(tmp_path / "dt", yolo([(*row, 0.5)]))
    [warning] = detval.evaluate(labels, predictions, "ultralytics").warnings
    assert warning.startswith("Left out 1 repeated label row")
    assert warning.endswith("a 1.txt: line 2.")


def test_track_ids_in_place_of_scores(tmp_path):
    predictions = write(tmp_path, yolo([("a 1", "cat", (10, 20, 60, 70), 7)]))
    assert "track ids" in detval.load_detections(predictions, coco(), names=CLASSES).warnings[0]


def square_scene():
    annotation = {"image_id": 1, "category_id": 1, "bbox": [2, 2, 4, 4], "area": 16, "keypoints": [4, 4, 2] * 17}
    annotation["segmentation"] = [[2, 2, 6, 2, 6, 6, 2, 6]]
    return {"images": [{"id": 1, "width": 8, "height": 8}], "categories": [{"id": 1}], "annotations": [annotation]}


SQUARE = np.pad(np.ones((4, 4), np.uint8), 2)


@pytest.mark.parametrize(
    ("iou_type", "shape"),
    [
        ("segm", {"segmentation": [[0.25, 0.25, 0.75, 0.25, 0.75, 0.75, 0.25, 0.75]]}),
        ("segm", {"segmentation": SQUARE.tolist()}),
        ("keypoints", {"keypoints": [0.5, 0.5, 2] * 17}),
    ],
)
def test_normalised_points(iou_type, shape):
    found = [{"image_id": 1, "category_id": 1, "score": 0.5, **shape}]
    assert any("look normalised" in text for text in detval.evaluate(square_scene(), found, "coco", iou_type).warnings)


def test_a_mask_with_a_channel_axis_raises_no_alarm():
    found = [{"image_id": 1, "category_id": 1, "score": 0.5, "segmentation": SQUARE[None]}]
    result = detval.evaluate(square_scene(), found, iou_type="segm")
    assert (result.metrics["AP"], result.warnings) == (pytest.approx(1), [])
