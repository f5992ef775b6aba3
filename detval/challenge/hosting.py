"""What the exported scoring programs call. Participants can read all that these print, write and return."""

import functools
import json
import math
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from detval.challenge.folder import Challenge, read_member, split_name
from detval.challenge.scoring import Score, score
from detval.display.table import printable, tables_markdown
from detval.errors import InputError
from detval.io.documents import load_json
from detval.runtime.output import PathLike, write_text

# It lies in the reference data, because a platform has one program for all phases and reference data for each.
PHASE_FILE = "phase.json"
_LONGEST_KEY = 36  # On Codabench.


@dataclass(frozen=True)
class Phase:
    """Opened reference data."""

    challenge: Challenge
    private: bool
    columns: list[str] | None  # The keys that the leaderboard has, if it says.
    not_before: datetime | None  # Until then nothing is scored.

    @staticmethod
    def open(reference: PathLike) -> "Phase":
        status = os.stat(reference) if os.path.exists(reference) else None
        return _opened(os.path.abspath(reference), status and (status.st_mtime_ns, status.st_size))

    @property
    def split(self) -> str:
        return split_name(self.private)

    def score(self, submission: PathLike) -> Score:
        if self.not_before and datetime.now(timezone.utc) < self.not_before:
            raise InputError(
                f"nothing is scored on the {self.split} images before {self.not_before:%Y-%m-%d %H:%M} UTC"
            )
        return score(self.challenge, submission, private=self.private)

    def numbers(self, result: Score) -> dict[str, float]:
        return {
            key: own for key, own in columns_of(result.metrics).items() if self.columns is None or key in self.columns
        }

    def log(self, result: Score) -> str:
        """What the participant may read. As Markdown, which takes no library that an image may lack."""
        if self.private:
            return "The submission is valid, and was scored.\n"
        warnings = "".join(f"warning: {printable(text)}\n" for text in result.warnings)
        return tables_markdown(result.tables(), result.sources) + warnings


def column_key(metric: str) -> str:
    """CodaLab splits its lines at colons."""
    return re.sub(r"[^A-Za-z0-9]", "_", metric)[:_LONGEST_KEY]


def columns_of(metrics: Mapping[str, float]) -> dict[str, float]:
    """Platforms store only finite numbers."""
    return {column_key(name): value for name, value in metrics.items() if math.isfinite(value)}


def run_program(input_folder: str, output_folder: str) -> int:
    """Codabench's and CodaLab's contract. Returns the exit status."""
    try:
        phase, output = Phase.open(os.path.join(input_folder, "ref")), Path(output_folder)
        result = phase.score(os.path.realpath(os.path.join(input_folder, "res")))
        print(phase.log(result), end="")
        numbers = phase.numbers(result)
        write_text(output / "scores.json", json.dumps(numbers))
        # Without an exponent, which YAML would read as text.
        write_text(output / "scores.txt", "".join(f"{key}: {value:.12f}\n" for key, value in numbers.items()))
        if not phase.private:
            write_text(output / "detailed_results.html", f'<!doctype html><meta charset="utf-8">{result._repr_html_()}')
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


def evaluate(test_annotation_file: str, user_annotation_file: str, phase_codename: str, **kwargs: Any) -> Any:
    """EvalAI's contract. A refusal is an exception, which the worker reports; an exit would end the worker."""
    phase = Phase.open(test_annotation_file)
    result = phase.score(user_annotation_file)
    print(phase.log(result), end="")
    numbers = phase.numbers(result)
    return {"result": [{phase.split: numbers}], "submission_result": {} if phase.private else numbers}


@functools.lru_cache(maxsize=4)
def _opened(reference: str, stamp: object) -> Phase:
    """EvalAI's worker lives on between submissions. `stamp` notices reference data that was replaced."""
    stated = load_json(read_member(reference, PHASE_FILE))
    not_before = datetime.fromisoformat(stated["not_before"]) if "not_before" in stated else None
    return Phase(Challenge.open(reference), stated["split"] == split_name(True), stated.get("columns"), not_before)
