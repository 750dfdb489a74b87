"""Turning a folded graph into integer layers, one stage at a time, on calibration data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler import graph as real
from spikelet.compiler import layers
from spikelet.compiler.bounds import Cell, Range
from spikelet.compiler.interface import CHOICE, Scaling
from spikelet.compiler.probes import Probe
from spikelet.compiler.scales import HEADROOM, centre_and_reach, integer_limit
from spikelet.errors import ModelError

# Rounding the weights may grow a sum a little, and the gap between two scores needs a bit of its own.
_SUM_LIMIT = 0.9 * 2**31
_SCORE_LIMIT = _SUM_LIMIT / 2
_TABLE_STEPS = 256
_ODDS_STEP = 1 / 16  # in log-odds, at most
_ODDS_REACH = 8.0

# Outside these, a function is constant to within a table's precision.
_FLAT_BEYOND: dict[real.FunctionName, tuple[float, float]] = {
    "tanh": (-6.0, 6.0),
    "sigmoid": (-12.0, 12.0),
    "decay": (0.0, 12.0),
    "sqrt": (0.0, np.inf),
}


@dataclass(frozen=True, eq=False)
class Calibration:
    """What the float graph's values were like between two stages."""

    extremes: Floats  # the least and the greatest of each element
    mean: Floats
    zeros: float

    @classmethod
    def of(cls, values: Array) -> "Calibration":
        extremes = np.array([values.min(axis=0), values.max(axis=0)], dtype=float)
        if not np.isfinite(extremes).all():
            raise ModelError("The decoder gives values that are not finite on its calibration data.")
        return cls(extremes, values.mean(axis=0), float(np.mean(values == 0)))


@dataclass(frozen=True, eq=False)
class _Sums:
    """A sum that is not yet rounded: it waits for the next stage to say what scale it needs."""

    taps: Floats  # lags by outputs by inputs, acting on integers
    bias: Floats
    fill: Floats  # the integer input before a restart, unrounded
    inputs: Calibration  # in integers
    bits: int


def limit_before(stages: Sequence[real.Stage]) -> int:
    """The largest integer to give the first of `stages`."""
    for stage in stages:
        match stage:
            case real.Affine() as affine:
                return integer_limit(max(1, np.count_nonzero(affine.weights, axis=1).max()))
            case (real.History(), affine):
                return integer_limit(affine.weights.shape[1])
            case real.Function():
                continue
        break
    return Cell.I16.limits[1]


def takes_offsets(stages: Sequence[real.Stage]) -> bool:
    return not (stages and isinstance(stages[0], real.Function | real.Product))


class Quantizer:
    """Holds the layers so far. Between stages their output has `range` and means `scaling`."""

    def __init__(self, scaling: Scaling, inputs: Range, bits: Sequence[int]) -> None:
        self.layers: list[layers.Layer] = []
        self.probes: list[Probe] = []
        self.scaling = scaling
        self.range = inputs
        self._bits: Iterator[int] = iter(bits)
        self._sums: _Sums | None = None

    def add(
        self, stage: real.Stage, before: Calibration, after: Calibration, rest: Sequence[real.Stage]
    ) -> None:
        match stage:
            case real.Function():
                self._function(stage.name, before, limit_before(rest))
                return
            case real.Choose():
                self._choose(stage, before)
                return
        self.settle(before, [stage, *rest])
        match stage:
            case real.Affine():
                self._start_sums(stage.weights[None], stage.bias, before.mean, before, next(self._bits))
            case (history, affine):
                self._history(history, affine, before)
            case real.Smooth():
                identity = np.eye(len(stage.initial))
                self._feedback(
                    (1 - stage.keep) * identity, stage.keep * identity, stage.initial, before, after
                )
            case real.Feedback():
                self._feedback(np.eye(len(stage.initial)), stage.matrix, stage.initial, before, after)
            case real.Product():
                self._append(layers.Product(stage.left.astype(np.int64), stage.right.astype(np.int64)))
                scale = np.append(self.scaling.scale, 1.0)
                self.scaling = Scaling(scale[stage.left] * scale[stage.right], np.zeros(len(stage.left)))
            case _:
                raise ModelError(f"A graph cannot have {type(stage).__name__} at this place.")

    def settle(self, values: Calibration, rest: Sequence[real.Stage]) -> None:
        """End a layer: from here its integers can be held against the float graph's values."""
        self._narrow(values, rest)
        if len(self.layers) > (self.probes[-1].layers_done if self.probes else 0):
            self.probes.append(Probe(len(rest), len(self.layers), self.scaling))

    def _narrow(self, values: Calibration, rest: Sequence[real.Stage]) -> None:
        """Bring wide values into 16 bits, for the stages that remain or for the output."""
        is_narrow = self.range.cell is Cell.I16 or (self.range.cell is Cell.U8 and _takes_bytes(rest))
        if self._sums is None and is_narrow:
            return
        limit = limit_before(rest)
        centre, reach = centre_and_reach(values.extremes, takes_offsets(rest))
        self._rescale(HEADROOM * reach / limit, centre, -limit, limit)

    def _append(self, layer: layers.Layer) -> None:
        self.range = layer.bound(self.range)
        self.layers.append(layer)

    def _start_sums(self, taps: Floats, bias: Floats, fill: Floats, inputs: Calibration, bits: int) -> None:
        scale, offset = self.scaling.scale, self.scaling.offset
        integers = replace(inputs, mean=(inputs.mean - offset) / scale)
        self._sums = _Sums(
            taps * scale, bias + (taps @ offset).sum(0), (fill - offset) / scale, integers, bits
        )

    def _history(self, history: real.History, affine: real.Affine, before: Calibration) -> None:
        hidden = bool(self.layers) and isinstance(self.layers[-1], layers.Rescale)
        taps, fill = history.taps(affine), history.fill
        # Whichever is fewer is kept from frame to frame: the inputs, or the partial sums.
        if hidden and len(fill) <= len(affine.bias):
            lags = history.length
            self._append(layers.Delay(lags, self._nearest(fill)))
            self.scaling = Scaling(np.tile(self.scaling.scale, lags), np.tile(self.scaling.offset, lags))
            before = replace(before, mean=np.tile(before.mean, lags))
            taps, fill = affine.weights[None], before.mean
        self._start_sums(taps, affine.bias, fill, before, next(self._bits))

    def _nearest(self, values: Floats) -> Ints:
        return np.clip(self.scaling.to_nearest(values), self.range.low, self.range.high).astype(np.int64)

    def _finest_scale(self, offset: Floats | float, limit: float) -> Floats:
        """The finest scale of the pending sums at which their weights fit and no input can wrap them."""
        if (sums := self._sums) is None:
            return self.scaling.scale
        ends = sums.taps * np.minimum(self.range.low, 0), sums.taps * np.maximum(self.range.high, 0)
        worst = np.maximum(np.maximum(*ends).sum(axis=(0, 2)), -np.minimum(*ends).sum(axis=(0, 2)))
        by_weights = np.abs(sums.taps).max(axis=(0, 2)) / ((1 << sums.bits - 1) - 1)
        scale: Floats = np.maximum(by_weights, (worst + np.abs(sums.bias - offset)) / limit)
        return np.where(scale > 0, scale, scale.max() or 1.0)

    def _round_sums(self, sums: _Sums, scale: Floats, offset: Floats, half: Ints) -> None:
        taps = np.rint(sums.taps / scale[:, None]).astype(np.int64)
        lags, outputs, _ = taps.shape
        # The bias takes up the mean error of the rounded weights.
        lost = ((sums.taps / scale[:, None] - taps) @ sums.inputs.mean).sum(axis=0)
        bias = np.zeros(lags * outputs, np.int64)
        bias[:outputs] = np.rint((sums.bias - offset) / scale + lost) + half
        hints = sums.inputs.zeros, float(np.abs(sums.inputs.mean).mean())
        self._append(layers.Matrix(taps.reshape(lags * outputs, -1), bias, *hints))
        if lags > 1:
            fill = np.clip(np.rint(taps @ sums.fill).ravel(), self.range.low, self.range.high)
            self._append(layers.Taps(fill.astype(np.int64).reshape(lags, outputs)))
        self._sums = None

    def _rescale(
        self,
        wanted: Floats,
        offset: Floats,
        low: int,
        high: int,
        flat: tuple[bool, bool] = (False, False),
        exactly: bool = False,
    ) -> None:
        """Round to 16 bits at the `wanted` scale, `exactly` or else at the next that a shift reaches."""
        finest = self._finest_scale(offset, _SUM_LIMIT)
        steps = np.log2(wanted / finest)
        shift = np.clip(np.floor(steps + 1e-9) if exactly else np.ceil(steps), 0, 24).astype(np.int64)
        if self._sums and self._sums.bits == 8 and not exactly and np.ptp(shift) <= 3:
            shift[:] = shift.max()  # one shift for all is faster, and the weights' error is far larger
        scale = wanted if exactly else np.maximum(finest * 2.0**shift, wanted)
        half = 1 << shift >> 1
        if self._sums:
            self._round_sums(self._sums, scale / 2.0**shift, offset, half)
            bias = np.zeros_like(shift)
        else:
            scale = finest * 2.0**shift
            whole = np.rint((self.scaling.offset - offset) / finest)
            bias, offset = whole.astype(np.int64) + half, self.scaling.offset - whole * finest
        self._append(layers.Rescale(bias, shift, low, high, *flat))
        self.scaling = Scaling(scale, offset)

    def _ensure_sums(self, values: Calibration) -> None:
        """Only a matrix can give values any scale, so put in an identity where there is none."""
        if self._sums is None:
            width = len(values.mean)
            self._narrow(values, [real.Affine(np.eye(1), np.zeros(1))])
            self._start_sums(np.eye(width)[None], np.zeros(width), values.mean, values, 16)

    def _function(self, name: real.FunctionName, values: Calibration, limit: int) -> None:
        zero = np.zeros(len(values.mean))
        _, reach = centre_and_reach(values.extremes, may_centre=False)
        if name == "relu":
            self._rescale(HEADROOM * reach / limit, zero, 0, limit, flat=(True, False))
        elif name == "step":
            self._ensure_sums(values)
            # Half a step down turns rounding to the nearest into rounding up.
            finest = self._finest_scale(zero, _SUM_LIMIT)
            self._rescale(finest, -0.499 * finest, 0, 1, flat=(True, True), exactly=True)
            self.scaling = Scaling.identity(len(zero))
        elif name == "sqrt" and not self.layers and self._sums is None and self.range.low.min() == 0:
            # The root of a scaled value is a scaled root, so one table serves all channels as they are.
            roots = np.sqrt(self.scaling.scale)
            self._lookup(name, 1.0, limit, steps=4 * _TABLE_STEPS)
            self.scaling = Scaling(self.scaling.scale * roots, zero)
        else:
            self._ensure_sums(values)
            start, end = _FLAT_BEYOND[name]
            wide = HEADROOM * float(reach.max())
            low, high = max(start, -wide), min(end, wide)
            scale = max(max(high, -low) / 32000, float(self._finest_scale(zero, _SUM_LIMIT).max()))
            ends = int(np.floor(low / scale)), int(np.ceil(high / scale))
            self._rescale(np.full(len(zero), scale), zero, *ends, (low == start, high == end), exactly=True)
            self._lookup(name, scale, limit, _TABLE_STEPS)

    def _lookup(self, name: real.FunctionName, scale: float, limit: int, steps: int) -> None:
        start, span = int(self.range.low.min()), int(self.range.high.max() - self.range.low.min())
        step_bits = (span // steps).bit_length()
        points = start + (np.arange((span >> step_bits) + 2) << step_bits)
        heights = real.FUNCTIONS[name](points * scale)
        unit = float(np.abs(heights).max()) / limit
        self._append(layers.Lookup(np.rint(heights / unit).astype(np.int64), start, step_bits))
        self.scaling = Scaling(np.full(len(self.range), unit), np.zeros(len(self.range)))

    def _feedback(
        self, forward: Floats, backward: Floats, initial: Floats, before: Calibration, after: Calibration
    ) -> None:
        limit = Cell.I16.limits[1]
        centre, reach = centre_and_reach(np.vstack([after.extremes, initial]), may_centre=True)
        # A power of two from the input's scale, so that the input's weight is exact.
        passed = np.diag(forward) * self.scaling.scale
        scale = passed * 2.0 ** np.maximum(np.ceil(np.log2(HEADROOM * reach / limit / passed)), -14)
        state = Range.uniform(len(initial), -limit, limit, Cell.I16)
        step = Quantizer(
            Scaling(np.append(self.scaling.scale, scale), np.append(self.scaling.offset, centre)),
            Range(np.append(self.range.low, state.low), np.append(self.range.high, state.high), Cell.I16),
            bits=(),
        )
        both = Calibration(after.extremes, np.append(before.mean, after.mean), zeros=0.0)
        step._start_sums(np.hstack([forward, backward])[None], np.zeros(len(initial)), both.mean, both, 16)
        step._rescale(scale, centre, -limit, limit, exactly=True)
        matrix, rescale = step.layers
        assert isinstance(matrix, layers.Matrix)
        assert isinstance(rescale, layers.Rescale)
        self._append(layers.Feedback(matrix, rescale, step._nearest(initial)))
        self.scaling = step.scaling

    def _choose(self, choose: real.Choose, scores: Calibration) -> None:
        self._ensure_sums(scores)
        sums = self._sums
        assert sums is not None
        # What all scores share decides nothing, and would only use up the weights' range.
        shared = (sums.taps.max(axis=1, keepdims=True) + sums.taps.min(axis=1, keepdims=True)) / 2
        self._sums = replace(sums, taps=sums.taps - shared, bias=sums.bias - sums.bias.mean())
        zero = np.zeros(len(sums.bias))
        scale = float(self._finest_scale(zero, _SCORE_LIMIT).max())
        self._round_sums(self._sums, np.full(len(zero), scale), zero, zero.astype(np.int64))
        shift = int(np.clip(np.floor(np.log2(_ODDS_STEP / scale)), 0, 31))
        steps = np.arange(min(_ODDS_REACH / (scale * 2**shift), _TABLE_STEPS - 1))
        gaps = np.where(steps > 0, (steps + 0.5) * 2**shift - 0.5, 0)  # the middle of what each entry serves
        odds = np.rint(layers.EVEN_ODDS * np.exp(-gaps * scale)).astype(np.int64)
        reject = int(np.clip(round(choose.reject * layers.CERTAIN), 0, layers.CERTAIN))
        self._append(layers.Choose(choose.classes.astype(np.int64), odds, shift, reject, choose.warmup))
        self.scaling = CHOICE


def _takes_bytes(rest: Sequence[real.Stage]) -> bool:
    return bool(rest) and isinstance(rest[0], real.Affine | real.Product | tuple)
