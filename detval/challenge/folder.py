"""A challenge's folder. It holds all that scoring needs, as JSON and plain arrays."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detval.challenge.columns import from_columns
from detval.challenge.kit import KIT_FILE, Kit
from detval.data.dataset import GroundTruth
from detval.errors import InputError
from detval.io.documents import expecting, load_json
from detval.io.files import File
from detval.io.keys import Key
from detval.runtime.arrays import Array, Bools, Indices
from detval.runtime.output import PathLike, note_inputs
from detval.stored.versions import up_to_date

MANIFEST_FILE, TRUTH_FILE = "challenge.json", "ground_truth.npz"
FILES = (MANIFEST_FILE, TRUTH_FILE, KIT_FILE)


def split_name(private: bool) -> str:
    return "private" if private else "public"


def digest_of(*values: Any) -> str:
    """A SHA-256 of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def fingerprint_of(columns: Mapping[str, Array], kit: Any, split: Any) -> str:
    """Of the stored values, not of detval's classes, so that every later release arrives at the same one."""
    arrays = {
        name: (column.dtype.str, column.shape, hashlib.sha256(column.tobytes()).hexdigest())
        for name, column in columns.items()
    }
    return digest_of(arrays, kit, split)


def read_member(path: PathLike, name: str) -> File:
    """One file of a challenge's folder, or of a zip of it."""
    note_inputs([path, Path(path, name)])
    try:
        if Path(path).is_file():
            with zipfile.ZipFile(path) as archive:
                content = archive.read(name)
        else:
            content = Path(path, name).read_bytes()
    except (OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        expected = "a folder that `detval challenge create` wrote"
        raise InputError(f"{path}: found no readable {name}, expected {expected}") from error
    return File(str(Path(path, name)), lambda: content)


@dataclass(frozen=True, eq=False, repr=False)
class Challenge:
    """An opened challenge. All but `kit` is the organiser's secret."""

    path: Path
    kit: Kit
    truth: GroundTruth
    is_private: Bools  # For each image.
    group: Indices | None  # For each image, if the split is by group.
    fingerprint: str  # Of the ground truth, the split with its seed, and the kit.

    def __repr__(self) -> str:
        return f"<Challenge: {self.kit.name!r} at {self.path}>"

    @staticmethod
    def open(path: "PathLike | Challenge") -> "Challenge":
        """From its folder or a zip of that. One that was changed after `create` is refused."""
        if isinstance(path, Challenge):
            return path
        manifest, kit = (load_json(read_member(path, name)) for name in (MANIFEST_FILE, KIT_FILE))
        manifest = up_to_date(manifest, "manifest", str(Path(path, MANIFEST_FILE)))
        columns = _read_columns(read_member(path, TRUTH_FILE))
        with expecting(str(Path(path, MANIFEST_FILE)), "a challenge"):
            fingerprint = fingerprint_of(columns, kit, manifest["split"])
            if fingerprint != manifest["fingerprint"]:
                raise InputError(
                    f"{path}: the ground truth, the split or the kit no longer matches the challenge's fingerprint; "
                    "restore the folder, or create a new challenge"
                )
        opened = Kit.from_dict(kit, str(Path(path, KIT_FILE)))
        truth = from_columns(columns, opened.blank)
        return Challenge(Path(path), opened, truth, columns["is_private"], columns.get("group"), fingerprint)

    def image_ids(self, private: bool = False) -> list[Key]:
        """The images of the public split, or of the private one."""
        rows = np.flatnonzero(self.is_private == private).tolist()
        if not rows:
            raise InputError(f"{self.path}: this challenge has no private split")
        return [self.truth.images.ids[row] for row in rows]

    def split_fingerprint(self, private: bool = False) -> str:
        """The one that results record. The seed enters it, so it cannot confirm a guess at the split or the objects."""
        return digest_of(self.fingerprint, split_name(private))

    @property
    def groups(self) -> dict[Key, int] | None:
        return None if self.group is None else dict(zip(self.truth.images.ids, self.group.tolist(), strict=True))


def _read_columns(file: File) -> dict[str, Array]:
    """A damaged file gives no columns, which no fingerprint matches."""
    try:
        with np.load(io.BytesIO(file.read()), allow_pickle=False) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files}
    except (ValueError, TypeError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return {}
