"""Label Studio's JSON, JSON-MIN, CSV and TSV exports."""

from detval.formats.labelstudio.reader import probe, read

__all__ = ["probe", "read"]
