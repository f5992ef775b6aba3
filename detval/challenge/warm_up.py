"""Compiles the kernels that scoring calls: `python -m detval.challenge.warm_up`.

It scores made-up data, so that an image which holds the compiled kernels holds nothing of a challenge.
"""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from detval.challenge.creation import create
from detval.challenge.scoring import score
from detval.geometry.iou_types import IOU_TYPES
from detval.options import PROTOCOLS

_SIDE = 64


def _record(image: int, offset: int) -> dict[str, Any]:
    low, high = offset, offset + 30
    outline = [low, low, high, low, high, high, low, high]
    shapes = {"bbox": [low, low, 30, 30], "segmentation": [outline], "obb": outline, "keypoints": [low, high, 2] * 17}
    return {"image_id": image, "category_id": 1, "area": 900, "score": 1 / (offset + 1), **shapes}


def warm_up(iou_types: Iterable[str] = IOU_TYPES) -> None:
    truth = {
        "images": [{"id": image, "width": _SIDE, "height": _SIDE} for image in range(2)],
        "categories": [{"id": 1, "name": "square"}],
        "annotations": [_record(image, offset) for image in range(2) for offset in (0, 20)],
    }
    records = [_record(image, offset) for image in range(2) for offset in (0, 1, 1, 9, 21)]
    with tempfile.TemporaryDirectory() as scratch:
        valid, result_file = Path(scratch, "detections.json"), Path(scratch, "square.txt")
        valid.write_text(json.dumps(records))
        result_file.write_text("0 0.9 0 0 30 30\n1 0.8 1 1 31 31\n")
        for iou_type in iou_types:
            for protocol in PROTOCOLS:
                challenge = create(truth, Path(scratch, f"{protocol}-{iou_type}"), protocol, iou_type)
                for submission in (valid, result_file) if IOU_TYPES[iou_type].is_box else (valid,):
                    score(challenge, submission)


if __name__ == "__main__":
    warm_up()
