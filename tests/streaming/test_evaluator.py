import pickle
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools import mask as rle

import detval
from detval import Evaluator, InputError
from detval.streaming import evaluator as evaluator_module
from tests.builders.scenes import HEIGHT, WIDTH, coco_scene

STORED = Path(__file__).parents[1] / "stored"
RUNS = [
    ("coco", "bbox", {}), ("coco", "segm", {}), ("coco", "keypoints", {}), ("coco", "bbox", {"class_agnostic": True}),
    ("voc07", "bbox", {}), ("voc12", "bbox", {"classes": [3, 7]}), ("lvis", "bbox", {}), ("openimages", "bbox", {}),
    ("coco", "bbox", {"classes": [2, 7], "class_agnostic": True}), ("dota", "obb", {}),
    ("ultralytics", "bbox", {"iou": "0.01:1:0.01"}),
]  # fmt: skip


def _bitmap(segmentation):
    if isinstance(segmentation, list):
        return rle.decode(rle.merge(rle.frPyObjects(segmentation, HEIGHT, WIDTH)))
    return rle.decode(
        rle.frPyObjects(segmentation, HEIGHT, WIDTH) if isinstance(segmentation["counts"], list) else segmentation
    )


def as_sample(records, image_id):
    """torchvision's dict for one image."""
    own = [record for record in records if record["image_id"] == image_id]
    sample = {"image_id": image_id, "labels": np.array([record["category_id"] for record in own], np.int64)}
    if "bbox" in records[0]:
        boxes = np.array([record["bbox"] for record in own]).reshape(-1, 4)
        sample["boxes"] = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    if "segmentation" in records[0]:
        sample["masks"] = np.array([_bitmap(record["segmentation"]) for record in own], bool).reshape(-1, HEIGHT, WIDTH)
    if "keypoints" in records[0]:
        sample["keypoints"] = np.array([record["keypoints"] for record in own]).reshape(-1, 17, 3)
    for key, name in (("score", "scores"), ("area", "area"), ("iscrowd", "iscrowd")):
        if key in records[0]:
            sample[name] = np.array([record[key] for record in own])
    return sample


def stream_scene(iou_type="bbox", seed=2):
    """A COCO document, results in order of image, and the same as predictions and targets."""
    truth, found = coco_scene(seed, "bbox" if iou_type == "obb" else iou_type, images=12)
    for record in found if "bbox" in found[0] else ():
        record["bbox"] = (np.round(np.array(record["bbox"]) * 8) / 8).tolist()  # Exact in either format.
    for image in truth["images"]:
        image |= {
            "neg_category_ids": [11] * (image["id"] % 2),
            "not_exhaustive_category_ids": [2] * (image["id"] % 3 == 0),
        }
    found.sort(key=lambda record: record["image_id"])
    predictions = [as_sample(found, image["id"]) for image in truth["images"]]
    targets = [as_sample(truth["annotations"], image["id"]) | image for image in truth["images"]]
    return truth, found, predictions, targets


def assert_same_bits(result, expected):
    for name in ("metrics", "precision", "recall", "scores"):
        np.testing.assert_equal(getattr(result, name), getattr(expected, name))
    np.testing.assert_equal(list(result.per_class.values()), list(expected.per_class.values()))


def assert_same_mistakes(result, expected):
    np.testing.assert_equal(
        result.confusion_matrix(0.1).to_dict()["cells"], expected.confusion_matrix(0.1).to_dict()["cells"]
    )
    for field in ("counts", "gains"):
        np.testing.assert_equal(getattr(result.errors(), field), getattr(expected.errors(), field))
    assert list(result.detection_table()["error"]) == list(expected.detection_table()["error"])


@pytest.mark.parametrize("is_loaded", [False, True], ids=["targets", "loaded"])
@pytest.mark.parametrize(("protocol", "iou_type", "options"), RUNS)
def test_any_batching_and_merging_gives_the_same_bits(protocol, iou_type, options, is_loaded, monkeypatch, tmp_path):
    monkeypatch.setattr(evaluator_module, "_BUFFERED_ROWS", 200)
    truth, found, predictions, targets = stream_scene(iou_type)
    expected = detval.evaluate(truth, found, protocol, iou_type, **options)
    rng = np.random.default_rng(0)
    for size in (1, 5):
        ranks = [Evaluator(truth if is_loaded else None, protocol, iou_type, **options) for _ in range(4)]
        order = [*rng.permutation(12), 0, 1]  # A sampler pads with the first images.
        for start in range(0, len(order), size):
            batch = order[start : start + size]
            ranks[start % 3].update([predictions[i] for i in batch], None if is_loaded else [targets[i] for i in batch])
        ranks[0].save(tmp_path / "state")
        ranks[:2] = Evaluator.load(tmp_path / "state"), pickle.loads(pickle.dumps(ranks[1]))
        merged, *others = (ranks[i] for i in rng.permutation(4))
        for other in others:
            merged.merge(other)
        result = merged.compute()
        assert_same_bits(result, expected)
        assert_same_mistakes(result, expected)
        assert not is_loaded or result.fingerprint == expected.fingerprint
        assert result.bootstrap(20).samples[result.headline] == pytest.approx(
            expected.bootstrap(20).samples[result.headline]
        )


def test_images_without_ids_keep_their_order():
    truth, found, *sides = stream_scene()
    sides = [
        [
            {key: value for key, value in sample.items() if key != "image_id"}
            for sample in sorted(side, key=lambda s: s["image_id"])
        ]
        for side in sides
    ]
    first, second = Evaluator(), Evaluator()
    first.update(sides[0][:5], sides[1][:5])
    second.update(sides[0][5:], sides[1][5:])
    assert_same_bits(first.merge(second).compute(), detval.evaluate(truth, found, "coco"))
    with pytest.raises(InputError, match="some images only"):
        first.update(sides[0][:1], sides[1][:1], image_ids=[7])
    assert first.compute().scope.image_count == 12


def test_detectron2_instances():
    truth, found, predictions, _ = stream_scene()
    evaluator = Evaluator(truth, "coco")
    for sample in predictions:
        indexes = np.searchsorted([2, 3, 7, 11], sample["labels"])
        instances = SimpleNamespace(
            pred_boxes=SimpleNamespace(tensor=sample["boxes"]),
            scores=sample["scores"],
            pred_classes=indexes,
            image_size=(HEIGHT, WIDTH),
        )
        evaluator.update([{"instances": instances}], [{"image_id": sample["image_id"], "height": 1}])
    assert_same_bits(evaluator.compute(), detval.evaluate(truth, found, "coco"))
    resized = SimpleNamespace(gt_boxes=sample["boxes"], gt_classes=indexes, image_size=(50, 60))
    with pytest.raises(InputError, match="expected 50 and 60"):
        Evaluator().update([instances], [resized])
    instances.image_size = (50, 60)
    with pytest.raises(InputError, match="height 50 and width 60"):
        evaluator.update({sample["image_id"]: instances})


def test_labels_keep_their_meaning_from_batch_to_batch():
    truth, found, predictions, _ = stream_scene()
    evaluator = Evaluator(truth, "coco", class_offset=1)
    for sample in predictions:
        evaluator.update([sample | {"labels": sample["labels"] - 1}])
    assert_same_bits(evaluator.compute(), detval.evaluate(truth, found, "coco"))
    sample = next(own for own in predictions if len(own["labels"]))
    with pytest.raises(InputError, match="99"):
        evaluator.update([sample | {"labels": np.full_like(sample["labels"], 99)}])


def test_images_that_never_came_count_as_missed():
    truth, found, predictions, _ = stream_scene()
    evaluator, seen = Evaluator(truth, "coco"), {sample["image_id"]: sample for sample in predictions[:6]}
    evaluator.update(seen)
    found = [record for record in found if record["image_id"] in seen]
    assert_same_bits(evaluator.compute(), detval.evaluate(truth, found, "coco"))
    assert "No batch held 6 images" in evaluator.compute().warnings[-1]
    assert_same_bits(evaluator.compute(seen_only=True), detval.evaluate(truth, found, "coco", image_ids=seen))


def test_state_is_a_copy_and_holds_no_masks():
    *_, predictions, targets = stream_scene("segm")
    evaluator = Evaluator(iou_type="segm")
    evaluator.update(predictions, targets)
    before = evaluator.compute()
    for sample in predictions:
        sample["scores"][:] = 0
    assert_same_bits(evaluator.compute(), before)
    assert len(pickle.dumps(evaluator)) < 150 * sum(len(sample["labels"]) for sample in (*predictions, *targets))
    with pytest.raises(InputError, match="shapes"):
        before.under_protocols()
    evaluator.reset()
    assert np.isnan(evaluator.compute().metrics["AP"])


ONE = {"boxes": [[0, 0, 10, 10]], "labels": [1], "scores": [0.5]}


@pytest.mark.parametrize(
    ("prediction", "message"),
    [
        (ONE | {"scores": [np.nan]}, r"predictions\[1\]: row 0: score"),
        (ONE | {"boxes": [[9, 0, 1, 10]]}, "negative size"),
        (ONE | {"boxes": [[0, 0, 10]]}, "boxes"),
        (ONE | {"scores": [0.1, 0.2]}, r"predictions\[1\]: found 2 rows of scores"),
        ({"boxes": ONE["boxes"], "labels": [1]}, "'scores'"),
        (ONE | {"labels": [1.5]}, "labels"),
        (ONE | {"labels": [2]}, "labels: found 2"),
        (ONE | {"labels": ["dog"], "scores": None}, r"predictions\[1\]: .* expected 'scores'"),
        (7, "found int"),
    ],
)
def test_a_refused_batch_changes_nothing(prediction, message):
    evaluator = Evaluator(names=["background", "cat"])
    evaluator.update([ONE], [ONE])
    with pytest.raises(InputError, match=message):
        evaluator.update([ONE, prediction], [ONE, ONE])
    assert evaluator.compute().per_class["cat"]["objects"] == 1


def test_repeated_ids_must_be_the_same_image():
    evaluator = Evaluator()
    evaluator.update([ONE, ONE | {"scores": [0.9]}], [ONE, ONE], image_ids=[4, 4])
    assert "given again" in evaluator.compute().warnings[0]
    evaluator.update([ONE], [ONE], image_ids=[5])
    for ids in ([6, 4], [6, 5], [6, 6]):
        with pytest.raises(InputError, match=f"{ids[1]} for images with different objects"):
            evaluator.update([ONE, ONE], [ONE, ONE | {"labels": [2]}], image_ids=ids)
    with pytest.raises(InputError, match="different objects"):
        evaluator.merge(fed(ONE, ONE | {"labels": [2], "image_id": 4}))
    assert evaluator.compute().scope.image_count == 2


def fed(prediction, target, **options):
    evaluator = Evaluator(**options)
    evaluator.update([prediction], [target])
    return evaluator


TWO = {"boxes": [[0, 0, 10, 10], [20, 0, 30, 10]], "labels": [1, 1], "scores": [0.9, 0.1], "image_id": 1}


@pytest.mark.parametrize(
    ("change", "is_warned"),
    [
        ({"boxes": [[40, 0, 50, 10], [20, 0, 30, 10]]}, True),
        ({"boxes": [[0, 0, 10, 7], [20, 0, 30, 10]]}, True),
        ({"scores": [0.1, 0.9]}, True),
        ({"labels": [2, 1]}, True),
        ({"scores": [0.9001, 0.0999]}, False),
    ],
)
def test_unequal_copies_give_one_result_in_any_order(change, is_warned):
    results = [fed(a, ONE).merge(fed(b, ONE)).compute() for a, b in permutations([TWO, TWO | change])]
    assert_same_bits(*results)
    assert [any("given again" in text for text in result.warnings) for result in results] == [is_warned] * 2


@pytest.mark.parametrize("area", [[0], [-1], None])
def test_an_area_that_is_not_positive_is_absent(area):
    large = ONE | {"boxes": [[0, 0, 100, 100]]}
    metrics = fed(large, large | {"area": area, "iscrowd": None, "image_id": None}).compute().metrics
    assert metrics["APl"] == pytest.approx(1)


@pytest.mark.parametrize(
    "form",
    [
        lambda masks: masks.tolist(),
        lambda masks: (masks * 255).tolist(),
        lambda masks: (0.2 + 0.6 * masks[:, None]).tolist(),
        lambda masks: list(0.2 + 0.6 * masks),
        lambda masks: list(masks[:, None]),
    ],
)
def test_masks_in_lists(form):
    masks = np.zeros((1, 20, 30), bool)
    masks[0, 2:9, 4:20] = True
    evaluator = fed(ONE | {"masks": form(masks)}, ONE | {"masks": masks}, iou_type="segm")
    assert evaluator.compute().metrics["AP"] == pytest.approx(1)
    for bad, message in ((masks * np.nan, "NaN"), ((masks * np.nan).tolist(), "NaN"), ((masks * 7).tolist(), "pixels")):
        with pytest.raises(InputError, match=rf"predictions\[0\]: masks: .*{message}"):
            evaluator.update([ONE | {"masks": bad}], [ONE | {"masks": masks}])


def test_only_names_join_numbers_to_names():
    cat = ONE | {"labels": ["cat"]}
    for sides in permutations([ONE, cat]):
        assert fed(*sides, names=["background", "cat"]).compute().per_class["cat"]["tp"] == 1
        with pytest.raises(InputError, match="both numbers and names"):
            fed(*sides)
    with pytest.raises(InputError, match="both numbers and names"):
        fed(cat, cat).update([ONE], [ONE])
    with pytest.raises(InputError, match="just one"):
        fed(ONE, cat, names=["cat", "cat"])


def test_only_like_evaluators_merge():
    truth = stream_scene()[0]
    for other, message in ((Evaluator(iou=0.5), "protocol"), (Evaluator(truth, "coco"), "ground truth")):
        with pytest.raises(InputError, match=message):
            Evaluator().merge(other)
    with pytest.raises(TypeError, match="one Evaluator"):
        Evaluator().merge([Evaluator()])


def test_a_saved_run_goes_on(tmp_path):
    truth, found, predictions, _ = stream_scene()
    evaluator = Evaluator(truth, "voc12")
    evaluator.update(predictions[:5])
    evaluator.save(tmp_path / "state")
    with pytest.raises(InputError, match="without its ground truth"):
        Evaluator.load(tmp_path / "state").update(predictions[5:])
    evaluator = Evaluator.load(tmp_path / "state", truth)
    evaluator.update(predictions[5:])
    assert_same_bits(evaluator.compute(), detval.evaluate(truth, found, "voc12"))


def test_a_state_of_version_1_has_no_mistakes_to_show():
    result = Evaluator.load(STORED / "evaluator_1.npz").compute()
    assert not result.has_surroundings
    with pytest.raises(InputError, match="shapes"):
        result.errors()


@pytest.mark.parametrize("column", ["near_object", "near_detection", "whole_label", "whole_image"])
def test_damaged_surroundings_are_refused(column, tmp_path):
    evaluator = Evaluator(classes=[3])
    evaluator.update(*stream_scene()[2:])
    evaluator.save(tmp_path / "state")
    with np.load(tmp_path / "state") as archive:
        np.savez(tmp_path / "bad.npz", **{**archive, column: archive[column] + 10**6})
    with pytest.raises(InputError, match="damaged"):
        Evaluator.load(tmp_path / "bad.npz")


def test_damaged_state_is_refused(tmp_path):
    with np.load(STORED / "evaluator_1.npz") as archive:
        np.savez(tmp_path / "bad.npz", **{**archive, "detection": archive["detection"] + 10**6})
    (tmp_path / "cut.npz").write_bytes((STORED / "evaluator_1.npz").read_bytes()[:999])
    for name in ("bad.npz", "cut.npz"):
        with pytest.raises(InputError, match=name):
            Evaluator.load(tmp_path / name)
