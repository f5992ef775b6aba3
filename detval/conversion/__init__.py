"""Ground truth or detections in any format that detval reads, written in another."""

from detval.conversion.api import Conversion, convert

__all__ = ["Conversion", "convert"]
