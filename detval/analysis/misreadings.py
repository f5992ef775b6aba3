"""Why AP is near zero: the AP that the detections would get if they were read in each likely other way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from detval.data.boxes import split_box_format
from detval.data.records import Records
from detval.errors import InputError
from detval.geometry.crowding import CrowdedImageError
from detval.io.values import are_fractions
from detval.runtime.interface import flag_of

Options = dict[str, Any]

_BOX_READINGS = {
    "xyxy": "two corners",
    "xywh": "a corner and a size",
    "cxcywh": "a centre and a size",
    "yxyx": "two corners, with the axes swapped",
    "yxhw": "a corner and a size, with the axes swapped",
}
_CLASS_READINGS: dict[str, Options] = {
    "classes one too low": {"class_offset": 1},
    "classes one too high": {"class_offset": -1},
    "classes as indexes from 0": {"join_classes": "index"},
    "classes as indexes from 1": {"join_classes": "index", "class_offset": -1},
    "COCO's 80 class indexes, for its 91 ids": {"join_classes": "coco80"},
    "COCO's 91 class ids, for its 80 indexes": {"join_classes": "coco91"},
}


@dataclass(frozen=True)
class Misreading:
    description: str
    options: Options  # The keyword arguments of `evaluate` that read the detections so.
    ap: float  # NaN if this reading is refused
    refusal: str | None = None

    @property
    def flags(self) -> str:
        """The same options for the command line."""
        return " ".join(f"{flag_of(name)}={value}" for name, value in self.options.items())


def try_misreadings(records: Records, score: Callable[[Options], float], tries_boxes: bool) -> list[Misreading]:
    """The reading as written, then the others from the best down. `score` raises InputError to refuse one."""

    def attempt(description: str, options: Options) -> Misreading:
        try:
            return Misreading(description, options, score(options))
        except InputError as error:
            if isinstance(error, CrowdedImageError) and not options:  # That is no misreading, and each try is slow.
                raise
            return Misreading(description, options, np.nan, str(error))

    def merit(reading: Misreading) -> float:
        return -1.0 if reading.ap != reading.ap else reading.ap

    written = attempt("as written", {})
    by_class = [attempt(*reading) for reading in _CLASS_READINGS.items()] if records.class_naming != "name" else []
    by_box = [attempt(*reading) for reading in _box_readings(records)] if tries_boxes else []
    others = [*by_box, *by_class]
    if max(map(merit, [written, *others])) < 0.1:  # There may be two mistakes at once.
        pairs = (
            attempt(f"{box.description}; {label.description}", box.options | label.options)
            for box in by_box
            for label in by_class
            if label.refusal is None or written.refusal is not None
        )
        others += sorted((pair for pair in pairs if pair.refusal is None), key=merit, reverse=True)[:3]
    # One that gives the same AP above 0 changes nothing.
    others = [reading for reading in others if not 0 < reading.ap == written.ap]
    return [written, *sorted(others, key=merit, reverse=True)]


def _box_readings(records: Records) -> Iterator[tuple[str, Options]]:
    if records.boxes is None:
        return
    suffix = "n" * are_fractions(records.boxes)
    for layout, description in _BOX_READINGS.items():
        if (layout, bool(suffix)) != split_box_format(records.box_format):
            yield (
                f"{'normalised boxes' if suffix else 'boxes'} as {description}",
                {"detection_box_format": layout + suffix},
            )
