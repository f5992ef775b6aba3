"""The facade against torchmetrics' own MeanAveragePrecision, on every key."""

import copy
import pickle

import numpy as np
import pytest

import detval
from tests.builders.ranks import two_ranks
from tests.streaming.test_evaluator import stream_scene

torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
facade = pytest.importorskip("detval.torchmetrics")
pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:Encountered more than")]

Installed = torchmetrics.detection.MeanAveragePrecision


def batch(iou_type="bbox"):
    """Predictions and targets. With masks they have boxes too, and some targets state no area."""
    sides = stream_scene("bbox" if iou_type == "bbox" else "segm")[2:]
    keys = ("boxes", "labels", "scores", "masks", "area", "iscrowd")
    preds, target = ([{key: torch.as_tensor(own[key]) for key in keys if key in own} for own in side] for side in sides)
    for sample in preds if iou_type != "bbox" else ():
        sample["boxes"] = torch.tensor([0.0, 8, 64, 64]).repeat(len(sample["labels"]), 1)
    for sample in target[::2]:
        del sample["area"]
    for sample in (*preds, *target):
        sample["boxes"] = sample["boxes"].float()
    return preds, target


def computed(kind, *batches, **settings):
    metric = kind(**settings)
    for own in batches:
        metric.update(*own)
    return metric.compute()


def assert_same(*batches, **settings):
    found, expected = (computed(kind, *batches, **settings) for kind in (facade.MeanAveragePrecision, Installed))
    assert list(found) == list(expected)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    return found


@pytest.mark.filterwarnings("ignore:Found .* on images without objects")
@pytest.mark.parametrize("iou_type", ["bbox", "segm", ("bbox", "segm"), ("segm", "bbox")])
@pytest.mark.parametrize("backend", ["pycocotools", "faster_coco_eval"])
def test_every_key(iou_type, backend):
    found = assert_same(batch(iou_type), iou_type=iou_type, backend=backend, class_metrics=True, extended_summary=True)
    assert found.get("map", found.get("segm_map")) > 0.05


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"average": "micro", "class_metrics": True, "extended_summary": True},
        {"iou_thresholds": [0.75, 0.3], "rec_thresholds": [0.0, 0.25, 1.0], "extended_summary": True},
        {"max_detection_thresholds": [300, 2, 100], "class_metrics": True},
        {"max_detection_thresholds": [1, 2, 5], "backend": "faster_coco_eval", "class_metrics": True},
        {"box_format": "xywh"},
        {"box_format": "cxcywh"},
    ],
)
def test_other_arguments(settings):
    preds, target = batch()
    assert_same((preds[:3], target[:3]), (preds[3:], target[3:]), **settings)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions(dtype):
    preds, target = batch()
    assert_same(([own | {key: own[key].to(dtype) for key in ("boxes", "scores")} for own in preds], target))


@pytest.mark.filterwarnings("ignore:The ..compute.. method")
@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_empty_sides(iou_type):
    preds, target = batch(iou_type)
    nothing = {key: torch.tensor([]) for key in ("boxes", "scores", "masks")} | {"labels": torch.IntTensor([])}
    none = [nothing] * len(preds)
    for batches in ([], [(none, target)], [(preds, none)], [(none, none)]):
        assert_same(*batches, iou_type=iou_type, class_metrics=True)


def test_public_files(shared):
    folder = shared / "real" / "coco_val2014_100"
    files = folder / "instances_val2014_fakebbox100_results.json", folder / "instances_val2014_100.json"
    found = assert_same(Installed().coco_to_tm(*map(str, files)), box_format="xywh", extended_summary=True)
    assert found["map"] == pytest.approx(0.505, abs=0.005)


def test_map_is_at_the_largest_cap_if_none_is_100():
    found = computed(facade.MeanAveragePrecision, batch(), max_detection_thresholds=[1, 2, 5])
    assert (
        found["map"]
        == computed(Installed, batch(), max_detection_thresholds=[1, 2, 5], backend="faster_coco_eval")["map"]
    )


def test_masks_that_torchmetrics_passes_over_are_reported():
    with pytest.warns(UserWarning, match="masks? on images without objects"):
        computed(facade.MeanAveragePrecision, batch("segm"), iou_type="segm")


def test_inverted_boxes_match_nothing():
    preds, target = batch()
    for sample in (*preds, *target):
        sample["boxes"][::3] = sample["boxes"][::3, [2, 1, 0, 3]]
        sample["boxes"][::2] = sample["boxes"][::2, [0, 3, 2, 1]]
    with pytest.warns(UserWarning, match="negative width or height"):
        assert_same((preds, target), extended_summary=True)


def test_a_bad_score_names_its_place():
    preds, target = batch()
    preds[3]["scores"][1] = np.nan
    with pytest.raises(detval.InputError, match="prediction 3: row 1: score"):
        computed(facade.MeanAveragePrecision, (preds, target))


def test_forward_copies_collections_and_the_function():
    preds, target = batch()

    def history(kind):
        metrics = torchmetrics.MetricCollection({"macro": kind(), "micro": kind(average="micro")}, prefix="val/")
        steps = [metrics(preds[:3], target[:3]), metrics(preds[3:], target[3:]), metrics.compute()]
        metrics = pickle.loads(pickle.dumps(copy.deepcopy(metrics))).clone()
        metrics.reset()
        for _ in range(2):
            metrics.update(preds[5:], target[5:])
        return [*steps, metrics.compute()]

    torch.testing.assert_close(history(facade.MeanAveragePrecision), history(Installed), rtol=0, atol=0)
    found = facade.mean_average_precision(preds, target, "xywh", class_metrics=True)
    torch.testing.assert_close(found, computed(Installed, (preds, target), box_format="xywh", class_metrics=True))


def test_under_lightning():
    lightning = pytest.importorskip("pytorch_lightning")

    class Detector(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.metric = facade.MeanAveragePrecision()

        def validation_step(self, pairs, _):
            self.metric.update(*map(list, zip(*pairs, strict=True)))

        def on_validation_epoch_end(self):
            self.log("map", self.metric.compute()["map"])
            self.metric.reset()

    loader = torch.utils.data.DataLoader(list(zip(*batch(), strict=True)), batch_size=4, collate_fn=list)
    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False)
    assert trainer.validate(Detector(), loader, verbose=False) == [{"map": computed(Installed, batch())["map"]}]


def test_ranks_with_unequal_shares(tmp_path):
    script = """
from tests.test_torchmetrics import batch, computed, facade
both = ("bbox", "segm")
preds, target = (side[:7] for side in batch(both))
answer = []
for share in (slice(rank, None, 2), slice(7 * rank)):
    found = computed(facade.MeanAveragePrecision, (preds[share], target[share]), iou_type=both)
    answer.append({key: value.tolist() for key, value in found.items()})
"""
    whole = computed(Installed, [side[:7] for side in batch("segm")], iou_type=("bbox", "segm"))
    assert two_ranks(script, tmp_path) == [[{key: value.tolist() for key, value in whole.items()}] * 2] * 2
