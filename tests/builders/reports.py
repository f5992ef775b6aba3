"""Data for plots and reports."""

import numpy as np
from PIL import Image

from tests.conftest import SAMPLE

TRUTH = SAMPLE / "coco" / "instances.json"
EPOCHS = [SAMPLE / "coco" / f"epoch_{epoch}.json" for epoch in (2, 6, 12)]


def scene(names, seed=0, each=3):
    """A COCO document with these classes, and detections of which some are misplaced or have the next class."""
    rng = np.random.default_rng(seed)
    objects = [
        {"id": i + 1, "image_id": i // 10, "category_id": i % len(names) + 1, "bbox": [30 * (i % 10), 9, 20, 20]}
        for i in range(each * len(names))
    ]
    found = [
        {
            "image_id": record["image_id"],
            "category_id": record["category_id"] % len(names) + 1 if rng.random() < 0.2 else record["category_id"],
            "bbox": [record["bbox"][0] + float(rng.uniform(0, 9)), 9, 20, 20],
            "score": float(rng.random()),
        }
        for record in objects
    ]
    images = [{"id": i, "file_name": f"{i}.png", "width": 320, "height": 240} for i in range(len(objects) // 10 + 1)]
    categories = [{"id": i, "name": name} for i, name in enumerate(names, 1)]
    return {"images": images, "categories": categories, "annotations": objects}, found


def with_pictures(document, folder):
    for image in document["images"]:
        Image.new("RGB", (image["width"], image["height"]), "grey").save(folder / image["file_name"])
    return folder
