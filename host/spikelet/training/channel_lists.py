"""Naming channels, and finding those that carry nothing of their own."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from spikelet.arrays import Array
from spikelet.errors import DataError
from spikelet.recordings import FrameFormat
from spikelet.user_text import listing

Channels = str | Iterable[int | str]

_SAMPLED_FRAMES = 1000


def pick_channels(wanted: Channels, format: FrameFormat) -> list[int]:
    """Indices for names, numbers from 0 and ranges, as a list or as text such as "3,17,40-45"."""
    picked: set[int] = set()
    for item in wanted.split(",") if isinstance(wanted, str) else wanted:
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text := str(item).strip())
        if isinstance(item, str) and text in (format.names or ()):
            picked.add((format.names or ()).index(text))
        elif span and int(span[1]) <= (last := int(span[2] or span[1])) < format.channels:
            picked.update(range(int(span[1]), last + 1))
        else:
            raise DataError(
                f"There is no channel {text!r} to drop. Give names, or numbers from 0 to "
                f"{format.channels - 1}, such as 3,17,40-45."
            )
    if len(picked) == format.channels:
        raise DataError("That drops every channel. Keep at least one.")
    return sorted(picked)


def name_channels(indices: Iterable[int], format: FrameFormat) -> str:
    return listing((format.names[index] if format.names else index for index in indices), 12)


def constant_channels(rates: Array) -> list[int]:
    return np.flatnonzero(rates.min(axis=0) == rates.max(axis=0)).tolist()


def duplicate_channels(rates: Array) -> list[int]:
    """Channels that repeat an earlier one. Those with a few stray spikes can match by chance."""
    samples = [channel.tobytes() for channel in rates[:: len(rates) // _SAMPLED_FRAMES + 1].T]
    counts = Counter(samples)
    suspects = [index for index, sample in enumerate(samples) if counts[sample] > 1]  # whole columns are slow
    first: dict[int, int] = {}
    return [
        index
        for index in suspects
        if np.count_nonzero(rates[:, index] != rates[0, index]) > 5
        and first.setdefault(hash(rates[:, index].tobytes()), index) != index
    ]
