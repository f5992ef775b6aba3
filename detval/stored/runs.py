"""The folder that `predict` and `benchmark` write: for each entry, its results, its timing and a record of its run."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from detval.errors import InputError
from detval.io.documents import expecting
from detval.runtime.output import PathLike, write_text
from detval.stored.versions import up_to_date, versions

RESULTS_SUFFIX, TIMING_SUFFIX, RECORD_SUFFIX = ".json", ".timing.csv", ".run.yaml"
REPORT_NAME = "report.html"

Value = bool | int | float | str | list["Value"] | None
Origin = Literal["given", "checkpoint", "tensors", "factory", "ground truth", "assumed"]


@dataclass(frozen=True)
class Setting:
    """A setting in force. It is assumed where neither the user nor the checkpoint states it."""

    value: Value
    origin: Origin


class Epoch(NamedTuple):
    series: str  # The training run, and which of its weights.
    number: float


@dataclass(frozen=True)
class RunRecord:
    source: str  # An absolute path, or a model's name on the Hugging Face Hub.
    source_digest: str
    fingerprint: str  # Of all that decides the results: weights, settings, labels and images.
    series: str
    epoch: float | None
    device: str | None = None  # None for results that were made elsewhere.
    settings: dict[str, Setting] = field(default_factory=dict)
    detections: int = 0
    dropped: dict[int, int] = field(default_factory=dict)  # How many detections of each label that is no class.
    files_digest: str = ""  # Of the results and the timing, as they were written.

    def save(self, path: PathLike) -> None:
        import yaml

        document = versions() | asdict(self)
        write_text(path, yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True))

    @staticmethod
    def load(path: PathLike) -> "RunRecord":
        import yaml

        name = os.fspath(path)
        try:  # Not read as an input, for the run that reads a record goes on to replace it.
            content = yaml.safe_load(Path(path).read_bytes())
        except (OSError, yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{name}: not a readable record of a run: {error}") from error
        document = up_to_date(content, "run", name)
        with expecting(name, "the record of a run, as detval writes it"):
            fields = {key: value for key, value in document.items() if key not in versions()}
            fields["settings"] = {key: Setting(**setting) for key, setting in fields["settings"].items()}
            return RunRecord(**fields)


class SavedResults(NamedTuple):
    files: dict[str, Path]  # By name, without copies.
    warnings: list[str]


def names_in(folder: PathLike, suffix: str) -> list[str]:
    """Of the entries that have this kind of file."""
    files = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [file.removesuffix(suffix) for file in files if file.endswith(suffix) and not file.startswith(".")]


def saved_results(folder: PathLike) -> SavedResults | None:
    """The results in a folder that `predict` or `benchmark` wrote, or None for any other path."""
    recorded = names_in(folder, RECORD_SUFFIX)
    if not recorded and not names_in(folder, TIMING_SUFFIX):
        return None
    names = names_in(folder, RESULTS_SUFFIX)
    records = {name: RunRecord.load(Path(folder, name + RECORD_SUFFIX)) for name in names if name in recorded}
    copies = copies_among({name: record.fingerprint for name, record in records.items()})
    files = {name: Path(folder, name + RESULTS_SUFFIX) for name in names if name not in copies}
    return SavedResults(
        files, [f"{name} is a copy of {other}, which stands for both." for name, other in copies.items()]
    )


def copies_among(fingerprints: dict[str, str]) -> dict[str, str]:
    """For each copy, the name that stands for it: model_25 rather than checkpoint, since its number tells more."""
    originals: dict[str, str] = {}
    for name in sorted(fingerprints, key=lambda name: (not any(map(str.isdigit, name)), name)):
        originals.setdefault(fingerprints[name], name)
    return {name: originals[own] for name, own in fingerprints.items() if originals[own] != name}


def is_bookkeeping(path: PathLike) -> bool:
    """Whether it is one of the files that stand beside results, and hold no detections."""
    file = Path(path)
    is_report = file.name == REPORT_NAME and bool(names_in(file.parent, RECORD_SUFFIX))
    return is_report or file.name.endswith((TIMING_SUFFIX, RECORD_SUFFIX))


def epoch_of(results: PathLike) -> Epoch | None:
    """Where in training the checkpoint behind a results file was saved, if a record beside the file tells."""
    path = os.fspath(results).removesuffix(RESULTS_SUFFIX) + RECORD_SUFFIX
    if not os.path.isfile(path):
        return None
    record = RunRecord.load(path)
    return None if record.epoch is None else Epoch(record.series, record.epoch)
