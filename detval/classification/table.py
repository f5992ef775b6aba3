"""A classifier's output as a table: true labels, with predicted labels or scores."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from detval.data.join.lookup import folded
from detval.data.validation import first
from detval.errors import InputError, listing, quote
from detval.io.files import open_file
from detval.io.keys import Key, Keys, as_number
from detval.io.readings import Choices
from detval.io.tables import Spreadsheet, plain_name, read_table
from detval.io.values import as_float
from detval.runtime.arrays import Array, Floats
from detval.runtime.interface import advice
from detval.runtime.output import PathLike

_TRUTH = "truelabel trueclass ytrue groundtruth truth true actual gt target label labels class ytest yval y".split()
_PREDICTION = (
    "predictedlabel predictedclass predlabel predclass ypred prediction predictions predicted pred yhat".split()
)
_SCORE = [
    before + word + after
    for word in "score scores probability probabilities prob probs proba logit logits p confidence conf".split()
    for before in ("", "y", "ypred", "pred", "predict", "predicted", "prediction")
    for after in ("", "pos", "positive")
]
# Words in the names of columns that hold other numbers than a class's scores.
_NOT_CLASSES = {
    *"id index row image imageid file filename path name sample sampleid split fold weight epoch step".split(),
    *"loss entropy margin uncertainty latency time timestamp duration ms seconds value threshold raw max std".split(),
    *_SCORE,
}
_YES = ("yes", "true", "pos", "positive")
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[^\W\d_])(?=\d)")

_Columns = dict[str, int]  # Positions, by the class that each column's name holds.


@dataclass
class ClassifierOutput:
    labels: Any
    predictions: Any = None
    scores: Floats | None = None
    options: dict[str, Any] = field(default_factory=dict)  # What the columns' names say: classes, or positive.
    warnings: list[str] = field(default_factory=list)
    choices: Choices = field(default_factory=lambda: Choices(""))


def read_labels(
    path: PathLike, label: str | None, prediction: str | None, scores: Sequence[str] | None, separator: str | None
) -> ClassifierOutput:
    """`label`, `prediction` and `scores` name columns; `separator` parts the labels in a multi-label cell."""
    truth_names = _TRUTH if label is None else [plain_name(label)]

    def is_header(names: list[str]) -> bool:
        has_flags = label is None and sum(name.startswith(("true", "label", "gt", "target")) for name in names) > 1
        return sum(map(bool, names)) > 1 and (has_flags or not set(truth_names).isdisjoint(names))

    expected = f"a column of true labels such as {quote(label or 'label')}, and another"
    expected += advice("name it with {label_column}")
    table = read_table(open_file(path), is_header, expected)
    if not len(table):
        raise InputError(f"{table.origin.source}: found a header and no row, expected one row for each sample")
    truth_column, predicted_column = (
        _named(table, label, _TRUTH, "label_column"),
        _named(table, prediction, _PREDICTION, "prediction_column"),
    )
    if truth_column is None:
        return _from_flag_columns(table)
    texts = [Keys.of(table.texts(column)) for column in (truth_column, predicted_column) if column is not None]
    if separator is None:
        separator = next((mark for mark in "|;" if any(mark in text for own in texts for text in own.values)), None)
    score_column = None
    if predicted_column is not None and separator is None and _are_scores(texts[1].values, texts[0].values):
        score_column, texts = predicted_column, texts[:1]
    found = ClassifierOutput(*_label_columns(table, texts, separator))
    used = (_as_label(name) for own in texts for text in own.values for name in _split(text, separator))
    spelling = {folded(name): name for name in used}
    free = [i for i, heading in enumerate(table.headings) if heading and i not in (truth_column, predicted_column)]
    columns = _class_columns(table, free, spelling) if scores is None else _given_columns(table, scores, spelling)
    if (
        not columns
        and (single := _named(table, None, _SCORE, "score_columns") if score_column is None else score_column)
        is not None
    ):
        columns = {"": single}
    if columns:
        _add_scores(found, table, columns, spelling)
    elif found.predictions is None:
        raise _unexpected(
            table,
            "a column 'prediction', or a column 'score' or one named after each class"
            + advice("name one with {prediction_column}", "{score_columns}"),
        )
    roles: dict[str, list[Any]] = {
        "labels": [truth_column],
        "predictions": [predicted_column] * (len(texts) - 1),
        "scores": list(columns.values()),
    }
    found.choices = _choices(table, roles)
    return found


def _choices(table: Spreadsheet, roles: Mapping[str, Sequence[Any]]) -> Choices:
    taken = {role: f"from {listing(table.headings[column] for column in own)}" for role, own in roles.items() if own}
    return Choices(table.origin.source, taken=taken, not_read=table.not_read)


def adds_up_to_one(scores: Array) -> bool:
    """Whether each row is of probabilities that exclude each other, if rounded to as few as two decimals."""
    slack = min(0.0051 * scores.shape[1], 0.05)
    return bool(scores.min() >= 0 and _distances_from_one(scores).max() <= slack)


def _distances_from_one(scores: Array) -> Floats:
    return np.abs(scores.sum(axis=1, dtype=np.float64) - 1)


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


def _fractions(texts: Iterable[str]) -> set[float]:
    """The numbers that are not whole; none if any text is no number."""
    try:
        return {number for number in map(as_float, texts) if number % 1 > 0}
    except ValueError:
        return set()


def _are_scores(predictions: Iterable[str], labels: Iterable[str]) -> bool:
    """Fractions are classes only if the true labels use them too, as with ratings."""
    fractions = _fractions(predictions)
    return 2 * len(fractions & _fractions(labels)) < len(fractions)


def _split(text: str, separator: str | None) -> list[str]:
    return [name for name in map(str.strip, text.split(separator) if separator else [text]) if name]


def _as_label(text: str) -> Key:
    """Spreadsheets turn 1 into 1.0 or 1,0, and True into TRUE."""
    number = as_number(text.replace(",", "."))
    return number if number is not None else text.lower() if text.lower() in ("true", "false") else text


def _label_columns(table: Spreadsheet, texts: list[Keys], separator: str | None) -> list[Any]:
    columns = []
    for column, role in zip(texts, ("label", "prediction"), strict=False):
        if separator is None and (
            blank := [code for code, text in enumerate(column.values) if text.lower() in ("", "nan")]
        ):
            raise table.origin.fault(column.first_row(blank[0]), role, "nothing", "a class")
        cells = (
            set(map(_as_label, _split(text, separator))) if separator else _as_label(text) for text in column.values
        )
        columns.append(np.fromiter(cells, object, len(column.values))[column.codes])
    return columns


def _readings(heading: str) -> Iterator[tuple[str, str]]:
    """Each way to part a name such as score_cat, p(-1) or cat_prob into a plain affix and a class."""
    for gap in _WORD_BREAK.finditer(heading):
        left, right = heading[: gap.start()], heading[gap.end() :]
        if left and right:
            sign = "-" if gap[0][1:].endswith("-") and right[0].isdecimal() else ""
            is_bracketed = "(" in gap[0] or "[" in gap[0]
            yield plain_name(left), sign + (right.rstrip(")]") if is_bracketed else right)
            yield plain_name(right), left


def _families(table: Spreadsheet, positions: Iterable[int], affixes: Sequence[str]) -> list[_Columns]:
    """The columns that share each of these affixes, from the shortest affix to the longest."""
    found: dict[str, _Columns] = {affix: {} for affix in sorted(affixes, key=len)}
    for position in positions:
        for affix, name in _readings(table.headings[position]):
            if affix in found:
                found[affix][name] = position
    return [family for family in found.values() if family]


def _numbers(table: Spreadsheet, columns: Sequence[int]) -> Floats:
    numbers = np.column_stack([table.numbers(column) for column in columns])
    if (position := first(np.isnan(numbers).ravel())) is not None:
        row, column = divmod(position, len(columns))
        raise table.origin.fault(row, table.headings[columns[column]], "NaN or nothing", "a number")
    return numbers


def _from_flag_columns(table: Spreadsheet) -> ClassifierOutput:
    """Multi-label data as true_cat, pred_cat and score_cat for each class."""
    everything = range(len(table.headings))
    families = [max(_families(table, everything, kind), key=len, default={}) for kind in (_TRUTH, _PREDICTION, _SCORE)]
    sides = [{folded(name): position for name, position in family.items()} for family in families]
    if not sides[0] or any(side and side.keys() != sides[0].keys() for side in sides):
        raise _unexpected(
            table,
            "a column 'label', or true_X with pred_X or score_X for each class X"
            + advice("name one with {label_column}"),
        )
    labels, predictions, scores = (
        _numbers(table, [side[name] for name in sides[0]]) if side else None for side in sides
    )
    roles = {role: list(side.values()) for role, side in zip(("labels", "predictions", "scores"), sides, strict=True)}
    return ClassifierOutput(labels, predictions, scores, {"classes": list(families[0])}, choices=_choices(table, roles))


def _add_scores(found: ClassifierOutput, table: Spreadsheet, columns: _Columns, spelling: dict[str, Key]) -> None:
    classes = [spelling.get(folded(_as_label(name)), _as_label(name)) for name in columns]
    found.scores = _numbers(table, list(columns.values()))
    if len(columns) > 1:
        found.options["classes"] = classes
    elif classes[0] in spelling.values():
        found.options["positive"] = classes[0]
    elif found.predictions is not None and (len(spelling) > 2 or _is_confidence(found.scores[:, 0], found.predictions)):
        found.scores = None
        found.warnings.append("The one column of scores seems to be for each predicted class, so it gives no curves.")


def _is_confidence(scores: Floats, predictions: Any) -> bool:
    """A score of the positive class would be low wherever the other class is predicted."""
    sides = [scores[predictions == label] for label in set(predictions.tolist())]
    return len(sides) == 2 and scores.min() >= 0.5 and max(map(np.min, sides)) < min(map(np.max, sides))


def _of_classes(columns: _Columns, spelling: dict[str, Key]) -> _Columns:
    return {name: position for name, position in columns.items() if folded(_as_label(name)) in spelling}


def _best_family(families: list[_Columns], spelling: dict[str, Key]) -> _Columns:
    return max(families, key=lambda family: len(_of_classes(family, spelling)))


def _given_columns(table: Spreadsheet, given: Sequence[str], spelling: dict[str, Key]) -> _Columns:
    positions = [_named(table, name, (), "score_columns") or 0 for name in given]
    families = [family for family in _families(table, positions, _SCORE) if len(family) == len(positions)]
    return _best_family([*families, {table.headings[position]: position for position in positions}], spelling)


def _class_columns(table: Spreadsheet, free: list[int], spelling: dict[str, Key]) -> _Columns:
    """The columns of scores that are named after classes, with or without an affix."""
    families = _families(table, free, _SCORE)
    family = _best_family([*families, {table.headings[position]: position for position in free}], spelling)
    if _of_classes(family, spelling):
        return _with_absent_classes(table, family, spelling)
    # Labels may be indexes into columns such as p_cat and p_dog. Of p_yes and p_no, the first is class 1.
    family = next((own for own in families if len(own) > 1 and _are_probabilities(table, own)), {})
    return dict(sorted(family.items(), key=lambda column: len(family) == 2 and column[0].lower() in _YES))


def _with_absent_classes(table: Spreadsheet, family: _Columns, spelling: dict[str, Key]) -> _Columns:
    """A column that no label names is a class if it is numbered like the classes, or makes the rows add up to 1."""
    known = _of_classes(family, spelling)
    if len(known) < len(spelling):
        return known
    if all(isinstance(name, int) for name in spelling.values()):
        known = {name: position for name, position in family.items() if as_number(name) is not None}
    others = {name: i for name, i in family.items() if name not in known and _fractions(table.texts(i))}
    if not others:
        return known
    shares = {name for name, i in others.items() if ((column := table.numbers(i)) >= 0).all() and column.max() <= 1}
    doubtful = [name for name in others if _NOT_CLASSES.isdisjoint(_WORD_BREAK.split(name.casefold()))]
    choices = [
        {name: position for name, position in family.items() if name in known or name in added}
        for added in (set(), shares.intersection(doubtful), shares)
    ]
    if fitting := [columns for columns in choices if _are_probabilities(table, columns)]:
        return min(fitting, key=lambda own: _distances_from_one(_numbers(table, list(own.values()))).sum().round(9))
    if doubtful:
        headings = listing([table.headings[others[name]] for name in doubtful])
        raise InputError(
            f"{table.origin.source}: cannot tell whether {headings} holds the scores of a class without samples"
            + advice("name the columns of scores with {score_columns}")
        )
    return known


def _are_probabilities(table: Spreadsheet, columns: _Columns) -> bool:
    try:
        return adds_up_to_one(_numbers(table, list(columns.values())))
    except InputError:
        return False
