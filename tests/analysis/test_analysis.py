"""Operating points, confusion and tables, which must all agree with the matches behind AP."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pycocotools import mask as rle

import detval
from tests.builders.scenes import coco_scene, reference_eval

RUNS = [
    ("coco", "bbox"), ("coco", "segm"), ("coco", "keypoints"), ("coco", "polygon"), ("voc07", "bbox"), ("lvis", "segm"),
    ("openimages", "bbox"), ("dota", "obb"), ("ultralytics", "bbox"),
]  # fmt: skip


@pytest.fixture(scope="module", params=RUNS, ids="-".join)
def result(request):
    protocol, iou_type = request.param
    scene = coco_scene(3, {"polygon": "segm", "obb": "bbox"}.get(iou_type, iou_type), images=10)
    return detval.evaluate(*scene, protocol, iou_type)


@pytest.mark.parametrize("threshold", [-np.inf, 0.0, 0.7])
def test_confusion_and_tables_agree_with_the_counts(result, threshold):
    counts, points = result.confusion_matrix(threshold).counts, result.operating_points(score_threshold=threshold)
    assert counts.diagonal().tolist() == [*(point.tp for point in points.values()), 0]
    assert counts.sum(axis=1)[:-1].tolist() == [row["objects"] for row in result.per_class.values()]
    assert counts.sum(axis=0)[:-1].tolist() == [point.tp + point.fp for point in points.values()]

    overall = result.at_threshold(threshold)
    found, drawn, images = (
        pd.DataFrame(table(threshold)) for table in (result.detection_table, result.object_table, result.image_table)
    )
    assert overall.tp > 0
    assert [(found.outcome == "tp").sum(), (found.outcome == "fp").sum()] == [overall.tp, overall.fp]
    assert [(drawn.outcome == "tp").sum(), (drawn.outcome == "fn").sum()] == [overall.tp, overall.fn]
    assert images[["tp", "fp", "fn"]].sum().tolist() == [overall.tp, overall.fp, overall.fn]
    hits = found[found.outcome == "tp"]
    assert drawn.detection[hits.object].tolist() == hits.detection.tolist()
    assert drawn.iou[hits.object].tolist() == hits.iou.tolist()


def test_polars_takes_the_tables(result):
    for table in (
        result.detection_table(),
        result.object_table(),
        result.image_table(),
        result.class_table(),
        result.curve_table(),
    ):
        assert pl.Object not in pl.DataFrame(table).dtypes


@pytest.mark.parametrize("iou", [0.5, 0.75])
def test_outcomes_are_pycocotools_matches(iou):
    truth, found = coco_scene(1)
    reference, row = reference_eval(truth, found), round((iou - 0.5) / 0.05)
    expected = {}
    for cell in filter(None, reference.evalImgs):
        if cell["aRng"] == reference.params.areaRng[0]:
            for key, partner, ignored in zip(cell["dtIds"], cell["dtMatches"][row], cell["dtIgnore"][row], strict=True):
                expected[key - 1] = ("ignored" if ignored else "tp" if partner else "fp", partner)
    result = detval.evaluate(truth, found)
    table = result.detection_table(iou=iou)
    ids = np.append(result.object_table()["annotation_id"], 0)
    assert list(zip(table["outcome"], ids[table["object"]], strict=True)) == [
        expected.get(i, ("over cap", 0)) for i in range(len(found))
    ]
    pairs = [(found[i], truth["annotations"][table["object"][i]]) for i in np.flatnonzero(table["outcome"] == "tp")]
    overlaps = [rle.iou([one["bbox"]], [other["bbox"]], [0])[0, 0] for one, other in pairs]
    assert result.mean_iou(iou) == pytest.approx(np.mean(overlaps), abs=1e-12)


def test_operating_points_equal_a_search_of_every_threshold():
    result = detval.evaluate(*coco_scene(2))
    for name in (None, "class 2"):
        every = [
            result.at_threshold(score, name, beta=2) for score in sorted(set(result.curve(name).scores), reverse=True)
        ]
        searches = [
            ({}, every, "f_beta"),
            ({"precision": 0.3}, [point for point in every if point.precision >= 0.3], "recall"),
            ({"recall": 0.2}, [point for point in every if point.recall >= 0.2], "precision"),
            ({"fp_per_image": 0.5}, [point for point in every if point.fp_per_image <= 0.5], "recall"),
        ]
        for target, allowed, merit in searches:
            assert result.operating_point(name, beta=2, **target) == max(allowed, key=lambda p: getattr(p, merit))
    nearest = result.operating_point(recall=1)
    assert not nearest.reached
    assert nearest.recall == result.curve().recall[-1] < 1
    assert not result.operating_point("class 11").reached


def scene_of(objects, detections):
    """Rows of (class, x) and of (class, x, score), as boxes of 10 x 10 in one image."""
    truth = {
        "images": [{"id": 1}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [{"image_id": 1, "category_id": label, "bbox": [x, 0, 10, 10]} for label, x in objects],
    }
    return truth, [{"image_id": 1, "category_id": k, "bbox": [x, 0, 10, 10], "score": s} for k, x, s in detections]


def test_confusion_by_hand():
    found = [(1, 0, 0.9), (2, 0, 0.8), (2, 20, 0.7), (2, 21, 0.6), (1, 90, 0.5)]
    result = detval.evaluate(*scene_of([(1, 0), (1, 20), (2, 40)], found))
    assert result.confusion_matrix().counts.tolist() == [[1, 1, 0], [0, 0, 1], [1, 2, 0]]
    assert result.confusion_matrix(0.75).counts.tolist() == [[1, 0, 1], [0, 0, 1], [0, 1, 0]]


def test_a_blocked_detection_stays_off_the_diagonal():
    result = detval.evaluate(*scene_of([(1, 0), (1, 2)], [(1, 0, 0.9), (1, 0.5, 0.8)]), "voc12")
    assert result.confusion_matrix().counts.tolist() == [[1, 0, 1], [0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"iou": 0.52}, "evaluated thresholds"),
        ({"precision": 90}, "0 to 1"),
        ({"recall": 1, "precision": 1}, "one at a time"),
        ({"name": "cow"}, "cow"),
        ({"beta": -1}, "beta"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(detval.InputError, match=message):
        detval.evaluate(*scene_of([(1, 0)], [(1, 0, 0.9)])).operating_point(**options)
