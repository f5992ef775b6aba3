"""The group of commands, and how each one ends."""

import gc
import importlib
import sys
from typing import Any

import click

from detval.errors import InputError, MissingExtraError
from detval.runtime.interface import Interface, using
from detval.runtime.output import guarded
from detval.version import __version__

_COMMANDS = ("eval", "classify", "compare", "explain", "report", "benchmark", "predict", "challenge", "convert", "run")
REFUSED, INTERRUPTED = 2, 130


class _OptionsInUse:
    """Those of the command that is running."""

    def __contains__(self, name: object) -> bool:
        return any(
            parameter.name == name
            for parameter in click.get_current_context().command.params
            if isinstance(parameter, click.Option)
        )


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"detval.cli.{cmd_name}").command if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with using(Interface(is_command=True, options=_OptionsInUse())), guarded():
                return super().invoke(ctx)
        except (InputError, MissingExtraError) as error:
            from detval.display.table import printable

            click.echo("error: " + "\n".join(map(printable, str(error).split("\n"))), err=True)
            ctx.exit(REFUSED)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="detval")
def cli() -> None:
    """Score object detectors exactly as the official evaluators do."""


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        cli(prog_name="detval")
    finally:
        gc.freeze()  # Collecting numba's objects at exit would take a fifth of a short run.
