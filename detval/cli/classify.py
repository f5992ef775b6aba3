"""detval classify"""

from typing import TYPE_CHECKING, Any

import click

from detval.cli import options
from detval.cli.outputs import Outputs
from detval.errors import import_extra
from detval.options import INTERPOLATIONS

if TYPE_CHECKING:
    from detval.classification import ClassificationResult


@click.command("classify")
@click.argument("file")
@click.option("--label-column", metavar="NAME", help="The true labels.  [default: label, y_true, target, ...]")
@click.option("--prediction-column", metavar="NAME", help="The predicted labels.  [default: prediction, y_pred, ...]")
@click.option("--score-columns", metavar="LIST", callback=options.list_or_file, help="[default: score, or one a class]")
@click.option("--label-separator", help="Between the labels of a multi-label cell.  [default: | or ; if there is one]")
@click.option("--positive", metavar="CLASS", help="The positive class of a binary task.")
@click.option("--score-threshold", type=float, help="For binary and multi-label scores.  [default: 0.5]")
@click.option("--beta", type=float, help="Add F-beta.")
@click.option("--top-k", type=int, multiple=True, help="For top-k accuracy; may be repeated.")
@options.choice("--interpolation", INTERPOLATIONS[:4], "Of AP.  [default: none]")
@options.choice("--normalise", ("truth", "prediction", "all"), "Show the confusion matrix as shares of these.")
@options.threads
@options.output("--json", "Write the result as JSON, at full precision.")
@options.output("--csv", "Write a row for each class.")
@click.option("--report", "report_path", metavar="FILE", help="Write an HTML report.")
@options.plots
def command(file: str, normalise: str | None, top_k: tuple[int, ...], **values: Any) -> None:
    """Score a classifier from a table of true labels, with predicted labels or scores."""
    from detval.classification import classify_file
    from detval.display.result_tables import confusion_table
    from detval.display.table import csv_text, tables_text
    from detval.display.terminal import progress
    from detval.io.documents import json_text

    outputs = Outputs(values)
    if outputs.has("report"):
        import_extra("jinja2", "plot")
    with progress():
        result = classify_file(file, top_k=top_k or None, **options.given(values))
    tables, extras = result.tables(), {}
    if result.task != "multi-label":
        matrix = result.confusion_matrix()
        tables.insert(0, confusion_table(matrix, by=normalise))
        extras["confusion"] = matrix.to_dict(normalise)
    outputs.write("json", lambda: json_text(result.to_dict() | extras))
    outputs.write("csv", lambda: csv_text(result.class_table()))
    outputs.plot(result)
    outputs.write("report", lambda: _report(result))
    outputs.show(lambda: tables_text(tables, result.sources), result.warnings)


def _report(result: "ClassificationResult") -> str:
    from detval.reporting.classification import classification_page

    return classification_page(result, None).html()
