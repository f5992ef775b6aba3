"""Each pattern that callers use, run on the LVIS API and on the facade."""

import copy
import json

import numpy as np
import pytest

import detval
import detval.lvis as facade
from tests.builders.scenes import coco_scene, lvis_scene

installed = pytest.importorskip("lvis")


@pytest.fixture(autouse=True)
def _removed_alias(monkeypatch):
    monkeypatch.setattr(np, "float", float, raising=False)  # The package still uses it.


def assert_same(pattern):
    expected = pattern(installed)
    np.testing.assert_equal(pattern(facade), expected)
    return expected


def written(scene, folder):
    for name, content in zip(("gt.json", "dt.json"), scene, strict=True):
        (folder / name).write_text(json.dumps(content))
    return str(folder / "gt.json"), str(folder / "dt.json")


def numbers(evaluator):
    return [evaluator.eval[key] for key in ("precision", "recall", "counts")], list(evaluator.get_results().items())


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("is_file", [True, False])
@pytest.mark.parametrize(("cap", "classes"), [(300, None), (12, [7, 2]), (-1, None)])
def test_arrays_results_and_printed_text(iou_type, is_file, cap, classes, tmp_path, capsys):
    scene = lvis_scene(abs(cap), iou_type)
    gt, dt = written(scene, tmp_path)

    def pattern(api):
        truth = api.LVIS(gt)
        results = api.LVISResults(truth, dt if is_file else copy.deepcopy(scene[1]), max_dets=cap)
        evaluator = api.LVISEval(truth, results, iou_type)
        params = evaluator.params
        params.max_dets, params.img_ids, params.cat_ids = cap, params.img_ids[1:], classes or params.cat_ids
        params.imgIds, params.useCats, params.maxDets = [], 0, [1]  # As mmdetection does, to no effect.
        evaluator.run()
        evaluator.print_results()
        kept = [(record["id"], record["score"], record["area"]) for record in results.dataset["annotations"]]
        return numbers(evaluator), capsys.readouterr().out, kept

    assert 0 < assert_same(pattern)[0][1][0][1] < 1


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_public_files(shared, iou_type):
    folder = shared / "real" / "lvis_val_100"

    def pattern(api):
        evaluator = api.LVISEval(
            str(folder / "lvis_val_100.json"), str(folder / f"synthetic_{iou_type}_results.json"), iou_type
        )
        evaluator.run()
        return numbers(evaluator)

    assert_same(pattern)


def test_batch_by_batch(tmp_path):
    document, results = scene = lvis_scene(2, "bbox")
    gt, ids = written(scene, tmp_path)[0], sorted(image["id"] for image in document["images"])

    def pattern(api):
        truth, cells = api.LVIS(gt), []
        for batch in (ids[:5], ids[5:]):
            own = [dict(record) for record in results if record["image_id"] in batch]
            evaluator = api.LVISEval(truth, own, "bbox")
            evaluator.params.img_ids = batch
            evaluator.evaluate()
            cells.append(np.reshape(evaluator.eval_imgs, (-1, len(batch))))
        evaluator.eval_imgs, evaluator.params.img_ids = list(np.hstack(cells).ravel()), ids
        evaluator.accumulate()
        evaluator.summarize()
        return numbers(evaluator), evaluator.eval_imgs

    assert_same(pattern)


def test_look_ups(tmp_path):
    gt, dt = written(lvis_scene(3, "segm"), tmp_path)

    def pattern(api):
        truth = api.LVIS(gt)
        image = truth.get_img_ids()[1]
        return (
            [truth.get_ann_ids(), truth.get_ann_ids(img_ids=[image]), truth.get_ann_ids(None, [2], [50, 900])],
            [truth.get_ann_ids(cat_ids=[3]), truth.get_cat_ids(), truth.load_cats([3]), truth.load_imgs(None)],
            [truth.load_anns(), dict(truth.img_ann_map), dict(truth.cat_img_map), truth.ann_to_mask(truth.anns[1])],
            [record["id"] for record in api.LVISResults(gt, dt).get_top_results(image, 0.5)],
        )

    assert_same(pattern)


def test_no_results_score_zero(tmp_path):
    evaluator = facade.LVISEval(written(lvis_scene(4, "bbox"), tmp_path)[0], [], "bbox")
    evaluator.run()
    assert evaluator.results["AP"] == 0


def test_annotations_without_lvis_lists_are_refused(tmp_path):
    with pytest.raises(detval.InputError, match="found no neg_category_ids"):
        facade.LVISEval(*written(coco_scene(0, images=3), tmp_path), "bbox").run()
