"""Making bins wider."""

from dataclasses import replace

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.errors import DataError
from spikelet.recordings.recording import Recording


def bins_per_frame(fine_s: float, coarse_s: float) -> int | None:
    """How many fine bins make a coarse one, allowing for a clock that is a little off."""
    factor = round(coarse_s / fine_s)
    return factor if factor >= 1 and abs(factor * fine_s / coarse_s - 1) < 0.005 else None


def coarsen(recording: Recording, bin_s: float) -> Recording:
    """Join bins by their index, never across a restart or a trial. What is left over is dropped."""
    assert recording.bin_s is not None
    factor = bins_per_frame(recording.bin_s, bin_s)
    if factor == 1:
        return replace(recording, bin_s=bin_s)
    has = f"{recording.source} has {recording.bin_s * 1000:g} ms"
    if recording.windowed:
        raise DataError(f"{has} windows, which cannot be made {bin_s * 1000:g} ms. Count the spikes afresh.")
    if factor is None:
        raise DataError(
            f"{has} bins, which do not add up to {bin_s * 1000:g} ms. Use bins that do, or spike times."
        )
    breaks = recording.restarts
    if recording.trial is not None and recording.time_s is None:
        breaks[1:] |= recording.trial[1:] != recording.trial[:-1]
    edges = np.append(np.flatnonzero(breaks), len(recording))
    starts = np.concatenate([np.arange(a, b - factor + 1, factor) for a, b in zip(edges, edges[1:])])
    if not len(starts):
        raise DataError(f"{has} bins, and no unbroken run of them fills {bin_s * 1000:g} ms.")
    return replace(join_bins(recording, starts, factor), bin_s=bin_s)


def join_bins(recording: Recording, starts: Ints, length: int) -> Recording:
    rates = _sums(recording.rates, starts, length)
    middles = starts + length // 2
    return replace(
        recording,
        rates=rates if recording.unit == "counts" else rates / length,
        targets=_means(recording.targets, starts, length),
        position=_means(recording.position, starts, length),
        labels=None if recording.labels is None else recording.labels[middles],
        trial=None if recording.trial is None else recording.trial[middles],
        time_s=None if recording.time_s is None else recording.time_s[starts],
    )


def _sums(values: Array, starts: Ints, length: int) -> Array:
    total = np.zeros((len(starts), values.shape[1]), float if values.dtype.kind == "f" else np.int64)
    for offset in range(length):
        total += values[starts + offset]
    return total


def _means(values: Floats | None, starts: Ints, length: int) -> Floats | None:
    return None if values is None else _sums(values, starts, length) / length
