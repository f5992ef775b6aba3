"""Boxes in a table."""

from detval.formats.csv.reader import probe, read

__all__ = ["probe", "read"]
