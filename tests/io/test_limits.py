"""Files past a limit are refused, and awkward ones below the limits are read."""

import gzip
import io
import tarfile

import numpy as np
import pytest

import detval
from detval import InputError
from detval.io import files
from tests.builders.files import coco, write, zipped

ENTITY = (
    '<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "cat">]><annotation><object><name>&b;</name></object></annotation>'
)
HUGE_MASK = '<mask label="a" rle="0,3600000000" left="0" top="0" width="60000" height="60000"/>'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gt.json", '{"annotations": [{"a": ' + "[" * 200_000 + "]" * 200_000 + "}]}", "nested past the limit"),
        ("data.yaml", "val: " + "[" * 1000 + "]" * 1000, "nested past the limit"),
        ("a.xml", ENTITY, "entities are not expanded"),
        ("a.xml", ENTITY.encode("utf-16"), "entities are not expanded"),
        ("a.xml", f'<annotations><image name="a" width="6e4" height="6e4">{HUGE_MASK}</image></annotations>', "limit"),
        ("a.txt", "cat " + "1" * 200_000 + "x 1 2 3", "line 1"),
        ("gt.json", "{}" + "\n" * 500_000, "expected COCO's 'annotations'"),
        ("a.txt", "é 1 2 3 4".encode("cp1252"), "save the file as UTF-8"),
        ("gt.zip", b"PK\3\4 cut short", "not a readable zip"),
        ("gt.json.gz", gzip.compress(b"{}" * 99)[:-9], "not a readable gzip"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_refusals(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        detval.load_ground_truth(write(tmp_path, {name: content}) / name)


def test_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    content = b" " * (8 << 20)
    write(tmp_path, {"gt.json.gz": gzip.compress(content)})
    for path in (zipped(tmp_path / "gt.zip", {"gt.json": content}), tmp_path / "gt.json.gz"):
        with pytest.raises(InputError, match="past the limit of 200 times"):
            detval.load_ground_truth(path)


def test_mask_size():
    truth = coco([("a 1", "cat", (0, 0, 9, 9))])
    truth["images"][0] |= {"width": 10**6, "height": 10**6}
    truth["annotations"][0]["segmentation"] = [[0, 0, 9e5, 0, 9e5, 9e5]]
    with pytest.raises(InputError, match="4,294,967,295"):
        detval.evaluate(truth, [truth["annotations"][0] | {"score": 1}], iou_type="segm")


def test_containers_that_are_not_read_say_so(tmp_path):
    with pytest.raises(InputError, match="not a readable Excel workbook"):
        detval.load_ground_truth(zipped(tmp_path / "gt.xlsx", {"xl/workbook.xml": "<workbook/>"}))
    with tarfile.open(tmp_path / "gt.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"), io.BytesIO())
    with pytest.raises(InputError, match="tar archive"):
        detval.load_ground_truth(tmp_path / "gt.tar.gz")


def test_ten_thousand_classes_shifted_by_one():
    count = 10_000
    truth = {
        "categories": [{"id": key, "name": f"class {key}"} for key in range(count + 1)],
        "annotations": [{"image_id": key, "category_id": key, "bbox": [5, 5, 2, 2]} for key in range(count)] * 2,
    }
    array = np.array([[key, 5, 5, 2, 2, score, key + 1] for score in (0.5, 0.6) for key in range(count)])
    assert "shifted by one" in detval.evaluate(truth, array, iou=0.5).warnings[0]
