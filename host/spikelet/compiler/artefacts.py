"""The guard before the first layer, which keeps frames far beyond calibration out of history and state."""

from dataclasses import dataclass, replace

import numpy as np

from spikelet.arrays import Array, Bools, Floats, Ints
from spikelet.compiler import series
from spikelet.compiler.bounds import Range, require, require_table
from spikelet.compiler.scaling import Scaling
from spikelet.input_check.frame_format import Unit

MAX_TOTAL = 1 << 29  # above any frame's

_CHANCE_SPIKES = 10  # a burst that a sparse or short calibration may not have shown
_MAX_BURST = 8  # times a channel's own peak, where the other channels may be in other units
_MIN_TOTAL_HEADROOM = 2  # times the mean total, so that drift in a large array is no artefact
_FRAMES_TO_SHOW_A_PEAK = 2000
_MAX_WIDENING = 4
_OUTLIER = 4  # times what all but one frame in a thousand stay under
_SILENT_SHARE = 0.25
_USUAL_SHARE = 0.99


def magnitudes(frames: Array) -> Array:
    """A negative value counts as its complement, which is one short of its size and cheaper on a board."""
    return frames if frames.dtype.kind == "u" else np.maximum(frames, ~frames)


@dataclass(frozen=True, eq=False)
class Guard:
    """A frame is an artefact if a channel passes its ceiling, or the total of all channels leaves its range.

    The layers get `stand_in` in its place. Channels that the decoder does not read count as zero.
    """

    ceilings: Ints  # of each channel's magnitude
    least_total: int
    greatest_total: int
    stand_in: Ints
    unread: Ints  # channel numbers
    usual_bits: int  # that most frames' magnitudes fit; this shapes a kernel, and never changes a result

    def check(self, inputs: Range) -> None:
        require_table(self.ceilings, (len(inputs),), 1, inputs.cell.limits[1], "ceilings")
        require_table(self.unread, (self.unread.size,), 0, len(inputs) - 1, "unread channels")
        inputs.require_within(np.zeros_like(self.ceilings), "unread channels")
        inputs.require_within(self.stand_in, "an artefact's replacements")
        require(0 <= self.least_total <= self.greatest_total <= MAX_TOTAL, "a frame's total has a range")
        require(1 <= self.usual_bits <= 15, "hints are sane")

    def run(self, frames: Array) -> tuple[Array, Bools]:
        """The frames as the layers get them, and which were artefacts."""
        if self.unread.size:
            frames = frames.copy()
            frames[:, self.unread] = 0
        artefact = np.zeros(len(frames), bool)
        for block in series.blocks(frames):
            sizes = magnitudes(frames[block])
            totals = sizes.sum(axis=1, dtype=np.int32)
            artefact[block] = (totals < self.least_total) | (totals > self.greatest_total)
            passed = np.flatnonzero(sizes.max(axis=0) > self.ceilings)
            if passed.size:
                artefact[block] |= (sizes[:, passed] > self.ceilings[passed]).any(axis=1)
        if artefact.any():
            frames = np.where(artefact[:, None], self.stand_in.astype(frames.dtype), frames)
        return frames, artefact

    def on_window_sums(self, high: int) -> "Guard":
        """For a window that clamps its sums to `high`, and that holds little while it fills."""
        return replace(self, ceilings=np.minimum(self.ceilings, high - 1), least_total=0)


def _sample(rates: Array) -> Array:
    return rates[:: len(rates) // _FRAMES_TO_SHOW_A_PEAK + 1]


@dataclass(frozen=True, eq=False)
class Activity:
    """What calibration frames were like, in the user's units: all that a guard is made from."""

    rates: Array  # without the outliers
    outlier: Bools  # for each frame of calibration
    read: Bools  # for each channel, whether the decoder uses it
    unit: Unit | None
    spike: float  # what one spike adds to a rate; 0 for other values

    @classmethod
    def of(cls, rates: Array, read: Bools, unit: Unit | None) -> "Activity":
        """Leaves out the rare artefacts in calibration itself, which would blind the guard to their like."""
        spike = 1.0 if unit else 0.0
        if unit == "hz":
            spike = float(rates.min(where=rates > 0, initial=rates.max()))
        zero = 0 if rates.dtype == np.uint8 else 0.0  # bytes are many times quicker than floats
        middle = zero if unit else np.median(_sample(rates), axis=0)
        sizes = (np.abs(rates[block] - middle) * read for block in series.blocks(rates))
        peaks_and_totals = np.hstack([[size.max(axis=1), size.sum(axis=1)] for size in sizes])
        usual = np.quantile(peaks_and_totals, 0.999, axis=1, method="higher", keepdims=True)
        outlier = ((peaks_and_totals > _OUTLIER * usual + _CHANCE_SPIKES * spike) & (usual > 0)).any(axis=0)
        return cls(rates[~outlier] if outlier.any() else rates, outlier, read, unit, spike)

    @property
    def widening(self) -> float:
        """A short calibration has seen less of the tails."""
        return float(np.clip(np.sqrt(_FRAMES_TO_SHOW_A_PEAK / len(self.rates)), 1, _MAX_WIDENING))

    def ceilings(self, centre: Floats) -> Floats:
        """Each channel may add the busiest's peak to its own, as a quiet unit can burst like any other."""
        peaks = np.maximum(self.rates.max(axis=0) - centre, centre - self.rates.min(axis=0))
        busiest = peaks.max(where=self.read, initial=0)
        burst = busiest
        if self.unit is None:
            # Values that keep coming back to their least are spikes, in a scale that shrinks the busiest.
            sample = _sample(self.rates)
            spiking = (sample == sample.min(axis=0)).mean(axis=0) > _SILENT_SHARE
            burst = np.where(spiking, 2 * busiest, np.minimum(busiest, _MAX_BURST * peaks))
        ceilings: Floats = peaks + np.sqrt(self.widening) * burst + _CHANCE_SPIKES * self.spike
        return ceilings

    def guard(self, scaling: Scaling, inputs: Range) -> Guard:
        totals, peaks = np.zeros((2, len(self.rates)))
        for block in series.blocks(self.rates):
            integers = self.rates[block]
            if not (scaling.is_identity and integers.dtype == np.uint8):
                integers = scaling.to_nearest(integers).astype(np.int64)
            sizes = magnitudes(integers) * self.read
            totals[block], peaks[block] = sizes.sum(axis=1), sizes.max(axis=1)
        # A value that was clamped to its cell must be past its ceiling.
        ceilings = np.clip(
            np.ceil(self.ceilings(scaling.offset) / scaling.scale), 1, inputs.cell.limits[1] - 1
        )
        mean = totals.mean()
        chance = _CHANCE_SPIKES * self.spike / scaling.scale.min() if self.unit else ceilings.max()
        # Both ends get the room of the upper tail, which is the longer.
        room = self.widening * (totals.max() - mean) + chance
        greatest = max(totals.max() + room, _MIN_TOTAL_HEADROOM * mean)
        least = min(totals.min() - room, mean / _OUTLIER) if self.unit else 0  # only rates can fall silent
        means = self.rates.mean(axis=0)
        typical = scaling.to_nearest(means)
        if scaling.is_identity:  # rounding each mean count by itself would lose all those under a half
            typical = np.diff(np.rint(np.cumsum(means)), prepend=0)
        return Guard(
            ceilings.astype(np.int64),
            int(max(least, 0)),
            int(min(greatest, MAX_TOTAL)),
            np.clip(typical * self.read, inputs.low, inputs.high).astype(np.int64),
            np.flatnonzero(~self.read),
            int(np.clip(int(np.quantile(peaks, _USUAL_SHARE)).bit_length(), 1, 15)),
        )


def no_tighter_than(guard: Guard, earlier: Guard, earlier_units: Floats, inputs: Range) -> Guard:
    """A minute of recalibration may lack the bursts that training saw.

    `earlier_units` is the size of each channel's integer in `earlier`, in `guard`'s integers.
    """
    ceilings = np.minimum(earlier.ceilings * earlier_units, inputs.cell.limits[1] - 1).astype(np.int64)
    unit = float(np.median(earlier_units))
    return replace(
        guard,
        ceilings=np.maximum(guard.ceilings, ceilings),
        least_total=min(guard.least_total, int(earlier.least_total * unit)),
        greatest_total=max(guard.greatest_total, min(int(earlier.greatest_total * unit), MAX_TOTAL)),
    )
