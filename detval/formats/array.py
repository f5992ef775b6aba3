"""pycocotools' N x 7 array of results: image id, x, y, width, height, score, category id."""

import numpy as np

from detval.data.records import Records
from detval.errors import InputError, quote
from detval.io.keys import Keys
from detval.io.origin import Origin
from detval.runtime.arrays import Array, Floats, Longs
from detval.runtime.jit import kernel, unsigned
from detval.runtime.threads import Span, both, even_spans, run_tasks

_ROWS_PER_TASK = 1 << 16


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
def _split(part: Floats, start: int, exact: float, ids: Longs, boxes: Floats, score: Floats) -> int:
    """Copy rows into the columns from `start` on. Returns the first row with a bad id, or -1."""
    for i in range(len(part)):
        row, image, label = unsigned(start + i), part[i, 0], part[i, 6]
        if not (abs(image) < exact and abs(label) < exact and image == int(image) and label == int(label)):
            return start + i
        ids[0, row], ids[1, row], score[row] = image, label, part[i, 5]
        for column in range(4):
            boxes[row, column] = part[i, column + 1]
    return -1
