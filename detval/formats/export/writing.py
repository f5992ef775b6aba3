"""New files, and columns as text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from detval.runtime.arrays import Floats, Indices, Longs
from detval.runtime.progress import track


def create(path: Path, text: str) -> None:
    """Write a new file. Two names that the file system takes for one fail here rather than overwrite each other."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as stream:
        stream.write(text.encode(errors="surrogateescape"))


def groups(codes: Indices, wanted: Sequence[int]) -> Iterator[Longs]:
    """For each wanted code, the rows that hold it, in their order."""
    order = np.argsort(codes, kind="stable")
    starts, stops = (np.searchsorted(codes[order], wanted, side).tolist() for side in ("left", "right"))
    return track((order[start:stop] for start, stop in zip(starts, stops, strict=True)), "Writing", len(wanted))


def numbers(values: Floats) -> list[Any]:
    """As nested lists in which whole numbers are ints, which is all that many readers of these formats parse."""
    is_whole = (values == np.floor(values)) & (np.abs(values) < 2**53)
    mixed = values.astype(object)
    mixed[is_whole] = values[is_whole].astype(np.int64)
    return mixed.tolist()


def split(values: list[Any], offsets: Longs) -> list[list[Any]]:
    """The rows of a ragged column."""
    return [values[start:stop] for start, stop in pairwise(offsets.tolist())]


def json_list(batches: Iterable[list[dict[str, Any]]]) -> Iterator[str]:
    """One JSON list in pieces, so that only a batch of records is held at a time."""
    yield "["
    for position, batch in enumerate(filter(None, batches)):
        yield ",\n" * bool(position) + json.dumps(batch, allow_nan=False, separators=(",", ":"))[1:-1]
    yield "]"
