"""Choosing how far the rates lead the movement, for a decoder that reads only one bin."""

from typing import Any

import numpy as np
from sklearn.base import clone

from spikelet.arrays import Array, Bools, Floats
from spikelet.compiler import series
from spikelet.decoders import OLE, Kalman, Lagged, PopulationVector
from spikelet.decoders.base import fit_given
from spikelet.decoders.spread import Spread, blocks
from spikelet.errors import SpikeletError
from spikelet.evaluation import scores
from spikelet.recordings import Recording
from spikelet.recordings.recording import known

_WITHOUT_HISTORY = OLE, Kalman, PopulationVector
_LONGEST_LEAD_S = 0.3  # motor cortex leads the hand by 0.1 to 0.2 s
_LAGS_WITHOUT_BIN_WIDTH = 6
_MOST_TRIED = 6  # with fine bins, the lags are spaced out
_FEWEST_FRAMES = 200
_FITTED_SHARE = 0.75
_LEAST_GAIN = 0.005  # of R²: a lag that gains less is chance


def longest_lag(decoder: Any, recording: Recording) -> int:
    """The most bins by which `decoder` may be delayed. It is 0 if the decoder has a history of its own."""
    if type(decoder) not in _WITHOUT_HISTORY or recording.windowed or len(recording) < _FEWEST_FRAMES:
        return 0
    lags = round(_LONGEST_LEAD_S / recording.bin_s) if recording.bin_s else _LAGS_WITHOUT_BIN_WIDTH
    stretch = len(recording) // int(recording.restarts.sum())
    return min(lags, stretch // 3, series.MAX_LAGS - 1)


def with_best_lag(decoder: Any, rates: Array, targets: Floats, context: dict[str, Any], longest: int) -> Any:
    """`decoder`, behind the lag that scores best on the last of these frames when fitted on the first."""
    strongest = _strongest_lag(rates, targets, context["restarts"], longest)
    if not strongest:  # the rates do not lead, and no more fits are spent on it
        return decoder
    lags = np.unique(np.linspace(0, min(strongest + 1, longest), _MOST_TRIED).round().astype(int)).tolist()
    candidates = [Lagged(decoder, lag) if lag else decoder for lag in lags]
    results = [_validated(candidate, rates, targets, context) for candidate in candidates]
    best = int(np.argmax(results))
    return candidates[best] if results[best] > results[0] + _LEAST_GAIN else decoder


def _strongest_lag(rates: Array, targets: Floats, restarts: Bools, longest: int) -> int:
    """The lag at which the channels correlate most with the targets."""
    age = series.ages(len(rates), restarts)
    scaled = Spread.of(targets[known(targets)]).scaled(targets)
    # The same frames serve every lag: those with known targets from then to the longest.
    unbroken = series.window_sums(known(targets)[:, None], longest + 1, age)[:, 0] > longest
    frames, lags = np.flatnonzero(unbroken) - longest, np.arange(longest + 1)
    if not len(frames):
        return 0
    spread, mean = (
        Spread.of(rates),
        np.hstack([scaled.take(frames + lag, axis=0).mean(axis=0) for lag in lags]),
    )
    covariance = np.zeros((rates.shape[1], len(mean)))
    for part in blocks(len(frames), max(covariance.shape)):
        later = scaled.take(frames[part, None] + lags, axis=0).reshape(-1, len(mean)) - mean
        covariance += spread.scaled(rates[frames[part]]).T @ later
    return int((covariance**2).sum(axis=0).reshape(longest + 1, -1).sum(axis=1).argmax())


def _validated(decoder: Any, rates: Array, targets: Floats, context: dict[str, Any]) -> float:
    split = int(np.quantile(np.flatnonzero(known(targets)), _FITTED_SHARE))
    early = {name: None if values is None else values[:split] for name, values in context.items()}
    try:
        fitted = fit_given(clone(decoder), rates[:split], targets[:split], early)
    except SpikeletError:  # too little is left at this lag
        return -np.inf
    r2 = scores.r2(targets[split:], fitted.predict(rates, context["restarts"])[split:])
    return -np.inf if r2 is None else r2
