"""Telling counts from Hz in input that does not say which it is."""

from collections.abc import Callable

import numpy as np

from spikelet.arrays import Array
from spikelet.recordings.recording import FrameFormat, spread_sample, typical_level
from spikelet.recordings.values import ROUNDING, are_counts

_CHANCE = 1e-4
# One frame does not always show its unit, so the opening frames are judged again as they mount up.
_JUDGED_AT = (*range(1, 11), 20, 50, 200)


def seem_in_other_unit(rates: Array, bin_s: float | None, format: FrameFormat) -> bool:
    """Whether these are whole spikes in the unit that `format` does not take, and at its level.

    That shows within a frame or two. The level alone takes many, and with wide bins never shows it.
    """
    if not (format.unit and format.level and format.bin_s and bin_s):
        return False
    sample = spread_sample(rates)
    active = sample[sample != 0]
    # The spikes that a value of 1 stands for, in each unit.
    own, other = (1.0, bin_s) if format.unit == "counts" else (bin_s, 1.0)
    if not _are_plain_spikes(active * other):
        return False
    if other < own and (other / own) ** len(active) > _CHANCE:  # so few could be that by chance
        return False
    if other >= own and are_counts(active * own, own / 2):  # they are whole spikes as they stand, if rounded
        return False
    expected = format.level * bin_s / (format.bin_s if format.unit == "counts" else 1)
    level = typical_level(sample)
    return bool(abs(np.log(level * other / expected)) < abs(np.log(level * own / expected)))


def _are_plain_spikes(values: Array) -> bool:
    """Whole, positive, and with no common factor."""
    if not are_counts(values, ROUNDING):
        return False
    whole = np.rint(values.clip(max=2**53)).astype(np.int64)
    return bool(whole.all() and np.gcd.reduce(whole) == 1)


class Opening:
    """The first frames of a live source. `judge` is given their rows, and raises if they will not do."""

    def __init__(self, judge: Callable[[Array], object]) -> None:
        self._judge = judge
        self._frames: list[Array] | None = []

    def add(self, frame: Array) -> None:
        """A frame is one row, or the several that are joined to make it. A refusal starts afresh."""
        if self._frames is None:
            return
        frames, self._frames = self._frames, []
        frames.append(frame.copy())
        if len(frames) in _JUDGED_AT:
            self._judge(np.vstack(frames))
        self._frames = frames if len(frames) < _JUDGED_AT[-1] else None
