"""Finds the models and result files that a user points at, in run folders too."""

import enum
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from detval.errors import InputError, quote
from detval.prediction.checkpoints.files import is_torch_file
from detval.prediction.detector import digest_of, digest_of_files
from detval.runtime.declared import is_path, require_exists
from detval.runtime.output import PathLike, note_inputs
from detval.stored.runs import RECORD_SUFFIX, RESULTS_SUFFIX, is_bookkeeping, names_in
from detval.workflows.compare import natural_order

MODEL_SUFFIX = re.compile(r"(?i)(?<=.)\.(pth?|ckpt|bin|safetensors|onnx)(\.tar)?$")

_RESULT_SUFFIX = re.compile(r"(?i)\.(jsonl?|csv|tsv|pkl|pickle|npy|zip)(\.gz)?$")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_HUGGING_FACE_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors|pytorch_model(-\d+-of-\d+)?\.bin")
_HUGGING_FACE_SETTINGS = ("config.json", "preprocessor_config.json", "processor_config.json")
_EPOCH = re.compile(r"(?i)(?:epoch[\W_]?|(?<![a-z])(?:ep|model)[_-])(\d+)")
_FOLDERS_WITHIN_A_RUN = ("checkpoints", "ckpt", "weights", "models")


class Kind(enum.Enum):
    """In the order in which they get their names."""

    CHECKPOINT = enum.auto()
    HUGGING_FACE = enum.auto()
    ONNX = enum.auto()
    RESULTS = enum.auto()


@dataclass(frozen=True)
class Source:
    path: str  # As it was given, or a model's name on the Hugging Face Hub.
    kind: Kind
    is_named: bool  # By the user, rather than found in a folder.

    @property
    def identity(self) -> str:
        return os.path.abspath(self.path) if os.path.lexists(self.path) else self.path

    @property
    def epoch(self) -> int | None:
        """As its name tells it."""
        match = _EPOCH.search(os.path.basename(self.identity))
        return int(match[1]) if match else None

    @property
    def training_run(self) -> str:
        folders = (folder.name for folder in Path(self.identity).parents)
        return next(name for name in folders if name not in _FOLDERS_WITHIN_A_RUN)

    def digest(self) -> str:
        """Of a model's files, which become inputs of the run."""
        if self.kind is not Kind.HUGGING_FACE:
            files = [self.path]
        elif os.path.isdir(self.path):
            names = sorted(os.listdir(self.path))
            own = (name for name in names if name in _HUGGING_FACE_SETTINGS or _HUGGING_FACE_WEIGHTS.fullmatch(name))
            files = [os.path.join(self.path, name) for name in own]
        else:
            return digest_of(self.path)
        note_inputs(files)
        return digest_of_files(files)


@dataclass
class Found:
    sources: list[Source] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def find_sources(given: PathLike | Iterable[PathLike], output: PathLike, others: Iterable[object]) -> Found:
    """`others` are the run's other inputs, such as the ground truth, which may lie in a run folder."""
    found = Found()
    skipped = {os.path.realpath(path) for path in (output, *others) if isinstance(path, str | os.PathLike)}
    for path in _paths(given):
        if _is_hub_name(path):
            found.sources.append(Source(path, Kind.HUGGING_FACE, True))
            continue
        require_exists(path)
        if not os.path.isdir(path):
            found.sources.append(Source(path, _kind_of(path) or Kind.RESULTS, True))
            continue
        inside = Found()
        _search(path, path, skipped, inside)
        if inside.sources:
            found.sources += inside.sources
            found.passed_over += inside.passed_over
        elif any(name.endswith(".txt") for name in inside.passed_over):  # A file for each image, or for each class.
            found.sources.append(Source(path, Kind.RESULTS, True))
        else:
            raise InputError(f"{path}: found no checkpoint, model or result file in this folder")
    unique = {source.identity: source for source in found.sources}.values()
    found.sources = sorted(unique, key=lambda source: (source.kind.value, natural_order(source.path)))
    return found


def _paths(given: PathLike | Iterable[PathLike]) -> list[str]:
    paths = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not paths or not all(map(is_path, paths)):
        raise InputError(f"checkpoints: found {quote(paths) if paths else 'none'}, expected one or more paths")
    return [os.fspath(path) for path in paths]


def _is_hub_name(path: str) -> bool:
    """Such as facebook/detr-resnet-50. A mistyped path in a folder that exists is never sent to the Hub."""
    has_suffix = MODEL_SUFFIX.search(path) or _RESULT_SUFFIX.search(path)
    return bool(_HUB_NAME.fullmatch(path)) and not has_suffix and not os.path.lexists(os.path.dirname(path))


def _kind_of(path: str) -> Kind | None:
    suffix = match[1].lower() if (match := MODEL_SUFFIX.search(path)) else None
    if suffix == "onnx":
        return Kind.ONNX
    if suffix not in (None, "bin") or (os.path.isfile(path) and is_torch_file(path)):
        return Kind.CHECKPOINT
    return Kind.RESULTS if _RESULT_SUFFIX.search(path) else None


def _search(folder: str, root: str, skipped: set[str], found: Found) -> None:
    """`skipped` grows by each folder that is searched, so that a link cannot lead in a circle."""
    skipped.add(os.path.realpath(folder))
    paths = [path for path in _listed(folder) if os.path.realpath(path) not in skipped]
    names = [os.path.basename(path) for path in paths]
    is_model = "config.json" in names and any(map(_HUGGING_FACE_WEIGHTS.fullmatch, names))
    is_model = is_model and any(name in names for name in _HUGGING_FACE_SETTINGS[1:])
    if is_model:
        found.sources.append(Source(folder, Kind.HUGGING_FACE, folder == root))
    written = {name + RESULTS_SUFFIX for name in names_in(folder, RECORD_SUFFIX)}
    for path, name in zip(paths, names, strict=True):
        if os.path.isdir(path):
            _search(path, root, skipped, found)
            continue
        kind = None if name in written or is_bookkeeping(path) else _kind_of(path)
        if kind is Kind.ONNX or (kind and not is_model):
            found.sources.append(Source(path, kind, False))
        elif not is_model:
            found.passed_over.append(path)


def _listed(folder: str) -> Iterator[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from error
    return (os.path.join(folder, name) for name in names if not name.startswith(".") and name != "__MACOSX")
