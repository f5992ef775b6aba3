"""Result pickles. Those in pickles/ were written by Python 2.7's cPickle with NumPy 1.16, and by PyTorch."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import detval
from detval import InputError
from tests.builders.files import CLASSES, DETECTIONS, GROUND_TRUTHS, IMAGES, coco, in_image, rows, write

PICKLES = Path(__file__).parent / "pickles"


def by_image():
    """mmdetection 2's layout."""
    return [
        [
            np.array([[*box, score] for own, box, score in in_image(image, DETECTIONS) if own == name]).reshape(-1, 5)
            for name in CLASSES
        ]
        for image in IMAGES
    ]


def dumped(tmp_path, value, protocol=4):
    return write(tmp_path, {"results.pkl": pickle.dumps(value, protocol)}) / "results.pkl"


@pytest.mark.parametrize("name", ["python2.pkl", "python2_text.pkl"])
def test_py_faster_rcnn_counts_inclusive_pixels_from_zero(tmp_path, name):
    assert rows(detval.load_detections(PICKLES / name, coco()))[0] == ("a 1", "cat", (10, 20, 60, 70), 0.75)
    truth = write(tmp_path, GROUND_TRUTHS["voc"])
    assert rows(detval.load_detections(PICKLES / name, truth, names=CLASSES)) == [
        ("a 1", "cat", (11, 21, 60, 70), 0.75),
        ("café", "piñata", (100, 50, 150, 90), 0.5),
    ]
    with pytest.raises(InputError, match="names="):
        detval.load_detections(PICKLES / name, truth)


@pytest.mark.parametrize("protocol", range(6))
def test_mmdetection_2(tmp_path, protocol):
    assert rows(detval.load_detections(dumped(tmp_path, by_image(), protocol), coco())) == sorted(DETECTIONS)


def test_images_are_in_the_order_of_the_file_or_image_set(tmp_path):
    path, document = dumped(tmp_path, by_image()[::-1]), coco()
    truth = detval.load_ground_truth(document, image_set=IMAGES[::-1])
    assert rows(detval.load_detections(path, truth)) == sorted(DETECTIONS)
    document["images"].reverse()
    assert rows(detval.load_detections(path, document)) == sorted(DETECTIONS)


def test_mmdetection_2_with_masks(tmp_path):
    mask = {"size": [100, 200], "counts": [0, 20_000]}
    results = [(cells, [[mask] * len(cell) for cell in cells]) for cells in by_image()]
    assert len(detval.load_detections(dumped(tmp_path, results), coco()).shapes.masks.kind) == len(DETECTIONS)


@pytest.mark.parametrize("images", [IMAGES, IMAGES[::-1]])
def test_mmdetection_3_tensors_join_by_file_name(images):
    assert rows(detval.load_detections(PICKLES / "tensors.pkl", coco(images=images))) == [
        ("a 1", "cat", (11, 21, 60, 70), 0.75),
        ("a 1", "traffic light", (120.5, 10, 180, 41), 0.25),
        ("café", "piñata", (100, 50, 150, 90), 0.5),
    ]


def test_a_pickle_that_names_a_function_runs_nothing(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match=r"it names '\w+\.mkdir'"):
        detval.load_detections(dumped(tmp_path, [MakesFolder()]), coco())
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (by_image()[:2], "image_set"),
        ([cells[:2] for cells in by_image()], "2 classes and the ground truth has 3"),
        ([[np.zeros((2, 4))] * 3] * 3, r"shape \(2, 4\)"),
        ([[np.array([None])] * 3] * 3, "array of object"),
        ([[np.zeros((100, 5))] * 3000] * 3000, "past the limit"),
        ({"boxes": 1}, "mmdetection's lists"),
    ],
)
def test_other_contents(tmp_path, value, message):
    with pytest.raises(InputError, match=message):
        detval.load_detections(dumped(tmp_path, value), coco())


@pytest.mark.parametrize("put", [b"r\xff\xff\xff\x7f", b"p2000000000\n", b"p+2_000_000_000\n"])
@pytest.mark.parametrize("before", [b"\x80\x02]", b"\x80\x04\x8c\x02r.cbuiltins\nbytes\nC\x01.]"])
def test_a_huge_memo_index_is_refused_before_room_is_made(tmp_path, before, put):
    with pytest.raises(InputError, match="numbers more objects than it has bytes"):
        detval.load_detections(write(tmp_path, {"a.pkl": before + put + b"."}), coco())
