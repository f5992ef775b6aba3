"""What a format's probe and reader are given, and what a probe answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from detval.data.dataset import GroundTruth
from detval.formats.registry import Side
from detval.formats.shared.layout import box_files
from detval.geometry.iou_types import IOU_TYPES, IouType
from detval.io.files import File, Source
from detval.io.kinds import by_kind, json_keys
from detval.io.readings import Basis, Choices
from detval.runtime.threads import thread_count

# The options of `detval.options.InputOptions`. A protocol adds those of `api.reading_under`.
ReadingOptions = Mapping[str, Any]
Rows = list[list[str]]

_SAMPLED_FILES = 48


class Claim(NamedTuple):
    """Files that a format could read as one source. Of two claims to the same files, the firmer wins."""

    files: list[File]
    basis: Basis = Basis.STATED
    is_fallback: bool = False  # They do not look right. If nothing else is claimed, the reader will say what is wrong.
    covers: Sequence[File] = ()  # Further files that these describe, as a data.yaml describes labels.
    split: str | None = None
    is_certain: bool = False  # No other format can be meant, so later ones are not asked, or even imported.


@dataclass(frozen=True, eq=False)
class Request:
    """One source to read. What is looked up in it is kept, since every probe asks the same."""

    source: Source
    choices: Choices
    truth: GroundTruth | None = None  # Given if the source is detections.
    is_batch: bool = False  # One of a stream's, which must all be read alike.
    _json_keys: dict[File, frozenset[str]] = field(default_factory=dict)

    @property
    def is_detections(self) -> bool:
        return self.truth is not None

    @property
    def side(self) -> Side:
        return "detections" if self.is_detections else "ground truth"

    @property
    def iou_type(self) -> str | None:
        """Shapes that it does not need may be skipped. None asks for all."""
        return self.choices.options.get("iou_type")

    @property
    def needs(self) -> IouType | None:
        return IOU_TYPES.get(self.iou_type or "")

    @property
    def threads(self) -> int:
        return thread_count(self.choices.options.get("threads"))

    @property
    def format_option(self) -> str:
        return "detection_format" if self.is_detections else "ground_truth_format"

    def own(self, option: str) -> str:
        """This side's name for `columns`, `names` or `box_format`."""
        return f"detection_{option}" if self.is_detections else option

    def either(self, option: str) -> str | None:
        """The name under which `names` or `box_format` is given for this side, if it is."""
        return next((name for name in (self.own(option), option) if self.choices.options.get(name) is not None), None)

    @cached_property
    def kinds(self) -> dict[str, list[File]]:
        return by_kind(self.source)

    def files(self, kind: str) -> list[File]:
        return self.kinds.get(kind, [])

    def sample(self, kind: str) -> list[File]:
        """Some files of a kind: the ends of each folder's, and others spread over all."""
        files = self.files(kind)
        ends = [file for order in (files, files[::-1]) for file in {own.folder: own for own in order}.values()]
        return list(dict.fromkeys([*files[:: len(files) // _SAMPLED_FILES + 1], *ends[:_SAMPLED_FILES]]))

    def json_files(self, fits: Callable[[frozenset[str]], object]) -> list[File]:
        """The JSON files whose first keys fit. What detval wrote about a run is no input of it."""
        if not self._json_keys:
            self._json_keys.update({file: json_keys(file) for file in self.files("json")})
        return [file for file, keys in self._json_keys.items() if "detval_version" not in keys and fits(keys)]

    @cached_property
    def box_files(self) -> list[File]:
        """The text files that are no notes or lists."""
        return box_files(self.source, self.files("text"))

    @cached_property
    def _samples(self) -> list[tuple[list[File], Rows]]:
        from detval.io.lines import sample_rows

        folders: dict[str, list[File]] = {}
        for file in self.box_files:
            folders.setdefault(file.folder, []).append(file)
        return [(files, sample_rows(files, max(2, _SAMPLED_FILES // len(folders)))) for files in folders.values()]

    def text_files(self, fits: Callable[[Rows], bool]) -> tuple[list[File], Rows]:
        """The text files of the folders whose sampled rows of numbers fit, and those rows.

        Folders without such rows come with them, as the labels of images without objects.
        """
        samples = [(files, rows) for files, rows in self._samples if not rows or fits(rows)]
        if any(rows for _, rows in self._samples) and not any(rows for _, rows in samples):
            return [], []
        return [file for files, _ in samples for file in files], [row for _, rows in samples for row in rows]


def each(files: Sequence[File], basis: Basis = Basis.STATED) -> list[Claim]:
    """Claims for a format that holds a source in one file."""
    return [Claim([file], basis) for file in files]


def together(files: list[File], basis: Basis = Basis.STATED) -> list[Claim]:
    """The claim of a format that has a file for each image or class."""
    return [Claim(files, basis)] if files else []


def as_fallbacks(claims: list[Claim]) -> list[Claim]:
    return [claim._replace(is_fallback=True) for claim in claims]


def mostly(fits: Callable[[list[str]], bool]) -> Callable[[Rows], bool]:
    """A test of rows that a damaged one does not fail. The reader will name that."""
    return lambda rows: 2 * sum(map(fits, rows)) >= len(rows)
