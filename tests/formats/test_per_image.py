"""Lists with an entry for each image, in `evaluate` and in `Evaluator`. The frameworks' own objects are heavy tests."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import detval
from detval import InputError
from tests.builders.files import (
    CLASSES,
    DETECTIONS,
    HEIGHT,
    IMAGES,
    MEAN_AP,
    OBJECTS,
    RESULTS,
    WIDTH,
    centred,
    coco,
    fractions,
    in_image,
    line,
    rows,
    write,
    xywh,
)
from tests.builders.scenes import coco_scene

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def columns(image, scene, first_label=1, spell=list):
    own = in_image(image, scene)
    return {
        "boxes": np.array([spell(row[1]) for row in own]).reshape(-1, 4),
        "labels": np.array([CLASSES.index(row[0]) + first_label for row in own], np.int64),
        **({"scores": np.array([row[2] for row in own])} if scene is DETECTIONS else {}),
    }


def from_processor(image):
    own = columns(image, OBJECTS, spell=lambda box: fractions(centred(box)))
    return {"class_labels": own["labels"], "boxes": own["boxes"], "orig_size": np.array([HEIGHT, WIDTH])}


def from_data_set(image):
    own = columns(image, OBJECTS, spell=xywh)
    return {
        "width": WIDTH,
        "height": HEIGHT,
        "objects": {"bbox": own["boxes"].tolist(), "category": own["labels"].tolist()},
    }


def like_supervision(image):
    own = columns(image, DETECTIONS, first_label=7)
    names = np.array([row[0] for row in in_image(image, DETECTIONS)])
    return SimpleNamespace(
        xyxy=own["boxes"], confidence=own["scores"], class_id=own["labels"], data={"class_name": names}
    )


def like_ultralytics(image):
    own = columns(image, DETECTIONS, first_label=7)
    boxes = SimpleNamespace(xyxy=own["boxes"], conf=own["scores"], cls=own["labels"].astype(np.float32))
    names = dict(enumerate(CLASSES, 7))
    return SimpleNamespace(boxes=boxes, names=names, path=f"/data/{image}.jpg", orig_shape=(HEIGHT, WIDTH))


def from_pipeline(image):
    return [
        {"label": name, "score": score, "box": dict(zip(CORNERS, box, strict=True))}
        for name, box, score in in_image(image, DETECTIONS)
    ]


def as_frame(image):
    own = [(*box, score, name) for name, box, score in in_image(image, DETECTIONS)]
    return pd.DataFrame(own, columns=[*CORNERS, "confidence", "name"])


PREDICTIONS = [lambda image: columns(image, DETECTIONS), like_supervision, like_ultralytics, from_pipeline, as_frame]


@pytest.mark.parametrize("target", [lambda image: columns(image, OBJECTS), from_processor, from_data_set])
def test_entries_on_both_sides_go_by_their_order(target):
    targets, predictions = list(map(target, IMAGES)), [columns(image, DETECTIONS) for image in IMAGES]
    result, evaluator = detval.evaluate(targets, iter(predictions), "voc12"), detval.Evaluator(protocol="voc12")
    evaluator.update(predictions, targets)
    assert result.metrics == evaluator.compute().metrics == {"mAP": pytest.approx(MEAN_AP)}
    assert result.confusion_matrix().counts.sum() == 5
    with pytest.raises(InputError, match="found 2 images, expected 3"):
        detval.evaluate(targets, predictions[:2])


@pytest.mark.parametrize("predict", PREDICTIONS)
def test_entries_against_a_file(predict):
    by_id = {key: predict(image) for key, image in enumerate(IMAGES, 1)}
    assert rows(detval.load_detections(by_id, coco())) == sorted(DETECTIONS)
    in_order = detval.evaluate(coco(), list(map(predict, IMAGES[::-1])), "voc12", image_set=IMAGES[::-1])
    evaluator = detval.Evaluator(coco(), "voc12")
    evaluator.update(list(by_id.values()), image_ids=list(by_id))
    assert in_order.metrics == evaluator.compute().metrics == {"mAP": pytest.approx(MEAN_AP)}


def test_entries_without_ids_are_not_matched_to_a_files_order():
    with pytest.raises(InputError, match="do not say which image"):
        detval.evaluate(coco(), [columns(image, DETECTIONS) for image in IMAGES])


def test_predictions_on_resized_images_are_refused():
    results = like_ultralytics(IMAGES[0])
    results.orig_shape = (64, 64)
    with pytest.raises(InputError, match="height 64 and width 64"):
        detval.evaluate(coco(), results)


def test_an_image_twice():
    with pytest.raises(InputError, match="the image 1 twice"):
        detval.load_ground_truth([columns(IMAGES[0], OBJECTS) | {"image_id": 1}] * 2)


def test_hugging_faces_metadata_file(tmp_path):
    text = "".join(line(json.dumps(from_data_set(image) | {"file_name": f"{image}.jpg"})) for image in IMAGES)
    truth = detval.load_ground_truth(write(tmp_path, {"metadata.jsonl": text}), names=["__background__", *CLASSES])
    assert (rows(truth), len(truth.images)) == (sorted(OBJECTS), 3)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_coco_records_in_batches_and_by_image(iou_type):
    truth, found = coco_scene(3, iou_type=iou_type)
    wanted, evaluator = detval.evaluate(truth, found, iou_type=iou_type), detval.Evaluator(truth, iou_type=iou_type)
    ids = [image["id"] for image in truth["images"]]
    for own in (ids[::2], ids[1::2]):
        evaluator.update([record for record in found if record["image_id"] in own], image_ids=own)
    by_image = [[record for record in found if record["image_id"] == key] for key in ids]
    for result in (evaluator.compute(), detval.evaluate(truth, by_image, iou_type=iou_type)):
        np.testing.assert_array_equal(result.precision, wanted.precision)


@pytest.mark.parametrize(
    "names",
    [
        ["__background__", *CLASSES],
        ["N/A", *CLASSES, "N/A", None],
        {name: key for key, name in enumerate(CLASSES, 1)},
        pd.Series(CLASSES[::-1], index=[3, 2, 1]),
        pd.Series([1, 2, 3], index=CLASSES),
    ],
    ids=["background", "unused", "reversed", "Series", "reversed Series"],
)
def test_forms_of_names(names):
    targets, predictions = ([columns(image, own) for image in IMAGES] for own in (OBJECTS, DETECTIONS))
    evaluator = detval.Evaluator(protocol="voc12", names=names)
    evaluator.update(predictions, targets)
    for result in (evaluator.compute(), detval.evaluate(targets, predictions, "voc12", names=names)):
        assert {name: row["AP"] for name, row in result.per_class.items()} == {
            "traffic light": 1,
            "cat": 0.25,
            "piñata": 1,
        }
    assert rows(detval.load_detections(RESULTS, coco(), names=names)) == sorted(DETECTIONS)


def test_a_repeated_name_hides_no_class():
    targets, predictions = ([columns(image, own, 0) for image in IMAGES] for own in (OBJECTS, DETECTIONS))
    options = {"protocol": "voc12", "names": ["crane", "crane", "cat"]}
    evaluator = detval.Evaluator(**options)
    evaluator.update(predictions, targets)
    for result in (evaluator.compute(), detval.evaluate(targets, predictions, **options)):
        assert {name: row["AP"] for name, row in result.per_class.items()} == {
            "crane (id 0)": 1,
            "crane (id 1)": 0.25,
            "cat": 1,
        }


@pytest.mark.torch
def test_the_frameworks_own_objects():
    torch, sv = pytest.importorskip("torch"), pytest.importorskip("supervision")
    results = pytest.importorskip("ultralytics.engine.results")

    def predict(image):
        own = columns(image, DETECTIONS, first_label=0)
        boxes = torch.tensor(np.column_stack([own["boxes"], own["scores"], own["labels"]]))
        masks = torch.zeros((len(boxes), HEIGHT, WIDTH), dtype=torch.uint8)
        for mask, (x1, y1, x2, y2) in zip(masks, own["boxes"].astype(int), strict=True):
            mask[y1:y2, x1:x2] = 1
        picture = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        return results.Results(picture, f"{image}.jpg", dict(enumerate(CLASSES)), boxes, masks if len(boxes) else None)

    truth = coco()
    for record, (*_, (x1, y1, x2, y2)) in zip(truth["annotations"], OBJECTS, strict=True):
        record["segmentation"] = [[x1, y1, x2, y1, x2, y2, x1, y2]]
    found = list(map(predict, IMAGES))
    for own in (found, {image: sv.Detections.from_ultralytics(one) for image, one in zip(IMAGES, found, strict=True)}):
        for iou_type in ("bbox", "segm"):
            assert detval.evaluate(truth, own, "voc12", iou_type).metrics["mAP"] == pytest.approx(MEAN_AP)
