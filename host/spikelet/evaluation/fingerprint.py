"""Recognising the frames that a model was fitted on, from a few kilobytes kept with it.

Runs of frames are coarsely rounded and hashed, and the smallest hashes are kept. Which runs those are
depends on their values alone, so any slice of the data, from any kind of file, samples the same ones.
"""

import numpy as np

from spikelet.arrays import Array, Floats
from spikelet.compiler import Model
from spikelet.compiler.findings import Fingerprint
from spikelet.recordings import Recording
from spikelet.recordings.binning import bins_per_frame, coarsen

_MOST_KEPT = 4096
_SPANS = (1, 2, 4, 8, 16, 32, 64)
_BLOCK_FRAMES = 2048
_ODD = np.uint64(0x9E3779B97F4A7C15)


def fingerprint(recording: Recording, earlier: Fingerprint | None = None) -> Fingerprint:
    """One that also covers what the `earlier` one did."""
    rates = recording.rates
    if earlier:
        steps, span, ceiling, bin_s = earlier.steps, earlier.span, earlier.ceiling, earlier.bin_s
        hashes = np.union1d(earlier.hashes, _runs(_frames(rates, steps), span))
    else:
        spread = rates[:: len(rates) // _BLOCK_FRAMES + 1].std(axis=0, dtype=float)
        steps = np.where(spread > 0, spread, 1.0) / np.e  # irrational, so that round values miss the edges
        frames = _frames(rates, steps)
        # Sparse frames recur by chance, so runs are made long enough to be distinct.
        spans = [span for span in _SPANS if span <= max(1, len(rates) // 4)]
        span = next((n for n in spans if len(_runs(frames, n)) >= 0.995 * (len(rates) - n + 1)), spans[-1])
        hashes, ceiling, bin_s = _runs(frames, span), 2**32, recording.bin_s
    ceiling = min([ceiling, *hashes[_MOST_KEPT : _MOST_KEPT + 1]])
    return Fingerprint(hashes[hashes < ceiling], steps, span, int(ceiling), bin_s)


def seen_in_training(model: Model, recording: Recording) -> float:
    """An estimate of the share of these frames that the fit saw. Chance alone gives up to about 0.01."""
    if (seen := model.findings.fingerprint) is None:
        return 0.0
    _, recording = model.fitted_to(recording)
    if (
        seen.bin_s
        and recording.bin_s
        and 1 < (bins_per_frame(recording.bin_s, seen.bin_s) or 1) <= len(recording)
    ):
        recording = coarsen(recording, seen.bin_s)
    hashes = _runs(_frames(recording.rates, seen.steps), seen.span)
    sampled = hashes[hashes < seen.ceiling]
    return float(np.isin(sampled, seen.hashes).mean()) if len(sampled) else 0.0


def _frames(rates: Array, steps: Floats) -> Array:
    keys = _mixed(np.arange(1, len(steps) + 1, dtype=np.uint64))
    parts = np.array_split(rates, len(rates) // _BLOCK_FRAMES + 1)
    levels = (np.rint(np.clip(part / steps, -1e15, 1e15)).astype(np.int64) for part in parts)
    return _mixed(np.concatenate([level.view(np.uint64) @ keys for level in levels]))


def _runs(frames: Array, span: int) -> Array:
    """The distinct hashes of every `span` consecutive frames, in order."""
    count = max(0, len(frames) - span + 1)
    hashes = np.zeros(count, np.uint64)
    for offset in range(span):
        hashes = _mixed(hashes + frames[offset : offset + count])
    # Asked for counts, NumPy sorts, which is many times quicker than the hash table that it would use.
    return np.unique_counts((hashes >> np.uint64(32)).astype(np.uint32)).values


def _mixed(words: Array) -> Array:
    for _ in range(2):
        words = (words ^ words >> np.uint64(31)) * _ODD + _ODD
    return words
