"""Making bins wider, and bringing behaviour onto them."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.errors import DataError
from spikelet.recordings.clocks import slack
from spikelet.recordings.recording import Recording
from spikelet.recordings.values import narrowed


def bins_per_frame(fine_s: float, coarse_s: float) -> int | None:
    """How many fine bins make a coarse one, allowing for a clock that is a little off."""
    factor = round(coarse_s / fine_s)
    return factor if factor >= 1 and abs(factor * fine_s / coarse_s - 1) < 0.005 else None


def coarsen(recording: Recording, bin_s: float) -> Recording:
    """Join bins by their index, never across a restart. What is left over is dropped."""
    assert recording.bin_s is not None
    factor = bins_per_frame(recording.bin_s, bin_s)
    if factor == 1:
        return recording if recording.bin_s == bin_s else replace(recording, bin_s=bin_s)
    has = f"{recording.source} has {recording.bin_s * 1000:g} ms"
    if recording.windowed:
        raise DataError(f"{has} windows, which cannot be made {bin_s * 1000:g} ms. Count the spikes afresh.")
    if factor is None:
        raise DataError(
            f"{has} bins, which do not add up to {bin_s * 1000:g} ms. Use bins that do, or spike times."
        )
    edges = np.append(np.flatnonzero(recording.restarts), len(recording))
    starts = np.concatenate([np.arange(a, b - factor + 1, factor) for a, b in pairwise([0, *edges])])
    if not len(starts):
        raise DataError(f"{has} bins, and no unbroken run of them fills {bin_s * 1000:g} ms.")
    return replace(join_bins(recording, starts, factor), bin_s=bin_s)


def join_bins(recording: Recording, starts: Ints, length: int) -> Recording:
    rates = sums(recording.rates, starts, length)
    middles = starts + length // 2
    return replace(
        recording,
        rates=narrowed(rates) if recording.unit == "counts" else rates / length,
        targets=_means(recording.targets, starts, length),
        position=_means(recording.position, starts, length),
        labels=None if recording.labels is None else recording.labels[middles],
        trial=None if recording.trial is None else recording.trial[middles],
        time_s=None if recording.time_s is None else recording.time_s[starts],
        restart=recording.restarts[starts],
    )


def sums(values: Array, starts: Ints, length: int) -> Array:
    total = np.zeros((len(starts), values.shape[1]), float if values.dtype.kind == "f" else np.int64)
    for offset in range(length):
        total += values[starts + offset]
    return total


def _means(values: Floats | None, starts: Ints, length: int) -> Floats | None:
    return None if values is None else sums(values, starts, length) / length


def resample(values: Array, time_s: Floats, start_s: Floats, width_s: float, continuous: bool) -> Array:
    """Each frame's mean, or the class at its middle. It is missing where the samples have a gap."""
    order = np.argsort(time_s, kind="stable")[: np.isfinite(time_s).sum()]
    values, time_s = values[order], time_s[order]
    if not len(time_s):
        return np.full((len(start_s), values.shape[1]), np.nan)
    middle, edge = start_s + width_s / 2, start_s - slack(start_s)
    low, high = np.searchsorted(time_s, edge), np.searchsorted(time_s, edge + width_s)
    after = np.searchsorted(time_s, middle, side="right")
    if not continuous:  # a class holds until the next one
        known = ((after > 0) | (high > low))[:, None]
        return np.where(known, values[(after - 1).clip(0)], "" if values.dtype.kind in "USO" else np.nan)
    by_start = np.argsort(low)  # reduceat also sums between the frames, which is cheap only in order
    bounds = np.column_stack([low, high])[by_start].ravel()
    means = np.empty((len(start_s), values.shape[1]))
    means[by_start] = np.add.reduceat(np.vstack([values, values[:1]]), bounds)[::2]
    means /= np.maximum(high - low, 1)[:, None]
    # Behaviour that is sampled more slowly than the bins is interpolated.
    empty = high == low
    steps = np.diff(time_s, prepend=-np.inf, append=np.inf)
    usual = np.median(steps[1:-1]) if len(time_s) > 1 else 0
    means[empty] = np.column_stack([np.interp(middle[empty], time_s, column) for column in values.T])
    means[empty & (steps[after] > 2.5 * usual)] = np.nan
    return means
