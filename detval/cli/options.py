"""The options that commands share. Each has the name of the Python argument that it sets."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from detval import options
from detval.errors import InputError
from detval.runtime.declared import Option, declared, is_of
from detval.runtime.interface import flag_of

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]


def group(*decorators: Decorator) -> Callable[[Command], Command]:
    """Several options as one decorator, in the order given."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def of(declaration: type, but: Iterable[str] = ()) -> Callable[[Command], Command]:
    """The options that a TypedDict of `detval.options` declares."""
    return group(
        *(one(name, option, hint) for name, (hint, option) in declared(declaration).items() if name not in but)
    )


def one(name: str, option: Option, hint: Any = str) -> Decorator:
    settings: dict[str, Any] = {"metavar": option.metavar}
    if option.choices:
        settings["type"] = click.Choice(option.choices, case_sensitive=False)
    elif is_of(hint, bool):
        settings["is_flag"] = True
    elif option.metavar == "LIST|FILE":
        settings["callback"] = list_or_file
    elif option.metavar == "KEY=VALUE":
        settings |= {"multiple": True, "callback": lambda context, parameter, pairs: pairs or None}
    else:
        settings["type"] = next((kind for kind in (int, float) if is_of(hint, kind)), str)
    default = f"  [default: {option.default}]" if option.default else ""
    return click.option(flag_of(name), help=option.help + default, **settings)


def choice(name: str, choices: Iterable[str], help: str) -> Decorator:
    return click.option(name, type=click.Choice(list(choices), case_sensitive=False), help=help)


def list_or_file(context: click.Context, parameter: click.Parameter, value: str | None) -> list[str] | None:
    """Values with commas between, or a file with one on each line."""
    if value is None:
        return None
    if not os.path.isfile(value):
        return [item.strip() for item in value.split(",") if item.strip()]
    from detval.io.files import open_file

    return [line.strip() for line in open_file(value).text().splitlines() if line.strip()]


threads = of(options.ThreadOptions)
protocol = group(one("protocol", options.PROTOCOL), one("iou_type", options.IOU_TYPE))
# All that `detval.evaluate` takes.
evaluation = group(protocol, of(options.EvaluationOptions))

resampling = of(options.ResamplingOptions)

plots = group(
    click.option("--plots", "plots_path", metavar="FOLDER", help="Save the plots there. Needs the 'plot' extra."),
    choice("--plot-format", ("png", "svg"), "[default: png]"),
)


def output(name: str, help: str) -> Decorator:
    """An option such as --json, passed as json_path. See `Outputs`."""
    return click.option(name, f"{name.removeprefix('--').replace('-', '_')}_path", metavar="FILE|-", help=help)


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The options that were set, to pass on as keyword arguments."""
    return {name: value for name, value in values.items() if value is not None and value is not False}


def require_with(name: str, others: Iterable[str]) -> None:
    """Refuse an option that was typed without any of those that it modifies."""
    context, others = click.get_current_context(), list(others)

    def is_typed(own: str) -> bool:
        return context.get_parameter_source(own) != click.core.ParameterSource.DEFAULT

    if is_typed(name) and not any(map(is_typed, others)):
        flags = {parameter.name: parameter.opts[-1] for parameter in context.command.params}
        raise InputError(f"{flags[name]} applies to {' or '.join(flags[own] for own in others)}, which is not given")
