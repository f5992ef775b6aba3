"""A facade for torchmetrics' detection metric: `from detval.torchmetrics import MeanAveragePrecision`."""

from detval.torchmetrics.metric import MeanAveragePrecision, mean_average_precision

__all__ = ["MeanAveragePrecision", "mean_average_precision"]
