"""The link between a model's labels and a data set's classes: as the user or the model states it, or as alone fits."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from detval.data.dataset import GroundTruth
from detval.data.join.class_finder import ClassFinder
from detval.data.join.lookup import MISSING, folded
from detval.data.standard_classes import COCO_IDS, COCO_NAMES
from detval.errors import InputError, listing, plural, quote
from detval.formats.shared.names import read_names
from detval.io.keys import Key, as_number
from detval.io.readings import Basis, Choices, Reading
from detval.options import Names
from detval.prediction.detector import Head
from detval.runtime.interface import advice, option_name
from detval.stored.runs import Origin, Setting

_FIRST_LABELS = {"from-1": 1, "from-0": 0}
_NO_CLASS = ("background", "bg", "no object", "n/a")  # As models name their unused labels, once folded.
_COCO_LABELS = 91
_DROP_ADVICE = "{drop_unknown_classes=True} keeps the known ones alone"
NAMES_ADVICE = "name the model's labels with {labels=FILE}"


@dataclass(frozen=True)
class Labels:
    classes: dict[int, Key | None]  # For each label, the class as results name it. None: to be dropped.
    drops_unknown: bool
    setting: Setting
    warnings: list[str]

    @property
    def is_stated(self) -> bool:
        return self.setting.origin in ("given", "checkpoint")

    def class_of(self, label: int, where: str) -> Key | None:
        """None if detections with this label are dropped. A label 0 that is no class is the background."""
        if label not in self.classes and label != 0 and not self.drops_unknown:
            expected = listing(self.classes)
            raise InputError(f"{where}: found the label {label}, expected {expected}{advice(_DROP_ADVICE)}")
        return self.classes.get(label)


class _Link(NamedTuple):
    name: str
    positions: dict[int, int]  # For each label, its class among the ground truth's, or a negative number.
    unknown: list[str]  # The names of labels that are no class.

    @property
    def known(self) -> dict[int, int]:
        return {label: position for label, position in self.positions.items() if position >= 0}


def class_keys(truth: GroundTruth) -> list[Key]:
    """Names, unless there are real ids: a reader cannot tell whether YOLO's indexes in JSON count from 0 or 1."""
    if truth.class_map is None:
        return list(truth.classes.ids if truth.class_naming == "id" else truth.classes.names)
    # Results go through the class map when they are read, so each has the key of a class that the map leads here.
    before = class_keys(replace(truth, classes=truth.numbered_classes, class_map=None))
    return [before[truth.class_map.positions.index(position)] for position in range(len(truth.classes))]


class Labeller:
    """`given` is the option `labels`, which is checked at once."""

    def __init__(self, truth: GroundTruth, given: Names | None, drops_unknown: bool) -> None:
        self._truth, self._finder, self._drops_unknown = truth, ClassFinder(truth), drops_unknown
        self._given = None if given is None else self._as_given(given)

    def labels(self, head: Head, source: str, is_baseline: bool) -> Labels:
        """A baseline keeps the names that it stores where the option, which is for the checkpoints, does not fit it."""
        if self._given is not None:
            if not (misfit := self._misfit(self._given, head)):
                return self._labels(self._given, "given", source)
            if not (is_baseline and head.names):
                raise InputError(f"{source}: {misfit}")
        readings = [Reading(link.name, link, basis=Basis.STATED) for link in self._stored(head)]
        readings = readings or [Reading(link.name, link, {"labels": link.name}) for link in self._by_rule(head)]
        if not readings:
            count = plural(len(self._truth.classes), "class")
            found = f"its {head.size} labels fit neither the ids nor the number of the ground truth's {count}"
            raise InputError(f"{source}: {found}{advice(NAMES_ADVICE)}")
        link = Choices(source).settle("labels", readings, lambda one, other: one.known == other.known, NAMES_ADVICE)
        if readings[0].basis is Basis.STATED:
            return self._labels(link, "checkpoint", source)
        return self._labels(link, "assumed", source)

    def _labels(self, link: _Link, origin: Origin, source: str) -> Labels:
        self._require_known(link, source)
        keys, names = class_keys(self._truth), self._truth.classes.names
        reached = set(link.positions.values())
        missed = [name for position, name in enumerate(names) if position not in reached]
        return Labels(
            {label: keys[position] if position >= 0 else None for label, position in link.positions.items()},
            self._drops_unknown,
            Setting(link.name, origin),
            [f"No label stands for {plural(len(missed), 'class')}: {listing(missed)}."] if missed else [],
        )

    def _require_known(self, link: _Link, where: str) -> None:
        classes = listing(self._truth.classes.names)
        if not link.known:
            found = f"the labels {listing(link.unknown)}, and none of the ground truth's classes: {classes}"
            raise InputError(f"{where}: found {found}{advice(NAMES_ADVICE)}")
        if link.unknown and not self._drops_unknown:
            expected = f"classes of the ground truth: {classes}"
            raise InputError(f"{where}: found {listing(link.unknown)}, expected {expected}{advice(_DROP_ADVICE)}")

    def _as_given(self, given: Names) -> _Link:
        option = option_name("labels")
        if isinstance(given, str) and given in ("id", "coco", *_FIRST_LABELS):
            link = self._rule(given)
        elif isinstance(given, str) and not os.path.exists(given):
            raise InputError(f"{option}: found {quote(given)}, expected id, from-1, from-0, coco or a file of names")
        else:
            named = read_names(given)
            link = self._by_name("by name", dict(zip(map(int, named.ids), named.names, strict=True)) if named else {})
        if link is None:
            found = f"the classes of {self._truth.origin.source} have no numbers: {listing(self._truth.classes.ids)}"
            raise InputError(f"{option}: found 'id', but {found}{advice('use {labels=from-1}', NAMES_ADVICE)}")
        self._require_known(link, option)
        return link

    def _rule(self, name: str) -> _Link | None:
        """None for ids that are no numbers."""
        if name == "coco":
            link = self._by_name(name, dict(zip(COCO_IDS, COCO_NAMES, strict=True)))
            return link._replace(positions=dict.fromkeys(range(_COCO_LABELS), MISSING) | link.positions)
        ids = self._finder.numbered.ids
        first = _FIRST_LABELS.get(name)
        labels = [as_number(key) if first is None else first + index for index, key in enumerate(ids)]
        linked = zip(labels, self._finder.by_id(ids), strict=True)
        positions = {label: position for label, position in linked if label is not None}
        return _Link(name, positions, []) if len(positions) == len(ids) else None

    def _by_name(self, name: str, names: Mapping[int, str]) -> _Link:
        positions = self._finder.by_name(list(names.values()))
        lost = (own for own, position in zip(names.values(), positions, strict=True) if position < 0)
        unknown = [own for own in lost if folded(own) not in _NO_CLASS]
        return _Link(name, dict(zip(names, positions, strict=True)), unknown)

    def _stored(self, head: Head) -> list[_Link]:
        """The model's own lists of names that fit its head, with or without the background."""
        links = []
        for names in head.names:
            lacks_background = head.size == len(names) + 1 and min(names) == 0
            labelled = {label + lacks_background: name for label, name in sorted(names.items())}
            if head.size in (None, max(labelled) + 1):
                links.append(self._by_name(f"by name ({listing(labelled.values(), 3)})", labelled))
        return [link for link in links if not self._misfit(link, head)]

    def _by_rule(self, head: Head) -> list[_Link]:
        """The rules that fit its head exactly. The reference script keeps COCO's 91 labels for any data set."""
        is_coco_size = head.size == _COCO_LABELS
        links = filter(None, map(self._rule, ["id", *_FIRST_LABELS, *["coco"] * is_coco_size]))
        return [
            link
            for link in links
            if link.known and not self._misfit(link, head)
            if is_coco_size or head.size in (None, max(link.positions) + 1)
        ]

    def _misfit(self, link: _Link, head: Head) -> str | None:
        """Why a link is off by one, or made for another model. A class without objects, such as a root, may be at 0."""
        option = option_name("labels")
        if head.has_background and 0 in link.known and np.any(self._truth.label == link.known[0]):
            name = quote(self._truth.classes.names[link.known[0]])
            remedy = advice("use {labels=from-1}", "start the list of names with __background__")
            return f"label 0 is this model's background, but {option} makes it the class {name}{remedy}"
        needed = max(link.positions) + 1
        if head.size is not None and (head.size < needed or (head.size > needed and link.name != "id")):
            described = f"{option} describes {min(link.positions)} to {needed - 1}"
            return f"its weights have the labels 0 to {head.size - 1}, but {described}{advice(NAMES_ADVICE)}"
        return None
