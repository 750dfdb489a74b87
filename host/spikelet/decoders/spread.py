"""Per-channel statistics, and a scale that is safe for nearly silent channels."""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Floats, by_column

_BLOCK_VALUES = 1 << 21


def blocks(frames: int, width: int) -> list[slice]:
    """Slices of frames that are small enough to hold as floats."""
    size = max(1, _BLOCK_VALUES // width)
    return [slice(start, min(start + size, frames)) for start in range(0, frames, size)]


@dataclass(frozen=True)
class Spread:
    mean: Floats
    variance: Floats

    @classmethod
    def of(cls, values: Array) -> "Spread":
        values = by_column(values)
        mean = values.mean(axis=0, dtype=float)
        centred = (_less(values[part], mean) for part in blocks(*values.shape))
        squares = sum(np.einsum("fc,fc->c", block, block) for block in centred)
        constant = values.min(axis=0) == values.max(axis=0)
        return cls(mean, np.where(constant, 0.0, squares / len(values)))

    @property
    def deviation(self) -> Floats:
        """The standard deviation, or 1 for a constant."""
        return np.sqrt(np.where(self.variance > 0, self.variance, 1.0))

    @property
    def soft_scale(self) -> Floats:
        """Like the deviation for busy channels, but a channel with a few stray spikes stays small."""
        return np.sqrt(self.variance + (self.variance.mean() / 2 or 1.0))

    @property
    def soft_gain(self) -> Floats:
        """One over the soft scale. A constant channel taught nothing, so it is ignored if it wakes."""
        return (self.variance > 0) / self.soft_scale

    def repeated(self, lags: int) -> "Spread":
        """The spread of a history of these channels."""
        return Spread(np.tile(self.mean, lags), np.tile(self.variance, lags))

    def scaled(self, values: Array) -> Floats:
        scaled = _less(values, self.mean)
        scaled *= self.soft_gain
        return scaled

    def in_raw_units(self, weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """The weights and bias on raw values that equal the given map of scaled ones."""
        weights = weights * self.soft_gain
        return weights, bias - weights @ self.mean


def _less(values: Array, mean: Floats) -> Floats:
    """Converting first, and then subtracting in place, is quicker than NumPy's doing both at once."""
    centred = values.astype(float)
    centred -= mean
    return centred
