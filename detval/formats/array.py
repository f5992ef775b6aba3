"""pycocotools' N x 7 array of results: image id, x, y, width, height, score, category id."""

import io
from typing import Any

import numpy as np

from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.base import Claim, Request, each
from detval.formats.shared.box_layouts import fixed_layout
from detval.io.documents import expecting
from detval.io.files import File, InMemory
from detval.io.keys import Keys
from detval.io.origin import Origin
from detval.runtime.arrays import Array, Floats, Floats2D, Longs2D
from detval.runtime.jit import kernel, unsigned
from detval.runtime.threads import Span, both, even_spans, run_tasks

_ROWS_PER_TASK = 1 << 16


def probe(request: Request) -> list[Claim]:
    return each(request.files("array"))


def read(files: list[File], request: Request) -> Records:
    file = files[0]
    with expecting(file.name, "N x 7 numbers"):
        array = _plain(file.value) if isinstance(file, InMemory) else _load(file)
    fixed_layout(request, "xywh")
    return from_array(array, file.name, request.threads)


def _load(file: File) -> Array:
    try:
        return np.lib.format.read_array(io.BytesIO(file.read()))
    except (MemoryError, EOFError) as error:  # Its header may claim any size.
        raise ValueError(error) from error


def _plain(rows: Any) -> Array:
    """Data frames give arrays of Python objects. What a masked array hides is missing, and so refused."""
    array = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
    if array.dtype != object and not hasattr(array, "mask"):
        return array
    return np.ma.filled(array.astype(np.float64), np.nan)


def from_array(array: Array, source: str, threads: int) -> Records:
    if array.size == 0:
        array = np.empty((0, 7))
    if array.ndim != 2 or array.shape[1] != 7 or array.dtype.kind not in "fiu":
        expected = "N x 7 numbers: image id, x, y, width, height, score, category id"
        raise InputError(f"{source}: found {array.dtype} of shape {array.shape}, expected {expected}")
    # Past this, neighbouring ids are the same float, so an id may have been rounded into another.
    exact = float(2 ** min(np.finfo(array.dtype if array.dtype.kind == "f" else np.float64).nmant + 1, 53))
    ids, boxes, score = np.empty((2, len(array)), np.int64), np.empty((len(array), 4)), np.empty(len(array))

    def work(span: Span) -> int:
        part = np.require(array[span[0] : span[1]], np.float64, ["C", "W", "A", "E"])
        return _split(part, span[0], exact, ids, boxes, score)

    origin = Origin(source, "row")
    for row in run_tasks(work, even_spans(len(array), _ROWS_PER_TASK), threads, "Reading"):
        if row >= 0:
            expected = f"whole numbers below {exact:,.0f}, which {array.dtype} holds exactly"
            raise origin.fault(row, "image and category id", quote(array[row, [0, 6]]), expected)
    image, label = both(
        lambda: Keys.of_integers(ids[0]),
        lambda: Keys.of_integers(ids[1]),
        threads if len(array) > _ROWS_PER_TASK else 1,
    )
    return Records(origin, image, label, "id", "id", boxes, "xywh", numbers={"score": score})


@kernel
def _split(part: Floats2D, start: int, exact: float, ids: Longs2D, boxes: Floats2D, score: Floats) -> int:
    """Copy rows into the columns from `start` on. Returns the first row with a bad id, or -1."""
    for i in range(len(part)):
        row, image, label = unsigned(start + i), part[i, 0], part[i, 6]
        if not (abs(image) < exact and abs(label) < exact and image == int(image) and label == int(label)):
            return start + i
        ids[0, row], ids[1, row], score[row] = image, label, part[i, 5]
        for column in range(4):
            boxes[row, column] = part[i, column + 1]
    return -1
