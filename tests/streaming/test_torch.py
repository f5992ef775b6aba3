"""Real tensors, real processes, and the real torchmetrics."""

import subprocess
import sys

import numpy as np
import pytest

import detval
from tests.builders.ranks import two_ranks
from tests.builders.scenes import HEIGHT, WIDTH
from tests.streaming.test_evaluator import assert_same_bits, stream_scene

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def as_tensors(samples, dtype=torch.float64, device="cpu"):
    def convert(value):
        tensor = torch.as_tensor(value, device=device)
        return tensor.to(dtype).requires_grad_() if tensor.is_floating_point() else tensor

    keys = ("image_id", "boxes", "labels", "scores", "masks", "keypoints", "area", "iscrowd")
    return [{key: convert(value) for key, value in sample.items() if key in keys} for sample in samples]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_tensors_of_any_type(iou_type, dtype, device):
    predictions, targets = (as_tensors(side, dtype, device) for side in stream_scene(iou_type)[2:])
    plain = [
        [{k: (v.double() if v.is_floating_point() else v).detach().cpu().numpy() for k, v in s.items()} for s in side]
        for side in (predictions, targets)
    ]
    for sample in predictions if iou_type == "segm" else ():
        sample["masks"] = (0.2 + 0.6 * sample["masks"][:, None]).to(dtype)  # As Mask R-CNN gives them.
    evaluator, expected = detval.Evaluator(iou_type=iou_type), detval.Evaluator(iou_type=iou_type)
    evaluator.update(predictions, targets)
    expected.update(*plain)
    assert expected.compute().metrics["AP"] > 0.05
    assert_same_bits(evaluator.compute(), expected.compute())


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("box_format", [None, "cxcywh"])
def test_bounding_boxes_state_their_format(box_format, is_loaded):
    from torchvision.transforms.v2.functional import convert_bounding_box_format
    from torchvision.tv_tensors import BoundingBoxes, BoundingBoxFormat

    truth, found, *sides = stream_scene()
    predictions, targets = map(as_tensors, sides)
    for position, sample in enumerate([*predictions, *targets]):
        boxes = BoundingBoxes(sample["boxes"].detach(), format="XYXY", canvas_size=(HEIGHT, WIDTH))
        sample["boxes"] = convert_bounding_box_format(
            boxes, new_format=BoundingBoxFormat[("XYWH", "CXCYWH", "XYXY")[position // 2 % 3]]
        )
    option = "detection_box_format" if is_loaded else "box_format"
    evaluator = detval.Evaluator(truth if is_loaded else None, "coco", **{option: box_format})
    for batch in (slice(2), slice(2, None)):
        evaluator.update(predictions[batch], targets[batch])
    assert_same_bits(evaluator.compute(), detval.evaluate(truth, found, "coco"))
    predictions[0]["boxes"].canvas_size = (5, 5)
    with pytest.raises(detval.InputError, match="height 5"):
        evaluator.update(predictions, targets)


@pytest.mark.parametrize("device", DEVICES)
def test_classification_takes_tensors(device):
    scores = torch.tensor([0.96, 0.94, 0.92, 0.90, 0.88], dtype=torch.bfloat16, device=device, requires_grad=True)
    assert detval.average_precision(torch.tensor([1, 0, 1, 1, 0], device=device), scores) == pytest.approx(29 / 36)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", ("bbox", "segm")])
def test_torchmetrics_under_the_patch(iou_type, monkeypatch):
    from torchmetrics.detection import MeanAveragePrecision

    from detval.coco import evaluator

    sides = stream_scene("bbox" if iou_type == "bbox" else "segm")[2:]
    for sample in sides[0] if iou_type != "bbox" else ():
        sample["boxes"] = np.tile([0.0, 8, 64, 64], (len(sample["labels"]), 1))

    def compute():
        metric = MeanAveragePrecision(iou_type=iou_type, class_metrics=True, extended_summary=True)
        metric.warn_on_many_detections = False
        metric.update(*(as_tensors(side, torch.float32) for side in sides))
        return metric.compute()

    expected, runs, real = compute(), [], evaluator.run
    monkeypatch.setattr(evaluator, "run", lambda *arguments: runs.append(1) or real(*arguments))
    with detval.patch_pycocotools():
        found = compute()
    assert len(runs) >= 5
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


RANK = """
import detval
from tests.streaming.test_evaluator import stream_scene
truth, _, predictions, targets = stream_scene()

def scored(evaluator, **options):
    try:
        return evaluator.compute(**options).to_dict()["metrics"]
    except detval.InputError as error:
        return str(error).split(",")[0]

answer = {}
one_empty, overlapping = (slice(0), slice(None)), (slice(7), slice(5, None))
for name, loaded, shares in (("targets", None, one_empty), ("loaded", truth, overlapping), ("all", truth, one_empty)):
    evaluator = detval.Evaluator(loaded, "coco")
    evaluator.update(predictions[shares[rank]], targets[shares[rank]])
    if rank == 0:
        scored(evaluator)  # On one rank alone, it must leave the exchanges below in step.
    both = [None, None]
    dist.all_gather_object(both, evaluator)
    answer[name] = {
        "alone": scored(evaluator),
        "own": scored(evaluator, own_share=True),
        "whole": [scored(evaluator.all_gather()), scored(both[0].merge(both[1]))],
        "errors": evaluator.all_gather().compute().confusion_matrix().to_dict()["cells"],
    }
"""


def test_two_ranks_give_the_whole_or_refuse(tmp_path):
    answers = two_ranks(RANK, tmp_path)
    expected = detval.evaluate(*stream_scene()[:2], "coco")
    whole = expected.to_dict()["metrics"]
    for rank, answer in enumerate(answers):
        for name, run in answer.items():
            has_seen_all = (name, rank) == ("all", 1)
            assert run["alone"] == (whole if has_seen_all else f"this evaluator lacks the batches of rank {1 - rank}")
            assert run["whole"] == [whole, whole]
            assert run["errors"] == expected.confusion_matrix().to_dict()["cells"]
    assert 0 < answers[0]["loaded"]["own"]["AP"] != whole["AP"]
    assert answers[1]["targets"]["own"] == whole


def test_the_evaluator_does_not_import_torch():
    code = "import sys, detval; detval.Evaluator().all_gather().compute(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
