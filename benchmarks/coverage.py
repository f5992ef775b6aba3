"""How often a 95% interval holds the mean over test sets of its size, and how wide it is, on simulated data."""

import numpy as np

import detval
from benchmarks import ties
from benchmarks.simulation import Objects, detect
from benchmarks.workloads import Workload, simulate

CLASS_SIZES = (3, 5, 8, 20, 60)
CLASS_HEADINGS = ("protocol", "detector", "AP", *(f"{size} objects" for size in CLASS_SIZES))
SUMMARY_HEADINGS = ("test set", "test sets", "AP", "AP50", "AR100")
SKILLS = {"weak": -1.0, "fair": 1.0, "good": 3.0, "nearly perfect": 4.5}  # In log odds of finding an object.
_TEST_SETS, _RESAMPLES, _IMAGES = 500, 200, 100
_SHAPE = Workload(images=0, classes=20, objects=4, detections=16)
_METRICS = SUMMARY_HEADINGS[2:]


def _cell(values, intervals):
    """The share that held the mean, the mean width, and the width of the middle 95% of the values themselves."""
    low, high = np.transpose(intervals)
    mean = np.mean(values)
    spread = np.ptp(np.quantile(values, [0.025, 0.975]))
    return f"{np.mean((low <= mean) & (mean <= high)):.0%}, {np.mean(high - low):.2f} ({spread:.2f})"


def class_trials(protocol, skill, size, count, rng):
    """The AP and the interval of a class of `size` objects in `count` test sets, which are scored side by side."""
    objects = Objects(_IMAGES, rng.integers(1, _IMAGES + 1, count * size), np.repeat(np.arange(1, count + 1), size))
    result = detval.evaluate(objects.document(), detect(objects, skill, rng), protocol)
    intervals = result.bootstrap(_RESAMPLES, metrics=result.headline)
    return result.ap.mean(axis=1), list(intervals.per_class.values())


def class_coverage(seed, scale):
    rng, count = np.random.default_rng(seed), max(round(2 * _TEST_SETS * scale), 2)
    for protocol in ("coco", "voc12", "voc07"):
        for name, skill in SKILLS.items():
            trials = [class_trials(protocol, skill, size, count, rng) for size in CLASS_SIZES]
            yield protocol, name, f"{np.mean(trials[-1][0]):.2f}", *(_cell(*trial) for trial in trials)


def _long_tailed(images, rng):
    drawn, found = simulate(_SHAPE, images, rng, popularity=1.5)
    rows = zip(drawn.image.tolist(), drawn.label.tolist(), drawn.xywh.tolist(), strict=True)
    truth = {
        "images": [{"id": key} for key in range(1, images + 1)],
        "categories": [{"id": label} for label in range(1, _SHAPE.classes + 1)],
        "annotations": [{"image_id": image, "category_id": label, "bbox": box} for image, label, box in rows],
    }
    return truth, np.column_stack([found.image, found.xywh, found.score, found.label]), None


def _in_videos(videos, rng):
    truth, entries, groups = ties.contest(ties.Scene("", videos, entries=1), 0, rng)
    return truth, entries["0"], groups


def summary_coverage(seed, scale):
    rng, count = np.random.default_rng(seed), max(round(_TEST_SETS * scale), 2)
    for name, make, size in (
        ("100 images of 20 classes, some rare", _long_tailed, 100),
        ("500 such images", _long_tailed, 500),
        ("6 videos", _in_videos, (20,) * 6),
        ("10 videos of 3 to 69 images", _in_videos, ties.UNEQUAL),
    ):
        values, intervals = [], []
        for _ in range(count):
            truth, found, groups = make(size, rng)
            result = detval.evaluate(truth, found, threads=1)
            values.append([result.metrics[metric] for metric in _METRICS])
            intervals.append(list(result.bootstrap(_RESAMPLES, groups=groups, metrics=_METRICS).metrics.values()))
        yield name, f"{count:,}", *map(_cell, np.transpose(values), np.swapaxes(intervals, 0, 1))
