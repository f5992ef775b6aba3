"""Runs detection checkpoints over a data set's images. torch is imported only then."""

from detval.prediction.api import Predictions, Run, predict

__all__ = ["Predictions", "Run", "predict"]
