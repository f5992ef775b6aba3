"""What the summary metrics need of each class. Classes that were scored apart join into the same bits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detval.data.catalog import Classes
from detval.engine.accumulation import Tally
from detval.engine.curves import ultralytics_operating_point
from detval.engine.protocol import Protocol
from detval.engine.summary import Metric, Summary, metrics_of
from detval.runtime.arrays import Floats


class ClassScores(NamedTuple):
    tally: Tally  # Unweighted, and with its samples where AP is a mean of them.
    swept: dict[Metric, Floats]  # 1 x class
    by_confidence: Floats | None  # Where the summary has Ultralytics' precision and recall: see `by_confidence`.

    @staticmethod
    def join(parts: Sequence["ClassScores"]) -> "ClassScores":
        tallies = [part.tally for part in parts]
        tally = Tally(
            np.concatenate([own.ap for own in tallies], axis=2),
            np.concatenate([own.recall for own in tallies], axis=2),
            np.concatenate([own.positives for own in tallies], axis=2),
            np.concatenate([own.samples for own in tallies], axis=1),
            np.concatenate([own.sample_places for own in tallies], axis=1),
        )
        swept = {metric: np.hstack([part.swept[metric] for part in parts]) for metric in parts[0].swept}
        sampled = [part.by_confidence for part in parts if part.by_confidence is not None]
        return ClassScores(tally, swept, np.hstack(sampled) if sampled else None)

    def metrics(self, protocol: Protocol, classes: Classes) -> dict[str, float]:
        metrics = metrics_of(protocol)
        summary = Summary(protocol, classes, metrics, self.tally, lambda metric, _: self.swept[metric])
        values = {metric.name: summary.exact(metric) for metric in metrics}
        if self.by_confidence is not None:
            values["precision"], values["recall"] = ultralytics_operating_point(*self.by_confidence)
        return values
