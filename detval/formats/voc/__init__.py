"""PASCAL VOC: XML annotations, and the devkit's result files."""

from detval.formats.voc.reader import probe, read
from detval.formats.voc.writer import write

__all__ = ["probe", "read", "write"]
