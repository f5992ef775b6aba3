"""What matching leaves behind: no geometry, and enough for every metric and analysis."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from detval.engine.lanes import as_words, lanes_of
from detval.engine.protocol import ANY_AREA, Protocol
from detval.runtime.arrays import Bools, Bytes, Floats, Indices, Longs2D
from detval.runtime.sorting import Groups, group_rows

# A detection's tier is the position of the smallest cap that admits it, or one of these reasons why it is not scored.
OVER_CAP, UNCHECKED, LEFT_OUT = 253, 254, 255


class Links(NamedTuple):
    """The pairs that match in some lane. Those of one detection are adjacent."""

    detection: Indices
    object: Indices
    overlap: Floats
    hit: Longs2D  # link x word: the lanes in which the detection is a true positive
    absorbed: Longs2D  # link x word: those in which it is neither true nor false

    @staticmethod
    def join(parts: Iterable["Links"]) -> "Links":
        """One or more parts. Each is copied as it comes, so that those which are still to be made reuse its memory."""
        first = next(remaining := iter(parts))
        if (second := next(remaining, None)) is None:
            return first
        buffers = {name: bytearray() for name in Links._fields}  # These grow in place.
        for part in chain([first, second], remaining):
            for name, buffer in buffers.items():
                buffer.extend(getattr(part, name).ravel().data)
        return Links._make(
            np.frombuffer(buffers[name], like.dtype).reshape(-1, *like.shape[1:])
            for name, like in first._asdict().items()
        )

    def in_lane(self, lane: int) -> tuple[Bools, Bools]:
        """Which links are hits in a lane, and which are absorbed."""
        word, bit = divmod(lane, 64)
        return (self.hit[:, word] >> bit & 1).astype(np.bool_), (self.absorbed[:, word] >> bit & 1).astype(np.bool_)


class Verdicts(NamedTuple):
    """The outcome of every detection and object at one threshold, in one area range, under the largest cap."""

    is_hit: Bools  # for each detection: a true positive
    is_false: Bools  # a false positive
    partner: Indices  # its object, counted or not, or -1
    overlap: Floats  # with that object, or NaN
    is_counted: Bools  # for each object
    finder: Indices  # its true positive, or -1


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Detections and objects keep the rows that they had. Labels are positions among the scored classes."""

    protocol: Protocol
    image_count: int
    class_count: int

    image: Indices
    label: Indices
    score: Floats
    band: Bytes
    tier: Bytes
    sequence: Indices  # The scored detections, in the order that settles equal scores.

    object_image: Indices
    object_label: Indices  # -1 if left out
    object_band: Bytes

    links: Links
    repeats: Indices  # The scored detections with the image, class, score and box of an earlier one.

    @staticmethod
    def of_verdicts(
        protocol: Protocol,
        class_count: int,
        detections: tuple[Indices, Floats, Bytes, Indices],
        is_hit: Bools,
        is_absorbed: Bools,
        object_label: Indices,
    ) -> "Outcomes":
        """Outcomes that were decided elsewhere, for one area range, with just enough to accumulate them.

        `detections` is their label, score, tier and sequence. The flags are threshold x detection. `object_label`
        lists the objects that count.
        """
        label, score, tier, sequence = detections
        linked = np.flatnonzero((is_hit | is_absorbed).any(axis=0)).astype(np.int32)
        words = [as_words(flags.take(linked, axis=1).T) for flags in (is_hit, is_absorbed)]
        protocol = replace(protocol, iou_thresholds=protocol.iou_thresholds[: len(is_hit)], area_ranges=(ANY_AREA,))
        return Outcomes(
            protocol, 1, class_count,
            np.zeros(len(label), np.int32), label, score, np.ones(len(label), np.uint8), tier, sequence,
            np.zeros(len(object_label), np.int32), object_label, np.ones(len(object_label), np.uint8),
            Links(linked, linked, np.ones(len(linked)), *words), linked[:0],
        )  # fmt: skip

    def counted_objects(self, area_range: int = 0) -> Bools:
        return lanes_of(self.protocol).counts[area_range][self.object_band]

    def verdicts(self, threshold: int, area_range: int = 0) -> Verdicts:
        """For the threshold and range at these positions in the protocol."""
        links = self.links
        hits, absorbed = links.in_lane(area_range * len(self.protocol.iou_thresholds) + threshold)
        matched = np.flatnonzero(hits | absorbed)
        partner, overlap = np.full(len(self.score), -1, np.int32), np.full(len(self.score), np.nan)
        partner[links.detection[matched]] = links.object[matched]
        overlap[links.detection[matched]] = links.overlap[matched]
        is_hit, finder = np.zeros(len(self.score), np.bool_), np.full(len(self.object_label), -1, np.int32)
        is_hit[links.detection[hits]] = True
        finder[links.object[hits]] = links.detection[hits]
        is_false = (partner < 0) & (self.tier < OVER_CAP) & lanes_of(self.protocol).counts[area_range][self.band]
        return Verdicts(is_hit, is_false, partner, overlap, self.counted_objects(area_range), finder)


def tie_sequence(protocol: Protocol, tier: Bytes, image: Indices, image_count: int, label: Indices) -> Indices:
    """`Outcomes.sequence` for detections in their source's order. `label` is their class before any pooling."""
    rows = np.flatnonzero(tier < OVER_CAP).astype(np.int32)
    return rows if protocol.tie_order == "file" else cell_order(protocol, image, image_count, label, rows).rows


def cell_order(protocol: Protocol, image: Indices, image_count: int, label: Indices, rows: Indices | None) -> Groups:
    """Rows by image, in the order that settles ties within it. COCO pools an image's classes one after another."""
    if protocol.class_agnostic and protocol.tie_order == "image":
        rows = group_rows(label + np.int32(1), int(label.max(initial=0)) + 2, rows).rows
    return group_rows(image, image_count, rows)
