"""Runs detection models over a data set's images. Their libraries are imported only then."""

from detval.prediction.api import predict
from detval.prediction.predictions import Predictions, Run

__all__ = ["Predictions", "Run", "predict"]
