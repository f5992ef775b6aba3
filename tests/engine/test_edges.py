"""Rules that random scenes seldom reach, each on the smallest data that shows it."""

import pytest

import detval
from tests.geometry.test_shapes import document_of


def hits(protocol, box, detections, iscrowd=0, **options):
    """Which of the detections, each a box and a score, find one object."""
    document = document_of([1], [1], [box])
    document["annotations"][0]["iscrowd"] = iscrowd
    records = [{"image_id": 1, "category_id": 1, "bbox": found, "score": score} for found, score in detections]
    return detval.evaluate(document, records, protocol, **options).verdicts().is_hit.tolist()


@pytest.mark.parametrize("box", [[5, 5, 0, 9], [5, 5, 9, 0], [5, 5, 0, 0]])
def test_a_voc_box_may_be_one_pixel_wide(box):
    assert hits("voc12", box, [(box, 1)]) == [True]
    assert hits("coco", box, [(box, 1)]) == [False]


@pytest.mark.parametrize(("left", "touches"), [(9, True), (9.5, True), (10, False)])
def test_at_threshold_zero_voc_boxes_must_share_a_pixel(left, touches):
    assert hits("voc12", [0, 0, 9, 9], [([left, 0, 9, 9], 1)], iou=0) == [touches]
    assert hits("coco", [0, 0, 9, 9], [([left, 0, 9, 9], 1)], iou=0) == [True]


@pytest.mark.parametrize(("score", "is_found"), [(1e-9, True), (0, False), (-1, False)])
def test_only_a_positive_score_finds_a_group(score, is_found):
    assert hits("openimages", [0, 0, 9, 9], [([1, 1, 2, 2], score)], iscrowd=1) == [is_found]


@pytest.mark.parametrize(("misses", "is_found"), [(9_999, True), (10_000, False)])
def test_open_images_keeps_ten_thousand_in_a_cell(misses, is_found):
    detections = [([50, 50, 9, 9], 0.9)] * misses + [([0, 0, 9, 9], 0.1)]
    assert hits("openimages", [0, 0, 9, 9], detections)[-1] == is_found


@pytest.mark.parametrize(("side", "is_found"), [(1, False), (16, True)])
def test_ultralytics_epsilon_shows_only_in_a_small_union(side, is_found):
    assert hits("ultralytics", [0, 0, side, side], [([0, 0, side, side / 2], 1)]) == [is_found]
