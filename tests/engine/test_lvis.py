"""The LVIS protocol against the lvis package."""

import copy
import json

import numpy as np
import pytest

import detval
from tests.builders.scenes import CLASS_IDS, lvis_scene

lvis = pytest.importorskip("lvis")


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
