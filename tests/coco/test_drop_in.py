"""Each pattern that callers use, run on pycocotools and on the drop-in."""

import copy
import json
import pickle
import re
from types import SimpleNamespace

import numpy as np
import pycocotools.coco
import pycocotools.cocoeval
import pytest

import detval
import detval.coco
from tests.builders.scenes import coco_scene, reference_coco

REFERENCE = SimpleNamespace(COCO=pycocotools.coco.COCO, COCOeval=pycocotools.cocoeval.COCOeval)


@pytest.fixture(scope="module", params=["bbox", "segm", "keypoints"])
def scene(request, tmp_path_factory):
    return make_scene(request.param, tmp_path_factory.mktemp("scene"))


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    return make_scene("bbox", tmp_path_factory.mktemp("boxes"))


def make_scene(iou_type, folder):
    truth, found = coco_scene(7, iou_type, images=10, most_detections=20)
    if iou_type == "segm":  # detectron2 writes boxes too, from which pycocotools takes the areas.
        found = [record | {"bbox": pycocotools.mask.toBbox(record["segmentation"]).tolist()} for record in found]
    (folder / "gt.json").write_text(json.dumps(truth))
    (folder / "dt.json").write_text(json.dumps(found))
    return SimpleNamespace(
        iou_type=iou_type, truth=truth, found=found, gt=str(folder / "gt.json"), dt=str(folder / "dt.json")
    )


def start(api, scene, evaluator=None, **params):
    truth = api.COCO(scene.gt)
    started = (evaluator or api.COCOeval)(truth, truth.loadRes(scene.dt), scene.iou_type)
    vars(started.params).update(copy.deepcopy(params))
    return started


def finish(evaluator, evaluate=True):
    if evaluate:
        evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return {key: evaluator.eval[key] for key in ("precision", "recall", "scores", "counts")} | {
        "stats": evaluator.stats
    }


def assert_same(pattern):
    expected = pattern(REFERENCE)
    np.testing.assert_equal(pattern(detval.coco), expected)


@pytest.fixture
def engine_only(monkeypatch):
    """Fails if the drop-in falls back to the inherited code."""
    for inherited in (REFERENCE.COCOeval.evaluate, REFERENCE.COCOeval.accumulate):

        def guarded(self, *arguments, inherited=inherited):
            assert not isinstance(self, detval.coco.COCOeval)
            inherited(self, *arguments)

        monkeypatch.setattr(REFERENCE.COCOeval, inherited.__name__, guarded)


def test_arrays_stats_and_printed_text(scene, capsys, engine_only):
    def pattern(api):
        return finish(start(api, scene)), re.sub(r"t=[\d.]+s", "", capsys.readouterr().out)

    assert_same(pattern)


def test_nothing_is_built_until_it_is_read(scene):
    evaluator = start(detval.coco, scene)
    finish(evaluator)
    assert {"dataset", "anns", "evalImgs", "ious"}.isdisjoint(
        [*vars(evaluator), *vars(evaluator.cocoGt), *vars(evaluator.cocoDt)]
    )
    assert isinstance(evaluator, REFERENCE.COCOeval)
    assert isinstance(evaluator.cocoDt, REFERENCE.COCO)


def test_lazy_attributes(scene, engine_only):
    def pattern(api):
        evaluator = start(api, scene)
        finish(evaluator)
        return (
            evaluator.evalImgs,
            evaluator.ious,
            dict(evaluator._gts) and len(evaluator._dts),
            finish(evaluator, False),
        )

    assert_same(pattern)


def test_datasets_and_indexes_outlive_their_files(scene, tmp_path):
    def pattern(api):
        for name, content in (("gt", scene.truth), ("dt", scene.found)):
            (tmp_path / name).write_text(json.dumps(content))
        truth = api.COCO(str(tmp_path / "gt"))
        both = truth, truth.loadRes(str(tmp_path / "dt")), truth.loadRes(copy.deepcopy(scene.found))
        for name in ("gt", "dt"):
            (tmp_path / name).write_text("gone")
        names = ("imgs", "cats", "anns", "dataset", "imgToAnns", "catToImgs")
        return [[coco.getCatIds(catNms=["class 3"]), *(getattr(coco, name) for name in names)] for coco in both]

    assert_same(pattern)


def test_results_from_memory(boxes, engine_only):
    rows = np.array([[d["image_id"], *d["bbox"], d["score"], d["category_id"]] for d in boxes.found])

    def pattern(api):
        truth = reference_coco(boxes.truth, api.COCO)
        results = [truth.loadRes(rows), api.COCO.loadRes(reference_coco(boxes.truth), copy.deepcopy(boxes.found))]
        return [finish(api.COCOeval(truth, own, "bbox")) for own in results], results[0].anns

    assert_same(pattern)


@pytest.mark.parametrize(
    "params",
    [
        {"maxDets": [100, 300, 1000], "useCats": 0, "catIds": [7, 2, 3]},
        {"catIds": [3], "iouThrs": np.array([0.0, 0.5, 0.5, 1.0]), "recThrs": np.linspace(0, 1, 11)},
        {"areaRng": [[0, 1e10], [0, 300], [300, 2000], [5000, 1e10]], "maxDets": [100, 3, 100]},
        {"iouThrs": np.array([0.75, 0.5])},
        {"recThrs": np.array([0.9, 0.1])},
        {"catIds": [3, 99]},
    ],
)
def test_other_params(boxes, params):
    def pattern(api):
        evaluator = start(api, boxes, **params)
        evaluator.params.imgIds = evaluator.params.imgIds[1:]
        return finish(evaluator), evaluator.evalImgs

    assert_same(pattern)


def loop(api, scene, evaluate):
    """The validation loop of torchvision's reference scripts, with its last batch padded and one batch empty."""
    truth = copy.deepcopy(api.COCO(scene.gt))
    evaluator, ids = api.COCOeval(truth, iouType=scene.iou_type), [image["id"] for image in scene.truth["images"]]
    seen, cells = [], []
    for batch in (ids[:2], ids[2:3], ids[3:7], [*ids[7:], ids[0]]):
        results = [copy.deepcopy(record) for record in scene.found if record["image_id"] in batch]
        evaluator.cocoDt = api.COCO.loadRes(truth, results) if results else api.COCO()
        evaluator.params.imgIds = list(np.unique(batch))
        seen += evaluator.params.imgIds
        cells.append(np.asarray(evaluate(evaluator)).reshape(-1, len(evaluator.params.areaRng), len(batch)))
    unique, first = np.unique(seen, return_index=True)
    evaluator.evalImgs = list(np.concatenate(pickle.loads(pickle.dumps(cells)), axis=2)[..., first].flatten())
    evaluator.params.imgIds = list(unique)
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    return finish(evaluator, evaluate=False)


def test_torchvisions_loop(scene, engine_only):
    def evaluate(evaluator):
        evaluator.evaluate()
        return evaluator.evalImgs

    assert_same(lambda api: loop(api, scene, evaluate))
    np.testing.assert_equal(loop(detval.coco, scene, evaluate), finish(start(REFERENCE, scene)))


def step_by_step(evaluator):
    """DETR calls the steps of `evaluate` itself."""
    params = evaluator.params
    evaluator._prepare()
    compute = evaluator.computeOks if params.iouType == "keypoints" else evaluator.computeIoU
    evaluator.ious = {(image, label): compute(image, label) for image in params.imgIds for label in params.catIds}
    evaluator._paramsEval = copy.deepcopy(params)
    cells = [(label, area, image) for label in params.catIds for area in params.areaRng for image in params.imgIds]
    return [evaluator.evaluateImg(image, label, area, params.maxDets[-1]) for label, area, image in cells]


def test_detrs_loop(scene):
    assert_same(lambda api: loop(api, scene, step_by_step))


@pytest.mark.parametrize("method", ["computeIoU", "evaluateImg", "_prepare"])
def test_overridden_steps_are_called(boxes, method):
    def pattern(api):
        def changed(self, *arguments):
            value = getattr(api.COCOeval, method)(self, *arguments)
            if method == "_prepare":
                self._dts.pop(max(self._dts, key=lambda key: len(self._dts[key])))
            return np.sqrt(value) if method == "computeIoU" else value if arguments[1:2] != (3,) else None

        on_instance = start(api, boxes)
        setattr(on_instance, method, changed.__get__(on_instance))
        return finish(start(api, boxes, type("Changed", (api.COCOeval,), {method: changed}))), finish(on_instance)

    assert_same(pattern)
    assert pattern(detval.coco)[0]["stats"][0] != finish(start(detval.coco, boxes))["stats"][0]


def test_edits_in_place_are_seen(boxes, engine_only):
    def pattern(api):
        evaluator = start(api, boxes)
        results = [finish(evaluator)]
        for record in evaluator.cocoDt.dataset["annotations"][::2]:
            record["area"], record["score"] = 5, -record["score"]
        for record in evaluator.cocoGt.loadAnns(evaluator.cocoGt.getAnnIds(catIds=2)):
            record["bbox"][0] += 4
        evaluator.cocoGt.anns[1] = evaluator.cocoGt.anns[1] | {"area": 1.0}
        results.append(finish(evaluator))
        for cell in filter(None, evaluator.evalImgs[::3]):
            cell["dtIgnore"][:] = True
        return *results, finish(evaluator, evaluate=False)

    assert_same(pattern)


def _widen(record):
    for key, position in (("bbox", 2), ("keypoints", 0)):
        if key in record:
            record[key][position] += 40


@pytest.mark.parametrize("edit", [_widen, lambda record: record.update(area=2000, score=-record["score"])])
def test_areas_are_fixed_when_results_are_loaded(scene, edit, engine_only):
    def pattern(api):
        truth, found = api.COCO(scene.gt), copy.deepcopy(scene.found)
        results = truth.loadRes(found)
        for record in found[::2]:
            edit(record)
            if scene.iou_type == "segm":
                del record["bbox"]
        return finish(api.COCOeval(truth, results, scene.iou_type)), [own["area"] for own in results.anns.values()]

    assert_same(pattern)


def test_a_shallow_copy_shares_annotations(boxes):
    truth = detval.coco.COCO(boxes.gt)
    for coco in (truth.loadRes(boxes.dt), truth):
        twin = copy.copy(coco)
        assert twin.dataset is coco.dataset
        assert twin.anns is coco.anns


def test_subclasses_of_coco(boxes):
    def pattern(api):
        class Aliased(api.COCO):
            def __init__(self, annotation_file):
                super().__init__(annotation_file=annotation_file)
                self.img_ann_map = self.imgToAnns

        class Indexed(api.COCO):
            def createIndex(self):  # noqa: N802
                del self.dataset["annotations"][::2]
                super().createIndex()

        class Filtered(api.COCO):
            def getAnnIds(self, **keywords):  # noqa: N802
                return super().getAnnIds(**keywords)[3:]

        return [
            finish(start(SimpleNamespace(COCO=kind, COCOeval=api.COCOeval), boxes))
            for kind in (Aliased, Indexed, Filtered)
        ]

    assert_same(pattern)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_at_every_stage(boxes, duplicate):
    def pattern(api):
        evaluator = duplicate(start(api, boxes))
        evaluator.evaluate()
        evaluator = duplicate(evaluator)
        return finish(evaluator, evaluate=False), duplicate(evaluator).evalImgs, duplicate(evaluator.eval)["recall"]

    assert_same(pattern)


@pytest.mark.parametrize("renumber", [lambda number: number - 1, lambda number: number % 3], ids=["zero", "repeated"])
def test_every_record_counts(boxes, renumber, tmp_path):
    expected = finish(start(REFERENCE, boxes))
    records = [record | {"id": renumber(record["id"])} for record in boxes.truth["annotations"]]
    hit = next(cell["dtMatches"].max() for cell in filter(None, detval_cells(boxes)) if cell["dtMatches"].any())
    records[[record["id"] for record in boxes.truth["annotations"]].index(hit)]["id"] = 0
    (tmp_path / "gt.json").write_text(json.dumps(boxes.truth | {"annotations": records}))
    scene = SimpleNamespace(**vars(boxes) | {"gt": str(tmp_path / "gt.json")})
    assert finish(start(REFERENCE, scene))["stats"][0] != expected["stats"][0]
    np.testing.assert_equal(finish(start(detval.coco, scene)), expected)
    np.testing.assert_equal(loop(detval.coco, scene, step_by_step), expected)
    np.testing.assert_equal(loop(detval.coco, scene, lambda own: own.evaluate() or own.evalImgs), expected)


def detval_cells(scene):
    evaluator = start(detval.coco, scene)
    evaluator.evaluate()
    return evaluator.evalImgs


def test_caps_without_100(scene, capsys):
    evaluator = start(detval.coco, scene, maxDets=[1, 10, 300])
    stats = finish(evaluator)["stats"]
    precision = evaluator.eval["precision"][..., 0, -1]
    assert stats[0] == precision[precision > -1].mean() > 0
    assert f"area=   all | maxDets=300 ] = {stats[0]:.3f}" in capsys.readouterr().out.splitlines()[-len(stats)]


def test_departures_on_bad_results(boxes):
    truth = detval.coco.COCO(boxes.gt)

    def stats(results):
        return finish(detval.coco.COCOeval(truth, truth.loadRes(results), "bbox"))["stats"]

    assert stats([])[0] == stats(np.empty((0, 7)))[0] == 0
    with pytest.warns(UserWarning, match="unknown categories.*99"):
        assert stats([*boxes.found, boxes.found[0] | {"category_id": 99}])[0] == stats(boxes.found)[0]
    with pytest.raises(detval.InputError, match="score"):
        stats([boxes.found[0] | {"score": float("nan")}])
    with pytest.raises(AssertionError, match=r"do not correspond.*12345"):
        stats([boxes.found[0] | {"image_id": 12345}])
    assert "area" not in boxes.found[0]


def test_the_patch_is_reversible():
    with detval.patch_pycocotools():
        from pycocotools.cocoeval import COCOeval

        detval.patch_pycocotools().undo()
        assert (pycocotools.coco.COCO, COCOeval) == (detval.coco.COCO, detval.coco.COCOeval)
    assert (pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval) == (REFERENCE.COCO, REFERENCE.COCOeval)
