"""Which files, format, split, columns and joins are read: never a silent guess, and always said."""

import json
import pickle

import numpy as np
import pytest

import detval
from detval import InputError
from detval.formats import loading
from detval.formats.registry import FORMATS
from tests.builders import files as scene
from tests.builders.files import (
    CLASSES,
    DETECTION_FILES,
    DETECTIONS,
    GROUND_TRUTHS,
    OBJECTS,
    RESULTS,
    centred,
    coco,
    line,
    rows,
    table,
    write,
    xywh,
    yolo,
)
from tests.builders.scenes import plain_coco_files

TABLE = DETECTION_FILES["csv"]["dt.csv"]


@pytest.mark.parametrize("own", FORMATS, ids=lambda own: own.name)
def test_a_format_is_a_module_and_a_line(own, run):
    assert callable(own.module.probe)
    assert callable(own.module.read)
    assert not own.writes or callable(own.writer.write)
    assert own.name in run("eval", "--help").stdout


def test_two_results_in_a_folder(tmp_path):
    folder = write(tmp_path, {"new.csv": TABLE, "old.json": RESULTS[:1]})
    with pytest.raises(InputError, match=r"old\.json.*new\.csv.*detection_format="):
        detval.load_detections(folder, coco())
    assert len(detval.load_detections(folder, coco(), detection_format="csv")) == len(DETECTIONS)


def test_two_files_with_the_same_data_are_one_reading(tmp_path):
    folder = write(tmp_path, {"a.csv": TABLE, "b.json": RESULTS})
    assert rows(detval.load_detections(folder, coco())) == sorted(DETECTIONS)
    write(tmp_path, {"b.json": [RESULTS[0] | {"score": 0.1}, *RESULTS[1:]]})
    with pytest.raises(InputError, match="2 readings"):
        detval.load_detections(folder, coco())


def test_a_damaged_result_does_not_yield_to_a_stale_one(tmp_path):
    folder = write(tmp_path, {"new.json": json.dumps(RESULTS)[:-20], "old.json": RESULTS})
    with pytest.raises(InputError, match=r"new\.json.*old\.json"):
        detval.load_detections(folder, coco())


def test_what_was_read_is_said_everywhere(tmp_path, run, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"gt.json": coco(), "run/old.json": RESULTS, "run/log.csv": "epoch,loss\n1,2\n"}))
    found = {"format": "coco", "box_format": "xywh", "classes": "by id", "images": "by id", "not_read": ["run/log.csv"]}
    sources = {
        "ground_truth": {"path": "gt.json", "format": "coco", "box_format": "xywh"},
        "detections": {"path": "run/old.json", **found},
    }
    assert detval.evaluate("gt.json", "run").sources == sources
    assert json.loads(run("eval", "gt.json", "run", "--json", "-").stdout)["sources"] == sources
    for command in ("eval", "explain", "compare"):
        *_, truth, detections = run(command, "gt.json", "run").stdout.splitlines()
        assert truth == "Ground truth: gt.json (coco; xywh)"
        assert detections.endswith(": run/old.json (coco; xywh; classes by id; images by id; not read: run/log.csv)")


def test_a_result_beside_its_inputs_is_no_input(tmp_path, run):
    folder = write(tmp_path, {"gt.json": coco(), "dt.json": RESULTS})
    for _ in range(2):
        assert run("eval", folder / "gt.json", folder, "--json", folder / "result.json").exit_code == 0


def test_the_ground_truth_does_not_depend_on_the_detections(tmp_path):
    files = {f"Annotations/{name}": text for name, text in GROUND_TRUTHS["voc"].items()}
    truth = write(tmp_path / "voc", files | {"ImageSets/Main/val.txt": "a 1", "ImageSets/Main/test.txt": "a 1\ncafé"})
    runs = {
        name: write(tmp_path / name, {f"comp4_det_{name}_cat.txt": "a 1 0.5 10 20 60 70"}) for name in ("val", "test")
    }
    with pytest.raises(InputError, match='split="test" or split="val"'):
        detval.compare(truth, runs)
    scores = [
        {
            name: own.metrics
            for name, own in detval.compare(truth, dict(order), split="test", bootstrap=2).results.items()
        }
        for order in (runs.items(), reversed(runs.items()))
    ]
    assert scores[0] == scores[1]


def centres(scene_rows, header):
    return table(header, [(image, name, *score, *centred(box)) for image, name, box, *score in scene_rows])


@pytest.mark.parametrize(
    ("side", "option"), [("dt.csv", 'detection_box_format="cxcywh"'), ("gt.csv", 'box_format="cxcywh"')]
)
def test_a_convention_that_scores_far_worse_is_refused_and_never_replaced(tmp_path, side, option):
    files = {"gt.csv": GROUND_TRUTHS["csv"]["gt.csv"], "dt.csv": TABLE}
    files[side] = (
        centres(DETECTIONS, "image,class,score,x,y,w,h")
        if side == "dt.csv"
        else centres(OBJECTS, "image,class,x,y,w,h")
    )
    paths = write(tmp_path, files) / "gt.csv", tmp_path / "dt.csv"
    with pytest.raises(InputError, match=rf"{side}.*\(xywh\) gives an AP50 of 0\.000.*gives 0\.750.*{option}"):
        detval.evaluate(*paths, "voc12")
    assert detval.evaluate(*paths, "voc12", box_format="cxcywh").metrics["mAP"] == pytest.approx(scene.MEAN_AP)
    assert detval.evaluate(*paths, "voc12", box_format="xywh").metrics["mAP"] == 0


@pytest.mark.parametrize(("right", "as_centres", "is_refused"), [(4, 6, False), (3, 7, True), (0, 0, False)])
def test_another_reading_must_be_twice_as_good(tmp_path, right, as_centres, is_refused):
    """Each box is a class of its own, so AP50 is the share of boxes that a reading gets right."""
    objects = [("a 1", f"c{i}", (10.0, 20.0, 60.0, 70.0)) for i in range(10)]
    written = [xywh] * right + [centred] * as_centres + [lambda box: (150, 0, 9, 9)] * 10
    found = table(
        "image,class,score,x,y,w,h", [(*row[:2], 0.5, *own(row[2])) for row, own in zip(objects, written, strict=False)]
    )
    arguments = coco(objects, classes=[row[1] for row in objects]), write(tmp_path, {"dt.csv": found})
    if is_refused:
        with pytest.raises(InputError, match="two readings"):
            detval.evaluate(*arguments)
    else:
        assert detval.evaluate(*arguments).metrics["AP50"] == pytest.approx(right / 10)


def test_another_reading_must_also_be_a_tenth_better(tmp_path):
    objects = [("a 1", f"c{i}", (10.0, 20.0, 60.0, 70.0)) for i in range(20)]
    found = write(tmp_path, {"dt.csv": centres([(*objects[0], 0.5)], "image,class,score,x,y,w,h")})
    assert detval.evaluate(coco(objects, classes=[row[1] for row in objects]), found).metrics["AP50"] == 0


def test_a_clean_coco_file_is_read_once_however_low_its_score(monkeypatch):
    reads, read = [], loading.read_source
    monkeypatch.setattr(loading, "read_source", lambda *arguments: reads.append(1) or read(*arguments))
    assert detval.evaluate(coco(), [record | {"bbox": [0, 0, 1, 1]} for record in RESULTS]).metrics["AP"] == 0
    assert len(reads) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"box_format": "xyxy"},
        {"angle_format": "degrees-cw"},
        {"split": "val"},
        {"columns": "class=kind"},
        {"class_offset": 1},
        {"join_classes": "index"},
        {"names": ["cow"]},
        {"class_map": {"cow": "cat"}},
        {"image_sizes": {"cow": (1, 1)}},
    ],
    ids=str,
)
def test_an_option_that_cannot_apply_is_refused(options):
    with pytest.raises(InputError, match=f"^{next(iter(options))}: found|ground truth"):
        detval.evaluate(coco(), scene.NAMED_RESULTS, **options)


def test_an_option_may_agree_with_the_file_or_apply_to_one_checkpoint(tmp_path):
    assert detval.evaluate(coco(), scene.NAMED_RESULTS, box_format="xywh", names=CLASSES).metrics["AP50"] > 0.7
    runs = {"json": RESULTS, "text": write(tmp_path, DETECTION_FILES["text"])}
    assert len(detval.compare(coco(), runs, box_format="xyxy", bootstrap=2).groups) == 1


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (DETECTION_FILES["text"], "yolo"),
        (DETECTION_FILES["yolo"], "voc"),
        ({"Task1_cat.txt": "café 0.9 0 0 9 0 9 9 0 9"}, "voc"),
        ({"dt.json": RESULTS}, "createml"),
        ({"dt.json": RESULTS}, "pickle"),
    ],
)
def test_a_named_format_is_the_one_read(tmp_path, files, named):
    with pytest.raises(InputError):
        detval.load_detections(write(tmp_path, files), coco(), detection_format=named)


def test_names_beat_a_list_beside_the_labels_on_both_sides(tmp_path):
    stale = {"classes.txt": "x\ny\nz"}
    truth = write(tmp_path / "gt", yolo() | stale)
    found = write(tmp_path / "dt", yolo(DETECTIONS) | stale)
    result = detval.evaluate(truth, found, "voc12", names=CLASSES, image_sizes=scene.SIZES)
    assert (result.class_names, result.metrics["mAP"]) == (CLASSES, pytest.approx(scene.MEAN_AP))


def test_stated_sizes_beat_those_of_the_source():
    assert detval.load_ground_truth(coco(), image_sizes={"café.jpg": (7, 8)}).images.sizes[:2].tolist() == [
        [200, 100],
        [7, 8],
    ]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("image,label,class", "café,cat,piñata"),
        ("image,filename,class", "café,a 1,cat"),
        ("image,class,class", "café,cat,x"),
    ],
)
def test_two_columns_for_one_field(tmp_path, header, cells):
    folder = write(tmp_path, {"dt.csv": f"{header},score,xmin,ymin,xmax,ymax\n{cells},0.5,1,2,3,4\n"})
    with pytest.raises(InputError, match=r"2 readings.*the column.*detection_columns="):
        detval.load_detections(folder, coco())


def test_two_keys_for_one_field():
    record = {"image_id": 1, "label": "cat", "class": "piñata", "bbox": [0, 0, 9, 9], "score": 0.5}
    with pytest.raises(InputError, match="the key 'label'; the key 'class'"):
        detval.load_detections([record], coco())
    assert rows(detval.load_detections([record | {"class": 7}], coco()))[0][1] == "cat"


def test_data_above_the_header_is_refused_and_a_title_is_said(tmp_path):
    header, *lines = TABLE.splitlines(keepends=True)
    with pytest.raises(InputError, match=r"line 1: found .* above the table"):
        detval.load_detections(write(tmp_path, {"dt.csv": "".join([lines[0], header, *lines[1:]])}), coco())
    result = detval.evaluate(coco(), write(tmp_path, {"dt.csv": f"Run 3,,,,,,\n{TABLE}# done\n"}))
    assert result.sources["detections"]["not_read"] == ["1 comment", "1 line above the table"]


@pytest.mark.parametrize("later", ["ok", '3" wide'])
def test_an_open_quote_swallows_no_rows(tmp_path, later):
    notes = ["note", '"blurry', "ok", later, "ok"]
    text = "".join(f"{row},{note}\n" for row, note in zip(TABLE.splitlines(), notes, strict=True))
    with pytest.raises(InputError, match="line 2: found a quote"):
        detval.load_detections(write(tmp_path, {"dt.csv": text}), coco())


def test_a_cell_may_hold_several_lines(tmp_path):
    text = 'image,class,xmin,ymin,xmax,ymax,note\na,cat,0,0,9,9,"one,\ntwo"\nb,cat,0,0,9,9,\n'
    assert len(detval.load_ground_truth(write(tmp_path, {"gt.csv": text}))) == 2


def test_names_that_start_with_a_hash(tmp_path):
    truth = write(tmp_path / "gt", {"#1.txt": "#a 0 0 9 9\n# a comment\n", "1.txt": "b 0 0 9 9\n#b 1 1 5 5\n"})
    result = detval.evaluate(truth, write(tmp_path / "dt", {"#a.txt": "#1 0.5 0 0 9 9\n"}), "voc12", box_format="xyxy")
    assert {name: (row["AP"], row["objects"]) for name, row in result.per_class.items()} == {"#a": (1, 1), "b": (0, 1)}
    assert "1 row commented out" in result.sources["ground_truth"]["not_read"]


@pytest.mark.parametrize(
    ("known", "named", "found"),
    [
        (["cam1/1.jpg", "cam1/2.jpg"], ["cam1/1.jpg", "cam2/2.jpg"], None),
        (["cam1/1.jpg", "cam2/2.jpg"], ["cam2/1.jpg"], None),
        (["a/img/1.jpg", "a/img/2.jpg"], ["a/img/1.jpg", "b/img/2.jpg"], None),
        (["images/1.jpg", "images/2.jpg"], ["C:\\x\\2.jpg", "C:\\y\\1.jpg"], [1, 0]),
        (["a/img/1.jpg", "b/img/1.jpg"], ["/data/b/img/1.jpg"], [1]),
    ],
)
def test_folders_tell_images_apart(known, named, found):
    truth = {"images": [{"id": key, "file_name": name} for key, name in enumerate(known, 1)], "annotations": []}
    records = [{"image_id": name, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.5} for name in named]
    if found:
        assert detval.load_detections(records, truth).image.tolist() == found
    else:
        with pytest.raises(InputError, match="expected an image of the ground truth"):
            detval.load_detections(records, truth)


def test_an_image_set_of_numbers_that_are_ids_and_stems(tmp_path):
    truth = coco([], images=["2", "1"])
    with pytest.raises(InputError, match="2 readings of its images: ids; file names"):
        detval.load_ground_truth(truth, image_set=write(tmp_path, {"set.txt": "1"}) / "set.txt")
    assert detval.load_ground_truth(truth, image_set=["1.jpg"]).selected.tolist() == [False, True]
    assert detval.load_ground_truth(truth, image_set=[1]).selected.tolist() == [True, False]


def test_digits_that_may_be_names_or_indexes(tmp_path):
    truth = write(tmp_path / "gt", {"a.txt": line(2, 0.5, 0.5, 0.2, 0.2), "classes.txt": "0\n1\n10\n2"})

    def name_read(heading, **options):
        found = write(tmp_path / "dt", {"dt.csv": f"image,{heading},score,x1,y1,x2,y2\na,2,0.5,0,0,.5,.5\n"})
        return rows(detval.load_detections(found, truth, **options))[0][1]

    assert (name_read("class_name"), name_read("class_id"), name_read("class", join_classes="name")) == ("2", "10", "2")
    with pytest.raises(InputError, match=r"by index \(2 is '10'\); by name \(2 is '2'\)"):
        name_read("class")


def test_digits_under_a_key_for_names_are_not_taken_for_ids():
    truth = coco()
    for category, name in zip(truth["categories"], ("50", "30", "80"), strict=True):
        category["name"] = name
    found = [{"image_id": truth["images"][0]["id"], "class_name": "30", "bbox": [0, 0, 9, 9], "score": 0.5}]
    assert rows(detval.load_detections(found, truth))[0][1] == "30"


def test_a_tables_angle_counts_under_bbox(tmp_path):
    truth = write(tmp_path, {"gt.csv": "image,class,cx,cy,w,h,rotation\na,ship,50,50,40,10,90\n"})
    found = [{"image_id": "a", "category_id": "ship", "bbox": [45, 30, 10, 40], "score": 0.5}]
    assert detval.evaluate(truth, found).metrics["AP"] == pytest.approx(1)


def test_a_pickles_classes_are_in_the_order_of_the_file(tmp_path):
    truth = coco()
    truth["categories"].reverse()
    cells = [[np.array([[0, 0, 9, 9, 0.5]] * (label == 0)).reshape(-1, 5) for label in range(3)] for _ in range(3)]
    found = write(tmp_path, {"dt.pkl": pickle.dumps(cells)})
    assert {row[1] for row in rows(detval.load_detections(found, truth))} == {CLASSES[-1]}


def test_only_the_ground_truth_of_two_open_tables_is_misread(tmp_path):
    found = table(
        "image,class,score,x,y,w,h", [(image, name, score, *xywh(box)) for image, name, box, score in DETECTIONS]
    )
    write(tmp_path, {"gt.csv": centres(OBJECTS, "image,class,x,y,w,h"), "dt.csv": found})
    options = 'detection_box_format="xywh", box_format="cxcywh"'
    with pytest.raises(InputError, match=rf"gt\.csv: found two readings of its box format.*{options}"):
        detval.evaluate(tmp_path / "gt.csv", tmp_path / "dt.csv")


def test_image_ids_that_are_the_stems_of_other_files():
    truth = coco()
    for image, stem in zip(truth["images"], (2, 1, 3), strict=True):
        image["file_name"] = f"{stem}.jpg"
    by_stem = [record | {"image_id": 3 - record["image_id"]} for record in RESULTS]
    with pytest.raises(InputError, match=r'\(by id\) gives an AP50 of 0\.000.*join_images="name"'):
        detval.evaluate(truth, by_stem)
    wanted = detval.evaluate(truth, RESULTS).metrics["AP"]
    assert detval.evaluate(truth, by_stem, join_images="name").metrics["AP"] == wanted > 0.5


def test_a_few_boxes_outside_the_image_do_not_make_the_score_the_last_number(tmp_path):
    lines = ["cat 0.95 0.1 0.5 0.2 0.2\n"] * 9 + ["cat 0.95 0.99 0.5 0.3 0.2\n"]
    assert set(detval.load_detections(write(tmp_path, {"a 1.txt": "".join(lines)}), coco()).score) == {0.95}


def test_two_sets_of_columns_for_the_box(tmp_path):
    header = "image,class,xmin,ymin,xmax,ymax,cx,cy,w,h\n"
    assert len(detval.load_ground_truth(write(tmp_path, {"gt.csv": header + "a,cat,0,0,20,20,10,10,20,20"}))) == 1
    with pytest.raises(InputError, match="2 readings of its box: xmin, ymin, xmax, ymax; cx, cy"):
        detval.load_ground_truth(write(tmp_path, {"gt.csv": header + "a,cat,0,0,20,20,50,50,20,20"}))


def test_a_split_is_not_taken_for_another(tmp_path):
    folder = write(tmp_path, {"train2017/gt.json": coco(), "valid/gt.json": coco([])})
    assert [len(detval.load_ground_truth(folder, split=own)) for own in ("Train", "val")] == [len(OBJECTS), 0]
    with pytest.raises(InputError, match="split: found 'test'"):
        detval.load_ground_truth(folder, split="test")


def test_a_certain_claim_is_the_one_that_asking_every_format_gives(tmp_path, monkeypatch):
    files = plain_coco_files(tmp_path)
    certain = detval.evaluate(*files).sources
    monkeypatch.setattr("detval.formats.coco.reader._is_plainly_coco", lambda request: False)
    assert detval.evaluate(*files).sources == certain
