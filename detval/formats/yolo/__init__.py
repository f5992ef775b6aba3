"""YOLO's label and prediction files, and Ultralytics' data.yaml."""

from detval.formats.yolo.reader import probe, read

__all__ = ["probe", "read"]
