"""How well outputs match what the subject did. Frames with a missing target are left out."""

import numpy as np

from spikelet.arrays import Array, Floats
from spikelet.recordings.recording import known


def r2_by_output(targets: Floats, outputs: Floats) -> Floats:
    """The share of each target's variance that is explained; NaN for a target that never varies."""
    usable = known(targets)
    targets, outputs = targets[usable], outputs[usable]
    if not len(targets):
        return np.full(targets.shape[1], np.nan)
    variance = np.where(np.ptp(targets, axis=0) > 0, targets.var(axis=0), np.nan)
    shares: Floats = 1 - np.mean((outputs - targets) ** 2, axis=0) / variance
    return shares


def r2(targets: Floats, outputs: Floats) -> float | None:
    """The mean R² of the targets that vary, or None if none does."""
    shares = r2_by_output(targets, outputs)
    return None if np.isnan(shares).all() else float(np.nanmean(shares))


def accuracy(labels: Array, answers: Array) -> float:
    """The share of frames given their own label. An answer of None is wrong."""
    return float(np.mean(labels.astype(object) == answers.astype(object)))
