"""Options in the words of the interface in use: `--join-images name` in a command, `join_images="name"` in Python."""

import contextlib
import json
import re
from collections.abc import Container, Iterator, Mapping
from contextvars import ContextVar
from typing import NamedTuple

_PLACEHOLDER = re.compile(r"\{(\w+)(?:=([^}]*))?\}")


class Interface(NamedTuple):
    is_command: bool = False
    options: Container[str] = ()  # Those that it takes. No other is ever advised.


_interface: ContextVar[Interface | None] = ContextVar("interface", default=None)


def current_interface() -> Interface:
    return _interface.get() or Interface()


@contextlib.contextmanager
def using(interface: Interface) -> Iterator[None]:
    """The outermost one stays in force, for that is the one that the user called."""
    token = _interface.set(_interface.get() or interface)
    try:
        yield
    finally:
        _interface.reset(token)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def option_name(name: str) -> str:
    """For the start of a message about that option's value."""
    interface = current_interface()
    return flag_of(name) if interface.is_command and name in interface.options else name


def offers(options: Mapping[str, object]) -> bool:
    """Whether the interface takes all of these options."""
    return all(name in current_interface().options for name in options)


def spelled(options: Mapping[str, object]) -> str:
    """Options as they are typed. One whose value is None is only named."""
    if current_interface().is_command:
        return " ".join(_in_command(name, value) for name, value in options.items())
    return ", ".join(f"{name}={_in_python(value)}" for name, value in options.items())


def _in_command(name: str, value: object) -> str:
    import shlex

    if value is None or value is True:
        return flag_of(name)
    return flag_of(name) + ("=" if str(value).startswith("-") else " ") + shlex.quote(str(value))


def _in_python(value: object) -> str:
    if value is None:
        return "..."
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def advice(*remedies: str, lead: str = "; ") -> str:
    """The remedies whose options the interface takes, joined by 'or' and after `lead`; nothing if there is none.

    A remedy names options as {images} or {join_images=name}. It must hold no user's text.
    """

    def filled(match: re.Match[str]) -> str:
        value = match[2] if match[2] is None or not re.fullmatch(r"-?\d+", match[2]) else int(match[2])
        return spelled({match[1]: True if value == "True" else value})

    usable = [_PLACEHOLDER.sub(filled, text) for text in remedies if offers(dict(_PLACEHOLDER.findall(text)))]
    return lead + ", or ".join(usable) if usable else ""
