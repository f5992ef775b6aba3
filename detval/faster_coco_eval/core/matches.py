"""`eval["matched"]`, and what faster-coco-eval derives from it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from detval.coco.arrays import UNDEFINED, mean_of
from detval.coco.run import Run
from detval.runtime.arrays import Floats

Matched = dict[str, float]  # The overlap for each "DETECTION_OBJECT", a pair of ids.


def matched_pairs(runs: Iterable[Run]) -> Matched:
    """Those that match at some threshold, in some area range."""
    matched: Matched = {}
    for run in runs:
        links = run.outcomes.links
        found = links.detection + 1 if run.detection_ids is None else run.detection_ids[links.detection]
        pairs = map("{}_{}".format, found.tolist(), run.object_ids[links.object].tolist())
        matched.update(zip(pairs, links.overlap.tolist(), strict=True))
    return matched


def mark_annotations(coco_gt: Any, coco_dt: Any, matched: Matched) -> None:
    """Note in each annotation whether it was matched, and with which."""
    for record in (*coco_gt.anns.values(), *coco_dt.anns.values()):
        for key in ("tp", "fp", "fn", "gt_id", "dt_id", "iou"):
            record.pop(key, None)
    for pair, overlap in matched.items():
        found, drawn = map(int, pair.split("_"))
        coco_dt.anns[found].update(tp=True, gt_id=drawn, iou=overlap)
        coco_gt.anns[drawn]["dt_id"] = found
    for coco, partner, mark in ((coco_dt, "gt_id", "fp"), (coco_gt, "dt_id", "fn")):
        for record in coco.anns.values():
            if partner not in record:
                record[mark] = True


def area_under(recall: Any, precision: Any) -> float:
    """Under the envelope of `precision`, of which there may be more than of `recall`."""
    envelope = np.maximum.accumulate(np.asarray(precision, float)[::-1])[::-1]
    return round(float(np.diff(recall) @ envelope[1 : len(recall)]), 15)


def mean_area_under(precision: Floats, levels: Any) -> float:
    """Over classes and area ranges, at the first threshold. The caps lie side by side, as in faster-coco-eval."""
    curves = precision[0].transpose(1, 2, 0, 3).reshape(-1, precision.shape[1] * precision.shape[4])
    areas = [area_under(levels, curve) for curve in curves if curve[0] != UNDEFINED]
    return sum(areas) / len(areas) if areas else 0.0


def extended_metrics(evaluator: Any) -> dict[str, Any]:
    """AP by class, with precision and recall at IoU 0.5 and at the score that gives the best mean F1."""
    params, stats = evaluator.params, evaluator.stats_as_dict
    at_half = np.flatnonzero(np.isclose(params.iouThrs, 0.5))
    if not len(at_half):
        raise ValueError(f"extended_metrics needs the IoU threshold 0.50, and params.iouThrs is {params.iouThrs}")
    points = _best_points(evaluator)
    rows = []
    for position, key in enumerate(params.catIds if params.useCats else ()):
        curves = evaluator.eval["precision"][:, :, position, 0, -1]
        if key in points and mean_of(curves) != UNDEFINED:
            name = evaluator.cocoGt.cats[key]["name"]
            rows.append(_row(name, mean_of(curves), mean_of(curves[at_half[0]]), *points[key]))
    precision, recall = np.mean(list(points.values()) or [(0.0, 0.0)], axis=0).tolist()
    rows.append(_row("all", stats["AP_all"], stats["AP_50"], precision, recall))
    return {"class_map": rows, "map": stats["AP_50"], "precision": precision, "recall": recall}


def _row(name: str, *values: float) -> dict[str, Any]:
    return {"class": name, **dict(zip(("map@50:95", "map@50", "precision", "recall"), map(float, values), strict=True))}


def _best_points(evaluator: Any) -> dict[Any, tuple[float, float]]:
    """Each class's precision and recall. As in faster-coco-eval, all annotations count, evaluated or not."""
    hits = {int(pair.partition("_")[0]) for pair, overlap in evaluator.eval["matched"].items() if overlap >= 0.5}
    found = evaluator.cocoDt.anns
    score, label = (np.array([record[field] for record in found.values()]) for field in ("score", "category_id"))
    is_hit, cuts = np.isin(list(found), list(hits)), np.unique(score)
    drawn = np.array([record["category_id"] for record in evaluator.cocoGt.anns.values() if not record.get("iscrowd")])
    classes = evaluator.params.catIds if evaluator.params.useCats else np.unique(label)
    classes = [key for key in classes if key in drawn] if len(cuts) else []

    def rates(key: Any, lowest: Floats) -> tuple[Floats, Floats]:
        own = label == key
        kept, true = (rows.sum() - np.searchsorted(np.sort(score[rows]), lowest) for rows in (own, own & is_hit))
        return true / np.maximum(kept, 1), true / (drawn == key).sum()

    total_f1 = np.zeros(len(cuts))
    for key in classes:
        precision, recall = rates(key, cuts)
        total_f1 += 2 * precision * recall / np.where(recall > 0, precision + recall, 1)
    return {key: tuple(map(float, rates(key, cuts[total_f1.argmax()]))) for key in classes}  # type: ignore[misc]
