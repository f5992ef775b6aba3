"""Seeded random data in the manner of CrowdHuman and CrowdPose."""

import json

import numpy as np

from tests.builders.scenes import coco_scene


def crowdhuman_scene(seed, images=60, people=8):
    """The lines of two odgt files. Boxes lie on a grid and cross the images' edges, and scores tie."""
    rng = np.random.default_rng(seed)

    def box():
        return [*(rng.integers(-2, 12, 2) * 10.0).tolist(), *(rng.integers(1, 7, 2) * 10.0).tolist()]

    def person():
        own = box()
        extra = {"ignore": 1} if rng.random() < 0.1 else {}
        return {"tag": "mask" if rng.random() < 0.1 else "person", "fbox": own, "hbox": own, "extra": extra}

    def found(drawn):
        is_near = rng.random() < 0.8
        nudge = rng.choice([-5.0, 0.0, 0.0, 10.0], 4) if rng.random() < 0.5 else rng.uniform(-3, 3, 4).round(1)
        own = (drawn["fbox"] + nudge).tolist() if is_near else box()
        return {"box": own, "score": round(rng.beta(1 + 4 * is_near, 2), 2), "tag": 1}

    truth = [{"ID": f"{i:04d},a", "gtboxes": [person() for _ in range(rng.integers(1, people))]} for i in range(images)]
    size = {"width": 130, "height": 110}
    results = [
        {"ID": own["ID"], **size, "dtboxes": list(map(found, own["gtboxes"] + own["gtboxes"][:1]))} for own in truth
    ]
    return truth, results


def write_odgt(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def crowdpose_scene(seed):
    """With 14 points, no areas, and a `crowdIndex` that is often right on an edge."""
    document, detections = coco_scene(seed, "keypoints")
    for position, image in enumerate(document["images"]):
        image["crowdIndex"] = (0, 0.19, 0.2, 0.79, 0.8, 1.0, 0.5)[position % 7]
    for record in (*document["annotations"], *detections):
        record["keypoints"] = record["keypoints"][:42]
        if record.pop("area", None) is not None:
            record["num_keypoints"] = int(np.count_nonzero(record["keypoints"][2::3]))
    return document, detections
