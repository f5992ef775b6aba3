"""What a comparison keeps of each checkpoint, and where two of them differ most."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detval.analysis.bootstrap import Intervals, Resampling, bootstrap
from detval.analysis.operating import find_point
from detval.analysis.rows import image_rows
from detval.engine.scorecard import Scorecard
from detval.runtime.arrays import Array, Longs


class Change(NamedTuple):
    """Of a class's AP, or of the number of mistakes in an image."""

    name: str
    before: float
    after: float
    gain: float  # Positive is better.


@dataclass(frozen=True, eq=False)
class Profile:
    """Small enough to keep for any number of checkpoints."""

    value: float
    intervals: Intervals
    class_ap: dict[str, float]
    image_ids: Array
    mistakes: Longs  # For each image: false positives and missed objects, at the checkpoint's own best F1.

    @staticmethod
    def of(card: Scorecard, metric: str, resampling: Resampling) -> "Profile":
        intervals = bootstrap(card, resampling, metric)
        images = image_rows(card, None, find_point(card.curve()).threshold)
        class_ap = dict(zip(card.class_names, card.ap.mean(axis=1).tolist(), strict=True))
        return Profile(card.value(metric), intervals, class_ap, images["image_id"], images["fp"] + images["fn"])


def class_changes(before: Profile, after: Profile, limit: int) -> list[Change]:
    names = [name for name in before.class_ap if name in after.class_ap]
    old, new = (np.array([profile.class_ap[name] for name in names]) for profile in (before, after))
    return _extremes(np.array(names, object), old, new, new - old, limit)


def image_changes(before: Profile, after: Profile, limit: int) -> list[Change]:
    return _extremes(before.image_ids, before.mistakes, after.mistakes, before.mistakes - after.mistakes, limit)


def _extremes(names: Array, before: Array, after: Array, gain: Array, limit: int) -> list[Change]:
    """The `limit` largest gains and then the `limit` largest losses, each from the largest down."""
    gains, losses = (np.argsort(sign * gain, kind="stable")[: min(limit, (sign * gain < 0).sum())] for sign in (-1, 1))
    return [Change(str(names[i]), before[i].item(), after[i].item(), gain[i].item()) for i in (*gains, *losses)]
