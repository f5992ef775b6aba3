"""A challenge's folder. It holds all that scoring needs, as JSON and plain arrays."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from detval.challenge.columns import from_columns, to_columns
from detval.challenge.kit import KIT_FILE, Kit
from detval.data.dataset import CheckedCells, GroundTruth
from detval.errors import InputError
from detval.io.documents import expecting, json_text, load_json, plain
from detval.io.files import File
from detval.io.keys import Key
from detval.runtime.arrays import Array, Bools, Indices
from detval.runtime.output import PathLike, note_inputs
from detval.stored.versions import up_to_date, versions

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


def secret_files(
    columns: Mapping[str, Array], kit: Any, split: Mapping[str, Any], warnings: Sequence[str] = ()
) -> dict[str, bytes]:
    """The two files that make a challenge of a kit's document."""
    arrays, split = io.BytesIO(), plain(split)
    np.savez_compressed(arrays, **cast("dict[str, Any]", columns))
    manifest = {"split": split, "fingerprint": fingerprint_of(columns, kit, split), "warnings": warnings}
    text = json_text(versions() | manifest)
    return {MANIFEST_FILE: text.encode(errors="backslashreplace"), TRUTH_FILE: arrays.getvalue()}


def write_files(folder: Path, files: Mapping[str, bytes | str], are_secret: bool = False) -> None:
    """New files. A secret one is its owner's alone from the start."""
    mode = 0o600 if are_secret else 0o666
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with open(folder / name, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as stream:
            stream.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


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
    private_share: float  # As it was asked for.
    only: str | None = None  # The one split whose annotations it has, if it was exported.
    warnings: tuple[str, ...] = ()  # Those of `create`, on the challenge that it returns.

    def __repr__(self) -> str:
        return f"<Challenge: {self.kit.name!r} at {self.path}>"

    @staticmethod
    def open(path: "PathLike | Challenge") -> "Challenge":
        """From its folder or a zip of that. One that was changed after `create` is refused."""
        if isinstance(path, Challenge):
            return path
        return Challenge.of_files(Path(path), {name: read_member(path, name) for name in FILES})

    @staticmethod
    def of_files(path: Path, files: Mapping[str, File]) -> "Challenge":
        manifest = up_to_date(load_json(files[MANIFEST_FILE]), "manifest", str(path / MANIFEST_FILE))
        document, columns = load_json(files[KIT_FILE]), _read_columns(files[TRUTH_FILE])
        with expecting(str(path / MANIFEST_FILE), "a challenge"):
            split = manifest["split"]
            if (fingerprint := fingerprint_of(columns, document, split)) != manifest["fingerprint"]:
                raise InputError(
                    f"{path}: the ground truth, the split or the kit no longer matches the challenge's fingerprint; "
                    "restore the folder, or create a new challenge"
                )
        kit = Kit.from_dict(document, str(path / KIT_FILE))
        truth, sides = from_columns(columns, kit.blank, kit.protocol), (columns["is_private"], columns.get("group"))
        return Challenge(path, kit, truth, *sides, fingerprint, split["private"], split.get("only"))

    def has(self, private: bool) -> Bools:
        """For each image: whether it is scored on the public side, or on the private one."""
        is_held = self.only in (None, split_name(private))
        return (self.is_private == private) & ~self.kit.is_withdrawn & is_held

    @property
    def sides(self) -> list[bool]:
        """The values of `private` for which there are images."""
        return [private for private in (False, True) if self.has(private).any()]

    def image_ids(self, private: bool = False) -> list[Key]:
        """The images of the public split, or of the private one."""
        if not (rows := np.flatnonzero(self.has(private)).tolist()):
            raise InputError(f"{self.path}: this challenge has no {split_name(private)} split")
        return [self.truth.images.ids[row] for row in rows]

    def truth_of(self, private: bool) -> GroundTruth:
        """All the images, but nothing that the kit does not say of those on the other side."""
        is_kept, truth = self.has(private), self.truth
        sizes = np.where(is_kept[:, None], truth.images.sizes, self.kit.blank.images.sizes)
        fields = [own if kept else {} for own, kept in zip(truth.images.fields, is_kept, strict=False)]
        if (checked := truth.checked) is not None:
            rows = is_kept[checked.image]
            checked = CheckedCells(checked.image[rows], checked.label[rows], checked.partial[rows])
        truth = truth.take(np.flatnonzero(is_kept[truth.image]))
        return replace(truth, images=replace(truth.images, sizes=sizes, fields=fields), checked=checked)

    def one_side(self, private: bool) -> dict[str, bytes]:
        """The files of a challenge that scores one split, and holds neither the other's annotations nor the seed."""
        kit, split = read_member(self.path, KIT_FILE), {"private": float(private), "only": split_name(private)}
        columns = to_columns(self.truth_of(private), self.kit.protocol) | {"is_private": self.has(private) == private}
        return secret_files(columns, load_json(kit), split) | {KIT_FILE: kit.read()}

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
