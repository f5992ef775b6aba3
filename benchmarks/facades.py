"""Each facade beside the package that it stands for. Both sides run the same caller's code."""

import copy
import importlib
import json
from functools import partial

import numpy as np

from benchmarks.timing import row
from benchmarks.training import BATCH, as_sample, batches_of, by_image
from benchmarks.workloads import workload_folder


def _row(name, package, call, *arguments):
    own, other = (importlib.import_module(module) for module in (f"detval.{package}", package))
    return row(name, partial(call, own, *arguments), package, partial(call, other, *arguments))


def facades(workload, seed, scale):
    import torch

    folder = workload_folder(workload, seed, scale)
    gt, dt = str(folder / "gt.json"), str(folder / "dt.json")
    document, results = (json.loads((folder / name).read_text()) for name in ("gt.json", "dt.json"))
    ids = [image["id"] for image in document["images"]]
    drawn, found = by_image(document["annotations"], ids), by_image(results, ids)

    def tensors(key, records, fields):
        return {name: torch.as_tensor(value) for name, value in as_sample(key, records[key], fields).items()}

    predictions = {key: tensors(key, found, {"scores": "score"}) for key in ids}
    targets = {key: tensors(key, drawn, {"area": "area", "iscrowd": "iscrowd"}) for key in ids}

    yield _row("COCOeval_faster, from files", "faster_coco_eval", _faster_once, gt, dt)
    yield _row("COCOeval_faster, from a list", "faster_coco_eval", _faster_once, gt, results)
    for size in (1, BATCH):
        batches = batches_of(ids, size)
        yield _row(f"D-FINE's loop, batches of {size}", "faster_coco_eval", _dfine_loop, gt, batches, found)
        yield _row(
            f"FasterCocoEvaluator, batches of {size}", "faster_coco_eval", _rtdetr_loop, gt, batches, predictions
        )

    np.float = float  # lvis still uses this alias.
    federated = folder / "gt_lvis.json"
    federated.write_text(json.dumps(_as_lvis(document, drawn, seed)))
    yield _row("LVISEval, from files", "lvis", _lvis_once, str(federated), dt)

    from torchmetrics.detection import MeanAveragePrecision

    import detval.torchmetrics

    pairs = [([predictions[key] for key in own], [targets[key] for key in own]) for own in batches_of(ids)]
    for backend in ("pycocotools", "faster_coco_eval"):
        kinds = (detval.torchmetrics.MeanAveragePrecision, MeanAveragePrecision)
        own, other = (partial(_update_and_compute, kind, backend, pairs) for kind in kinds)
        yield row("MeanAveragePrecision, update and compute", own, f"torchmetrics on {backend}", other)


def _faster_once(api, gt, results):
    truth = api.COCO(gt)
    api.COCOeval_faster(truth, truth.loadRes(results), "bbox").run()


def _dfine_loop(api, gt, batches, found):
    truth = api.COCO(gt)
    evaluator, cells = api.COCOeval_faster(truth, iouType="bbox", separate_eval=True), []
    for batch in batches:
        evaluator.cocoDt = truth.loadRes([dict(record) for key in batch for record in found[key]])
        evaluator.params.imgIds = list(np.unique(batch))
        evaluator.evaluate()
        cells.append(np.array(evaluator._evalImgs_cpp).reshape(-1, len(evaluator.params.areaRng), len(batch)))
    evaluator.params.imgIds = np.concatenate(batches).tolist()
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    evaluator._evalImgs_cpp = np.concatenate(cells, axis=2).ravel().tolist()
    evaluator.accumulate()
    evaluator.summarize()


def _rtdetr_loop(api, gt, batches, predictions):
    evaluator = importlib.import_module(f"{api.__name__}.utils.pytorch").FasterCocoEvaluator(api.COCO(gt), ["bbox"])
    for batch in batches:
        evaluator.update({key: predictions[key] for key in batch})
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()


def _as_lvis(document, drawn, seed):
    """With a frequency for each class, and a few absent classes checked in each image."""
    rng, classes = np.random.default_rng(seed), [category["id"] for category in document["categories"]]

    def checked(image):
        absent = set(rng.choice(classes, 8).tolist()) - {record["category_id"] for record in drawn[image["id"]]}
        return {"neg_category_ids": sorted(absent), "not_exhaustive_category_ids": []} | image

    categories = [{"frequency": "rcf"[category["id"] % 3]} | category for category in document["categories"]]
    return document | {"images": list(map(checked, document["images"])), "categories": categories}


def _lvis_once(api, gt, dt):
    api.LVISEval(gt, dt, "bbox").run()


def _update_and_compute(kind, backend, pairs):
    metric = kind(backend=backend)
    metric.warn_on_many_detections = False
    for pair in pairs:
        metric.update(*pair)
    metric.compute()
