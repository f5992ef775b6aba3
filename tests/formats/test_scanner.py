"""The JSON scanner against json.loads. Set DETVAL_FUZZ to a whole number to fuzz that many times as long."""

import json
import os
import random

import numpy as np
import pytest

from detval.formats.coco import records as coco
from detval.formats.coco.scanner import document as scanner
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
    assert columns(records) == columns(coco.from_list(document, "text", "record", fields)), content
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
