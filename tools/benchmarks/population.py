"""A seeded, synthetic population of tuned Poisson neurons, for the benchmark's decoders to be fitted to."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from spikelet.arrays import Floats
from spikelet.recordings import Recording

MEAN_COUNT = 0.69  # at which half of all counts are zero
BIN_S = 0.02
TARGETS = 8
_MEMORY = 0.9  # of the hand's velocity, from one bin to the next


def reaching(frames: int, channels: int = 96, mean: float = MEAN_COUNT) -> Recording:
    """Counts that follow a wandering two-dimensional velocity."""
    random = np.random.default_rng(0)
    pushes = random.normal(size=(frames, 2)) * np.sqrt(1 - _MEMORY**2)
    velocity = lfilter([1], [1, -_MEMORY], pushes, axis=0)
    return replace(_fire(velocity, channels, mean, depth=0.25), targets=velocity)


def choosing(frames: int, channels: int = 96, mean: float = MEAN_COUNT) -> Recording:
    """Counts before a reach to one of eight targets on a circle."""
    labels = np.random.default_rng(0).integers(TARGETS, size=frames)
    angles = 2 * np.pi * labels / TARGETS
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    return replace(_fire(directions, channels, mean, depth=0.6), labels=labels)


def dense_signed(recording: Recording) -> Recording:
    """The same signal as a band power might carry it: z-scored, and with no two values alike."""
    values = recording.rates + np.random.default_rng(2).normal(scale=0.5, size=recording.rates.shape)
    return replace(recording, rates=(values - values.mean(axis=0)) / values.std(axis=0), unit=None)


def _fire(movement: Floats, channels: int, mean: float, depth: float) -> Recording:
    random = np.random.default_rng(1)
    preferred = random.uniform(0, 2 * np.pi, channels)
    tuning = depth * random.uniform(0.5, 1.5, channels) * np.array([np.cos(preferred), np.sin(preferred)])
    rates = np.exp(movement @ tuning)
    counts = random.poisson(mean * rates / rates.mean(axis=0))
    return Recording(counts.astype(np.uint8), bin_s=BIN_S, unit="counts")
