"""The last few frames side by side, and the matrix that weighs them."""

from dataclasses import dataclass, replace

import numpy as np

from spikelet.arrays import Array, Bools, Floats, Ints
from spikelet.compiler.bounds import MAX_WIDTH, Cell, Range, require, require_at_most
from spikelet.compiler.builder import Builder, Signal, Site
from spikelet.compiler.calibration import Demand
from spikelet.compiler.operations.affine import Affine, MatrixTerm
from spikelet.compiler.operations.operation import BaseOperation
from spikelet.compiler.scaling import Scaling
from spikelet.compiler.series import MAX_LAGS
from spikelet.compiler.steps import RATES, BaseLayer
from spikelet.compiler.sums import Emit, Fixed, Sums, Wire
from spikelet.compiler.timeline import Timeline
from spikelet.errors import ModelError


@dataclass(frozen=True, eq=False)
class History(BaseOperation):
    """The last `length` frames side by side, newest first. Frames before a restart read as `fill`.

    Its one reader must be an `Affine`. The two then run and compile as a `Convolution`.
    """

    length: int
    fill: Floats

    @property
    def lookback(self) -> int:
        return self.length - 1

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        lags = [timeline.delayed(inputs[0], lag, self.fill) for lag in range(self.length)]
        stacked: Array = timeline.xp.hstack(lags)
        return stacked

    def width(self, *inputs: int) -> int:
        self._require_fit(self.fill.shape == inputs and 0 < self.length <= MAX_LAGS)
        return inputs[0] * self.length

    def quantize(self, builder: Builder, site: Site, *inputs: Signal) -> Sums:
        raise ModelError("In the decoder, a History must be followed by an Affine.")

    def taps(self, affine: Affine) -> Floats:
        """The weights of the map that follows, as lags by outputs by inputs."""
        return affine.weights.reshape(len(affine.weights), self.length, -1).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class Convolution(BaseOperation):
    """A `History` with the `Affine` that reads it, which need not hold `length` copies of the input."""

    history: History
    affine: Affine

    has_weights = True

    @property
    def lookback(self) -> int:
        return self.history.lookback

    @property
    def weight_count(self) -> int:
        return self.affine.weight_count

    @property
    def partial_sums(self) -> int:
        return self.history.length * len(self.affine.bias)

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        taps = self.history.taps(self.affine)
        lags, outputs, channels = taps.shape
        if channels <= outputs:  # the lagged inputs are then fewer than the partial sums
            return self.affine.run(timeline, self.history.run(timeline, *inputs))
        parts = timeline.multiply(inputs[0], taps.reshape(-1, channels)).reshape(-1, lags, outputs)
        total: Array = timeline.sum_of_lags(parts, taps @ self.history.fill) + self.affine.bias
        return total

    def width(self, *inputs: int) -> int:
        return self.affine.width(self.history.width(*inputs))

    def inputs_read(self, outputs_read: Bools, width: int) -> Bools:
        return self.affine.inputs_read(outputs_read, width)

    def demand(self, own: Demand) -> Demand:
        return Demand.for_sums_of(self.affine.weights.shape[1])

    def earlier_inputs(self) -> list[Floats]:
        return [self.history.fill]

    def quantize(self, builder: Builder, site: Site, *inputs: Signal) -> Sums:
        (signal,) = inputs
        source, seen = builder.narrow(signal), signal.site.seen
        lags, fill, scaling = self.history.length, self.history.fill, source.scaling
        # Whichever is fewer is kept from frame to frame: the inputs, or the partial sums.
        is_hidden = source.wire.name != RATES and source.wire.range.cell is Cell.I16
        if is_hidden and len(fill) <= len(self.affine.bias) and source.holds(fill):
            line = Fixed(
                builder.emit(Delay(lags, source.nearest(fill)), source.wire),
                Scaling.joined(*[scaling] * lags),
            )
            return self.affine.sums_over(line, replace(seen, mean=np.tile(seen.mean, lags)), site)
        taps = self.history.taps(self.affine)
        plain = MatrixTerm.over(source, taps, seen, site)
        term = _TapsTerm(**vars(plain), fill=(fill - scaling.offset) / scaling.scale)
        return Sums((term,), self.affine.bias + (taps @ scaling.offset).sum(axis=0))

    def __str__(self) -> str:
        return f"{self.history.length} bins of {len(self.history.fill)} to {len(self.affine.bias)}"


@dataclass(frozen=True, eq=False)
class _TapsTerm(MatrixTerm):
    fill: Floats  # the source's integers before a restart, unrounded

    def start(self, emit: Emit, bias: Floats, scale: Floats) -> Wire:
        products = super().start(emit, bias, scale)
        before = np.rint(np.rint(self.taps / scale[:, None]) @ self.fill)
        fill = np.clip(before.ravel(), products.range.low, products.range.high).astype(np.int64)
        return emit(Taps(fill.reshape(before.shape)), products)


@dataclass(frozen=True, eq=False)
class Taps(BaseLayer):
    """History in transposed form: input block k is what a frame adds to the output k frames later.

    `fill`, lags by outputs, stands in for the blocks of frames before a restart. It follows a `Matrix`.
    """

    fill: Ints

    @property
    def lookback(self) -> int:
        return len(self.fill) - 1

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        return timeline.sum_of_lags(inputs[0].reshape(len(timeline), *self.fill.shape), self.fill)

    def bound(self, *inputs: Range) -> Range:
        (products,) = inputs
        products.require_cell(Cell.I32)
        require(self.fill.ndim == 2 and 2 <= len(self.fill) <= MAX_LAGS, f"there are 2 to {MAX_LAGS} lags")
        products.require_within(self.fill.ravel(), "a history's first values")
        low, high = np.minimum(products.low, 0), np.maximum(products.high, 0)
        return Range(low.reshape(self.fill.shape).sum(0), high.reshape(self.fill.shape).sum(0), Cell.I32)


@dataclass(frozen=True, eq=False)
class Delay(BaseLayer):
    """History in direct form: the last `length` frames side by side, newest first. A `Matrix` follows."""

    length: int
    fill: Ints

    @property
    def lookback(self) -> int:
        return self.length - 1

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        return np.hstack([timeline.delayed(inputs[0], lag, self.fill) for lag in range(self.length)])

    def bound(self, *inputs: Range) -> Range:
        (values,) = inputs
        values.require_cell(Cell.I16)
        require(2 <= self.length <= MAX_LAGS, f"there are 2 to {MAX_LAGS} lags")
        require_at_most(MAX_WIDTH, self.length * len(values), "values in one history")
        values.require_within(self.fill, "a history's first values")
        return Range.joined(*[values] * self.length)
