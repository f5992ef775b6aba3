"""What tells apart the copies of an image that came more than once."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from detval.data.catalog import Classes
from detval.engine.outcomes import Outcomes
from detval.runtime.arrays import Array, Floats
from detval.runtime.ragged import Ragged
from detval.runtime.sorting import group_rows

_ODD = np.uint64(0x9E3779B97F4A7C15)


def class_hashes(classes: Classes) -> Array:
    """By id, since positions differ from partial to partial. The last is for the label -1."""
    hashes = [int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:7], "little") for key in classes.ids]
    return np.array([*hashes, 0], np.uint64)


def mixed(hashes: Array, columns: Iterable[Array]) -> Array:
    """Each row's hash with its values in these columns, all uint64."""
    for column in columns:
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ column) * _ODD
    return hashes


class Copy(NamedTuple):
    """The detections with which an image came once."""

    score: Floats
    verdict: Array  # A hash of the class, size range and matches.
    exact: Array  # And of the tier and overlaps.

    def merit(self) -> tuple[float, bytes, bytes]:
        """Equal only for copies that give the same result, so the order of merging cannot decide between them."""
        return float(self.score.sum()), self.score.tobytes(), self.exact.tobytes()

    def agrees_with(self, other: "Copy") -> bool:
        """Two runs of one model may differ in the last bits of their scores."""
        mine, theirs = (np.lexsort((copy.score, copy.verdict)) for copy in (self, other))
        return np.array_equal(self.verdict[mine], other.verdict[theirs]) and np.allclose(
            self.score[mine], other.score[theirs], rtol=1e-2, atol=0
        )


def copies_of(outcomes: Outcomes, classes: Classes, images: Sequence[int]) -> Iterator[Copy]:
    links, count = outcomes.links, len(outcomes.score)
    matches = np.zeros(count, np.uint64)
    lanes = np.hstack([links.hit, links.absorbed]).view(np.uint64).T
    np.add.at(matches, links.detection, mixed(np.ones(len(links.detection), np.uint64), lanes))
    verdict = mixed(class_hashes(classes)[outcomes.label], (outcomes.band.astype(np.uint64), matches))
    overlap = np.bincount(links.detection, links.overlap, count)
    exact = mixed(verdict, (outcomes.tier.astype(np.uint64), overlap.view(np.uint64)))
    by_image = Ragged(*group_rows(outcomes.image, outcomes.image_count))
    for rows in map(by_image.row, images):
        yield Copy(outcomes.score[rows], verdict[rows], exact[rows])
