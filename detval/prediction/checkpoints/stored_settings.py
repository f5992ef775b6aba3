"""What a checkpoint stores beside its weights, such as the reference script's `args` or `hyper_parameters`."""

import ast
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from detval.errors import InputError, quote
from detval.io.readings import Basis, Choices, Reading
from detval.prediction.checkpoints.pickles import StoredTensor
from detval.prediction.checkpoints.weights import MOST_LEVELS, Keys, dicts_in
from detval.runtime.interface import advice
from detval.stored.runs import Value

_WORD = r"(?i)(?<![a-z])(?:{})(?![a-z])"
# These have settings of their own under the model's names, as a filter of small boxes has `min_size`.
_NOT_OF_THE_MODEL = re.compile(_WORD.format("optimizers?|schedulers?|callbacks|loops|transforms|aug|augment[a-z]*"))
_OF_TRAINING = re.compile(_WORD.format("train|training"))
_OF_TESTING = re.compile(_WORD.format("test|val|valid|validation|eval|evaluation|inference"))
_INTERPOLATION = re.compile(r"\$\{\.*([\w.]+)\}")  # OmegaConf's reference to another value.
_NAME_KEYS = ("class_names", "classes", "names", "labels", "label_names", "categories", "id2label", "idx_to_class")
_INDEX_KEYS = ("class_to_idx", "label2id")
_LONGEST_LIST = 64
_LONGEST_TEXT = 1000


class Found(NamedTuple):
    keys: Keys
    value: Any

    def __str__(self) -> str:
        return ".".join(self.keys)


class StoredSettings:
    """Looks values up by their last key, at any depth."""

    def __init__(self, content: Any, path: str) -> None:
        self._path = path
        self._by_name: dict[str, list[Found]] = defaultdict(list)
        for keys, values in dicts_in(content):
            if not any(map(_NOT_OF_THE_MODEL.search, keys)):
                for key, value in values.items():
                    if isinstance(key, str) and value is not None:
                        self._by_name[key.lower()].append(Found((*keys, key), value))

    def find(self, *names: str) -> list[Found]:
        found = (own for name in names for own in self._by_name.get(name, ()))
        resolved = (Found(own.keys, self._resolved(own.value)) for own in found)
        return [own for own in resolved if own.value is not None]

    def texts(self, *names: str) -> list[str]:
        return [own.value for own in self.find(*names) if isinstance(own.value, str) and own.value]

    def numbers(self, names: Iterable[str]) -> dict[str, Value]:
        """The settings that are stated, each a number or lists of numbers. Those for testing win over training's."""
        settled = {}
        for name in names:
            if readings := [self._reading(name, own) for own in self.find(name, f"{name}_test", f"test_{name}")]:
                settled[name] = Choices(self._path).settle(name, readings)
        return settled

    def epoch(self) -> float | None:
        """The checkpoint's own count, which stands at the top or in its `meta`."""
        counts = (as_numbers(own.value) for own in self.find("epoch") if own.keys[:-1] in ((), ("meta",)))
        return next((count for count in counts if isinstance(count, int | float)), None)

    def class_names(self) -> list[dict[int, str]]:
        """Each list or mapping of names."""
        tables = [own.value for own in self.find(*_NAME_KEYS)]
        tables = [dict(enumerate(table)) if isinstance(table, list) else table for table in tables]
        for own in self.find(*_INDEX_KEYS):
            if isinstance(own.value, dict) and all(isinstance(index, int) for index in own.value.values()):
                tables.append({index: name for name, index in own.value.items()})
        return [
            {int(label): name for label, name in table.items()}
            for table in tables
            if isinstance(table, dict) and table
            if all(str(label).isdecimal() and isinstance(name, str) for label, name in table.items())
        ]

    def _reading(self, name: str, found: Found) -> Reading[Value]:
        if (value := as_numbers(found.value)) is None:
            remedy = advice("give it with {model_options=" + name + "=VALUE}")
            raise InputError(f"{self._path}: {found}: found {quote(found.value)}, expected numbers{remedy}")
        basis = Basis.DEFAULT
        if any(map(_OF_TESTING.search, found.keys)):
            basis = Basis.STATED
        elif any(map(_OF_TRAINING.search, found.keys)):
            basis = Basis.FITS
        return Reading(str(value), value, {"model_options": f"{name}={value}"}, basis, str(found))

    def _resolved(self, value: Any) -> Any:
        """A reference that leads to no single value is left as it is."""
        for _ in range(MOST_LEVELS):
            if not isinstance(value, str) or not (match := _INTERPOLATION.fullmatch(value)):
                break
            keys = tuple(match[1].split("."))
            named = self._by_name.get(keys[-1].lower(), ())
            targets = [own.value for own in named if own.keys[-len(keys) :] == keys and own.value != value]
            if len(targets) != 1:
                break
            value = targets[0]
        return value


def as_numbers(value: Any, levels: int = 2) -> Value:
    """A number or short lists of numbers, however they were stored. Otherwise None."""
    if isinstance(value, StoredTensor) and math.prod(value.shape) <= _LONGEST_LIST:
        value = value.load().tolist()
    elif isinstance(value, str) and len(value) <= _LONGEST_TEXT:
        try:
            value = ast.literal_eval(value)
        except (ValueError, SyntaxError, TypeError):
            return None
    if isinstance(value, list | tuple) and levels and 0 < len(value) <= _LONGEST_LIST:
        members = [as_numbers(member, levels - 1) for member in value]
        return None if None in members else members
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and math.isfinite(value) else None
