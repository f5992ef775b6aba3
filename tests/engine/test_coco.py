"""The COCO protocol against pycocotools: whole arrays, bit for bit."""

import copy
import functools
import json
from collections import Counter

import numpy as np
import pytest

import detval
from detval.formats.coco.scanner import document as scanner
from detval.runtime.progress import listening
from tests.builders.scenes import CLASS_IDS, coco_scene, packed, reference_eval

IOU_TYPES = ("bbox", "segm", "keypoints")
scene = functools.cache(coco_scene)


@functools.cache
def answer(seed, iou_type):
    return reference_eval(*scene(seed, iou_type), iou_type)


def assert_same_bits(found, expected):
    np.testing.assert_array_equal(found, np.where(expected == -1, np.nan, expected), strict=True)


def assert_same_arrays(result, reference):
    precision = reference.eval["precision"]
    assert 0 < precision[precision >= 0].mean() < 1
    assert_same_bits(result.precision, precision)
    assert_same_bits(result.recall, reference.eval["recall"])
    # A real score may be -1 too.
    np.testing.assert_array_equal(result.scores, np.where(precision == -1, np.nan, reference.eval["scores"]))


def assert_same(result, reference):
    assert_same_arrays(result, reference)
    assert_same_bits(np.array(list(result.metrics.values())), reference.stats)


def check(document, detections, iou_type="bbox", **options):
    result = detval.evaluate(document, detections, "coco", iou_type, **options)
    assert_same(result, reference_eval(document, detections, iou_type))
    return result


@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize("seed", [0, 1])
def test_scenes_hold_the_hard_cases(seed, iou_type):
    (document, detections), reference = scene(seed, iou_type), answer(seed, iou_type)
    objects = document["annotations"]
    in_cell = Counter((d["image_id"], d["category_id"], d["score"]) for d in detections)
    assert max(in_cell.values()) > 1
    assert len({key[1:] for key in in_cell}) < len(in_cell)  # Scores tie between images too.
    assert min(d["score"] for d in detections) < 0
    assert max(Counter((d["image_id"], d["category_id"]) for d in detections).values()) > 100
    assert {32**2, 96**2} <= {o["area"] for o in objects if not o["iscrowd"]}
    images = {image["id"] for image in document["images"]}
    with_objects, with_detections = ({record["image_id"] for record in side} for side in (objects, detections))
    assert images - with_objects - with_detections
    assert with_objects - with_detections
    assert with_detections - with_objects
    rows = [row for table in reference.ious.values() for row in table]
    assert any(row.max() >= 0.5 and (row == row.max()).sum() > 1 for row in rows)
    crowds = [o["id"] for o in objects if o["iscrowd"]]
    matched = [cell["dtMatches"][0] for cell in reference.evalImgs if cell]
    assert any((ids == crowd).sum() > 1 for ids in matched for crowd in crowds)
    if iou_type == "bbox":
        assert {0.5, 0.75, 1.0} <= set(np.concatenate(rows))
    if iou_type == "keypoints":
        assert any(o["num_keypoints"] == 0 for o in objects)


@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize("seed", [0, 1])
def test_default_settings(seed, iou_type, threads):
    assert_same(detval.evaluate(*scene(seed, iou_type), iou_type=iou_type, threads=threads), answer(seed, iou_type))


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize("count", [1, 2, 7])
def test_from_files_in_small_blocks(iou_type, count, tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(scanner, "OVERHANG_BYTES", 500)
    paths = [tmp_path / "objects.json", tmp_path / "detections.json"]
    for path, content in zip(paths, scene(0, iou_type), strict=True):
        path.write_text(json.dumps(content))
    assert_same(detval.evaluate(*paths, iou_type=iou_type, threads=count), answer(0, iou_type))


@pytest.mark.usefixtures("small_tasks")
def test_small_tasks_split_every_stage():
    counts = {}
    with listening(lambda stage, done, total: counts.update({stage: total})):
        detval.evaluate(*scene(0, "bbox"), threads=3)
    assert min(counts[stage] for stage in ("Measuring", "Matching", "Ranking", "Accumulating")) > 1


@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize("iou", [[0.0], [1.0], [0.0, 0.05, 0.5, 1.0], [0.01, 0.3]], ids=str)
def test_extreme_thresholds(iou_type, iou):
    document, detections = scene(2, iou_type, 10)
    field = {"bbox": "bbox", "segm": "segmentation", "keypoints": "keypoints"}[iou_type]
    if iou_type == "segm":
        exact = reference_eval(document, detections, iou_type).cocoGt.loadAnns(range(1, 20))  # Now run lengths.
    else:
        exact = document["annotations"][:20]
    detections = detections + [
        {key: o[key] for key in ("image_id", "category_id", field)} | {"score": 3} for o in exact
    ]
    reference = reference_eval(document, detections, iou_type, iouThrs=np.array(iou))
    assert_same(detval.evaluate(document, detections, iou_type=iou_type, iou=iou), reference)


def test_threshold_one_forgives_rounding():
    document, detections = copy.deepcopy(scene(2, "bbox", 10))
    for record in document["annotations"]:
        record["bbox"] = [value + 1 / 3 for value in record["bbox"]]
    detections += [{**record, "score": 5.0} for record in document["annotations"]]
    reference = reference_eval(document, detections, iouThrs=np.array([1.0]))
    assert any(1 - 1e-12 < value < 1 for table in reference.ious.values() for value in np.ravel(table))
    assert_same(detval.evaluate(document, detections, iou=1), reference)


def test_a_hundred_thresholds(threads):
    data, iou = scene(3, "bbox", 8), np.linspace(0, 0.99, 100)
    result = detval.evaluate(*data, iou=iou, threads=threads)
    assert result.outcomes.links.hit.shape[1] == 7
    assert_same(result, reference_eval(*data, iouThrs=iou))


@pytest.mark.parametrize("caps", [[1], [2, 5], [3, 100, 105], [1, 2, 3, 4, 1000]], ids=str)
def test_other_caps(caps):
    result = detval.evaluate(*scene(0, "bbox"), max_detections=caps)
    reference = reference_eval(*scene(0, "bbox"), maxDets=caps)
    assert_same_arrays(result, reference)
    largest = reference.eval["precision"][:, :, :, 0, -1]
    assert result.metrics["AP"] == largest[largest > -1].mean()


def test_no_cap():
    result = detval.evaluate(*scene(0, "bbox"), max_detections="none")
    assert_same_arrays(result, reference_eval(*scene(0, "bbox"), maxDets=[10**6]))


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_other_area_ranges(iou_type):
    ranges = {"a": [0, 256], "point": [1024, 1024], "wide": [256, 4096], "b": [512, 1536], "empty": [1e5, 1e6]}
    data = scene(2, iou_type, 10)
    reference = reference_eval(*data, iou_type, areaRng=[[0, 1e10], *ranges.values()], areaRngLbl=["all", *ranges])
    assert_same_arrays(detval.evaluate(*data, iou_type=iou_type, area_ranges=ranges), reference)


@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize(
    ("some_images", "classes", "pooled"),
    [(True, None, False), (False, [7, 2], False), (False, None, True), (True, [3, 11, 7], True)],
)
def test_subsets_and_pooled_classes(iou_type, some_images, classes, pooled, threads):
    document, detections = scene(2, iou_type, 10)
    images = [image["id"] for image in document["images"]][1 :: 2 if some_images else 1]
    kept = sorted(classes or CLASS_IDS)
    if pooled and iou_type == "keypoints":  # pycocotools pools no keypoints, so it is given one class.
        objects, found = (
            [record | {"category_id": 2} for label in kept for record in side if record["category_id"] == label]
            for side in (document["annotations"], detections)
        )
        reference = reference_eval(document | {"annotations": objects}, found, iou_type, imgIds=images, catIds=[2])
    else:
        reference = reference_eval(document, detections, iou_type, imgIds=images, catIds=kept, useCats=int(not pooled))
    options = {"image_ids": images, "classes": classes, "class_agnostic": pooled, "threads": threads}
    assert_same(detval.evaluate(document, detections, iou_type=iou_type, **options), reference)


@pytest.mark.parametrize("points", [1, 5, 17])
def test_other_skeletons(points):
    document, detections = copy.deepcopy(scene(2, "keypoints", 10))
    for record in (*document["annotations"], *detections):
        record["keypoints"] = record["keypoints"][: 3 * points]
        record["num_keypoints"] = sum(flag > 0 for flag in record["keypoints"][2::3])
    sigmas = np.random.default_rng(points).uniform(0.02, 0.2, points)
    reference = reference_eval(document, detections, "keypoints", kpt_oks_sigmas=sigmas)
    assert_same(detval.evaluate(document, detections, iou_type="keypoints", sigmas=sigmas), reference)


@pytest.mark.parametrize("lowest", [0.0, 0.1])
def test_big_cells(lowest, threads):
    """Hundreds of objects in a cell are searched in tiles, and a batch of pairs ends in the middle of an image."""
    rng = np.random.default_rng(4)
    document = scene(2, "bbox", 10)[0]
    cells = [{"image_id": image["id"], "category_id": label} for image in document["images"][:2] for label in (2, 7)]

    def boxes(count):
        return np.hstack([rng.integers(-4, 20, (count, 2)), rng.integers(1, 7, (count, 2))]) * 8.0

    objects = [
        cell | {"bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": int(rng.random() < 0.03)}
        for cell, count in zip(cells, (200, 17, 16, 40), strict=True)
        for box in boxes(count)
    ]
    document = document | {"annotations": [objects[i] | {"id": int(i) + 1} for i in rng.permutation(len(objects))]}
    detections = [
        cell | {"bbox": box.tolist(), "score": round(rng.random(), 2)}
        for cell, count in zip(cells, (300, 30, 30, 60), strict=True)
        for box in boxes(count)
    ]
    iou, caps = np.array([lowest, 0.5]), [1, 100, 280]
    result = detval.evaluate(document, detections, iou=iou, max_detections=caps, threads=threads)
    assert_same_arrays(result, reference_eval(document, detections, iouThrs=iou, maxDets=caps))


@pytest.mark.parametrize("shape", ["segm", "keypoints"])
def test_other_shapes_scored_as_boxes(shape):
    document, detections = scene(2, shape, 10)
    assert not any("bbox" in record for record in detections)
    check(document, detections, "bbox")


def test_boxes_scored_as_masks():
    document = scene(2, "segm", 10)[0]
    rng = np.random.default_rng(5)
    detections = [
        {key: record[key] for key in ("image_id", "category_id")}
        | {"bbox": (record["bbox"] + rng.uniform(-3, 3, 4)).tolist(), "score": rng.random()}
        for record in document["annotations"] * 2
    ]
    assert any("rectangle" in warning for warning in check(document, detections, "segm").warnings)


def test_pixels_may_reach_past_a_small_outline():
    document, rng = copy.deepcopy(scene(2, "segm", 10)[0]), np.random.default_rng(6)
    for record in document["annotations"]:
        left, top = rng.integers(0, 150, 2) + 0.4
        record["segmentation"] = [[left, top, left + 1.2, top, left + 1.2, top + 1.2, left, top + 1.2]]
    detections = [
        {key: record[key] for key in ("image_id", "category_id")}
        | {"segmentation": packed(record["segmentation"]), "score": rng.random()}
        for record in document["annotations"][::2]
    ]
    check(document, detections, "segm")


def test_hidden_keypoints_count_as_labelled():
    document, detections = copy.deepcopy(scene(2, "keypoints", 10))
    for record in document["annotations"]:
        record["keypoints"][2::6] = [min(flag, 1) for flag in record["keypoints"][2::6]]
    check(document, detections, "keypoints")


def test_keypoints_with_boxes_take_their_area():
    document, detections = scene(2, "keypoints", 10)
    check(document, [d | {"bbox": [0, 0, 32, 16 * (i % 4)]} for i, d in enumerate(detections)], "keypoints")


def test_boxes_without_area():
    document, detections = copy.deepcopy(scene(2, "bbox", 10))
    for record in (*document["annotations"][::4], *detections[::5]):
        record["bbox"][2] = 0.0
    check(document, detections)


@pytest.mark.parametrize("mark", ["difficult", "ignore"])
def test_marked_objects_count_with_a_warning(mark):
    document, detections = copy.deepcopy(scene(0, "bbox"))
    for record in document["annotations"][::3]:
        record[mark] = 1
    result = detval.evaluate(document, detections)
    assert_same(result, answer(0, "bbox"))
    assert any(mark in warning for warning in result.warnings)


def test_every_record_counts_whatever_its_id():
    document, detections = scene(0, "bbox")
    document = document | {"annotations": [record | {"id": 0} for record in document["annotations"]]}
    assert_same(detval.evaluate(document, detections), answer(0, "bbox"))
