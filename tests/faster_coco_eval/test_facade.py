"""Each pattern that callers use, run on faster-coco-eval and on the facade."""

import copy
import json
import pickle
import re

import numpy as np
import pytest

import detval
import detval.coco
import detval.faster_coco_eval as facade
from tests.builders.scenes import coco_scene, lvis_scene, reference_coco

installed = pytest.importorskip("faster_coco_eval")

TYPES = ["bbox", "segm", "keypoints"]


def assert_same(pattern):
    expected = pattern(installed)
    np.testing.assert_equal(pattern(facade), expected)
    return expected


def start(api, scene, iou_type="bbox", params=(), **arguments):
    document, results = copy.deepcopy(scene)
    truth = api.COCO(document)
    evaluator = api.COCOeval_faster(truth, truth.loadRes(results), iou_type, **arguments)
    vars(evaluator.params).update(copy.deepcopy(dict(params)))
    return evaluator


def numbers(evaluator):
    arrays = {key: evaluator.eval[key] for key in ("precision", "recall", "scores", "counts")}
    return arrays | {"stats": evaluator.stats, "named": list(evaluator.stats_as_dict.items())}


def scored(api, *scene, **arguments):
    """The numbers, and the lines that were printed."""
    lines = []
    evaluator = start(api, *scene, print_function=lines.append, **arguments)
    evaluator.run()
    return numbers(evaluator) | {"lines": [re.sub(r"t=[\d.]+s", "", line) for line in lines]}


@pytest.mark.parametrize("iou_type", TYPES)
@pytest.mark.parametrize("seed", [0, 1])
def test_arrays_stats_and_printed_text(seed, iou_type):
    scene = coco_scene(seed, iou_type, images=10)
    assert 0 < assert_same(lambda api: scored(api, scene, iou_type))["stats"][0] < 1


@pytest.mark.parametrize(
    "params",
    [
        {"maxDets": [300, 5]},
        {"maxDets": [1, 2, 3, 500], "useCats": 0, "catIds": [7, 2, 3]},
        {"iouThrs": np.array([0.75, 0.1, 0.5, 1.0]), "recThrs": np.array([0.9, 0.0, 0.3])},
        {"catIds": [3, 99]},
        {"imgIds": []},
    ],
)
def test_other_params(params):
    scene, ranges = coco_scene(2, images=10), {"tiny": [0, 300], "rest": [300, 1e10]}
    assert_same(lambda api: scored(api, scene, "bbox", params, ranges=ranges))


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("params", [{}, {"maxDets": [300], "catIds": [2, 3]}])
def test_lvis_style(iou_type, params):
    scene = lvis_scene(0, iou_type)
    del scene[0]["images"][0]["neg_category_ids"]
    expected = assert_same(lambda api: scored(api, scene, iou_type, params, lvis_style=True))
    assert expected["stats"][0] != scored(installed, scene, iou_type, params)["stats"][0]


@pytest.mark.parametrize("ratio", [0.02, 0.005])
def test_boundaries(ratio):
    scene = coco_scene(3, "segm", images=8)
    assert_same(lambda api: scored(api, scene, "boundary", boundary_dilation_ratio=ratio))


def test_inverted_boxes_match_nothing():
    scene = coco_scene(3, images=10)
    for side, step in ((2, 3), (3, 4)):
        for record in scene[1][::step]:
            record["bbox"][side] *= -1
    with pytest.warns(UserWarning, match="negative width or height"):
        assert_same(lambda api: scored(api, scene))


def test_own_sigmas_and_objects_without_area():
    document, results = coco_scene(3, "keypoints", images=10)
    next(record for record in document["annotations"] if record["num_keypoints"])["area"] = 0
    with pytest.warns(UserWarning, match="area: found 0"):
        assert_same(lambda api: scored(api, (document, results), "keypoints", kpt_oks_sigmas=[0.05] * 17))


@pytest.mark.parametrize("use_area", [True, False])
def test_crowded_poses(use_area, tmp_path):
    document, results = coco_scene(4, "keypoints", images=12)
    for position, image in enumerate(document["images"]):
        image["crowdIndex"] = (0.0, 0.2, 0.5, 0.8)[position % 4]

    def pattern(api):
        found = scored(api, (document, results), "keypoints_crowd", use_area=use_area)
        return found["named"], found["lines"]

    assert_same(pattern)


@pytest.mark.parametrize(
    ("folder", "truth", "results", "iou_type"),
    [
        ("coco_val2014_100", "instances_val2014_100", "instances_val2014_fakebbox100_results", "bbox"),
        ("coco_val2014_100", "instances_val2014_100", "instances_val2014_fakesegm100_results", "segm"),
        ("coco_keypoints_4img", "example_coco_val", "example_coco_preds", "keypoints"),
        ("lvis_val_100", "lvis_val_100", "synthetic_bbox_results", "bbox"),
    ],
)
def test_public_files(shared, folder, truth, results, iou_type):
    def pattern(api):
        loaded = api.COCO(shared / "real" / folder / f"{truth}.json")
        found = loaded.loadRes(shared / "real" / folder / f"{results}.json")
        evaluator = api.COCOeval_faster(loaded, found, iou_type, lvis_style=folder.startswith("lvis"))
        evaluator.run()
        return numbers(evaluator)

    assert assert_same(pattern)["stats"][0] > 0


def test_one_result_serves_boxes_and_then_masks(tmp_path):
    """As in Ultralytics."""
    document, results = coco_scene(5, "segm", images=10)
    results = [record | {"bbox": facade.mask.toBbox(record["segmentation"]).tolist()} for record in results]
    for name, content in (("gt", document), ("dt", results)):
        (tmp_path / name).write_text(json.dumps(content))

    def pattern(api):
        truth = api.COCO(tmp_path / "gt")
        found = truth.loadRes(tmp_path / "dt", min_score=-0.5)
        evaluators = [api.COCOeval_faster(truth, found, iouType=iou_type) for iou_type in ("bbox", "segm")]
        for evaluator in evaluators:
            evaluator.params.imgIds = truth.getImgIds()[1:]
            evaluator.run()
        return list(map(numbers, evaluators)), [record["score"] for record in found.anns.values()]

    assert_same(pattern)


def loop(api, scene, iou_type, batches):
    """The validation loop of D-FINE and DEIM, which leave cells in the order of their arrival."""
    truth = copy.deepcopy(api.COCO(copy.deepcopy(scene[0])))
    evaluator, cells = api.COCOeval_faster(truth, iouType=iou_type, separate_eval=True), []
    for batch in batches:
        results = [copy.deepcopy(record) for record in scene[1] if record["image_id"] in batch]
        evaluator.cocoDt = truth.loadRes(results) if results else api.COCO()
        evaluator.params.imgIds = list(np.unique(batch))
        evaluator.evaluate()
        cells.append(np.array(evaluator._evalImgs_cpp).reshape(len(evaluator.params.catIds), -1, len(batch)))
    evaluator.params.imgIds = np.unique(np.concatenate(batches)).tolist()
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    evaluator._evalImgs_cpp = np.concatenate(pickle.loads(pickle.dumps(cells)), axis=2).ravel().tolist()
    evaluator.accumulate()
    evaluator.summarize()
    evaluator.eval = pickle.loads(pickle.dumps(evaluator.eval))
    return evaluator


@pytest.mark.parametrize("iou_type", TYPES)
def test_batch_by_batch(iou_type):
    scene = coco_scene(6, iou_type, images=10)
    ids = [image["id"] for image in scene[0]["images"]]
    batches = [ids[:2], ids[2:3], ids[3:7], ids[7:]]
    expected = assert_same(lambda api: numbers(loop(api, scene, iou_type, batches)))
    np.testing.assert_equal(numbers(loop(facade, scene, iou_type, [*batches, ids[:1]])), expected)


def test_cells_that_are_not_of_whole_images_are_refused():
    scene = coco_scene(6, images=4)
    evaluator = loop(facade, scene, "bbox", [[image["id"] for image in scene[0]["images"]]])
    evaluator._evalImgs_cpp.pop(5)
    with pytest.raises(detval.InputError, match="cells of whole images"):
        evaluator.accumulate()


def test_matches_and_what_follows_from_them():
    scene = coco_scene(7, images=8)

    def pattern(api):
        evaluator = start(api, scene, extra_calc=True)
        evaluator.run()
        marks = [[record.get(key) for key in ("tp", "fp")] for record in evaluator.cocoDt.anns.values()]
        marks += [record.get("fn") for record in evaluator.cocoGt.anns.values()]
        extended = evaluator.extended_metrics
        names = [row.pop("class") for row in extended["class_map"]]
        means = [*evaluator.all_stats, *(value for row in extended["class_map"] for value in row.values())]
        exact = evaluator.eval["matched"], evaluator.eval["evaluations_size"], evaluator.ious
        return *exact, marks, names, list(evaluator.stats_as_dict), np.round(means, 12)

    assert_same(pattern)


def test_look_ups():
    document, _ = coco_scene(8, "segm", images=6)
    for record in document["images"]:
        record["id"] = str(record["id"])

    def pattern(api):
        coco = api.COCO(document, use_deepcopy=True)
        image, record = coco.getImgIds()[0], coco.loadAnns(1)[0]
        return (
            [coco.getAnnIds(), coco.get_ann_ids(image, None, [100, 5000], False), coco.getAnns(catIds=3)],
            [coco.get_cat_ids(["class 3"]), sorted(coco.get_img_ids(cat_ids=2)), coco.load_imgs([image])],
            [dict(coco.cat_img_map), coco.img_ann_map[image], dict(coco), coco.to_dict(separate_fn=True)],
            [coco.annToMask(record), api.mask.decode(api.mask.segmToRle(record["segmentation"], 200, 160))],
            api.mask.encode(np.ascontiguousarray(coco.annToMask(record))),
        )

    assert_same(pattern)


def test_it_takes_other_coco_objects_and_stays_quiet(capsys):
    document, results = scene = coco_scene(9, images=6)
    for kind in (detval.coco.COCO, detval.coco.COCO.__base__):
        truth = reference_coco(document, kind)
        evaluator = facade.COCOeval_faster(truth, facade.COCO.loadRes(truth, results), "bbox")
        evaluator.run()
        np.testing.assert_equal(evaluator.stats, scored(installed, scene)["stats"])
    assert capsys.readouterr().out == ""
    facade.cocoeval.COCOeval(truth, facade.COCO(), "bbox").run()
    assert "Average Precision" in capsys.readouterr().out


def test_no_annotations_at_all():
    document, results = coco_scene(9, "keypoints", images=3)
    assert_same(lambda api: scored(api, (document | {"annotations": []}, results), "keypoints"))


def test_an_overridden_step_is_refused():
    evaluator = start(facade, coco_scene(9, images=3))
    evaluator.computeIoU = lambda image, label: []
    with pytest.raises(NotImplementedError, match="overrides computeIoU"):
        evaluator.evaluate()
