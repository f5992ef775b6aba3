"""A small made-up detector whose skill is known, for counting how often intervals and verdicts are right."""

from dataclasses import dataclass

import numpy as np

_SIDE, _SPACING = 100.0, 200.0


@dataclass(frozen=True)
class Objects:
    """No two overlap. Images and classes count from 1."""

    images: int
    image: np.ndarray
    label: np.ndarray

    @property
    def boxes(self):
        count = len(self.image)
        return np.column_stack([_SPACING * np.arange(count), np.full(count, _SPACING), np.full((count, 2), _SIDE)])

    def document(self):
        rows = zip(self.image.tolist(), self.label.tolist(), self.boxes.tolist(), strict=True)
        return {
            "images": [{"id": key} for key in range(1, self.images + 1)],
            "categories": [{"id": label} for label in np.unique(self.label).tolist()],
            "annotations": [{"image_id": image, "category_id": label, "bbox": box} for image, label, box in rows],
        }


def detect(objects, skill, rng):
    """Rows of image, box, score and class. `skill` is the log odds of finding an object, for all or for each one.

    A detector of more skill also places its boxes better and has fewer false positives.
    """
    count = len(objects.image)
    chance = np.broadcast_to(1 / (1 + np.exp(-skill)), count)
    placed = objects.boxes + rng.normal(size=(count, 4)) * _SIDE * (0.005 + 0.12 * (1 - chance[:, None]))
    hits = np.column_stack([objects.image, placed, rng.beta(4, 2, count), objects.label])
    astray = objects.boxes + np.array([0, _SPACING, 0, 0])
    false = np.column_stack([objects.image, astray, rng.beta(2, 3, count), objects.label])
    return np.vstack([hits[rng.random(count) < chance], false[rng.random(count) > chance]])
