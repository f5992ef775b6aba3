"""Names for array types. All are C-contiguous.

A kernel takes each to the letter: there `Floats` has one dimension and `Floats2D` two. Elsewhere the plain names
stand for any number of dimensions.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Layout(NamedTuple):
    dtype: str
    dimensions: int


Array = NDArray[Any]
Bools = Annotated[NDArray[np.bool_], Layout("bool", 1)]
Bytes = Annotated[NDArray[np.uint8], Layout("uint8", 1)]
Floats = Annotated[NDArray[np.float64], Layout("float64", 1)]
Indices = Annotated[NDArray[np.int32], Layout("int32", 1)]
Longs = Annotated[NDArray[np.int64], Layout("int64", 1)]
Shorts = Annotated[NDArray[np.uint16], Layout("uint16", 1)]

Bytes2D = Annotated[Bytes, Layout("uint8", 2)]
Floats2D = Annotated[Floats, Layout("float64", 2)]
Floats3D = Annotated[Floats, Layout("float64", 3)]
Floats4D = Annotated[Floats, Layout("float64", 4)]
Indices2D = Annotated[Indices, Layout("int32", 2)]
Indices4D = Annotated[Indices, Layout("int32", 4)]
Longs2D = Annotated[Longs, Layout("int64", 2)]
Longs3D = Annotated[Longs, Layout("int64", 3)]
