"""The LVIS protocol against the lvis package."""

import copy
import json

import numpy as np
import pytest

import detval
from tests.builders.scenes import CLASS_IDS, coco_scene

lvis = pytest.importorskip("lvis")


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


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize(("seed", "cap", "classes"), [(0, 300, None), (1, 12, [2, 3])])
def test_arrays_and_metrics(seed, cap, classes, iou_type, threads, tmp_path, monkeypatch):
    monkeypatch.setattr(np, "float", float, raising=False)  # The package still uses this alias.
    document, detections = lvis_scene(seed, iou_type)
    path = tmp_path / "lvis.json"
    path.write_text(json.dumps(document))
    truth = lvis.LVIS(str(path))
    reference = lvis.LVISEval(truth, lvis.LVISResults(truth, copy.deepcopy(detections), max_dets=cap), iou_type)
    reference.params.max_dets, reference.params.cat_ids = cap, classes or list(CLASS_IDS)
    reference.run()

    options = {} if cap == 300 else {"max_detections": cap, "classes": classes}
    result = detval.evaluate(path, detections, iou_type=iou_type, threads=threads, **options)
    for name in ("precision", "recall"):
        found = np.nan_to_num(getattr(result, name)[..., 0], nan=-1)
        np.testing.assert_allclose(found, reference.eval[name], rtol=0, atol=1e-12)
    assert list(result.metrics) == list(reference.results)
    assert 0 < reference.results["AP"] < 1
    found = np.nan_to_num(list(result.metrics.values()), nan=-1)
    np.testing.assert_allclose(found, list(reference.results.values()), rtol=0, atol=1e-12)
