"""Joins the classes that detections name or number to those of the ground truth."""

from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from detval.data.catalog import Classes
from detval.data.dataset import GroundTruth
from detval.data.join.lookup import (
    AMBIGUOUS,
    MISSING,
    classes_by_id,
    classes_by_name,
    folded,
    look_up_classes,
    stem_of,
)
from detval.data.records import Records
from detval.data.validation import valid_keys
from detval.errors import InputError, listing, plural, quote
from detval.io.keys import Key, as_number
from detval.io.readings import Basis, Reading
from detval.runtime.arrays import Indices
from detval.runtime.interface import advice, option_name

# The ids of COCO's 80 classes, among the 91 that were planned.
COCO_IDS = tuple(key for key in range(1, 91) if key not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))
_NUMBERING_OPTIONS = ("join_classes", "class_offset", "detection_names")
_MOST_COMPARED = 200  # Names on each side that are searched for misspellings.


class _Meaning(NamedTuple):
    """For each distinct value of the detections' class column."""

    references: list[Key]  # The name or number that it stands for.
    found: list[int]  # Its position among the ground truth's classes, or MISSING or AMBIGUOUS.
    in_list: list[int] | None = None  # Its position among the names that the user gave, if it goes through those.


class ClassJoin:
    """Construct it, and read `classes`, `label`, `guessed` and `warnings`.

    `guessed` says that the files did not settle the numbering, so the matches must bear it out.
    """

    def __init__(
        self, records: Records, truth: GroundTruth, names: Classes | None = None, option: str = "names"
    ) -> None:
        """`names` are those that the user gave to class numbers, under `option`."""
        self.records, self.truth, self.choices = records, truth, records.choices
        self.classes, self.guessed = truth.classes, False
        self.warnings: list[str] = []
        self._names, self._names_option = names, option
        self._drops_unknown = bool(self.choices.options.get("drop_unknown_classes"))
        self._written = valid_keys(records.label, records.origin, records.class_field)
        meaning = self.choices.settle("classes", self._readings(), lambda first, second: first.found == second.found)
        found = meaning.found if _fits(meaning.found) else self._settle_unknown(meaning)
        self.label: Indices = records.label.translated(found)

    def _readings(self) -> list[Reading[_Meaning]]:
        """Options come first, then names wherever both sides have them, and bare numbers last."""
        records, options = self.records, self.choices.options
        numbers = [number for number in map(as_number, self._written) if number is not None]
        are_numbers = 0 < len(numbers) == len(self._written)
        is_insisted = are_numbers and any(options.get(name) is not None for name in _NUMBERING_OPTIONS)
        if records.classes is not None and _has_names(records.classes) and self._truth_has_names and not is_insisted:
            self.guessed = records.assumes_classes
            return [self._by_name(self._names_in(records.classes, self._written, "its own list of classes"))]
        if not are_numbers or options.get("join_classes") == "name":
            return [self._by_name(self._written)]
        found = classes_by_name(self._written, self.classes)
        could_be_names = records.class_naming in ("name", "number") and self._truth_has_names and not is_insisted
        if could_be_names and records.class_naming == "name" and max(found) >= 0:
            return [self._by_name(self._written)]
        readings = self._as_numbers([number + (self.choices.option("class_offset") or 0) for number in numbers])
        if could_be_names and _fits(found):
            readings.append(self._by_name(self._written))
        return self._those_that_fit(readings)

    @property
    def _truth_has_names(self) -> bool:
        return self.truth.class_naming == "name" or _has_names(self.classes)

    def _by_name(self, names: list[Key]) -> Reading[_Meaning]:
        is_said_too = self._names is not None and _fits(classes_by_name(names, self._names))
        self.choices.applied.update([self._names_option] if is_said_too else [])
        options = {"join_classes": "name"} if self.choices.options.get("join_classes") in (None, "name") else {}
        return Reading("by name", _Meaning(names, look_up_classes(names, self.classes)), options)

    def _names_in(self, table: Classes, ids: list[Key], owner: str) -> list[Key]:
        rows = look_up_classes(ids, table, first="id")
        if not _fits(rows) and not self._drops_unknown:
            raise self._fault(rows.index(min(rows)), f"a class of {owner}: {_span(table.ids)}")
        return [table.names[row] if row >= 0 else f"#{key}" for key, row in zip(ids, rows, strict=True)]

    def _as_numbers(self, numbers: list[int]) -> list[Reading[_Meaning]]:
        """The ways in which the numbers may be meant. The first is as they are written."""
        if join := self.choices.option("join_classes"):
            return [Reading(f"by {join}", self._as_chosen(numbers, join))]
        if self._names is not None:
            self.choices.option(self._names_option)
            return [self._through_names(start, self._names) for start in self._starts(numbers, self._names)]
        naming, by_id = self.truth.class_naming, _Meaning(list(numbers), classes_by_id(numbers, self.classes))
        if naming == "index":
            return [
                Reading(own.name, _Meaning(own.value, classes_by_id(own.value, self.classes)), own.options, own.basis)
                for own in self._starts(numbers, self.classes)
            ]
        if naming == "name" and max(by_id.found) < 0 and len(self.classes):
            remedy = advice(f"name the numbers with {{{names_option(self.truth)}}}")
            raise self._fault(0, f"a class name such as {listing(self.classes.names, 3)}{remedy}")
        if (
            naming == "name"
            or self.records.class_naming == "id"
            or self.choices.options.get("class_offset") is not None
        ):
            # Ultralytics writes places in its own list, which need not be the ground truth's ids.
            self.guessed = self.choices.options.get("class_offset") is None and self._is_from_ultralytics()
            return [Reading("by id", by_id)]
        self.guessed = True
        by_index = _Meaning(list(numbers), self._by_index(numbers))
        return [
            Reading("by id", by_id, {"join_classes": "id"}),
            Reading("by index", by_index, {"join_classes": "index"}),
        ]

    def _starts(self, numbers: list[int], table: Classes) -> list[Reading[list[Key]]]:
        """COCO results number a list's classes from 0 or from 1, depending on the program that wrote them."""
        has_own_numbers = table is self._names and table.ids[0] != 0
        if self.records.class_naming != "id" or self.choices.options.get("class_offset") is not None or has_own_numbers:
            return [Reading("by index", list(numbers))]
        self.guessed = True
        from_zero: Reading[list[Key]] = Reading("by index", list(numbers), {"class_offset": 0})
        from_one: Reading[list[Key]] = Reading(
            "by index from 1", [number - 1 for number in numbers], {"class_offset": -1}
        )
        if not self._is_from_ultralytics() or min(numbers) < 1:
            return [from_zero, from_one]
        from_one = replace(from_one, basis=Basis.DEFAULT)
        return [from_one, from_zero] if _has_names(table) else [from_one]

    def _through_names(self, start: Reading[list[Key]], names: Classes) -> Reading[_Meaning]:
        rows = classes_by_id(start.value, names)
        named: list[Key] = [
            names.names[row] if row >= 0 else f"#{key}" for key, row in zip(start.value, rows, strict=True)
        ]
        meaning = _Meaning(named, look_up_classes(named, self.classes), rows)
        is_open = self.choices.options.get("class_offset") is None
        options = start.options or ({"class_offset": 0} if is_open else {})
        return Reading(f"{start.name} into the given names", meaning, options, start.basis)

    def _as_chosen(self, numbers: list[int], join: str) -> _Meaning:
        if join == "coco80":
            numbers = [COCO_IDS[number] if 0 <= number < len(COCO_IDS) else -1 for number in numbers]
        elif join == "coco91":
            numbers = [COCO_IDS.index(number) if number in COCO_IDS else -1 for number in numbers]
        found = classes_by_id(numbers, self.classes) if join in ("id", "coco80") else self._by_index(numbers)
        return _Meaning(list(numbers), found)

    def _by_index(self, numbers: list[int]) -> list[int]:
        if self.truth.class_naming == "index":  # Its ids are the indexes, and those without objects may be missing.
            return classes_by_id(numbers, self.classes)
        return [number if 0 <= number < len(self.classes) else MISSING for number in numbers]

    def _those_that_fit(self, readings: list[Reading[_Meaning]]) -> list[Reading[_Meaning]]:
        """Those under which every number is a class, each with a number that tells them apart."""
        written = readings[0]
        fitting = [reading for reading in readings if _fits(reading.value.in_list or reading.value.found)]
        if not fitting and not self._drops_unknown and (rows := written.value.in_list) and self._names:
            raise self._fault(
                rows.index(min(rows)), f"a class of {option_name(self._names_option)}: {_span(self._names.ids)}"
            )
        if not fitting:  # Dropping or adding the unknown classes does not settle the numbering.
            fitting = [written] if self.truth.lists_classes and not self._drops_unknown else readings
        differing = [code for code in range(len(self._written)) if len({own.value.found[code] for own in readings}) > 1]
        if not differing:
            return fitting
        explained = [replace(reading, detail=self._example(reading.value, differing[0])) for reading in fitting]
        is_as_written = fitting[0] is written and written.options.get("join_classes") is None
        if len(fitting) == 1 and not is_as_written and _fits(fitting[0].value.found) and self.guessed:
            self.warnings.append(
                f"{self.records.origin.source} and the ground truth number their classes differently. Its numbers "
                f"were read {explained[0].name}, the only reading that fits: {explained[0].detail}."
            )
        return explained

    def _example(self, meaning: _Meaning, code: int) -> str:
        position = meaning.found[code]
        return f"{self._written[code]} is {quote(self.classes.names[position]) if position >= 0 else 'unknown'}"

    def _is_from_ultralytics(self) -> bool:
        """Its releases that write a file name, with that name's stem as the image id, count classes from 1."""
        images, names = self.records.image, self.records.file_name
        if names is None:
            return False
        image, stem = images.values[images.codes[0]], stem_of(names.values[names.codes[0]])
        return image in (stem, as_number(stem))

    def _settle_unknown(self, meaning: _Meaning) -> list[int]:
        """Drop the classes that the ground truth lacks, or refuse them, or add them."""
        references, found = meaning.references, meaning.found
        if AMBIGUOUS in found:
            code = found.index(AMBIGUOUS)
            alike = [name for name in self.classes.names if folded(name) == folded(references[code])]
            raise self._fault(code, f"exactly one of the classes that it resembles: {listing(alike)}", references[code])
        unknown = [code for code, position in enumerate(found) if position < 0]
        names = list(dict.fromkeys(references[code] for code in unknown))
        detections = plural(int(np.isin(self.records.label.codes, unknown).sum()), "detection")
        if self._drops_unknown and max(found) >= 0:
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
                f"{listing(unfound)}. If these are other names for the same classes, rename them."
            )
        self.classes = self.classes.extended(names, list(map(str, names)))
        return [p if p >= 0 else self.classes.position[key] for key, p in zip(references, found, strict=True)]

    def _unknown_class(self, code: int, meaning: _Meaning) -> InputError:
        numbers = [number for number in meaning.references if isinstance(number, int)]
        if len(numbers) == len(meaning.references):
            known, fixes = f"a category of the ground truth: {_span(self.classes.ids)}", self._renumberings(numbers)
        else:
            taken = set(meaning.found)
            unused = [name for position, name in enumerate(self.classes.names) if position not in taken]
            known = f"a class of the ground truth, such as {listing(unused or self.classes.names)}"
            fixes = ["if only the names differ, use {join_classes=id}"] if self.records.classes else []
        expected = known + "".join(map(advice, [*fixes, "{drop_unknown_classes=True} scores the known ones alone"]))
        return self._fault(code, expected, meaning.references[code])

    def _renumberings(self, numbers: list[int]) -> list[str]:
        """The options under which every number would be a class."""
        fixes = [
            f"all would fit with {{class_offset={offset + (self.choices.options.get('class_offset') or 0)}}}"
            for offset in (1, -1)
            if _fits(classes_by_id([number + offset for number in numbers], self.classes))
        ]
        joins = {"index": "indexes from 0"}
        if len(self.classes) == len(COCO_IDS):
            joins["coco91"] = "COCO's ids"
        fitting = [join for join in joins if _fits(self._as_chosen(numbers, join).found)]
        return fixes + [f"all would fit as {joins[join]}, with {{join_classes={join}}}" for join in fitting]

    def _fault(self, code: int, expected: str, reference: Key | None = None) -> InputError:
        found = quote(self._written[code])
        if reference is not None and str(reference) != str(self._written[code]):
            found += f" ({quote(reference)})"
        return self.records.origin.fault(self.records.label.first_row(code), self.records.class_field, found, expected)


def names_option(truth: GroundTruth) -> str:
    """The option to advise for the detections' class numbers. `names` would rename the ground truth's too."""
    return "detection_names" if "names" in truth.choices.taken else "names"


def _fits(found: list[int]) -> bool:
    return min(found, default=0) >= 0


def _has_names(classes: Classes) -> bool:
    return any(isinstance(key, str) or name != str(key) for key, name in zip(classes.ids, classes.names, strict=True))


def _is_misspelling(name: str, known: list[str]) -> bool:
    """Codes such as 'class 11' and '/m/01g317' resemble each other without being the same."""
    return not any(map(str.isdecimal, name)) and bool(get_close_matches(name, list(map(folded, known)), 1, 0.7))


def _span(ids: list[Key]) -> str:
    return listing(ids) if len(ids) <= 6 else f"{len(ids):,} ids from {quote(ids[0])} to {quote(ids[-1])}"
