"""Images and classes join when one reading fits. Two numberings never meet in silence."""

import pytest

import detval
from detval import InputError
from tests.builders import files as scene
from tests.builders.files import CLASSES, DETECTIONS, GROUND_TRUTHS, RESULTS, coco, line, rows, write, yolo

BOX = {"bbox": [0, 0, 10, 10], "score": 0.5}


def truth_of(images=((1, "a.jpg"),), classes=((1, "cat"),)):
    return {
        "images": [{"id": key, "file_name": name, "width": 100, "height": 100} for key, name in images],
        "categories": [{"id": key, "name": name} for key, name in classes],
        "annotations": [],
    }


def names_of(detections):
    return [detections.classes.names[label] if label >= 0 else None for label in detections.label]


def numbered(tmp_path, *numbers):
    """YOLO predictions of these classes."""
    return write(tmp_path / "dt", {"a.txt": "".join(line(number, 0.5, 0.5, 0.2, 0.2, 0.9) for number in numbers)})


@pytest.mark.parametrize(
    "reference", [7, "7", 7.0, "Café 1", "cafe\u0301\xa01.PNG", "/data/val/Café 1.jpg", "C:\\val\\Café 1.jpg"]
)
def test_spellings_of_an_image(reference):
    truth = truth_of([(3, "b.jpg"), (7, "val/Café 1.jpg")])
    assert detval.load_detections([{"image_id": reference, "category_id": 1, **BOX}], truth).image.tolist() == [1]


@pytest.mark.parametrize("key", [2**63 - 1, 2**64 + 1, -5, "a-b"])
def test_ids_of_any_size_and_type(key):
    truth = truth_of([(2**63 - 2, "a.jpg"), (key, "b.jpg")], [(2**63 - 2, "cat"), (key, "dog")])
    detections = detval.load_detections([{"image_id": key, "category_id": key, **BOX}], truth)
    assert rows(detections) == [("b", "dog", (0, 0, 10, 10), 0.5)]


def test_a_name_that_fits_two_images():
    truth = truth_of([(1, "day/a.jpg"), (2, "night/a.jpg")])
    with pytest.raises(InputError, match=r"several images.*day/a\.jpg.*night/a\.jpg"):
        detval.load_detections([{"image_id": "a", "category_id": 1, **BOX}], truth)
    assert detval.load_detections([{"image_id": "night/a", "category_id": 1, **BOX}], truth).image.tolist() == [1]


def test_images_that_share_a_file_name_join_by_id():
    truth = truth_of([(1, "a.jpg"), (2, "a.jpg")])
    detections = truth | {"annotations": [{"image_id": 2, "category_id": 1, **BOX}]}
    assert detval.load_detections(detections, truth).image.tolist() == [1]


@pytest.mark.parametrize("other", ["2.jpg", "b.jpg"])
def test_a_stem_that_is_another_images_id(tmp_path, other):
    truth = truth_of([(1, other), (2, "1.jpg")])
    folder = write(tmp_path, dict.fromkeys(["1.txt", "2.txt"], "cat 0.5 0 0 10 10\n"))
    with pytest.raises(InputError, match=r"2 readings of its images.*'1' is.*join_images="):
        detval.load_detections(folder, truth, box_format="xyxy")
    assert detval.load_detections(folder, truth, box_format="xyxy", join_images="id").image.tolist() == [0, 1]


def test_file_names_that_contradict_the_ids():
    truth = truth_of([(1, "a.jpg"), (2, "b.jpg")])
    records = [{"image_id": key, "file_name": name, "category_id": 1, **BOX} for key, name in [(1, "b.jpg"), (2, "c")]]
    assert detval.load_detections(records[:1], truth).image.tolist() == [1]
    with pytest.raises(InputError, match=r"found 'c'.*join_images=.id."):
        detval.load_detections(records, truth)


def test_an_index_that_is_also_an_id(tmp_path):
    truth, folder = truth_of(classes=[(1, "cat"), (2, "dog")]), numbered(tmp_path, 1)
    with pytest.raises(InputError, match=r"by id \(1 is 'cat'\); by index \(1 is 'dog'\)"):
        detval.load_detections(folder, truth)
    for options, name in [
        ({"join_classes": "id"}, "cat"),
        ({"join_classes": "index"}, "dog"),
        ({"class_offset": 1}, "dog"),
        ({"names": ["dog", "CAT"]}, "cat"),
    ]:
        assert names_of(detval.load_detections(folder, truth, **options)) == [name]


def test_the_only_reading_that_fits_is_announced(tmp_path):
    detections = detval.load_detections(numbered(tmp_path, 0, 1), truth_of(classes=[(1, "cat"), (2, "dog")]))
    assert names_of(detections) == ["cat", "dog"]
    assert "read by index" in detections.warnings[0]


def test_dropping_unknown_classes_does_not_settle_the_numbering(tmp_path):
    folder, truth = numbered(tmp_path, 0, 1, 2), truth_of()
    with pytest.raises(InputError, match="join_classes="):
        detval.load_detections(folder, truth, drop_unknown_classes=True)
    detections = detval.load_detections(folder, truth, drop_unknown_classes=True, join_classes="index")
    assert names_of(detections) == ["cat", None, None]


def test_cocos_two_numberings(tmp_path):
    truth = truth_of(classes=[(11, "fire hydrant"), (13, "stop sign")])
    assert names_of(detval.load_detections(numbered(tmp_path, 11), truth, join_classes="coco80")) == ["stop sign"]
    labels = write(tmp_path / "labels", {"a.txt": "3 0.5 0.5 0.2 0.2\n11 0.5 0.5 0.2 0.2\n"})  # No list of names.
    assert names_of(detval.load_detections(numbered(tmp_path, 13), labels, join_classes="coco91")) == ["11"]


def test_coco_results_against_indexes(tmp_path):
    labels = write(tmp_path, GROUND_TRUTHS["yolo"])
    record = {"image_id": "a 1", "category_id": 1, **BOX}
    with pytest.raises(InputError, match=r"by index \(1 is 'cat'\); by index from 1 \(1 is 'traffic light'\)"):
        detval.load_detections([record], labels)
    assert names_of(detval.load_detections([record], labels, class_offset=0)) == ["cat"]
    assert names_of(detval.load_detections([record | {"file_name": "a 1.png"}], labels)) == ["traffic light"]


def test_ultralytics_predictions_against_labels_without_names(tmp_path):
    labels = write(tmp_path, {"a.txt": "0 0.5 0.5 0.2 0.2\n1 0.5 0.5 0.2 0.2\n"})
    records = [{"image_id": "a", "file_name": "a.jpg", "category_id": key, **BOX} for key in (1, 3)]
    truth = detval.load_ground_truth(labels, image_sizes={"a": (100, 100)})
    assert names_of(detval.load_detections(records, truth)) == ["0", "2"]


def test_names_with_their_own_numbers():
    records = [{"image_id": 1, "category_id": 2, **BOX}]
    assert names_of(detval.load_detections(records, truth_of(), names={1: "dog", 2: "cat"})) == ["cat"]


def test_names_that_were_meant_for_the_labels_alone(tmp_path):
    labels, predictions = write(tmp_path / "gt", yolo()), write(tmp_path / "dt", scene.DETECTION_FILES["yolo"])
    options = {"names": CLASSES, "image_sizes": scene.SIZES}
    with pytest.raises(InputError, match=r"two readings of its names.*detection_names=.*classes\.txt"):
        detval.evaluate(labels, predictions, "voc12", **options)
    result = detval.evaluate(labels, predictions, "voc12", detection_names=predictions / "classes.txt", **options)
    assert result.metrics["mAP"] == pytest.approx(scene.MEAN_AP)


def test_a_guess_that_the_matches_contradict(tmp_path):
    """Roboflow's COCO export has a dummy category 0, so YOLO's indexes are ids too, but of other classes."""
    objects = [("a 1", "cat", (20.0 * i, 0.0, 20.0 * i + 15, 50.0)) for i in range(6)]
    predictions = write(tmp_path, yolo([(*row, 0.5) for row in objects], classes=["cat"]))
    truth = coco(objects, first_id=0, classes=["pets", "cat"])
    with pytest.raises(InputError, match=r"number their classes differently.*class_offset=1"):
        detval.evaluate(truth, predictions)
    assert detval.evaluate(truth, predictions, class_offset=1).metrics["AP"] == pytest.approx(1)


def test_results_that_name_their_categories(tmp_path):
    """SAHI writes the model's own numbers."""
    records = [{"image_id": 1, "category_id": 1, "category_name": "dog", **BOX}]
    truth = truth_of(classes=[(1, "cat"), (2, "dog")])
    for source in (records, write(tmp_path, {"dt.json": records})):
        assert names_of(detval.load_detections(source, truth)) == ["dog"]
        assert names_of(detval.load_detections(source, truth, join_classes="id")) == ["cat"]


def test_a_document_with_nameless_categories_joins_by_id():
    document = coco(DETECTIONS) | {"categories": [{"id": key} for key in (1, 2, 3)]}
    assert rows(detval.load_detections(document, coco())) == sorted(DETECTIONS)


def test_an_unknown_category_comes_with_the_offset_that_fits():
    with pytest.raises(InputError, match=r"record 1: category_id: found 0.*class_offset=1"):
        detval.load_detections([record | {"category_id": record["category_id"] - 1} for record in RESULTS], coco())


def test_classes_that_a_format_cannot_list(tmp_path):
    truth = write(tmp_path, GROUND_TRUTHS["voc"])

    def renamed(name):
        return [record | {"category": record["category"].replace("piñata", name)} for record in scene.NAMED_RESULTS]

    with pytest.raises(InputError, match=r"found 'pinata'.*such as 'piñata'"):
        detval.evaluate(truth, renamed("pinata"), "coco")
    [warning] = detval.evaluate(truth, renamed("toy"), "coco").warnings
    assert "'toy', and no detection of 'piñata'" in warning


def test_codes_are_not_misspellings_of_each_other(tmp_path):
    truth = write(tmp_path, {"a.txt": "/m/01g317 0 0 9 9\n/m/0k4j 0 0 9 9\n"})
    records = [{"image_id": "a", "label": name, **BOX} for name in ("/m/01g3x7", "/m/0k4j")]
    assert names_of(detval.load_detections(records, truth, box_format="xyxy")) == ["/m/01g3x7", "/m/0k4j"]


def test_a_name_between_two_spellings():
    truth = truth_of(classes=[(1, "Cat"), (2, "CAT"), (3, "dog")])
    records = [{"image_id": 1, "label": name, **BOX} for name in ("cat", "dog")]
    with pytest.raises(InputError, match="resembles: 'Cat', 'CAT'"):
        detval.load_detections(records, truth, drop_unknown_classes=True)


def test_detections_loaded_against_other_ground_truth():
    with pytest.raises(InputError, match="another ground truth"):
        detval.evaluate(coco(first_id=5), detval.load_detections(RESULTS, coco()))


def test_cocos_file_names_hold_its_ids(tmp_path):
    labels = write(tmp_path, {"COCO_val2014_000000000042.txt": "cat 0 0 10 10\n"})
    result = detval.evaluate(labels, [{"image_id": 42, "category_id": "cat", **BOX}], box_format="xyxy")
    assert result.metrics["AP"] == pytest.approx(1)


def test_a_percentage_last_is_the_score(tmp_path):
    found = write(tmp_path, {"a.txt": "cat 150 10 20 30 87\n"})
    detections = detval.load_detections(found, truth_of(), box_format="xywh")
    assert rows(detections) == [("a", "cat", (150, 10, 170, 40), 87)]
    assert detections.choices.taken["columns"] == "class,bbox,score"


def test_an_array_as_nested_lists():
    assert rows(detval.load_detections([[1, 0, 0, 10, 10, 0.5, 1]], truth_of())) == [("a", "cat", (0, 0, 10, 10), 0.5)]
