"""A classifier's output as a table: true labels, with predicted labels or scores."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from detval.classification.answers import respellings
from detval.classification.label_columns import (
    LabelColumn,
    check_single_labels,
    holds_scores,
    settle_separator,
)
from detval.classification.score_columns import (
    SCORE_NAMES,
    ClassColumns,
    Columns,
    check_sums,
    families_of,
    numbers_of,
    refuse_cell,
    refuse_stray_scores,
    settle_family,
)
from detval.data.join.lookup import folded
from detval.errors import InputError, listing, quote
from detval.io.files import open_file
from detval.io.keys import Key
from detval.io.readings import Choices
from detval.io.tables import Spreadsheet, plain_name, read_table
from detval.runtime.arrays import Array, Floats
from detval.runtime.interface import advice, option_name
from detval.runtime.output import PathLike

_TRUTH = "truelabel trueclass ytrue groundtruth truth true actual gt target label labels class ytest yval y".split()
_PREDICTION = (
    "predictedlabel predictedclass predlabel predclass ypred prediction predictions predicted pred yhat".split()
)
_ROLES = {"labels": _TRUTH, "predictions": _PREDICTION, "scores": SCORE_NAMES}


@dataclass
class ClassifierOutput:
    choices: Choices
    labels: Array
    predictions: Array | None = None
    scores: Floats | None = None
    options: dict[str, Any] = field(default_factory=dict)  # What the columns' names say: classes, or positive.
    warnings: list[str] = field(default_factory=list)


def read_labels(path: PathLike, options: Mapping[str, Any]) -> ClassifierOutput:
    """Under the options of `classify_file`."""
    label = options.get("label_column")
    truth_names = _TRUTH if label is None else [plain_name(label)]

    def is_header(names: list[str]) -> bool:
        flags = sum(name.startswith(("true", "ytrue", "label", "gt", "target")) for name in names)
        return sum(map(bool, names)) > 1 and ((label is None and flags > 1) or not set(truth_names).isdisjoint(names))

    expected = f"a column of true labels such as {quote(label or 'label')}, and another"
    table = read_table(open_file(path), is_header, expected + advice("name it with {label_column}"))
    if not len(table):
        raise InputError(f"{table.origin.source}: found a header and no row, expected one row for each sample")
    choices = Choices(table.origin.source, options, not_read=list(table.not_read))
    if (truth := _named(table, label, _TRUTH, "label_column")) is None:
        return _from_flag_columns(table, choices)
    return _from_label_columns(table, choices, LabelColumn.of(table, truth))


def _from_label_columns(table: Spreadsheet, choices: Choices, truth: LabelColumn) -> ClassifierOutput:
    """A column of true classes, with one of predicted classes, scores, or both."""
    sides, single = [truth], None
    if (predicted := _named(table, choices.option("prediction_column"), _PREDICTION, "prediction_column")) is not None:
        column = LabelColumn.of(table, predicted)
        if choices.option("label_separator") is None and holds_scores(column, truth):
            single = predicted
        else:
            sides.append(column)
    separator = settle_separator(choices, sides)
    warnings = [] if separator else check_single_labels(sides)
    found = ClassifierOutput(choices, truth.cells(separator), warnings=warnings)
    if len(sides) > 1 and choices.option("score_threshold") is None:
        found.predictions = sides[1].cells(separator)

    labels = (label for side in sides for own in side.labels_of_texts(separator) for label in own)
    classes = ClassColumns(table, choices, labels)
    if (given := choices.option("score_columns")) is not None:
        columns = classes.given([_named(table, name, (), "score_columns") or 0 for name in given])
    else:
        taken = (truth.position, predicted)
        columns = classes.among([i for i, heading in enumerate(table.headings) if heading and i not in taken])
    if not columns and single is None:
        single = _named(table, None, SCORE_NAMES, "score_columns")
    if not columns and single is not None:
        columns = {"": single}
    if columns:
        _add_scores(found, table, columns, classes, separator is not None)
    elif len(sides) == 1:
        remedy = advice("name one with {prediction_column}", "{score_columns}")
        raise _unexpected(table, f"a column 'prediction', or a column 'score' or one named after each class{remedy}")
    if found.scores is not None and choices.option("classes") is None:
        _require_scored(found.options.get("classes"), sides, separator)
    roles = {
        "labels": [truth.position],
        "predictions": [] if found.predictions is None else [sides[1].position],
        "scores": [] if found.scores is None else list(columns.values()),
    }
    _record(choices, table, roles)
    return found


def _record(choices: Choices, table: Spreadsheet, roles: Mapping[str, Sequence[int]]) -> None:
    """Say which columns have which role, and which have none."""
    others = {question: answer for question, answer in choices.taken.items() if question not in roles}
    choices.taken = {role: f"from {_headings(table, own)}" for role, own in roles.items() if own} | others
    used = {column for own in roles.values() for column in own}
    if unused := [column for column, heading in enumerate(table.headings) if heading and column not in used]:
        choices.not_read.append(f"the column{'s' * (len(unused) > 1)} {_headings(table, unused)}")


def _headings(table: Spreadsheet, columns: Iterable[int]) -> str:
    return listing(table.headings[column] for column in columns)


def _unexpected(table: Spreadsheet, expected: str) -> InputError:
    return InputError(f"{table.origin.source}: found the columns {listing(table.headings, 12)}, expected {expected}")


def _named(table: Spreadsheet, given: str | None, usual: Sequence[str], option: str) -> int | None:
    if given is not None and table.headings.count(given) == 1:  # Plain names do not tell -1 from 1.
        return table.headings.index(given)
    role = option.partition("_")[0] + "s"
    column = table.find(role, usual if given is None else [plain_name(given)], f"say which with {{{option}}}")
    if column is None and given is not None:
        raise InputError(f"{table.origin.source}: found no column {quote(given)} among {listing(table.headings, 12)}")
    return column


def _add_scores(
    found: ClassifierOutput, table: Spreadsheet, columns: Columns, classes: ClassColumns, is_multi_label: bool
) -> None:
    positions = list(columns.values())
    found.scores = scores = numbers_of(table, positions)
    if len(columns) > 1:
        found.options["classes"] = list(map(classes.name_of, columns))
    elif (positive := classes.class_of(next(iter(columns)))) is not None:
        found.options["positive"] = positive
    elif found.predictions is not None and (classes.class_count > 2 or _is_confidence(scores[:, 0], found.predictions)):
        found.scores = None
        found.warnings.append("The one column of scores seems to be for each predicted class, so it gives no curves.")
    if len(columns) > 1 and not is_multi_label:
        found.warnings += check_sums(table, positions, scores)
    elif found.predictions is None and found.choices.option("score_threshold") is None:
        refuse_stray_scores(table, positions, scores)


def _is_confidence(scores: Floats, predictions: Array) -> bool:
    """A score of the positive class would be low wherever the other class is predicted."""
    sides = [scores[predictions == label] for label in set(predictions.tolist())]
    return len(sides) == 2 and scores.min() >= 0.5 and max(map(np.min, sides)) < min(map(np.max, sides))


def _require_scored(classes: list[Key] | None, sides: Sequence[LabelColumn], separator: str | None) -> None:
    """Name the first cell whose class has no score. Without `classes` there is one column, for two classes."""
    cells = [
        (side, code, label)
        for side in sides
        for code, own in enumerate(side.labels_of_texts(separator))
        for label in own
    ]
    labels = [label for _, _, label in cells]
    if classes is None:
        respelled = respellings(labels[:1], labels)
        counts: Counter[Key] = Counter()
        for side, code, label in cells:
            counts[respelled.get(label, label)] += side.counts[code]
        classes = [label for label, _ in counts.most_common(2)]
        expected = f"one of {listing(classes)}, since one score a sample for {len(counts):,} classes is too few"
    else:
        respelled = respellings(classes, labels)
        expected = f"one of the classes that have a column of scores: {listing(classes)}"
        if {respelled.get(label, label) for label in labels}.isdisjoint(classes):
            classes = list(range(len(classes)))
    known = set(classes)
    for side, code, label in cells:
        if respelled.get(label, label) not in known:
            raise side.fault(code, expected)


def _from_flag_columns(table: Spreadsheet, choices: Choices) -> ClassifierOutput:
    """Multi-label data as true_cat, pred_cat and score_cat for each class."""
    for option in ("prediction_column", "score_columns", "label_separator"):
        if choices.option(option) is not None:
            reason = f"{table.origin.source} has a column of flags for each class, and no column of labels"
            raise InputError(f"{option_name(option)}: {reason}{advice('name one with {label_column}')}")
    families = families_of(table, range(len(table.headings)), [name for own in _ROLES.values() for name in own])
    sides: dict[str, Columns] = {}
    for role, affixes in _ROLES.items():
        if own := [family for affix, family in families.items() if affix in affixes]:
            widest = [family for family in own if len(family) == max(map(len, own))]
            sides[role] = settle_family(choices, table, role, widest, "rename or remove the others")
    by_class = {role: {folded(name): position for name, position in own.items()} for role, own in sides.items()}
    if "labels" not in sides or any(own.keys() != by_class["labels"].keys() for own in by_class.values()):
        remedy = advice("name one with {label_column}")
        raise _unexpected(table, f"a column 'label', or true_X with pred_X or score_X for each class X{remedy}")
    roles = {role: [own[name] for name in by_class["labels"]] for role, own in by_class.items()}
    if choices.option("score_threshold") is not None:
        roles.pop("predictions", None)
    numbers = {role: numbers_of(table, columns) for role, columns in roles.items()}
    for role in ("labels", "predictions"):
        if role in roles:
            refuse_cell(table, roles[role], (numbers[role] != 0) & (numbers[role] != 1), "0 or 1")
    if "scores" in roles and "predictions" not in roles and choices.option("score_threshold") is None:
        refuse_stray_scores(table, roles["scores"], numbers["scores"])
    _record(choices, table, roles)
    options = {"classes": list(sides["labels"])}
    return ClassifierOutput(choices, numbers["labels"], numbers.get("predictions"), numbers.get("scores"), options)
