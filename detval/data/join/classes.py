"""Joins the classes that detections name or number to those of the ground truth."""

from dataclasses import dataclass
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
    first_that_fits,
    folded,
    stem_of,
)
from detval.data.records import Records
from detval.data.validation import valid_keys
from detval.errors import InputError, listing, plural, quote
from detval.io.keys import Key, as_number
from detval.runtime.arrays import Indices

# The ids of COCO's 80 classes, among the 91 that were planned.
COCO_IDS = tuple(key for key in range(1, 91) if key not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))
_MOST_COMPARED = 200  # Names on each side that are searched for misspellings.


@dataclass(frozen=True)
class ClassOptions:
    """See docs/formats.md."""

    names: Classes | None = None
    join_classes: str | None = None
    class_offset: int | None = None
    drop_unknown_classes: bool = False


class _Meaning(NamedTuple):
    """For each distinct value of the detections' class column."""

    references: list[Key]  # The name or number that it stands for.
    found: list[int]  # Its position among the ground truth's classes, or MISSING or AMBIGUOUS.


class ClassJoin:
    """Construct it, and read `classes`, `label`, `guessed` and `warnings`.

    `guessed` says that the files did not settle the numbering, so the matches must bear it out.
    """

    def __init__(self, records: Records, truth: GroundTruth, options: ClassOptions) -> None:
        self.records, self.truth, self.options = records, truth, options
        self.classes, self.guessed = truth.classes, False
        self.warnings: list[str] = []
        self._written = valid_keys(records.label, records.origin, records.class_field)
        meaning = self._read()
        found = meaning.found if _fits(meaning.found) else self._settle_unknown(meaning)
        self.label: Indices = records.label.translated(found)

    def _read(self) -> _Meaning:
        """Options come first, then names wherever both sides have them, and bare numbers last."""
        records, options = self.records, self.options
        is_insisted = options.join_classes is not None or options.class_offset is not None
        truth_has_names = self.truth.class_naming == "name" or _has_names(self.classes)
        if records.classes is not None and _has_names(records.classes) and truth_has_names and not is_insisted:
            self.guessed = records.assumes_classes
            return self._by_name(self._names_in(records.classes, self._written, "its own list of classes"))
        parsed = [as_number(value) for value in self._written]
        if not parsed or None in parsed or records.class_naming == "name":
            return self._by_name(self._written)
        numbers = [number + (options.class_offset or 0) for number in parsed if number is not None]
        if options.join_classes:
            return self._as_chosen(numbers, options.join_classes)
        if options.names is not None:
            return self._by_name(self._names_in(options.names, self._as_indexes(numbers, options.names), "--names"))
        return self._by_number(numbers)

    def _by_name(self, names: list[Key]) -> _Meaning:
        by_id = [self.classes.position.get(name, MISSING) for name in names]
        return _Meaning(names, first_that_fits(classes_by_name(names, self.classes), by_id))

    def _names_in(self, table: Classes, ids: list[Key], owner: str) -> list[Key]:
        rows = classes_by_id(ids, table)
        if MISSING in rows and all(isinstance(key, str) for key in ids):
            rows = first_that_fits(rows, classes_by_name(ids, table))
        if not _fits(rows) and not self.options.drop_unknown_classes:
            raise self._fault(rows.index(min(rows)), f"a class of {owner}: {_span(table.ids)}")
        return [table.names[row] if row >= 0 else f"#{key}" for key, row in zip(ids, rows, strict=True)]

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

    def _by_number(self, numbers: list[int]) -> _Meaning:
        naming, by_id = self.truth.class_naming, classes_by_id(numbers, self.classes)
        if naming == "index":
            indexes = self._as_indexes(numbers, self.classes)
            return _Meaning(indexes, classes_by_id(indexes, self.classes))
        if naming == "name" and max(by_id) < 0 and len(self.classes):
            known = listing(self.classes.names, 3)
            raise self._fault(0, f"a class name such as {known}; name the numbers with --names")
        if naming == "id" and self.options.class_offset is None:
            if self.records.class_naming == "index":
                return _Meaning(list(numbers), self._id_or_index(numbers, by_id))
            self.guessed = self._is_from_ultralytics()  # It writes places in its own list, not the ground truth's ids.
        return _Meaning(list(numbers), by_id)

    def _id_or_index(self, numbers: list[int], by_id: list[int]) -> list[int]:
        """A list index, as YOLO writes it, against ground truth that has ids."""
        self.guessed = True
        if (by_index := self._by_index(numbers)) == by_id:
            return by_id
        code = next(code for code, position in enumerate(by_id) if position != by_index[code])
        if _fits(by_id) != _fits(by_index):
            reading, found = ("category ids", by_id) if _fits(by_id) else ("indexes into its categories", by_index)
            self._warn_of_guess(reading, numbers[code], self.classes.names[found[code]])
            return found
        if not _fits(by_id) and self.truth.lists_classes and not self.options.drop_unknown_classes:
            return by_id  # To be refused for its unknown classes.
        as_id, as_index = (quote(self.classes.names[p]) if p >= 0 else "unknown" for p in (by_id[code], by_index[code]))
        expected = (
            f"one reading, but as a category id it is {as_id} and as an index from 0 it is {as_index}. "
            "Name the numbers with --names, or choose with --join-classes id or --join-classes index"
        )
        raise self._fault(code, expected)

    def _as_indexes(self, numbers: list[int], table: Classes) -> list[Key]:
        """COCO results number a list's classes from 0 or from 1, depending on the program that wrote them."""
        as_written: list[Key] = list(numbers)
        has_own_numbers = table is self.options.names and table.ids[0] != 0
        if self.records.class_naming != "id" or self.options.class_offset is not None or has_own_numbers:
            return as_written
        self.guessed = True
        lowered: list[Key] = [number - 1 for number in numbers]
        from_zero, from_one = classes_by_id(as_written, table), classes_by_id(lowered, table)
        if self._is_from_ultralytics() and min(numbers) > 0 and (_fits(from_one) or not _has_names(table)):
            return lowered
        if not _fits(from_one):
            return as_written
        if _fits(from_zero):
            expected = (
                f"one reading, but counted from 0 it is {quote(table.names[from_zero[0]])} and counted from 1 it is "
                f"{quote(table.names[from_one[0]])}. Choose with --class-offset 0 or --class-offset=-1"
            )
            raise self._fault(0, expected)
        self._warn_of_guess("class indexes counted from 1", numbers[0], table.names[from_one[0]])
        return lowered

    def _is_from_ultralytics(self) -> bool:
        """Its releases that write a file name, with that name's stem as the image id, count classes from 1."""
        images, names = self.records.image, self.records.file_name
        if names is None:
            return False
        image, stem = images.values[images.codes[0]], stem_of(names.values[names.codes[0]])
        return image in (stem, as_number(stem))

    def _warn_of_guess(self, reading: str, number: int, name: str) -> None:
        self.warnings.append(
            f"{self.records.origin.source} and the ground truth number their classes differently. Its numbers were "
            f"read as {reading}, the only reading that fits: {number} is {quote(name)}."
        )

    def _settle_unknown(self, meaning: _Meaning) -> list[int]:
        """Drop the classes that the ground truth lacks, or refuse them, or add them."""
        references, found = meaning
        if AMBIGUOUS in found:
            code = found.index(AMBIGUOUS)
            alike = [name for name in self.classes.names if folded(name) == folded(references[code])]
            raise self._fault(code, f"exactly one of the classes that it resembles: {listing(alike)}", references[code])
        unknown = [code for code, position in enumerate(found) if position < 0]
        names = list(dict.fromkeys(references[code] for code in unknown))
        detections = plural(int(np.isin(self.records.label.codes, unknown).sum()), "detection")
        if self.options.drop_unknown_classes and max(found) >= 0:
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
            fixes = ["if only the names differ, use --join-classes id"] if self.records.classes else []
        expected = "; ".join([known, *fixes, "--drop-unknown-classes scores the known ones alone"])
        return self._fault(code, expected, meaning.references[code])

    def _renumberings(self, numbers: list[int]) -> list[str]:
        """The options under which every number would be a class."""
        fixes = [
            f"all would fit with --class-offset={offset + (self.options.class_offset or 0)}"
            for offset in (1, -1)
            if _fits(classes_by_id([number + offset for number in numbers], self.classes))
        ]
        joins = {"index": "indexes from 0"}
        if len(self.classes) == len(COCO_IDS):
            joins["coco91"] = "COCO's ids"
        fitting = [join for join in joins if _fits(self._as_chosen(numbers, join).found)]
        return fixes + [f"all would fit as {joins[join]}, with --join-classes {join}" for join in fitting]

    def _fault(self, code: int, expected: str, reference: Key | None = None) -> InputError:
        found = quote(self._written[code])
        if reference is not None and str(reference) != str(self._written[code]):
            found += f" ({quote(reference)})"
        return self.records.origin.fault(self.records.label.first_row(code), self.records.class_field, found, expected)


def _fits(found: list[int]) -> bool:
    return min(found, default=0) >= 0


def _has_names(classes: Classes) -> bool:
    return any(isinstance(key, str) or name != str(key) for key, name in zip(classes.ids, classes.names, strict=True))


def _is_misspelling(name: str, known: list[str]) -> bool:
    """Codes such as 'class 11' and '/m/01g317' resemble each other without being the same."""
    return not any(map(str.isdecimal, name)) and bool(get_close_matches(name, list(map(folded, known)), 1, 0.7))


def _span(ids: list[Key]) -> str:
    return listing(ids) if len(ids) <= 6 else f"{len(ids):,} ids from {quote(ids[0])} to {quote(ids[-1])}"
