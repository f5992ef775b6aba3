"""Options are declared once, as the annotated fields of a TypedDict. This turns them into signatures and checks."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeGuard, TypeVar, cast, get_args

from detval.errors import InputError, quote, require_choice
from detval.runtime.interface import Interface, option_name, using
from detval.runtime.output import PathLike, guarded

Function = TypeVar("Function", bound=Callable[..., Any])


class Option(NamedTuple):
    help: str
    default: str = ""  # What holds without it, in words.
    metavar: str | None = None  # With FILE or FOLDER, text is a path. With LIST|FILE, a command reads the file.
    choices: Sequence[str] = ()


def declared(options: type) -> dict[str, tuple[Any, Option]]:
    """Each option's type and description."""
    return {name: cast("tuple[Any, Option]", get_args(hint)) for name, hint in options.__annotations__.items()}


def is_of(hint: Any, kind: type) -> bool:
    """Whether an option's values are of this one type, or None."""
    return set(get_args(hint) or [hint]) - {type(None)} == {kind}


def takes(options: type) -> Callable[[Function], Function]:
    """For a public function whose `**options` are those of a TypedDict.

    `help` lists them. A call is a guarded run, whose options are checked first and whose advice names only what the
    function takes. Options that are None never reach the function.
    """
    known = declared(options)

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = {name: given for name, given in signature.parameters.items() if given.kind != given.VAR_KEYWORD}
        interface = Interface(options=frozenset([*own, *known]))

        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with using(interface), guarded():
                passed = {name: keywords.pop(name) for name in own if name in keywords}
                return function(*arguments, **passed, **_checked(keywords, known, function.__qualname__))

        added = {name: declaration for name, declaration in known.items() if name not in own}
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, (hint, _) in added.items()
        ]
        call.__signature__ = signature.replace(parameters=[*own.values(), *keywords])  # type: ignore[attr-defined]
        lines = [f"    {name}: {_described(option)}" for name, (_, option) in added.items()]
        call.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Options:", *lines])
        return cast(Function, call)

    return decorate


def _described(option: Option) -> str:
    choices = f" One of {', '.join(option.choices)}." if option.choices else ""
    return option.help + choices + (f" By default {option.default}." if option.default else "")


def _checked(given: Mapping[str, Any], known: Mapping[str, tuple[Any, Option]], function: str) -> dict[str, Any]:
    for name, value in given.items():
        if name not in known:
            from difflib import get_close_matches

            hint = "".join(f"; did you mean {other!r}?" for other in get_close_matches(name, known, 1))
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}{hint}")
        if value is not None:
            _check(name, value, *known[name])
    return {name: value for name, value in given.items() if value is not None}


def _check(name: str, value: object, hint: Any, option: Option) -> None:
    if option.choices:
        require_choice(name, value, option.choices)
    elif is_of(hint, int) and not isinstance(value, Integral):
        raise InputError(f"{option_name(name)}: found {quote(value)}, expected a whole number")
    elif is_of(hint, bool) and value not in (True, False):
        raise InputError(f"{option_name(name)}: found {quote(value)}, expected True or False")
    elif option.metavar in ("FILE", "FOLDER"):
        takes_only_paths = set(get_args(hint)) <= {str, os.PathLike[str], type(None)}
        if is_path(value):
            require_exists(value, option_name(name))
        elif takes_only_paths:
            raise InputError(f"{option_name(name)}: found {quote(value)}, expected a path")


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def require_exists(path: PathLike, role: str = "") -> None:
    """Refuse a missing input before the long work. A path may go on into an archive, as in export.zip/valid."""
    prefix = f"{role}: " if role else ""
    if not (name := os.fspath(path)) or "\0" in name:
        raise InputError(f"{prefix}found {quote(name)}, expected a path")
    place = os.path.abspath(name)
    while not os.path.exists(place) and place != os.path.dirname(place):
        place = os.path.dirname(place)
    if place != os.path.abspath(name) and not os.path.isfile(place):
        raise InputError(f"{prefix}{name}: cannot be read: No such file or directory")
