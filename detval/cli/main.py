"""The group of commands, and how each one ends."""

import gc
import importlib
import io
import signal
import sys
from typing import Any

import click

from detval.errors import InputError, MissingExtraError
from detval.runtime.interface import Interface, using
from detval.runtime.output import guarded
from detval.version import __version__

_COMMANDS = ("eval", "classify", "compare", "explain", "report", "benchmark", "predict", "challenge", "convert", "run")
FAILED, REFUSED, INTERRUPTED, TERMINATED = 1, 2, 130, 143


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
        except InputError as error:
            _end(ctx, REFUSED, f"error: {error.lines[0]}", *error.lines[1:])
        except MissingExtraError as error:
            _end(ctx, REFUSED, f"error: {error}")
        except MemoryError:
            _end(ctx, FAILED, "error: out of memory; eval needs less if the detections are split into several files")
        except OSError as error:
            _end(ctx, FAILED, f"error: {error}")
        except KeyboardInterrupt:
            _end(ctx, INTERRUPTED, "Interrupted.")


def _end(context: click.Context, status: int, *lines: str) -> None:
    from detval.display.terminal import print_lines

    print_lines(lines, to_errors=True)
    context.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="detval")
def cli() -> None:
    """Score object detectors exactly as the official evaluators do."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))  # Unwinding removes the drafts of outputs.
    try:
        cli(prog_name="detval")
    finally:
        gc.freeze()  # Collecting garbage at exit would only take time.
