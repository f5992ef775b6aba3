"""The one rule for what a source leaves open, such as its format, its columns or how its classes are numbered.

A reader offers the readings that fit, and `Choices.settle` picks one or refuses:

1. What the user states wins, and then what the file states. An option that cannot apply is refused.
2. Readings that give the same data are one reading. None wins for being first.
3. A convention's default is taken, and the others are kept, to be tried after scoring.
4. Otherwise the source is refused, with the readings and the options that choose.
5. What was taken is recorded, to be shown with the result.
"""

import enum
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from detval.errors import InputError, quote
from detval.runtime.interface import advice, offers, option_name, spelled

Value = TypeVar("Value")

_MOST_SHOWN = 6
_ORDER = {"format": -2, "split": -1, "classes": 1, "images": 2}
_SELF_EXPLAINING = ("format", "box_format", "angle_format", "geometry")


class Basis(enum.IntEnum):
    """Why a reading is offered."""

    FITS = 0
    DEFAULT = 1  # A convention names it.
    STATED = 2  # The file or its format says so.


@dataclass(frozen=True)
class Reading(Generic[Value]):
    name: str  # As messages and results show it, such as "xywh" or "by id".
    value: Value
    options: Mapping[str, object] = field(default_factory=dict)  # Those with which a user chooses it.
    basis: Basis = Basis.FITS
    detail: str = ""  # Shown beside the name in a refusal.


@dataclass(eq=False)
class Choices:
    """All that is settled about one source."""

    source: str
    options: Mapping[str, Any] = field(default_factory=dict)  # The user's.
    taken: dict[str, str] = field(default_factory=dict)  # For each question, the name of its reading.
    kept: dict[str, list[Reading[None]]] = field(default_factory=dict)  # The readings that lost to a default.
    insisting: dict[str, Mapping[str, object]] = field(default_factory=dict)  # The options that confirm a default.
    applied: set[str] = field(default_factory=set)  # The options that had a say.
    not_read: list[str] = field(default_factory=list)  # Files, titles and comments that were passed over.
    files: frozenset[str] = frozenset()  # All that was read, which no output may replace.
    reread: object = None  # The source, while there are other readings to try.

    @property
    def others(self) -> list[Reading[None]]:
        """The readings to try after scoring."""
        return [reading for readings in self.kept.values() for reading in readings]

    def to_dict(self) -> dict[str, Any]:
        """An entry of `result.sources`."""
        taken = sorted(self.taken.items(), key=lambda item: _ORDER.get(item[0], 0))
        return {"path": self.source, **dict(taken), **({"not_read": list(self.not_read)} if self.not_read else {})}

    def __str__(self) -> str:
        return described(self.to_dict())

    @staticmethod
    def merged(parts: Sequence["Choices"]) -> "Choices":
        """Of the shards of one source."""
        merged = Choices(_shortened((part.source for part in parts), ", "))
        for question in dict.fromkeys(question for part in parts for question in part.taken):
            answers = dict.fromkeys(part.taken[question] for part in parts if question in part.taken)
            merged.taken[question] = " and ".join(answers)
        for part in parts:
            merged.applied |= part.applied
            merged.not_read += part.not_read
        merged.files = frozenset().union(*(part.files for part in parts))
        return merged

    def option(self, name: str) -> Any:
        """The value of an option that the caller then obeys, or None."""
        if (value := self.options.get(name)) is not None:
            self.applied.add(name)
        return value

    def state(self, question: str, answer: str, **agreeing: object) -> None:
        """Record what is not open. Options that say the same have applied."""
        self.taken[question] = answer
        self.kept.pop(question, None)
        self.applied.update(name for name, value in agreeing.items() if self.options.get(name) == value)

    def settle(
        self,
        question: str,
        readings: Sequence[Reading[Value]],
        same: Callable[[Value, Value], bool] = operator.eq,
        remedy: str = "",
    ) -> Value:
        """The value of the one reading to take, of one or more.

        `question` is a key of `result.sources`, such as "box_format". `same` says whether two values give the same
        data. `remedy` is a template for `advice`, for where no option chooses.
        """
        readings = self._as_user_states(question, readings)
        firmest = max(reading.basis for reading in readings)
        first, *rivals = (reading for reading in readings if reading.basis == firmest)
        if not all(same(first.value, rival.value) for rival in rivals):
            raise self._ambiguity(question, [first, *rivals], remedy)
        others = [other for other in readings if other.basis < firmest == Basis.DEFAULT and other.options]
        return self.prefer(question, first, others, same)

    def prefer(
        self,
        question: str,
        default: Reading[Value],
        others: Sequence[Reading[Value]],
        same: Callable[[Value, Value], bool] = operator.eq,
    ) -> Value:
        """Take one reading, and keep those of the others that differ from it."""
        differing = [other for other in others if not same(default.value, other.value)]
        self.taken[question], self.insisting[question] = default.name, default.options
        self.kept[question] = [Reading(other.name, None, other.options) for other in differing]
        return default.value

    def copy(self, **changes: object) -> "Choices":
        """To go on from here more than once, with other options."""
        own = {name: getattr(self, name).copy() for name in ("taken", "kept", "insisting", "applied", "not_read")}
        return replace(self, options={**self.options, **changes}, **own)

    def _as_user_states(self, question: str, readings: Sequence[Reading[Value]]) -> Sequence[Reading[Value]]:
        for name in dict.fromkeys(name for reading in readings for name in reading.options):
            if (value := self.option(name)) is not None:
                offered = [reading.options[name] for reading in readings if name in reading.options]
                if not (readings := [reading for reading in readings if reading.options.get(name) == value]):
                    expected = _shortened(map(quote, dict.fromkeys(offered)), ", ")
                    raise InputError(
                        f"{option_name(name)}: found {quote(value)}, but the {_words(question)} of {self.source} can "
                        f"only be {expected}"
                    )
        return readings

    def _ambiguity(self, question: str, readings: Sequence[Reading[Value]], remedy: str) -> InputError:
        named = _shortened((f"{own.name} ({own.detail})" if own.detail else own.name for own in readings), "; ")
        ways = list(dict.fromkeys(spelled(own.options) for own in readings if own.options and offers(own.options)))
        choice = f". Choose with {_shortened(ways, ' or ')}" if len(ways) > 1 else ""
        fixes = choice + (advice(remedy, lead=", or " if choice else "; ") if remedy else "")
        return InputError(f"{self.source}: found {len(readings):,} readings of its {_words(question)}: {named}{fixes}")


def described(source: Mapping[str, Any]) -> str:
    """An entry of `result.sources` in one line, such as 'old.json (coco; xywh; classes by id; images by id)'."""
    parts = [
        answer if question in _SELF_EXPLAINING else f"{_words(question)} {answer}"
        for question, answer in source.items()
        if question not in ("path", "not_read")
    ]
    if not_read := source.get("not_read"):
        parts.append(f"not read: {_shortened(not_read, ', ')}")
    return f"{source['path']} ({'; '.join(parts)})" if parts else source["path"]


def _words(question: str) -> str:
    return question.replace("_", " ")


def _shortened(texts: Iterable[str], separator: str) -> str:
    texts = list(texts)
    return separator.join([*texts[:_MOST_SHOWN], "..."] if len(texts) > _MOST_SHOWN else texts)
