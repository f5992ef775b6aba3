"""Masks as they were written: polygons, run lengths or COCO's packed strings."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from detval.runtime.arrays import Array, Bytes, Floats, Floats2D, Longs
from detval.runtime.ragged import Ragged, RaggedBytes, RaggedFloats, offsets_of, spans_of

ABSENT, POLYGONS, RUNS, PACKED, MALFORMED = range(5)
MAX_PIXELS = 2**32 - 1  # What COCO's run lengths can count.


class Masks(NamedTuple):
    """One mask a row, unchecked until a run needs masks.

    Mask i owns the rows parts[i]:parts[i + 1] of `numbers`: its polygons, or its one list of run lengths.
    """

    kind: Bytes
    size: Floats2D  # N x 2: the height and width that run lengths state
    parts: Longs
    numbers: RaggedFloats
    packed: RaggedBytes

    def take(self, rows: Array) -> "Masks":
        parts, offsets = spans_of(self.parts, rows)
        return Masks(self.kind[rows], self.size[rows], offsets, self.numbers.take(parts), self.packed.take(rows))

    def polygons(self, row: int) -> list[Floats]:
        """The flat x, y lists of a POLYGONS mask."""
        return [self.numbers.row(part) for part in range(self.parts[row], self.parts[row + 1])]

    def segmentations(self, as_list: Callable[[Floats], list[Any]] = np.ndarray.tolist) -> list[Any]:
        """COCO's `segmentation` values, or None for a row without a mask. `as_list` spells their numbers."""
        numbers = as_list(self.numbers.values)
        lists = [numbers[start:stop] for start, stop in pairwise(self.numbers.offsets.tolist())]
        parts, sizes = self.parts.tolist(), as_list(self.size)
        text, ends = self.packed.values.tobytes().decode("latin1"), self.packed.offsets.tolist()

        def one(row: int, kind: int) -> Any:
            if kind == POLYGONS:
                return lists[parts[row] : parts[row + 1]]
            if kind not in (PACKED, RUNS):
                return None
            return {
                "size": sizes[row],
                "counts": text[ends[row] : ends[row + 1]] if kind == PACKED else lists[parts[row]],
            }

        return [one(row, kind) for row, kind in enumerate(self.kind.tolist())]

    @staticmethod
    def of_polygons(polygons: Ragged) -> "Masks":
        """One polygon a mask. An empty row is no mask."""
        count = len(polygons.offsets) - 1
        kind = np.where(polygons.lengths > 0, POLYGONS, ABSENT).astype(np.uint8)
        packed = Ragged(np.empty(0, np.uint8), np.zeros(count + 1, np.int64))
        return Masks(kind, np.zeros((count, 2)), np.arange(count + 1, dtype=np.int64), polygons, packed)

    @staticmethod
    def of(segmentations: Sequence[Any]) -> "Masks":
        """From COCO `segmentation` values, or two-dimensional binary arrays."""
        kinds, sizes, lists, strings = list(zip(*map(_take_apart, segmentations), strict=True)) or [()] * 4
        try:
            numbers = Ragged.of_lists([part for parts in lists for part in parts])
        except (TypeError, ValueError, OverflowError):
            return Masks.of(
                [s if _all_numbers(parts) else NotImplemented for s, parts in zip(segmentations, lists, strict=True)]
            )
        return Masks(
            np.array(kinds, np.uint8),
            np.array(sizes, np.float64).reshape(-1, 2),
            offsets_of([len(parts) for parts in lists]),
            numbers,
            Ragged(np.frombuffer(bytearray().join(strings), np.uint8), offsets_of([len(s) for s in strings])),
        )


def run_lengths(bitmap: Array, canvas: tuple[int, int] | None = None, corner: tuple[int, int] = (0, 0)) -> Longs:
    """COCO's run lengths of a binary H x W array: down the columns, starting with zeros.

    The array may be a patch whose top and left are at `corner` on a `canvas` of another height and width.
    """
    height, width = canvas or bitmap.shape
    rows = np.flatnonzero(bitmap.any(axis=1))
    if not len(rows):
        return np.array([height * width])
    # Transposing is most of the cost, so only the occupied part is transposed.
    band = bitmap[rows[0] : rows[-1] + 1]
    columns = np.flatnonzero(band.any(axis=0))
    framed = np.zeros((columns[-1] - columns[0] + 1, len(band) + 2), np.bool_)
    framed[:, 1:-1] = band[:, columns[0] : columns[-1] + 1].T
    column, row = np.divmod(np.flatnonzero(framed[:, 1:] != framed[:, :-1]), len(band) + 1)
    edges = (column + columns[0] + corner[1]) * height + row + rows[0] + corner[0]
    joined = np.flatnonzero(edges[1:] == edges[:-1])  # A run that goes on into the next column.
    edges = np.delete(edges, [*joined, *joined + 1])
    return np.diff(edges[edges < height * width], prepend=0, append=height * width)


def _all_numbers(parts: Sequence[Any]) -> bool:
    try:
        Ragged.of_lists(parts)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def _take_apart(segmentation: Any) -> tuple[int, Sequence[float], Sequence[Any], bytes]:
    """One mask's kind, size, lists of numbers and packed string."""
    if segmentation is None:
        return ABSENT, (0, 0), (), b""
    if isinstance(segmentation, list | tuple):
        is_flat = bool(segmentation) and not hasattr(segmentation[0], "__len__")
        return POLYGONS, (0, 0), [segmentation] if is_flat else segmentation, b""
    if isinstance(segmentation, Mapping):
        size, counts = segmentation.get("size"), segmentation.get("counts")
        if size is not None and counts is not None and _all_numbers([size]) and len(size) == 2:
            if isinstance(counts, str):
                counts = counts.encode(errors="replace")
            return (PACKED, size, (), counts) if isinstance(counts, bytes) else (RUNS, size, [counts], b"")
    elif isinstance(segmentation, np.ndarray):
        bitmap = segmentation[0] if segmentation.shape[:-2] == (1,) else segmentation  # torchvision's are 1 x H x W.
        if bitmap.ndim == 2 and _is_binary(bitmap):
            return RUNS, bitmap.shape, [run_lengths(bitmap).tolist()], b""
    return MALFORMED, (0, 0), (), b""


def _is_binary(bitmap: Array) -> bool:
    if bitmap.dtype.kind in "bu":  # 0 and 255 is as common as 0 and 1.
        return True
    return bitmap.dtype.kind in "if" and bool(((bitmap == 0) | (bitmap == 1)).all())
