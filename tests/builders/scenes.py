"""Seeded random COCO data that is full of hard cases, and pycocotools' answer for it."""

import contextlib
import copy
import io
import json

import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

WIDTH, HEIGHT = 200, 160
CLASS_IDS = (2, 3, 7, 11)  # The last has detections and no objects.


def coarse_box(rng):
    """On a coarse grid, so that IoUs tie and land exactly on thresholds, and areas on 32**2 and 96**2."""
    return [*(rng.integers(0, 8, 2) * 8.0).tolist(), *rng.choice([8.0, 16.0, 32.0, 48.0, 64.0, 96.0], 2).tolist()]


def outline(rng, box):
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(5, 12)))
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * 0.55 + 0.5
    return (box[:2] + points * box[2:]).round(2).ravel().tolist()


def packed(rings):
    mask = rle.merge(rle.frPyObjects(rings, HEIGHT, WIDTH))
    return {"size": mask["size"], "counts": mask["counts"].decode()}


def unpacked(rings):
    pixels = rle.decode(rle.merge(rle.frPyObjects(rings, HEIGHT, WIDTH))).ravel(order="F")
    edges = np.flatnonzero(np.diff(pixels, prepend=0))
    return {"size": [HEIGHT, WIDTH], "counts": np.diff(edges, prepend=0, append=pixels.size).tolist()}


def _object(rng, iou_type):
    box, is_crowd = coarse_box(rng), int(rng.random() < 0.1)
    area = float(rng.choice([box[2] * box[3], box[2] * box[3] * 0.7, 32**2, 96**2], p=[0.5, 0.3, 0.1, 0.1]))
    record = {"category_id": int(rng.choice(CLASS_IDS[:-1])), "bbox": box, "area": area, "iscrowd": is_crowd}
    if iou_type == "segm":
        rings = [outline(rng, np.array(box)) for _ in range(rng.integers(1, 3))]
        record["segmentation"] = unpacked(rings) if is_crowd else rings
    if iou_type == "keypoints":
        seen = (rng.random(17) < 0.7) * (rng.random() < 0.85) * 2
        points = np.column_stack([(box[:2] + rng.random((17, 2)) * box[2:]).round(), seen]) * (seen > 0)[:, None]
        record |= {"keypoints": points.ravel().tolist(), "num_keypoints": int((seen > 0).sum())}
    return record


def _detection(rng, near, iou_type):
    is_near = bool(near) and rng.random() < 0.7
    source = near[rng.integers(len(near))] if is_near else _object(rng, iou_type)
    label = source["category_id"] if rng.random() < 0.85 else int(rng.choice(CLASS_IDS))
    record = {"category_id": label, "score": round(float(rng.normal()), int(rng.choice([1, 6])))}
    nudge = rng.choice([-8.0, 0.0, 0.0, 0.0, 8.0], 4) if rng.random() < 0.5 else rng.normal(0, 2, 4)
    box = np.maximum(source["bbox"] + nudge, [-8, -8, 1, 1])
    if iou_type == "bbox":
        return record | {"bbox": box.tolist()}
    if iou_type == "keypoints":
        points = np.reshape(source["keypoints"], (17, 3)) + rng.normal(0, rng.uniform(0.1, 4), (17, 3))
        return record | {"keypoints": points.ravel().tolist()}
    rings = source["segmentation"] if isinstance(source["segmentation"], list) else [outline(rng, box)]
    return record | {"segmentation": packed([(np.array(ring) + rng.normal(0, 1.5)).tolist() for ring in rings])}


def coco_scene(seed, iou_type="bbox", images=24, most_detections=30):
    """A COCO document and a list of results. Some images are empty, and one cell is over the cap of 100."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(10 * images)[:images].tolist()
    objects, detections = [], []
    for position, image_id in enumerate(ids):
        own = [_object(rng, iou_type) for _ in range(rng.integers(1, 24 if position == 1 else 9) * (position % 6 != 2))]
        own += copy.deepcopy(own[:1]) * int(rng.random() < 0.3)  # Twins tie in IoU.
        found = [_detection(rng, own, iou_type) for _ in range(rng.integers(most_detections) * (position % 7 != 2))]
        if position == 1:
            found += [_detection(rng, own, iou_type) | {"category_id": own[0]["category_id"]} for _ in range(110)]
        objects += [record | {"image_id": image_id} for record in own]
        detections += [record | {"image_id": image_id} for record in found]
    document = {
        "info": {},
        "images": [{"id": i, "file_name": f"frame_{i}.jpg", "width": WIDTH, "height": HEIGHT} for i in ids],
        "categories": [{"id": label, "name": f"class {label}"} for label in CLASS_IDS],
        "annotations": [objects[i] | {"id": int(i) + 1} for i in rng.permutation(len(objects))],
    }
    return document, [detections[i] for i in rng.permutation(len(detections))]


def lvis_scene(seed, iou_type):
    document, detections = coco_scene(seed, iou_type, images=14)
    rng = np.random.default_rng(seed)
    for category, frequency in zip(document["categories"], "rcfr", strict=True):
        category["frequency"] = frequency
    for image in document["images"]:
        present = {o["category_id"] for o in document["annotations"] if o["image_id"] == image["id"]}
        image["neg_category_ids"] = [label for label in CLASS_IDS if label not in present and rng.random() < 0.5]
        image["not_exhaustive_category_ids"] = [label for label in CLASS_IDS if rng.random() < 0.3]
    for record in document["annotations"]:
        record["ignore"] = int(rng.random() < 0.1)
        record["area"] *= rng.random() > 0.1
    full = [record for record in detections if record["image_id"] == document["images"][1]["id"]]
    for record in full * 3:
        detections.append(record | {"score": round(rng.normal(), 1), "category_id": int(rng.choice(CLASS_IDS))})
    assert 4 * len(full) > 300
    empty = {"bbox": [8, 8, 0, 8]} if iou_type == "bbox" else {"segmentation": {"size": [160, 200], "counts": "PXo0"}}
    return document, detections + [record | empty | {"score": 9} for record in detections[::20]]


def reference_coco(document, cls=COCO):
    with contextlib.redirect_stdout(io.StringIO()):
        coco = cls()
        coco.dataset = copy.deepcopy(document)
        coco.createIndex()
    return coco


def reference_eval(document, detections, iou_type="bbox", **params):
    """pycocotools' accumulated COCOeval, on its own copy of the input."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = reference_coco(document)
        evaluator = COCOeval(truth, truth.loadRes(copy.deepcopy(detections)), iou_type)
        vars(evaluator.params).update(params)
        evaluator.evaluate()
        evaluator.accumulate()
        if iou_type == "keypoints" or len(evaluator.params.maxDets) >= 3:
            evaluator.summarize()
    return evaluator


def plain_coco_files(folder):
    """The paths of a document and results that have COCO's own keys and no others."""
    record = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}
    document = {
        "images": [{"id": 1, "file_name": "1.jpg", "width": 99, "height": 99}],
        "annotations": [record | {"id": 1, "area": 2500, "iscrowd": 0}],
        "categories": [{"id": 1, "name": "square"}],
    }
    (folder / "objects.json").write_text(json.dumps(document))
    (folder / "found.json").write_text(json.dumps([record | {"score": 0.5}]))
    return [str(folder / "objects.json"), str(folder / "found.json")]
