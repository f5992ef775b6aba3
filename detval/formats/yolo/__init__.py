"""YOLO's label and prediction files, and Ultralytics' data.yaml."""

from detval.formats.yolo.reader import probe, read
from detval.formats.yolo.writer import write

__all__ = ["probe", "read", "write"]
