"""Seeded, synthetic data sets with the sizes and habits of real ones. They are for timing, not for accuracy."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pycocotools import mask as rle

DATA = Path(__file__).parent / "data"
WIDTH, HEIGHT = 640, 480


@dataclass(frozen=True)
class Workload:
    images: int
    classes: int
    objects: float  # for each image, on average
    detections: int  # for each image
    iou_type: str = "bbox"
    largest: float = 0.9  # An object's greatest share of the image's side.
    outlines: bool = True
    decimals: int | None = None  # None: float32 printed in full, as torchvision's are.
    is_lvis: bool = False


WORKLOADS = {
    "small": Workload(100, 20, 5, 30),
    "coco-bbox": Workload(5000, 80, 7.4, 100),
    "coco-bbox-rounded": Workload(5000, 80, 7.4, 150, decimals=3),
    "crowded": Workload(3000, 1, 147, 300, largest=0.12, outlines=False),
    "coco-segm": Workload(5000, 80, 7.4, 40, "segm"),
    "coco-keypoints": Workload(5000, 1, 2.2, 20, "keypoints"),
    "dense-obb": Workload(1500, 15, 160, 400, "obb", largest=0.1, outlines=False),
    "lvis": Workload(20_000, 1203, 12.3, 300, is_lvis=True),
    "objects365": Workload(80_000, 365, 15.5, 60, outlines=False),
}


@dataclass(frozen=True)
class Boxes:
    image: np.ndarray  # from 1, rising
    label: np.ndarray  # from 1
    xywh: np.ndarray
    score: np.ndarray | None = None
    source: np.ndarray | None = None  # The object that a detection is near, or -1.


def _random_boxes(rng, count, largest):
    side = np.exp(rng.uniform(np.log(0.015), np.log(largest), (count, 1)))
    size = np.minimum(side * np.exp(rng.normal(0, 0.35, (count, 1)) * [1, -1]), 0.98) * [WIDTH, HEIGHT]
    return np.hstack([rng.random((count, 2)) * ([WIDTH, HEIGHT] - size), size])


def simulate(shape, images, rng, popularity=1.0):
    """Objects of long-tailed classes, and a detector with duplicates, mix-ups and a mass of low-scoring clutter."""
    shares = 1 / np.arange(1, shape.classes + 1) ** popularity
    shares /= shares.sum()
    usual = rng.choice(shape.classes, (images, 4), p=shares) + 1  # The classes that each image is about.
    image = np.repeat(np.arange(images), rng.negative_binomial(1.5, 1.5 / (1.5 + shape.objects), images))
    label = usual[image, np.minimum(rng.geometric(0.5, len(image)) - 1, 3)]
    drawn = Boxes(image + 1, label, _random_boxes(rng, len(image), shape.largest).round(2))

    image, place = np.divmod(np.arange(images * shape.detections), shape.detections)
    counts = np.bincount(drawn.image - 1, minlength=images)
    is_near = place < np.minimum(4 * counts, 2 * shape.detections // 3)[image]
    is_first = is_near & (place < counts[image])
    source = np.where(is_near, (np.cumsum(counts) - counts)[image] + place % np.maximum(counts[image], 1), -1)
    error = np.where(is_first, rng.gamma(2, 0.03, len(image)), rng.uniform(0.05, 0.35, len(image)))[:, None]
    near = drawn.xywh[source] + rng.normal(size=(len(image), 4)) * error * np.tile(drawn.xywh[source, 2:], 2)
    xywh = np.where(is_near[:, None], np.maximum(near, [0, 0, 1, 1]), _random_boxes(rng, len(image), shape.largest))
    label = rng.choice(shape.classes, len(image), p=shares) + 1
    label = np.where(rng.random(len(image)) < 0.6, usual[image, rng.integers(0, 4, len(image))], label)
    label = np.where(is_near & (rng.random(len(image)) < 0.6 + 0.32 * is_first), drawn.label[source], label)
    score = rng.beta(np.where(is_first, 2.5, 1), np.select([is_first, is_near], [1.5, 6], 16))
    order = np.lexsort((-score, image))
    return drawn, Boxes(image[order] + 1, label[order], xywh[order], score[order], source[order])


def _printed(values, decimals):
    return (values.astype(np.float32) if decimals is None else values.round(decimals)).tolist()


def _outlines(rng, xywh):
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    unit = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.42, 0.5, (len(xywh), 24, 1)) + 0.5
    return (xywh[:, None, :2] + unit * xywh[:, None, 2:]).reshape(len(xywh), -1).round(2).tolist()


def _add_shapes(shape, rng, drawn, found, objects, results):
    """Add the columns that the workload's geometry needs."""
    if shape.outlines:
        objects["segmentation"] = [[ring] for ring in _outlines(rng, drawn.xywh)]
    if shape.iou_type == "segm":
        masks = rle.frPyObjects(_outlines(rng, found.xywh), HEIGHT, WIDTH)
        results["segmentation"] = [{"size": mask["size"], "counts": mask["counts"].decode()} for mask in masks]
    if shape.iou_type == "keypoints":
        joints = rng.random((len(drawn.image), 17, 2))
        seen = (rng.random((len(joints), 17, 1)) < 0.7) * (rng.random((len(joints), 1, 1)) < 0.6)
        points = np.dstack([drawn.xywh[:, None, :2] + joints * drawn.xywh[:, None, 2:], 2 * seen]).astype(int) * seen
        objects |= {"keypoints": points.reshape(-1, 51).tolist(), "num_keypoints": seen.sum(axis=(1, 2)).tolist()}
        points = found.xywh[:, None, :2] + joints[found.source] * found.xywh[:, None, 2:]
        results["keypoints"] = _printed(np.dstack([points, rng.random((len(points), 17))]).reshape(-1, 51), None)
    if shape.iou_type == "obb":
        angles = rng.uniform(-np.pi / 2, np.pi / 2, len(drawn.image))
        guessed = angles[found.source] + rng.normal(0, 0.08, len(found.image))
        for columns, side, angle in ((objects, drawn, angles), (results, found, guessed)):
            centre = side.xywh[:, :2] + side.xywh[:, 2:] / 2
            columns["obb"] = _printed(np.column_stack([centre, side.xywh[:, 2:], angle]), None)


def _add_lvis_fields(document, drawn, rng):
    classes = len(document["categories"])
    present = np.split(drawn.label, np.searchsorted(drawn.image, np.arange(2, len(document["images"]) + 1)))
    for image, own in zip(document["images"], present, strict=True):
        image["neg_category_ids"] = sorted(set(rng.integers(1, classes + 1, 8).tolist()) - set(own.tolist()))
        image["not_exhaustive_category_ids"] = own[: int(rng.random() < 0.2)].tolist()
    for category in document["categories"]:
        category["frequency"] = "fcr"[3 * (category["id"] - 1) // classes]


def _records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def workload_folder(name, seed=1, scale=1.0):
    return written_folder(name, WORKLOADS[name], seed, scale)


def written_folder(name, shape, seed, scale):
    """A folder with gt.json, dt.json and the same detections as dt.npy. It is written on first use."""
    folder = DATA / f"{name}-{seed}-{scale:g}"
    if (folder / "dt.npy").exists():
        return folder
    rng, images = np.random.default_rng(seed), max(round(shape.images * scale), 1)
    drawn, found = simulate(shape, images, rng)
    objects = {
        "id": range(1, len(drawn.image) + 1),
        "image_id": drawn.image.tolist(),
        "category_id": drawn.label.tolist(),
        "bbox": drawn.xywh.tolist(),
        "area": (drawn.xywh[:, 2] * drawn.xywh[:, 3] * 0.65).tolist(),
        "iscrowd": (rng.random(len(drawn.image)) < 0.012 * (not shape.is_lvis)).astype(int).tolist(),
    }
    boxes, scores = _printed(found.xywh, shape.decimals), _printed(found.score, shape.decimals and 5)
    results = {"image_id": found.image.tolist(), "category_id": found.label.tolist(), "bbox": boxes, "score": scores}
    _add_shapes(shape, rng, drawn, found, objects, results)
    document = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i:012d}.jpg", "width": WIDTH, "height": HEIGHT} for i in range(1, images + 1)
        ],
        "annotations": _records(objects),
        "categories": [{"id": label, "name": f"class{label}"} for label in range(1, shape.classes + 1)],
    }
    if shape.is_lvis:
        _add_lvis_fields(document, drawn, rng)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "gt.json").write_text(json.dumps(document, separators=(",", ":")))
    (folder / "dt.json").write_text(json.dumps(_records(results)))
    np.save(folder / "dt.npy", np.column_stack([found.image, boxes, scores, found.label]))
    return folder
