"""detval challenge"""

import os
from typing import Any

import click

from detval.cli import options
from detval.cli.main import REFUSED
from detval.cli.outputs import Outputs
from detval.options import EvaluationOptions

_GUESSABLE_SEED = 2**64

_private = click.option("--private", is_flag=True, help="Use the private images instead of the public ones.")


def _limit(name: str, help: str) -> options.Decorator:
    return click.option(f"--limit-{name}", type=int, metavar="N", help=help)


@click.group("challenge")
def command() -> None:
    """Run a leaderboard: split the images, then check, score and rank submissions."""


@command.command("create")
@click.argument("ground_truth", metavar="GT")
@click.argument("folder")
@click.option("--private", type=float, default=0.5, show_default=True, help="The share of images that are private.")
@click.option("--seed", type=int, help="Of the split, which it gives away.  [default: random and secret]")
@click.option("--groups", metavar="FIELD|FILE", help="Keep groups of images together, such as videos.")
@click.option("--name", help="The title of the kit and the leaderboard.")
@_limit("bytes", "The largest submission.  [default: 500,000,000]")
@_limit("unpacked-bytes", "The largest submission when unpacked.  [default: 1,000,000,000]")
@_limit("files", "The most files in a submission.  [default: 5,000]")
@_limit("detections", "The most detections in a submission.  [default: 10,000,000]")
@options.protocol
@options.of(EvaluationOptions, but=("classes", "detection_format", "detection_columns", "detection_names"))
def create(ground_truth: str, folder: str, **values: Any) -> None:
    """Make a challenge of the ground truth GT in a new FOLDER. Hand out only FOLDER/kit."""
    from detval import challenge
    from detval.display.result_tables import describe
    from detval.display.table import printable, tables_text
    from detval.display.terminal import print_warnings, progress
    from detval.errors import plural

    with progress():
        made = challenge.create(ground_truth, folder, **options.given(values))
    private = int(made.is_private.sum())
    click.echo(f"Protocol: {describe(made.kit.protocol)}")
    click.echo(f"Split: {plural(len(made.is_private) - private, 'public image')} and {private:,} private.")
    click.echo(tables_text([], {"ground_truth": made.truth.choices.to_dict()}), nl=False)
    click.echo(printable(f"Give participants {os.path.join(folder, 'kit')}, and keep the rest of {folder} secret."))
    print_warnings(made.truth.warnings)
    if private and values["seed"] is not None and values["seed"] < _GUESSABLE_SEED:
        print_warnings(["Whoever guesses this seed can work out the split. Without --seed, a secret one is drawn."])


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
@_private
@click.option("--per-class", is_flag=True, help="Add each class's AP, which shows the classes that the split lacks.")
@options.threads
@options.output("--json", "Write the result as JSON, at full precision.")
def score(folder: str, submission: str, **values: Any) -> None:
    """Score a SUBMISSION: JSON, VOC result files or a zip of either."""
    from detval import challenge
    from detval.io.documents import json_text

    outputs = Outputs(values)
    result = challenge.score(folder, submission, **values)
    outputs.write("json", lambda: json_text(result.to_dict()))
    outputs.show(lambda: str(result), result.warnings)


@command.command("rank")
@click.argument("folder")
@click.argument("submissions")
@_private
@click.option("--metric", help="The metric to rank by, such as AP50.  [default: the headline AP]")
@click.option("--bootstrap", type=int, default=1000, show_default=True, metavar="N", help="Resamples of the images.")
@click.option("--seed", type=int, default=0, show_default=True, help="Of the resampling.")
@click.option("--confidence", type=float, default=0.95, show_default=True, help="Of the intervals.")
@click.option("--store", metavar="PATH", help="Where finished scores are kept.  [default: FOLDER/scores]")
@options.threads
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
    outputs.show(lambda: str(board))


@command.command("export")
@click.argument("folder")
@click.argument("destination")
@options.choice("--platform", ("codabench", "codalab", "evalai"), "[default: all three]")
@click.option("--private", is_flag=True, help="Add reference data for a final phase, which reports private scores.")
def export(folder: str, destination: str, **values: Any) -> None:
    """Write scoring programs for Codabench, CodaLab and EvalAI into a new folder, DESTINATION."""
    from detval import challenge
    from detval.display.table import printable

    for path in challenge.export(folder, destination, **values):
        click.echo(printable(str(path)))
