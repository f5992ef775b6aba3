"""Renaming and merging classes, and a detector trained on COCO against VOC's classes."""

import numpy as np
import pytest

import detval
from detval import InputError
from detval.data.standard_classes import COCO_IDS, COCO_NAMES, VOC_NAMES
from tests.builders.files import (
    DETECTION_FILES,
    DETECTIONS,
    GROUND_TRUTHS,
    NAMED_RESULTS,
    OBJECTS,
    RESULTS,
    coco,
    line,
    rows,
    write,
)

MERGE = {"cat": "pet", "Piñata": "pet"}


def merged(scene):
    return [(image, "pet" if name != "traffic light" else name, *rest) for image, name, *rest in scene]


@pytest.mark.parametrize("drawn", ["coco", "voc", "yolo"])
@pytest.mark.parametrize("found", ["coco", "yolo", "csv"])
def test_a_map_gives_the_result_of_files_that_were_written_so(tmp_path, drawn, found):
    paths = write(tmp_path / "gt", GROUND_TRUTHS[drawn]), write(tmp_path / "dt", DETECTION_FILES[found])
    classes = ["traffic light", "pet"]
    wanted = detval.evaluate(coco(merged(OBJECTS), classes=classes), coco(merged(DETECTIONS), classes=classes), "coco")
    np.testing.assert_equal(detval.evaluate(*paths, "coco", class_map=MERGE).per_class, wanted.per_class)


@pytest.mark.parametrize(
    ("name", "text"), [("m.csv", "From;To\ncat;pet\npiñata;pet"), ("m.yaml", "cat: pet\npiñata: pet")]
)
def test_ids_keep_their_meaning_and_the_map_stays_with_the_ground_truth(tmp_path, name, text):
    truth = detval.load_ground_truth(coco(), class_map=write(tmp_path, {name: text}) / name)
    for found in (RESULTS, NAMED_RESULTS):
        assert rows(detval.load_detections(found, truth)) == sorted(merged(DETECTIONS))


def test_a_map_names_bare_numbers():
    record = RESULTS[0] | {"category_id": 15}
    assert rows(detval.load_detections([record], coco(), class_map={15: "piñata"}))[0][1] == "piñata"


@pytest.mark.parametrize("text", ["from,to\ncat,a\ncat,b", "from,to\ncat,", "from,to\n", "cat,pet"])
def test_bad_maps(tmp_path, text):
    with pytest.raises(InputError, match=r"m\.csv"):
        detval.load_ground_truth(coco(), class_map=write(tmp_path, {"m.csv": text}) / "m.csv")


def test_cocos_list_is_its_own(shared):
    truth = detval.load_ground_truth(shared / "real/coco_val2014_100/instances_val2014_100.json")
    assert (truth.classes.ids, truth.classes.names) == (list(COCO_IDS), list(COCO_NAMES))


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (COCO_NAMES, {}),
        (range(80), {"join_classes": "coco80"}),
        (COCO_IDS, {"join_classes": "coco91"}),
        (range(80), {"names": COCO_NAMES}),
    ],
)
def test_a_detector_trained_on_coco_scores_on_vocs_classes(tmp_path, labels, options):
    truth = write(tmp_path, {"a.txt": "".join(line(name, 0, 0, 9, 9) for name in VOC_NAMES)})
    found = {"image": ["a"] * 80, "label": list(labels), "score": [0.5] * 80, "box": [[0, 0, 9, 9]] * 80}
    result = detval.evaluate(truth, found, "voc12", box_format="xyxy", drop_unknown_classes=True, **options)
    assert (result.metrics["mAP"], len(result.class_names)) == (1, 20)
    assert "couch=sofa" in result.sources["detections"]["spellings"]


def test_a_couch_is_no_sofa_where_a_detector_knows_both():
    found = [RESULTS[0] | {"category_id": name} for name in ("sofa", "couch")]
    loaded = detval.load_detections(found, coco([], classes=["sofa"]), drop_unknown_classes=True)
    assert loaded.label.tolist() == [0, -1]


def test_indexes_skip_roboflows_root_category(tmp_path):
    truth = coco([], first_id=0, classes=["pets", "cat", "dog"])
    for category in truth["categories"]:
        category["supercategory"] = "pets" if category["id"] else "none"
    found = write(tmp_path, {"a 1.txt": line(1, 0.5, 0.5, 0.2, 0.2, 0.9)})
    assert [rows(detval.load_detections(found, truth, **own))[0][1] for own in ({}, {"class_offset": 0})] == [
        "dog",
        "cat",
    ]
