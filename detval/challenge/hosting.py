"""What the exported scoring programs call. Participants can read all that these print, write and return."""

import functools
import json
import math
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detval.challenge.folder import Challenge, read_member, split_name
from detval.challenge.scoring import Score, score
from detval.display.terminal import print_warnings
from detval.errors import InputError
from detval.io.documents import load_json
from detval.runtime.output import write_text

# It lies in the reference data, because EvalAI has one program for all phases and reference data for each.
PHASE_FILE = "phase.json"


def columns_of(metrics: Mapping[str, float]) -> dict[str, float]:
    """Platforms store only finite numbers, and CodaLab splits its lines at colons."""
    return {re.sub(r"[^A-Za-z0-9]", "_", name): value for name, value in metrics.items() if math.isfinite(value)}


def run_program(input_folder: str, output_folder: str) -> int:
    """Codabench's and CodaLab's contract. Returns the exit status."""
    try:
        result = _score(os.path.join(input_folder, "ref"), os.path.realpath(os.path.join(input_folder, "res")))
        columns, output = columns_of(result.metrics), Path(output_folder)
        write_text(output / "scores.json", json.dumps(columns))
        # Without an exponent, which YAML would read as text.
        write_text(output / "scores.txt", "".join(f"{key}: {value:.12f}\n" for key, value in columns.items()))
        write_text(output / "detailed_results.html", f'<!doctype html><meta charset="utf-8">{result._repr_html_()}')
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


def evaluate(test_annotation_file: str, user_annotation_file: str, phase_codename: str, **kwargs: Any) -> Any:
    """EvalAI's contract. A refusal is an exception, which the worker reports; an exit would end the worker."""
    result = _score(test_annotation_file, user_annotation_file)
    columns = columns_of(result.metrics)
    return {"result": [{result.extras["split"]: columns}], "submission_result": columns}


def _score(reference: str, submission: str) -> Score:
    status = os.stat(reference) if os.path.exists(reference) else None
    challenge, private = _phase(os.path.abspath(reference), status and (status.st_mtime_ns, status.st_size))
    result = score(challenge, submission, private=private)
    print(result, end="")
    print_warnings(result.warnings)
    return result


@functools.lru_cache(maxsize=4)
def _phase(reference: str, stamp: object) -> tuple[Challenge, bool]:
    """EvalAI's worker lives on between submissions. `stamp` notices reference data that was replaced."""
    phase = load_json(read_member(reference, PHASE_FILE))
    return Challenge.open(reference), phase == {"split": split_name(True)}
