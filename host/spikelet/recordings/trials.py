"""Trials: which frames are in each, and one frame for each from a window around an event."""

from dataclasses import replace

import numpy as np

from spikelet.arrays import Array, Bools, Floats
from spikelet.errors import DataError
from spikelet.recordings.binning import bins_per_frame, join_bins
from spikelet.recordings.choosing import Choice
from spikelet.recordings.clocks import seconds
from spikelet.recordings.grid import Grid
from spikelet.recordings.labels import as_classes
from spikelet.recordings.recording import Recording
from spikelet.recordings.spikes import Trains, behaviour_clock, counted
from spikelet.recordings.variables import Variable, refuse_huge


def with_trials(choice: Choice, recording: Recording, grid: Grid) -> tuple[Recording, Grid]:
    """Give each bin its trial, from a variable with one for each bin or from a table of start times."""
    variable = choice.roles.get("trials")
    if (
        variable
        and grid.trial is None
        and ("trials" in choice.picks.specs or len(recording) in variable.shape)
    ):
        ids, missing = as_classes(grid.place(variable, False, str(choice.catalog.path))[:, 0])
        ids = np.where(missing, -1, ids) if ids.dtype.kind in "if" else ids
        runs = np.append(0, np.cumsum(ids[1:] != ids[:-1]))
        return replace(recording, trial=ids), replace(grid, trials=int(runs[-1]) + 1, trial=runs)
    table = _trial_starts(choice)
    if table and table.shape[0] and recording.time_s is not None and choice.picks.specs.get("trials") != "":
        starts = seconds(table)
        order = np.argsort(starts)
        latest = np.searchsorted(starts[order], recording.time_s + (recording.bin_s or 0) / 2) - 1
        trial = order[np.maximum(latest, 0)]
        return replace(recording, trial=trial), replace(grid, trials=len(starts), trial=trial)
    return recording, grid


def during_trials(choice: Choice, recording: Recording, grid: Grid) -> Bools:
    """The bins between their trial's start and stop, where a table gives those."""
    start, stop = (choice.catalog.named([f"intervals/trials/{end}_time"]) for end in ("start", "stop"))
    if (
        not (start and stop)
        or recording.time_s is None
        or recording.windowed
        or start.shape != (grid.trials,)
    ):
        return np.ones(len(recording), dtype=bool)
    middle = recording.time_s + (recording.bin_s or 0) / 2
    return np.asarray((middle >= seconds(start)[grid.trial]) & ~(middle >= seconds(stop)[grid.trial]))


def window_spikes(choice: Choice, trains: Trains) -> tuple[Recording, Grid]:
    path, window = choice.catalog.path, choice.picks.window_s
    if window is None or not (choice.picks.align or choice.has("start_time")):
        raise DataError(
            f"{path} has spike times. Give each trial's event with --align, and --window-ms FROM,TO."
        )
    if choice.picks.bin_s and bins_per_frame(choice.picks.bin_s, window[1]) != 1:
        raise DataError(
            "A window makes one frame of each trial's spikes. Give --window-ms or --bin-ms, not both."
        )
    start_s = _events(choice) + window[0]
    refuse_huge(f"{path} in {len(start_s):,} windows", len(start_s), 2 * len(trains.names))
    usable = np.isfinite(start_s) & trains.recorded(start_s, window[1])
    trial = _usable_trials(choice, usable)
    recording = replace(counted(trains, start_s[trial], window[1]), time_s=None, trial=trial, windowed=True)
    grid = Grid(trials=len(usable), trial=trial, start_s=start_s[trial], width_s=window[1])
    return recording, replace(grid, clock=behaviour_clock(choice))


def window_bins(choice: Choice, recording: Recording, grid: Grid) -> tuple[Recording, Grid]:
    path, window, bin_s = choice.catalog.path, choice.picks.window_s, recording.bin_s
    firsts, lengths = _trial_rows(grid)
    if window is None:
        if len(set(lengths[lengths > 0])) != 1:
            raise DataError(
                f"In {path}, trials have {min(lengths, default=0)} to {max(lengths, default=0)} bins, "
                "so their "
                "counts cannot be compared. Choose a window with --window-ms FROM,TO"
                + ("." if bin_s else ", and give the bins' width with --bin-ms.")
            )
        event, start, length = np.where(lengths > 0, firsts, np.nan), firsts.astype(float), int(lengths.max())
        choice.notes.append(f"Made one frame of each trial's {length} bins; --window-ms picks a part.")
    else:
        if bin_s is None:
            raise DataError(f"{path} has no bin width to measure the window by. Give it with --bin-ms.")
        length = bins_per_frame(bin_s, window[1]) or 0
        if not length:
            raise DataError(f"{path} has {bin_s * 1000:g} ms bins. Make --window-ms a whole number of them.")
        event = _event_rows(choice, recording, grid, bin_s)
        start = np.floor(event + window[0] / bin_s + 0.5)
    # A window may pass the end of its trial, but not a break in the recording.
    stretch = np.cumsum(recording.restarts)
    inside = np.isfinite(event) & (start >= 0) & (start + length <= len(recording))
    first, event_row = (
        np.where(inside, np.floor(rows + 1e-6), 0).astype(np.int64) for rows in (start, event)
    )
    event_row = event_row.clip(0, len(recording) - 1)
    last = (first + length - 1).clip(0, len(recording) - 1)
    trial = _usable_trials(
        choice, inside & (stretch[first] == stretch[event_row]) & (stretch[last] == stretch[first])
    )
    width_s = window[1] if window else bin_s and round(bin_s * length, 9)
    frames = join_bins(recording, first[trial], length)
    grid = replace(
        grid,
        first_row=first[trial],
        event_row=event_row[trial],
        rows_per_frame=length,
        trials=len(event),
        trial=trial,
        start_s=frames.time_s,
        width_s=width_s,
    )
    return replace(frames, bin_s=width_s, time_s=None, restart=None, trial=trial, windowed=True), grid


def _trial_starts(choice: Choice) -> Variable | None:
    return choice.catalog.named(["intervals/trials/start_time"])


def _events(choice: Choice) -> Floats:
    terms = [
        seconds(choice.find(name, "--align")) for name in (choice.picks.align or "start_time").split("+")
    ]
    if len({len(term) for term in terms} - {1}) > 1:
        raise DataError(
            f"The terms of --align {choice.picks.align} differ in length. Each needs a time per trial."
        )
    events = np.asarray(sum(terms))
    table = _trial_starts(choice)
    if table and table.shape == events.shape and len(known := events[np.isfinite(events)]) > 3:
        starts = seconds(table)
        if np.ptp(known) < 0.25 * (np.nanmax(starts) - np.nanmin(starts)) * len(known) / len(events):
            raise DataError(
                f"In {choice.catalog.path}, {choice.picks.align} hardly moves from trial to trial, so it is "
                f"timed from each trial's start. Use --align start_time+{choice.picks.align}."
            )
    return events


def _trial_rows(grid: Grid) -> tuple[Array, Array]:
    """The first row of each trial, and how many it has."""
    if grid.trial is None:
        return np.empty(0, int), np.empty(0, int)
    firsts = np.zeros(grid.trials, int)
    present, rows = np.unique(grid.trial, return_index=True)
    firsts[present] = rows
    return firsts, np.bincount(grid.trial, minlength=grid.trials)


def _event_rows(choice: Choice, recording: Recording, grid: Grid, bin_s: float) -> Floats:
    """Each trial's event as a fractional row; NaN where the recording does not have it."""
    firsts, lengths = _trial_rows(grid)
    if not (choice.picks.align or _trial_starts(choice)):
        if grid.trial is None:
            raise DataError(f"{choice.catalog.path} has no trials for the window. Give --align or --trials.")
        return np.where(lengths > 0, firsts, np.nan)
    events, time_s = _events(choice), recording.time_s
    if grid.trial is not None and len(events) == len(recording):  # a column that repeats each trial's event
        events = np.fmax.reduceat(events, firsts)
    if time_s is not None and (np.diff(time_s) > 0).all():
        row = (np.searchsorted(time_s, events + 1e-6) - 1).clip(0)
        past = (events - time_s[row]) / bin_s
        return np.where((past > -1) & (past < 1.5), row + past, np.nan)
    if len(events) != len(firsts):  # one unbroken recording that starts at time 0
        return events / bin_s
    past = (events - (0 if time_s is None else time_s[firsts])) / bin_s  # each trial has a clock of its own
    return np.where((past >= 0) & (past < lengths), firsts + past, np.nan)


def _usable_trials(choice: Choice, usable: Bools) -> Array:
    why = "the event is missing or the window was not all recorded"
    if not usable.any():
        raise DataError(
            f"In every trial of {choice.catalog.path}, {why}. Check --window-ms, "
            "and that --align is in seconds."
        )
    if not usable.all():
        choice.notes.append(f"Left out {(~usable).sum()} of {len(usable)} trials, in which {why}.")
    return np.flatnonzero(usable)
