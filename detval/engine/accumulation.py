"""From ranked outcomes to AP and recall, for every class, threshold and view, and for any weighting of the images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detval.engine.interpolation import (
    Interpolation,
    find_needed,
    integrate,
    integrate_lines,
    integrate_raw_lines,
    is_raw_trapezoid,
    is_trapezoid,
)
from detval.engine.lanes import lanes_of
from detval.engine.outcomes import Outcomes
from detval.engine.ranking import Ranking
from detval.runtime.arrays import Bytes, Floats, Floats4D, Indices, Indices2D, Indices4D, Longs, Longs3D
from detval.runtime.jit import kernel, signed, step, unsigned
from detval.runtime.sorting import group_rows
from detval.runtime.threads import Span, run_tasks, weighted_spans

_ROWS_PER_TASK = 1 << 16
_SPARE_COPIES = 3
_UNWEIGHTED = np.empty((1, 0), np.int32)


class View(NamedTuple):
    """Positions of an area range and a cap in the protocol."""

    area_range: int
    cap: int
    wants_precision: bool = True


class Tally(NamedTuple):
    """The first axis is the weighting of images. Classes without positives have NaN for AP and recall."""

    ap: Floats4D  # weighting x view x class x threshold
    recall: Floats4D  # weighting x view x class x threshold
    positives: Longs3D  # weighting x view x class
    samples: Floats4D  # view x class x threshold x level: precision, where it is kept and the class has positives
    sample_places: Indices4D  # likewise: the place in the ranking at which each level is reached, or -1


class _Lens(NamedTuple):
    """One view as the kernel needs it."""

    index: int  # type: ignore[assignment]
    cap: int
    wants_precision: bool
    counts: Bytes  # for each band
    first_lane: int
    lanes: Longs  # for each word
    epsilon: float


class _Members(NamedTuple):
    """What ties ranked detections and objects to the weights."""

    image: Indices  # at each place; empty if unweighted
    object_offsets: Longs  # by class
    object_image: Indices
    object_band: Bytes


class _Scratch(NamedTuple):
    counted: Indices  # at each place of a class: the detections up to it that would be false if nothing matched
    link: Indices  # for each copy of a link that matters
    seen_at_link: Indices
    counts_alone: Indices
    seen: Indices  # for each true positive
    hit_link: Indices
    precision: Floats
    needed: Indices
    samples: Floats


class Accumulator:
    def __init__(self, outcomes: Outcomes, ranking: Ranking, threads: int) -> None:
        self.outcomes, self.ranking, self.threads = outcomes, ranking, threads
        present = np.flatnonzero(outcomes.object_label >= 0).astype(np.int32)
        rows, offsets = group_rows(outcomes.object_label, outcomes.class_count, present)
        image, band = outcomes.object_image.take(rows), outcomes.object_band.take(rows)
        self._members = _Members(_UNWEIGHTED[0], offsets, image, band)

    def tally(
        self, views: Sequence[View], interpolation: Interpolation, weights: Indices | None = None, keep: int = 0
    ) -> Tally:
        """`weights` is weighting x image: how often each image counts. The copies of a detection rank side by side.

        Without weights, `keep` is 1 to keep the precision at each level, and 2 to keep the places too.
        """
        outcomes, ranking = self.outcomes, self.ranking
        if weights is not None and len(self._members.image) != len(ranking.rows):
            self._members = self._members._replace(image=outcomes.image[ranking.rows])
        weighting = _UNWEIGHTED if weights is None else np.ascontiguousarray(weights, np.int32)
        shape = (len(weighting), len(views), outcomes.class_count, len(outcomes.protocol.iou_thresholds))
        levels = len(interpolation.levels)
        sampled = (max((index + 1 for index, view in enumerate(views) if view.wants_precision), default=0), *shape[2:])
        tally = Tally(
            np.full(shape, np.nan),
            np.full(shape, np.nan),
            np.zeros(shape[:3], np.int64),
            np.empty((*sampled, levels if keep >= 1 else 0)),
            np.empty((*sampled, levels if keep >= 2 else 0), np.int32),
        )
        lenses = [self._lens(index, view) for index, view in enumerate(views)]
        most_copies = int(weighting.max(initial=1))

        def work(task: tuple[Span, list[_Lens]]) -> None:
            (first, last), chosen = task
            scratch = _scratch(ranking, first, last, most_copies, levels)
            for lens in chosen:
                _accumulate(first, last, ranking, self._members, weighting, lens, interpolation, scratch, tally)

        run_tasks(work, self._tasks(lenses, len(weighting)), self.threads, "Accumulating")
        return tally

    def _lens(self, index: int, view: View) -> _Lens:
        protocol, lanes = self.outcomes.protocol, lanes_of(self.outcomes.protocol)
        counts, first_lane = lanes.counts[view.area_range].view(np.uint8), view.area_range * len(lanes.thresholds)
        words = lanes.of_range[view.area_range]
        return _Lens(index, view.cap, view.wants_precision, counts, first_lane, words, protocol.epsilon)

    def _tasks(self, lenses: list[_Lens], weightings: int) -> list[tuple[Span, list[_Lens]]]:
        """Runs of classes. A run that is large all the same is split by view."""
        ranking = self.ranking
        cost = (ranking.offsets + 8 * ranking.link_offsets + 256 * np.arange(len(ranking.offsets))) * weightings
        size = max(_ROWS_PER_TASK, int(cost[-1]) // (16 * self.threads))
        tasks = []
        for first, last in weighted_spans(cost, size):
            is_large = cost[last] - cost[first] > 2 * size
            tasks += [((first, last), [lens]) for lens in lenses] if is_large else [((first, last), lenses)]
        return tasks


def _scratch(ranking: Ranking, first: int, last: int, most_copies: int, levels: int) -> _Scratch:
    places = int(np.diff(ranking.offsets[first : last + 1]).max(initial=0))
    links = int(np.diff(ranking.link_offsets[first : last + 1]).max(initial=0)) * most_copies + _SPARE_COPIES
    link, seen_at_link, counts_alone, seen, hit_link = (np.empty(links, np.int32) for _ in range(5))
    return _Scratch(
        np.empty(places, np.int32),
        link,
        seen_at_link,
        counts_alone,
        seen,
        hit_link,
        np.empty(links),
        np.empty(levels, np.int32),
        np.empty(levels),
    )


@kernel
def _accumulate(
    first: int,
    last: int,
    ranking: Ranking,
    members: _Members,
    weights: Indices2D,
    lens: _Lens,
    interpolation: Interpolation,
    scratch: _Scratch,
    tally: Tally,
) -> None:
    """Fill one view of `tally` for the classes in range(first, last)."""
    view = lens.index
    for label in range(first, last):
        for weighting in range(len(weights)):
            weight = weights[weighting]
            positives = tally.positives[weighting, view, label] = _count_positives(members, label, weight, lens)
            if positives == 0:
                continue
            find_needed(interpolation, positives, scratch.needed)
            links = _select_links(ranking, members.image, label, weight, lens, scratch)
            for threshold in range(tally.ap.shape[3]):
                found = _walk_lane(ranking, lens.first_lane + threshold, links, scratch)
                tally.recall[weighting, view, label, threshold] = found / positives
                if lens.wants_precision:
                    ap = _average_precision(interpolation, found, positives, lens.epsilon, scratch)
                    tally.ap[weighting, view, label, threshold] = ap
                    _keep_samples(ranking, found, scratch, tally, view, label, threshold)


@step
def _count_positives(members: _Members, label: int, weight: Indices, lens: _Lens) -> int:
    positives = 0
    for i in range(members.object_offsets[label], members.object_offsets[label + 1]):
        positives += lens.counts[members.object_band[i]] * (weight[members.object_image[i]] if len(weight) else 1)
    return positives


@step
def _select_links(ranking: Ranking, image: Indices, label: int, weight: Indices, lens: _Lens, scratch: _Scratch) -> int:
    """List the copies of the links that can change a count in this view. Returns how many there are."""
    start, total = ranking.offsets[label], 0
    for place in range(unsigned(start), unsigned(ranking.offsets[label + 1] if lens.wants_precision else start)):
        copies = weight[unsigned(image[place])] if len(weight) else 1
        total += (lens.counts[ranking.band[place]] & (ranking.tier[place] <= lens.cap)) * copies
        scratch.counted[place - unsigned(start)] = total
    count = 0
    for link in range(unsigned(ranking.link_offsets[label]), unsigned(ranking.link_offsets[label + 1])):
        place = unsigned(ranking.link_place[link])
        alone, lanes = signed(lens.counts[ranking.band[place]]), 0
        for word in range(len(lens.lanes)):
            lanes |= (ranking.hit[link, word] | (ranking.absorbed[link, word] & -alone)) & lens.lanes[word]
        copies = weight[unsigned(image[place])] if len(weight) else 1
        copies *= (lanes != 0) & (ranking.tier[place] <= lens.cap)
        # Writing copies that are not kept is cheaper than a branch that fails to foresee how many are.
        for copy in range(max(copies, _SPARE_COPIES if len(weight) else 1)):
            slot = unsigned(count + copy)
            scratch.link[slot], scratch.counts_alone[slot] = link, alone
            scratch.seen_at_link[slot] = scratch.counted[place - unsigned(start)] - (copies - 1 - copy) * alone
        count += copies
    return count


@step
def _walk_lane(ranking: Ranking, lane: int, links: int, scratch: _Scratch) -> int:
    """Note how many detections count up to each true positive. Returns the number of those."""
    word, bit = unsigned(lane >> 6), lane & 63
    found = correction = 0
    for i in range(links):
        link, alone = unsigned(scratch.link[i]), scratch.counts_alone[i]
        hit, absorbed = ranking.hit[link, word] >> bit & 1, ranking.absorbed[link, word] >> bit & 1
        correction += hit - ((hit | absorbed) & alone)
        scratch.seen[unsigned(found)], scratch.hit_link[unsigned(found)] = scratch.seen_at_link[i] + correction, link
        found += hit
    return found


@step
def _average_precision(
    interpolation: Interpolation, found: int, positives: int, epsilon: float, scratch: _Scratch
) -> float:
    precision, seen, needed, samples = scratch.precision, scratch.seen, scratch.needed, scratch.samples
    if is_raw_trapezoid(interpolation):
        return integrate_raw_lines(seen, found, positives)
    for i in range(found):
        precision[i] = np.int32(i + 1) / (seen[i] + epsilon)
    ap = integrate(interpolation, precision, found, positives, needed, samples)
    if is_trapezoid(interpolation):
        return integrate_lines(interpolation.levels, precision, seen, found, positives, needed, samples)
    return ap


@step
def _keep_samples(
    ranking: Ranking, found: int, scratch: _Scratch, tally: Tally, view: int, label: int, threshold: int
) -> None:
    samples, places = tally.samples[view, label, threshold], tally.sample_places[view, label, threshold]
    for level in range(len(samples)):
        samples[level] = scratch.samples[level]
    # With none needed, a level is reached at the best of all, which is under every cap.
    best = ranking.offsets[label] if ranking.offsets[label] < ranking.offsets[label + 1] else -1
    for level in range(len(places)):
        needed = scratch.needed[level]
        places[level] = best if needed == 0 else -1
        if 0 < needed <= found:
            places[level] = ranking.link_place[unsigned(scratch.hit_link[unsigned(needed - 1)])]
