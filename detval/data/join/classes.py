"""Joins the classes that detections name or number to those of the ground truth."""

import numpy as np

from detval.data.catalog import Classes
from detval.data.dataset import GroundTruth
from detval.data.join.class_finder import fits
from detval.data.join.class_readings import ClassReadings, Meaning, span_of
from detval.data.join.lookup import AMBIGUOUS, folded
from detval.data.records import Records
from detval.data.standard_classes import COCO_IDS
from detval.errors import InputError, listing, plural
from detval.runtime.arrays import Indices
from detval.runtime.interface import advice

_MOST_COMPARED = 200  # Names on each side that are searched for misspellings.


class ClassJoin:
    """Construct it, and read `classes`, `label`, `guessed` and `warnings`."""

    def __init__(
        self, records: Records, truth: GroundTruth, names: Classes | None = None, option: str = "names"
    ) -> None:
        """`names` are those that the user gave to class numbers, under `option`."""
        self.records, self.truth, self.classes = records, truth, truth.classes
        self._readings = readings = ClassReadings(records, truth, names, option)
        meaning = records.choices.settle("classes", readings.all(), lambda first, second: first.found == second.found)
        self.guessed, self.warnings = readings.guessed, readings.warnings
        if respelled := readings.finder.respelled:
            records.choices.state("spellings", ", ".join(f"{own}={other}" for own, other in respelled.items()))
        references = readings.finder.renamed(meaning.references)
        if truth.class_map and references != meaning.references:
            records.choices.option("class_map")
        found = meaning.found if fits(meaning.found) else self._settle_unknown(meaning._replace(references=references))
        self.label: Indices = records.label.translated(found)

    def _settle_unknown(self, meaning: Meaning) -> list[int]:
        """Drop the classes that the ground truth lacks, or refuse them, or add them."""
        references, found = meaning.references, meaning.found
        if AMBIGUOUS in found:
            code = found.index(AMBIGUOUS)
            alike = [name for name in self.classes.names if folded(name) == folded(references[code])]
            expected = f"exactly one of the classes that it resembles: {listing(alike)}"
            raise self._readings.fault(code, expected, references[code])
        unknown = [code for code, position in enumerate(found) if position < 0]
        names = list(dict.fromkeys(references[code] for code in unknown))
        detections = plural(int(np.isin(self.records.label.codes, unknown).sum()), "detection")
        if self._readings.drops_unknown and max(found) >= 0:
            self.warnings.append(f"Dropped {detections} of classes that are unknown: {listing(names)}.")
            return found
        if self.truth.lists_classes or (max(found) < 0 and len(self.classes) > 0):
            raise self._unknown_class(unknown[0], meaning)
        # The ground truth names only classes that have objects, so these may be real ones. Or they are misnamed.
        unfound = [self.classes.names[label] for label in np.setdiff1d(self.truth.label, found).tolist()]
        for code in unknown[:_MOST_COMPARED]:
            if _is_misspelling(folded(references[code]), unfound[:_MOST_COMPARED]):
                raise self._unknown_class(code, meaning)
        if unfound:
            self.warnings.append(
                f"Found {detections} of classes without objects, {listing(names)}, and no detection of "
                f"{listing(unfound)}. They may be the same under other names{advice('{class_map} renames them')}."
            )
        self.classes = self.classes.extended(names, list(map(str, names)))
        return [p if p >= 0 else self.classes.position[key] for key, p in zip(references, found, strict=True)]

    def _unknown_class(self, code: int, meaning: Meaning) -> InputError:
        numbers = [number for number in meaning.references if isinstance(number, int)]
        if len(numbers) == len(meaning.references):
            known = f"a category of the ground truth: {span_of(self._readings.finder.numbered.ids)}"
            fixes = self._renumberings(numbers)
        else:
            taken = set(meaning.found)
            unused = [name for position, name in enumerate(self.classes.names) if position not in taken]
            known = f"a class of the ground truth, such as {listing(unused or self.classes.names)}"
            fixes = ["if only the names differ, use {join_classes=id}"] if self.records.classes else []
            fixes.append("{class_map} renames classes")
        expected = known + "".join(map(advice, [*fixes, "{drop_unknown_classes=True} scores the known ones alone"]))
        return self._readings.fault(code, expected, meaning.references[code])

    def _renumberings(self, numbers: list[int]) -> list[str]:
        """The options under which every number would be a class."""
        readings, given = self._readings, self.records.choices.options.get("class_offset") or 0
        fixes = [
            f"all would fit with {{class_offset={given + offset}}}"
            for offset in (1, -1)
            if fits(readings.finder.by_id([number + offset for number in numbers]))
        ]
        joins = {"index": "indexes from 0"}
        if len(self.classes) == len(COCO_IDS):
            joins["coco91"] = "COCO's ids"
        fitting = [join for join in joins if fits(readings.as_chosen(numbers, join).found)]
        return fixes + [f"all would fit as {joins[join]}, with {{join_classes={join}}}" for join in fitting]


def _is_misspelling(name: str, known: list[str]) -> bool:
    """Codes such as 'class 11' and '/m/01g317' resemble each other without being the same."""
    from difflib import get_close_matches

    return not any(map(str.isdecimal, name)) and bool(get_close_matches(name, list(map(folded, known)), 1, 0.7))
