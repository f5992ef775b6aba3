"""The classes that RT-DETRv2 subclasses, against faster-coco-eval's."""

import copy
import importlib

import numpy as np
import pytest

from tests.builders.ranks import two_ranks
from tests.builders.scenes import HEIGHT, WIDTH, coco_scene
from tests.conftest import SAMPLE

torch = pytest.importorskip("torch")
pytest.importorskip("faster_coco_eval")
pytestmark = pytest.mark.torch


def prediction(records):
    from pycocotools.mask import decode

    if not records:
        return {}
    own = {"scores": [record["score"] for record in records], "labels": [record["category_id"] for record in records]}
    if "bbox" in records[0]:
        own["boxes"] = [[x, y, x + width, y + height] for x, y, width, height in (own["bbox"] for own in records)]
    if "segmentation" in records[0]:
        pixels = np.array([decode(record["segmentation"]) for record in records])
        own["masks"] = 0.2 + 0.6 * pixels.reshape(-1, 1, HEIGHT, WIDTH)
    if "keypoints" in records[0]:
        own["keypoints"] = np.reshape([record["keypoints"] for record in records], (-1, 17, 3))
    return {key: torch.as_tensor(value) for key, value in own.items()}


def validate(package, iou_type, *shares):
    document, results = coco_scene(1, iou_type, images=10)
    ids = [image["id"] for image in document["images"]]
    truth = importlib.import_module(package).COCO(copy.deepcopy(document))
    evaluator = importlib.import_module(f"{package}.utils.pytorch").FasterCocoEvaluator(truth, [iou_type])
    evaluator.update({ids[3]: {}})
    evaluator.cleanup()
    for share in shares:
        evaluator.update({key: prediction([own for own in results if own["image_id"] == key]) for key in ids[share]})
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_the_evaluator(iou_type, capsys):
    def numbers(package):
        evaluator = validate(package, iou_type, slice(4, 9), slice(2, 3), slice(5))
        arrays = [evaluator.coco_eval[iou_type].eval[key] for key in ("precision", "recall", "scores")]
        table = [line for line in capsys.readouterr().out.splitlines() if "DONE" not in line]
        return arrays, evaluator.stats_as_dict, evaluator.img_ids, table

    np.testing.assert_equal(numbers("detval.faster_coco_eval"), numbers("faster_coco_eval"))


def test_two_ranks_one_of_them_without_batches(tmp_path):
    script = """
from tests.faster_coco_eval.test_pytorch import validate
answer = [validate("detval.faster_coco_eval", "bbox", *shares[rank]).stats_as_dict
          for shares in ([[slice(6)], [slice(5, None)]], [[], [slice(None)]])]
"""
    expected = validate("faster_coco_eval", "bbox", slice(None)).stats_as_dict
    assert two_ranks(script, tmp_path) == [[expected] * 2] * 2


def test_the_data_set():
    from torchvision.datasets import CocoDetection

    from detval.faster_coco_eval.utils.pytorch import FasterCocoDetection

    own, expected = (
        kind(SAMPLE / "images", SAMPLE / "coco/instances.json") for kind in (FasterCocoDetection, CocoDetection)
    )
    assert (len(own), own[7]) == (len(expected), expected[7])
