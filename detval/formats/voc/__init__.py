"""PASCAL VOC: XML annotations, and the devkit's result files."""

from detval.formats.voc.reader import probe, read

__all__ = ["probe", "read"]
