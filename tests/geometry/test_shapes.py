"""Data of awkward shape, built so that the answer is known."""

import json

import numpy as np
import pytest

import detval


def document_of(image, label, boxes):
    rows = zip(image, label, np.asarray(boxes).tolist(), strict=True)
    return {
        "images": [{"id": key} for key in dict.fromkeys(image)],
        "categories": [{"id": key, "name": f"class {key}"} for key in dict.fromkeys(label)],
        "annotations": [{"image_id": i, "category_id": k, "bbox": box} for i, k, box in rows],
    }


@pytest.mark.parametrize("protocol", ["coco", "voc12"])
@pytest.mark.parametrize("columns", [1, 200, 20_000])
def test_one_huge_image_with_all_scores_tied(protocol, columns):
    """20,000 objects are each detected five times, and the first round alone is true."""
    rows = np.random.default_rng(0).permutation(20_000)
    boxes = np.column_stack([12 * (rows % columns), 12 * (rows // columns), np.full((len(rows), 2), 10)])
    ones = np.ones((5 * len(rows), 1))
    detections = np.hstack([ones, np.tile(boxes, (5, 1)), ones, ones])
    result = detval.evaluate(document_of(*[[1] * len(rows)] * 2, boxes), detections, protocol, max_detections="none")
    assert result.metrics[result.headline] == pytest.approx(1, abs=1e-12)
    np.testing.assert_array_equal(np.flatnonzero(result.verdicts().is_hit), np.arange(len(rows)))
    assert len(result.outcomes.repeats) == 4 * len(rows)


@pytest.mark.parametrize("images", [1, 10_000])
def test_ten_thousand_classes(images):
    label = np.arange(10_000)
    boxes, found = np.tile([0, 0, 9, 9], (len(label), 1)), label % 4 > 0
    detections = np.column_stack([label % images, boxes, np.ones(len(label)), label])[found]
    result = detval.evaluate(document_of((label % images).tolist(), label.tolist(), boxes), detections, iou=0.5)
    np.testing.assert_allclose(result.ap[:, 0], found, rtol=0, atol=1e-12)


@pytest.mark.parametrize("first", [2**53, 2**62 - 1, 2**63 - 2, -(2**63) - 1])
@pytest.mark.parametrize("from_files", [False, True])
def test_huge_ids_stay_apart_and_in_order(first, from_files, tmp_path):
    """Equal scores rank by image id, so the false detection in the middle image comes second."""
    ids = [first + 2, first, first + 1]
    document = document_of(ids, [first + 1] * 3, [[0, 0, 9, 9]] * 3)
    detections = [record | {"score": 1} for record in document["annotations"]]
    detections[2]["bbox"] = [50, 50, 9, 9]
    sources = [document, detections]
    if from_files:
        sources = [tmp_path / "objects.json", tmp_path / "found.json"]
        for path, content in zip(sources, (document, detections), strict=True):
            path.write_text(json.dumps(content))
    assert detval.evaluate(*sources).curve(first + 1).tp.tolist() == [1, 1, 2]


@pytest.mark.parametrize("protocol", ["coco", "voc07", "lvis", "openimages", "dota", "ultralytics"])
def test_an_empty_side(protocol):
    document = document_of([1], [1], [[0, 0, 9, 9]])
    result = detval.evaluate(document, [], protocol)
    assert result.metrics[result.headline] == 0
    result = detval.evaluate(document | {"annotations": []}, np.array([[1, 0, 0, 9, 9, 1, 1]]), protocol)
    assert np.isnan(list(result.metrics.values())).all()
