"""detval convert"""

from typing import Any

import click

from detval.cli import options
from detval.formats.registry import writable_formats
from detval.geometry.iou_types import IOU_TYPES
from detval.options import InputOptions


@click.command("convert")
@click.argument("source")
@click.argument("output")
@click.option("--to", type=click.Choice(list(writable_formats()), case_sensitive=False), required=True)
@click.option("--ground-truth", metavar="GT", help="SOURCE is detections, made on this ground truth.")
@options.choice("--iou-type", IOU_TYPES, "The shapes that YOLO rows hold.  [default: bbox]")
@click.option("--class-order", metavar="FILE", help="Number the classes as this names file or data.yaml does.")
@options.of(InputOptions)
def command(source: str, output: str, **values: Any) -> None:
    """Write ground truth or detections as COCO, VOC or YOLO.

    OUTPUT is a file for COCO, and otherwise a new or empty folder. Warnings count what the format cannot hold.
    """
    from detval.conversion import convert
    from detval.display.table import source_lines
    from detval.display.terminal import print_lines, print_warnings, progress

    with progress():
        conversion = convert(source, output, **options.given(values))
    print_lines([str(conversion), *source_lines(conversion.sources)])
    print_warnings(conversion.warnings)
