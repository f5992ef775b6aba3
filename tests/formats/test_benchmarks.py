"""Benchmarks' own files, with their ignored regions and flags."""

import json

import pytest

import detval
from detval import InputError
from detval.data.dataset import Flag
from tests.builders.files import write


def odgt(*entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def person(x, tag="person", **more):
    return {"tag": tag, "fbox": [x, 0, 40, 100], "vbox": [x, 0, 40, 30], "hbox": [x + 10, 0, 10, 10], **more}


PEOPLE = [person(0, head_attr={"ignore": 1}), person(100, "mask"), person(200, extra={"ignore": 1}), person(300)]


def crowdhuman(tmp_path, *boxes):
    found = [{"box": box, "score": 1 - place / 10, "tag": 1} for place, box in enumerate(boxes)]
    files = {
        "val.odgt": odgt({"ID": "1,a", "gtboxes": PEOPLE}, {"ID": "2,b", "gtboxes": []}),
        "dump.json": odgt({"ID": "1,a", "width": 400, "height": 100, "dtboxes": found}),
    }
    write(tmp_path, files)
    return tmp_path / "val.odgt", tmp_path / "dump.json"


def test_crowdhuman_excuses_detections_in_ignored_boxes(tmp_path):
    paths = crowdhuman(tmp_path, [105, 5, 10, 20], [205, 5, 10, 20], [0, 0, 40, 100], [300, 0, 40, 100])
    assert detval.load_ground_truth(paths[0]).flags.tolist() == [0, Flag.CROWD, Flag.CROWD, 0]
    assert detval.evaluate(*paths, "coco").metrics["AP"] == pytest.approx(1)
    results = [{"image_id": "1,a.jpg", "category_id": 1, "bbox": [0, 0, 40, 100], "score": 1}]
    assert detval.evaluate(paths[0], results, "voc12").metrics["mAP"] == 0.5


def test_crowdhuman_heads_are_chosen_and_never_guessed(tmp_path):
    paths = crowdhuman(tmp_path, [310, 0, 10, 10])
    for columns in ("bbox=hbox", {"bbox": "hbox"}):
        assert detval.evaluate(*paths, "coco", columns=columns).metrics["AP"] == pytest.approx(1)
    with pytest.raises(InputError, match="bbox=hbox"):
        detval.evaluate(*paths, "coco")


def test_crowdhuman_names_a_damaged_line(tmp_path):
    write(tmp_path, {"a.odgt": odgt({"ID": "a", "gtboxes": []}) + '{"ID": "b", "gtb'})
    with pytest.raises(InputError, match="line 2: not valid JSON"):
        detval.load_ground_truth(tmp_path)
