"""COCO and LVIS JSON: documents, lists of results, and JSON Lines."""

from detval.formats.coco.reader import probe, read

__all__ = ["probe", "read"]
