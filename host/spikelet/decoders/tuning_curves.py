"""Directional tuning curves: how each channel's rate follows the direction of movement."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spikelet.arrays import Array, Floats
from spikelet.decoders.spread import Spread, blocks
from spikelet.errors import DataError, ModelError
from spikelet.recordings.recording import known

Shape = Literal["cosine", "gaussian"]

_ANGLES = np.radians(np.arange(-180, 180, 2))
_WIDTHS = np.radians(np.geomspace(10, 120, 24))


@dataclass(frozen=True)
class TuningCurves:
    """For each channel, `baseline + depth * curve(angle from the preferred direction)`."""

    baseline: Floats
    depth: Floats
    preferred: Floats  # unit vectors, channels by dimensions
    quality: Floats  # the share of the channel's variance that the curve explains
    width: Floats | None = None  # a Gaussian's deviation in radians; None for a cosine

    def rates(self, movements: Floats) -> Floats:
        """The expected rates, movements by channels."""
        cosines = np.clip(_unit(movements) @ self.preferred.T, -1, 1)
        curve = cosines if self.width is None else np.exp(-0.5 * (np.arccos(cosines) / self.width) ** 2)
        rates: Floats = self.baseline + self.depth * curve
        return rates


def fit_tuning(rates: Array, movements: Floats, shape: Shape = "cosine") -> TuningCurves:
    """Fit each channel by least squares. A frame counts by its speed: at rest, direction is noise."""
    if shape not in ("cosine", "gaussian"):
        raise ModelError(f"A tuning curve is cosine or gaussian, not {shape}.")
    if shape == "gaussian" and movements.shape[1] != 2:
        raise DataError(f"Gaussian tuning needs 2 targets, not {movements.shape[1]}. Use cosine tuning.")
    movements = np.where(known(movements)[:, None], movements, 0.0)
    speed = np.linalg.norm(movements, axis=1)
    if not speed.any():
        raise DataError("The targets are always zero, so they have no direction. Check the targets.")
    share = speed / speed.sum()
    if shape == "cosine":
        return _cosine(rates, _unit(movements), share)
    return _gaussian(rates, np.arctan2(movements[:, 1], movements[:, 0]), share)


def as_movements(targets: Floats) -> Floats:
    """The targets from their point of rest: zero for a velocity, the mean for what stays off to one side."""
    spread = Spread.of(targets[known(targets)])
    return targets - np.where(spread.mean**2 > spread.variance, spread.mean, 0)


def _cosine(rates: Array, directions: Floats, share: Floats) -> TuningCurves:
    centre = share @ directions
    weighted = share[:, None] * (directions - centre)
    mean, variance = _moments(rates, share)
    covariance = sum(weighted[part].T @ (rates[part] - mean) for part in blocks(*rates.shape))
    slopes = np.linalg.lstsq(weighted.T @ directions, covariance, rcond=1e-9)[0]
    quality = (slopes * covariance).sum(axis=0) / variance
    return TuningCurves(mean - centre @ slopes, np.linalg.norm(slopes, axis=0), _unit(slopes.T), quality)


def _gaussian(rates: Array, angles: Floats, share: Floats) -> TuningCurves:
    """Search a grid of directions and widths; baseline and depth then have a closed form."""
    sector = np.rint((angles + np.pi) / (2 * np.pi) * len(_ANGLES)).astype(int) % len(_ANGLES)
    mean, variance = _moments(rates, share)
    occupancy = np.bincount(sector, share, len(_ANGLES))
    totals = np.column_stack([np.bincount(sector, share * rate, len(_ANGLES)) for rate in rates.T])
    peaks, widths = (grid.ravel() for grid in np.meshgrid(_ANGLES, _WIDTHS))
    curves = np.exp(-0.5 * (np.arccos(np.cos(_ANGLES - peaks[:, None])) / widths[:, None]) ** 2)
    level = curves @ occupancy
    power = ((curves - level[:, None]) ** 2) @ occupancy + 1e-9
    covariance = np.maximum(curves @ totals - np.outer(level, mean), 0)
    best = (covariance**2 / power[:, None]).argmax(axis=0)
    depth = covariance[best, np.arange(len(best))] / power[best]
    preferred = np.column_stack([np.cos(peaks[best]), np.sin(peaks[best])])
    return TuningCurves(
        mean - depth * level[best], depth, preferred, depth**2 * power[best] / variance, widths[best]
    )


def _moments(rates: Array, share: Floats) -> tuple[Floats, Floats]:
    """Weighted means and variances. A constant channel's variance is infinite, so no curve explains it."""
    parts = blocks(*rates.shape)
    mean = np.sum([share[part] @ rates[part] for part in parts], axis=0)
    variance = np.sum([share[part] @ (rates[part] - mean) ** 2 for part in parts], axis=0)
    return mean, np.where(variance > 1e-20 * mean**2, variance, np.inf)


def _unit(vectors: Array) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    units: Floats = vectors / np.where(lengths > 0, lengths, 1)
    return units
