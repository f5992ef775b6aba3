"""A command's output files, and what it prints."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from detval.cli.options import require_with
from detval.errors import InputError, import_extra
from detval.runtime.output import is_standard_output, plan_output, write_text


class Outputs:
    """'-' is standard output, which then holds nothing else."""

    def __init__(self, values: dict[str, Any]) -> None:
        """Takes the `output` options out of a command's `values`, and announces them to the guard before any work."""
        paths = {name.removesuffix("_path"): values.pop(name) for name in list(values) if name.endswith("_path")}
        self._paths = {
            name: "-" if is_standard_output(path) else path for name, path in paths.items() if path is not None
        }
        self._for_standard_output: str | None = None
        if "plot_format" in values:
            require_with("plot_format", ["plots_path"])
        self._plot_format = values.pop("plot_format", None) or "png"
        if list(self._paths.values()).count("-") > 1:
            raise InputError("two outputs have the same destination, standard output")
        for name, path in self._paths.items():
            if path != "-":
                plan_output(path, "folder" if name == "plots" else "file")
        if "plots" in self._paths:
            import_extra("matplotlib", "plot")

    def has(self, name: str) -> bool:
        """Whether the option with this name, such as "json", is set."""
        return name in self._paths

    def write(self, name: str, text: Callable[[], str]) -> None:
        if (path := self._paths.get(name)) == "-":
            self._for_standard_output = text()  # It is printed last, so that a failure there costs no file.
        elif path is not None:
            write_text(path, text())

    def plot(self, subject: Any, iou: float | None = None) -> None:
        """Save a result's plots, if --plots is set."""
        if self.has("plots"):
            from detval.plot import save_plots

            save_plots(subject, self._paths["plots"], self._plot_format, iou=iou)

    def show(self, text: Callable[[], str], warnings: Iterable[str] = ()) -> None:
        """Print the tables, unless standard output is taken, and then the warnings, where they are seen."""
        from detval.display.table import printable
        from detval.display.terminal import is_terminal, print_text, print_warnings

        shown = text() if self._for_standard_output is None else self._for_standard_output
        if is_terminal(sys.stdout):  # A CSV holds names as they are, escape codes included.
            shown = "\n".join(map(printable, shown.replace("\r\n", "\n").split("\n")))
        print_text(shown)
        print_warnings(warnings)
