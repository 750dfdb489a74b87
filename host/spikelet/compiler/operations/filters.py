"""Linear filters that feed their output back: smoothing, and the Kalman filter's state.

`State` could express both. They keep a form of their own because it folds, and runs far faster on a desktop.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.bounds import Cell, Range
from spikelet.compiler.builder import Builder, Signal, Site
from spikelet.compiler.calibration import FULL_SCALE, HEADROOM, Calibration
from spikelet.compiler.operations.affine import Affine, Matrix
from spikelet.compiler.operations.operation import BaseOperation
from spikelet.compiler.rescale import Rescale
from spikelet.compiler.scaling import Scaling
from spikelet.compiler.steps import RATES, BaseLayer
from spikelet.compiler.sums import Fixed, Wire
from spikelet.compiler.timeline import Timeline

_FINEST_STATE_BITS = 14  # below the input's scale, so that the input's weight fits 16 bits


@dataclass(frozen=True, eq=False)
class Feedback(BaseOperation):
    """`y = x + matrix @ previous y`, where the y before a restart is `initial`."""

    matrix: Floats
    initial: Floats

    @property
    def lookback(self) -> None:
        return None

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        return timeline.filter(inputs[0], lambda previous: previous @ self.matrix.T, self.initial)

    def width(self, *inputs: int) -> int:
        self._require_fit(self.initial.shape == inputs and self.matrix.shape == inputs * 2)
        return inputs[0]

    def quantize(self, builder: Builder, site: Site, *inputs: Signal) -> Fixed:
        return _quantize_filter(builder, site, inputs[0], 1.0, self)


@dataclass(frozen=True, eq=False)
class Smooth(BaseOperation):
    """`y = keep * previous y + (1 - keep) * x`, where the y before a restart is `initial`."""

    keep: float
    initial: Floats

    is_per_element = True

    @property
    def lookback(self) -> None:
        return None

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        return timeline.filter(inputs[0] * (1.0 - self.keep), lambda last: self.keep * last, self.initial)

    def width(self, *inputs: int) -> int:
        self._require_fit(self.initial.shape == inputs and 0 <= self.keep < 1)
        return inputs[0]

    def quantize(self, builder: Builder, site: Site, *inputs: Signal) -> Fixed:
        kept = Feedback(self.keep * np.eye(len(self.initial)), self.initial)
        return _quantize_filter(builder, site, inputs[0], 1 - self.keep, kept)


@dataclass(frozen=True, eq=False)
class FixedFeedback(BaseLayer):
    """`matrix` and then `rescale`, over the input followed by this layer's previous output."""

    matrix: Matrix
    rescale: Rescale
    initial: Ints

    @property
    def lookback(self) -> None:
        return None

    @property
    def weight_count(self) -> int:
        return self.matrix.weight_count

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        (values,) = inputs
        forward, backward = np.split(self.matrix.weights, [values.shape[1]], axis=1)
        sums = Matrix(forward, self.matrix.bias).run(timeline, values)
        feedback = backward.T.astype(float)  # as in a `Matrix`, floats hold these sums exactly
        uncounted = Timeline(timeline.age)

        def fed_back(states: Array) -> Array:
            return np.asarray(states @ feedback).astype(np.int64)

        def update(states: Sequence[Array], rows: Sequence[Array]) -> list[Array]:
            return [self.rescale.run(uncounted, rows[0] + fed_back(states[0]))]

        (previous,) = timeline.recur(update, [self.initial], [sums])
        return self.rescale.run(timeline, sums + fed_back(previous))

    def bound(self, *inputs: Range) -> Range:
        (values,) = inputs
        values.require_cell(Cell.I16)
        # The state is clamped on every frame, so one step's proof holds for all of them.
        state = Range.uniform(self.matrix.bias.size, self.rescale.low, self.rescale.high, Cell.I16)
        state.require_within(self.initial, "a filter's first values")
        return self.rescale.bound(self.matrix.bound(Range.joined(values, state)))


def _quantize_filter(builder: Builder, site: Site, signal: Signal, gain: float, feedback: Feedback) -> Fixed:
    """The layer for `y = gain * x + feedback.matrix @ previous y`."""
    # Counts are so coarse beside the state that their weight would leave few bits for the pole's.
    source, width = builder.refined(signal), len(feedback.initial)
    extremes = site.seen.including(feedback.initial).extremes
    centre, reach = site.demand.centre_and_reach(extremes)
    # A power of two from the input's scale, so that the input's weight is exact.
    passed = gain * source.scaling.scale
    doublings = np.maximum(np.ceil(np.log2(HEADROOM * reach / FULL_SCALE / passed)), -_FINEST_STATE_BITS)
    scaling = Scaling(passed * 2.0**doublings, centre)

    state = Range.uniform(width, -FULL_SCALE, FULL_SCALE, Cell.I16)
    both = Fixed(Wire(RATES, Range.joined(source.wire.range, state)), Scaling.joined(source.scaling, scaling))
    seen = Calibration(extremes, np.append(signal.site.seen.mean, site.seen.mean), zeros=0.0)
    update = Affine(np.hstack([gain * np.eye(width), feedback.matrix]), np.zeros(width))
    one_frame = Builder()
    output = one_frame.rescale(
        update.sums_over(both, seen, site), scaling, -FULL_SCALE, FULL_SCALE, exactly=True
    )
    matrix, rescale = (emitted.layer for emitted in one_frame.emitted)
    assert isinstance(matrix, Matrix)
    assert isinstance(rescale, Rescale)
    layer = FixedFeedback(matrix, rescale, output.nearest(feedback.initial))
    return Fixed(builder.emit(layer, source.wire), scaling)
