"""Names for the array types in signatures, and quick ways through an array. Time runs down the first axis."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_NARROW = 8  # columns


def by_column(values: Array) -> Array:
    """The same values, laid out for sums down the columns. NumPy is ten times slower over short rows."""
    return np.asfortranarray(values) if values.shape[1] <= _NARROW else values


def blocks(values: Array) -> Iterator[Array]:
    """Runs of values that fit the CPU's cache, so that a check makes no copy of a large recording."""
    flat = values.ravel("K")
    return (flat[start : start + 2**16] for start in range(0, len(flat), 2**16))
