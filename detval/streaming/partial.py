"""The outcomes of some images, and how any number of such partials become the outcomes of all."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detval.data.catalog import Classes
from detval.data.dataset import Detections, GroundTruth
from detval.engine.outcomes import OVER_CAP, Links, Outcomes
from detval.engine.scorecard import Inputs
from detval.errors import InputError, listing, plural, quote
from detval.io.keys import Key, key_order
from detval.runtime.arrays import Array, Bools, Indices, Longs
from detval.runtime.ragged import offsets_of
from detval.runtime.sorting import group_rows, places_in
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
        o = self.outcomes
        emptied = {
            name: getattr(o, name)[:0] for name in ("image", "label", "score", "band", "tier", "sequence", "repeats")
        }
        outcomes = replace(o, links=Links._make(column[:0] for column in o.links), **emptied)
        return replace(self, outcomes=outcomes, is_seen=np.zeros_like(self.is_seen), warnings=())

    def fingerprint(self) -> str:
        """Of its images and their objects, for a partial that `combine` made."""
        return hashlib.sha256(json.dumps(self.image_ids).encode() + self.signature.astype("<i8").tobytes()).hexdigest()


def combine(partials: Sequence[PartialResult], seen_only: bool = False) -> PartialResult:
    """Each image once, in order of id. The result does not depend on the order of identified images."""
    parts = [partial.outcomes for partial in partials]
    classes, labels = _all_classes(partials)

    # A slot is a position in this list, so an image that came twice has two.
    image_ids = [key for partial in partials for key in partial.image_ids]
    signature = np.concatenate([partial.signature for partial in partials])
    is_seen = np.concatenate([partial.is_seen for partial in partials])
    slot_counts = [part.image_count for part in parts]
    slot = _joined_positions([part.image for part in parts], slot_counts)
    object_slot = _joined_positions([part.object_image for part in parts], slot_counts)
    score = np.concatenate([part.score for part in parts])
    chosen, warnings = _one_slot_each(partials, image_ids, signature, is_seen)
    if seen_only:
        chosen = chosen[is_seen[chosen]]

    image_of_slot = places_in(chosen, len(image_ids))
    image, object_image = image_of_slot[slot], image_of_slot[object_slot]
    rows = _in_row_order(partials, group_rows(image, len(chosen), _where(image >= 0)).rows)
    object_rows = group_rows(object_image, len(chosen), _where(object_image >= 0)).rows
    place, object_place = places_in(rows, len(image)), places_in(object_rows, len(object_image))

    image = image.take(rows)
    tier = np.concatenate([part.tier for part in parts]).take(rows)
    if parts[0].protocol.tie_order == "file":
        sequence = _where(tier < OVER_CAP)
    else:
        sequence = group_rows(image, len(chosen), _kept_rows(parts, [part.sequence for part in parts], place)).rows
    outcomes = replace(
        parts[0],
        image_count=len(chosen),
        class_count=len(classes),
        image=image,
        label=_joined_labels([part.label for part in parts], labels).take(rows),
        score=score.take(rows),
        band=np.concatenate([part.band for part in parts]).take(rows),
        tier=tier,
        sequence=sequence,
        object_image=object_image[object_rows],
        object_label=_joined_labels([part.object_label for part in parts], labels)[object_rows],
        object_band=np.concatenate([part.object_band for part in parts])[object_rows],
        links=_kept_links(parts, place, object_place),
        repeats=_kept_rows(parts, [part.repeats for part in parts], place),
    )
    notes = tuple(dict.fromkeys([*(text for partial in partials for text in partial.warnings), *warnings]))
    chosen_ids = [image_ids[i] for i in chosen.tolist()]
    return PartialResult(chosen_ids, classes, outcomes, signature[chosen], is_seen[chosen], warnings=notes)


def _joined_positions(columns: Sequence[Indices], counts: Sequence[int]) -> Indices:
    """Each part's column holds positions among its own `counts` things. These are the positions among all."""
    firsts = offsets_of(counts)[:-1].tolist()
    return np.concatenate([column + first if first else column for column, first in zip(columns, firsts, strict=True)])


def _joined_labels(columns: Sequence[Indices], labels: Sequence[Indices]) -> Indices:
    return np.concatenate([new.take(column) for column, new in zip(columns, labels, strict=True)])


def _in_row_order(partials: Sequence[PartialResult], rows: Indices) -> Indices:
    """`rows` by the partials' `row_order`, or as they are unless every partial with detections has one."""
    filled = [partial for partial in partials if len(partial.outcomes.score)]
    orders = [partial.row_order for partial in filled if partial.row_order is not None]
    if not orders or len(orders) < len(filled):
        return rows
    return rows[np.argsort(np.concatenate(orders)[rows], kind="stable")]


def _kept_rows(parts: Sequence[Outcomes], columns: Sequence[Indices], place: Indices) -> Indices:
    """The new places of the detections that `columns` list, without those that are left out."""
    rows = place.take(_joined_positions(columns, [len(part.score) for part in parts]))
    return rows[rows >= 0]


def _kept_links(parts: Sequence[Outcomes], place: Indices, object_place: Indices) -> Links:
    """The links of the detections that are kept, with both ends at their new places."""
    detections, objects, *others = zip(*(part.links for part in parts), strict=True)
    found = place[_joined_positions(detections, [len(part.score) for part in parts])]
    drawn = object_place[_joined_positions(objects, [len(part.object_label) for part in parts])]
    is_kept = found >= 0
    return Links._make(column[is_kept] for column in (found, drawn, *map(np.concatenate, others)))


def _where(is_kept: Bools) -> Indices:
    return np.flatnonzero(is_kept).astype(np.int32)


def extra_classes(known: Classes, keys: Iterable[Key | None]) -> list[Key]:
    """Those of the distinct `keys` that are not known, in an order that does not depend on when they came."""
    added = [key for key in keys if key is not None and key not in known.position]
    return [added[i] for i in key_order(added)]


def _all_classes(partials: Sequence[PartialResult]) -> tuple[Classes, list[Indices]]:
    """The first partial's classes and then the others in order; and for each partial, its labels' new ones, then -1."""
    known = partials[0].classes
    catalogs = {id(partial.classes): partial.classes for partial in partials}
    others = {key: name for own in catalogs.values() for key, name in zip(own.ids, own.names, strict=True)}
    added = extra_classes(known, others)
    classes = known.extended(added, [others[key] for key in added])
    labels = {i: np.array([*map(classes.position.__getitem__, own.ids), -1], np.int32) for i, own in catalogs.items()}
    return classes, [labels[id(partial.classes)] for partial in partials]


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
