"""Labels, predictions and scores in their many spellings, as validated arrays."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from detval.classification.answers import YES_AND_NO, is_yes, plain, respellings
from detval.classification.label_sets import LabelSets
from detval.classification.score_columns import adds_up_to_one
from detval.data.join.lookup import folded
from detval.data.validation import first
from detval.errors import InputError, listing, plural, quote
from detval.io.keys import Key, Keys, as_key, as_number, key_order
from detval.io.origin import Origin
from detval.io.tensors import to_numpy
from detval.runtime.arrays import Array, Bools
from detval.runtime.interface import option_name
from detval.runtime.ragged import Ragged, offsets_of


@dataclass(eq=False)
class Samples:
    """`truth` and `predicted` hold each sample's position in `classes`, or for multi-label data its set of them."""

    classes: list[Key]
    truth: Array | LabelSets
    predicted: Array | LabelSets | None
    scores: Array | None  # N x K, or N x 1 for the positive class alone
    positive: int | None = None  # Its position, in a binary task that has one.
    warnings: list[str] = field(default_factory=list)

    @property
    def is_multi_label(self) -> bool:
        return isinstance(self.truth, LabelSets)

    @cached_property
    def scored(self) -> list[int]:
        """The class of each column of scores."""
        if self.scores is None:
            return []
        return list(range(len(self.classes))) if self.scores.shape[1] == len(self.classes) else [self.positive or 0]

    def is_of(self, labels: Sequence[int]) -> Bools:
        """Class x sample."""
        if not isinstance(self.truth, LabelSets):
            return np.array(labels, np.int32)[:, None] == self.truth
        flags = np.zeros((len(labels), len(self.truth)), np.bool_)
        for row, label in zip(flags, labels, strict=True):
            row[self.truth.samples_of(label)] = True
        return flags


def make_samples(
    labels: Any, predictions: Any, scores: Any, classes: Any, positive: Any, has_threshold: bool = False
) -> Samples:
    if predictions is None and scores is None:
        raise InputError("found neither predictions nor scores, expected one or both")
    given = None if classes is None else _class_list(classes)
    named = given or _classes_of_frames(labels, predictions, scores)
    if named:
        labels, predictions, scores = (_aligned(side, named, bool(given)) for side in (labels, predictions, scores))
    truth = _column(labels, "labels")
    predicted = None if predictions is None else _column(predictions, "predictions")
    table = None if scores is None else _scores(scores)
    for name, other in (("predictions", predicted), ("scores", table)):
        if other is not None and len(other) != len(truth):
            raise InputError(f"{name}: found a length of {len(other):,}, expected {len(truth):,}, that of the labels")
    if isinstance(truth, Keys) and not isinstance(predicted, list | np.ndarray):
        if positive is None and len(names := _column_names(scores)) == 1 and names != [0] and names[0] in truth.values:
            positive = names[0]
        return _single_label(truth, predicted, table, named, positive)
    samples = _multi_label(truth, predicted, table, named)
    return _from_one_hot(samples, positive) if isinstance(truth, np.ndarray) and not has_threshold else samples


def _column_names(frame: Any) -> list[Any]:
    """Those of a data frame, if they could be classes."""
    names = [int(name) if isinstance(name, bool | np.bool_) else as_key(name) for name in getattr(frame, "columns", ())]
    return [] if None in names else names


def _is_numbering(names: list[Key]) -> bool:
    """As a data frame has when nobody named its columns."""
    return names == list(range(len(names)))


def _classes_of_frames(*frames: Any) -> list[Key] | None:
    found = (names for names in map(_column_names, frames) if len(names) > 1 and not _is_numbering(names))
    return next(map(_class_list, found), None)


def _aligned(frame: Any, classes: list[Key], are_given: bool) -> Any:
    """A data frame's columns in the order of the classes. Columns with quite other names are taken as they stand."""
    names = _column_names(frame)
    if len(names) < 2 or names == classes or (are_given and _is_numbering(names)):
        return frame
    position, wanted = {str(name): i for i, name in enumerate(names)}, list(map(str, classes))
    if len(names) == len(wanted) and position.keys() == set(wanted):
        return to_numpy(frame)[:, [position[name] for name in wanted]]
    if are_given or _is_numbering(names) or position.keys().isdisjoint(wanted):
        return frame
    raise InputError(f"found the columns {listing(names)}, expected {listing(classes)}, as in the other data frame")


def _key(value: Any, where: Origin, row: int) -> Key:
    key = int(value) if isinstance(value, bool | np.bool_) else as_key(value)
    if key is None:
        raise where.fault(row, "class", quote(value), "a whole number or a name")
    return key


def _column(values: Any, name: str) -> Keys | Bools | list[list[Key]]:
    """One label a sample, N x K flags, or a list of labels for each sample."""
    where = Origin(name, "index")
    if isinstance(values, list | tuple) and values and isinstance(values[0], Set | list | tuple):
        is_table = all(not isinstance(row, Set) and len(row) == len(values[0]) > 0 for row in values)
        if not is_table or not np.isin(np.array(values, object), (0, 1)).all():
            return [[_key(value, where, row) for value in own] for row, own in enumerate(values)]
    array = np.array(values, object) if isinstance(values, list | tuple) else to_numpy(values)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name}: found {quote(values)}, expected one class or set of classes for each sample")
    if array.ndim == 2 and array.shape[1] > 1:
        if (row := first(((array != 0) & (array != 1)).any(axis=1))) is not None:
            raise where.fault(row, "flags", quote(array[row]), "0 or 1 for each class")
        return array.astype(np.bool_)
    array = array.ravel()
    if array.dtype.kind in "bi" or (
        array.dtype.kind in "uf" and (np.abs(array) < 2**53).all() and not (array % 1).any()
    ):
        return Keys.of_integers(array.astype(np.int64))
    if isinstance(array[0], Set | list | tuple):
        return _column(array.tolist(), name)
    try:
        keys = Keys.of(array.tolist())
    except TypeError:
        keys = Keys(array.tolist(), np.arange(len(array), dtype=np.int32))
    values = [as_key(value) if not isinstance(value, bool) else int(value) for value in keys.values]
    if None in values:
        _key(keys.values[values.index(None)], where, keys.first_row(values.index(None)))
    return Keys(values, keys.codes)


def _scores(values: Any) -> Array:
    try:
        table = to_numpy(values)
        table = table if table.dtype.kind == "f" else table.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"scores: expected a number, or a row of numbers, for each sample: {error}") from error
    if table.ndim not in (1, 2) or (table.ndim == 2 and not table.shape[1]):
        raise InputError(f"scores: found the shape {table.shape}, expected N or N x K")
    table = table[:, None] if table.ndim == 1 else table
    if table.size and np.isnan(table.min()):  # Infinities rank like any other score: log(0) is a real one.
        row = int(np.isnan(table).any(axis=1).argmax())
        raise Origin("scores", "index").fault(row, "score", "NaN", "a number")
    return table


def _class_list(classes: Any) -> list[Key]:
    keys = [_key(value, Origin("classes", "index"), row) for row, value in enumerate(classes)]
    if len(set(keys)) < len(keys):
        raise InputError(f"classes: found {listing(keys)}, expected each class once")
    return keys


def _settle_classes(used: list[list[Key]], named: list[Key] | None, columns: int) -> tuple[list[Key], dict[Key, int]]:
    """The classes in order, and the position of each value used. `used` starts with the true labels."""
    values = list(dict.fromkeys(value for own in used for value in own))
    has_numbers = any(isinstance(value, int) for value in (*values, *(named or ())))
    spelling = {
        v: number if has_numbers and (number := as_number(v)) is not None else v for v in (*values, *(named or ()))
    }
    respelled = respellings([spelling[value] for value in used[0]] if used else (), spelling.values())
    spelling = {value: respelled.get(key, key) for value, key in spelling.items()}
    distinct = list(dict.fromkeys(spelling[value] for value in values))
    are_indexes = all(isinstance(key, int) and 0 <= key < len(named or range(columns)) for key in distinct)
    if named is not None:
        position = {spelling[key]: i for i, key in enumerate(named)}
        if are_indexes and not any(key in position for key in distinct):
            position = {i: i for i in range(len(named))}
        if unknown := [key for key in distinct if key not in position]:
            raise InputError(f"found the class {quote(unknown[0])}, expected one of the classes {listing(named)}")
        classes = named
    else:
        classes = list(range(columns)) if columns and are_indexes else [distinct[i] for i in key_order(distinct)]
        position = {key: i for i, key in enumerate(classes)}
    if columns and columns != len(classes):
        raise InputError(
            f"scores: found {plural(columns, 'column')} for {plural(len(classes), 'class')} ({listing(classes)}); "
            "give the class of each column in `classes`"
        )
    return classes, {value: position[spelling[value]] for value in values}


def _single_label(
    truth: Keys, predicted: Keys | None, scores: Array | None, named: list[Key] | None, positive: Any
) -> Samples:
    used = [truth.values, predicted.values if predicted else []]
    is_one_column = scores is not None and scores.shape[1] == 1
    respelled = respellings(used[0], used[1])
    seen = {respelled.get(value, value) for own in used for value in own}
    if named is None and not respelled:
        _require_same_kind(*used)
    if is_one_column and named is None and len(seen) == 1:
        (only,) = seen  # The other class of a binary task is absent.
        pair = next((pair for pair in YES_AND_NO if only in pair), (only, f"not {only}"))
        used.append([*pair] if positive is None or positive == only else [_key(positive, Origin("positive"), 0)])
    classes, position = _settle_classes(used, named, 0 if scores is None or is_one_column else scores.shape[1])
    if is_one_column and len(classes) != 2:
        found = f"one score a sample for {plural(len(classes), 'class')} ({listing(classes)})"
        raise InputError(f"scores: found {found}, expected two classes, or a column for each")
    samples = Samples(classes, truth.translated([position[value] for value in truth.values]), None, scores)
    samples.positive = _positive(classes, positive, is_needed=is_one_column)
    if predicted is not None:
        samples.predicted = predicted.translated([position[value] for value in predicted.values])
    if len({folded(key) for key in classes}) < len(classes):
        samples.warnings.append(f"Some classes differ only in their spelling, and count apart: {listing(classes, 12)}.")
    are_indexes = all(as_number(value) == position[value] for value in truth.values)
    if are_indexes and set(truth.values).isdisjoint(named or ()) and _fits_better_from_one(samples):
        samples.warnings.append(
            "The labels were taken as columns counted from 0, but none is 0, and the scores fit far better "
            "counted from 1. If so, give the class of each column in `classes`."
        )
    return samples


def _require_same_kind(labels: list[Key], predictions: list[Key]) -> None:
    """Names on one side and numbers on the other could never agree."""
    kinds = [{as_number(value) is None for value in side} for side in (labels, predictions)]
    if kinds in ([{True}, {False}], [{False}, {True}]):
        raise InputError(
            f"found the labels {listing(labels)} and the predictions {listing(predictions)}, expected names on both "
            "sides or numbers on both"
        )


def _fits_better_from_one(samples: Samples) -> bool:
    truth = np.asarray(samples.truth)
    if samples.scores is None or samples.scores.shape[1] == 1 or not truth.all():
        return False
    offsets = truth - samples.scores.argmax(axis=1)
    return bool(np.count_nonzero(offsets == 1) > 2 * np.count_nonzero(offsets == 0) + 2)


def _positive(classes: list[Key], positive: Any, is_needed: bool) -> int | None:
    if positive is not None:
        spelled, key = [str(key) for key in classes], _key(positive, Origin("positive"), 0)
        if str(key) not in spelled and is_yes(key) is not None:
            key = next((own for own in classes if is_yes(own) == is_yes(key)), key)
        if len(classes) != 2 or (name := str(key)) not in spelled:
            raise InputError(f"positive: found {quote(positive)}, expected one of two classes: {listing(classes)}")
        return spelled.index(name)
    words = [plain(key) for key in classes]
    for no, yes in YES_AND_NO:
        if {no, yes} == set(words):
            return words.index(yes)
    if is_needed:
        raise InputError(f"scores: say which of {listing(classes)} they are for, with {option_name('positive')}")
    return None


def _multi_label(truth: Any, predicted: Any, scores: Array | None, named: list[Key] | None) -> Samples:
    sides: list[Any] = [
        [[side.values[code]] for code in side.codes] if isinstance(side, Keys) else side for side in (truth, predicted)
    ]
    widths = {side.shape[1] for side in (*sides, scores) if isinstance(side, np.ndarray)}
    if len(widths) > 1:
        raise InputError(
            f"found tables of {listing(sorted(widths))} columns, expected one column for each class in all"
        )
    used = [[value for own in side for value in own] for side in sides if isinstance(side, list)]
    classes, position = _settle_classes(used, named, widths.pop() if widths else 0)
    if not classes:
        raise InputError("labels: found only empty sets, expected at least one class")
    for number, side in enumerate(sides):
        if isinstance(side, list):
            labels = np.array([position[value] for own in side for value in own], np.int64)
            sides[number] = LabelSets.of_lists(Ragged(labels, offsets_of(list(map(len, side)))), len(classes))
        elif side is not None:
            sides[number] = LabelSets.of_flags(side)
    return Samples(classes, sides[0], sides[1], scores)


def _from_one_hot(samples: Samples, positive: Any) -> Samples:
    """Flags that only encode one class a sample, as multi-class data. Independent probabilities stay multi-label."""
    scores, sides = samples.scores, [side for side in (samples.truth, samples.predicted) if isinstance(side, LabelSets)]
    if scores is None or any((side.sizes != 1).any() for side in sides):
        return samples
    are_logits = scores.min() < 0 or scores.max() > 1
    if not are_logits and not adds_up_to_one(scores):
        return samples
    predicted = None if samples.predicted is None else sides[1].labels
    single = Samples(samples.classes, sides[0].labels, predicted, scores)
    single.positive = _positive(samples.classes, positive, is_needed=False)
    if are_logits and predicted is None:
        single.warnings.append(
            "Each sample has one label, so the highest score is its prediction. "
            f"For a multi-label model, give {option_name('score_threshold')}."
        )
    return single
