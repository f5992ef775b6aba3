"""Slow, plain evaluators that share no code with detval.

An object or detection is a dict with `image`, `label` and `shape`; a detection also has a `score`.
"""

import numpy as np
import shapely


def box_area(box, pixel=0):
    return (box[2] - box[0] + pixel) * (box[3] - box[1] + pixel)


def shared_area(box, other, pixel=0):
    width = min(box[2], other[2]) - max(box[0], other[0]) + pixel
    height = min(box[3], other[3]) - max(box[1], other[1]) + pixel
    return width * height if width > 0 and height > 0 else 0


def box_iou(box, other, pixel=0):
    shared = shared_area(box, other, pixel)
    return shared and shared / (box_area(box, pixel) + box_area(other, pixel) - shared)


def quad_iou(corners, other):
    first, second = (shapely.Polygon(np.reshape(points, (4, 2))) for points in (corners, other))
    shared = first.intersection(second).area
    return shared and shared / (first.area + second.area - shared)


def by_score(detections):
    return sorted(detections, key=lambda detection: -detection["score"])


def of_class(records, label):
    return [record for record in records if record["label"] == label]


def best_of(detection, objects, overlap):
    """The highest overlap in the detection's image, and the first object that has it."""
    own = [i for i, drawn in enumerate(objects) if drawn["image"] == detection["image"]]
    pairs = [(overlap(detection["shape"], objects[i]["shape"]), i) for i in own]
    return max(pairs, key=lambda pair: pair[0], default=(-1, None))


def curve(hits, positives):
    tp = np.cumsum(hits, dtype=float)
    return tp / positives, tp / np.arange(1, len(tp) + 1)


def envelope(precision):
    return np.maximum.accumulate(precision[::-1])[::-1]


def average_precision(hits, positives, interpolation):
    """`hits` says for each ranked detection that counts whether it is true."""
    if not positives:
        return np.nan
    if not hits:
        return 0.0
    recall, precision = curve(hits, positives)
    if interpolation == "trapezoid":
        levels = np.linspace(0, 1, 101)
        heights = np.interp(levels, [0, *recall, recall[-1], 1], envelope([1, *precision, 0, 0]))
        return (np.diff(levels) * (heights[1:] + heights[:-1]) / 2).sum()
    if interpolation == "raw-trapezoid":
        return (np.diff(recall) * (precision[1:] + precision[:-1]) / 2).sum()
    if interpolation in ("none", "all-point"):
        return (np.diff(recall, prepend=0) * (precision if interpolation == "none" else envelope(precision))).sum()
    steps = {"11-point": 10, "101-point": 100}[interpolation]
    return np.mean([precision[recall >= k * (1 / steps)].max(initial=0) for k in range(steps + 1)])


def devkit_hits(objects, detections, overlap, passes, cap=None):
    """For one class. An object with `difficult` does not count, nor does an unmatched detection with `excused`."""
    hits, taken, seen = [], set(), []
    for detection in by_score(detections):
        seen.append(detection["image"])
        if cap and seen.count(detection["image"]) > cap:
            continue
        best, index = best_of(detection, objects, overlap)
        is_near = best > 0 and passes(best)
        if is_near and objects[index]["difficult"]:
            continue
        if is_near and index not in taken:
            taken.add(index)
            hits.append(True)
        elif not detection.get("excused"):
            hits.append(False)
    return hits, sum(not drawn["difficult"] for drawn in objects)


def open_images_hits(objects, detections, labelled_images):
    """For one class. An object with `group` is a group-of box."""
    checked = {drawn["image"] for drawn in objects} | labelled_images
    singles, groups = ([drawn for drawn in objects if drawn["group"] == is_group] for is_group in (False, True))
    hits, taken, found_groups = [], set(), set()
    for detection in by_score(detections):
        left, top, right, bottom = detection["shape"]
        if detection["image"] not in checked or right <= left or bottom <= top or detection["score"] <= -10:
            continue
        best, index = best_of(detection, singles, box_iou)
        if best >= 0.5 and index not in taken:
            taken.add(index)
            hits.append(True)
            continue
        best, index = best_of(detection, groups, lambda box, group: shared_area(box, group) / box_area(box))
        if best < 0.5:
            hits.append(False)
        elif index not in found_groups and detection["score"] > 0:
            found_groups.add(index)
            hits.append(True)
    return hits, len(objects)


def single_precision_iou(box, other):
    box, other, pixel = np.float32(box), np.float32(other), np.float32(0)  # NumPy 1 widens a sum with a plain 0.
    shared, areas = np.float32(shared_area(box, other, pixel)), box_area(box, pixel) + box_area(other, pixel)
    return shared / (areas - shared + np.float32(1e-7))


def ultralytics_hits(objects, detections, threshold):
    """For one class."""
    hits, free = [], list(objects)
    for detection in by_score(detections):
        best, index = best_of(detection, free, single_precision_iou)
        hits.append(bool(best >= np.float32(threshold)))
        if hits[-1]:
            del free[index]
    return hits, len(objects)


def ultralytics_precision_and_recall(classes):
    """Each class is its falling scores, its hits and its positives."""
    grid, precisions, recalls = np.linspace(0, 1, 1000), [], []
    for scores, hits, positives in classes:
        recall, precision = curve(hits, positives)
        precisions.append(np.interp(-grid, np.negative(scores), precision, left=1) if hits else 0 * grid)
        recalls.append(np.interp(-grid, np.negative(scores), recall, left=0) if hits else 0 * grid)
    f1 = np.mean([2 * p * r / (p + r + 1e-16) for p, r in zip(precisions, recalls, strict=True)], axis=0)
    best = np.argmax([f1[np.clip(np.arange(at - 50, at + 51), 0, 999)].mean() for at in range(1000)])
    return np.mean(precisions, axis=0)[best], np.mean(recalls, axis=0)[best]
