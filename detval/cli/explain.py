"""detval explain"""

from typing import Any

import click

from detval.cli import options
from detval.cli.outputs import Outputs
from detval.options import PROTOCOLS


@click.command("explain")
@click.argument("ground_truth", metavar="GT")
@click.argument("detections", metavar="DT")
@options.evaluation
@click.option("--at-iou", type=float, help="The IoU of the errors and the calibration.  [default: 0.5]")
@options.choice("--versus", PROTOCOLS, "The protocol to show the way to.  [default: coco, or from coco voc07]")
@click.option("--slices", metavar="FIELD|FILE", help="Also score subsets of the images, named by a field or a table.")
@options.output("--json", "Write everything as JSON.")
@options.plots
def command(ground_truth: str, detections: str, **values: Any) -> None:
    """Say where AP is lost, why it is near zero, and why other tools disagree."""
    from detval.display.terminal import progress
    from detval.io.documents import json_text
    from detval.workflows.explain import explain

    outputs = Outputs(values)
    with progress():
        explanation = explain(ground_truth, detections, **options.given(values))
    outputs.write("json", lambda: json_text(explanation.to_dict()))
    outputs.plot(explanation)
    outputs.show(lambda: str(explanation), explanation.warnings)
