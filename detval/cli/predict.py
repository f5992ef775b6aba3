"""detval predict"""

from typing import Any

import click

from detval.cli import options
from detval.options import PredictionOptions


@click.command("predict")
@click.argument("ground_truth", metavar="GT")
@click.argument("checkpoints", metavar="RUN_FOLDER|CHECKPOINT...", nargs=-1, required=True)
@click.option("--output", metavar="FOLDER", required=True, help="Gets each checkpoint's results, timing and settings.")
@options.of(PredictionOptions)
def command(ground_truth: str, checkpoints: tuple[str, ...], **values: Any) -> None:
    """Run checkpoints over the images of GT, without scoring them.

    The results are for `detval eval` and `detval compare`. This needs the torch extra.
    """
    from detval.display.terminal import print_text, print_warnings, progress
    from detval.prediction import predict

    with progress():
        predictions = predict(ground_truth, checkpoints, **options.given(values))
    print_text(str(predictions))
    print_warnings(predictions.warnings)
