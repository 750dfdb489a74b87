"""Each channel's level in training, and how new frames compare with it.

Behaviour moves levels too: a place cell is silent until the animal reaches its field. So training's own
stretches set how many frames a verdict takes, and how far the total may move.
"""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Floats

FRAMES_TO_JUDGE = 10  # fewer could all be one artefact
USUAL_FRAMES = 200  # enough for a verdict on most arrays
STRETCH_FRAMES = (FRAMES_TO_JUDGE, 20, 50, 100, USUAL_FRAMES, 500, 1000)

_FEWEST_STRETCHES = 8  # of one length, to learn how such stretches vary
_MOST_VALUES = 1 << 22  # that are read from one recording
_ARTEFACT = 8.0  # times the typical active frame
_FEWEST_CHANNELS = 5
_LEAST_SPREAD = 0.2  # of the levels, over their mean: closer levels could be reordered by mild drift
_SETTLED_AGREEMENT = 0.8
_DRIFTED_AGREEMENT = 0.54  # measured on a real array after 16 days
_SHUFFLED_AGREEMENT = 0.35  # which 99% of shuffles of 50 channels stay under
_DRIFTED_RATIO = 1.55  # above what drift does to the total, and below a doubled or halved bin
_SWING_MARGIN = 2.0  # later stretches can stray further than training's did


@dataclass(frozen=True)
class ChannelLevels:
    means: tuple[float, ...]  # of each channel's magnitude, in frames of `bin_s`
    bin_s: float | None
    settling_frames: int  # after which the means show the channels' order; 0 if they never do
    swing: float | None  # the largest log ratio of a stretch to the whole, times the root of its length
    step: float | None  # what one spike adds to a value, where values are whole spikes

    @classmethod
    def of(cls, rates: Array, bin_s: float | None) -> "ChannelLevels | None":
        """None where there are too few frames to tell."""
        magnitudes = _ordinary_magnitudes(rates)
        if len(magnitudes) < FRAMES_TO_JUDGE or not magnitudes.any():
            return None
        means = magnitudes.mean(axis=0, dtype=float)
        settling_frames, swings = 0, []
        are_distinct = means.std() > _LEAST_SPREAD * means.mean()
        for length in STRETCH_FRAMES:
            count = len(magnitudes) // length
            if count < _FEWEST_STRETCHES:
                break
            stretches = magnitudes[: count * length].reshape(count, length, -1).mean(axis=1, dtype=float)
            if length <= USUAL_FRAMES:  # longer ones show drift, which has its own allowance
                swings.append(np.abs(np.log(_ratios(stretches, means))).max() * np.sqrt(length))
            if are_distinct and not settling_frames and _are_settled(stretches):
                settling_frames = length
        swing = _rounded(max(swings)) if swings else None
        return cls(tuple(map(_rounded, means)), bin_s, settling_frames, swing, spike_step(rates))

    def disorder(self, rates: Array, bin_s: float | None) -> float | None:
        """The correlation of these frames' levels with training's, if it is too low to be drift."""
        frames = len(rates) * (bin_s / self.bin_s if bin_s and self.bin_s else 1)
        if not 0 < self.settling_frames <= round(frames):
            return None
        now = _ordinary_magnitudes(rates).mean(axis=0, dtype=float)
        firing = now > 0  # a dead channel says nothing of the order
        if firing.sum() < _FEWEST_CHANNELS or not np.ptp(now[firing]):
            return None
        agreement = _agreement(now[firing], np.array(self.means)[firing])
        # Among few channels, drift alone can go a standard error lower (Fisher's z).
        drifted = np.tanh(np.arctanh(_DRIFTED_AGREEMENT) - 1 / np.sqrt(firing.sum() - 3))
        return agreement if agreement < min(_SHUFFLED_AGREEMENT, drifted) else None

    def rescaling(self, rates: Array) -> float | None:
        """How many times training's level these frames are, if that is beyond drift and behaviour."""
        magnitudes = _ordinary_magnitudes(rates)
        if self.swing is None or len(magnitudes) < FRAMES_TO_JUDGE or not magnitudes.any():
            return None
        ratio = float(_ratios(magnitudes.mean(axis=0, dtype=float)[None], np.array(self.means))[0])
        limit = max(np.log(_DRIFTED_RATIO), _SWING_MARGIN * self.swing / np.sqrt(len(magnitudes)))
        return ratio if abs(np.log(ratio)) > limit else None


def spread_sample(rates: Array) -> Floats:
    """A few thousand frames from all over the recording: enough to tell its unit and level."""
    sample: Floats = rates[:: max(1, len(rates) // 2000)].astype(float, order="C")
    whole = np.isfinite(sample).all(axis=1)
    return sample if whole.all() else sample[whole]


def typical_level(rates: Array) -> float:
    """The typical frame's mean magnitude. An artefact does not raise it, nor do empty frames zero it."""
    magnitudes = np.abs(spread_sample(rates)).mean(axis=1)
    active = magnitudes[magnitudes > 0]
    return float(np.median(active) * len(active) / len(magnitudes)) if len(active) else 0.0


def spike_step(rates: Array) -> float | None:
    """The smallest value, if all others are multiples of it and too many for that to be chance."""
    sample = rates[:: rates.size // 2**16 + 1].astype(float)
    active = sample[sample != 0]
    if len(active) < 2 * FRAMES_TO_JUDGE or not 0 < active.min() < active.max() < np.inf:
        return None
    spikes = active / active.min()
    is_whole = np.allclose(spikes, np.rint(spikes), rtol=0.01, atol=0)
    has_pairs = (np.rint(spikes) == 2).any()  # or else the smallest may be several spikes
    return _rounded(active.min()) if is_whole and has_pairs else None


def _ordinary_magnitudes(rates: Array) -> Array:
    """The frames that are no artefact. Of a long recording, whole stretches from all over it."""
    longest = STRETCH_FRAMES[-1]
    most_frames = max(_MOST_VALUES // max(1, rates.shape[1]), _FEWEST_STRETCHES * longest)
    if len(rates) > most_frames:
        starts = np.linspace(0, len(rates) - longest, most_frames // longest).astype(int)
        rates = np.vstack([rates[start : start + longest] for start in starts])
    magnitudes: Array = np.abs(rates.astype(np.float32))
    totals = magnitudes.sum(axis=1)
    active = totals[totals > 0]
    return magnitudes[totals <= _ARTEFACT * np.median(active)] if len(active) else magnitudes


def _ratios(stretches: Floats, means: Floats) -> Floats:
    """Each stretch's level over training's: by the total or by the busy channels, whichever moved less.

    Another bin width scales both. Added noise or a runaway channel moves only the total.
    """
    weights = means / means.sum()
    each = stretches / np.where(means > 0, means, np.inf)
    order = each.argsort(axis=1)
    middle = (weights[order].cumsum(axis=1) < 0.5).sum(axis=1, keepdims=True)
    weighted_median = np.take_along_axis(each, np.take_along_axis(order, middle, axis=1), axis=1)[:, 0]
    total = stretches.sum(axis=1) / means.sum()
    nearest_one: Floats = np.median([weighted_median, total, np.ones(len(total))], axis=0)
    return np.maximum(nearest_one, 1e-3)  # a silent stretch still has a logarithm


def _are_settled(stretches: Floats) -> bool:
    """Whether every stretch has the levels of all the others."""
    others = stretches.sum(axis=0) - stretches
    doubtful = np.flatnonzero(_correlations(stretches, others) < _SETTLED_AGREEMENT)
    return all(_agreement(stretches[one], others[one]) >= _SETTLED_AGREEMENT for one in doubtful)


def _agreement(now: Floats, then: Floats) -> float:
    """The better of two correlations: a runaway channel spoils Pearson's, and added noise Spearman's."""
    return float(_correlations(np.array([now, _ranks(now)]), np.array([then, _ranks(then)])).max())


def _correlations(now: Floats, then: Floats) -> Floats:
    """Pearson's, of each row with its fellow; 0 where either is constant."""
    vary = (np.ptp(now, axis=1) > 0) & (np.ptp(then, axis=1) > 0)
    now, then = (rows - rows.mean(axis=1, keepdims=True) for rows in (now, then))
    sizes = np.linalg.norm(now, axis=1) * np.linalg.norm(then, axis=1)
    return np.asarray(np.vecdot(now, then) / np.where(vary, sizes, np.inf))


def _ranks(values: Floats) -> Array:
    """Twice the rank, with ties sharing theirs. SciPy's own would slow every command's start."""
    ordered = np.sort(values)
    return np.asarray(ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right"))


def _rounded(value: float) -> float:
    """To three digits, since a board stores these as text."""
    return float(f"{value:.3g}")
