"""The stated link between a model's labels and a data set's classes."""

import os
from dataclasses import dataclass
from typing import Any

from detval.data.dataset import GroundTruth
from detval.data.join.lookup import classes_by_name, folded
from detval.errors import InputError, listing, plural, quote
from detval.formats.shared.names import read_names
from detval.io.keys import Key, as_number

_FIRST_LABELS = {"from-0": 0, "from-1": 1}
_NO_CLASS = ("background", "n/a")  # As torchvision names its unused labels, once folded.
_DROP_ADVICE = "--drop-unknown-classes keeps the known ones alone"


@dataclass(frozen=True)
class Labels:
    classes: dict[int, Key | None]  # For each label, the class as results name it. None: to be dropped.
    is_complete: bool  # The model must have no label beyond these.
    drops_unknown: bool
    warnings: list[str]

    @staticmethod
    def of(labels: Any, truth: GroundTruth, drops_unknown: bool) -> "Labels":
        """From `predict`'s argument."""
        rule = labels if isinstance(labels, str) else None
        if rule in _FIRST_LABELS:
            positions = {position + _FIRST_LABELS[rule]: position for position in range(len(truth.classes))}
        elif rule == "id":
            positions = _by_id(truth)
        elif labels is None or (rule is not None and not os.path.exists(rule)):
            raise InputError(f"labels: found {quote(labels)}, expected id, from-1, from-0, coco or a file of names")
        else:
            positions = _by_name(labels, truth, drops_unknown)
        if max(positions.values(), default=-1) < 0:
            raise InputError(f"labels: found none of the ground truth's classes: {listing(truth.classes.names)}")
        # Names, unless there are real ids: a reader cannot tell whether YOLO's indexes in JSON count from 0 or 1.
        keys = truth.classes.ids if truth.class_naming == "id" else truth.classes.names
        reached = set(positions.values())
        missed = [name for position, name in enumerate(truth.classes.names) if position not in reached]
        return Labels(
            {label: keys[position] if position >= 0 else None for label, position in positions.items()},
            rule != "id",
            drops_unknown,
            [f"No label stands for {plural(len(missed), 'class')}: {listing(missed)}."] if missed else [],
        )

    def require_fit(self, checkpoint: str, class_count: int | None, reserves_background: bool) -> None:
        """Refuse a link that is off by one, or made for another model, before any image is run."""
        if reserves_background and self.classes.get(0) is not None:
            raise InputError(
                f"{checkpoint}: label 0 is this model's background, but --labels makes it the class "
                f"{quote(self.classes[0])}; use from-1, or start the list of names with __background__"
            )
        needed = max(self.classes) + 1
        if class_count is not None and (class_count < needed or (self.is_complete and class_count > needed)):
            raise InputError(
                f"{checkpoint}: its weights have the labels 0 to {class_count - 1}, but --labels describes "
                f"{min(self.classes)} to {needed - 1}; name the model's labels with --labels FILE"
            )

    def class_of(self, label: int, where: str) -> Key | None:
        """None if detections with this label are dropped. A label 0 that is no class is the background."""
        if label not in self.classes and label != 0 and not self.drops_unknown:
            raise InputError(f"{where}: found the label {label}, expected {listing(self.classes)}; {_DROP_ADVICE}")
        return self.classes.get(label)


def _by_id(truth: GroundTruth) -> dict[int, int]:
    ids = {number: position for position, key in enumerate(truth.classes.ids) if (number := as_number(key)) is not None}
    if len(ids) < len(truth.classes):
        raise InputError(
            f"labels: found 'id', but the classes of {truth.origin.source} have no numbers: "
            f"{listing(truth.classes.ids)}; use from-1, or name the model's labels with --labels FILE"
        )
    return ids


def _by_name(labels: Any, truth: GroundTruth, drops_unknown: bool) -> dict[int, int]:
    named = read_names(labels)
    ids, names = ([], []) if named is None else (named.ids, named.names)
    positions = classes_by_name(names, truth.classes)
    unknown = [name for name, p in zip(names, positions, strict=True) if p < 0 and folded(name) not in _NO_CLASS]
    if unknown and not drops_unknown:
        raise InputError(
            f"labels: found {listing(unknown)}, expected classes of the ground truth: "
            f"{listing(truth.classes.names)}; {_DROP_ADVICE}"
        )
    return dict(zip(map(int, ids), positions, strict=True))
