"""The steps from one version of the stored formats to the next."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from detval import Protocol
from detval.engine.protocol import make_protocol
from detval.stored.versions import up_to_date

FIELDS_OF_VERSION_1 = json.loads((Path(__file__).parent / "result_1.json").read_text())["settings"].keys()


def reopened(kind, iou_type, warnings=()):
    """Version 1's Ultralytics protocol."""
    settings = replace(make_protocol("ultralytics", iou_type=iou_type), dropped_flags=1).to_dict()
    document = {"settings": {name: settings[name] for name in FIELDS_OF_VERSION_1}, "warnings": warnings}
    return Protocol.from_dict(up_to_date(document | {"format_version": 1}, kind, "old.json")["settings"])


def test_old_ultralytics_boxes_can_be_compared_with_new_ones():
    assert reopened("result", "bbox") == Protocol.named("ultralytics")


@pytest.mark.parametrize(
    ("kind", "iou_type", "warnings"),
    [
        ("kit", "bbox", []),
        ("kit", "segm", []),
        ("result", "obb", []),
        ("result", "keypoints", []),
        ("result", "bbox", ["Each counts here; Ultralytics removes repeated label rows."]),
    ],
)
def test_other_old_ultralytics_documents_keep_their_rules(kind, iou_type, warnings):
    old = reopened(kind, iou_type, warnings)
    assert (old.probiou, old.input_size, old.box_area_share, old.dropped_flags) == (False, None, None, 1)
    assert (old.ignores_empty_poses, old.skips_corrupt_images) == (True, False)
