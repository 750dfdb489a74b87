"""What the channels were like in training, and how they have changed since."""

from collections.abc import Sequence

import numpy as np

from spikelet.arrays import Array, Bools, Floats
from spikelet.compiler import Model
from spikelet.compiler.findings import Baseline
from spikelet.compiler.graph import Graph
from spikelet.decoders.spread import Spread
from spikelet.recordings import Recording

_STRETCH_S = 60
_FEWEST_STRETCHES = 4
_FACTORS = 16
_BEHAVIOURS = 6  # of the factors, those along which behaviour is taken to move the means
_CHANNELS_PER_BEHAVIOUR = 6  # with fewer, those factors would explain drift away too
_AVERAGED = 4  # bins: roughly what a decoder with memory averages over
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
_MOST_VALUES = 1 << 22  # from which the factors are estimated
_DRIFTED = 2.0  # times the variance that behaviour and chance give a channel's mean
_DEAD = 0.1  # of the variance in the channel's quietest stretch of training
_RUNAWAY = 8.0  # times the variance in its busiest, beyond what the typical channel has gained


def weighed(graph: Graph, rates: Array) -> Array:
    """The channels as the decoder weighs them: after its square root, if it takes one."""
    return np.sqrt(np.maximum(rates, 0), dtype=np.float32) if graph.takes_root else rates


def whole_windows(model: Model, recording: Recording) -> Array:
    """Frames as wide as training's: for a sliding classifier, the window that ends at each."""
    if model.window == 1:
        return recording.rates
    return model.graph.up_to(model.graph.nodes[0].name).run(recording.rates, recording.restarts)


def measure_baseline(graph: Graph, recording: Recording) -> Baseline | None:
    """None if no channel varies."""
    values = weighed(graph, recording.rates)
    spread = Spread.of(values)
    if not spread.variance.any():
        return None
    minutes = int(len(values) * (recording.bin_s or 0) / _STRETCH_S)
    count = min(len(values), max(_FEWEST_STRETCHES, minutes))
    stretches = [Spread.of(part) for part in np.array_split(values, count)]
    variances = np.array([stretch.variance for stretch in stretches])
    wander = np.var([stretch.mean for stretch in stretches], axis=0)
    covariance = _covariance(values, spread, 1 if graph.lookback == 0 else min(len(values), _AVERAGED))
    return Baseline(
        spread.mean, spread.variance, wander, variances.min(axis=0), variances.max(axis=0), *covariance
    )


def in_use(baseline: Baseline, dropped: Sequence[int]) -> Bools:
    return (baseline.variance > 0) & ~np.isin(np.arange(len(baseline.variance)), dropped)


def failed_channels(baseline: Baseline, now: Spread, dropped: Sequence[int]) -> tuple[list[int], list[int]]:
    """The dead channels and the runaway ones, among those in use."""
    growth = now.variance / (baseline.busiest + baseline.variance.mean() / 2)
    dead = now.variance < _DEAD * baseline.quietest
    runaway = growth > _RUNAWAY * max(1.0, float(np.median(growth)))
    used = in_use(baseline, dropped)
    return np.flatnonzero(dead & used).tolist(), np.flatnonzero(runaway & used).tolist()


def has_drifted(baseline: Baseline, now: Spread, frames: int, bin_s: float | None) -> bool:
    surprise = (now.mean - baseline.mean) ** 2 / _usual_shift(baseline, frames, bin_s)
    return bool(surprise[baseline.variance > 0].mean() > _DRIFTED)


def drift_share(baseline: Baseline, now: Spread, frames: int, bin_s: float | None, lost: Bools) -> Floats:
    """The share of each channel's shift that is drift: its excess over the usual, or a typical one's.

    Lopsided behaviour moves the channels together, as they vary together in training, so only the rest of
    the shift is evidence of drift.
    """
    used = ~lost & (baseline.own > 0)
    usual = np.sqrt(_usual_shift(baseline, frames, bin_s))[used]
    shift = (now.mean - baseline.mean)[used] / usual
    behaviours = min(_BEHAVIOURS, used.sum() // _CHANNELS_PER_BEHAVIOUR)
    shared = np.linalg.qr(baseline.factors[used, :behaviours] / usual[:, None])[0]
    unshared = shift - shared @ (shared.T @ shift)
    left = np.maximum(1 - (shared**2).sum(axis=1), 0.1)  # of a channel's own shift, once those are out
    surprise = np.minimum(unshared**2 / left, shift**2)
    share = np.zeros(len(used))
    share[used] = 1 - 1 / np.maximum(surprise, max(1, np.median(surprise) / _MEDIAN_SQUARE))
    return share


def _usual_shift(baseline: Baseline, frames: int, bin_s: float | None) -> Floats:
    """The variance that behaviour and chance give each channel's mean over that many frames."""
    stretches = min(1.0, frames * bin_s / _STRETCH_S) if bin_s else 1.0
    # Squared, since a shorter stretch may hold only one kind of behaviour.
    usual = np.maximum(baseline.wander / stretches**2, baseline.variance / frames)
    return np.asarray(usual + 1e-12 * baseline.variance.mean())


def _covariance(values: Array, spread: Spread, length: int) -> tuple[Floats, Floats]:
    """Of sums of `length` frames, scaled so that noise which is new in each frame keeps its variance."""
    from sklearn.utils.extmath import randomized_svd  # `verify` need not wait a second for scikit-learn

    starts = np.arange(0, len(values) - length + 1, values.size // _MOST_VALUES + 1)
    sample = np.sum([spread.scaled(values[starts + lag]) for lag in range(length)], axis=0) / np.sqrt(length)
    _, sizes, axes = randomized_svd(sample, min(_FACTORS, values.shape[1] // 2) + 1, random_state=0)
    factors = (axes.T * np.sqrt((sizes**2 - sizes[-1] ** 2) / len(sample)))[:, :-1]  # the last is the noise
    total = np.maximum(np.mean(sample**2, axis=0), 0.1 * spread.variance * spread.soft_gain**2)
    own = np.maximum(total - (factors**2).sum(axis=1), 0.1 * total) * (spread.variance > 0)
    return factors * spread.soft_scale[:, None], own * spread.soft_scale**2
