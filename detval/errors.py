"""The errors that detval raises, and the wording that its messages share."""

import importlib
import reprlib
from collections.abc import Iterable
from itertools import islice
from types import ModuleType

from detval.runtime.interface import option_name


class InputError(ValueError):
    """Input that cannot be scored. The message says where it is, what was found and what was expected."""

    @property
    def lines(self) -> list[str]:
        """The lines that the message is meant to have. A line break in a user's text starts none."""
        return [str(self)]


class MissingExtraError(ImportError):
    """A feature needs an optional dependency. The message gives the command that installs it."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that one of detval's extras provides."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}, from detval's '{extra}' extra. "
            f'Install it from the folder that holds detval\'s source: pip install ".[{extra}]"'
        ) from error


_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = _BRIEF.maxlong = 120
_BRIEF.maxlist = _BRIEF.maxtuple = 8
_BRIEF.maxlevel = 3


def quote(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    return _BRIEF.repr(value.tolist() if hasattr(value, "tolist") else value)


def listing(values: Iterable[object], limit: int = 6) -> str:
    """The first few of a user's values, for a message."""
    shown = [quote(value) for value in islice(values, limit + 1)]
    return ", ".join([*shown[:limit], "..."] if len(shown) > limit else shown) or "none"


def plural(count: int, noun: str) -> str:
    """'1 box', '2 boxes'."""
    ending = "" if count == 1 else "es" if noun.endswith(("s", "x", "ch")) else "s"
    return f"{count:,} {noun}{ending}"


def require_choice(option: str, value: object, choices: Iterable[str]) -> None:
    """Refuse an option's value that is not one of its choices."""
    allowed = list(choices)
    if value not in allowed:
        raise InputError(f"{option_name(option)}: found {quote(value)}, expected one of {', '.join(allowed)}")
