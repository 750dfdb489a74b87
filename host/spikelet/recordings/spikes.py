"""Spike times, and counting them in bins or windows."""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Bools, Floats
from spikelet.errors import DataError
from spikelet.recordings.candidates import behaviour_candidates
from spikelet.recordings.choosing import BEHAVIOUR, Choice
from spikelet.recordings.clocks import seconds, slack, tick_s
from spikelet.recordings.grid import Grid
from spikelet.recordings.recording import MAX_CHANNELS, Recording
from spikelet.recordings.values import are_counts, narrowed
from spikelet.recordings.variables import listing, refuse_huge

QUIET_S = 1.0  # a population may be silent this long and still have been recorded


@dataclass(frozen=True)
class Trains:
    names: tuple[str, ...]
    times: list[Floats]  # sorted seconds
    observed: list[Floats]  # each different set of intervals in which some unit was recorded

    def count(self, start_s: Floats, width_s: float) -> Array:
        """Spikes of each unit from each start, up to but not at the end."""
        edges = start_s - slack(start_s)
        columns = [
            narrowed(np.searchsorted(t, edges + width_s) - np.searchsorted(t, edges)) for t in self.times
        ]
        return np.column_stack(columns)

    def recorded(self, start_s: Floats, width_s: float) -> Bools:
        """The frames throughout which every unit was being recorded: the rest are missing, not silent."""
        kept = np.ones(len(start_s), dtype=bool)
        for intervals in self.observed:
            opens, closes = intervals[np.argsort(intervals[:, 0])].T
            closes = np.maximum.accumulate(closes)
            joined = np.append(False, opens[1:] <= closes[:-1] + 1e-6)
            opens, closes = opens[~joined], closes[~np.roll(joined, -1)]
            within = np.searchsorted(opens, start_s + 1e-6) - 1
            kept &= (within >= 0) & (start_s + width_s <= closes[within] + 1e-6)
        return kept


def read_trains(choice: Choice) -> Trains:
    variable, path = choice.rates, choice.catalog.path
    if choice.picks.unit == "hz":
        raise DataError(f"{path} has spike times, which are counted. Leave out --unit hz.")
    names = variable.columns or tuple(f"cell {place + 1}" for place in range(variable.shape[0]))
    times: dict[str, Floats] = {}
    for name, piece in zip(names, variable.numbers(), strict=True):
        flat = piece.ravel().astype(float)
        times[name if name not in times else f"{name} ({len(times)})"] = np.sort(flat[np.isfinite(flat)])
    every = np.concatenate(list(times.values()))
    if not len(every):
        raise DataError(f"In {path}, {variable.name} has no spikes.")
    if tick_s(variable.name) is None and len(every) > 20 and are_counts(every):
        raise DataError(
            f"In {path}, {variable.name} has only whole numbers, so it is not spike times in seconds. Divide "
            "sample numbers by the sampling rate, or end the name of milliseconds in _ms."
        )
    kept = _units_to_keep(choice, times)
    if len(kept) > MAX_CHANNELS:
        raise DataError(f"{path} has {len(kept):,} units, over the limit of {MAX_CHANNELS:,}. Save fewer.")
    observed = zip(times, variable.observed() if variable.observed else [], strict=False)
    intervals = {own.tobytes(): own for name, own in observed if name in kept and len(own)}
    tick = tick_s(variable.name) or 1
    return Trains(kept, [times.get(name, np.empty(0)) * tick for name in kept], list(intervals.values()))


def _units_to_keep(choice: Choice, times: dict[str, Floats]) -> tuple[str, ...]:
    """Those with spikes; or those that a model takes, though some may be silent today."""
    like = choice.like
    if like and like.names and (set(like.names) <= set(times) or set(times) <= set(like.names)):
        if absent := [name for name in like.names if not len(times.get(name, ()))]:
            choice.notes.append(f"Units without spikes in this file: {listing(absent)}.")
        if extra := [name for name, own in times.items() if len(own) and name not in like.names]:
            choice.notes.append(f"Left out units that the decoder does not take: {listing(extra)}.")
        return like.names
    if like and like.channels == len(times):
        return tuple(times)
    if silent := [name for name, own in times.items() if not len(own)]:
        choice.notes.append(
            f"Left out {len(silent)} of {len(times)} units, which have no spikes: {listing(silent)}."
        )
    return tuple(name for name, own in times.items() if len(own))


def behaviour_clock(choice: Choice) -> Floats | None:
    return seconds(choice.roles["time"]) if "time" in choice.roles else None


def bin_spikes(choice: Choice, trains: Trains) -> tuple[Recording, Grid]:
    """Bins at whole multiples of their width, over the time that has both spikes and behaviour."""
    path = choice.catalog.path
    width = choice.picks.bin_s or (choice.like.bin_s if choice.like else None)
    if width is None:
        lonely = len(choice.roles) == 1 and not behaviour_candidates(choice.catalog, choice.rates)
        raise DataError(
            f"{path} has spike times of {len(trains.names)} units. Bin them with --bin-ms, or count them in "
            "each trial with --align and --window-ms."
            + (" It has no behaviour either: give --targets or --labels from another file." if lonely else "")
        )
    first = min((t[0] for t in trains.times if len(t)), default=0.0)
    last = max((t[-1] for t in trains.times if len(t)), default=0.0)
    start, stop = 0.0 if 0 <= first < QUIET_S else first, last
    clock = behaviour_clock(choice)
    if decoded := next((choice.roles[role] for role in BEHAVIOUR if role in choice.roles), None):
        own = decoded.clock() if decoded.clock else clock
        rows = max(decoded.extent, default=0)
        if own is None and first >= 0 and 0 < rows * width - last <= QUIET_S + width:
            choice.notes.append(
                f"{decoded.name} has no timestamps, so it was read as one row per bin from time 0."
            )
            own = clock = np.arange(rows, dtype=float) * width
        if own is not None and np.isfinite(own).any():
            begins, ends = np.nanmin(own), np.nanmax(own)
            start, stop = max(begins, first - QUIET_S), min(ends, last + QUIET_S)
            if start > stop or ends - begins > 100 * (last - first + QUIET_S):
                raise DataError(
                    f"In {path}, the spikes run from {first:g} to {last:g} s but {decoded.name} from "
                    f"{begins:g} "
                    f"to {ends:g} s. Put both on one clock, in seconds."
                )
    ends_s = np.array([start, stop])
    low, high = np.floor((ends_s + slack(ends_s)) / width)
    refuse_huge(
        f"{path}, from {start:g} to {stop:g} s in {width * 1000:g} ms bins,",
        high - low,
        2 * len(trains.names) + 40,
    )
    start_s = np.arange(low, high + 1) * width
    recorded = trains.recorded(start_s, width)
    if not recorded.all():
        choice.notes.append(
            f"Left out {(~recorded).sum():,} bins in which some units were not being recorded."
        )
    grid = Grid(start_s=start_s[recorded], width_s=width, clock=clock)
    return counted(trains, start_s[recorded], width), grid


def counted(trains: Trains, start_s: Floats, width_s: float) -> Recording:
    rates = trains.count(start_s, width_s)
    return Recording(rates, time_s=start_s, bin_s=width_s, unit="counts", channel_names=trains.names)
