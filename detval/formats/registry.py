"""The formats. This table imports nothing, so that the command line can list them at no cost.

A format is one line here and one module in this package, which has:

- `probe(request)`: a `Claim` for each set of the source's files that it could read;
- `read(files, request)`: the `Records` of one claim's files. What they leave open goes to `request.choices`;
- if it `writes`, a submodule `writer` with `write(export, path)`, which reading does not import.
"""

import importlib
from types import ModuleType
from typing import Literal, NamedTuple

Side = Literal["ground truth", "detections"]

_TRUTH: tuple[Side, ...] = ("ground truth",)
_DETECTIONS: tuple[Side, ...] = ("detections",)
_BOTH = _TRUTH + _DETECTIONS


class Format(NamedTuple):
    name: str
    kinds: tuple[str, ...]  # The kinds of file that its probe looks at: see `io.kinds`.
    sides: tuple[Side, ...]
    writes: Literal["file", "new folder"] | None = None
    benchmark: str = ""  # Whose official numbers the protocol that it selects gives.

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(f"detval.formats.{self.name}")

    @property
    def writer(self) -> ModuleType:
        return importlib.import_module(f"detval.formats.{self.name}.writer")


FORMATS = (
    Format("coco", ("json",), _BOTH, writes="file"),
    Format("voc", ("xml", "text"), _BOTH, writes="new folder"),
    Format("yolo", ("text", "yaml"), _BOTH, writes="new folder"),
    Format("ndjson", ("json",), _TRUTH),
    Format("text", ("text",), _BOTH),
    Format("csv", ("table", "frame", "json", "text"), _BOTH),
    Format("cvat", ("xml",), _TRUTH),
    Format("labelme", ("json",), _TRUTH),
    Format("labelstudio", ("json", "table"), _TRUTH),
    Format("createml", ("json",), _BOTH),
    Format("dota", ("text",), _BOTH, benchmark="DOTA"),
    Format("keras", ("text",), _TRUTH),
    Format("via", ("json", "table"), _TRUTH),
    Format("datumaro", ("json",), _TRUTH),
    Format("kitti", ("text",), _BOTH),
    Format("mot", ("text",), _BOTH),
    Format("visdrone", ("text",), _BOTH),
    Format("darknet", ("json", "text"), _DETECTIONS),
    Format("crowdhuman", ("json",), _BOTH, benchmark="CrowdHuman"),
    Format("pickle", ("pickle",), _DETECTIONS),
    Format("per_image", ("json",), _BOTH),
    Format("array", ("array",), _DETECTIONS),
)


def formats_of(side: Side) -> dict[str, Format]:
    return {own.name: own for own in FORMATS if side in own.sides}


def writable_formats() -> dict[str, Format]:
    return {own.name: own for own in FORMATS if own.writes}
