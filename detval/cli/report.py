"""detval report"""

from typing import Any

import click

from detval.cli import options
from detval.cli.outputs import Outputs


@click.command("report")
@click.argument("ground_truth", metavar="GT")
@click.argument("detections", metavar="[DT]...", nargs=-1)
@click.option("-o", "--output", "html_path", metavar="FILE|-", required=True, help="The HTML file to write.")
@click.option("--title", help="The page's heading.  [default: the name of what was scored]")
@options.evaluation
@click.option("--at-iou", type=float, help="The IoU of the curves, errors and images.  [default: 0.5]")
@click.option("--score-threshold", type=float, help="Of the confusion matrix and the images.  [default: the best F1's]")
@click.option("--slices", metavar="FIELD|FILE", help="Also score subsets of the images, named by a field or a table.")
@click.option("--metric", help="The metric to rank checkpoints by.  [default: the headline AP]")
@click.option("--baseline", metavar="DT", help="The checkpoint that the others are set against.  [default: the first]")
@click.option("--bootstrap", type=int, metavar="N", help="Resamples of the images.  [default: 1000; none for one DT]")
@options.resampling
def command(ground_truth: str, detections: tuple[str, ...], **values: Any) -> None:
    """Write one self-contained HTML page on the detections DT, or on several checkpoints.

    With --images it also shows the worst images and the likeliest labelling mistakes. Given only one file, it
    reports on that as a classifier's table.
    """
    from detval.display.terminal import progress
    from detval.reporting import make_report

    outputs = Outputs(values)
    context = click.get_current_context()
    typed = {
        name: v
        for name, v in values.items()
        if context.get_parameter_source(name) != click.core.ParameterSource.DEFAULT
    }
    with progress():
        page = make_report(ground_truth, detections or None, **typed)
    outputs.write("html", page.html)
    outputs.show(lambda: "", page.warnings)
