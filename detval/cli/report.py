"""detval report"""

from typing import Any

import click

from detval.cli import options
from detval.cli.outputs import Outputs
from detval.options import ComparisonOptions, PageOptions


@click.command("report")
@click.argument("ground_truth", metavar="GT")
@click.argument("detections", metavar="[DT]...", nargs=-1)
@click.option("-o", "--output", "html_path", metavar="FILE|-", required=True, help="The HTML file to write.")
@options.of(PageOptions)
@options.evaluation
@options.of(ComparisonOptions)
def command(ground_truth: str, detections: tuple[str, ...], **values: Any) -> None:
    """Write one self-contained HTML page on the detections DT, or on several checkpoints.

    It leads from each class's score to the mistakes behind it, which --images shows on their photos. Given only one
    file, it reports on that as a classifier's table.
    """
    from detval.display.terminal import progress
    from detval.reporting import make_report

    outputs = Outputs(values)
    with progress():
        page = make_report(ground_truth, detections or None, **options.given(values))
    outputs.write("html", page.html)
    outputs.show(lambda: "", page.warnings)
