"""Input that a program built."""

import copy
import pickle

import numpy as np
import pytest

import detval
from detval import InputError
from tests.builders.files import DETECTIONS, RESULTS, coco, rows

TABLE = np.array([[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in RESULTS])
ODD_VALUES = [None, "", "x", b"abcd", True, -1.5, np.nan, 10**400, [], [[]], [None] * 4, {}, {1, 2, 3, 4}, object]
ODD_VALUES += [np.arange(3), np.zeros((2, 2)), np.array(["a", "b"]), np.array([]), 1j]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "make",
    [
        np.copy,
        np.asfortranarray,
        read_only,
        np.ma.array,
        lambda table: np.repeat(table, 2, axis=1)[:, ::2],
        lambda table: table[::-1],
        *(lambda table, kind=kind: table.astype(kind) for kind in (">f8", "f4", "f2", np.longdouble, object)),
    ],
)
def test_arrays_of_any_layout(make):
    array = make(TABLE)
    before = array.copy()
    loaded = rows(detval.load_detections(array, coco()))
    assert [row[:3] for row in loaded] == [row[:3] for row in sorted(DETECTIONS)]
    assert [row[3] for row in loaded] == pytest.approx([row[3] for row in sorted(DETECTIONS)], abs=1e-3)
    np.testing.assert_array_equal(array, before)


def test_integer_and_empty_arrays():
    array = np.array([[1, 0, 0, 200, 100, 9, 2]], np.uint8)
    assert rows(detval.load_detections(array, coco())) == [("a 1", "cat", (0, 0, 200, 100), 9)]
    assert detval.evaluate(coco(), np.array([])).metrics["AP"] == 0


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (TABLE[:, :6], r"shape \(4, 6\)"),
        (TABLE.astype(str), "expected N x 7"),
        (np.array(RESULTS), "expected N x 7"),
        (TABLE + 0.5, "row 0: image and category id"),
        (np.array([[2**24, 0, 0, 1, 1, 1, 1]], np.float32), "float32 holds exactly"),
        (np.ma.masked_equal(TABLE, 0.95), "row 1: score"),
    ],
)
def test_bad_arrays(array, message):
    with pytest.raises(InputError, match=message):
        detval.load_detections(array, coco())


def test_numpy_values_in_records_and_inputs_unchanged():
    def as_numpy(record):
        return {
            key: read_only(np.array(value)) if key == "bbox" else np.array(value)[()] for key, value in record.items()
        }

    truth = {key: list(map(as_numpy, records)) for key, records in coco().items()}
    records = list(map(as_numpy, RESULTS))
    before = pickle.dumps([truth, records])
    assert detval.evaluate(truth, records, "voc12").per_class == detval.evaluate(coco(), RESULTS, "voc12").per_class
    assert pickle.dumps([truth, records]) == before


@pytest.mark.parametrize("kind", [bool, np.uint8, np.int64, np.float32])
def test_binary_masks(kind):
    truth = coco([("a 1", "cat", (10, 20, 60, 70))])
    truth["annotations"][0]["segmentation"] = [[10, 20, 60, 20, 60, 70, 10, 70]]
    bitmap = np.zeros((100, 200), kind)
    bitmap[20:70, 10:60] = 1
    record = {"image_id": 1, "category_id": 2, "score": 1, "segmentation": read_only(bitmap)}
    assert detval.evaluate(truth, [record], iou_type="segm").metrics["AP"] == pytest.approx(1)
    with pytest.raises(InputError, match="record 0: segmentation"):
        detval.evaluate(truth, [record | {"segmentation": bitmap * 0.7}], iou_type="segm")


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("score", "high", "score: found 'high', expected a number"),
        ("score", None, "score: found NaN or nothing, expected a finite number"),
        ("bbox", [1, 2, 3], r"bbox: found \[1.0, 2.0, 3.0\], expected four numbers"),
        ("bbox", {1, 2, 3, 4}, "bbox: found {1, 2, 3, 4}, expected a list of numbers"),
        ("image_id", np.array([1, 2]), r"image_id: found \[1, 2\], expected a whole number or a name"),
        ("category_id", 1.5, "category_id: found 1.5, expected a whole number or a name"),
    ],
)
def test_a_message_names_the_record_field_value_and_expectation(field, value, message):
    with pytest.raises(InputError, match=f"^detections: record 1: {message}"):
        detval.load_detections([RESULTS[0], RESULTS[1] | {field: value}], coco())


def places():
    """Each names a container in the ground truth and detections, and a key of it."""
    yield from (((0,), key) for key in ("images", "categories", "annotations"))
    yield from (((0, key), 0) for key in ("images", "categories", "annotations"))
    yield from (((0, "images", 0), key) for key in "id file_name width neg_category_ids".split())
    yield from (((0, "categories", 0), key) for key in "id name frequency".split())
    fields = "image_id category_id bbox segmentation keypoints obb".split()
    yield from (((0, "annotations", 0), key) for key in [*fields, "id", "area", "iscrowd"])
    yield from (((1, 0), key) for key in [*fields, "score", "file_name"])


@pytest.mark.parametrize(("path", "key"), list(places()), ids=str)
def test_odd_values_raise_nothing_but_input_error(path, key):
    outcomes = []
    for value in ODD_VALUES:
        inputs = container = [coco(), copy.deepcopy(RESULTS)]
        for step in path:
            container = container[step]
        container[key] = value
        try:
            truth = detval.load_ground_truth(inputs[0])
            outcomes.append(detval.evaluate(truth, detval.load_detections(inputs[1], truth)).metrics["AP"])
        except InputError:
            outcomes.append(None)
    assert all(ap is None or 0 <= ap <= 1 or key == "annotations" for ap in outcomes)


@pytest.mark.parametrize("option", ["names", "image_set", "image_sizes", "images", "image_labels", "hierarchy"])
@pytest.mark.parametrize("value", [1.5, [None], {"a": None}, "", "no such file"])
def test_bad_options(option, value):
    truth = {"annotations": coco()["annotations"]}
    with pytest.raises(InputError):
        detval.evaluate(truth, RESULTS, **{option: value})


@pytest.mark.parametrize("source", [None, 5, b"[]", iter([]), "", "a\0"])
def test_bad_sources(source):
    with pytest.raises(InputError, match="found"):
        detval.load_ground_truth(source)
    with pytest.raises(InputError, match="found"):
        detval.load_detections(source, coco())
