"""Fixed AP, Boundary AP, oLRP, CrowdPose, the miss rate and FROC, against twins and through every feature."""

import copy
import json

import numpy as np
import pytest
from pycocotools import mask as rle

import detval
from detval import challenge
from detval.engine.summary import metrics_of
from tests.builders.crowds import crowdhuman_scene, crowdpose_scene, write_odgt
from tests.builders.scenes import CLASS_IDS, coco_scene, lvis_scene, reference_eval
from tests.conftest import SAMPLE
from tests.engine import metric_twins as twins

TRUTH, GOOD, POOR = (SAMPLE / "coco" / f"{name}.json" for name in ("instances", "epoch_12", "epoch_2"))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_fixed_ap_keeps_each_class_best(iou_type, threads, tmp_path, monkeypatch):
    lvis = pytest.importorskip("lvis")
    monkeypatch.setattr(np, "float", float, raising=False)  # The package still uses this alias.
    document, detections = lvis_scene(3, iou_type)
    (path := tmp_path / "lvis.json").write_text(json.dumps(document))
    ranked = [twins.by_score([r for r in detections if r["category_id"] == label]) for label in CLASS_IDS]
    cap = next(n for n in range(90, 200) if ranked[0][n - 1]["score"] == ranked[0][n]["score"])  # It parts a tie.
    truth, kept = lvis.LVIS(str(path)), copy.deepcopy([record for own in ranked for record in own[:cap]])
    reference = lvis.LVISEval(truth, lvis.LVISResults(truth, kept, max_dets=-1), iou_type)
    reference.params.max_dets = -1
    reference.run()

    result = detval.evaluate(path, detections, "lvis-fixed", iou_type, max_detections=cap, threads=threads)
    assert_close(np.nan_to_num(result.precision[..., 0], nan=-1), reference.eval["precision"])
    assert_close(np.nan_to_num(list(result.metrics.values()), nan=-1), list(reference.results.values()))
    assert "over cap" in result.detection_table()["outcome"]
    alone = detval.evaluate(path, kept, "lvis-fixed", iou_type)
    np.testing.assert_array_equal(alone.errors().counts, result.errors().counts)
    assert any("fewer than 10,000 detections" in warning for warning in alone.warnings)


@pytest.mark.parametrize("ratio", [None, 0.001, 0.05])
def test_boundary_ap(ratio):
    document, detections = coco_scene(4, "segm", images=5, most_detections=12)
    result = detval.evaluate(document, detections, iou_type="boundary", dilation_ratio=ratio)
    assert 0 < result.metrics["AP"] < detval.evaluate(document, detections, iou_type="segm").metrics["AP"]
    expected = twins.boundary_precision(document, detections, ratio or 0.02)
    np.testing.assert_array_equal(np.nan_to_num(result.precision, nan=-1), expected)


@pytest.mark.parametrize("ratio", [0.01, 0.06, 0.2, 1])
def test_boundaries_of_masks_with_holes_that_fill_their_images(ratio):
    rng = np.random.default_rng(0)
    document, detections, expected = {"images": [], "annotations": []}, [], []
    for image in range(60):
        height, width = rng.integers(1, 50, 2).tolist()
        masks = (rng.random((2, height, width)) >= rng.choice([0, 0.003, 0.03, 0.3])).astype(np.uint8)
        masks[:, 0, 0] = 1
        drawn, found = ({"image_id": image, "category_id": 1, "segmentation": mask} for mask in masks)
        document["images"].append({"id": image, "height": height, "width": width})
        document["annotations"].append(drawn)
        detections.append(found | {"score": 1})
        whole, boundaries = (
            [rle.encode(np.asfortranarray(m)) for m in masks],
            [twins.boundary_of(m, ratio) for m in masks],
        )
        expected.append(min(rle.iou(pair[:1], pair[1:], [0]).item() for pair in (whole, boundaries)))
    result = detval.evaluate(document, detections, iou_type="boundary", dilation_ratio=ratio, iou=0)
    np.testing.assert_array_equal(result.verdicts().overlap, expected)


@pytest.mark.parametrize(("iou_type", "threshold"), [("bbox", 0), ("bbox", 5), ("keypoints", 0)])
def test_optimal_lrp_and_froc(iou_type, threshold, threads):
    document, detections = coco_scene(5, iou_type)
    reference = reference_eval(document, detections, iou_type)
    result = detval.evaluate(document, detections, iou_type=iou_type, threads=threads)
    iou = reference.params.iouThrs[threshold]
    lrp, rates = result.lrp(iou=iou), [0, 0.1, 0.125, 0.5, 1, 3.3, 100]
    for label in CLASS_IDS:
        ranges = [twins.judged(reference, label, i, threshold) for i in range(len(reference.params.areaRng))]
        whole, *sized = (twins.optimal_lrp(*own, iou) for own in ranges)
        expected = [*whole[:4], *(own[0] for own in sized), whole[4]]
        assert_close(list(lrp.per_class[f"class {label}"].values()), expected)
        if ranges[0][1]:
            expected = twins.sensitivities(*ranges[0], len(document["images"]), rates)
            assert_close(list(result.froc(rates, label, iou=iou).values()), expected)
    assert 0 < lrp["oLRP"] < 1
    for name, value in lrp.metrics.items():
        assert_close(value, np.nanmean([row[name] for row in lrp.per_class.values()]))


def test_a_detector_that_finds_nothing():
    result = detval.evaluate(TRUTH, [], extra_metrics="oLRP,MR,FROC@1")
    np.testing.assert_array_equal(list(result.lrp().metrics.values())[:4], [1, np.nan, np.nan, 1])
    assert (result.metrics["MR"], result.metrics["FROC@1"]) == (1, 0)


@pytest.mark.parametrize("seed", range(3))
def test_crowdhuman(seed, threads, tmp_path):
    images, results = crowdhuman_scene(seed)
    files = write_odgt(tmp_path / "gt.odgt", images), write_odgt(tmp_path / "dt.odgt", results)
    result = detval.evaluate(*files, threads=threads)
    assert (result.protocol.name, list(result.metrics)) == ("crowdhuman", ["AP", "MR", "AR"])
    assert 0.1 < result.metrics["MR"] < 1
    assert_close([result.metrics["AP"], result.metrics["MR"]], twins.crowdhuman(images, results))


def test_crowdhuman_says_when_it_cannot_clip(tmp_path):
    images, results = crowdhuman_scene(0, images=5)
    bare = [{"ID": line["ID"], "dtboxes": line["dtboxes"]} for line in results]
    files = write_odgt(tmp_path / "gt.odgt", images), write_odgt(tmp_path / "dt.odgt", bare)
    assert any("not clipped" in warning for warning in detval.evaluate(*files).warnings)
    sized = detval.evaluate(*files, image_sizes={line["ID"]: (130, 110) for line in results})
    assert not any("not clipped" in warning for warning in sized.warnings)
    assert_close(sized.metrics["AP"], twins.crowdhuman(images, results)[0])


def test_crowdpose(threads):
    document, detections = crowdpose_scene(6)
    result = detval.evaluate(document, detections, "crowdpose", threads=threads)
    for record in document["annotations"]:
        record["area"] = record["bbox"][3] * record["bbox"][2] * 0.53
    sigmas = np.array([0.79, 0.79, 0.72, 0.72, 0.62, 0.62, 1.07, 1.07, 0.87, 0.87, 0.89, 0.89, 0.79, 0.79]) / 10

    def stats(low, high):
        ids = [image["id"] for image in document["images"] if low <= image["crowdIndex"] < high]
        return reference_eval(document, detections, "keypoints", kpt_oks_sigmas=sigmas, imgIds=ids).stats

    expected = dict(zip(("AP", "AP50", "AP75", "AR", "AR50", "AR75"), stats(0, 2)[[0, 1, 2, 5, 6, 7]], strict=True))
    expected |= {"AP_easy": stats(0, 0.2)[0], "AP_medium": stats(0.2, 0.8)[0], "AP_hard": stats(0.8, 2)[0]}
    assert result.metrics == expected
    assert min(expected.values()) > 0


def test_crowdpose_without_a_crowd_index():
    document, detections = crowdpose_scene(6)
    whole = detval.evaluate(document, detections, "crowdpose").metrics
    for image in document["images"]:
        del image["crowdIndex"]
    result = detval.evaluate(document, detections, "crowdpose")
    assert result.metrics["AP"] == whole["AP"]
    assert np.isnan(result.metrics["AP_hard"])
    assert any("24 images with no number for crowdIndex" in warning for warning in result.warnings)


_CASES = {
    "fixed": (lambda: lvis_scene(1, "bbox"), {"protocol": "lvis-fixed", "max_detections": 100}, "AP"),
    "boundary": (lambda: coco_scene(1, "segm", images=12), {"iou_type": "boundary"}, "AP"),
    "crowdpose": (lambda: crowdpose_scene(1), {"protocol": "crowdpose"}, "AP_hard"),
    "crowdhuman": (lambda: coco_scene(1), {"protocol": "crowdhuman"}, "MR"),
    "extras": (lambda: coco_scene(1), {"extra_metrics": "oLRP,FROC"}, "oLRP"),
}


@pytest.mark.parametrize("case", _CASES)
def test_shards_and_challenges_give_the_same_bits(case, tmp_path):
    scene, options, metric = _CASES[case]
    document, detections = scene()
    whole = detval.evaluate(document, detections, **options)
    assert 0 < whole.metrics[metric] < 1
    sharded = detval.evaluate_shards(document, [detections[:150], detections[150:]], **options)
    np.testing.assert_equal(sharded.metrics, whole.metrics)
    whole.save(tmp_path / "result.json")
    assert detval.load_result(tmp_path / "result.json").protocol == whole.protocol

    (tmp_path / "gt.json").write_text(json.dumps(document))
    (tmp_path / "dt.json").write_text(json.dumps(detections))
    folder = challenge.create(tmp_path / "gt.json", tmp_path / "challenge", **options)
    public = detval.evaluate(document, detections, image_ids=folder.image_ids(False), **options)
    np.testing.assert_equal(challenge.score(folder, tmp_path / "dt.json").metrics, public.metrics)


@pytest.mark.parametrize("case", _CASES)
def test_an_evaluator_gives_the_same_bits(case, tmp_path):
    scene, options, _ = _CASES[case]
    document, detections = scene()
    detections.sort(key=lambda record: record["image_id"])
    evaluator = detval.Evaluator(document, box_format="xywh", **options)
    fields = {"labels": "category_id", "scores": "score", "boxes": "bbox", "keypoints": "keypoints"}
    for image in document["images"]:
        own = [record for record in detections if record["image_id"] == image["id"]]
        sample = {name: np.array([r[field] for r in own]) for name, field in fields.items() if field in detections[0]}
        if "segmentation" in detections[0]:
            sample["masks"] = [record["segmentation"] for record in own]
        if "keypoints" in sample:
            sample["keypoints"] = sample["keypoints"].reshape(-1, 14, 3)
        evaluator.update({image["id"]: sample})
    evaluator.save(tmp_path / "state.npz")
    streamed = detval.Evaluator.load(tmp_path / "state.npz").compute()
    np.testing.assert_equal(streamed.metrics, detval.evaluate(document, detections, **options).metrics)


def test_weights_act_as_copies_of_images():
    document, detections = coco_scene(7)
    for number, record in enumerate(detections):  # Copies rank side by side, which ties between images would blur.
        record["score"] += number * 1e-10
    options = {"extra_metrics": "oLRP,MR,FROC"}
    result = detval.evaluate(document, detections, **options)
    weights = np.random.default_rng(0).integers(0, 4, (1, len(document["images"])))
    weight = dict(zip(result.scope.images.ids, weights[0].tolist(), strict=True))

    def copies(records, key):
        return [r | {"id": None, key: 4 * r[key] + i} for r in records for i in range(weight[r[key]])]

    copied = document | {
        "images": copies(document["images"], "id"),
        "annotations": copies(document["annotations"], "image_id"),
    }
    expected = detval.evaluate(copied, copies(detections, "image_id"), **options).metrics
    summary = result.summary(weights)
    for metric in metrics_of(result.protocol):
        assert_close(summary.per_weighting(metric)[0], expected[metric.name])


@pytest.mark.parametrize("metric", ["oLRP", "oLRP_fn", "MR", "FROC@0.25"])
def test_rankings_and_gates_know_which_way_is_better(metric, run):
    comparison = detval.compare(TRUTH, [POOR, GOOD], metric=metric, bootstrap=50)
    assert [row.name for row in comparison.ranking] == ["epoch_12", "epoch_2"]
    best = comparison.ranking[0]
    assert best.interval[0] < best.value == detval.evaluate(TRUTH, GOOD).value(metric) < best.interval[1]
    gate = ("--metric", metric, "--bootstrap", 50, "--margin", 0.01)
    assert run("compare", TRUTH, POOR, GOOD, *gate).exit_code == 0
    assert run("compare", TRUTH, GOOD, POOR, *gate).exit_code == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra_metrics": "FROC@-1"}, "extra_metrics: found 'FROC@-1'"),
        ({"dilation_ratio": 0.1}, 'applies to iou_type="boundary"'),
        ({"dilation_ratio": 0, "iou_type": "boundary"}, "a share above 0"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(detval.InputError, match=message):
        detval.evaluate(TRUTH, GOOD, **options)
