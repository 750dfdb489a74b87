"""Integer layers as they are being made, and the rounding of a sum to the scale that is wanted of it."""

from dataclasses import dataclass, replace

import numpy as np

from spikelet.arrays import Floats, Ints
from spikelet.compiler import layers
from spikelet.compiler.bounds import Range
from spikelet.compiler.interface import Scaling
from spikelet.compiler.scales import Calibration

SUM_LIMIT = 0.9 * 2**31  # rounding the weights may grow a sum a little

_MAX_SHIFT = 24


@dataclass(frozen=True, eq=False)
class Sums:
    """A sum that is not yet rounded: it waits for the next stage to say what scale it needs."""

    taps: Floats  # lags by outputs by inputs, acting on integers
    bias: Floats
    fill: Floats  # the integer input before a restart, unrounded
    inputs: Calibration  # its mean is in integers
    bits: int


class Chain:
    """The layers so far. Their output has `range` and means `scaling`, and `sums` may wait to act on it."""

    def __init__(self, scaling: Scaling, inputs: Range) -> None:
        self.layers: list[layers.Layer] = []
        self.scaling = scaling
        self.range = inputs
        self.sums: Sums | None = None

    def append(self, layer: layers.Layer) -> None:
        self.range = layer.bound(self.range)
        self.layers.append(layer)

    def nearest(self, values: Floats) -> Ints:
        return np.clip(self.scaling.to_nearest(values), self.range.low, self.range.high).astype(np.int64)

    def start_sums(self, taps: Floats, bias: Floats, fill: Floats, inputs: Calibration, bits: int) -> None:
        scale, offset = self.scaling.scale, self.scaling.offset
        integers = replace(inputs, mean=(inputs.mean - offset) / scale)
        self.sums = Sums(taps * scale, bias + (taps @ offset).sum(0), (fill - offset) / scale, integers, bits)

    def finest_scale(self, offset: Floats | float = 0.0, limit: float = SUM_LIMIT) -> Floats:
        """The finest scale of the waiting sums at which their weights fit and no input can wrap them."""
        if (sums := self.sums) is None:
            return self.scaling.scale
        ends = sums.taps * np.minimum(self.range.low, 0), sums.taps * np.maximum(self.range.high, 0)
        worst = np.maximum(np.maximum(*ends).sum(axis=(0, 2)), -np.minimum(*ends).sum(axis=(0, 2)))
        by_weights = np.abs(sums.taps).max(axis=(0, 2)) / ((1 << sums.bits - 1) - 1)
        scale: Floats = np.maximum(by_weights, (worst + np.abs(sums.bias - offset)) / limit)
        return np.where(scale > 0, scale, scale.max() or 1.0)

    def round_sums(
        self, sums: Sums, scale: Floats, offset: Floats | float = 0.0, half: Ints | int = 0
    ) -> None:
        """Append the matrix, and the history after it, that give `sums` in units of `scale`."""
        taps = np.rint(sums.taps / scale[:, None]).astype(np.int64)
        lags, outputs, _ = taps.shape
        # The bias takes up the mean error of the rounded weights.
        lost = ((sums.taps / scale[:, None] - taps) @ sums.inputs.mean).sum(axis=0)
        bias = np.zeros(lags * outputs, np.int64)
        bias[:outputs] = np.rint((sums.bias - offset) / scale + lost) + half
        hints = sums.inputs.zeros, float(np.abs(sums.inputs.mean).mean())
        self.append(layers.Matrix(taps.reshape(lags * outputs, -1), bias, *hints))
        if lags > 1:
            fill = np.clip(np.rint(taps @ sums.fill).ravel(), self.range.low, self.range.high)
            self.append(layers.Taps(fill.astype(np.int64).reshape(lags, outputs)))
        self.sums = None

    def rescale(
        self,
        wanted: Scaling,
        low: int,
        high: int,
        flat: tuple[bool, bool] = (False, False),
        exactly: bool = False,
    ) -> None:
        """Round to 16 bits at the `wanted` scale, `exactly` or else at the next that a shift reaches.

        Only waiting sums can be rounded `exactly`.
        """
        scale, offset = wanted.scale, wanted.offset
        finest = self.finest_scale(offset)
        steps = np.log2(scale / finest)
        shift = np.clip(np.floor(steps + 1e-9) if exactly else np.ceil(steps), 0, _MAX_SHIFT).astype(np.int64)
        if self.sums is None:
            whole = np.rint((self.scaling.offset - offset) / finest)
            scale, offset = finest * 2.0**shift, self.scaling.offset - whole * finest
            bias = whole.astype(np.int64) + _half(shift)
        else:
            if not exactly:
                if self.sums.bits == 8 and np.ptp(shift) <= 3:
                    shift[:] = (
                        shift.max()
                    )  # one shift for all is faster, and the weights' error is far larger
                scale = np.maximum(finest * 2.0**shift, scale)
            self.round_sums(self.sums, scale / 2.0**shift, offset, _half(shift))
            bias = np.zeros_like(shift)
        self.append(layers.Rescale(bias, shift, low, high, *flat))
        self.scaling = Scaling(scale, offset)


def _half(shift: Ints) -> Ints:
    """What to add so that the shift rounds to the nearest."""
    return (1 << shift) >> 1
