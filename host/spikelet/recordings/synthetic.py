"""A made-up recording, for trying Spikelet without one."""

import numpy as np

from spikelet.recordings.recording import Recording

_BIN_S = 0.05
_LEAD_BINS = 2  # cortex fires before the hand moves


def synthetic(frames: int = 6000, channels: int = 96, seed: int = 0) -> Recording:
    """Poisson counts from neurons with cosine tuning, while a hand wanders."""
    rng = np.random.default_rng(seed)
    pulse = np.hanning(21)
    shoves = rng.standard_normal((2, frames + _LEAD_BINS + len(pulse) - 1))
    velocity = np.column_stack([np.convolve(axis, pulse / np.linalg.norm(pulse), "valid") for axis in shoves])
    preferred = rng.uniform(0, 2 * np.pi, channels)
    tuning = rng.uniform(0.05, 0.4, channels) * np.array([np.cos(preferred), np.sin(preferred)])
    hertz = rng.uniform(3, 20, channels) * np.exp(velocity[_LEAD_BINS:] @ tuning)
    return Recording(
        rng.poisson(hertz * _BIN_S).astype(np.uint8),
        targets=10 * velocity[:frames],
        bin_s=_BIN_S,
        unit="counts",
        target_names=("vx", "vy"),
        source="The synthetic recording",
    )
