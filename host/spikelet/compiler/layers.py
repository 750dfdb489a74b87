"""The integer layers: the definition that every kernel equals bit for bit.

`run` is the arithmetic. `bound` is the proof: it checks the layer's tables, and gives the range of its
output for any input in a range, or raises. There is one rounding rule: add half, then shift right.
"""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler import series
from spikelet.compiler.bounds import MAX_WIDTH, Cell, Range, require, require_at_most, require_table
from spikelet.compiler.graph import NO_CLASS, ONE
from spikelet.compiler.series import MAX_LAGS

MAX_SCORES = 1024
MAX_TABLE = 4097
CERTAIN = 255  # a confidence of 1
EVEN_ODDS = 4096  # the odds of the winner against itself


@dataclass(frozen=True, eq=False)
class Frames:
    """What a layer knows of each frame beside its values."""

    age: Ints
    saturated: Ints  # layers add the number of values that they had to clamp

    def clamp(self, values: Array, low: int, high: int, counted: tuple[bool, bool] = (True, True)) -> Array:
        for count, outside in zip(counted, (values < low, values > high), strict=True):
            if count and outside.any():
                self.saturated[:] += outside.sum(axis=1)
        clamped: Array = np.clip(values, low, high)
        return clamped


@dataclass(frozen=True, eq=False)
class Matrix:
    """`weights @ x + bias`, exactly."""

    weights: Ints
    bias: Ints
    # What calibration inputs were like. These choose a kernel's schedule, and never change a result.
    zeros: float = 0.0
    mean: float = 0.0

    @property
    def bits(self) -> int:
        return 8 if np.abs(self.weights).max() <= 127 else 16

    @property
    def is_sparse(self) -> bool:
        """Whether a list of the weights that are not zero is faster than any way through them all."""
        return bool(np.count_nonzero(self.weights) < 0.15 * self.weights.size)

    def run(self, values: Array, frames: Frames) -> Array:
        # Floats hold these sums exactly, and multiply many times faster than integers.
        return series.multiply(values, self.weights).astype(np.int64) + self.bias

    def bound(self, inputs: Range) -> Range:
        inputs.require_cell(Cell.U8, Cell.I16)
        require_table(self.bias, (self.bias.size,), *Cell.I32.limits, "biases")
        require_table(self.weights, (len(self.bias), len(inputs)), -32767, 32767, "weights")
        require(0 <= self.zeros <= 1 and 0 <= self.mean < 65536, "hints are sane")
        # Zero is in every term's range, so that a kernel may skip terms and add the rest in any order.
        ends = self.weights * np.minimum(inputs.low, 0), self.weights * np.maximum(inputs.high, 0)
        low = np.minimum(*ends).sum(axis=1) + np.minimum(self.bias, 0)
        high = np.maximum(*ends).sum(axis=1) + np.maximum(self.bias, 0)
        return Range(low, high, Cell.I32)


@dataclass(frozen=True, eq=False)
class Taps:
    """History in transposed form: input block k is what a frame adds to the output k frames later.

    `fill`, lags by outputs, stands in for the blocks of frames before a restart.
    """

    fill: Ints

    def run(self, values: Array, frames: Frames) -> Array:
        blocks = values.reshape(len(values), *self.fill.shape)
        total: Array = blocks[:, 0].copy()
        for lag in range(1, len(self.fill)):
            total += series.delayed(blocks[:, lag], lag, frames.age, self.fill[lag])
        return total

    def bound(self, inputs: Range) -> Range:
        inputs.require_cell(Cell.I32)
        require(self.fill.ndim == 2 and 2 <= len(self.fill) <= MAX_LAGS, f"there are 2 to {MAX_LAGS} lags")
        inputs.require_within(self.fill.ravel(), "a history's first values")
        low, high = np.minimum(inputs.low, 0), np.maximum(inputs.high, 0)
        return Range(low.reshape(self.fill.shape).sum(0), high.reshape(self.fill.shape).sum(0), Cell.I32)


@dataclass(frozen=True, eq=False)
class Delay:
    """History in direct form: the last `length` frames side by side, newest first."""

    length: int
    fill: Ints

    def run(self, values: Array, frames: Frames) -> Array:
        return np.hstack([series.delayed(values, lag, frames.age, self.fill) for lag in range(self.length)])

    def bound(self, inputs: Range) -> Range:
        inputs.require_cell(Cell.I16)
        require(2 <= self.length <= MAX_LAGS, f"there are 2 to {MAX_LAGS} lags")
        require_at_most(MAX_WIDTH, self.length * len(inputs), "values in one history")
        inputs.require_within(self.fill, "a history's first values")
        return Range(np.tile(inputs.low, self.length), np.tile(inputs.high, self.length), Cell.I16)


@dataclass(frozen=True, eq=False)
class Window:
    """The sum of the last `length` frames, clamped."""

    length: int
    low: int
    high: int

    def run(self, values: Array, frames: Frames) -> Array:
        return frames.clamp(series.window_sums(values, self.length, frames.age), self.low, self.high)

    def bound(self, inputs: Range) -> Range:
        inputs.require_cell(Cell.U8, Cell.I16)
        require(2 <= self.length <= MAX_LAGS, f"there are 2 to {MAX_LAGS} lags")
        return Range.uniform(len(inputs), self.low, self.high, inputs.cell)


@dataclass(frozen=True, eq=False)
class Rescale:
    """`(x + bias) >> shift`, clamped into 16 bits.

    The half that rounds is part of a bias, here or in the matrix before. An end that is `flat`, such as
    a ReLU's zero, is part of the function, and reaching it is no saturation.
    """

    bias: Ints
    shift: Ints
    low: int
    high: int
    flat_low: bool = False
    flat_high: bool = False

    @property
    def counted(self) -> tuple[bool, bool]:
        return not self.flat_low, not self.flat_high

    def run(self, values: Array, frames: Frames) -> Array:
        return frames.clamp((values + self.bias) >> self.shift, self.low, self.high, self.counted)

    def bound(self, inputs: Range) -> Range:
        require_table(self.bias, (len(inputs),), *Cell.I32.limits, "biases")
        require_table(self.shift, (len(inputs),), 0, 31, "shifts")
        Range(inputs.low + self.bias, inputs.high + self.bias, Cell.I32)  # raises if the addition could wrap
        return Range.uniform(len(inputs), self.low, self.high, Cell.I16)


@dataclass(frozen=True, eq=False)
class Feedback:
    """`matrix` and then `rescale`, over the input followed by this layer's previous output."""

    matrix: Matrix
    rescale: Rescale
    initial: Ints

    def run(self, values: Array, frames: Frames) -> Array:
        forward, backward = np.split(self.matrix.weights, [values.shape[1]], axis=1)
        sums = Matrix(forward, self.matrix.bias).run(values, frames)
        rescale, state = self.rescale, self.initial
        for total, age in zip(sums, frames.age.tolist(), strict=True):
            total += backward @ (state if age else self.initial)
            state = np.minimum(np.maximum((total + rescale.bias) >> rescale.shift, rescale.low), rescale.high)
        return rescale.run(sums, frames)

    def bound(self, inputs: Range) -> Range:
        inputs.require_cell(Cell.I16)
        # The state is clamped on every frame, so one step's proof holds for all of them.
        state = Range.uniform(self.matrix.bias.size, self.rescale.low, self.rescale.high, Cell.I16)
        state.require_within(self.initial, "a filter's first values")
        both = Range(np.append(inputs.low, state.low), np.append(inputs.high, state.high), Cell.I16)
        return self.rescale.bound(self.matrix.bound(both))


@dataclass(frozen=True, eq=False)
class Lookup:
    """Linear interpolation in a table whose entry i is the function at `start + (i << step_bits)`."""

    table: Ints
    start: int
    step_bits: int

    def run(self, values: Array, frames: Frames) -> Array:
        index, fraction = np.divmod(values.astype(np.int64) - self.start, 1 << self.step_bits)
        rise = (self.table[index + 1] - self.table[index]) * fraction
        result: Array = self.table[index] + ((rise + (1 << self.step_bits >> 1)) >> self.step_bits)
        return result

    def bound(self, inputs: Range) -> Range:
        inputs.require_cell(Cell.U8, Cell.I16)
        require(2 <= self.table.size <= MAX_TABLE and 0 <= self.step_bits <= 14, "a table's size is sane")
        require_table(self.table, (self.table.size,), *Cell.I16.limits, "a table's entries")
        end = self.start + (len(self.table) - 1 << self.step_bits)
        require(
            -32768 <= self.start <= inputs.low.min() and inputs.high.max() < end, "a table covers its input"
        )
        return Range.uniform(len(inputs), int(self.table.min()), int(self.table.max()), Cell.I16)


@dataclass(frozen=True, eq=False)
class Product:
    """`x[left] * x[right]`, exactly. A `right` of `ONE` passes `x[left]` on."""

    left: Ints
    right: Ints

    def run(self, values: Array, frames: Frames) -> Array:
        factors = np.column_stack([values, np.ones(len(values), np.int64)])
        products: Array = factors[:, self.left] * factors[:, self.right]
        return products

    def bound(self, inputs: Range) -> Range:
        inputs.require_cell(Cell.U8, Cell.I16)
        require_table(self.left, (self.left.size,), 0, len(inputs) - 1, "factors")
        require_table(self.right, self.left.shape, ONE, len(inputs) - 1, "factors")
        largest = np.append(np.maximum(-inputs.low, inputs.high), 1)
        reach = largest[self.left] * largest[self.right]
        return Range(-reach, reach, Cell.I32)


@dataclass(frozen=True, eq=False)
class Choose:
    """The class of the first highest score, and a confidence from 0 to `CERTAIN`.

    `odds[gap >> shift]` is the softmax weight of a score that far below the best; past the table it is 0.
    """

    classes: Ints
    odds: Ints
    shift: int
    reject: int = 0
    warmup: int = 0

    def run(self, values: Array, frames: Frames) -> Array:
        winner = self.classes[values.argmax(axis=1)]
        gaps = (values.max(axis=1, keepdims=True) - values) >> self.shift
        odds = np.append(self.odds, 0)[np.minimum(gaps, len(self.odds))]
        confidence = (odds * (self.classes == winner[:, None])).sum(axis=1) * CERTAIN // odds.sum(axis=1)
        answered = (confidence >= self.reject) & (frames.age >= self.warmup)
        return np.column_stack([np.where(answered, winner, NO_CLASS), confidence])

    def bound(self, inputs: Range) -> Range:
        inputs.require_cell(Cell.I32)
        require_at_most(MAX_SCORES, len(inputs), "scores")
        require(inputs.high.max() - inputs.low.min() < 1 << 31, "no gap between scores wraps")
        require_table(self.classes, (len(inputs),), 0, MAX_SCORES - 1, "classes")
        require_table(self.odds, (self.odds.size,), 0, EVEN_ODDS, "odds")
        require(0 < len(self.odds) <= MAX_TABLE and self.odds[0] == EVEN_ODDS, "the winner has even odds")
        require(0 <= self.shift <= 31 and 0 <= self.reject <= CERTAIN, "a classifier's settings are sane")
        require(0 <= self.warmup < MAX_LAGS, "a classifier's warm-up ends")
        return Range(np.array([NO_CLASS, 0]), np.array([self.classes.max(), CERTAIN]), Cell.I32)


Layer = Matrix | Taps | Delay | Window | Rescale | Feedback | Lookup | Product | Choose
