"""detval benchmark"""

from typing import Any

import click

from detval.cli import options
from detval.cli.outputs import Outputs
from detval.options import BenchmarkOptions


@click.command("benchmark")
@click.argument("ground_truth", metavar="GT")
@click.argument("checkpoints", metavar="RUN_FOLDER|CHECKPOINT...", nargs=-1, required=True)
@click.option("--output", metavar="FOLDER", required=True, help="Gets each checkpoint's results, and the report.")
@options.protocol
@options.of(BenchmarkOptions)
@options.output("--json", "Write everything as JSON.")
@options.output("--csv", "Write the ranking as CSV.")
@options.output("--markdown", "Write the tables as Markdown.")
def command(ground_truth: str, checkpoints: tuple[str, ...], **values: Any) -> None:
    """Run the checkpoints of a training run on GT, and say which is best.

    Result files, ONNX files and Hugging Face detectors, by folder or name, may stand among them. A second run does
    only what is new. This needs the torch extra, and the plot extra for the report.
    """
    from detval.benchmarking import benchmark
    from detval.display.table import csv_text, tables_markdown
    from detval.display.terminal import progress
    from detval.io.documents import json_text

    outputs = Outputs(values)
    with progress():
        result = benchmark(ground_truth, checkpoints, **options.given(values))
    outputs.write("json", lambda: json_text(result.to_dict()))
    outputs.write("csv", lambda: csv_text(result.table()))
    outputs.write("markdown", lambda: tables_markdown(result.tables(), result.sources))
    outputs.show(lambda: str(result), result.warnings)
