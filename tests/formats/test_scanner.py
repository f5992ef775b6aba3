"""The JSON scanner against json.loads, and the kernel for dicts against plain Python.

Set DETVAL_FUZZ to a whole number to fuzz that many times as long.
"""

import json
import os
import random
import sys
from collections import OrderedDict
from fractions import Fraction

import numpy as np
import pytest

from detval.formats.coco import records as coco
from detval.formats.coco.scanner import document as scanner
from detval.formats.coco.scanner import objects
from detval.io.files import File
from tests.builders.json_texts import Writer, damaged, digits, near_half_way, number

EFFORT = int(os.environ.get("DETVAL_FUZZ", "1"))
EVERY_FIELD = sorted({*coco.fields_for(True, None), *coco.fields_for(False, None)})
BOX_FIELDS = coco.fields_for(True, "bbox")


@pytest.fixture(params=[None, (700, 200), (61, 32)], ids=str)
def blocks(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(scanner, "BLOCK_BYTES", request.param[0])
        monkeypatch.setattr(scanner, "OVERHANG_BYTES", request.param[1])


def scan(content, fields=EVERY_FIELD, threads=1):
    return scanner.scan_document(File("text", lambda: content), fields, threads)


def bits(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return value and [bits(member) for member in value]


def columns(records):
    """Python's equality takes 7.0 for 7, as validation does."""
    keys = [k and [k.values[code] for code in k.codes] for k in (records.image, records.label, records.file_name)]
    ids = None if records.origin.ids is None else records.origin.ids.tolist()
    numbers = {name: bits(column) for name, column in records.numbers.items()}
    return keys, ids, numbers, bits((records.boxes, records.keypoints, records.oriented, records.masks))


def agrees(content, fields=EVERY_FIELD, threads=1):
    """False if the scanner declines. What it accepts must be what json.loads reads."""
    if (scanned := scan(content, fields, threads)) is None:
        return False
    (records, rest), document = scanned, json.loads(content)
    if isinstance(document, dict):
        assert rest == document | {"annotations": []}, content
        document = document["annotations"]
    assert columns(records) == columns(coco.from_mappings(document, "text", "record", fields)), content
    objects_agree(document, fields)
    return True


def objects_agree(rows, fields=EVERY_FIELD):
    """Likewise for the kernel that reads Python objects."""
    if (records := objects.scan_objects(rows, fields, "text", "record")) is None:
        return False
    assert columns(records) == columns(coco.from_mappings(rows, "text", "record", fields)), rows
    return True


def with_members(*members):
    return b"[%b]" % b",".join(b'{"image_id":1,"category_id":2,%b}' % member for member in members)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize(("fields", "threads"), [(EVERY_FIELD, 1), (EVERY_FIELD, 3), (BOX_FIELDS, 1)])
def test_valid_documents_are_read(fields, threads):
    rng = random.Random(threads)
    for _ in range(40 * EFFORT):
        content = Writer(rng).document(most_records=16)
        assert agrees(content, fields, threads), content


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("fields", [EVERY_FIELD, BOX_FIELDS], ids=["all", "boxes"])
def test_damaged_documents_are_declined_or_read_right(fields):
    rng, accepted = random.Random(scanner.BLOCK_BYTES + len(fields)), []
    for _ in range(40 * EFFORT):
        content = Writer(rng).document(most_records=3)
        accepted += [agrees(damaged(rng, content), fields) for _ in range(30)]
    assert 0.05 < np.mean(accepted) < 0.6


def test_every_byte_at_every_place():
    content = with_members(b'"a":[-1.5e+3,{"b":null},"\\u00e9\xc3\xa9"], "score":10.25,"id":10')
    changed = [
        content[:at] + bytes([byte]) + content[at + 1 :] for at in range(28, len(content)) for byte in range(256)
    ]
    assert 500 < sum(map(agrees, changed)) < 2000
    assert not any(agrees(content[:length]) for length in range(len(content)))


def test_numbers_have_the_same_bits():
    rng = random.Random(0)
    for _ in range(EFFORT):
        texts = ["-0", "-0.0", "-0e0", "9007199254740993", "2.2250738585072014e-308"]
        texts += [number(rng) for _ in range(40_000)]
        assert agrees(with_members(b'"keypoints":[%b]' % ",".join(texts).encode()))


def test_usual_numbers_next_to_a_point_where_rounding_changes():
    rng, texts = random.Random(2), []
    for _ in range(5000 * EFFORT):
        low = 10 ** rng.uniform(-3, 7.9)
        places = 19 - len(str(int(low)))
        half_way = (Fraction(low) + Fraction(np.nextafter(low, np.inf))) / 2
        for scaled in (int(half_way * 10**places), int(half_way * 10**places) + 1):
            texts.append(f"{scaled // 10**places}.{scaled % 10**places:0{places}}")
    assert agrees(with_members(b'"keypoints":[%b]' % ",".join(texts).encode()))


def test_long_numbers_are_right_unless_too_close_to_call():
    rng = random.Random(1)

    def share_read(make):
        return np.mean([agrees(with_members(b'"score":%b' % make().encode())) for _ in range(1000 * EFFORT)])

    assert share_read(lambda: near_half_way(rng)) > 0.2
    assert share_read(lambda: f"{digits(rng, rng.randrange(1, 15))}.{digits(rng, 16)}") > 0.98
    assert share_read(lambda: digits(rng, rng.randrange(17, 40))) > 0.98


@pytest.mark.parametrize(
    "text",
    [
        *"5e-324 2.2250738585072011e-308 1.7976931348623157e308 1.7976931348623159e308 1e309 1e-400".split(),
        *"1e99999999999 NaN -Infinity 01 -01 1. .5 - +1 1e 1e+ 1.e5 1.5.5 0x10 1_0 123456789. 123456789.e1".split(),
        *"--1 tru nul".split(),
        pytest.param("1" * 5000, id="past the limit on digits"),
    ],
)
def test_unusual_numbers_are_declined_or_read_right(text):
    for member in ('"score":%s', '"bbox":[1,2,3,%s]', '"id":%s', '"other":%s'):
        content = with_members((member % text).encode())
        assert scan(content) is None or agrees(content)


@pytest.mark.parametrize(
    "member",
    [
        b'"score":1,"score":2',
        b'"score":1,"\\u0073core":2',
        b'"image\\u005fid":5',
        b'"isCrowd":1',
        b'"BBOX":[1,2,3,4]',
        b'"Num_Keypoints":0',
        b'"bbox":[1,2,3]',
        b'"bbox":[1,2,3,4,5]',
        b'"segmentation":{"size":[1,2],"counts":"\\u0030"}',
        b'"segmentation":{"size":[1,2],"counts":"0","counts":[2]}',
        b'"segmentation":{"size":[1,2],"size":[],"counts":"0"}',
        b'"segmentation":{"counts":"0"}',
        pytest.param(b'"a":' + b"[" * 100_000 + b"]" * 100_000, id="deep"),
    ],
)
def test_members_that_it_could_misread_are_declined(member):
    assert scan(with_members(b'"area":1', member)) is None


@pytest.mark.parametrize(
    "template",
    [
        b'{"annotations":%b,"annotations":[]}',
        b'{"annotations":[],"old \\"annotations":%b}',
        b'{"info":{"annotations":%b}}',
        b"%b[]",
        b"%b\x00",
    ],
)
def test_lists_that_are_not_the_records_are_declined(template):
    assert scan(template % with_members(b'"area":1')) is None


@pytest.mark.usefixtures("blocks")
def test_records_at_the_limits_of_room():
    """The shortest records, the densest lists, a field that appears late, and records longer than a block."""
    members = [
        b'"segmentation":[%b]' % b",".join([b"[]"] * 3000),
        b'"keypoints":[%b]' % b",".join([b"1"] * 3000),
        b'"segmentation":{"size":[1,1],"counts":"%b"}' % (b"0" * 5000),
        b'"file_name":"%b"' % (b"}, {" * 2000),
        b'"a":' + b" " * 3000 + b"[" * 50 + b"]" * 50,
    ]
    for member in members:
        assert agrees(with_members(member))
        assert agrees(b"[" + b'{"id":1},' * 300 + with_members(member, member)[1:], threads=2)


def record(**members):
    return {"image_id": 1, "category_id": 2, **members}


PLAIN_RECORDS = [
    record(),
    record(image_id="a.jpg", category_id="é", file_name="a.jpg", id="x"),
    record(image_id=np.int64(2**61), category_id=np.int32(0), id=7),
    record(score=np.float32(0.1), area=2**70, iscrowd=True, ignore=None, difficult=np.float64("inf")),
    record(bbox=(1, 2.5, np.float32(0.3), np.int64(4)), other=object()),
    record(bbox=None, keypoints=None, segmentation=None),
    record(keypoints=[1.5] * 900, obb=[1, 2, 3, 4, 5]),
    record(segmentation=[[1, 2, 3, 4, 5, 6], (), [0.5] * 700]),
    record(segmentation=[[]] * 500),
    record(segmentation=[]),
    record(segmentation={"size": [2, 3], "counts": "0é" * 400, 7: 0}),
    record(segmentation={"counts": b"1\x002", "size": (2, 3)}),
    record(segmentation={"counts": "", "size": (2, 3)}),
    record(segmentation={"counts": [1, 5], "size": [2, 3]}),
    {f"key {number}": 0 for number in range(70)} | record(score=0.5),
]


@pytest.mark.parametrize("room", [64, 4096])
@pytest.mark.parametrize("fields", [EVERY_FIELD, BOX_FIELDS], ids=["all", "boxes"])
def test_plain_dicts_are_read_in_any_mixture(monkeypatch, fields, room):
    monkeypatch.setattr(objects, "_FIRST_ROOM", room)
    rng = random.Random(room)
    for _ in range(30 * EFFORT):
        rows = [dict(rng.sample(list(own.items()), len(own))) for own in rng.choices(PLAIN_RECORDS, k=40)]
        assert objects_agree(rows[: rng.randrange(1, 40)], fields)


class Unruly(float):
    def __float__(self):
        raise AssertionError("a kernel must not run Python code")


@pytest.mark.parametrize(
    "row",
    [
        None,
        OrderedDict(record()),
        record() | {3: 4},
        record(Score=0.5),
        *(record(image_id=key) for key in (-1, 2**62, 2**64, 1.0, True, None, b"a", [1])),
        *(record(score=score) for score in ("0.5", 10**400, [0.5], Unruly(1))),
        *(record(bbox=box) for box in ([], [1] * 3, [1] * 5, "1234", np.ones(4), [1, 2, 3, None], [Unruly(1)] * 4)),
        *(record(segmentation=mask) for mask in ([1, 2, 3], "abc", {}, {"size": [1], "counts": "0"}, np.ones((2, 2)))),
        record(segmentation={"size": [1, 1], "counts": "\ud800"}),
        record(obb=[1] * 8, poly=[1] * 8),
    ],
    ids=lambda row: ascii(row)[30:70],
)
def test_dicts_that_it_could_misread_are_declined(row):
    assert not objects_agree([record(score=1), row, record(score=1)])


def test_reading_dicts_keeps_no_reference():
    name = "".join(["a", ".jpg"])
    rows = [record(image_id=name, bbox=[1.5, 2, 3, 4]) | {name: 0}] * 3
    before = list(map(sys.getrefcount, (name, rows[0], rows[0]["bbox"])))
    assert objects_agree(rows)
    assert list(map(sys.getrefcount, (name, rows[0], rows[0]["bbox"]))) == before
