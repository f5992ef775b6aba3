"""Rasterising and run lengths against pycocotools' mask module."""

import numpy as np
import pytest
from pycocotools import mask as rle

import detval
from detval.data.catalog import Images
from detval.data.masks import Masks, run_lengths
from detval.geometry.masks import MaskSet
from detval.geometry.outlines import polygon_boxes
from detval.io.origin import Origin

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
SIZES = [(23, 31), (1, 9), (12, 1), (150, 7)]


def measured(segmentations, height, width):
    sizes, count = np.array([[width, height]], np.float64), len(segmentations)
    masks = MaskSet(Masks.of(segmentations), np.zeros(count, np.int32), sizes, Images.of([1]), Origin("masks"))
    masks.measure(np.arange(count, dtype=np.int32), 1)
    return masks


def pixels_of(masks, height, width):
    expanded = masks.expand(np.arange(len(masks.area), dtype=np.int32))
    for start, stop in zip(expanded.starts, expanded.stops[: len(masks.area)], strict=False):
        bounds = expanded.bounds[start:stop]
        runs = np.diff(bounds, prepend=0, append=height * width)
        yield np.repeat(np.arange(len(runs)) % 2, runs).reshape(width, height).T


def assert_decodes_to(segmentations, encoded, height, width):
    masks = measured(segmentations, height, width)
    for segmentation, pixels, mask in zip(segmentations, pixels_of(masks, height, width), encoded, strict=True):
        assert np.array_equal(pixels, rle.decode(mask)), segmentation
    np.testing.assert_array_equal(masks.area, [rle.area(mask) for mask in encoded])
    boxes = rle.toBbox(encoded)
    np.testing.assert_array_equal(masks.boxes, np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))
    return masks


RINGS = {
    "inside": lambda rng, shape, size: rng.random(shape) * size,
    "outside": lambda rng, shape, size: rng.uniform(-1.5, 2.5, shape) * size,
    "far": lambda rng, shape, size: rng.normal(0, 900, shape),
    "around zero": lambda rng, shape, size: rng.uniform(-1.2, 2, shape),
    "whole": lambda rng, shape, size: rng.integers(-2, size + 3, shape),
    "tenths": lambda rng, shape, size: rng.integers(-20, 10 * size + 20, shape) / 10,
    "repeated": lambda rng, shape, size: (rng.random((4, 2)) * size)[rng.integers(4, size=shape[0])],
    "steep": lambda rng, shape, size: rng.normal(size / 2, [0.7, 300], shape).round(1),
    "flat": lambda rng, shape, size: rng.normal(size / 2, [300, 0.7], shape).round(1),
}


@pytest.mark.parametrize("kind", RINGS)
@pytest.mark.parametrize(("height", "width"), SIZES)
def test_polygons_pixel_for_pixel(kind, height, width):
    rng, size = np.random.default_rng(height), np.array([width, height])
    polygons = [
        [RINGS[kind](rng, (rng.integers(3, 10), 2), size).ravel().tolist() for _ in range(rng.choice([1, 1, 2, 5]))]
        for _ in range(100)
    ]
    for rings in polygons[::10]:
        rings += [rings[0], rings[0][:4]]
    encoded = [rle.merge(rle.frPyObjects(rings, height, width)) for rings in polygons]
    masks = assert_decodes_to(polygons, encoded, height, width)
    drawn = masks.area > 0
    assert drawn.sum() > 10
    # The search for pairs relies on this margin.
    margin = (masks.boxes - polygon_boxes(masks.canvas.masks, masks.origin)) * [-1, -1, 1, 1]
    assert margin[drawn].max() <= 1


def bitmaps(height, width):
    rng = np.random.default_rng(width)
    noise = [rng.random((height, width)) < share for share in (0, 0.003, 0.05, 0.5, 0.97, 1) for _ in range(6)]
    return [*noise, *(bitmap & (np.arange(width) % 5 < 3) for bitmap in noise)]


def encode(bitmap):
    return rle.encode(np.asfortranarray(bitmap, np.uint8))


@pytest.mark.parametrize(("height", "width"), SIZES)
def test_arrays_and_run_lengths(height, width):
    arrays = bitmaps(height, width)
    encoded = [encode(bitmap) for bitmap in arrays]
    plain = [{"size": [height, width], "counts": run_lengths(bitmap).tolist()} for bitmap in arrays]
    assert rle.frPyObjects(plain, height, width) == encoded
    for form in (encoded, plain, arrays, [np.asfortranarray(bitmap * np.uint8(255)) for bitmap in arrays]):
        assert_decodes_to(form, encoded, height, width)


@pytest.mark.parametrize("corner", [(0, 0), (0, 3), (2, 0), (4, 5)])
@pytest.mark.parametrize("canvas", [(10, 9), (6, 9)])
def test_run_lengths_of_a_patch(canvas, corner):
    for patch in bitmaps(6, 4):
        patch, whole = patch[: canvas[0] - corner[0]], np.zeros(canvas, bool)
        whole[corner[0] : corner[0] + 6, corner[1] : corner[1] + 4] = patch
        plain = {"size": canvas, "counts": run_lengths(patch, canvas, corner).tolist()}
        assert rle.frPyObjects(plain, *canvas) == encode(whole)


def test_the_largest_mask():
    height, width, runs = 65535, 65537, [2**31 + 5, 7, 11, 2**31 - 30, 6]
    packed = rle.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    masks = measured([packed, {"size": [height, width], "counts": runs}], height, width)
    assert masks.area.tolist() == [runs[1] + runs[3]] * 2


def naive_runs(text):
    """The run lengths that a string spells, or None. No value needs more than seven characters."""
    runs, groups = [], []
    for character in text:
        groups.append(character - 48)
        if not 0 <= groups[-1] < 64 or len(groups) > 7:
            return None
        if groups[-1] < 32:
            value = sum(group % 32 * 32**i for i, group in enumerate(groups)) - (groups[-1] >= 16) * 32 ** len(groups)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            groups = []
    return None if groups else runs


def test_corrupt_strings_are_refused():
    rng, (height, width), accepted = np.random.default_rng(0), (9, 13), 0
    sound = [encode(bitmap)["counts"] for bitmap in bitmaps(height, width)]
    for _ in range(1500):
        text = bytearray(sound[rng.integers(len(sound))])
        at = rng.integers(len(text) + 1)
        insert = [rng.integers(48, 112, 1), rng.integers(0, 256, 2), [111] * rng.integers(20), [48, 48], []]
        text[at : at + rng.choice([0, 0, 1, 3, 999])] = list(insert[rng.integers(len(insert))])
        runs, mask = naive_runs(text), {"size": [height, width], "counts": bytes(text)}
        if runs and min(runs) >= 0 and sum(runs) == height * width:
            accepted += 1
            assert np.array_equal(next(pixels_of(measured([mask], height, width), height, width)), rle.decode(mask))
        else:
            with pytest.raises(detval.InputError, match="record 0: segmentation: counts"):
                measured([mask], height, width)
    assert 100 < accepted < 1000


@pytest.mark.parametrize(
    "counts", [[], [11], [13], [14, -2], [5.5, 6.5], [float("nan"), 12], [1e300, 12], [2**32, 12], [2**63, 2**63, 12]]
)
def test_corrupt_lists_are_refused(counts):
    with pytest.raises(detval.InputError, match="record 1: segmentation: counts"):
        measured([{"size": [3, 4], "counts": [12]}, {"size": [3, 4], "counts": counts}], 3, 4)


def test_a_mask_of_another_size_is_refused():
    with pytest.raises(detval.InputError, match=r"size: found \[4, 3\], expected \[3, 4\]"):
        measured([{"size": [4, 3], "counts": [12]}], 3, 4)


@pytest.mark.parametrize("ring", [[0, 0, 5, 5], [0, 0, 5, 5, 5, 0, 1], [0, 0, 5, 5, 1e9, 0], [0, 0, 5, 5, np.nan, 0]])
def test_unsound_polygons_are_refused(ring):
    with pytest.raises(detval.InputError, match="record 0: segmentation"):
        polygon_boxes(Masks.of([[ring]]), Origin("masks"))
