"""detval compare"""

from typing import Any

import click

from detval.cli import options
from detval.cli.outputs import Outputs
from detval.options import ComparisonOptions

GATE_FAILED = 3


@click.command("compare")
@click.argument("ground_truth", metavar="GT")
@click.argument("checkpoints", metavar="DT...", nargs=-1, required=True)
@options.evaluation
@options.of(ComparisonOptions)
@click.option("--margin", type=float, help="Exit with 3 if a checkpoint is worse than the baseline by more than this.")
@click.option("--significant", is_flag=True, help="With --margin: only if the difference's whole interval is.")
@options.output("--json", "Write everything as JSON.")
@options.output("--csv", "Write the ranking as CSV.")
@options.output("--markdown", "Write the tables as Markdown.")
@options.plots
def command(
    ground_truth: str, checkpoints: tuple[str, ...], margin: float | None, significant: bool, **values: Any
) -> None:
    """Rank the checkpoints DT... and say which differences are real."""
    from detval.display.table import csv_text, tables_markdown
    from detval.display.terminal import print_lines, progress
    from detval.io.documents import json_text
    from detval.workflows.compare import compare, require_margin

    outputs = Outputs(values)
    options.require_with("significant", ["margin"])
    if margin is not None:
        require_margin(margin)
        if values["baseline"] is None and len(checkpoints) > 1:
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
    side = "below" if comparison.criterion.sign > 0 else "above"
    for name in failed:
        loss = f"{abs(comparison.difference(name).value):.4f} {comparison.metric}"
        message = f"gate failed: {name} is {side} {comparison.baseline} by {loss}, past the margin of {margin:g}"
        print_lines([message], to_errors=True)
    if failed:
        raise SystemExit(GATE_FAILED)
