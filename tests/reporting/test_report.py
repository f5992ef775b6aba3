"""What the HTML report holds."""

import base64
import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pytest
from PIL import Image

import detval
from detval.reporting import album, class_views, detection, make_report, write_classification_report, write_report
from detval.reporting.blocks import Matrix
from detval.reporting.figures import Figure
from detval.stored.runs import Epoch
from tests.analysis.test_analysis import scene_of
from tests.builders.reports import EPOCHS, TRUTH, scene, with_pictures
from tests.builders.scenes import HEIGHT, WIDTH, coco_scene
from tests.conftest import SAMPLE


def sections_of(page):
    return {
        section.name: [block for block in section.blocks if block] for section in page.sections if any(section.blocks)
    }


def examples_of(page):
    return [card for card in page.data["cards"] if "kind" in card]


def galleries_of(page):
    """The worst images, and the likeliest labelling mistakes."""
    return [[page.data["cards"][number] for number in block.settings["cards"]] for block in sections_of(page)["Images"]]


def marks_of(page, card):
    return [page.data["marks"][number] for number in card["marks"]]


def photo_of(page, card):
    return Image.open(io.BytesIO(base64.b64decode(page.data["photos"][card["photo"]].split(",")[1])))


def assert_cells_lead_to_examples(page, section):
    (matrix,) = (block for block in sections_of(page)[section] if isinstance(block, Matrix))
    held = {cell for card in examples_of(page) for cell in card["cells"]}
    for truth, row in zip(matrix.names, matrix.rows, strict=True):
        for prediction, square in zip(matrix.names, row, strict=True):
            assert bool(square.count) == ((truth, prediction) in held)
            expected = {"truth": truth, "prediction": prediction} if square.count else {}
            assert dict(parse_qsl(square.href.partition("?")[2])) == expected


def test_the_command_compares_checkpoints_and_shows_the_best(run, tmp_path):
    finished = run(
        "report", TRUTH, *EPOCHS, "--images", SAMPLE / "images", "--bootstrap", 50, "-o", tmp_path / "r.html"
    )
    text = (tmp_path / "r.html").read_text("utf-8")
    assert (finished.exit_code, finished.stdout) == (0, "")
    assert "The best checkpoint: epoch_12" in text
    assert "Scored against instances.json" in text
    assert f"<dt>AP</dt><dd>{detval.evaluate(TRUTH, EPOCHS[-1]).metrics['AP']:.4f}<small>[" in text
    assert "Detections: epoch_12.json (coco; xywh" in text
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href="|src="|url\()([^")]*)', text))
    assert str(SAMPLE) not in text
    assert len(text) < 1_000_000


def test_the_best_is_set_against_each_other_checkpoint():
    page = make_report(TRUTH, EPOCHS, bootstrap=50)
    results = {path.stem: detval.evaluate(TRUTH, path) for path in EPOCHS}
    assert [view["name"] for view in page.data["rivals"]] == ["epoch_6", "epoch_2"]
    for view in page.data["rivals"]:
        gap, pair = page.comparison.difference("epoch_12", view["name"]), (results["epoch_12"], results[view["name"]])
        assert "by {:.4f} in AP (95% interval [{:.4f}, {:.4f}])".format(gap.value, *gap.interval) in view["verdict"]
        leads = {name: pair[0].per_class[name]["AP"] - row["AP"] for name, row in pair[1].per_class.items()}
        assert view["classes"][0][:2] == [max(leads, key=leads.get), f"{max(leads.values()):.4f}"]
        cards = [page.data["cards"][number] for number in view["cards"]]
        assert [card["title"] for card in cards[:2]] == ["epoch_12", view["name"]]
        assert [card["stressed"] for card in cards] == [int(count) for row in view["images"] for count in row[2:]]


def test_checkpoints_with_a_record_are_drawn_against_their_epochs(monkeypatch):
    epochs = {"epoch_6": Epoch("ema", 6), "epoch_12": Epoch("ema", 12)}
    monkeypatch.setattr(detection, "epoch_of", lambda path: epochs.get(Path(path).stem))
    page = make_report(TRUTH, EPOCHS, bootstrap=20)
    (figure,) = (block for block in sections_of(page)["Checkpoints"] if isinstance(block, Figure))
    _, line, level = figure.chart.series
    values = {row.name: row.value for row in page.comparison.ranking}
    assert (line.label, line.x.tolist(), line.y.tolist()) == ("ema", [6, 12], [values[name] for name in epochs])
    assert level.y.tolist() == [values["epoch_2"]] * 2
    assert "AP against the epoch" in page.html()


def test_every_class_leads_to_its_errors_and_examples():
    truth, found = scene([f"class {i}" for i in range(60)], each=8)
    page, errors = make_report(truth, found), detval.evaluate(truth, found).errors()
    assert {view["name"] for view in page.data["classes"]} == set(errors.per_class)
    for view in page.data["classes"]:
        kinds = {card["kind"] for card in examples_of(page) if view["name"] in card["classes"]}
        assert kinds
        for (cell, count, gain), (kind, own) in zip(
            view["errors"], errors.per_class[view["name"]].items(), strict=True
        ):
            assert (count, gain) == (str(own.count), f"{own.gain:.4f}")
            assert isinstance(cell, list) == (kind in kinds) >= (own.count > 0)
    assert_cells_lead_to_examples(page, "Errors")


def test_only_the_worst_of_very_many_classes_have_a_view(monkeypatch):
    monkeypatch.setattr(class_views, "MOST_FEATURED", 5)
    inputs = scene([f"class {i}" for i in range(30)])
    page, ap = make_report(*inputs), {name: row["AP"] for name, row in detval.evaluate(*inputs).per_class.items()}
    assert [view["name"] for view in page.data["classes"]] == sorted(ap, key=ap.get)[:5]
    assert "Only the worst 5" in page.html()


def test_choosing_a_class_changes_no_caption():
    whole, part = (make_report(TRUTH, EPOCHS[-1], score_threshold=0, **own) for own in ({}, {"classes": ["star"]}))
    told = [
        sorted(
            (c["name"], c["title"], c["kind"], c["text"]) for c in examples_of(page) if c["title"].startswith("star")
        )
        for page in (whole, part)
    ]
    assert {card for card in told[0] if card[2] != "correct"} <= set(told[1])
    assert sum(card[2] == "class" for card in told[1]) == 6
    assert_cells_lead_to_examples(part, "Errors")


def test_no_label_is_called_missing_over_a_difficult_object_or_in_a_crowd(tmp_path):
    truth, found = scene_of([(2, 0), (2, 100)], [(1, 0, 0.9), (1, 110, 0.8)])
    truth["images"][0] |= {"file_name": "a.png", "width": 200, "height": 100}
    truth["annotations"][0]["ignore"] = 1
    truth["annotations"][1] |= {"iscrowd": 1, "bbox": [100, 0, 90, 90]}
    page = make_report(truth, found, protocol="voc12", images=with_pictures(truth, tmp_path), score_threshold=0.5)
    assert [card["text"] for card in examples_of(page)] == [
        "Well placed on an object labelled dog: IoU 1.00. That object is not counted.",
        "No object comes near it in place and size. It lies within a larger dog.",
    ]
    assert len(galleries_of(page)) == 1


@pytest.mark.parametrize(
    ("protocol", "iou_type"),
    [
        ("voc07", "bbox"),
        ("voc12", "polygon"),
        ("lvis", "segm"),
        ("openimages", "bbox"),
        ("dota", "obb"),
        ("ultralytics", "bbox"),
        ("coco", "keypoints"),
    ],
)
def test_every_protocol_and_geometry(protocol, iou_type, tmp_path):
    truth, found = coco_scene(1, {"obb": "bbox", "polygon": "segm"}.get(iou_type, iou_type), images=4)
    for image in truth["images"]:
        image |= {"neg_category_ids": [], "not_exhaustive_category_ids": []}
    options = {"protocol": protocol, "iou_type": iou_type}
    page = make_report(truth, found, images=with_pictures(truth, tmp_path), **options)
    result, (numbers,) = detval.evaluate(truth, found, **options), sections_of(page)["Summary"]
    assert dict(numbers.table.rows)[numbers.first] == result.metrics[result.headline]
    assert page.warnings == result.warnings
    paths = [mark.path for mark in page.data["marks"]]
    assert any(path.count(" ") > 7 for path in paths) == (iou_type in ("segm", "polygon", "keypoints"))
    assert "nan" not in "".join(paths)
    assert_cells_lead_to_examples(page, "Errors")
    text = re.sub(r'"data:[^"]*"', "", page.html())
    assert f"{protocol}, {iou_type}" in text
    assert ("IoU" in text, "OKS" in text) == (iou_type != "keypoints", iou_type == "keypoints")


@pytest.mark.parametrize("skeleton", [[[1, 2], [2, 3], [3, 9]], [[0, 1], [1, 2]]], ids=["from 1", "from 0"])
def test_a_pose_has_the_skeleton_of_its_class(skeleton):
    truth, _ = scene_of([(1, 0)], [])
    truth["categories"][0]["skeleton"], truth["categories"][1]["skeleton"] = skeleton, "none"
    truth["annotations"][0] |= {"keypoints": [1, 2, 2, 5, 6, 2, 0, 0, 0], "area": 100}
    (mark,) = make_report(truth, [], iou_type="keypoints", sigmas=[0.1] * 3).data["marks"]
    assert (mark.path, mark.dots) == ("M1.0 2.0 5.0 6.0", "M1.0 2.0h0M5.0 6.0h0")


def test_no_detections_warn_first():
    page = make_report(TRUTH, [], images=SAMPLE / "images")
    assert page.html().index('id="warnings"') < page.html().index('id="summary"')
    assert "<dt>AP</dt><dd>0.0000" in page.html()
    assert {card["kind"] for card in examples_of(page)} == {"missed"}


def test_nothing_to_find_is_no_error():
    truth, found = scene(["a", "b"])
    assert "No class has anything to find." in make_report(truth | {"annotations": []}, found).html()
    assert examples_of(make_report(truth | {"annotations": []}, [])) == []


def test_a_misread_file_gets_its_likely_reading():
    found = json.loads(EPOCHS[-1].read_text())
    for record in found:
        record["bbox"][2:] = np.add(record["bbox"][:2], record["bbox"][2:]).tolist()
    (table,) = sections_of(make_report(TRUTH, found))["Readings"]
    assert re.search("detection.box.format.{1,2}xyxy", table.table.note)


def test_planted_labelling_mistakes_are_found_in_order_of_confidence(tmp_path):
    truth, _ = scene(["cat", "dog"], each=20)
    found = [
        {key: r[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.5} for r in truth["annotations"]
    ]
    found[25]["score"], found[2]["score"], found[33]["score"] = 0.9, 0.8, 0.7
    truth["annotations"][2]["category_id"] = 2
    truth["annotations"][33]["bbox"] = [90, 20, 20, 20]
    del truth["annotations"][25]
    worst, suspects = galleries_of(make_report(truth, found, images=with_pictures(truth, tmp_path)))
    assert [card["name"] for card in worst] == ["0.png", "3.png", "2.png"]
    told = [(card["name"], card["text"].split("?")[0]) for card in suspects]
    assert told == [("2.png", "A missing label"), ("0.png", "The wrong class"), ("3.png", "A misplaced label")]


@pytest.mark.parametrize("zoom", [2, 20])
@pytest.mark.parametrize("exif", ["apply", "ignore"])
def test_marks_lie_on_their_objects_in_a_turned_and_rescaled_photo(exif, zoom, tmp_path):
    upright = Image.new("RGB", (zoom * WIDTH, zoom * HEIGHT))
    upright.paste("white", [zoom * corner for corner in (100, 20, 110, 26)])
    tags = Image.Exif()
    tags[0x0112] = 6
    (upright.transpose(Image.Transpose.ROTATE_90) if exif == "apply" else upright).save(tmp_path / "a.jpg", exif=tags)
    truth = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": 1, "name": "patch"}],
        "annotations": [],
    }
    found = [{"image_id": 1, "category_id": 1, "bbox": [100, 20, 10, 6], "score": 0.9}]
    page = make_report(truth, found, images=tmp_path, score_threshold=0.5, exif=exif)
    for card in page.data["cards"]:
        photo, (x, y, width, height) = photo_of(page, card), card["wide"]
        corners = np.array(re.findall(r"[\d.]+", marks_of(page, card)[0].path), float).reshape(4, 2)
        corners = (corners - [x, y]) * photo.size / [width, height]
        white = photo.convert("L").point(lambda value: 255 * (value > 128)).getbbox()
        np.testing.assert_allclose([*corners.min(axis=0), *corners.max(axis=0)], white, atol=1.5)
    (example,) = examples_of(page)
    assert 10 < example["close"][2] <= 32 < example["wide"][2]
    assert len(page.data["photos"]) == (1 if zoom == 2 else 2)


def test_photos_of_noise_keep_to_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(album, "PICTURE_BYTES", 60_000)
    truth, found = scene(["cat", "dog"], each=14)
    for image in truth["images"]:
        noise = np.random.default_rng(image["id"]).integers(0, 256, (240, 320, 3), np.uint8)
        Image.fromarray(noise).save(tmp_path / image["file_name"])
    page = make_report(truth, found, images=tmp_path)
    assert 10_000 < sum(map(len, page.data["photos"])) <= 60_000
    assert None not in [card["photo"] for card in page.data["cards"]]


def test_lost_and_broken_images_are_warned_of_and_names_cannot_leave_the_folder(tmp_path):
    truth, _ = scene(["cat"], each=29)
    (folder := tmp_path / "images").mkdir()
    truth["images"][0]["file_name"] = "../outside.png"
    with_pictures(truth, folder)
    (folder / "1.png").write_text("not a picture")
    page = make_report(truth, [], images=folder)
    assert {card["name"] for card in page.data["cards"] if card["photo"] is not None} == {"2.png"}
    assert "'../outside.png'" in page.warnings[-2]
    assert "cannot be read" in page.warnings[-1]


def test_results_that_are_scored_already_give_the_same_page():
    results = {path.stem: detval.evaluate(TRUTH, path) for path in EPOCHS[1:]}
    assert make_report(results, bootstrap=20).data == make_report(TRUTH, EPOCHS[1:], bootstrap=20).data
    assert make_report(results["epoch_6"]).data == make_report(TRUTH, EPOCHS[1]).data
    with pytest.raises(detval.InputError, match="iou: it applies to scoring"):
        make_report(results, iou=0.5)


def test_a_result_without_shapes_has_the_same_errors_and_names_its_examples():
    pages = make_report(detval.evaluate_shards(TRUTH, EPOCHS[-1:])), make_report(TRUTH, EPOCHS[-1])
    sharded, whole = ([[row[1:] for row in view["errors"]] for view in page.data["classes"]] for page in pages)
    assert sharded == whole
    assert pages[0].data["marks"] == []
    assert ("000031.png", "star 0.53") in [(card["name"], card["title"]) for card in examples_of(pages[0])]
    assert_cells_lead_to_examples(pages[0], "Errors")


def test_a_report_does_not_even_import_matplotlib():
    code = "import sys, detval.reporting as r; r.make_report(*sys.argv[1:]).html(); print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, TRUTH, EPOCHS[0]], text=True) == "False\n"


def test_a_table_alone_is_a_classifier(run):
    finished = run("report", SAMPLE / "classifier.csv", "-o", "-")
    accuracy = detval.classification.classify_file(SAMPLE / "classifier.csv").metrics["accuracy"]
    assert f"<dt>accuracy</dt><dd>{accuracy:.4f}" in finished.stdout
    assert_cells_lead_to_examples(make_report(SAMPLE / "classifier.csv"), "Confusion")


@pytest.mark.parametrize(
    ("arguments", "absent", "first"),
    [
        ((["a", "b", "b"], ["a", "a", "b"]), {"Curves", "Thresholds", "Calibration"}, ("sample 2", "b → a", "")),
        (([0, 1, 1], None, [-2.0, 3.0, -0.5]), set(), ("sample 3", "1 → 0", "Scores: 1 -0.50.")),
        (
            ([[1, 0], [1, 1], [0, 0]], None, [[0.9, 0.2], [0.4, 0.7], [0.1, 0.6]]),
            {"Confusion"},
            ("sample 3", "1", "Scores: 1 0.60."),
        ),
    ],
    ids=["labels", "logits", "multi-label"],
)
def test_a_classifier_gets_the_sections_that_suit_it(arguments, absent, first, tmp_path):
    result = detval.evaluate_classification(*arguments)
    page = write_classification_report(result, tmp_path / "r.html")
    every = {"Summary", "Classes", "Class", "Confusion", "Mistakes", "Curves", "Thresholds", "Calibration"}
    assert set(sections_of(page)) == every - absent
    assert tuple(page.data["cards"][0][key] for key in ("name", "title", "text")) == first
    assert result.task in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([TRUTH], "For a detector, add DT"),
        ([SAMPLE / "classifier.csv", "--iou", "0.5"], "iou: it applies to detections"),
        ([TRUTH, EPOCHS[0], "--metric", "AP50"], "several checkpoints"),
        ([TRUTH, EPOCHS[0], "--exif", "ignore"], "applies to --images"),
        ([TRUTH, EPOCHS[0], "--at-iou", "0.51"], "evaluated thresholds"),
        ([TRUTH, EPOCHS[0], "--images", SAMPLE / "coco"], "expected files such as"),
        ([TRUTH, EPOCHS[0], "--class-offset", "40"], "epoch_2.json"),
    ],
)
def test_bad_input_leaves_an_earlier_report_alone(run, tmp_path, arguments, message):
    (report := tmp_path / "r.html").write_text("earlier")
    finished = run("report", *arguments, "-o", report)
    assert (finished.exit_code, report.read_text()) == (2, "earlier")
    assert message in finished.stderr


def test_a_report_never_replaces_an_input(tmp_path):
    source = shutil.copy(EPOCHS[0], tmp_path)
    with pytest.raises(detval.InputError, match="is an input"):
        write_report(TRUTH, [source], source)
    assert (tmp_path / EPOCHS[0].name).read_bytes() == EPOCHS[0].read_bytes()


def test_a_missing_extra_is_named(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    finished = run("report", TRUTH, EPOCHS[0], "-o", tmp_path / "r.html")
    assert finished.exit_code == 2
    assert 'pip install ".[plot]"' in finished.stderr
