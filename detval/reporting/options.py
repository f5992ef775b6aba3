"""The options of a report."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from detval.options import IOU_TYPE, PROTOCOL, EvaluationOptions
from detval.runtime.declared import Option
from detval.runtime.output import PathLike

if TYPE_CHECKING:
    from detval.engine.protocol import Protocol


class ReportOptions(EvaluationOptions, total=False):
    protocol: Annotated["str | Protocol | None", PROTOCOL._replace(choices=())]
    iou_type: Annotated[str | None, IOU_TYPE]
    title: Annotated[str | None, Option("The page's heading.", "the name of what was scored")]
    at_iou: Annotated[float | None, Option("The IoU of the curves, errors and images.", "0.5")]
    score_threshold: Annotated[float | None, Option("Of the confusion matrix and the images.", "the best F1's")]
    slices: Annotated[
        PathLike | Mapping[Any, Any] | None,
        Option("Also score subsets of the images, named by a field or a table.", metavar="FIELD|FILE"),
    ]
    metric: Annotated[str | None, Option("The metric to rank checkpoints by.", "the headline AP")]
    baseline: Annotated[
        PathLike | None, Option("The checkpoint that the others are set against.", "the first", metavar="DT")
    ]
    bootstrap: Annotated[int | None, Option("Resamples of the images.", "1000, or none for one DT", metavar="N")]
    seed: Annotated[int | None, Option("Of the resampling.", "0")]
    confidence: Annotated[float | None, Option("Of the intervals.", "0.95")]
    groups: Annotated[
        PathLike | Mapping[Any, Any] | None,
        Option("Resample whole groups of images, such as videos.", metavar="FIELD|FILE"),
    ]
