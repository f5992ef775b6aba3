"""The images and classes of a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from detval.io.keys import Key
from detval.runtime.arrays import Floats

# How a file refers to images or classes: by ids of its own, by position in a list that starts at 0, or by name.
# A "number" is an index unless the other side has classes that are called so.
Naming = Literal["id", "index", "number", "name"]
Limbs = Sequence[Sequence[int]]  # The pairs of keypoints that a drawing joins, counted from 1 as in COCO's files.


@dataclass(frozen=True, eq=False)
class Images:
    """Parallel lists, one entry an image. A format without ids uses each image's name as its id."""

    ids: list[Key]
    file_names: list[str | None]
    sizes: Floats  # N x 2: width and height, or NaN
    fields: Sequence[Mapping[str, Any]] = ()  # Whatever else the source says of each image, if anything.

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def position(self) -> dict[Key, int]:
        return {key: position for position, key in enumerate(self.ids)}

    def take(self, rows: Sequence[int]) -> "Images":
        return Images(
            [self.ids[row] for row in rows],
            [self.file_names[row] for row in rows],
            self.sizes[list(rows)],
            [self.fields[row] for row in rows] if self.fields else (),
        )

    def extended(self, ids: Sequence[Key]) -> "Images":
        """With more images, of which only the ids are known."""
        sizes = np.vstack([self.sizes, np.full((len(ids), 2), np.nan)])
        fields = [*self.fields, *[{}] * len(ids)] if self.fields else ()
        return Images([*self.ids, *ids], [*self.file_names, *[None] * len(ids)], sizes, fields)

    def numbers(self, field: str) -> Floats:
        """Each image's value of a field, or NaN where that is not a number."""
        values = [own.get(field) for own in self.fields] or [None] * len(self)
        return np.array([value if isinstance(value, Real) else np.nan for value in values], np.float64)

    def sizes_at(self, positions: Sequence[int]) -> Floats:
        """NaN for a negative position, which is an image that was not found."""
        return np.vstack([self.sizes, [np.nan, np.nan]])[np.maximum(np.array(positions, np.int64), -1)]

    @staticmethod
    def of(
        ids: Sequence[Key],
        sizes: Any = None,
        file_names: Sequence[str | None] | None = None,
        fields: Sequence[Mapping[str, Any]] = (),
    ) -> "Images":
        """From ids, and whichever of sizes and file names are known. A size that is not positive is unknown."""
        table = np.full((len(ids), 2), np.nan) if sizes is None else np.array(sizes, np.float64).reshape(-1, 2)
        table[~((table > 0) & (table < np.inf)).all(axis=1)] = np.nan
        return Images(list(ids), [None] * len(ids) if file_names is None else list(file_names), table, fields)


@dataclass(frozen=True, eq=False)
class Classes:
    """Parallel lists, one entry a class. A format without ids uses each class's name as its id."""

    ids: list[Key]
    names: list[str]
    frequencies: Sequence[str | None] = ()  # LVIS's r, c or f, if the source has them.

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def position(self) -> dict[Key, int]:
        return {key: position for position, key in enumerate(self.ids)}

    def take(self, rows: Sequence[int]) -> "Classes":
        frequencies = [self.frequencies[row] for row in rows] if self.frequencies else ()
        return Classes([self.ids[row] for row in rows], [self.names[row] for row in rows], frequencies)

    def extended(self, ids: Sequence[Key], names: Sequence[str]) -> "Classes":
        frequencies = [*self.frequencies, *[None] * len(ids)] if self.frequencies else ()
        return Classes([*self.ids, *ids], [*self.names, *names], frequencies)

    @staticmethod
    def of(ids: Sequence[Key]) -> "Classes":
        """Classes that are known only by their ids or names."""
        return Classes(list(ids), [str(key) for key in ids])


class PoseFormat(NamedTuple):
    """What a source says of its keypoints."""

    points: int
    has_visibility: bool = True
    sigmas: tuple[float, ...] = ()
