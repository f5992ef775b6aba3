"""py-faster-rcnn's detections.pkl and mmdetection's result pickles, read without running anything that they name."""

import io
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detval.data.catalog import Classes
from detval.data.dataset import GroundTruth
from detval.data.masks import Masks
from detval.data.records import Records
from detval.errors import InputError, plural, quote
from detval.io.documents import expecting
from detval.io.files import File
from detval.io.keys import Keys, as_key
from detval.io.origin import Origin
from detval.runtime.arrays import Array, Longs
from detval.runtime.memory import collector_paused
from detval.runtime.ragged import offsets_of

_VOC_CLASSES = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant "
    "sheep sofa train tvmonitor"
).split()
_TENSOR_TYPES = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Byte": "u1",
    "Bool": "?",
}
# References let a small pickle stand for a huge one. Honest ones hold at least a byte for each cell or number.
_MOST_ITEMS_PER_BYTE = 2


class _Type:
    """Stands in for numpy.dtype, whose own pickled state could describe pointers."""

    def __init__(self, code: str, *_: Any) -> None:
        self.code, self.order = code, "="

    def __setstate__(self, state: Any) -> None:
        self.order = state[1]

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        if (dtype := np.dtype(f"{self.order}{self.code}")).kind not in "biufU":
            raise pickle.UnpicklingError(f"it holds an array of {dtype}")
        return dtype

    def array(self, data: Any) -> Array:
        return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, self._dtype)


class _Array:
    """Stands in for numpy.ndarray until the pickle has given it its state."""

    value: Array

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        shape, kind, is_fortran, data = state[-4:]
        self.value = _from_buffer(data, kind, shape, "F" if is_fortran else "C")


def _from_buffer(data: Any, kind: _Type, shape: Any, order: Any) -> Array:
    return kind.array(data).reshape(shape, order=order)


def _storage(content: bytes) -> Array:
    """A torch storage: four pickles of header, the pickle that names its type, a count, and the numbers."""
    stream = io.BytesIO(content)
    parts = [_Unpickler(stream, is_storage=True).load() for _ in range(5)]
    return np.frombuffer(content, parts[3][1], offset=stream.tell() + 8)


def _tensor(storage: Array, offset: int, shape: Any, strides: Any, *_: Any) -> Array:
    if np.prod(shape, dtype=np.float64) > len(storage):
        raise pickle.UnpicklingError("a tensor is larger than its storage")
    steps = [np.arange(size if all(shape) else 0) * stride for size, stride in zip(shape, strides, strict=True)]
    return storage[sum(np.ix_(*steps), np.asarray(offset))] if all(shape) else np.empty(shape, storage.dtype)


_BUILDERS: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _Array,
    ("numpy", "dtype"): _Type,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda kind, data: kind.array(data).item(),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin1"),
    ("builtins", "bytes"): lambda: b"",
    ("__builtin__", "bytes"): lambda: b"",
    ("collections", "OrderedDict"): lambda pairs=(): OrderedDict(pairs),
    ("torch", "Size"): tuple,
    ("torch.storage", "_load_from_bytes"): _storage,
    ("torch._utils", "_rebuild_tensor_v2"): _tensor,
    **{("torch", f"{name}Storage"): code for name, code in _TENSOR_TYPES.items()},
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, is_storage: bool = False) -> None:
        super().__init__(stream, encoding="latin1")  # py-faster-rcnn ran on Python 2.
        self._is_storage = is_storage

    def find_class(self, module: str, name: str) -> Any:
        builder = _BUILDERS.get((module.replace("numpy._core", "numpy.core"), name))
        if builder is None:
            raise pickle.UnpicklingError(f"it names {quote(f'{module}.{name}')}")
        # A fresh wrapper, because a pickle can set attributes on whatever it is handed.
        return builder if isinstance(builder, str) else lambda *arguments: builder(*arguments)

    def persistent_load(self, identity: Any) -> Any:
        if not self._is_storage:
            raise pickle.UnpicklingError("it refers to data outside itself")
        return identity


class _Cell(NamedTuple):
    image: Any
    label: int | Longs
    rows: Array  # N x 5: x1, y1, x2, y2, score
    masks: Any = None
    file_name: Any = None


@collector_paused()
def read_pickle(file: File, truth: GroundTruth, names: Classes | None) -> Records:
    try:
        results = _Unpickler(io.BytesIO(file.read())).load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"{file.name}: expected a pickle of only arrays and plain containers, but {error}") from error
    budget = _MOST_ITEMS_PER_BYTE * file.size
    with expecting(file.name, "py-faster-rcnn's or mmdetection's lists of N x 5 arrays"):
        if results and isinstance(results[0], Mapping):
            cells, class_count, shift = _samples(results, budget), None, 0
        else:
            cells, class_count, shift = _nested_lists(results, truth, budget, file.name)
        if sum(cell.rows.size for cell in cells) > budget:
            raise ValueError("it repeats its arrays past the limit of twice its size")
        records = _records(cells, file.name)
    if records.boxes is not None and truth.protocol.startswith("voc"):
        records.boxes += 1  # These frameworks count pixels from 0, and VOC from 1.
    elif records.boxes is not None:
        records.boxes[:, 2:] += shift
    if names is None:
        records.classes, records.assumes_classes = _classes_in_order(truth, class_count, file.name), True
    return records


def _nested_lists(results: Any, truth: GroundTruth, budget: int, source: str) -> tuple[list[_Cell], int, int]:
    """The cells, the number of classes, and 1 if the far corners are inclusive pixels."""
    images = [truth.images.ids[i] for i in (range(len(truth.images)) if truth.listed is None else truth.listed)]
    has_masks = isinstance(results[0], tuple) and len(results[0]) == 2 and isinstance(results[0][0], list)
    table = [entry[0] for entry in results] if has_masks else results
    if len(table) * len(table[0]) > budget or any(len(entry) != len(table[0]) for entry in table):
        raise ValueError("its lists differ in length, or repeat past the limit of twice its size")
    # Only py-faster-rcnn has plain empty lists, for the background; its port to PyTorch has empty arrays.
    has_background = len(table[0]) == len(images) and not any(_rows(cell).size for cell in table[0])
    if has_background and (len(table) != len(images) or isinstance(table[0][0], list)):
        cells = [
            _Cell(image, label, _rows(cell))
            for label, entry in enumerate(table[1:])
            for image, cell in zip(images, entry, strict=True)
        ]
        return cells, len(table) - 1, 1
    if len(table) != len(images):
        raise InputError(
            f"{source}: found {len(table):,} lists of {len(table[0]):,} arrays, expected one of those to be the "
            f"{plural(len(images), 'image')} of the ground truth; give the run's images with --image-set"
        )
    cells = [
        _Cell(image, label, _rows(cell), results[position][1][label] if has_masks else None)
        for position, image in enumerate(images)
        for label, cell in enumerate(table[position])
    ]
    return cells, len(table[0]), 0


def _rows(cell: Any) -> Array:
    if isinstance(cell, list) and cell:
        raise ValueError("found a list where an array belongs")
    rows = _numbers(cell or np.empty(0)) if isinstance(cell, list) else _numbers(cell)
    if rows.size and (rows.ndim != 2 or rows.shape[1] != 5):
        raise ValueError(f"found an array of shape {rows.shape}")
    return rows


def _numbers(value: Any) -> Array:
    if not isinstance(value, _Array | np.ndarray):
        raise ValueError(f"found {type(value).__name__} where an array belongs")
    return value.value if isinstance(value, _Array) else value


def _samples(results: Any, budget: int) -> list[_Cell]:
    """mmdetection 3 writes one dict for each image."""
    cells = []
    for sample in results:
        found = sample["pred_instances"]
        rows = np.column_stack([_numbers(found["bboxes"]).reshape(-1, 4), _numbers(found["scores"])])
        image = as_key(sample["img_id"] if "img_id" in sample else sample["img_path"])
        labels = _numbers(found["labels"]).reshape(len(rows))
        cells.append(_Cell(image, labels, rows, found.get("masks"), as_key(sample.get("img_path"))))
        if (budget := budget - rows.size) < 0:
            raise ValueError("it repeats its arrays past the limit of twice its size")
    return cells


def _records(cells: list[_Cell], source: str) -> Records:
    cells = [cell for cell in cells if cell.rows.size]
    counts = [len(cell.rows) for cell in cells]
    rows = np.concatenate([np.empty((0, 5)), *(cell.rows for cell in cells)], dtype=np.float64)
    own = [cell.label for cell in cells]
    labels = (
        np.concatenate(own) if own and isinstance(own[0], np.ndarray) else np.repeat(np.array(own, np.int64), counts)
    )
    images = Keys.of(cell.image for cell in cells)
    offsets = offsets_of(counts)
    places = [f"{source}: image {quote(value)}" for value in images.values]
    origin = Origin(
        source,
        "row",
        None,
        np.arange(len(rows)) - np.repeat(offsets[:-1], counts),
        [places[code] for code in images.codes.tolist()],
        offsets,
    )
    image = Keys(images.values, np.repeat(images.codes, counts))
    records = Records(origin, image, Keys.of_integers(labels.astype(np.int64)), "id", "index", rows[:, :4].copy())
    records.numbers["score"] = rows[:, 4].copy()
    if cells and all(cell.file_name for cell in cells):
        names = Keys.of(cell.file_name for cell in cells)
        records.file_name = Keys(names.values, np.repeat(names.codes, counts))
    if cells and all(isinstance(cell.masks, list) and len(cell.masks) == len(cell.rows) for cell in cells):
        records.masks = Masks.of([mask if isinstance(mask, Mapping) else None for cell in cells for mask in cell.masks])
    return records


def _classes_in_order(truth: GroundTruth, count: int | None, source: str) -> Classes:
    """A pickle's classes are the data set's, in order: by id for COCO, and alphabetical for VOC."""
    names = truth.classes.names
    if truth.class_naming == "name":
        if set(names) <= set(_VOC_CLASSES) and count in (None, len(_VOC_CLASSES)):
            names = _VOC_CLASSES
        elif len(names) > 1:
            raise InputError(f"{source}: its classes are numbered; list their names in order with --names")
    if count not in (None, len(names)):
        found = f"{plural(count or 0, 'class')} and the ground truth has {len(names)}"
        raise InputError(f"{source}: it has {found}; list its classes in order with --names")
    return Classes(list(range(len(names))), list(names))
