import json
import warnings

import numpy as np
import pytest

import detval
from detval.data.standard_classes import COCO_IDS
from tests.analysis.test_analysis import scene_of
from tests.builders.scenes import coco_scene
from tests.conftest import SAMPLE

TIDE_NAMES = {
    "Cls": "class",
    "Loc": "location",
    "Both": "both",
    "Dupe": "duplicate",
    "Bkg": "background",
    "Miss": "missed",
}


def sample(epoch=12):
    return [json.loads((SAMPLE / f"coco/{name}.json").read_text()) for name in ("instances", f"epoch_{epoch}")]


@pytest.mark.parametrize(("epoch", "iou"), [(2, 0.5), (6, 0.75), (12, 0.5)])
def test_errors_equal_tide(epoch, iou, monkeypatch):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import tidecv as tide
    from detval.engine.interpolation import INTERPOLATIONS, at_levels

    truth, found = sample(epoch)
    found = [record | {"score": record["score"] + 1e-9 * i} for i, record in enumerate(found)]
    drawn, said = tide.Data("truth"), tide.Data("run")
    for record in truth["annotations"]:
        drawn.add_ground_truth(record["image_id"], record["category_id"], box=record["bbox"])
    for record in found:
        said.add_detection(record["image_id"], record["category_id"], record["score"], box=record["bbox"])
    expected = tide.TIDE().evaluate(drawn, said, pos_threshold=iou)
    counts, gains = expected.count_errors(), expected.fix_main_errors()

    usual = detval.evaluate(truth, found).errors(iou=iou)
    monkeypatch.setitem(INTERPOLATIONS, "101-point", at_levels(np.arange(101) / 100))  # TIDE's own grid
    errors = detval.evaluate(truth, found).errors(iou=iou)
    assert errors.ap == pytest.approx(expected.ap / 100, abs=1e-12)
    for kind, count in counts.items():
        name = TIDE_NAMES[kind.short_name]
        assert errors[name] == (count, pytest.approx(gains[kind] / 100, abs=1e-12))
        assert usual[name] == (count, pytest.approx(gains[kind] / 100, abs=2e-3))


def test_one_error_of_each_kind():
    objects = [(1, 0), (1, 20), (1, 40), (2, 60), (1, 80)]
    found = [(1, 0, 0.3), (1, 1, 0.2), (2, 20, 0.9), (1, 46, 0.8), (1, 66, 0.7), (1, 200, 0.6), (2, 60, 0.5)]
    errors = detval.evaluate(*scene_of(objects, found), interpolation="all-point").errors()
    names = list(errors.kinds)
    assert [names[kind] if kind >= 0 else None for kind in errors.kind] == [
        None, "duplicate", "class", "location", "both", "background", None
    ]  # fmt: skip
    assert errors.is_missed.tolist() == [False, False, False, False, True]
    assert errors["missed"].gain == pytest.approx((1 / 4 / 3 - 1 / 4 / 4) / 2)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_the_steps_add_up_to_the_whole_difference(iou_type):
    truth, found = coco_scene(0, iou_type, images=12)
    result = detval.evaluate(truth, found, iou_type=iou_type)
    official = {
        name: detval.evaluate(truth, found, name, iou_type) for name in ("voc07", "voc12", "coco", "ultralytics")
    }
    headline = {name: other.metrics[other.headline] for name, other in official.items()}
    assert result.under_protocols() == headline
    for start, end in [("voc07", "coco"), ("coco", "ultralytics"), ("ultralytics", "voc12")]:
        bridge = result.bridge(end, start)
        assert (bridge.start_ap, bridge.steps[-1].ap) == (headline[start], headline[end])
        assert sum(step.change for step in bridge.steps) == pytest.approx(headline[end] - headline[start], abs=1e-15)
    assert [bool(step.change) for step in result.bridge("voc12", "voc07").steps] == [True, *[False] * 5]


def with_boxes(change):
    return lambda record: record | {"bbox": change(*record["bbox"])}


def with_classes(change):
    return lambda record: record | {"category_id": change(record["category_id"])}


MISTAKES = {
    "corners": with_boxes(lambda x, y, w, h: [x, y, x + w, y + h]),
    "centred": with_boxes(lambda x, y, w, h: [x + w / 2, y + h / 2, w, h]),
    "normalised": with_boxes(lambda x, y, w, h: [x / 400, y / 300, w / 400, h / 300]),
    "yolo": with_boxes(lambda x, y, w, h: [(x + w / 2) / 400, (y + h / 2) / 300, w / 400, h / 300]),
    "swapped": with_boxes(lambda x, y, w, h: [y, x, h, w]),
    "tensorflow": with_boxes(lambda x, y, w, h: [y / 300, x / 400, (y + h) / 300, (x + w) / 400]),
    "from zero": with_classes(lambda label: label - 1),
    "one too high": with_classes(lambda label: label + 1),
    "two at once": lambda record: MISTAKES["corners"](MISTAKES["from zero"](record)),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_best_reading_undoes_the_mistake(mistake, run, tmp_path):
    truth, found = sample()
    right = detval.evaluate(truth, found).metrics["AP"]
    (tmp_path / "wrong.json").write_text(json.dumps(list(map(MISTAKES[mistake], found))))
    paths = SAMPLE / "coco/instances.json", tmp_path / "wrong.json"
    done = run("explain", *paths, "--json", "-")
    written, best, *_ = json.loads(done.stdout)["readings"]
    assert written["refusal"] or written["ap"] < right / 2
    assert best["ap"] == pytest.approx(right, abs=1e-3)
    assert json.loads(run("eval", *paths, *best["flags"].split(), "--json", "-").stdout)["metrics"]["AP"] == best["ap"]
    assert best["flags"] in run("explain", *paths).stdout.splitlines()[-4]


def test_cocos_indexes_against_its_ids():
    truth, found = sample()
    right, indexes = detval.evaluate(truth, found).metrics["AP"], [0, 11, 24, 40, 60, 79]
    assert [COCO_IDS[index] for index in indexes] == [1, 13, 27, 46, 67, 90]
    to_id = with_classes(lambda label: COCO_IDS[indexes[label - 1]])
    truth["annotations"] = list(map(to_id, truth["annotations"]))
    truth["categories"] = [category | {"id": COCO_IDS[indexes[category["id"] - 1]]} for category in truth["categories"]]
    written, best, *_ = detval.try_readings(truth, list(map(with_classes(lambda label: indexes[label - 1]), found)))
    assert written.refusal
    assert (best.options, best.ap) == ({"join_classes": "coco80"}, right)


def test_loaded_detections_are_explained_too():
    truth, found = sample()
    truth = detval.load_ground_truth(truth)
    explanation = detval.explain(truth, detval.load_detections(list(map(MISTAKES["centred"], found)), truth))
    assert explanation.readings[0].ap == explanation.result.metrics["AP"]
    assert explanation.readings[1].options == {"detection_box_format": "cxcywh"}


def test_calibration():
    result = detval.evaluate(*sample())
    table = result.detection_table()
    place, is_hit = np.minimum((table["score"] * 10).astype(int), 9), table["outcome"] == "tp"
    gaps = [
        abs(table["score"][place == i].mean() - is_hit[place == i].mean()) * (place == i).mean() for i in set(place)
    ]
    calibration = result.calibration()
    assert calibration.error == pytest.approx(sum(gaps), abs=1e-12)
    assert calibration.counts.tolist() == np.bincount(place).tolist()
    assert np.isnan(detval.evaluate(*coco_scene(0)).calibration().error)  # Those scores are logits.


def test_nothing_to_explain():
    truth, found = sample()
    assert detval.explain(truth, []).errors["missed"].count == len(truth["annotations"])
    assert detval.explain(truth | {"annotations": []}, found).errors["background"].count == len(found)
    with pytest.raises(detval.InputError, match="image_id"):
        detval.explain(truth, [found[0] | {"image_id": 999}])
