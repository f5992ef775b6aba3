"""A program: draws a random data set, and lets Ultralytics' validator score and save made-up predictions on it.

Its arguments are a folder, and a JSON list of runs. It is a process of its own because importing Ultralytics changes
process-wide settings, and needs the real OpenCV.
"""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import yaml
from PIL import Image

CLASSES = ["kite", "boat", "gull"]


def outline(rng, centre, radius):
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(5, 12)))
    return centre + radius * rng.uniform(0.6, 1, (len(angles), 1)) * np.column_stack([np.cos(angles), np.sin(angles)])


def label_row(rng, task, size, kpt_shape):
    centre, radius = rng.uniform(0.3, 0.7, 2) * size, rng.uniform(0.04, 0.2, 2) * size.min()
    box = [*centre / size, *2 * radius / size]
    if task == "segment":
        return (outline(rng, centre, radius) / size).ravel()
    if task == "obb":  # Some are rectangles, and others rough quadrilaterals.
        angle = rng.uniform(0, np.pi)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) + rng.normal(0, 0.1, (4, 2)) * rng.integers(2)
        return ((centre + corners * radius @ turn) / size).clip(0, 1).ravel()
    if task == "pose":
        points = (centre + rng.uniform(-1, 1, (kpt_shape[0], 2)) * radius) / size
        visibility = rng.integers(0, 3, kpt_shape[0]) * (rng.random() > 0.1)
        return [*box, *np.column_stack([points, visibility])[:, : kpt_shape[1]].ravel()]
    return box


def write_data(rng, folder, task, sizes, settings):
    """With nested folders, repeated rows, background images, a label without an image, and corrupt labels."""
    for number in range(24):
        size = np.array(sizes[number % len(sizes)])
        name = f"val/{'day' if number % 2 else 'night'}/frame{number}"
        image, label = folder / "images" / f"{name}.png", folder / "labels" / f"{name}.txt"
        for path in (image, label):
            path.parent.mkdir(parents=True, exist_ok=True)
        rows = [[rng.integers(3), *label_row(rng, task, size, settings.get("kpt_shape"))] for _ in range(number % 7)]
        if number == 3:
            rows.append(rows[0])
        if number == 4:
            rows[0][0] = len(CLASSES)
        if number == 5:
            rows[0][1:] = [-value for value in rows[0][1:]]
        if number != 6:
            Image.new("RGB", tuple(size)).save(image)
        if number != 7:
            label.write_text("".join(" ".join(f"{value:.6g}" for value in row) + "\n" for row in rows))
    description = {"train": "images/val", "val": "images/val", "names": CLASSES, **settings}
    (folder / "data.yaml").write_text(yaml.safe_dump(description))


def predictions(rng, validator, batch, index, scores):
    """Near each object, and within the image, since Ultralytics saves them clipped to it."""
    import cv2
    import torch

    drawn, task = validator._prepare_batch(index, batch), validator.args.task
    rows = np.repeat(np.arange(len(drawn["cls"])), rng.integers(0, 4, len(drawn["cls"])))
    spread = rng.uniform(0.2, 6, (len(rows), 1))
    found = {
        "cls": np.where(rng.random(len(rows)) < 0.9, drawn["cls"].numpy()[rows], rng.integers(0, 3, len(rows))),
        "conf": np.array([next(scores) for _ in rows]),
        "bboxes": drawn["bboxes"].numpy()[rows],
    }
    if task == "obb":
        found["bboxes"] = found["bboxes"] + rng.normal(0, 1, (len(rows), 5)) * spread * [2, 2, 0.5, 0.5, 0.05]
    else:
        found["bboxes"] = found["bboxes"] + rng.uniform(-1, 1, (len(rows), 4)) * spread
    if task == "pose":
        points = drawn["keypoints"].numpy()[rows]
        points[:, :, :2] += rng.uniform(-2, 2, points[:, :, :2].shape) * spread[:, :, None]
        points[:, :, 2] = rng.random(points.shape[:2])
        found["keypoints"] = points[:, :, : validator.kpt_shape[1]]
    if task == "segment":
        found["masks"] = np.zeros((len(rows), *drawn["imgsz"]))
        for mask, row, most in zip(found["masks"], rows, spread, strict=True):
            points = cv2.findNonZero(drawn["masks"][row].numpy().astype(np.uint8))
            if points is not None:
                hull = cv2.convexHull(points) + rng.uniform(-1, 1, 2) * most
                cv2.fillPoly(mask, [hull.round().astype(np.int32)], 1)
    ranked = np.argsort(-found["conf"])  # As NMS leaves them.
    return {name: torch.tensor(values[ranked], dtype=torch.float32) for name, values in found.items()}


def validate(rng, folder, task, imgsz):
    import torch
    from ultralytics.data import utils
    from ultralytics.models import yolo

    utils.check_font = lambda font: None  # It would download one.
    kinds = {
        "detect": yolo.detect.DetectionValidator,
        "segment": yolo.segment.SegmentationValidator,
        "pose": yolo.pose.PoseValidator,
        "obb": yolo.obb.OBBValidator,
    }
    arguments = {"imgsz": imgsz, "rect": True, "workers": 0, "plots": False, "mode": "val"}
    validator = kinds[task](
        save_dir=folder / "run", args=arguments | {"save_json": True, "save_txt": True, "save_conf": True}
    )
    validator.data = utils.check_det_dataset(str(folder / "data.yaml"), autodownload=False)
    validator.device, validator.stride, validator.training = torch.device("cpu"), 32, False
    validator.dataloader = validator.get_dataloader(validator.data["val"], 4)
    validator.init_metrics(SimpleNamespace(names=validator.data["names"]))
    scores = iter((rng.permutation(900) + 50.5) / 1000)  # It sorts equal scores in no fixed order.
    for batch in map(validator.preprocess, validator.dataloader):
        found = [predictions(rng, validator, batch, index, scores) for index in range(len(batch["img"]))]
        validator.update_metrics(found, batch)
    (folder / "run" / "predictions.json").write_text(json.dumps(validator.jdict))
    (folder / "metrics.json").write_text(json.dumps({key: float(own) for key, own in validator.get_stats().items()}))


def main(root, runs):
    (root / "settings").mkdir()
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(root / "settings"))
    for seed, run in enumerate(runs):
        rng, folder = np.random.default_rng(seed), root / str(seed)
        write_data(rng, folder, run["task"], run["sizes"], run["settings"])
        validate(rng, folder, run["task"], run["imgsz"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
