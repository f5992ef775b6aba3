"""The `detval` command. Each subcommand is a thin module that imports the library only when it runs."""

from detval.cli.main import cli, main

__all__ = ["cli", "main"]
