"""`validate`: all that can be said of a submission from the kit alone. Scoring refuses and warns of nothing else."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from detval.analysis.input_warnings import cut_by_cap, duplicates, input_warnings
from detval.challenge.diagnosis import problems_of_reading, problems_of_records, read_records
from detval.challenge.intake import Upload, require_within, take_in
from detval.challenge.kit import Kit
from detval.challenge.problems import Problem, RefusedError
from detval.data.dataset import Detections
from detval.engine.scorecard import Scorecard
from detval.engine.scoring import match_inputs
from detval.errors import InputError, plural
from detval.formats.loading import join
from detval.io.documents import plain
from detval.runtime.output import PathLike
from detval.runtime.threads import thread_count
from detval.stored.versions import versions


@dataclass(frozen=True)
class Validation:
    """A submission will be scored if it has no `problems`."""

    problems: list[Problem]
    warnings: list[str]
    detections: int | None  # How many, if it is valid.

    @property
    def is_valid(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        if self.problems:
            return f"{RefusedError(self.problems)}\n"
        return f"The submission is valid: {plural(self.detections or 0, 'detection')}.\n"

    def to_dict(self) -> dict[str, Any]:
        return plain(versions() | {"valid": self.is_valid} | asdict(self))


def validate(kit: PathLike | Kit, submission: PathLike, *, threads: int | None = None) -> Validation:
    """Check a submission against a kit, given as kit.json, its folder or the challenge's folder."""
    kit = with_threads(kit if isinstance(kit, Kit) else Kit.open(kit), threads)
    try:
        detections = accept(take_in(submission, kit), kit)
    except RefusedError as error:
        return Validation(error.problems, [], None)
    return Validation([], list(detections.warnings), len(detections))


def with_threads(kit: Kit, threads: int | None) -> Kit:
    return replace(kit, reading={**kit.reading, "threads": thread_count(threads)})


def accept(upload: Upload, kit: Kit) -> Detections:
    """The detections, joined to the kit and with all their warnings. Raises RefusedError."""
    records = None
    try:
        records = read_records(upload, kit)
        require_within(upload.name, len(records), kit.limits.detections, "detections")
        detections = join(records, kit.blank, kit.reading)
        # Scoring against no objects makes every check that the real scoring will make of the detections.
        rehearsal = Scorecard(*match_inputs(kit.blank, detections, kit.protocol, kit.reading["threads"]))
        return replace(detections, warnings=_warnings(rehearsal))
    except RefusedError:
        raise
    except InputError as error:
        first = Problem.of("format", [str(error)])
    problems = problems_of_reading(upload, kit) if records is None else problems_of_records(records, kit)
    raise RefusedError(problems or [first])


def _warnings(rehearsal: Scorecard) -> tuple[str, ...]:
    inputs, images = rehearsal.inputs, len(rehearsal.scope.images)
    found = [*inputs.detections.warnings, *inputs.geometry.warnings]
    found += [*input_warnings(rehearsal), *duplicates(rehearsal), *cut_by_cap(rehearsal)]
    silent = images - np.count_nonzero(np.bincount(inputs.detections.image))
    if 2 * silent >= images:
        found.append(f"{silent:,} of the kit's {plural(images, 'image')} have no detection.")
    return tuple(found)
