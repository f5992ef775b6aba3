"""The ways in which the classes that detections name or number may be meant."""

from dataclasses import replace
from typing import NamedTuple

from detval.data.catalog import Classes
from detval.data.dataset import GroundTruth
from detval.data.join.class_finder import ClassFinder, fits, has_names
from detval.data.join.lookup import MISSING, classes_by_id, classes_by_name, look_up_classes, stem_of
from detval.data.records import Records
from detval.data.validation import valid_keys
from detval.errors import InputError, listing, plural, quote
from detval.io.keys import Key, as_number
from detval.io.readings import Basis, Reading
from detval.runtime.interface import advice, option_name

_NUMBERING_OPTIONS = ("join_classes", "class_offset", "detection_names")


class Meaning(NamedTuple):
    """For each distinct value of the detections' class column."""

    references: list[Key]  # The name or number that it stands for.
    found: list[int]  # Its position among the ground truth's classes, or MISSING or AMBIGUOUS.
    in_list: list[int] | None = None  # Its position among the names that the user gave, if it goes through those.


def names_option(truth: GroundTruth) -> str:
    """The option to advise for the detections' class numbers. `names` would rename the ground truth's too."""
    return "detection_names" if "names" in truth.choices.taken else "names"


def span_of(ids: list[Key]) -> str:
    return listing(ids) if len(ids) <= 6 else f"{len(ids):,} ids from {quote(ids[0])} to {quote(ids[-1])}"


class ClassReadings:
    """`guessed` says that the files did not settle the numbering, so the matches must bear it out."""

    def __init__(self, records: Records, truth: GroundTruth, names: Classes | None, option: str) -> None:
        """`names` are those that the user gave to class numbers, under `option`."""
        self._records, self._truth, self._choices = records, truth, records.choices
        self._names, self._names_option = names, option
        self._offset = self._choices.options.get("class_offset")
        self.finder = ClassFinder(truth)
        self.written = valid_keys(records.label, records.origin, records.class_field)
        self.drops_unknown = bool(self._choices.options.get("drop_unknown_classes"))
        self.guessed = False
        self.warnings: list[str] = []

    def all(self) -> list[Reading[Meaning]]:
        """Options come first, then names wherever both sides have them, and bare numbers last."""
        records, options, finder = self._records, self._choices.options, self.finder
        if self.written and (records.is_classless or self._truth.is_classless) and (only := self._as_one_class()):
            return [only]
        numbers = [number for number in map(as_number, self.written) if number is not None]
        are_numbers = 0 < len(numbers) == len(self.written)
        is_insisted = are_numbers and any(options.get(name) is not None for name in _NUMBERING_OPTIONS)
        if records.classes is not None and has_names(records.classes) and finder.has_names and not is_insisted:
            self.guessed = records.assumes_classes
            return [self._by_name(self._in_own_list(records.classes))]
        is_all_mapped = are_numbers and not is_insisted and all(isinstance(own, str) for own in finder.renamed(numbers))
        if not are_numbers or is_all_mapped or options.get("join_classes") == "name":
            return [self._by_name(self.written)]
        could_be_names = records.class_naming in ("name", "number") and finder.has_names and not is_insisted
        as_names = finder.only_by_name(self.written) if could_be_names else [MISSING]
        if records.class_naming == "name" and max(as_names) >= 0:
            return [self._by_name(self.written)]
        readings = self._as_numbers([number + (self._choices.option("class_offset") or 0) for number in numbers])
        return self._those_that_fit([*readings, self._by_name(self.written)] if fits(as_names) else readings)

    def _as_one_class(self) -> Reading[Meaning] | None:
        """One side has no classes, which settles the join if the other has just one or all are pooled."""
        truth, records = self._truth, self._records
        labels = sorted(set(truth.label.tolist())) if len(truth.classes) > 1 else list(range(len(truth.classes)))
        is_pooled = self._choices.options.get("class_agnostic")
        if labels and (is_pooled or len(labels) == len(set(self.written)) == 1):
            return Reading("as one", Meaning(self.written, labels[:1] * len(self.written)))
        if not len(truth.classes):
            return None
        if records.is_classless:
            source, option, other = (
                records.origin.source,
                "detection_columns",
                f"the ground truth has {len(truth.classes):,}",
            )
        else:
            source, option, other = (
                truth.origin.source,
                "columns",
                f"the detections have {plural(len(self.written), 'class')}",
            )
        remedy = advice(f"name it with {{{option}=class=HEADING}}", "pool all classes with {class_agnostic=True}")
        raise InputError(f"{source}: found no column for the class, but {other}{remedy}")

    def _by_name(self, names: list[Key]) -> Reading[Meaning]:
        if self._names is not None and fits(classes_by_name(names, self._names)):  # They say the same.
            self._choices.applied.add(self._names_option)
        options = {"join_classes": "name"} if self._choices.options.get("join_classes") in (None, "name") else {}
        return Reading("by name", Meaning(names, self.finder.by_name(names)), options)

    def _in_own_list(self, classes: Classes) -> list[Key]:
        rows = look_up_classes(self.written, classes, first="id")
        if not fits(rows) and not self.drops_unknown:
            raise self.fault(rows.index(min(rows)), f"a class of its own list of classes: {span_of(classes.ids)}")
        return self._names_at(rows, self.written, classes)

    def _names_at(self, rows: list[int], numbers: list[Key], classes: Classes) -> list[Key]:
        """A name that a list repeats is told apart by its number, if the ground truth's is too."""
        known = set(self.finder.numbered.names)
        names: list[Key] = []
        for row, number in zip(rows, numbers, strict=True):
            name = classes.names[row] if row >= 0 else f"#{number}"
            names.append(numbered if (numbered := f"{name} (id {number})") in known else name)
        return names

    def _as_numbers(self, numbers: list[int]) -> list[Reading[Meaning]]:
        """The first is as they are written."""
        finder, naming = self.finder, self._truth.class_naming
        if join := self._choices.option("join_classes"):
            return [Reading(f"by {join}", self.as_chosen(numbers, join))]
        if self._names is not None:
            self._choices.option(self._names_option)
            return [self._through_names(start, self._names) for start in self._starts(numbers, self._names)]
        if naming == "index":
            starts = self._starts(numbers, finder.numbered)
            return [
                Reading(own.name, Meaning(own.value, finder.by_id(own.value)), own.options, own.basis) for own in starts
            ]
        by_id = self.as_chosen(numbers, "id")
        if naming == "name" and max(by_id.found) < 0 and len(self._truth.classes):
            remedy = advice(
                f"name the numbers with {{{names_option(self._truth)}}}",
                "for a detector trained on COCO use {join_classes=coco80} or {join_classes=coco91}",
            )
            raise self.fault(0, f"a class name such as {listing(self._truth.classes.names, 3)}{remedy}")
        if naming == "name" or self._records.class_naming == "id" or self._offset is not None:
            # Ultralytics writes places in its own list, which need not be the ground truth's ids.
            self.guessed = self._offset is None and (naming == "name" or self._is_from_ultralytics())
            return [Reading("by id", by_id)]
        self.guessed = True
        if self._truth.has_root_class:
            after_root = self.as_chosen([number + 1 for number in numbers], "id")
            return [
                Reading("by index after the root category", after_root, {"class_offset": 1}, Basis.DEFAULT),
                Reading("by id", by_id, {"class_offset": 0}),
            ]
        by_index = self.as_chosen(numbers, "index")
        return [
            Reading("by id", by_id, {"join_classes": "id"}),
            Reading("by index", by_index, {"join_classes": "index"}),
        ]

    def as_chosen(self, numbers: list[int], join: str) -> Meaning:
        """Under a value of `join_classes`."""
        if join in ("id", "index"):
            return Meaning(list(numbers), (self.finder.by_id if join == "id" else self.finder.by_index)(numbers))
        return Meaning(*self.finder.as_cocos(numbers, are_ids=join == "coco91"))

    def _starts(self, numbers: list[int], classes: Classes) -> list[Reading[list[Key]]]:
        """COCO results number a list's classes from 0 or from 1, depending on the program that wrote them."""
        from_zero: Reading[list[Key]] = Reading("by index", list(numbers))
        if self._offset is not None:
            return [from_zero]
        from_zero = replace(from_zero, options={"class_offset": 0})
        if self._records.class_naming != "id" or (classes is self._names and classes.ids[0] != 0):
            return [from_zero]
        self.guessed = True
        lowered: list[Key] = [number - 1 for number in numbers]
        from_one = Reading("by index from 1", lowered, {"class_offset": -1})
        if not self._is_from_ultralytics() or min(numbers) < 1:
            return [from_zero, from_one]
        from_one = replace(from_one, basis=Basis.DEFAULT)
        return [from_one, from_zero] if has_names(classes) else [from_one]

    def _through_names(self, start: Reading[list[Key]], names: Classes) -> Reading[Meaning]:
        rows = classes_by_id(start.value, names)
        named = self._names_at(rows, start.value, names)
        meaning = Meaning(named, self.finder.by_name(named), rows)
        return Reading(f"{start.name} into the given names", meaning, start.options, start.basis)

    def _those_that_fit(self, readings: list[Reading[Meaning]]) -> list[Reading[Meaning]]:
        """Those under which every number is a class, each with a number that tells them apart."""
        first = readings[0]
        fitting = [reading for reading in readings if fits(reading.value.in_list or reading.value.found)]
        if not fitting and not self.drops_unknown and (rows := first.value.in_list) and self._names:
            expected = f"a class of {option_name(self._names_option)}: {span_of(self._names.ids)}"
            raise self.fault(rows.index(min(rows)), expected)
        if not fitting:  # Dropping or adding the unknown classes does not settle the numbering.
            fitting = [first] if self._truth.lists_classes and not self.drops_unknown else readings
        differing = (code for code in range(len(self.written)) if len({own.value.found[code] for own in readings}) > 1)
        if (code := next(differing, None)) is None:
            return fitting
        explained = [replace(reading, detail=self._example(reading.value, code)) for reading in fitting]
        is_expected = fitting[0] is first and "join_classes" not in first.options
        if len(fitting) == 1 and not is_expected and fits(fitting[0].value.found) and self.guessed:
            self.warnings.append(
                f"{self._records.origin.source} and the ground truth number their classes differently. Its numbers "
                f"were read {explained[0].name}, the only reading that fits: {explained[0].detail}."
            )
        return explained

    def _example(self, meaning: Meaning, code: int) -> str:
        position = meaning.found[code]
        return f"{self.written[code]} is {quote(self._truth.classes.names[position]) if position >= 0 else 'unknown'}"

    def _is_from_ultralytics(self) -> bool:
        """Its releases that write a file name, with that name's stem as the image id, count classes from 1."""
        images, names = self._records.image, self._records.file_name
        if names is None:
            return False
        image, stem = images.values[images.codes[0]], stem_of(names.values[names.codes[0]])
        return image in (stem, as_number(stem))

    def fault(self, code: int, expected: str, reference: Key | None = None) -> InputError:
        records, found = self._records, quote(self.written[code])
        if reference is not None and str(reference) != str(self.written[code]):
            found += f" ({quote(reference)})"
        return records.origin.fault(records.label.first_row(code), records.class_field, found, expected)
