"""Keypoint similarity: pycocotools' last bits, its size ranges, and the pairs that are tried."""

import numpy as np
import pytest

import detval
from detval.geometry import keypoints
from detval.geometry.base import Candidates
from tests.builders.files import write
from tests.builders.scenes import packed, reference_eval
from tests.engine.test_coco import assert_same


def person(points, visibility, **fields):
    flat = np.column_stack([points, visibility]).ravel().tolist()
    return {"image_id": 1, "category_id": 1, "keypoints": flat, **fields}


def document_of(people, images=1):
    listed = [{"id": image + 1, "width": 200, "height": 200} for image in range(images)]
    annotations = [{"id": row + 1, "iscrowd": 0, **own} for row, own in enumerate(people)]
    return {"images": listed, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}


def tied_scene(seed, count):
    """A pose lies between people whose distances from it are the same numbers in other orders."""
    rng = np.random.default_rng(seed)
    people, poses = [], []
    for image in range(1, 21):
        middle, offsets = rng.integers(40, 160, (count, 2)), rng.integers(-4, 5, (count, 2))
        visibility = 2 * (rng.random(count) < rng.choice([0.5, 1]))
        fields = {"image_id": image, "bbox": [40, 40, 120, 120], "area": int(rng.choice([900, 32**2, 96**2]))}
        fields["num_keypoints"] = int(np.count_nonzero(visibility))
        for _ in range(3):
            order = rng.permutation(count)
            people.append(person(middle + offsets[order], visibility[order], **fields))
        for points in (middle, np.reshape(people[-1]["keypoints"], (-1, 3))[:, :2], middle + 1):
            poses.append(person(points, np.ones(count), image_id=image, score=rng.integers(1, 4) / 4))
    return document_of(people, 20), poses


@pytest.mark.parametrize("count", [1, 5, 8, 17, 133, 300])
def test_ties_go_as_in_pycocotools(count, monkeypatch):
    monkeypatch.setattr(keypoints, "_TERMS_AT_ONCE", 700)
    document, poses = tied_scene(count, count)
    sigmas = np.full(count, 0.07)
    reference = reference_eval(document, poses, "keypoints", kpt_oks_sigmas=sigmas)
    result = detval.evaluate(document, poses, iou_type="keypoints", sigmas=sigmas)
    assert_same(result, reference)
    for image in range(20):
        ranked = 3 * image + np.argsort([-pose["score"] for pose in poses[3 * image :][:3]], kind="stable")
        found, drawn = np.repeat(ranked, 3).astype(np.int32), np.tile(3 * image + np.arange(3, dtype=np.int32), 3)
        similarity = result.inputs.geometry.refine(Candidates(found, drawn, np.zeros(9, np.bool_), 0.0))
        assert similarity.tolist() == reference.ious[image + 1, 1].ravel().tolist()


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize(
    ("first", "others"),
    [
        ((), ("bbox",)),
        ((), ("segmentation",)),
        (("segmentation",), ("segmentation",)),
        (("segmentation",), ("segmentation", "bbox")),
        (("segmentation", "bbox"), ("segmentation", "bbox")),
    ],
)
def test_the_first_result_decides_the_sizes(first, others, from_file, tmp_path):
    document, poses = tied_scene(0, 17)
    mask = packed([[0, 0, 0, 20, 20, 20, 20, 0]])
    for image in document["images"]:
        image["height"], image["width"] = mask["size"]
    shapes = {"bbox": [0, 0, 50, 50], "segmentation": mask}
    poses = [pose | {name: shapes[name] for name in (others if row else first)} for row, pose in enumerate(poses)]
    reference = reference_eval(document, poses, "keypoints")
    source = write(tmp_path, {"poses.json": poses}) / "poses.json" if from_file else poses
    assert_same(detval.evaluate(document, source, iou_type="keypoints"), reference)


def test_points_at_the_origin_count():
    points, visibility = np.zeros((17, 2)), 2 * (np.arange(17) < 3)
    document = document_of([person(points, visibility, bbox=[0, 0, 9, 9], area=81, num_keypoints=3)])
    points[3:] = 150
    poses = [person(points, np.ones(17), score=0.5)]
    assert detval.evaluate(document, poses, iou_type="keypoints").metrics["AP"] == pytest.approx(1)


def test_a_crowd_is_not_tried_pair_by_pair(monkeypatch):
    rng, tried = np.random.default_rng(0), []
    spots = [100 * np.array(divmod(place, 30)) + rng.uniform(0, 30, (17, 2)) for place in range(900)]
    people = [person(points, np.full(17, 2), bbox=[*points.min(axis=0), 30, 30], area=500) for points in spots]
    poses = [person(points + 0.1, np.ones(17), score=0.5) for points in spots]
    for pose in poses:
        pose["keypoints"][:3] = [0, 0, 0]
    measure = keypoints._Similarities.__call__

    def counting(self, candidates):
        tried.append(len(candidates.object))
        return measure(self, candidates)

    monkeypatch.setattr(keypoints._Similarities, "__call__", counting)
    result = detval.evaluate(document_of(people), poses, iou_type="keypoints", max_detections="none", iou=0.5)
    assert (result.metrics["AP"], sum(tried) < 5 * len(spots)) == (pytest.approx(1), True)
