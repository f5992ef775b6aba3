"""How often entries from one detector are told apart, and how often a real gap is found, on simulated boards."""

from typing import NamedTuple

import numpy as np

import detval
from benchmarks.simulation import Objects, detect

HEADINGS = (
    "test set",
    "entries",
    "boards",
    "equal entries split into groups",
    "any pair called different",
    "gaps in AP",
    "gap found",
)
_BOARDS, _RESAMPLES = 400, 200
_SKILL, _GAINS = 0.7, (0.5, 1.5)  # In log odds of finding an object.
_DIFFICULTY = 0.6  # How much the videos differ, for all entries alike.


class Scene(NamedTuple):
    name: str
    videos: tuple[int, ...]  # The images of each.
    entries: int = 8
    luck: float = 0.3  # How much an entry's skill varies from video to video.
    classes: int = 3
    is_local: bool = False  # Each video has its own few classes.
    protocol: str = "coco"


UNEQUAL = (3, 4, 5, 7, 10, 14, 20, 28, 40, 69)
SCENES = (
    Scene("4 videos", (30,) * 4),
    Scene("6 videos", (20,) * 6, entries=2),
    Scene("6 videos", (20,) * 6),
    Scene("10 videos", (15,) * 10),
    Scene("10 videos", (15,) * 10, entries=30),
    Scene("30 videos", (6,) * 30),
    Scene("10 videos of 3 to 69 images", UNEQUAL, entries=2),
    Scene("10 videos of 3 to 69 images", UNEQUAL),
    Scene("The same, with frames that go much alike", UNEQUAL, entries=2, luck=1.0),
    Scene("The same, with independent frames", UNEQUAL, luck=0.0),
    Scene("10 videos, one with half the images", (90, *(10,) * 9), entries=2),
    Scene("6 videos with classes of their own", (20,) * 6, entries=2, classes=12, is_local=True),
    Scene("200 images", (1,) * 200, entries=2),
    Scene("200 images", (1,) * 200),
    Scene("200 images, 11-point AP", (1,) * 200, entries=2, protocol="voc07"),
    Scene("100 images of 100 rare classes", (1,) * 100, entries=2, classes=100),
    Scene("10 videos, two with most images, and frames that go much alike", (60, 60, *(3,) * 8), entries=2, luck=1.0),
)


def contest(scene, gain, rng):
    """A new ground truth, the entries, and each image's video. The first entry is more skilled by `gain`."""
    video = np.repeat(np.arange(len(scene.videos)), scene.videos)
    image = np.repeat(np.arange(len(video)), rng.poisson(1.5, len(video)) + 1)
    label = rng.integers(scene.classes, size=len(image))
    if scene.is_local:
        label = (2 * video[image] + label % 2) % scene.classes
    objects = Objects(len(video), image + 1, label + 1)
    shared = _SKILL + rng.normal(0, _DIFFICULTY, len(scene.videos))
    entries = {}
    for entry in range(scene.entries):
        skill = shared + rng.normal(0, scene.luck, len(scene.videos)) + (gain if entry == 0 else 0)
        entries[str(entry)] = detect(objects, skill[video[image]], rng)
    return objects.document(), entries, dict(enumerate(video.tolist(), 1))


def board(scene, gain, rng):
    truth, entries, groups = contest(scene, gain, rng)
    return detval.compare(truth, entries, scene.protocol, groups=groups, bootstrap=_RESAMPLES, threads=1)


def _has_different_pair(comparison):
    names = list(comparison.results)
    return any(comparison.difference(a, b).significant for i, a in enumerate(names) for b in names[:i])


def ties(seed, scale):
    rng = np.random.default_rng(seed)
    for scene in SCENES:
        count = max(round(_BOARDS * scale * (3 if scene.entries == 2 else 1)), 4)
        equal = (board(scene, 0, rng) for _ in range(count))
        split, different = np.mean([(len(each.groups) > 1, _has_different_pair(each)) for each in equal], axis=0)
        gaps, found = [], []
        for gain in _GAINS:
            boards = (board(scene, gain, rng) for _ in range(count // 4))
            differences = [each.difference("0", "1") for each in boards]
            gaps.append(f"{np.mean([each.value for each in differences]):.2f}")
            found.append(f"{np.mean([each.significant and each.value > 0 for each in differences]):.0%}")
        rates = f"{split:.1%}", f"{different:.1%}"
        yield scene.name, str(scene.entries), f"{count:,}", *rates, ", ".join(gaps), ", ".join(found)
