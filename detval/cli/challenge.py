"""detval challenge"""

import os
from typing import Any

import click

from detval.cli import options
from detval.cli.main import REFUSED
from detval.cli.outputs import Outputs
from detval.options import ChallengeOptions, ExportOptions, RankOptions, ScoreOptions


@click.group("challenge")
def command() -> None:
    """Run a leaderboard: split the images, then check, score and rank submissions."""


@command.command("create")
@click.argument("ground_truth", metavar="GT")
@click.argument("folder")
@options.of(ChallengeOptions)
@options.evaluation
def create(ground_truth: str, folder: str, **values: Any) -> None:
    """Make a challenge of the ground truth GT in a new FOLDER. Hand out only FOLDER/kit."""
    from detval import challenge
    from detval.display.result_tables import describe
    from detval.display.table import source_lines
    from detval.display.terminal import print_lines, print_warnings, progress
    from detval.errors import plural

    with progress():
        made = challenge.create(ground_truth, folder, **options.given(values))
    public, private = (int(made.has(side).sum()) for side in (False, True))
    withdrawn = int(made.kit.is_withdrawn.sum())
    lines = [
        f"Protocol: {describe(made.kit.protocol)}. Entries are ranked by {made.kit.metric}.",
        f"Split: {plural(public, 'public image')} and {private:,} private.",
        *([f"Withdrawn: {plural(withdrawn, 'image')}, on which detections are not scored."] if withdrawn else []),
        *source_lines({"ground_truth": made.truth.choices.to_dict()}),
        f"Give participants {os.path.join(folder, 'kit')}, and keep the rest of {folder} secret.",
    ]
    print_lines(lines)
    print_warnings(made.warnings)


@command.command("validate")
@click.argument("kit")
@click.argument("submission")
@options.threads
@options.output("--json", "Write the problems and warnings as JSON.")
def validate(kit: str, submission: str, **values: Any) -> None:
    """Check a SUBMISSION against a challenge's KIT. Exit with 2 if scoring would refuse it."""
    from detval import challenge
    from detval.io.documents import json_text

    outputs = Outputs(values)
    report = challenge.validate(kit, submission, **values)
    outputs.write("json", lambda: json_text(report.to_dict()))
    outputs.show(lambda: str(report), report.warnings)
    if not report.is_valid:
        raise SystemExit(REFUSED)


@command.command("score")
@click.argument("folder")
@click.argument("submission")
@options.of(ScoreOptions)
@options.output("--json", "Write the result as JSON, at full precision.")
def score(folder: str, submission: str, **values: Any) -> None:
    """Score a SUBMISSION: JSON, CSV or text files, which may be gzipped or in a zip."""
    from detval import challenge
    from detval.io.documents import json_text

    outputs = Outputs(values)
    result = challenge.score(folder, submission, **values)
    outputs.write("json", lambda: json_text(result.to_dict()))
    outputs.show(lambda: str(result), result.warnings)


@command.command("rank")
@click.argument("folder")
@click.argument("submissions")
@options.of(RankOptions)
@options.output("--json", "Write everything as JSON.")
@options.output("--csv", "Write the ranking as CSV.")
@options.output("--html", "Write the leaderboard as a static page.")
def rank(folder: str, submissions: str, **values: Any) -> None:
    """Rank each file or folder in SUBMISSIONS. Those that were scored before are not scored again."""
    from detval import challenge
    from detval.display.table import csv_text
    from detval.display.terminal import progress
    from detval.io.documents import json_text

    outputs = Outputs(values)
    with progress():
        board = challenge.rank(folder, submissions, **values)
    outputs.write("json", lambda: json_text(board.to_dict()))
    outputs.write("csv", lambda: csv_text(board.table()))
    outputs.write("html", board.html)
    outputs.show(lambda: str(board), board.warnings)


@command.command("export")
@click.argument("folder")
@click.argument("destination")
@options.of(ExportOptions)
def export(folder: str, destination: str, **values: Any) -> None:
    """Write what to upload to Codabench, CodaLab, EvalAI and Kaggle into a new folder, DESTINATION."""
    from detval import challenge
    from detval.display.terminal import print_lines, print_warnings

    files = challenge.export(folder, destination, **values)
    print_lines(map(str, files))
    print_warnings(files.warnings)
