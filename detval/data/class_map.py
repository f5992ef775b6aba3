"""Renames and merges classes, on both sides."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from detval.data.catalog import Classes
from detval.data.dataset import ClassMap, GroundTruth
from detval.data.join.lookup import classes_by_name
from detval.io.keys import Key, key_order


def renamed(names: list[Key], renames: Mapping[str, str]) -> list[Key]:
    """Each name once through the map. Names are matched as classes are, so letter case may differ."""
    new = list(renames.values())
    found = classes_by_name(names, Classes.of(list(renames)))
    return [new[position] if position >= 0 else name for name, position in zip(names, found, strict=True)]


def with_class_map(truth: GroundTruth, renames: Mapping[str, str]) -> GroundTruth:
    """Classes that get one name become one class, which keeps the lowest of their ids."""
    before = truth.classes
    names = list(map(str, renamed(list(before.names), renames)))
    firsts = list({name: position for position, name in reversed(list(enumerate(names)))}.values())
    merged = replace(before, names=names).take(firsts)
    if truth.class_naming == "name":
        merged = replace(merged, ids=list(merged.names))
    merged = merged.take(key_order(merged.ids))
    place = {name: position for position, name in enumerate(merged.names)}
    positions = np.array([place[name] for name in names], np.int32)
    checked = truth.checked and truth.checked._replace(label=positions[truth.checked.label])
    class_map = ClassMap(dict(renames), before, positions.tolist())
    return replace(truth, classes=merged, label=positions[truth.label], checked=checked, class_map=class_map)
