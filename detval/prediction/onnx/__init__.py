"""Detectors that were exported to ONNX. A graph does not say what its inputs and outputs mean: its exporter does."""
