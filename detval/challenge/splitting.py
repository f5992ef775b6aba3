"""Which images are private, and whether both sides can be ranked."""

from typing import NamedTuple

import numpy as np

from detval.analysis.bootstrap import Resampling
from detval.analysis.standings import Criterion
from detval.challenge.folder import Challenge, split_name
from detval.challenge.scoring import match_nothing
from detval.challenge.succession import Succession, succeed
from detval.data.dataset import GroundTruth
from detval.errors import InputError, listing, plural, quote
from detval.runtime.arrays import Array, Bools
from detval.runtime.interface import advice


class Split(NamedTuple):
    """The arrays have an entry for each image of `truth`."""

    truth: GroundTruth
    is_private: Bools
    is_withdrawn: Bools
    group: Array | None
    warnings: list[str]

    def columns(self) -> dict[str, Array]:
        return {"is_private": self.is_private} | ({} if self.group is None else {"group": self.group})


def draw_split(truth: GroundTruth, group: Array | None, share: float, seed: int) -> Split:
    """Shuffle the images or their groups, and cut where the private images come nearest to their share."""
    unit = np.arange(len(truth.images)) if group is None else group
    sizes, none = np.bincount(unit), np.zeros(len(unit), np.bool_)
    if not share:
        return Split(truth, none, none, group, [])
    if len(sizes) < 2:
        raise InputError(
            f"found {plural(len(sizes), 'image' if group is None else 'group')}, expected 2 or more to split"
        )
    order = np.random.default_rng(seed).permutation(len(sizes))
    cut = int(np.abs(np.cumsum(sizes[order])[:-1] - share * len(unit)).argmin()) + 1
    return Split(truth, np.isin(unit, order[:cut]), none, group, [])


def extend_split(old: Challenge, truth: GroundTruth, group: Array | None, share: float, seed: int) -> Split:
    """Images keep their sides, and a new one joins its group. Each new image or group is drawn by itself."""
    succession = succeed(old, truth)
    group, ids = _groups_after(old, succession, group), succession.truth.images.ids
    unit, is_old = np.arange(len(ids)) if group is None else group, succession.old_place >= 0
    was_private = is_old & old.is_private[succession.old_place]
    has_private, has_public = (np.bincount(unit, side) > 0 for side in (was_private, is_old & ~was_private))
    if (is_torn := has_private & has_public).any():
        images = listing(ids[row] for row in np.flatnonzero(unit == is_torn.argmax()))
        raise InputError(
            f"{old.path}: the images {images} are one group now, but lie on both sides of this split; "
            "leave out those of one side, or keep the earlier groups"
        )
    is_drawn = np.random.default_rng(seed).random(len(has_private)) < share
    is_private = (has_private | (is_drawn & ~has_public))[unit]
    return Split(succession.truth, is_private, succession.is_withdrawn, group, succession.warnings)


def _groups_after(old: Challenge, succession: Succession, given: Array | None) -> Array | None:
    """The groups that are given, or else the earlier ones."""
    if given is not None:
        group = np.arange(len(succession.old_place)) + given.max() + 1  # A withdrawn image is alone.
        group[succession.place] = given
        return group
    if old.group is None:
        return None
    if (is_new := succession.old_place < 0).any():
        images = listing(succession.truth.images.ids[row] for row in np.flatnonzero(is_new))
        remedy = advice("give the groups of all the images with {groups}")
        raise InputError(f"{old.path}: this challenge is split by groups, and has none for {images}{remedy}")
    return old.group[succession.old_place]


def check_split(challenge: Challenge) -> list[str]:
    """Refuse a side that cannot be ranked. Returns warnings, which are for the organiser alone."""
    warnings, classes = [], {}
    for private in challenge.sides:
        side, card = split_name(private), match_nothing(challenge, private)
        remedy = "; use more images" + advice("another {private} or {seed}", lead=", or ")
        if not (objects := card.tally.positives[0, 0]).any():
            raise InputError(f"the {side} split would have no object to find{remedy}")
        if challenge.group is not None and len(set(challenge.group[challenge.has(private)].tolist())) < 2:
            remedy = "; use more groups" + advice("another {private}", lead=", or ")
            raise InputError(f"the {side} split would have 1 group, and a ranking needs 2 or more to draw from{remedy}")
        criterion = Criterion(card, challenge.kit.metric, Resampling(groups=challenge.groups))
        if not criterion.margins.units or np.isnan(card.value(criterion.metric)):
            raise InputError(f"{quote(criterion.metric)} would be undefined on the {side} split{remedy}")
        warnings += [f"In the {side} split: {text}" for text in criterion.warnings]
        classes[side] = {name for name, count in zip(card.class_names, objects, strict=True) if count}
    for side, own in classes.items():
        if alone := sorted(own - set.intersection(*classes.values())):
            warnings.append(
                f"Only the {side} split has objects of {plural(len(alone), 'class')}: {listing(alone, 12)}. "
                "The two rankings average over different classes."
            )
    return warnings
