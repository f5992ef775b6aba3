"""The ways in which training code evaluates: streaming, torchvision's loop, and classification metrics."""

import copy
import json
from functools import partial

import numpy as np
import pycocotools.coco
import pycocotools.cocoeval

import detval
import detval.coco
from benchmarks.timing import row, seconds
from benchmarks.workloads import workload_folder

BATCH = 16


def batches_of(items, size=BATCH):
    return [items[start : start + size] for start in range(0, len(items), size)]


def by_image(records, ids):
    groups = {key: [] for key in ids}
    for record in records:
        groups[record["image_id"]].append(record)
    return groups


def as_sample(key, records, fields):
    boxes = np.array([record["bbox"] for record in records], np.float32).reshape(-1, 4)
    sample = {"image_id": key, "boxes": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])}
    sample["labels"] = np.array([record["category_id"] for record in records], np.int64)
    return sample | {name: np.array([record[field] for record in records]) for name, field in fields.items()}


def streaming(workload, seed, scale):
    """Each tool gets its batches ready-made, in the form that it reads fastest."""
    folder = workload_folder(workload, seed, scale)
    document, results = (json.loads((folder / name).read_text()) for name in ("gt.json", "dt.json"))
    ids, rows = [image["id"] for image in document["images"]], np.load(folder / "dt.npy")
    drawn, found = by_image(document["annotations"], ids), by_image(results, ids)
    predictions = batches_of([as_sample(key, found[key], {"scores": "score"}) for key in ids])
    targets = batches_of([as_sample(key, drawn[key], {"area": "area", "iscrowd": "iscrowd"}) for key in ids])
    arrays = np.split(rows, np.searchsorted(rows[:, 0], ids[BATCH::BATCH]))
    objects = [[record for key in batch for record in drawn[key]] for batch in batches_of(ids)]

    def with_detval(truth):
        evaluator = detval.Evaluator(truth)
        for batch in zip(predictions, targets, strict=True):
            evaluator.update(*batch)
        return evaluator.compute().metrics

    def with_hotcoco():
        import hotcoco

        stream = hotcoco.StreamingEval(document["categories"])
        for batch in zip(batches_of(document["images"]), objects, arrays, strict=True):
            stream.update(*batch)
        evaluator = stream.finalize()
        evaluator.accumulate()
        evaluator.summarize()

    def with_vernier(truth):
        evaluator = vernier.Evaluator().background(truth, num_threads=0)
        for array in arrays:
            evaluator.submit(array)
        evaluator.finalize()

    import vernier.instance as vernier

    loaded = vernier.CocoDataset.from_json((folder / "gt.json").read_bytes())
    peers = {"hotcoco": seconds(with_hotcoco), "vernier": seconds(partial(with_vernier, loaded))}
    peer = min(peers.items(), key=lambda item: item[1])
    yield row("Evaluator, targets with each batch", partial(with_detval, None), *peer)
    yield row("Evaluator, ground truth loaded once", partial(with_detval, detval.load_ground_truth(document)), *peer)
    for size in (1, BATCH):
        loops = [
            partial(_torchvision_loop, *api, str(folder / "gt.json"), batches_of(ids, size), found) for api in _APIS
        ]
        yield row(f"torchvision's loop, batches of {size}", loops[0], "pycocotools", loops[1])


_APIS = ((detval.coco.COCO, detval.coco.COCOeval), (pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval))


def _torchvision_loop(coco, coco_eval, path, batches, found):
    truth = coco(path)
    evaluator, cells = coco_eval(truth, iouType="bbox"), []
    for batch in batches:
        evaluator.cocoDt = coco.loadRes(truth, [dict(record) for key in batch for record in found[key]])
        evaluator.params.imgIds = list(np.unique(batch))
        evaluator.evaluate()
        cells.append(np.asarray(evaluator.evalImgs).reshape(-1, len(evaluator.params.areaRng), len(batch)))
    evaluator.evalImgs = list(np.concatenate(cells, axis=2).flatten())
    evaluator.params.imgIds = list(np.concatenate(batches))
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    evaluator.accumulate()
    evaluator.summarize()


def classification(seed, scale):
    from sklearn import metrics

    def with_scikit_learn(labels, scores):
        is_binary = scores.ndim == 1
        predictions = (scores >= 0.5).astype(int) if is_binary else scores.argmax(axis=1)
        metrics.accuracy_score(labels, predictions)
        metrics.balanced_accuracy_score(labels, predictions)
        metrics.confusion_matrix(labels, predictions)
        metrics.precision_recall_fscore_support(labels, predictions)  # Its means would cost three calls more.
        metrics.roc_auc_score(labels, scores, multi_class="ovr")
        metrics.average_precision_score(labels, scores)
        if not is_binary:
            metrics.top_k_accuracy_score(labels, scores, k=5)

    def with_detval(labels, scores):
        detval.evaluate_classification(labels, scores=scores).confusion_matrix()

    rng = np.random.default_rng(seed)
    for samples, classes in ((1000, 2), (1000, 10), (1_000_000, 2), (50_000, 1000)):
        samples = max(round(samples * scale), 1000)
        labels = rng.permutation(samples) % classes
        odds = np.exp(rng.normal(size=(samples, classes)) + 2.5 * (labels[:, None] == np.arange(classes)))
        scores = odds / odds.sum(axis=1, keepdims=True)
        data = labels, scores[:, 1].copy() if classes == 2 else scores
        name = f"evaluate_classification, {samples:,} x {classes:,}"
        yield row(name, partial(with_detval, *data), "scikit-learn", partial(with_scikit_learn, *data))
