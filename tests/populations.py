"""Synthetic populations whose tuning is known."""

import numpy as np
from scipy.signal import lfilter

from spikelet.recordings import Recording


def reaching(frames=600, channels=12, seed=0):
    """Poisson counts, each channel tuned to a smooth velocity whose mean is far from zero."""
    generator = np.random.default_rng(seed)
    velocity = lfilter([0.44], [1, -0.9], generator.normal(size=(frames, 2)), axis=0)
    angles = np.linspace(0, 2 * np.pi, channels, endpoint=False)
    rates = generator.poisson(2 * np.exp(0.5 * velocity @ [np.cos(angles), np.sin(angles)]))
    return Recording(rates, targets=10 * velocity + [30, -20], bin_s=0.05, unit="counts")


def choosing(trials=90, channels=12, depth=0.6, seed=0):
    """A window of counts for each trial, labelled by name. The tuning is the same for every seed."""
    means = 5 * np.exp(depth * np.random.default_rng(0).normal(size=(3, channels)))
    codes = np.arange(trials) % 3
    rates = np.random.default_rng(seed + 1).poisson(means[codes])
    labels = np.array(["left", "right", "up"])[codes]
    return Recording(rates, labels=labels, bin_s=0.5, unit="counts", windowed=True)


def lagged(rates, history):
    """Each frame beside those before it, with the mean before the start."""
    padded = np.vstack([np.tile(rates.mean(axis=0), (history, 1)), rates])
    return np.hstack([padded[history - lag : len(padded) - lag] for lag in range(history)])
