"""How well outputs match what the subject did. Frames with a missing target are left out."""

import numpy as np

from spikelet.arrays import Array, Floats, by_column
from spikelet.compiler.findings import HeldOut
from spikelet.recordings.recording import known

LEAST_R2 = 0.01  # luck alone gives a little above 0
_LUCK = 2.6  # standard errors: two, and more because folds share their training frames
_FEWEST_MISTAKES = 5  # any decoder makes fewer now and then


def r2_by_output(targets: Floats, outputs: Floats) -> Floats:
    """The share of each target's variance that is explained; NaN for a target that never varies."""
    usable = known(targets)
    targets, outputs = (by_column(values.compress(usable, axis=0)) for values in (targets, outputs))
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


def luck(chance: float, independent_frames: float) -> float:
    """How far above `chance` the accuracy of guessing can come."""
    return float(_LUCK * np.sqrt(chance * (1 - chance) / independent_frames))


def why_useless(held_out: HeldOut) -> str | None:
    """Why a validated decoder is no better than guessing, if it is not."""
    score, baseline, answered = held_out.fixed_score, held_out.baseline, held_out.answered
    if score is None:
        return "the held-out targets never vary, so there is nothing to score"
    if held_out.metric == "r2" and score < LEAST_R2:
        return f"held-out R² is {score:.3f}, no better than always answering the mean"
    if held_out.metric != "accuracy":
        return None
    if not answered:
        return "no held-out frame reaches the confidence that --reject asks for"
    right = score / answered
    margin = luck(baseline, held_out.frames * answered / held_out.alike_frames)
    if right >= min(1, baseline + margin) > baseline:
        return None
    return (
        f"held-out accuracy is {right:.3f} on {held_out.frames:,} frames, within chance no better than "
        f"always answering the commonest class ({baseline:.3f})"
    )


def answers_are_guesses(labels: Array, answers: Array) -> bool:
    """Whether the answers show no skill. Classes count equally, so always giving the commonest is none."""
    answered = answers.astype(object) != None  # noqa: E711
    right = (labels.astype(object) == answers.astype(object))[answered]
    if not answered.any():
        return len(labels) >= _FEWEST_MISTAKES
    if np.count_nonzero(~right) < _FEWEST_MISTAKES:
        return False
    _, codes, counts = np.unique(labels[answered], return_inverse=True, return_counts=True)
    # A class with a frame or two says little, so it counts for less.
    weights = np.minimum(counts, _FEWEST_MISTAKES) / np.minimum(counts, _FEWEST_MISTAKES).sum()
    recall = float(weights @ (np.bincount(codes, right) / counts))
    chance = min(float(weights.max()), 0.5)
    return recall < min(chance + luck(chance, 1 / float(np.sum(weights**2 / counts))), (1 + chance) / 2)
