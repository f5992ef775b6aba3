"""detval compare"""

from typing import Any

import click

from detval.cli import options
from detval.cli.outputs import Outputs
from detval.errors import InputError

GATE_FAILED = 3


@click.command("compare")
@click.argument("ground_truth", metavar="GT")
@click.argument("checkpoints", metavar="DT...", nargs=-1, required=True)
@options.evaluation
@click.option("--metric", help="The metric to rank by, such as AP50.  [default: the headline AP]")
@click.option("--baseline", metavar="DT", help="The checkpoint that the others are set against.  [default: the first]")
@click.option("--margin", type=float, help="Exit with 3 if a checkpoint is below the baseline by more, such as 0.005.")
@click.option("--significant", is_flag=True, help="With --margin: only if the difference's whole interval is.")
@click.option("--bootstrap", type=int, default=1000, show_default=True, metavar="N", help="Resamples of the images.")
@options.resampling
@options.output("--json", "Write everything as JSON.")
@options.output("--csv", "Write the ranking as CSV.")
@options.output("--markdown", "Write the tables as Markdown.")
@options.plots
def command(
    ground_truth: str, checkpoints: tuple[str, ...], margin: float | None, significant: bool, **values: Any
) -> None:
    """Rank the checkpoints DT... and say which differences are real."""
    from detval.display.table import csv_text, printable, tables_markdown
    from detval.display.terminal import progress
    from detval.io.documents import json_text
    from detval.workflows.compare import compare

    outputs = Outputs(values)
    options.require_with("significant", ["margin"])
    if margin is not None and not 0 <= margin <= 1:
        raise InputError(f"--margin: found {margin:g}, expected a share from 0 to 1, such as 0.005")
    if margin is not None and values["baseline"] is None:
        values["baseline"] = checkpoints[0]  # The one typed first, whatever the natural order.
    with progress():
        comparison = compare(ground_truth, checkpoints, **options.given(values))
    failed = [] if margin is None else comparison.regressions(margin, significant)
    gate = {} if margin is None else {"gate": {"margin": margin, "significant": significant, "failed": failed}}

    outputs.write("json", lambda: json_text(comparison.to_dict() | gate))
    outputs.write("csv", lambda: csv_text(comparison.table()))
    outputs.write("markdown", lambda: tables_markdown(comparison.tables(), comparison.sources))
    outputs.plot(comparison)
    outputs.show(lambda: str(comparison), comparison.warnings)
    for name in failed:
        loss = -comparison.difference(name).value
        message = (
            f"{name} is below {comparison.baseline} by {loss:.4f} {comparison.metric}, past the margin of {margin:g}"
        )
        click.echo(f"gate failed: {printable(message)}", err=True)
    if failed:
        raise SystemExit(GATE_FAILED)
