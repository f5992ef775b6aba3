"""COCO and LVIS JSON: documents, lists of results, and JSON Lines."""

from detval.formats.coco.reader import probe, read
from detval.formats.coco.writer import write

__all__ = ["probe", "read", "write"]
