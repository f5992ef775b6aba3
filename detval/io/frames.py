"""Tables whose cells are no text: data frames, Arrow tables, dicts of columns, flat records and Parquet files.

No library is imported for a table in memory. Each is known by what it offers.
"""

import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from detval.errors import InputError, import_extra, quote
from detval.io.documents import expecting, load_json
from detval.io.files import File, InMemory
from detval.io.json_lines import as_list
from detval.io.origin import Origin
from detval.io.spreadsheet import Spreadsheet
from detval.io.tensors import to_numpy
from detval.runtime.arrays import Array

PARQUET_START = b"PAR1"


def is_frame(value: object) -> bool:
    """Of pandas, Polars, Arrow or Hugging Face's datasets."""
    return hasattr(type(value), "column_names") or hasattr(type(value), "columns")


def load_frame(file: File) -> Spreadsheet:
    """From a table in memory, a Parquet file, or JSON."""
    is_parquet = not isinstance(file, InMemory) and file.head(4) == PARQUET_START
    return frame_of(_read_parquet(file) if is_parquet else load_json(as_list(file)), file.name)


def frame_of(value: Any, source: str) -> Spreadsheet:
    """The fields of a cell that is a dict become columns of their own."""
    with expecting(source, "a table: a data frame, a dict of columns or a list of records"):
        pairs = list(chain.from_iterable(_unnested(str(name), cells) for name, cells in _columns_of(value)))
    for name, cells in pairs:
        if len(cells) != len(pairs[0][1]):
            expected = f"{len(pairs[0][1]):,}, as in {quote(pairs[0][0])}"
            raise InputError(f"{source}: found {len(cells):,} values in the column {quote(name)}, expected {expected}")
    return Spreadsheet([name for name, _ in pairs], [cells for _, cells in pairs], Origin(source, "row"))


def _read_parquet(file: File) -> Any:
    parquet, arrow = import_extra("pyarrow.parquet", "tables"), import_extra("pyarrow", "tables")
    try:
        return parquet.read_table(io.BytesIO(file.read()))
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{file.name}: not a readable Parquet file: {error}") from error


def _columns_of(value: Any) -> Iterable[tuple[Any, Array]]:
    if hasattr(type(value), "reset_index"):  # pandas, whose index may hold the images.
        value = value.reset_index(allow_duplicates=True) if any(value.index.names) else value
        return ((name, _cells_of(column)) for name, column in value.items())
    if is_frame(value):
        names = value.column_names if hasattr(type(value), "column_names") else value.columns
        return ((name, _cells_of(value[name])) for name in names)
    if isinstance(value, Mapping):
        return ((name, _cells_of(column)) for name, column in value.items())
    return _columns_of_records(value)


def _columns_of_records(rows: Sequence[Mapping[Any, Any]]) -> Iterable[tuple[Any, Array]]:
    return ((name, _objects([row.get(name) for row in rows])) for name in dict.fromkeys(chain.from_iterable(rows)))


def _cells_of(column: Any) -> Array:
    if isinstance(column, str):
        raise ValueError(f"found {quote(column)} where a column belongs")
    if isinstance(column, Mapping):  # pandas' to_json numbers each column's cells.
        return _objects(list(column.values()))
    if isinstance(column, list | tuple) or not hasattr(column, "__array__"):
        return _objects(list(column))
    if (cells := to_numpy(column)).dtype.kind in "biuf":
        return cells
    if hasattr(column, "isna"):  # pandas has several marks for an empty cell.
        cells = cells.astype(object)
        cells[np.asarray(column.isna())] = None
        return cells
    listed = next((name for name in ("to_pylist", "to_list") if hasattr(column, name)), None)
    return _objects(getattr(column, listed)()) if listed else cells.astype(object)


def _objects(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def _unnested(name: str, cells: Array) -> Iterable[tuple[str, Array]]:
    first = next((cell for cell in cells if cell is not None), None) if cells.dtype == object else None
    if not isinstance(first, Mapping):
        return [(name, cells)]
    return ((str(own), column) for own, column in _columns_of_records([cell or {} for cell in cells]))
