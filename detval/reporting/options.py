"""The options of a report."""

from typing import Annotated

from detval.engine.protocol import Protocol
from detval.options import IOU_TYPE, PROTOCOL, CompareOptions, PageOptions


class ReportOptions(CompareOptions, PageOptions, total=False):
    protocol: Annotated[str | Protocol | None, PROTOCOL._replace(choices=())]
    iou_type: Annotated[str | None, IOU_TYPE]
