"""Each metric beside its authors' code, from files to numbers. Both sides must give the same value.

Most of that code is no package. `--references` names a folder that holds clones of the repositories in `CLONES`; a
row whose clone is missing says so. Boundary AP's needs OpenCV. Times are CPU seconds, with those of child processes.
"""

import contextlib
import importlib
import importlib.util
import io
import json
import os
import sys
import time
from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import numpy as np
import pycocotools._mask
from pycocotools.coco import COCO

import detval
from benchmarks.training import by_image
from benchmarks.workloads import HEIGHT, WIDTH, workload_folder

HEADINGS = ("metric", "value", "difference", "detval", "authors' code", "its time", "its time / detval")
CLONES = {
    "boundary": "bowenc0221/boundary-iou-api",
    "lrp": "kemaloksuz/LRP-Error",
    "crowdpose": "Jeff-sjtu/CrowdPose",
    "crowdhuman": "xg-chu/CrowdDet",
    "froc": "Project-MONAI/MONAI",
}
_RATES = (0.25, 0.5, 1, 2, 4, 8)


def metrics(references, seed, scale):
    np.float = float  # Older code still uses this alias.
    yield _row("LVIS fixed AP", "lvis, after a cut by class", *_fixed_ap(seed, scale))
    cases = {
        "boundary": ("Boundary AP", _boundary),
        "lrp": ("oLRP", _lrp),
        "crowdpose": ("CrowdPose AP", _crowdpose),
        "crowdhuman": ("CrowdHuman MR", _crowdhuman),
        "froc": ("FROC", _froc),
    }
    for key, (name, case) in cases.items():
        clone = references and references / CLONES[key].partition("/")[2]
        if clone and clone.is_dir():
            yield _row(name, CLONES[key], *case(clone, seed, scale))
        else:
            yield (name, "", "", "", f"needs a clone of {CLONES[key]}", "", "")


def _cpu_seconds():
    return time.process_time() + os.times().children_user + os.times().children_system


def _timed(call):
    start = _cpu_seconds()
    with contextlib.redirect_stdout(io.StringIO()):
        value = call()
    return value, _cpu_seconds() - start


def _row(name, reference_name, own, reference):
    own()  # Loads the kernels.
    (value, seconds), (expected, other) = _timed(own), _timed(reference)
    times = (f"{seconds:.3g} s", reference_name, f"{other:.3g} s", f"{other / seconds:.0f}")
    return (name, f"{value:.4f}", f"{abs(value - expected):.1g}", *times)


def _files(workload, seed, scale):
    folder = workload_folder(workload, seed, scale)
    return folder / "gt.json", folder / "dt.json"


def _written(path, *documents):
    path.write_text("".join(json.dumps(document) + "\n" for document in documents))
    return path


def _module(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def _metric(name, *arguments, **options):
    return detval.evaluate(*arguments, **options).metrics[name]


def _stats(coco, evaluator, gt, dt, iou_type):
    truth = coco(str(gt))
    run = evaluator(truth, truth.loadRes(str(dt)), iou_type)
    run.evaluate()
    run.accumulate()
    run.summarize()
    return run.stats


def _fixed_ap(seed, scale):
    import lvis

    gt, dt = _files("lvis", seed, scale / 10)

    def reference():
        by_class = defaultdict(list)
        for record in json.loads(dt.read_text()):
            by_class[record["category_id"]].append(record)
        kept = [r for own in by_class.values() for r in sorted(own, key=lambda r: -r["score"])[:10_000]]
        truth = lvis.LVIS(str(gt))
        run = lvis.LVISEval(truth, lvis.LVISResults(truth, kept, max_dets=-1), "bbox")
        run.params.max_dets = -1
        run.run()
        return run.results["AP"]

    return partial(_metric, "AP", gt, dt, "lvis-fixed"), reference


def _boundary(clone, seed, scale):
    sys.path.insert(0, str(clone))
    coco, cocoeval = (importlib.import_module(f"boundary_iou.coco_instance_api.{own}") for own in ("coco", "cocoeval"))
    gt, dt = _files("coco-segm", seed, scale / 25)
    stats = partial(_stats, partial(coco.COCO, get_boundary=True), cocoeval.COCOeval, gt, dt, "boundary")
    return partial(_metric, "AP", gt, dt, iou_type="boundary"), lambda: stats()[0]


def _lrp(clone, seed, scale):
    cocoeval = _module("pycocotools.with_lrp", clone / "pycocotools/pycocotools/cocoeval.py")
    gt, dt = _files("coco-bbox", seed, scale / 5)
    return lambda: detval.evaluate(gt, dt).lrp()["oLRP"], lambda: _stats(COCO, cocoeval.COCOeval, gt, dt, "bbox")[12]


def _crowdpose(clone, seed, scale):
    sys.path.insert(0, str(clone / "crowdpose-api/PythonAPI"))
    sys.modules["crowdposetools._mask"] = pycocotools._mask  # The same extension, which keypoints do not use.
    importlib.import_module("crowdposetools")._mask = pycocotools._mask
    coco, cocoeval = (importlib.import_module(f"crowdposetools.{own}") for own in ("coco", "cocoeval"))
    gt, dt = _files("coco-keypoints", seed, scale / 2)
    document, results = json.loads(gt.read_text()), json.loads(dt.read_text())
    for record in (*document["annotations"], *results):
        record["keypoints"] = record["keypoints"][:42]
    for record in document["annotations"]:
        record["num_keypoints"] = int(np.count_nonzero(record["keypoints"][2::3]))
    for image in document["images"]:
        image["crowdIndex"] = image["id"] % 101 / 100
    gt, dt = _written(gt.with_name("gt_crowdpose.json"), document), _written(dt.with_name("dt_crowdpose.json"), results)
    stats = partial(_stats, coco.COCO, cocoeval.COCOeval, gt, dt, "keypoints")
    return partial(_metric, "AP", gt, dt, "crowdpose"), lambda: stats()[0]


def _crowdhuman(clone, seed, scale):
    sys.path.insert(0, str(clone / "lib/evaluate"))
    toolkit = importlib.import_module("APMRToolkits")
    gt, dt = _files("crowded", seed, scale / 10)
    document, results = json.loads(gt.read_text()), json.loads(dt.read_text())
    ids = sorted({record["image_id"] for record in document["annotations"]})
    drawn, found = by_image(document["annotations"], ids), by_image(results, [own["id"] for own in document["images"]])

    def truth(key):
        boxes = [
            {"tag": "mask" if r["iscrowd"] else "person", "fbox": r["bbox"], "hbox": r["bbox"]} for r in drawn[key]
        ]
        return {"ID": str(key), "gtboxes": boxes}

    def result(key):
        boxes = [{"box": record["bbox"], "score": record["score"]} for record in found[key]]
        return {"ID": str(key), "width": WIDTH, "height": HEIGHT, "dtboxes": boxes}

    gt, dt = _written(gt.with_suffix(".odgt"), *map(truth, ids)), _written(dt.with_suffix(".odgt"), *map(result, ids))

    def reference():
        database = toolkit.Database(str(gt), str(dt), "box", None, 0)
        database.compare()
        database.eval_AP()
        return database.eval_MR()[0]

    return partial(_metric, "MR", gt, dt), reference


def _froc(clone, seed, scale):
    """CAMELYON16's code starts from matched detections, so its time leaves out the reading and matching."""
    sys.modules.setdefault("monai.config", SimpleNamespace(NdarrayOrTensor=np.ndarray))
    froc = _module("froc", clone / "monai/metrics/froc.py")
    gt, dt = _files("crowded", seed, scale / 15)
    curve = detval.evaluate(gt, dt).curve()
    is_hit = np.diff(curve.tp, prepend=0) > 0

    def reference():
        points = froc.compute_froc_curve_data(
            curve.scores[~is_hit], curve.scores[is_hit], curve.positives, curve.negatives
        )
        return froc.compute_froc_score(*points, _RATES)

    return lambda: np.mean(list(detval.evaluate(gt, dt).froc(_RATES).values())), reference
