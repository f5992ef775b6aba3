"""detval convert: the same scores after a round trip, an account of what is lost, and safe output."""

import copy
import json
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

import detval
from detval.conversion import convert
from tests.builders.scenes import coco_scene, reference_eval
from tests.conftest import SAMPLE

COCO_TRUTH, COCO_RESULTS = SAMPLE / "coco/instances.json", SAMPLE / "coco/epoch_6.json"
VOC_TRUTH, VOC_RESULTS = SAMPLE / "voc", SAMPLE / "voc/results/epoch_6"
# Each target under the protocol whose flags it can hold.
TARGETS = [("coco", "coco"), ("voc", "voc12"), ("yolo", "ultralytics")]
REAL_FORMATS = "coco_format_v1 coco_format_v2 cvat_format imagenet_format labelme_format openimages_format".split()
REAL_FORMATS += ["pascalvoc_format", "yolo_format"]


def converted(folder, truth, detections, to, **options):
    """Both sides in the format `to`, as arguments of `evaluate`."""
    outputs = folder / f"truth_{to}", folder / f"found_{to}"
    convert(truth, outputs[0], to, **options)
    convert(detections, outputs[1], to, ground_truth=truth, **options)
    sizes = {"image_sizes": outputs[0] / "image_sizes.json"} if to == "yolo" else {}
    return {"ground_truth": outputs[0], "detections": outputs[1], **sizes}


def same_scores(result, expected):
    return result.metrics == pytest.approx(expected.metrics, abs=1e-12, nan_ok=True)


def document(files=("a.jpg",), names=("cat",), **fields):
    """An object for each pair of image and class."""
    pairs = [(image, label) for image in range(1, len(files) + 1) for label in range(1, len(names) + 1)]
    return {
        "images": [{"id": i, "file_name": name, "width": 200, "height": 100} for i, name in enumerate(files, 1)],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names, 1)],
        "annotations": [{"image_id": i, "category_id": c, "bbox": [10, 20, 40, 60], **fields} for i, c in pairs],
    }


def as_results(truth):
    return [record | {"score": 0.5} for record in truth["annotations"]]


def tree(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize(("to", "protocol"), TARGETS)
@pytest.mark.parametrize("sources", [(COCO_TRUTH, COCO_RESULTS), (VOC_TRUTH, VOC_RESULTS)], ids=["coco", "voc"])
def test_the_sample_scores_the_same_in_every_format(tmp_path, sources, to, protocol):
    expected = detval.evaluate(*sources, protocol)
    assert expected.metrics[expected.headline] > 0.1
    assert same_scores(detval.evaluate(protocol=protocol, **converted(tmp_path, *sources, to)), expected)


@pytest.mark.parametrize("name", REAL_FORMATS)
def test_real_data_scores_the_same_after_all_three_formats(shared, tmp_path, name):
    root = shared / "real/voc2012_100_multiformat"
    truth = detval.load_ground_truth(root / "gts" / name, image_sizes=root / "gts/coco_format_v2/instances_v2.json")
    found = detval.load_detections(root / "dets/abs_xyx2y2", truth, names=root / "voc.names", box_format="xyxy")
    expected = {protocol: detval.evaluate(truth, found, protocol) for _, protocol in TARGETS}
    for to, protocol in TARGETS:  # Each starts from the last one's output.
        files = converted(tmp_path, truth, found, to)
        truth = detval.load_ground_truth(files["ground_truth"], image_sizes=files.get("image_sizes"))
        found = detval.load_detections(files["detections"], truth)
        assert same_scores(detval.evaluate(truth, found, protocol), expected[protocol])
    assert same_scores(detval.evaluate(**converted(tmp_path / "back", truth, found, "coco")), expected["coco"])


def test_pycocotools_takes_converted_voc(tmp_path):
    files = converted(tmp_path, VOC_TRUTH, VOC_RESULTS, "coco")
    reference = reference_eval(read(files["ground_truth"]), read(files["detections"]))
    assert list(reference.stats) == list(detval.evaluate(VOC_TRUTH, VOC_RESULTS, "coco").metrics.values())
    assert same_scores(detval.evaluate(protocol="voc12", **files), detval.evaluate(VOC_TRUTH, VOC_RESULTS))


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_coco_keeps_every_shape_for_pycocotools(tmp_path, monkeypatch, iou_type):
    monkeypatch.setattr("detval.formats.coco.writer._BATCH", 37)
    truth, found = coco_scene(3, iou_type, images=8)
    untouched = copy.deepcopy((truth, found))
    files = converted(tmp_path, truth, found, "coco")
    assert (truth, found) == untouched
    assert read(files["ground_truth"])["annotations"] == truth["annotations"]
    assert read(files["detections"]) == found
    reference = reference_eval(read(files["ground_truth"]), read(files["detections"]), iou_type)
    assert list(reference.stats) == list(reference_eval(truth, found, iou_type).stats)


def test_coordinates_are_exact_and_unshifted(tmp_path):
    truth = document(bbox=[0, 1 / 3, 50, 0.1 + 0.2])
    convert(truth, tmp_path / "voc", "voc")
    box = ElementTree.parse(tmp_path / "voc/Annotations/a.xml").find("object/bndbox")
    assert [side.text for side in box] == ["0", repr(1 / 3), "50", repr(1 / 3 + (0.1 + 0.2))]
    convert(as_results(document()), tmp_path / "yolo", "yolo", ground_truth=truth)
    assert (tmp_path / "yolo/a.txt").read_text() == "0 0.15 0.5 0.2 0.6 0.5\n"


def test_losses_are_counted(tmp_path):
    truth = document(["a.jpg", "2.jpg"], ["cat", "dog"])
    truth["categories"].append({"id": 9, "name": "owl", "frequency": "r"})
    truth["images"][0] |= {"neg_category_ids": [9], "not_exhaustive_category_ids": [1], "light": "day"}
    extras = [
        {"iscrowd": 1, "area": 2400, "id": 0},
        {"difficult": 1, "segmentation": [[10, 20, 50, 20, 10, 80]], "area": 1200, "id": 1},
        {"keypoints": [15, 25, 2], "ignore": 1, "segmentation": [], "id": 2},
        {"obb": [10, 20, 50, 20, 50, 80, 10, 80], "bbox": [190, 0, 40, 10], "id": 3},
    ]
    truth["annotations"] = [record | extra for record, extra in zip(truth["annotations"], extras, strict=True)]
    both = dict.fromkeys("crowds ignored masks keypoints oriented_boxes areas image_ids frequencies".split(), 1)
    both |= {"image_fields": 1, "annotation_ids": 4, "image_labels": 2, "class_ids": 3}
    results = {to: convert(truth, tmp_path / to, to) for to in ("coco", "voc", "yolo")}
    assert results["coco"].losses == {"difficult": 1, "oriented_boxes": 1, "annotation_ids": 4}
    assert results["voc"].losses == both | {"empty_classes": 1}
    assert results["yolo"].losses == both | {"difficult": 1, "image_sizes": 2, "outside_image": 1}
    assert [result.rows for result in results.values()] == [4, 4, 3]
    assert "VOC cannot hold 1 crowd region: marked difficult." in results["voc"].warnings
    assert any("--protocol lvis" in warning for warning in results["voc"].warnings)


def test_lvis_labels_follow_renumbered_classes(tmp_path):
    truth = document(["a.jpg"], ["cat"])
    truth["categories"].append({"id": 9, "name": "owl", "frequency": "r"})
    truth["images"][0] |= {"neg_category_ids": [9], "not_exhaustive_category_ids": [1]}
    convert(truth, tmp_path / "out", "coco", class_order={4: "owl", 5: "cat"})
    written = read(tmp_path / "out")
    assert written["categories"] == [{"id": 4, "name": "owl", "frequency": "r"}, {"id": 5, "name": "cat"}]
    assert written["images"] == [truth["images"][0] | {"neg_category_ids": [4], "not_exhaustive_category_ids": [5]}]


def test_open_images_labels_are_reported(tmp_path):
    (tmp_path / "boxes.csv").write_text("ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\nab,/m/1,0.1,0.5,0.2,0.6,1\n")
    (tmp_path / "labels.csv").write_text("ImageID,LabelName,Confidence\nab,/m/1,1\nab,/m/2,0\n")
    options = {"image_labels": tmp_path / "labels.csv"}
    with pytest.raises(detval.InputError, match=r"size of the image 'ab' is unknown.*image_sizes="):
        convert(tmp_path / "boxes.csv", tmp_path / "out", "coco", **options)
    result = convert(tmp_path / "boxes.csv", tmp_path / "out", "coco", image_sizes={"ab": (100, 50)}, **options)
    assert result.losses == {"image_labels": 2}
    (record,) = read(tmp_path / "out")["annotations"]
    assert (record["bbox"], record["iscrowd"]) == ([10, 10, 40, 20], 1)


@pytest.mark.parametrize(
    ("iou_type", "field", "shape"),
    [
        ("segm", "segmentation", [[25, 25, 50, 25, 25, 75]]),
        ("obb", "obb", [50, 0, 100, 50, 50, 100, 0, 50]),
        ("keypoints", "keypoints", [25, 25, 2, 50, 75, 1]),
    ],
)
def test_yolo_holds_other_shapes_on_request(tmp_path, iou_type, field, shape):
    truth = document(**{field: shape})
    losses = convert(truth, tmp_path / "yolo", "yolo", iou_type=iou_type).losses
    assert set(losses) == {"image_ids", "class_ids", "image_sizes"}
    convert(tmp_path / "yolo", tmp_path / "back", "coco", iou_type=iou_type)
    (record,) = read(tmp_path / "back")["annotations"]
    assert np.ravel(record["segmentation" if field == "obb" else field]).tolist() == np.ravel(shape).tolist()
    if iou_type == "segm":  # The triangle's pixels, not its box's.
        assert record["area"] == pytest.approx(25 * 50 / 2, rel=0.05)


def test_masks_that_are_not_one_polygon_become_rectangles_in_yolo(tmp_path):
    truth = document(segmentation=[[10, 20, 20, 20, 10, 30], [40, 70, 50, 70, 50, 80]])
    assert convert(truth, tmp_path / "out", "yolo", iou_type="segm").losses["masks"] == 1
    assert (tmp_path / "out/labels/a.txt").read_text() == "0 0.05 0.2 0.05 0.8 0.25 0.8 0.25 0.2\n"


def test_class_order_numbers_both_sides(tmp_path):
    truth = document(names=["cat", "dog"])
    files = converted(tmp_path, truth, as_results(truth), "yolo", class_order=["owl", "Dog", "cat"])
    assert yaml.safe_load((files["ground_truth"] / "data.yaml").read_text())["names"] == {0: "owl", 1: "Dog", 2: "cat"}
    for path in (files["ground_truth"] / "labels/a.txt", files["detections"] / "a.txt"):
        assert [line[0] for line in path.read_text().splitlines()] == ["2", "1"]
    with pytest.raises(detval.InputError, match="expected also 'dog'"):
        convert(truth, tmp_path / "out", "yolo", class_order=["cat"])


def test_yolo_indexes_survive_classes_without_objects(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text("7 0.5 0.5 0.25 0.25\n")
    convert(tmp_path / "in", tmp_path / "out", "yolo")
    assert (tmp_path / "out/labels/a.txt").read_text() == "7 0.5 0.5 0.25 0.25\n"


def test_detections_of_classes_without_a_number_are_counted(tmp_path):
    convert(document(), tmp_path / "voc", "voc")
    found = [{"image_id": "a", "category_id": name, "bbox": [1, 2, 3, 4], "score": 1} for name in ("zebra", "cat")]
    results = {to: convert(found, tmp_path / f"{to}_out", to, ground_truth=tmp_path / "voc") for to, _ in TARGETS}
    assert [result.rows for result in results.values()] == [1, 2, 1]
    assert [result.losses.get("unknown_classes") for result in results.values()] == [1, None, 1]


@pytest.mark.parametrize("to", ["coco", "voc", "yolo"])
def test_an_image_set_and_images_without_objects_are_honoured(tmp_path, to):
    truth = document(["a.jpg", "b.jpg", "c.jpg"])
    del truth["annotations"][2]
    result = convert(truth, tmp_path / "out", to, image_set=["c", "a"])
    written = detval.load_ground_truth(tmp_path / "out")
    assert (len(written.images), len(written), result.images, result.rows) == (2, 1, 2, 1)
    assert "Left out 1 object on images outside the image set." in result.warnings


@pytest.mark.parametrize("to", ["coco", "voc", "yolo"])
def test_no_detections_convert_and_score_zero(tmp_path, to):
    result = detval.evaluate(**converted(tmp_path, document(), [], to))
    assert result.metrics[result.headline] == 0


@pytest.mark.parametrize(("to", "protocol"), TARGETS)
def test_awkward_names_survive(tmp_path, to, protocol):
    truth = document(["x/a/1.jpg", "x/b/1.jpg", "x/b/caf\xe9 2.png"], ["a <b> & c", "no", "traffic light", "\u732b"])
    result = detval.evaluate(protocol=protocol, **converted(tmp_path, truth, as_results(truth), to))
    assert set(result.per_class) == {category["name"] for category in truth["categories"]}
    assert same_scores(result, detval.evaluate(truth, as_results(truth), protocol))


def test_a_voc_file_outranks_the_stale_name_inside_it(tmp_path):
    convert(document(["old.png"]), tmp_path / "voc", "voc")
    (tmp_path / "voc/Annotations/old.xml").rename(tmp_path / "voc/Annotations/0042.xml")
    convert(tmp_path / "voc/Annotations", tmp_path / "out", "coco")
    assert read(tmp_path / "out")["images"] == [{"id": 42, "file_name": "0042.png", "width": 200, "height": 100}]


@pytest.mark.parametrize("to", ["voc", "yolo"])
def test_image_names_stay_inside_the_output(tmp_path, to):
    names = ["../../up/a.jpg", f"{tmp_path}/beside/a.jpg", "..\\..\\back\\a.jpg"]
    convert(document(names), tmp_path / "deep/er/out", to)
    assert all(path.startswith("deep/er/out/") for path in tree(tmp_path))
    assert len(detval.load_ground_truth(tmp_path / "deep/er/out").images) == 3


@pytest.mark.parametrize(
    ("to", "truth", "message"),
    [
        ("voc", document(["a.jpg", "a.png"]), "'a.jpg' and 'a.png' would both be written"),
        ("yolo", document(["a.jpg", "../A.jpg"]), "would both be written"),
        ("yolo", document(["b.jpg", ".hidden.jpg"]), "cannot name a file"),
        ("voc", document([".."]), "cannot name a file"),
        ("voc", document(["a\nb.jpg"]), "cannot name a file"),
        ("voc", document(["a" * 300]), "cannot be written"),
        ("yolo", document(["a.jpg", "classes.jpg"]), "list of class names"),
        ("voc", document(names=["a\x1b"]), "cannot be written as XML"),
        ("voc", document(names=["cat", "cat "]), "would both be written"),
        ("yolo", document() | {"images": [{"id": 1}]}, "size of the image '1' is unknown"),
        ("coco", document(segmentation="none"), "segmentation: found another kind of value"),
        ("coco", document(keypoints=[1, np.nan, 2]), "keypoints: found nan"),
    ],
)
def test_what_cannot_be_written_is_refused_and_leaves_nothing(tmp_path, to, truth, message):
    with pytest.raises(detval.InputError, match=message):
        convert(truth, tmp_path / "out", to)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("names", "message"), [(["a/../../b"], "cannot name a file"), (["Car", "car"], "would both")])
def test_class_names_must_make_distinct_result_files(tmp_path, names, message):
    with pytest.raises(detval.InputError, match=message):
        convert([], tmp_path / "out", "voc", ground_truth=document(names=names))
    assert not list(tmp_path.iterdir())


def test_inputs_and_full_folders_are_never_replaced(tmp_path):
    source, link, voc = tmp_path / "truth.json", tmp_path / "link.json", tmp_path / "voc"
    source.write_text(json.dumps(document()))
    link.symlink_to(source)
    voc.mkdir()
    convert(source, voc, "voc")
    before = {path: (tmp_path / path).read_bytes() for path in tree(tmp_path)}
    for arguments, options, message in [
        ((source, link, "coco"), {}, "is an input"),
        (([], source, "coco"), {"ground_truth": source}, "is an input"),
        ((voc, source, "coco"), {"image_sizes": source}, "is an input"),
        ((voc, voc / "Annotations/a.xml", "coco"), {}, "is an input"),
        ((source, voc, "yolo"), {}, "not empty"),
        ((source, voc, "coco"), {}, "found a folder"),
        ((voc, source, "voc"), {}, "found a file"),
    ]:
        with pytest.raises(detval.InputError, match=message):
            convert(*arguments, **options)
    assert {path: (tmp_path / path).read_bytes() for path in tree(tmp_path)} == before


def test_the_command_reports_and_refuses(run, tmp_path):
    done = run("convert", COCO_TRUTH, tmp_path / "voc", "--to", "voc")
    assert done.exit_code == 0
    assert done.stdout.startswith(f"Wrote {len(read(COCO_TRUTH)['annotations'])} objects on 60 images")
    assert "warning: VOC cannot hold" in done.stderr
    assert run("convert", COCO_RESULTS, tmp_path / "found", "--to", "voc", "--ground-truth", COCO_TRUTH).exit_code == 0
    assert "comp4_det_test_circle.txt" in tree(tmp_path / "found")
    refused = run("convert", COCO_RESULTS, tmp_path / "out", "--to", "yolo", "--class-offset", 1)
    assert refused.exit_code == 2
    assert "--ground-truth" in refused.stderr


def test_detections_taken_for_ground_truth_report_their_scores(tmp_path):
    result = convert(COCO_RESULTS, tmp_path / "out", "coco")
    assert result.losses["scores"] == len(read(COCO_RESULTS))
    assert any("ground_truth=" in warning for warning in result.warnings)


def test_coco_keeps_its_credit(tmp_path):
    about = {"info": {"contributor": "The harbour"}, "licenses": [{"id": 1, "name": "CC BY 4.0"}]}
    convert(read(SAMPLE / "coco/instances.json") | about, tmp_path / "out.json", "coco")
    assert about.items() <= read(tmp_path / "out.json").items()
