"""Sizes that a batch states, against those of a loaded ground truth."""

from types import SimpleNamespace

import numpy as np
import pytest

from detval import Evaluator, InputError
from tests.builders.scenes import HEIGHT, WIDTH
from tests.streaming.test_evaluator import stream_scene


def update(stated):
    """Only the second target of the batch states anything."""
    truth, _, predictions, targets = stream_scene()
    bare = [{"image_id": target["image_id"]} for target in targets[:2]]
    evaluator = Evaluator(truth)
    evaluator.update(predictions[:2], [bare[0], bare[1] | stated])
    return evaluator.compute(seen_only=True)


def statements(height, width):
    return [
        {"height": height, "width": width},
        {"orig_size": np.array([height, width])},
        {"size": (height, width)},
        {"boxes": SimpleNamespace(canvas_size=(height, width))},
        {"instances": SimpleNamespace(image_size=(height, width), gt_classes=[])},
        {"masks": np.zeros((1, height, width), bool)},
    ]


@pytest.mark.parametrize("stated", statements(80, 100))
def test_a_resized_image_is_refused(stated):
    with pytest.raises(InputError, match=rf"targets\[1\].*height 80 and width 100, expected {HEIGHT} and {WIDTH}"):
        update(stated)


@pytest.mark.parametrize(
    "stated",
    [
        *statements(HEIGHT, WIDTH),
        {"orig_size": [WIDTH, HEIGHT], "size": [80, 100], "boxes": SimpleNamespace(canvas_size=(80, 100))},
        {"size": "large", "height": None},
    ],
)
def test_the_original_size_passes(stated):
    assert update(stated).scope.image_count == 2
