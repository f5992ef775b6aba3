"""Bytes and syntax, with no knowledge of annotations."""
