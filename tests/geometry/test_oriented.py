"""Oriented boxes and exact polygons against shapely."""

import numpy as np
import pytest
import shapely
from shapely import affinity

import detval

COUNT = 150
SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def overlaps(objects, detections, iou_type="obb", iou=0, **options):
    """Each pair of records gets an image of its own. A pair that does not match has NaN."""
    document = {
        "images": [{"id": i, "width": 40, "height": 30} for i in range(len(objects))],
        "categories": [{"id": 1, "name": "ship"}],
        "annotations": [record | {"image_id": i, "category_id": 1} for i, record in enumerate(objects)],
    }
    found = [record | {"image_id": i, "category_id": 1, "score": 1} for i, record in enumerate(detections)]
    return detval.evaluate(document, found, "coco", iou_type, iou=iou, **options).verdicts().overlap


def as_records(quads, **fields):
    return [{"obb": quad.ravel().tolist(), **fields} for quad in quads]


def exact_iou(drawn, found):
    shared = shapely.area(shapely.intersection(drawn, found))
    return shared / np.maximum(shapely.area(drawn) + shapely.area(found) - shared, 1e-300)


def rectangles(rng):
    angle = rng.uniform(-4, 4, COUNT)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]).transpose(2, 0, 1)
    return SQUARE * rng.uniform(2, 30, (COUNT, 1, 2)) @ turn + rng.normal(0, 4, (COUNT, 1, 2))


def on_grid(rng):
    """Parallelograms with whole corners, which often share edges and vertices. Some have no area."""
    start, along, across = rng.integers(-3, 4, (3, COUNT, 2)).astype(float)
    return np.stack([start, start + along, start + along + across, start + across], axis=1)


def shrunk(quads):
    return (quads + quads.mean(axis=1, keepdims=True)) / 2


PAIRS = {
    "random": lambda rng, quads: (quads, rectangles(rng)),
    "nearly the same": lambda rng, quads: (quads, quads + rng.normal(0, 1e-7, quads.shape)),
    "nested": lambda rng, quads: (quads, shrunk(quads)),
    "touching": lambda rng, quads: (
        quads,
        quads + rng.choice([0.5, 1], (COUNT, 1, 1)) * (quads[:, 1:2] - quads[:, :1]),
    ),
    "grid": lambda rng, quads: (on_grid(rng), on_grid(rng)),
    "triangles": lambda rng, quads: (quads[:, [0, 1, 1, 2]], rectangles(rng)),
    "lines and points": lambda rng, quads: (
        quads,
        np.where(rng.random((COUNT, 1, 1)) < 0.5, quads[:, [0, 2, 2, 0]], 1),
    ),
    "thin": lambda rng, quads: (quads * [1, 1e-5], rectangles(rng) * [1, 1e-5]),
    "tiny": lambda rng, quads: (quads * 1e-9, rectangles(rng) * 1e-9),
    "concave or crossed": lambda rng, quads: tuple(rng.normal(0, 9, (2, COUNT, 4, 2))),
}


def regions(quads):
    return shapely.make_valid(shapely.polygons(quads))


def exact_for(kind, drawn, found):
    if kind == "touching":  # Edges that coincide up to rounding can mislead shapely, and the answer is known.
        steps = np.linalg.norm(found[:, 0] - drawn[:, 0], axis=1) / np.linalg.norm(drawn[:, 1] - drawn[:, 0], axis=1)
        return np.where(steps < 0.75, 1 / 3, 0)
    return exact_iou(regions(drawn), regions(found))


@pytest.mark.parametrize("iou_type", ["obb", "polygon"])
@pytest.mark.parametrize("kind", PAIRS)
def test_quadrilaterals(kind, iou_type):
    rng = np.random.default_rng(0)
    drawn, found = PAIRS[kind](rng, rectangles(rng))
    expected = exact_for(kind, drawn, found)
    assert expected.any() or kind == "lines and points"
    for first, second in [(drawn, found), (found[:, ::-1], drawn), (np.roll(drawn, 1, axis=1), found[:, ::-1])]:
        result = overlaps(as_records(first), as_records(second), iou_type)
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("iou_type", ["obb", "polygon"])
def test_identical_boxes_pass_threshold_one(iou_type):
    quads = rectangles(np.random.default_rng(1))
    result = overlaps(as_records(quads), as_records(np.roll(quads, 1, axis=1)[:, ::-1]), iou_type, iou=1)
    np.testing.assert_allclose(result, 1, rtol=0, atol=1e-12)


@pytest.mark.parametrize("offset", [1e4, -1e7, 1e10])
def test_far_from_the_origin(offset):
    rng = np.random.default_rng(2)
    drawn, found = rectangles(rng) + offset, rectangles(rng) + offset
    expected = exact_iou(regions(drawn - offset), regions(found - offset))  # These differences are exact.
    np.testing.assert_allclose(overlaps(as_records(drawn), as_records(found)), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("iou_type", ["obb", "polygon"])
@pytest.mark.parametrize("is_crowd", [0, 1])
def test_no_pair_above_the_threshold_is_skipped(iou_type, is_crowd):
    rng = np.random.default_rng(3)
    drawn, found = rectangles(rng), rectangles(rng)
    shared = shapely.area(shapely.intersection(regions(drawn), regions(found)))
    expected = shared / shapely.area(regions(found)) if is_crowd else exact_iou(regions(drawn), regions(found))
    assert 20 < (expected >= 0.25).sum() < COUNT - 20
    result = overlaps(as_records(drawn, iscrowd=is_crowd), as_records(found), iou_type, iou=0.25)
    np.testing.assert_allclose(result, np.where(expected >= 0.25, expected, np.nan), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("angle_format", "angle"),
    [(None, np.pi / 6), ("radians-ccw", -np.pi / 6), ("degrees-cw", 30), ("degrees-ccw", -30), ("degrees-cw", 210)],
)
def test_angle_formats(angle_format, angle):
    """Clockwise on the screen: the right end of a wide box moves towards larger y."""
    box = affinity.rotate(shapely.box(10, 18, 30, 22), 30)
    corners = shapely.get_coordinates(box)[:4]
    assert corners[corners[:, 0].argmax(), 1] > 20
    result = overlaps(as_records([corners]), [{"obb": [20, 20, 20, 4, angle]}], angle_format=angle_format)
    assert result == pytest.approx([1], abs=1e-12)


def test_upright_boxes_and_four_point_polygons_are_oriented_boxes():
    diamond = {"segmentation": [[2, 0, 4, 2, 2, 4, 0, 2]]}
    closed = {"segmentation": [[2, 0, 4, 2, 2, 4, 0, 2, 2, 0]]}
    assert overlaps([diamond, closed], [{"bbox": [0, 0, 4, 4]}] * 2).tolist() == [0.5, 0.5]
    with pytest.raises(detval.InputError, match='iou_type="polygon"'):
        overlaps([{"segmentation": [[0, 0, 4, 0, 4, 4]]}], [diamond])


def test_polygons_of_several_rings():
    rng = np.random.default_rng(4)

    def star():
        count = rng.integers(4, 12)
        angles = (np.arange(count) + rng.random(count)) * 2 * np.pi / count
        return np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(2, 9, (count, 1)) + rng.normal(0, 3, 2)

    sides = [[[star() for _ in range(rng.integers(1, 4))] for _ in range(60)] for _ in range(2)]
    records = ([{"segmentation": [ring.ravel().tolist() for ring in rings]} for rings in side] for side in sides)
    united = ([shapely.union_all([shapely.Polygon(ring) for ring in rings]) for rings in side] for side in sides)
    np.testing.assert_allclose(overlaps(*records, "polygon"), exact_iou(*united), rtol=0, atol=1e-9)


def test_run_length_masks_as_polygons_are_their_pixels():
    rng = np.random.default_rng(5)
    drawn, found = rng.random((2, 6, 30, 40)) < np.array([0, 0.02, 0.3, 0.9, 0.99, 1])[:, None, None]
    expected = (drawn & found).sum(axis=(1, 2)) / np.maximum((drawn | found).sum(axis=(1, 2)), 1)
    result = overlaps(*([{"segmentation": mask} for mask in side] for side in (drawn, found)), "polygon")
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-9)
