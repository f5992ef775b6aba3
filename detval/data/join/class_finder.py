"""Finds the ground truth's classes by id, by index or by name. Each answer is a position, MISSING or AMBIGUOUS."""

from collections.abc import Sequence

from detval.data.catalog import Classes
from detval.data.class_map import renamed
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import MISSING, classes_by_id, classes_by_name, folded, look_up_classes
from detval.data.standard_classes import COCO_IDS, COCO_NAMES, OTHER_SPELLING
from detval.io.keys import Key


def fits(found: Sequence[int]) -> bool:
    return min(found, default=0) >= 0


def has_names(classes: Classes) -> bool:
    return any(isinstance(key, str) or name != str(key) for key, name in zip(classes.ids, classes.names, strict=True))


class ClassFinder:
    """Numbers refer to the classes as the ground truth's source lists them, before any class map."""

    def __init__(self, truth: GroundTruth) -> None:
        self._truth, self._map = truth, truth.class_map
        self.numbered = truth.numbered_classes
        self.has_names = truth.class_naming == "name" or has_names(truth.classes)
        self.respelled: dict[Key, str] = {}  # Names that were found under COCO's or VOC's other spelling.

    def by_id(self, numbers: Sequence[Key]) -> list[int]:
        return self._merged(classes_by_id(numbers, self.numbered))

    def by_index(self, numbers: Sequence[int]) -> list[int]:
        if self._truth.class_naming == "index":  # Its ids are the indexes, and those without objects may be missing.
            return self.by_id(numbers)
        return self._merged([number if 0 <= number < len(self.numbered) else MISSING for number in numbers])

    def only_by_name(self, names: Sequence[Key]) -> list[int]:
        return classes_by_name(self.renamed(names), self._truth.classes)

    def by_name(self, names: Sequence[Key]) -> list[int]:
        classes, names = self._truth.classes, self.renamed(names)
        found = look_up_classes(names, classes)
        others = {code: OTHER_SPELLING.get(folded(names[code])) for code, own in enumerate(found) if own == MISSING}
        others = {code: other for code, other in others.items() if other}
        reached = set(found)  # A detector that knows both a sofa and a couch means two things.
        for code, position in zip(others, classes_by_name(list(map(str, others.values())), classes), strict=True):
            if position >= 0 and position not in reached:
                found[code], self.respelled[names[code]] = position, classes.names[position]
        return found

    def renamed(self, names: Sequence[Key]) -> list[Key]:
        return list(names) if self._map is None else renamed(list(names), self._map.renames)

    def as_cocos(self, numbers: Sequence[int], are_ids: bool) -> tuple[list[Key], list[int]]:
        """For a detector trained on COCO: what each of its 91 ids or 80 indexes stands for, and where that is.

        They go by COCO's names if most classes have one of those, and otherwise by its other numbering.
        """
        table = {key: index for index, key in enumerate(COCO_IDS if are_ids else range(len(COCO_IDS)))}
        indexes = [table.get(number) for number in numbers]
        known = set(ClassFinder(self._truth).by_name(COCO_NAMES)) - {MISSING}
        if 2 * len(known) > len(self._truth.classes):
            names: list[Key] = [
                f"#{own}" if at is None else COCO_NAMES[at] for own, at in zip(numbers, indexes, strict=True)
            ]
            return names, self.by_name(names)
        others = [-1 if at is None else at if are_ids else COCO_IDS[at] for at in indexes]
        return list(others), self.by_index(others) if are_ids else self.by_id(others)

    def _merged(self, found: list[int]) -> list[int]:
        return found if self._map is None else [self._map.positions[own] if own >= 0 else own for own in found]
