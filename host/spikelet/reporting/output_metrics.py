"""How each continuous output follows its target: beyond R², its correlation, its lag and its bias."""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Floats, Ints, by_column
from spikelet.evaluation.scores import r2_by_output
from spikelet.recordings.recording import known

_LONGEST_LAG = 20  # frames, either way
_FEWEST_PAIRS = 20


@dataclass(frozen=True)
class OutputMetrics:
    """Each is None where it cannot be measured."""

    r2: float | None
    correlation: float | None
    lag_frames: int | None  # by which the decoded output trails its target
    bias: float  # the mean of decoded minus true


def output_metrics(targets: Floats, decoded: Floats, age: Ints) -> list[OutputMetrics]:
    usable = known(targets)
    lags = np.arange(-_LONGEST_LAG, _LONGEST_LAG + 1)
    by_lag = np.array([_correlations(targets, decoded, age, lag) for lag in lags.tolist()])
    metrics = []
    for output, r2 in enumerate(r2_by_output(targets, decoded)):
        correlations = by_lag[:, output]
        best = int(np.nanargmax(correlations)) if np.isfinite(correlations).sum() > 1 else None
        # A peak at the end of the search, or of correlations that are all negative, is no lag.
        has_peak = best is not None and 0 < best < len(lags) - 1 and correlations[best] > 0
        metrics.append(
            OutputMetrics(
                _finite(r2),
                _finite(correlations[_LONGEST_LAG]),
                int(lags[best]) if has_peak else None,
                float(np.mean(decoded[usable, output] - targets[usable, output])),
            )
        )
    return metrics


def _correlations(targets: Floats, decoded: Floats, age: Ints, lag: int) -> Floats:
    """Of each output with its target `lag` frames earlier, over pairs that no restart lies between."""
    later = np.flatnonzero(age >= abs(lag))
    later = later[known(targets)[later - max(lag, 0)]]
    true = by_column(targets.take(later - max(lag, 0), axis=0))
    given = by_column(decoded.take(later - max(-lag, 0), axis=0))
    if len(true) < (_FEWEST_PAIRS if lag else 2):
        return np.full(targets.shape[1], np.nan)
    spread = true.std(axis=0) * given.std(axis=0)
    covariance = np.mean((true - true.mean(axis=0)) * (given - given.mean(axis=0)), axis=0)
    correlations: Floats = covariance / np.where(spread > 0, spread, np.nan)
    return correlations


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
