"""Recordings of several sessions: each is re-centred by itself, onto the last.

The model is then one for the last session's channels, which is the nearest to the day on which it is used.
"""

from dataclasses import replace

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.recordings import Recording
from spikelet.recordings.recording import known

_RATE_FLOOR = 0.1  # of the mean rate: keeps the gain of a nearly silent channel near 1


def latest(recording: Recording) -> Recording:
    """The frames of the last session."""
    if recording.sessions is None:
        return recording
    return recording[recording.sessions == recording.sessions.max()]


def absent_lately(recording: Recording) -> list[int]:
    """The channels that an earlier session has and the last one lacks."""
    if recording.sessions is None:
        return []
    return np.flatnonzero(recording.rates.any(axis=0) & ~latest(recording).rates.any(axis=0)).tolist()


def recentred(recording: Recording, behaviour: Floats | None, by_gain: bool) -> Recording:
    """The recording as if every session had the last one's baselines.

    `behaviour` is NaN for held-out frames. `by_gain` scales instead of shifting, so counts stay positive.
    A channel that a session lacks reads as its baseline there.
    """
    if recording.sessions is None:
        return recording
    order = np.argsort(recording.sessions, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(recording.sessions[order])) + 1)
    baselines = _baselines(recording.rates, behaviour, members)
    floor = _RATE_FLOOR * np.abs(baselines).mean()
    rates = recording.rates.astype(np.float32)
    last_mean = rates[members[-1]].mean(axis=0)
    for frames, baseline in zip(members[:-1], baselines, strict=False):
        own = rates[frames]
        if by_gain:
            moved = own * ((baselines[-1].clip(min=0) + floor) / (baseline.clip(min=0) + floor))
        else:
            moved = own + (baselines[-1] - baseline)
        rates[frames] = np.where(own.any(axis=0), moved, last_mean)
    return replace(recording, rates=rates, unit=None)


def _baselines(rates: Array, behaviour: Floats | None, members: list[Ints]) -> Floats:
    """Each session's mean rates, less what comes of the subject having behaved differently in it."""
    baselines = np.array([rates[frames].mean(axis=0, dtype=float) for frames in members])
    if behaviour is None:
        return baselines
    usable = known(behaviour)
    overall, width = behaviour[usable].mean(axis=0), behaviour.shape[1]
    gram, cross = np.zeros((width, width)), np.zeros((width, rates.shape[1]))
    leanings = np.zeros((len(members), width))
    for session, frames in enumerate(members):
        if len(frames := frames[usable[frames]]):
            own = behaviour[frames]
            baselines[session] = rates[frames].mean(axis=0, dtype=float)
            leanings[session], centred = own.mean(axis=0) - overall, own - own.mean(axis=0)
            gram += centred.T @ centred
            cross += centred.T @ rates[frames]
    return np.asarray(baselines - leanings @ np.linalg.lstsq(gram, cross, rcond=1e-10)[0])
