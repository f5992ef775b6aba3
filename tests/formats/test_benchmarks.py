"""Benchmarks' own files, with their ignored regions and flags."""

import json

import pytest

import detval
from detval import InputError
from detval.data.dataset import Flag
from tests.builders.files import rows, write, zipped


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
    with pytest.raises(InputError, match=r"not valid JSON: .* line 2"):
        detval.load_ground_truth(tmp_path)


def kitti(name, box, score=""):
    return f"{name} 0.00 0 -1.57 {box} 1.5 1.6 3.9 2.1 1.7 20.5 -1.1 {score}\n"


def test_kitti_dont_care_excuses_every_class(tmp_path):
    objects = kitti("Car", "0 0 40 20") + kitti("DontCare", "100 0 200 100") + kitti("traffic light", "50 0 60 30")
    inside = kitti("Car", "110 10 120 20", 0.9) + kitti("traffic light", "110 10 120 20", 0.9)
    found = kitti("Car", "0 0 40 20", 0.5) + kitti("traffic light", "50 0 60 30", 0.5)
    calibration = "P0: " + " ".join(["7.1e+02"] * 12)
    files = {
        "training/label_2/000001.txt": objects,
        "training/label_2/000002.txt": "",
        "data/000001.txt": inside + found,
    }
    write(tmp_path, files | {"training/calib/000001.txt": calibration})
    result = detval.evaluate(tmp_path / "training", tmp_path / "data")
    assert {name: own["AP"] for name, own in result.per_class.items()} == pytest.approx({"Car": 1, "traffic light": 1})
    assert any("not KITTI's official numbers" in warning for warning in result.warnings)


def test_kitti_results_need_a_score(tmp_path):
    write(tmp_path, {"gt/a.txt": kitti("Car", "0 0 4 2"), "dt/a.txt": kitti("Car", "0 0 4 2")})
    with pytest.raises(InputError, match=r"a\.txt: line 1: found 14 numbers after the class, expected .* a score"):
        detval.evaluate(tmp_path / "gt", tmp_path / "dt")


def test_visdrone_regions_flags_and_others(tmp_path):
    regions = "100,0,20,100,0,0,0,0,\n120,0,20,100,0,0,0,0,\n"
    # Neither region covers half of the second car, but together they do.
    objects = "0,0,40,20,1,4,0,0,\n105,0,60,20,1,4,0,1,\n0,50,20,20,0,4,0,0,\n50,50,20,20,0,11,0,0,\n"
    excused = "102,60,10,10,0.9,4,-1,-1\n105,0,60,20,0.9,4,-1,-1\n0,50,20,20,0.9,4,-1,-1\n50,50,20,20,0.9,11,-1,-1\n"
    found = "50,50,20,20,0.6,4,-1,-1\n0,0,40,20,0.5,4,-1,-1\n"
    write(tmp_path, {"annotations/a.txt": regions + objects, "found/a.txt": excused + found})
    result = detval.evaluate(tmp_path / "annotations", tmp_path / "found")
    assert result.metrics["AP"] == result.per_class["car"]["AP"] == pytest.approx(0.5)
    assert any("not VisDrone's official numbers" in warning for warning in result.warnings)
    assert result.sources["detections"]["not_read"] == ["1 row of classes that VisDrone never scores"]


def test_visdrone_results_that_count_classes_from_0(tmp_path):
    write(tmp_path, {"gt/a.txt": "0,0,40,20,1,1,0,0", "dt/a.txt": "0,0,40,20,0.9,0,-1,-1"})
    assert detval.evaluate(tmp_path / "gt", tmp_path / "dt", class_offset=1).metrics["AP"] == pytest.approx(1)


def test_visdrone_videos(tmp_path):
    labels = {f"gt/{name}.txt": f"2,7,{x},0,40,20,1,4,0,0\n" for name, x in (("uav1", 0), ("uav2", 50))}
    write(tmp_path, labels | {"dt/uav2.txt": "2,-1,50,0,40,20,0.9,4,-1,-1\n"})
    assert detval.load_ground_truth(tmp_path / "gt").images.file_names[-1] == "uav2/0000002.jpg"
    assert detval.evaluate(tmp_path / "gt", tmp_path / "dt", "voc12").per_class["car"]["AP"] == 0.5


SEQUENCE = {
    # A pedestrian, a static person, and a vehicle that is a distractor in MOT20 alone.
    "gt/gt.txt": "1,1,0,0,20,50,1,1,0.9\n1,2,100,0,20,50,0,7,1\n2,3,200,0,20,50,0,6,1\n",
    "det/det.txt": "1,-1,100,0,20,50,0.9\n2,-1,200,0,20,50,0.8\n1,-1,0,0,20,50,0.7\n3,-1,0,0,20,50,0.1\n",
    "seqinfo.ini": "[Sequence]\nseqLength=3\nimWidth=640\nimHeight=480\n",
}


@pytest.mark.parametrize(("name", "expected"), [("MOT17-02", 0.5), ("MOT20-01", 1)])
def test_mot_distractors_and_empty_frames(tmp_path, name, expected):
    folder = write(tmp_path / name, SEQUENCE)
    truth = detval.load_ground_truth(folder)
    assert (truth.images.ids, truth.images.sizes[2].tolist()) == (["000001", "000002", "000003"], [640, 480])
    assert detval.evaluate(truth, folder).metrics["AP"] == pytest.approx(expected)


def test_mot_sequences_stay_apart(tmp_path):
    write(tmp_path, {f"train/{name}/{path}": text for name in "AB" for path, text in SEQUENCE.items()})
    write(tmp_path, {"tracks/B.txt": "1,5,0,0,20,50,0.9,-1,-1,-1\n"})
    named = [{"image_id": "B/img1/000001.jpg", "category_id": 1, "bbox": [0, 0, 20, 50], "score": 1}]
    for found in (tmp_path / "tracks", named):
        assert rows(detval.load_detections(found, tmp_path / "train"))[0][1:3] == ("pedestrian", (0, 0, 20, 50))
        assert detval.load_detections(found, tmp_path / "train").image.tolist() == [3]
    images = [{"id": key, "file_name": f"{name}/img1/000001.jpg"} for key, name in ((1, "A"), (2, "B"))]
    converted = {"images": images, "annotations": [], "categories": [{"id": 1, "name": "person"}]}
    assert detval.load_detections(tmp_path / "tracks", converted).image.tolist() == [1]


def test_mot15_holds_positions_where_others_hold_classes(tmp_path):
    write(tmp_path, {"gt.txt": "1,1,0,0,20,50,1,7.0,4.5,0\n1,2,50,0,20,50,0,-3.2,1.5,0\n"})
    truth = detval.load_ground_truth(tmp_path / "gt.txt")
    assert (rows(truth), truth.flags.tolist()) == ([("000001", "pedestrian", (0, 0, 20, 50))], [0])


def test_mot_as_cvat_exports_it(tmp_path):
    files = {"gt/gt.txt": "1,1,0,0,20,50,1,2,1.0\n1,2,50,0,20,50,0,1,1.0\n", "gt/labels.txt": "cat\ndog"}
    truth = detval.load_ground_truth(zipped(tmp_path / "export.zip", files))
    assert ([truth.classes.names[label] for label in truth.label], truth.flags.tolist()) == (["dog", "cat"], [0, 1])


def test_a_mot_row_that_is_cut_short(tmp_path):
    write(tmp_path, {"gt.txt": SEQUENCE["gt/gt.txt"] + "2,1,0,0,20,5"})
    with pytest.raises(InputError, match="line 4: found 6 fields"):
        detval.load_ground_truth(tmp_path / "gt.txt")


CAT = {
    "images": [{"id": 7, "file_name": "two.jpg", "width": 200, "height": 100}],
    "categories": [{"id": 3, "name": "tabby cat"}],
    "annotations": [],
}


@pytest.mark.parametrize("path", ["data/two.jpg", r"C:\data\two.jpg", r"new\two.jpg", r"C:\\data\\two.jpg"])
def test_darknet_json_with_unescaped_backslashes(tmp_path, path):
    box = {"center_x": 0.5, "center_y": 0.5, "width": 0.25, "height": 0.5}
    found = json.dumps({"class_id": 0, "name": "tabby cat", "relative_coordinates": box, "confidence": 0.9})
    write(tmp_path, {"result.json": f'[{{"frame_id":1, "filename":"{path}", "objects": [{found}]}}]'})
    assert rows(detval.load_detections(tmp_path / "result.json", CAT))[0][1:3] == ("tabby cat", (75, 25, 125, 75))


def test_darknet_console_output(tmp_path):
    start = " 0 conv 32 3 x 3/ 1 416 x 416 x 3\nEnter Image Path: C:\\data\\two.jpg: Predicted in 17.1 milli-seconds.\n"
    write(tmp_path, {"a.txt": start + "tabby cat: 98%\t(left_x:   -2   top_y:  10   width:  32   height:  40)\n"})
    found = detval.load_detections(tmp_path / "a.txt", CAT)
    assert (rows(found)[0][1:3], found.score.tolist()) == (("tabby cat", (-2, 10, 30, 50)), [0.98])
    write(tmp_path, {"a.txt": start + "tabby cat: 98%\n"})
    with pytest.raises(InputError, match=r"line 3: .* -ext_output"):
        detval.load_detections(tmp_path / "a.txt", CAT)


def test_dota_task_2_adds_a_pixel_to_upright_boxes(tmp_path):
    write(tmp_path, {"gt/P1.txt": "10 10 20 10 20 20 10 20 ship 0", "dt/Task2_ship.txt": "P1 0.9 13.5 10 23.5 20"})
    paths = tmp_path / "gt", tmp_path / "dt"
    assert detval.evaluate(*paths).metrics["mAP"] == pytest.approx(1)  # The IoU is 7.5 / 14.5.
    assert detval.evaluate(*paths, iou_type="obb").metrics["mAP"] == 0  # It is 6.5 / 13.5.


def test_another_protocol_than_the_benchmarks_own_is_announced(tmp_path):
    paths = crowdhuman(tmp_path, [0, 0, 40, 100])
    said = [
        any("CrowdHuman's official" in text for text in detval.evaluate(*paths, own).warnings) for own in (None, "coco")
    ]
    assert said == [False, True]
