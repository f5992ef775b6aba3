"""The options that say how to read and join files. They have the same names on the command line."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from detval import options
from detval.errors import InputError, quote, require_choice
from detval.io.keys import Key
from detval.runtime.output import PathLike
from detval.runtime.threads import thread_count

_CHOICES = {
    "ground_truth_format": options.GROUND_TRUTH_FORMATS,
    "detection_format": options.DETECTION_FORMATS,
    "iou_type": options.IOU_TYPES,
    "box_format": options.BOX_FORMATS,
    "detection_box_format": options.BOX_FORMATS,
    "angle_format": options.ANGLE_FORMATS,
    "join_images": options.IMAGE_JOINS,
    "join_classes": options.CLASS_JOINS,
}


@dataclass(frozen=True)
class Reading:
    """None leaves each choice to the files. docs/formats.md describes the options."""

    iou_type: str | None = None  # Geometry that this does not need is skipped.
    threads: int | None = None
    names: PathLike | Sequence[str] | Mapping[int, str] | None = None
    box_format: str | None = None
    angle_format: str | None = None

    ground_truth_format: str | None = None
    image_set: PathLike | Sequence[Key] | None = None
    images: PathLike | None = None
    image_sizes: PathLike | Mapping[Key, Any] | None = None
    image_labels: PathLike | None = None
    hierarchy: PathLike | None = None

    detection_format: str | None = None
    detection_box_format: str | None = None
    join_images: str | None = None
    join_classes: str | None = None
    class_offset: int | None = None
    drop_unknown_classes: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None:
                require_choice(name, value, choices)
        if self.class_offset is not None and not isinstance(self.class_offset, Integral):
            raise InputError(f"class_offset: found {quote(self.class_offset)}, expected a whole number")
        for name in self.given(("images", "image_labels", "hierarchy")):
            if not is_path(value := getattr(self, name)) or value == "":
                raise InputError(f"{name}: found {quote(value)}, expected a path")
        object.__setattr__(self, "threads", thread_count(self.threads))

    @staticmethod
    def of(given: Mapping[str, Any], refused: Sequence[str] = ()) -> "Reading":
        """From a public function's remaining keyword arguments, among which a misspelled one ends up."""
        known = [field.name for field in fields(Reading) if field.name not in refused]
        if unknown := [name for name in given if name not in known]:
            raise TypeError(
                f"found the unexpected keyword argument {unknown[0]!r}; docs/python-api.md lists the options"
            )
        return Reading(**given)

    @property
    def workers(self) -> int:
        return self.threads or 1

    def given(self, names: Sequence[str]) -> list[str]:
        """Those of the named options that are set."""
        return [name for name in names if getattr(self, name) is not None]


GROUND_TRUTH_OPTIONS = ("ground_truth_format", "image_set", "images", "image_sizes", "image_labels", "hierarchy")
DETECTION_OPTIONS = ("detection_format", "detection_box_format", "join_images", "join_classes", "class_offset")


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)
