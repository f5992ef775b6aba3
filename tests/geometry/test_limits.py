"""Small inputs that would cost much: tangled outlines, and images in which everything meets everything."""

import numpy as np
import pytest

import detval
from detval.geometry import masks
from detval.geometry.iou_types import IOU_TYPES
from tests.builders.scenes import coco_scene


def comb(points, is_upright=True):
    """A simple outline whose teeth reach across a 600-pixel image."""
    along = np.arange(points)
    outline = np.vstack([np.column_stack([1 + 598 * along / points, 10 + 580 * (along % 2)]), [[599, 599], [1, 599]]])
    return {"segmentation": [(outline if is_upright else outline[:, ::-1]).ravel().tolist()]}


def scribble(points):
    return {"segmentation": [np.random.default_rng(0).uniform(0, 600, 2 * points).tolist()]}


def one_image(objects, detections, **options):
    own = {"image_id": 1, "category_id": 1}
    truth = {"images": [{"id": 1, "width": 600, "height": 600}], "annotations": [own | shape for shape in objects]}
    return detval.evaluate(truth, [own | {"score": 0.5} | shape for shape in detections], **options)


@pytest.mark.parametrize("iou_type", ["segm", "boundary"])
def test_a_polygon_that_crosses_too_many_columns(iou_type):
    level = comb(50_000, is_upright=False)
    with pytest.raises(detval.InputError, match=r"record 0: segmentation: .* columns of pixels .* 4,000,000"):
        one_image([comb(10)], [level], iou_type=iou_type)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "boundary", "polygon"])
def test_long_outlines_are_scored(iou_type):
    assert one_image([comb(5_000)], [comb(5_000)], iou_type=iou_type).metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("drawn", "found", "message"),
    [
        (comb(1000), comb(1000, is_upright=False), "record 0: its segmentation and an object's: .* 100,000 times"),
        (comb(10), scribble(5000), "record 0: segmentation: .* 100,000 times"),
        (scribble(200), comb(10), "annotation 0: segmentation: .* 1,000 times"),
    ],
    ids=["pair", "long", "short"],
)
def test_tangled_polygons(drawn, found, message):
    with pytest.raises(detval.InputError, match=message):
        one_image([drawn], [found], iou_type="polygon")


def test_masks_are_drawn_a_few_at_a_time(monkeypatch):
    scene = coco_scene(0, "segm")
    expected = detval.evaluate(*scene, iou_type="segm").precision
    monkeypatch.setattr(masks, "_BOUNDS_AT_ONCE", 500)
    np.testing.assert_array_equal(detval.evaluate(*scene, iou_type="segm").precision, expected)


def test_too_many_pairs_in_one_image(monkeypatch, small_tasks):
    monkeypatch.setitem(IOU_TYPES, "bbox", IOU_TYPES["bbox"]._replace(most_pairs=1000))
    apart = [{"bbox": [10 * i, 0, 5, 5]} for i in range(40)]
    assert one_image(apart, apart, protocol="voc12").metrics["mAP"] == 1
    assert one_image(apart[:30], apart[:30], iou=0).metrics["AP"] == pytest.approx(1)
    with pytest.raises(detval.InputError, match=r"more than 1,000 pairs .* raise the lowest threshold"):
        one_image(apart, apart, iou=0)
    many_images = coco_scene(0, images=60)
    assert detval.evaluate(*many_images, iou=0).metrics["AP"] > 0
    piled = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5], "score": 1}] * 40
    with pytest.raises(detval.InputError, match="more than 1,000 pairs"):
        detval.explain({"images": [{"id": 1}], "annotations": piled}, piled, "voc12")
