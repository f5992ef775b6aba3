"""Slow, plain versions of the metrics whose authors' code is not a package. They share no code with detval.

Where the authors changed pycocotools, these do the same to the installed one.
"""

import contextlib
import copy
import io

import numpy as np
from pycocotools import mask as rle
from pycocotools.cocoeval import COCOeval

from tests.builders.scenes import reference_coco
from tests.engine.twins import box_area, by_score, shared_area


def boundary_of(mask, ratio):
    """The pixels that have a pixel outside the mask, or outside the image, within `depth` steps of a king."""
    depth = max(round(ratio * np.hypot(*mask.shape)), 1)
    interior = np.pad(mask.astype(bool), depth)
    for axis in (0, 1):
        interior = np.lib.stride_tricks.sliding_window_view(interior, 2 * depth + 1, axis).all(axis=-1)
    return rle.encode(np.asfortranarray(mask & ~interior, np.uint8))


class BoundaryEval(COCOeval):
    ratio = 0.02

    def computeIoU(self, image, label):  # noqa: N802
        overlaps = super().computeIoU(image, label)
        if len(overlaps):
            objects, found = self._gts[image, label], by_score(self._dts[image, label])[: len(overlaps)]
            sides = [[boundary_of(rle.decode(r["segmentation"]), self.ratio) for r in own] for own in (found, objects)]
            is_crowd = [record["iscrowd"] for record in objects]
            return np.where(is_crowd, overlaps, np.minimum(overlaps, rle.iou(*sides, is_crowd)))
        return overlaps


def boundary_precision(document, detections, ratio):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = reference_coco(document)
        evaluator = BoundaryEval(truth, truth.loadRes(copy.deepcopy(detections)), "segm")
        evaluator.ratio = ratio
        evaluator.evaluate()
        evaluator.accumulate()
    return evaluator.eval["precision"]


def judged(evaluator, label, area_range=0, threshold=0):
    """From pycocotools' matches: a class's ranked (score, IoU or None if false), and its number of objects."""
    ranked, positives = [], 0
    for cell in evaluator.evalImgs:
        if cell and cell["category_id"] == label and cell["aRng"] == evaluator.params.areaRng[area_range]:
            positives += int((cell["gtIgnore"] == 0).sum())
            columns = [record["id"] for record in evaluator._gts[cell["image_id"], label]]
            for row, (score, match) in enumerate(zip(cell["dtScores"], cell["dtMatches"][threshold], strict=True)):
                if not cell["dtIgnore"][threshold, row]:
                    overlaps = evaluator.ious[cell["image_id"], label]
                    ranked.append((score, overlaps[row, columns.index(match)] if match else None))
    return sorted(ranked, key=lambda pair: -pair[0]), positives


def optimal_lrp(ranked, positives, threshold):
    """The error, its three parts and the score, by trying every length of the ranking."""
    best = (1.0, np.nan, np.nan, 1.0, np.nan) if positives else (np.nan,) * 5
    for length in range(1, len(ranked) + 1):
        errors = [1 - overlap for _, overlap in ranked[:length] if overlap is not None]
        tp, fp, fn = len(errors), length - len(errors), positives - len(errors)
        if tp and (
            (lrp := (sum(errors) / (1 - threshold) + fp + fn) / (tp + fp + fn)) < best[0] - 1e-13 or best[3] == 1
        ):
            best = (lrp, sum(errors) / tp, fp / length, fn / positives, ranked[length - 1][0])
    return best


def sensitivities(ranked, positives, images, rates):
    scores, is_hit = np.array([score for score, _ in ranked]), np.array([iou is not None for _, iou in ranked], bool)
    thresholds = [np.inf, *sorted(set(scores), reverse=True)]
    fp_per_image = [np.sum(~is_hit & (scores >= threshold)) / images for threshold in thresholds]
    return np.interp(rates, fp_per_image, [np.sum(is_hit & (scores >= t)) / positives for t in thresholds])


def _clipped(box, width, height):
    x, y, w, h = box
    return np.clip([x, y, x + w, y + h], 0, [width - 1, height - 1, width, height])


def crowdhuman(images, results):
    """AP and the log-average miss rate, from the lines of two odgt files."""
    ranked, positives = [], 0
    for image, result in zip(images, results, strict=True):
        size, free, regions = (result["width"], result["height"]), [], []
        for drawn in image["gtboxes"]:
            counts = drawn["tag"] == "person" and not drawn["extra"].get("ignore")
            (free if counts else regions).append(_clipped(drawn["fbox"], *size))
        positives += len(free)
        for found in by_score(result["dtboxes"]):
            box = _clipped(found["box"], *size)
            overlaps = [(own := shared_area(box, o)) / (box_area(box) + box_area(o) - own + 1e-6) for o in free]
            if max(overlaps, default=0) > 0.5:
                del free[np.argmax(overlaps)]
                ranked.append({"score": found["score"], "is_hit": True})
            elif not any(shared_area(box, region) / (box_area(box) + 1e-6) > 0.5 for region in regions):
                ranked.append({"score": found["score"], "is_hit": False})
    tp = np.cumsum([found["is_hit"] for found in by_score(ranked)])
    seen = np.arange(1, len(tp) + 1)
    recall, precision, fp_per_image = tp / positives, tp / seen, (seen - tp) / len(images)
    points = [0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1]
    misses = 1 - recall[np.minimum(np.searchsorted(fp_per_image, points), len(tp) - 1)]
    return np.sum(np.diff(recall) * (precision[1:] + precision[:-1]) / 2), misses.prod() ** (1 / len(points))
