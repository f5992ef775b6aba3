"""The outcomes of some images, and how any number of such partials become the outcomes of all."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detval.data.catalog import Classes
from detval.data.dataset import Detections, GroundTruth
from detval.engine.joining import Joining, relabelled
from detval.engine.outcomes import Links, Outcomes
from detval.engine.scorecard import Inputs
from detval.engine.surroundings import Overlaps, Surroundings
from detval.errors import InputError, listing, plural, quote
from detval.io.keys import Key, key_order
from detval.runtime.arrays import Array, Bools, Longs
from detval.runtime.ragged import offsets_of
from detval.streaming.copies import Copy, class_hashes, copies_of, mixed


@dataclass(frozen=True, eq=False)
class PartialResult:
    """`outcomes` refers to images by their position in `image_ids`, which may list one twice."""

    image_ids: list[Key | None]  # None: the image was not identified.
    classes: Classes
    outcomes: Outcomes
    signature: Longs  # For each image, a hash of its objects.
    is_seen: Bools  # False: it stands for an image of the ground truth for which no detections have come.
    row_order: Longs | None = None  # For each detection, its place among all. By default they go by image.
    warnings: tuple[str, ...] = ()
    surroundings: Surroundings | None = None  # For errors and confusions. States of version 1 lack them.

    @staticmethod
    def of(image_ids: Sequence[Key | None], classes: Classes, outcomes: Outcomes, inputs: Inputs) -> "PartialResult":
        truth: GroundTruth = inputs.truth
        detections: Detections = inputs.detections
        extents = inputs.geometry.objects
        area = np.zeros(len(truth)) if extents.area is None else np.nan_to_num(extents.area)
        columns = (*extents.boxes.view(np.uint64).T, area.view(np.uint64))
        hashes = mixed(class_hashes(truth.classes)[truth.label] + truth.flags, columns)
        signature = np.zeros(len(image_ids), np.uint64)
        np.add.at(signature, truth.image, hashes)
        warnings = (*detections.warnings, *inputs.geometry.warnings)
        is_seen = np.ones(len(image_ids), np.bool_)
        return PartialResult(list(image_ids), classes, outcomes, signature.view(np.int64), is_seen, warnings=warnings)

    def without_detections(self) -> "PartialResult":
        outcomes, around = _without_detections(self.outcomes), self.surroundings
        if around is not None:
            whole = outcomes if around.outcomes is self.outcomes else _without_detections(around.outcomes)
            around = replace(around, outcomes=whole, overlaps=Overlaps.join([]))
        return replace(self, outcomes=outcomes, is_seen=np.zeros_like(self.is_seen), warnings=(), surroundings=around)

    def fingerprint(self) -> str:
        """Of its images and their objects, for a partial that `combine` made."""
        return hashlib.sha256(json.dumps(self.image_ids).encode() + self.signature.astype("<i8").tobytes()).hexdigest()


def _without_detections(outcomes: Outcomes) -> Outcomes:
    columns = ("image", "label", "score", "band", "tier", "sequence", "repeats")
    emptied = {name: getattr(outcomes, name)[:0] for name in columns}
    return replace(outcomes, links=Links._make(column[:0] for column in outcomes.links), **emptied)


def combine(partials: Sequence[PartialResult], seen_only: bool = False) -> PartialResult:
    """Each image once, in order of id. The result does not depend on the order of identified images."""
    # A slot is a position in this list, so an image that came twice has two.
    image_ids = [key for partial in partials for key in partial.image_ids]
    signature = np.concatenate([partial.signature for partial in partials])
    is_seen = np.concatenate([partial.is_seen for partial in partials])
    chosen, warnings = _one_slot_each(partials, image_ids, signature, is_seen)
    if seen_only:
        chosen = chosen[is_seen[chosen]]

    classes, parts = _with_all_classes(partials)
    joining = Joining(parts, chosen, _row_order(partials))
    notes = tuple(dict.fromkeys([*(text for partial in partials for text in partial.warnings), *warnings]))
    chosen_ids = [image_ids[i] for i in chosen.tolist()]
    joined = PartialResult(chosen_ids, classes, joining.outcomes(parts), signature[chosen], is_seen[chosen])
    return replace(joined, warnings=notes, surroundings=_joined_surroundings(partials, joining, joined))


def _row_order(partials: Sequence[PartialResult]) -> Longs | None:
    """None unless every partial with detections has one."""
    filled = [partial for partial in partials if len(partial.outcomes.score)]
    orders = [partial.row_order for partial in filled if partial.row_order is not None]
    return np.concatenate(orders) if orders and len(orders) == len(filled) else None


def _joined_surroundings(
    partials: Sequence[PartialResult], joining: Joining, joined: PartialResult
) -> Surroundings | None:
    parts = [partial.surroundings for partial in partials if partial.surroundings is not None]
    if len(parts) < len(partials):
        return None
    classes, outcomes = joined.classes, joined.outcomes
    if any(part.outcomes is not partial.outcomes for part, partial in zip(parts, partials, strict=True)):
        classes, relabelled_parts = _with_all_classes(parts)
        outcomes = joining.outcomes(relabelled_parts)
    overlaps = Overlaps._make(joining.pairs([part.overlaps for part in parts]))
    return surroundings_of(joined.classes, outcomes, classes, overlaps)


def surroundings_of(scored: Classes, outcomes: Outcomes, classes: Classes, overlaps: Overlaps) -> Surroundings:
    """The `scored` classes are the first of `classes`."""
    return Surroundings(outcomes, classes, np.arange(len(scored), dtype=np.int32), overlaps)


def extra_classes(known: Classes, keys: Iterable[Key | None]) -> list[Key]:
    """Those of the distinct `keys` that are not known, in an order that does not depend on when they came."""
    added = [key for key in keys if key is not None and key not in known.position]
    return [added[i] for i in key_order(added)]


def all_classes(catalogs: Sequence[Classes]) -> Classes:
    """The first's, and then the others in order."""
    others = {key: name for own in catalogs for key, name in zip(own.ids, own.names, strict=True)}
    added = extra_classes(catalogs[0], others)
    return catalogs[0].extended(added, [others[key] for key in added])


def _with_all_classes(parts: Sequence[PartialResult | Surroundings]) -> tuple[Classes, list[Outcomes]]:
    """`all_classes`, and each part's outcomes under those."""
    catalogs = {id(part.classes): part.classes for part in parts}
    classes = all_classes(list(catalogs.values()))
    labels = {i: np.array([*map(classes.position.__getitem__, own.ids), -1], np.int32) for i, own in catalogs.items()}
    return classes, [relabelled(part.outcomes, labels[id(part.classes)], len(classes)) for part in parts]


def new_signatures(
    known: Mapping[Key | None, int], ids: Sequence[Key | None], signature: Longs
) -> dict[Key | None, int]:
    """By image id. Raises unless these images can be scored together, and with those that are known."""
    values = signature.tolist()
    added = dict(zip(ids, values, strict=True))
    require_ids_or_none(known, added)
    if None not in added and (len(added) < len(ids) or not known.keys().isdisjoint(added)):
        for key, value in zip(ids, values, strict=True):
            if known.get(key, added[key]) != value:
                raise InputError(
                    f"image_id: found {quote(key)} for images with different objects, expected an id for each image"
                )
    return added


def require_ids_or_none(*groups: Collection[Key | None]) -> None:
    """Each group holds distinct image ids."""
    if any(None in group for group in groups) and any(len(group) > (None in group) for group in groups):
        raise InputError("image_id: found it for some images only, expected it for all or for none")


def _copies(partials: Sequence[PartialResult], is_wanted: Bools) -> dict[int, Copy]:
    """By slot."""
    copies: dict[int, Copy] = {}
    for partial, first in zip(
        partials, offsets_of([len(partial.image_ids) for partial in partials]).tolist(), strict=False
    ):
        if len(images := np.flatnonzero(is_wanted[first : first + len(partial.image_ids)])):
            found = copies_of(partial.outcomes, partial.classes, images.tolist())
            copies.update(zip((images + first).tolist(), found, strict=True))
    return copies


def _one_slot_each(
    partials: Sequence[PartialResult], ids: list[Key | None], signature: Longs, is_seen: Bools
) -> tuple[Array, list[str]]:
    """The slot that stands for each image, in order of id."""
    if None in new_signatures({}, ids, signature):
        return np.arange(len(ids)), []
    chosen: dict[Any, int] = dict(zip(ids, range(len(ids)), strict=True))
    seen: dict[Any, list[int]] = {}
    for slot in np.flatnonzero(is_seen).tolist():
        chosen[ids[slot]] = slot
        seen.setdefault(ids[slot], []).append(slot)
    repeated = {key: slots for key, slots in seen.items() if len(slots) > 1}
    is_repeated = np.zeros(len(ids), np.bool_)
    is_repeated[[slot for slots in repeated.values() for slot in slots]] = True
    copies, unequal = _copies(partials, is_repeated), []
    for key, slots in repeated.items():
        chosen[key] = best = max(slots, key=lambda slot: copies[slot].merit())
        if not all(slot == best or copies[slot].agrees_with(copies[best]) for slot in slots):
            unequal.append(key)
    unequal = [unequal[i] for i in key_order(unequal)]
    warning = (
        f"Found {plural(len(unequal), 'image')} given again with other detections: {listing(unequal, 3)}. "
        "Each counts once. Call reset() between epochs, and give all of an image's detections together."
    )
    return np.array(list(chosen.values()), np.int64)[key_order(list(chosen))], [warning] if unequal else []
