"""Each class's scored detections in order of falling score, with their links in the same order."""

from typing import NamedTuple

import numpy as np

from detval.engine.outcomes import Links, Outcomes
from detval.runtime.arrays import Bytes, Indices, Longs, Longs2D, Shorts
from detval.runtime.jit import kernel, unsigned
from detval.runtime.ragged import offsets_of
from detval.runtime.sorting import group_rows, sort_by_score
from detval.runtime.threads import Span, both, run_tasks, weighted_spans

ROWS_PER_TASK = 1 << 15


class Ranking(NamedTuple):
    """Class k holds the places offsets[k]:offsets[k + 1], and the links link_offsets[k]:link_offsets[k + 1]."""

    rows: Indices  # the detection at each place
    offsets: Longs
    band: Bytes  # at each place
    tier: Bytes
    link_offsets: Longs
    link_place: Indices
    hit: Longs2D  # link x word
    absorbed: Longs2D


def rank(outcomes: Outcomes, threads: int) -> Ranking:
    links = outcomes.links
    # Allocated here, they can reuse the memory that reading freed. Another thread has a heap of its own.
    last_link, marks = np.empty(len(outcomes.score), np.int32), np.empty(len(outcomes.score), np.uint16)
    by_class, link_offsets = both(
        lambda: group_rows(outcomes.label, outcomes.class_count, outcomes.sequence),
        lambda: _index_links(outcomes, marks, last_link),
        threads if len(outcomes.score) > 2 * ROWS_PER_TASK else 1,
    )
    places = len(by_class.rows)
    ranking = Ranking(
        *by_class,
        np.empty(places, np.uint8),
        np.empty(places, np.uint8),
        link_offsets,
        np.empty(len(links.hit), np.int32),
        np.empty_like(links.hit),
        np.empty_like(links.hit),
    )

    def work(span: Span) -> None:
        sort_by_score(by_class.part(*span), outcomes.score)
        _gather(span[0], span[1], marks, last_link, links, ranking)

    run_tasks(work, weighted_spans(by_class.offsets, ROWS_PER_TASK), threads, "Ranking")
    return ranking


def _index_links(outcomes: Outcomes, marks: Shorts, last_link: Indices) -> Longs:
    """Fill each detection's marks and last link. Returns the offsets of each class's links."""
    counts = np.zeros(outcomes.class_count, np.int64)
    _mark(outcomes.band, outcomes.tier, outcomes.label, outcomes.links.detection, marks, last_link, counts)
    return offsets_of(counts)


@kernel
def _mark(
    band: Bytes, tier: Bytes, label: Indices, linked: Indices, marks: Shorts, last_link: Indices, counts: Longs
) -> None:
    """Pack what is gathered for each detection into one read: its band, its tier, and whether it has links."""
    for row in range(len(marks)):
        marks[row] = band[row] | (tier[row] & 127) << 8
    for link in range(len(linked)):
        marks[linked[link]] |= 1 << 15
        last_link[linked[link]] = link
        counts[label[linked[link]]] += 1


@kernel
def _gather(first: int, last: int, marks: Shorts, last_link: Indices, links: Links, ranking: Ranking) -> None:
    # Linked places are listed first, at the end of the room for their links, so that no branch has to foresee them.
    start, stop = ranking.link_offsets[first], ranking.link_offsets[last]
    listed = stop
    for place in range(ranking.offsets[last] - 1, ranking.offsets[first] - 1, -1):
        row = unsigned(ranking.rows[unsigned(place)])
        ranking.band[unsigned(place)], ranking.tier[unsigned(place)] = marks[row] & 255, marks[row] >> 8 & 127
        if listed > start:
            ranking.link_place[unsigned(listed - 1)] = place
            listed -= marks[row] >> 15
    fill = unsigned(start)
    for i in range(listed, stop):
        place = ranking.link_place[i]
        row = unsigned(ranking.rows[place])
        link = last_link[row]
        while link >= 0 and links.detection[link] == row:
            ranking.link_place[fill] = place
            for word in range(links.hit.shape[1]):
                ranking.hit[fill, word], ranking.absorbed[fill, word] = (
                    links.hit[link, word],
                    links.absorbed[link, word],
                )
            fill += unsigned(1)
            link -= 1
