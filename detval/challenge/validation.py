"""`validate`: all that can be said of a submission from the kit alone. Scoring refuses and warns of nothing else."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from detval.analysis.input_warnings import cut_by_cap, duplicates, input_warnings
from detval.challenge.diagnosis import problems_of_reading, problems_of_records, read_records
from detval.challenge.intake import Upload, take_in
from detval.challenge.kit import Kit
from detval.challenge.problems import Problem, RefusedError, require_within
from detval.data.dataset import Detections
from detval.display.table import source_lines
from detval.engine.scorecard import Scorecard
from detval.engine.scoring import match_inputs
from detval.errors import InputError, plural
from detval.formats.loading import join
from detval.io.documents import plain
from detval.options import ThreadOptions, Unpack
from detval.runtime.declared import takes
from detval.runtime.output import PathLike
from detval.stored.versions import versions


@dataclass(frozen=True)
class Validation:
    """A submission will be scored if it has no `problems`."""

    problems: list[Problem]
    warnings: list[str]
    detections: int | None  # How many, if it is valid.
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)  # How they were read.

    @property
    def is_valid(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        if self.problems:
            return f"{RefusedError(self.problems)}\n"
        verdict = f"The submission is valid: {plural(self.detections or 0, 'detection')}."
        return "".join(f"{line}\n" for line in (verdict, *source_lines(self.sources)))

    def to_dict(self) -> dict[str, Any]:
        return plain(versions() | {"valid": self.is_valid} | asdict(self))


@takes(ThreadOptions)
def validate(kit: PathLike | Kit, submission: PathLike, **options: Unpack[ThreadOptions]) -> Validation:
    """Check a submission against a kit, given as kit.json, its folder or the challenge's folder."""
    kit = (kit if isinstance(kit, Kit) else Kit.open(kit)).with_threads(options.get("threads"))
    try:
        detections = accept(take_in(submission, kit), kit)
    except RefusedError as error:
        return Validation(error.problems, [], None)
    return Validation([], list(detections.warnings), len(detections), {"detections": detections.choices.to_dict()})


def accept(upload: Upload, kit: Kit) -> Detections:
    """The detections, joined to the kit and with all their warnings. Raises RefusedError."""
    records = None
    try:
        records = read_records(upload, kit)
        require_within(upload.name, len(records), kit.limits.detections, "detections")
        detections = join(records, kit.blank, kit.for_records(records).reading)
        # Scoring against no objects makes every check that the real scoring will make of the detections.
        rehearsal = Scorecard(*match_inputs(kit.blank, detections, kit.protocol, kit.reading["threads"]))
        return replace(detections, warnings=_warnings(rehearsal, kit))
    except RefusedError:
        raise
    except InputError as error:
        first = InputError(str(error))  # Without its traceback, which holds all that was parsed.
    problems = problems_of_reading(upload, kit, first) if records is None else problems_of_records(records, kit)
    raise RefusedError(problems or [Problem.of("format", [str(first)])])


def _warnings(rehearsal: Scorecard, kit: Kit) -> tuple[str, ...]:
    inputs, images = rehearsal.inputs, np.count_nonzero(~kit.is_withdrawn)
    found = [*inputs.detections.warnings, *inputs.geometry.warnings]
    found += [*input_warnings(rehearsal), *duplicates(rehearsal), *cut_by_cap(rehearsal)]
    counts = np.bincount(inputs.detections.image, minlength=len(kit.is_withdrawn))
    if 2 * (silent := np.count_nonzero(counts[~kit.is_withdrawn] == 0)) >= images:
        found.append(f"{silent:,} of the kit's {plural(int(images), 'image')} have no detection.")
    if unscored := int(counts[kit.is_withdrawn].sum()):
        found.append(f"Not scored: {plural(unscored, 'detection')} on images that were withdrawn from the challenge.")
    return tuple(found)
