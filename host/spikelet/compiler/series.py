"""Arithmetic over frames that restart, shared by the float graph and the integer interpreter."""

import numpy as np

from spikelet.arrays import Array, Bools, Floats, Ints

MAX_LAGS = 1000

_BLOCK_VALUES = 1 << 20


def ages(frames: int, restarts: Bools | None = None) -> Ints:
    """How many frames lie between each frame and the last restart. The first frame always restarts."""
    index = np.arange(frames)
    if restarts is None:
        return index
    return index - np.maximum.accumulate(np.where(restarts, index, 0))


def delayed(values: Array, lag: int, age: Ints, fill: Array | float) -> Array:
    """Each frame's values from `lag` frames before, or `fill` where that is before the restart."""
    return np.where((age >= lag)[:, None], np.roll(values, lag, axis=0), fill)


def window_sums(values: Array, length: int, age: Ints) -> Array:
    """The sum of each frame and the `length - 1` before it, back to the restart at most."""
    totals = np.zeros((len(values) + 1, values.shape[1]), np.result_type(values, np.int64))
    np.cumsum(values, axis=0, out=totals[1:])
    sums: Array = totals[1:] - totals[np.arange(len(values)) - np.minimum(age, length - 1)]
    return sums


def multiply(values: Array, weights: Array) -> Floats:
    """`values @ weights.T` in blocks, so that a long recording of bytes is never all in floats at once."""
    product = np.empty((len(values), len(weights)))
    transposed = weights.T.astype(float)
    block = max(1, _BLOCK_VALUES // values.shape[1])
    for start in range(0, len(values), block):
        np.matmul(values[start : start + block].astype(float), transposed, out=product[start : start + block])
    return product
