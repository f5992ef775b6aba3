"""detval predict"""

import ast
from typing import Any

import click

from detval.cli import options
from detval.options import GroundTruthOptions


def _keywords(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """Each value is a Python literal, or else text."""
    keywords = {}
    for pair in pairs:
        key, equals, text = map(str.strip, pair.partition("="))
        if not equals or not key.isidentifier():
            raise click.BadParameter(f"found {pair!r}, expected KEY=VALUE, such as min_size=600")
        try:
            keywords[key] = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except (ValueError, SyntaxError, TypeError):
            keywords[key] = text
    return keywords


@click.command("predict")
@click.argument("ground_truth", metavar="GT")
@click.argument("checkpoints", metavar="CHECKPOINT...", nargs=-1, required=True)
@click.option("--output", metavar="FOLDER", required=True, help="Gets each checkpoint's results and timing.")
@click.option(
    "--architecture",
    metavar="NAME",
    required=True,
    help="One of torchvision's, such as fasterrcnn_resnet50_fpn, or a factory: module:function or file.py:function.",
)
@click.option(
    "--labels",
    metavar="id|from-1|from-0|coco|FILE",
    required=True,
    help="The model's labels are the data set's class ids, count its classes in order, are those of torchvision's "
    "COCO weights, or have the names in this file.",
)
@click.option(
    "--model-options",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_keywords,
    help="A keyword argument of the architecture, such as min_size=600. Repeat it for more.",
)
@click.option("--norm-eps", type=float, help="The epsilon of frozen batch normalisation, which weights do not store.")
@click.option("--device", help="Such as cpu, cuda:1 or mps.  [default: cuda if there is one, or else cpu]")
@click.option("--drop-unknown-classes", is_flag=True, help="Drop detections of classes that the ground truth lacks.")
@options.of(GroundTruthOptions, but=["threads"])
@click.option("--threads", type=int, help="Threads for torch to use on the CPU.  [default: torch's choice]")
def command(ground_truth: str, checkpoints: tuple[str, ...], **values: Any) -> None:
    """Run torchvision checkpoints over the images of GT.

    The results are for `detval eval` and `detval compare`. This needs the torch extra.
    """
    from detval.display.terminal import print_warnings, progress
    from detval.prediction import predict

    with progress():
        predictions = predict(ground_truth, checkpoints, **options.given(values))
    click.echo(str(predictions), nl=False)
    print_warnings(predictions.warnings)
