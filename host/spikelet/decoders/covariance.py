"""The covariance of the channels' noise, gathered a block of frames at a time and then shrunk."""

from collections.abc import Iterable

import numpy as np
from sklearn.covariance import shrunk_covariance

from spikelet.arrays import Floats


def noise_covariance(residuals: Iterable[Floats], shrinkage: float | None = None) -> Floats:
    """From blocks of frames by channels, whose mean is zero. The default shrinkage is Ledoit and Wolf's.

    scikit-learn's `ledoit_wolf` gives the same, but needs all frames at once, and takes five times as long.
    """
    frames, fourth_powers, products = 0, 0.0, np.zeros(())
    for block in residuals:
        frames += len(block)
        fourth_powers += np.sum(np.einsum("fc,fc->f", block, block) ** 2)
        products = products + block.T @ block
    covariance = products / frames
    if shrinkage is None:
        squared_norm = np.sum(covariance**2)
        sampling_error = (fourth_powers / frames - squared_norm) / frames
        distance_from_sphere = squared_norm - np.trace(covariance) ** 2 / len(covariance)
        shrinkage = np.clip(sampling_error / distance_from_sphere, 0, 1) if distance_from_sphere > 0 else 0.0
    return np.asarray(shrunk_covariance(covariance, float(shrinkage)))
