"""VOC, DOTA, Open Images and Ultralytics against their naive twins."""

import functools
import json

import numpy as np
import pytest
import shapely

import detval
from detval.options import INTERPOLATIONS
from tests.builders.plain_scenes import (
    IMAGES,
    LABELS,
    SIDE,
    as_coco,
    as_dota,
    as_open_images,
    as_voc,
    plain_scene,
    write_lines,
)
from tests.builders.scenes import reference_eval
from tests.engine import twins
from tests.engine.test_coco import assert_same
from tests.engine.twins import average_precision, of_class

voc_iou = functools.partial(twins.box_iou, pixel=1)


def marked_difficult(drawn):
    return {"difficult": int(drawn["difficult"])}


def assert_ap(result, expected):
    """`expected` maps each class to its AP at each threshold."""
    found = dict(zip(result.class_names, result.ap, strict=True))
    counted = {label: ap for label, ap in expected.items() if not np.isnan(ap).all()}
    assert {label for label, ap in found.items() if not np.isnan(ap).all()} == set(counted)
    np.testing.assert_allclose([found[label] for label in counted], list(counted.values()), rtol=0, atol=1e-12)
    mean = np.mean(list(counted.values()))
    assert 0 < mean < 1
    assert result.metrics[result.headline] == pytest.approx(mean, abs=1e-12)


def voc_hits(objects, detections, label, threshold=0.5, cap=None):
    own = of_class(objects, label), of_class(detections, label)
    return twins.devkit_hits(*own, voc_iou, lambda iou: iou >= threshold, cap)


def voc_ap(objects, detections, interpolation="all-point", thresholds=(0.5,), cap=None):
    return {
        label: [average_precision(*voc_hits(objects, detections, label, t, cap), interpolation) for t in thresholds]
        for label in LABELS
    }


@pytest.mark.parametrize("pixel", [0, 1])
@pytest.mark.parametrize("seed", [0, 1])
def test_scenes_hold_the_hard_cases(seed, pixel):
    objects, detections = plain_scene(seed, pixel)
    on_threshold = tied = with_second_choice = 0
    for found in detections:
        cell = [o for o in of_class(objects, found["label"]) if o["image"] == found["image"]]
        ious = sorted([0, 0, *(twins.box_iou(found["shape"], drawn["shape"], pixel) for drawn in cell)])
        on_threshold += ious[-1] == 0.5
        tied += ious[-1] == ious[-2] >= 0.5
        with_second_choice += ious[-1] > ious[-2] >= 0.5
    assert min(on_threshold, tied, with_second_choice) > 5
    assert len({(d["label"], d["score"]) for d in detections}) < 0.7 * len(detections)


@pytest.mark.parametrize(("protocol", "interpolation"), [("voc07", "11-point"), ("voc12", "all-point")])
@pytest.mark.parametrize("seed", [0, 1])
def test_voc_from_its_files(protocol, interpolation, seed, threads, tmp_path):
    scene = plain_scene(seed, pixel=1)
    result = detval.evaluate(*as_voc(*scene, tmp_path), protocol, threads=threads)
    assert_ap(result, voc_ap(*scene, interpolation))
    for label in LABELS[:3]:
        recall, precision = twins.curve(*voc_hits(*scene, label))
        np.testing.assert_array_equal(result.curve(label).recall, recall)
        np.testing.assert_array_equal(result.curve(label).precision, precision)


@pytest.mark.parametrize("mark", ["difficult", "iscrowd", "ignore"])
def test_voc_on_coco_data(mark):
    scene = plain_scene(0, pixel=1)
    assert_ap(detval.evaluate(*as_coco(*scene, lambda o: {mark: int(o["difficult"])}), "voc12"), voc_ap(*scene))


def test_coco_on_voc_files(tmp_path):
    scene = plain_scene(0)
    result = detval.evaluate(*as_voc(*scene, tmp_path), "coco")
    data = as_coco(*scene, lambda drawn: {"iscrowd": 0, "area": twins.box_area(drawn["shape"])})
    assert_same(result, reference_eval(*data))
    assert any("difficult" in warning for warning in result.warnings)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_voc_thresholds_and_interpolations(interpolation):
    scene, thresholds = plain_scene(1, pixel=1), (0, 0.25, 0.5, 0.75, 1)
    result = detval.evaluate(*as_coco(*scene, marked_difficult), "voc12", iou=thresholds, interpolation=interpolation)
    assert_ap(result, voc_ap(*scene, interpolation, thresholds))


def test_voc_with_several_words_of_thresholds():
    objects, detections = plain_scene(0, pixel=1)
    detections, thresholds = detections[:100], np.linspace(0, 1, 70)
    result = detval.evaluate(*as_coco(objects, detections, marked_difficult), "voc07", iou=thresholds)
    assert_ap(result, voc_ap(objects, detections, "11-point", thresholds))


def test_voc_with_area_ranges_and_caps(threads):
    objects, detections = plain_scene(0, pixel=1)
    ranges, caps, thresholds = {"tiny": (0, 256), "rest": (256, 1024)}, (2, 30), (0.3, 0.5)
    options = {"area_ranges": ranges, "max_detections": caps, "iou": thresholds, "threads": threads}
    result = detval.evaluate(*as_coco(objects, detections, marked_difficult), "voc12", **options)
    assert_ap(result, voc_ap(objects, detections, thresholds=thresholds, cap=30))
    for position, (name, (low, high)) in enumerate(ranges.items(), 1):
        sized = [o | {"difficult": o["difficult"] or not low <= twins.box_area(o["shape"], 1) <= high} for o in objects]
        found = [d | {"excused": not low <= twins.box_area(d["shape"], 1) <= high} for d in detections]
        expected = np.nanmean(list(voc_ap(sized, found, thresholds=thresholds, cap=30).values()))
        assert result.metrics[f"mAP_{name}"] == pytest.approx(expected, abs=1e-12)
        counts = [voc_hits(sized, found, label, 0.5, cap=2) for label in LABELS[:3]]
        assert result.recall[1, :3, position, 0].tolist() == [sum(hits) / positives for hits, positives in counts]


def test_voc_with_pooled_classes_on_some_images():
    scene = plain_scene(0, pixel=1)
    result = detval.evaluate(*as_coco(*scene, marked_difficult), "voc12", class_agnostic=True, image_ids=range(1, 8))
    pooled = ([r | {"label": "object"} for r in side if r["image"] in IMAGES[:7]] for side in scene)
    assert_ap(result, {"object": [average_precision(*voc_hits(*pooled, "object"), "all-point")]})


@pytest.mark.parametrize("protocol", ["voc12", "openimages"])
def test_a_perfect_box_given_by_its_size_passes_threshold_one(protocol):
    document, _ = as_coco(*plain_scene(0))
    rng = np.random.default_rng(0)
    for record in document["annotations"]:
        record["bbox"] = rng.uniform(1, 60, 4).round(2).tolist()
    detections = [record | {"score": 1} for record in document["annotations"]]
    assert detval.evaluate(document, detections, protocol, iou=1).metrics["mAP"] == 1


def turned(record):
    """Half the images stay upright, where IoUs are exactly on the threshold. Both windings occur."""
    position = IMAGES.index(record["image"])
    box = shapely.box(*record["shape"], ccw=record["shape"][2] % 16 < 8)
    if position % 2 == 0:
        noise = np.random.default_rng(int(1e4 * record.get("score", 0) + sum(record["shape"]))).normal(0, 3)
        box = shapely.affinity.rotate(shapely.affinity.rotate(box, noise), 25 * position, origin=(64, 64))
    return record | {"shape": shapely.get_coordinates(box)[:4].ravel().tolist()}


@pytest.mark.parametrize("form", ["dota", "coco"])
def test_dota(form, threads, tmp_path):
    objects, detections = ([turned(record) for record in side] for side in plain_scene(0))
    if form == "dota":
        result = detval.evaluate(*as_dota(objects, detections, tmp_path), threads=threads)
    else:
        result = detval.evaluate(*as_coco(objects, detections, marked_difficult), "dota", threads=threads)
    hits = {
        label: twins.devkit_hits(of_class(objects, label), of_class(detections, label), twins.quad_iou, (0.5).__lt__)
        for label in LABELS
    }
    assert_ap(result, {label: [average_precision(*hits[label], "11-point")] for label in LABELS})
    for label in LABELS[:3]:
        np.testing.assert_array_equal(result.curve(label).tp, np.cumsum(hits[label][0]))


def open_images_scene(seed):
    objects, detections = plain_scene(seed)
    for found in detections[::3]:
        found["score"] = round(found["score"] - 0.5, 1)
    for found in detections[::17]:
        found["score"] = -10
    for found in detections[::19]:
        found["shape"][2] = found["shape"][0]
    return objects, detections


def open_images_ap(objects, detections, labels, names=LABELS):
    def hits(name):
        labelled = {image for image, label, _ in labels if label == name}
        return twins.open_images_hits(of_class(objects, name), of_class(detections, name), labelled)

    return {name: [average_precision(*hits(name), "all-point")] for name in names}


def write_labels(labels, folder):
    return write_lines(folder / "labels.csv", [("ImageID", "LabelName", "Confidence"), *labels], ",")


@pytest.mark.parametrize("seed", [0, 1])
def test_open_images_from_its_files(seed, threads, tmp_path):
    objects, detections = open_images_scene(seed)
    labels = [(image, LABELS[(i + k) % 3], k) for i, image in enumerate(IMAGES[:9]) for k in (0, 1)]
    detections.append(detections[1] | {"image": "elsewhere", "score": 2})
    expected = open_images_ap(objects, detections, labels)
    unlabelled = open_images_ap(objects, detections, [])
    assert any(expected[label] < unlabelled[label] for label in LABELS)
    files = as_open_images(objects, detections, tmp_path)
    result = detval.evaluate(*files, image_labels=write_labels(labels, tmp_path), threads=threads)
    assert result.protocol.name == "openimages"
    assert_ap(result, expected)


def test_open_images_with_a_hierarchy(tmp_path):
    above = {"bird": ["animal"], "cat": ["pet", "animal"], "dog": ["pet", "animal"], "pet": ["animal"]}
    pets = {"LabelName": "pet", "Subcategory": [{"LabelName": "cat"}, {"LabelName": "dog"}]}
    animals = {"LabelName": "animal", "Subcategory": [{"LabelName": "bird"}, pets]}
    hierarchy = tmp_path / "hierarchy.json"
    hierarchy.write_text(json.dumps({"LabelName": "entity", "Subcategory": [animals, {"LabelName": "eel"}]}))
    objects, detections = open_images_scene(0)
    detections += [found | {"label": name} for found in detections[::2] for name in above.get(found["label"], ())]
    labels = [(IMAGES[2], "pet", 0), (IMAGES[7], "cat", 1), (IMAGES[4], "animal", 0)]
    files = as_open_images(objects, detections, tmp_path)
    result = detval.evaluate(*files, image_labels=write_labels(labels, tmp_path), hierarchy=hierarchy)

    objects = [drawn | {"label": name} for drawn in objects for name in (drawn["label"], *above[drawn["label"]])]
    for image, label, is_present in labels.copy():
        related = above[label] if is_present else [name for name in above if label in above[name]]
        labels += [(image, name, is_present) for name in related]
    assert_ap(result, open_images_ap(objects, detections, labels, (*LABELS, "pet", "animal")))


def test_open_images_on_coco_data():
    scene = open_images_scene(0)
    result = detval.evaluate(*as_coco(*scene, lambda drawn: {"iscrowd": int(drawn["group"])}), "openimages")
    assert_ap(result, open_images_ap(*scene, []))


def test_voc_on_open_images_files(tmp_path):
    objects, detections = plain_scene(0, pixel=1)
    detections = [found for found in detections if found["image"] in {drawn["image"] for drawn in objects}]
    files = as_open_images(objects, detections, tmp_path)
    result = detval.evaluate(*files, "voc12", image_sizes=dict.fromkeys(IMAGES, (SIDE, SIDE)))
    assert_ap(result, voc_ap([drawn | {"difficult": drawn["group"]} for drawn in objects], detections))


@pytest.mark.parametrize(("seed", "scale"), [(0, 1), (1, 1), (0, 1.1)])
def test_ultralytics(seed, scale, threads):
    """At the scale 1.1, rounding to single precision decides the IoUs that lie on a threshold."""
    objects, detections = ([r | {"shape": [scale * x for x in r["shape"]]} for r in side] for side in plain_scene(seed))
    detections = [found for found in detections if found["label"] != "dog" or seed == 0]
    data = as_coco(objects, detections, lambda drawn: {"iscrowd": int(drawn["group"])} | marked_difficult(drawn))
    result = detval.evaluate(*data, "ultralytics", threads=threads)

    objects = [drawn for drawn in objects if not drawn["group"]]
    hits = {
        label: [
            twins.ultralytics_hits(of_class(objects, label), of_class(detections, label), percent / 100)
            for percent in range(50, 100, 5)
        ]
        for label in LABELS[:3]
    }
    expected = {label: [average_precision(*counts, "trapezoid") for counts in hits[label]] for label in hits}
    assert_ap(result, expected)
    curves = [([d["score"] for d in twins.by_score(of_class(detections, label))], *hits[label][0]) for label in hits]
    printed = np.mean([ap[0] for ap in expected.values()]), *twins.ultralytics_precision_and_recall(curves)
    assert [result.metrics[name] for name in ("mAP50", "precision", "recall")] == pytest.approx(printed, abs=1e-12)
