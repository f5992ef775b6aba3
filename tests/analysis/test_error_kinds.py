"""Kinds of error and confusions: for each class, and whichever classes are chosen."""

import json
import re

import numpy as np
import pytest
from pycocotools import mask as rle

import detval
from detval.analysis.error_kinds import KINDS
from tests.analysis.test_analysis import scene_of
from tests.builders.scenes import coco_scene
from tests.conftest import SAMPLE

RUNS = [("coco", "bbox"), ("coco", "segm"), ("coco", "keypoints"), ("voc07", "bbox"), ("lvis", "bbox"), ("dota", "obb")]


def cells_of(matrix):
    return {
        (matrix.labels[row], matrix.labels[column]): count for row, column, count in zip(*matrix.cells, strict=True)
    }


def test_the_samples_stars():
    files = SAMPLE / "coco/instances.json", SAMPLE / "coco/epoch_12.json"
    for errors in (
        detval.evaluate(*files, classes=["star"]).errors(),
        detval.evaluate(*files).errors(classes=["star"]),
    ):
        assert (errors["class"].count, errors["background"].count) == (6, 17)


@pytest.mark.parametrize(("protocol", "iou_type"), RUNS)
def test_choosing_classes_changes_no_diagnosis(protocol, iou_type, threads):
    scene, chosen = coco_scene(4, iou_type.replace("obb", "bbox"), images=12), ["class 3", "class 7"]
    whole = detval.evaluate(*scene, protocol, iou_type)
    part = detval.evaluate(*scene, protocol, iou_type, classes=chosen, threads=threads)
    expected, errors = whole.errors(classes=chosen), part.errors()
    assert errors.kinds == expected.kinds
    assert errors.per_class == {name: whole.errors().per_class[name] for name in chosen}
    for field in ("kind", "nearest", "is_missed"):
        np.testing.assert_array_equal(getattr(errors, field), getattr(expected, field))
    table = whole.detection_table()
    assert (
        part.detection_table()["error"].tolist()
        == np.where(np.isin(table["class"], chosen), table["error"], "").tolist()
    )
    cells = {cell: count for cell, count in cells_of(whole.confusion_matrix(-1)).items() if set(cell) & set(chosen)}
    assert cells_of(part.confusion_matrix(-1)) == cells
    assert errors["class"].count + errors["both"].count > 0


@pytest.mark.parametrize("iou", [0.5, 0.8])
def test_the_column_follows_the_rules_for_each_detection(iou, threads):
    truth, found = coco_scene(5)
    result = detval.evaluate(truth, found, threads=threads)
    table = result.detection_table(iou=iou)

    def kind_of(record):
        best = {True: 0, False: 0}
        for other in truth["annotations"]:
            if other["image_id"] == record["image_id"]:
                is_own = other["category_id"] == record["category_id"]
                best[is_own] = max(best[is_own], rle.iou([record["bbox"]], [other["bbox"]], [0])[0, 0])
        rules = {
            "location": 0.1 <= best[True] < iou,
            "class": best[False] >= iou,
            "duplicate": best[True] >= iou,
            "both": best[False] > 0.1,
        }
        return next((name for name, holds in rules.items() if holds), "background")

    expected = [
        kind_of(record) if outcome == "fp" else "" for record, outcome in zip(found, table["outcome"], strict=True)
    ]
    assert table["error"].tolist() == expected
    errors = result.errors(iou=iou)
    for name, own in errors.per_class.items():
        for kind in list(KINDS)[:-1]:
            assert own[kind].count == ((table["class"] == name) & (table["error"] == kind)).sum()
    assert set(expected) == {"", *KINDS} - {"missed"}
    assert set(result.detection_table(np.inf)["error"]) == {""}


def test_each_class_has_its_own_gain():
    found = [(1, 0, 0.5), (1, 20, 0.9), (2, 40, 0.8)]
    errors = detval.evaluate(*scene_of([(1, 0), (2, 20), (2, 40)], found), "voc12").errors()
    assert errors.per_class["cat"]["class"] == (1, 0.5)  # The false cat goes,
    assert errors.per_class["dog"]["class"] == (0, 0.5)  # and finds the dog.
    assert errors["class"] == (1, 0.5)


def test_a_difficult_object_is_not_background_and_cannot_be_gained():
    truth, found = scene_of([(1, 0), (2, 20), (1, 40)], [(1, 0, 0.9), (1, 20, 0.5), (1, 46, 0.4)])
    for record in truth["annotations"][1:]:
        record["ignore"] = 1
    result = detval.evaluate(truth, found, "voc12")
    assert result.detection_table()["error"].tolist() == ["", "class", "location"]
    assert [kind.gain for kind in result.errors().kinds.values()] == [0] * 6


def test_pooled_classes_are_judged_against_those_left_out():
    result = detval.evaluate(*scene_of([(1, 0), (2, 20)], [(1, 20, 0.9)]), classes=["cat"], class_agnostic=True)
    assert result.detection_table()["error"].tolist() == ["class"]
    assert cells_of(result.confusion_matrix()) == {("dog", "object"): 1, ("object", "(background)"): 1}


def test_a_lower_background_threshold_sees_slighter_overlaps():
    result = detval.evaluate(*scene_of([(1, 0)], [(1, 9, 0.9)]))
    assert result.errors()["background"].count == result.errors(background_iou=0.05)["location"].count == 1
    assert result.errors()["background"].count == 1


def test_objects_on_one_spot_keep_few_pairs():
    result = detval.evaluate(*scene_of([(1, 0)] * 200, [(2, 0, 0.5)] * 100))
    assert len(result.surroundings().overlaps.object) == 16 * 100


def test_explain_gives_each_class_the_same_errors_whichever_are_chosen(run):
    files = SAMPLE / "coco/instances.json", SAMPLE / "coco/epoch_12.json"
    whole, part = (
        json.loads(run("explain", *files, *own, "--json", "-").stdout) for own in ([], ["--classes", "star"])
    )
    assert whole["errors"]["per_class"]["star"] == part["errors"]["kinds"]
    assert re.search(r"^star +6 .* 17 ", run("explain", *files).stdout, re.MULTILINE)
