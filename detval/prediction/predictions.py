"""What `predict` returns, and how its settings and failures are shown."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np

from detval.display.table import ShownAsTables, Table
from detval.errors import InputError, MissingExtraError, plural
from detval.runtime.arrays import Floats
from detval.runtime.interface import advice
from detval.stored.runs import Origin, Setting, Value

_MOST_NAMES = 6
_LINE_WIDTH = 90


@dataclass(frozen=True, eq=False)
class Run:
    """One entry's pass over the images."""

    results: Path
    detections: int
    seconds: Floats  # For each image: the model, and the transfers to and from its device. Empty for a result file.
    source: str
    device: str | None
    epoch: float | None
    settings: dict[str, Setting]
    is_new: bool  # False if an earlier run, or that of a copy, had made its results.
    copy_of: str | None

    @property
    def seconds_per_image(self) -> float | None:
        """The median, which the slow first image does not move."""
        return float(np.median(self.seconds)) if len(self.seconds) else None


@dataclass(frozen=True)
class Predictions(ShownAsTables):
    runs: dict[str, Run]
    device: str
    warnings: list[str]
    failures: dict[str, InputError | MissingExtraError] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)  # The files of a run folder that hold no model or results.
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    exif: str | None = None  # What held for the pictures whose size did not tell.

    @property
    def results(self) -> dict[str, Path]:
        """Each checkpoint's results file, as `compare` takes them."""
        return {name: run.results for name, run in self.runs.items()}

    def tables(self) -> list[Table]:
        rows = [
            (name, len(run.seconds), run.detections, run.seconds_per_image, run.seconds.sum(), str(run.results))
            for name, run in self.runs.items()
        ]
        headings = ("checkpoint", "images", "detections", "seconds per image", "seconds", "results")
        note = "Seconds per image is the median, without reading or writing files."
        return [*self.run_tables(), Table(f"Predictions on {self.device}", headings, rows, note)]

    def run_tables(self) -> list[Table]:
        """The settings in force, and what became of each entry."""
        return [table for table in (self._settings_table(), self._progress_table()) if table.rows]

    def error(self) -> InputError | MissingExtraError:
        """One for all that failed."""
        messages = list(dict.fromkeys(map(str, self.failures.values())))
        first = next(iter(self.failures.values()))
        more = f" ({plural(len(messages) - 1, 'other failure')}: {'; '.join(messages[1:_MOST_NAMES])})"
        return first if len(messages) == 1 else InputError(messages[0] + more)

    def _settings_table(self) -> Table:
        """The settings that the same entries share stand together, by their origin."""
        models = {name: run for name, run in self.runs.items() if run.settings and not run.copy_of}
        holders: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, run in models.items():
            for key, setting in run.settings.items():
                holders[setting.origin, f"{key}={_text(setting.value)}"].append(name)
        groups: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for (origin, text), names in holders.items():
            groups[tuple(names)][origin].append(text)
        rows = []
        for group, by_origin in groups.items():
            who = "all" if len(group) == len(models) else _names(group)
            for origin in sorted(by_origin, key=get_args(Origin).index):
                for line in textwrap.wrap(
                    "  ".join(by_origin[origin]), _LINE_WIDTH, break_on_hyphens=False, break_long_words=False
                ):
                    rows.append((who, origin, line))
                    who = ""
        note = ""
        if any(origin == "assumed" for origin, _ in holders):
            remedy = advice("correct one with {model_options=KEY=VALUE}, {norm_eps} or {labels}")
            note = f"The checkpoint does not state what is assumed{remedy}."
        return Table("Settings", ("checkpoints", "from", "settings"), rows, note)

    def _progress_table(self) -> Table:
        originals = {name: run for name, run in self.runs.items() if run.device and not run.copy_of}
        groups = {
            "run now": [name for name, run in originals.items() if run.is_new],
            "kept from an earlier run": [name for name, run in originals.items() if not run.is_new],
            "read as results": [name for name, run in self.runs.items() if not run.device and not run.copy_of],
            "passed over": [Path(path).name for path in self.passed_over],
        }
        rows = [(outcome, _names(names)) for outcome, names in groups.items() if names]
        rows += [("a copy", f"{name} is {run.copy_of}") for name, run in self.runs.items() if run.copy_of]
        rows += [("failed", f"{name}: {error}") for name, error in self.failures.items()]
        return Table("Checkpoints", ("outcome", "checkpoints"), rows)


def _names(names: Sequence[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[: _MOST_NAMES - 1])} and {len(names) - _MOST_NAMES + 1:,} more"


def _text(value: Value) -> str:
    """As `model_options` takes it. A list that is the same for each level of a pyramid stands once."""
    if (
        isinstance(value, list)
        and len(value) > 1
        and isinstance(value[0], list)
        and value.count(value[0]) == len(value)
    ):
        value = value[:1]
    return str(value).replace(" ", "") if isinstance(value, list) else str(value)
