"""Telling columns of spike times from channels of rates. Times climb, and at uneven steps."""

import numpy as np

from spikelet.input_check.units import are_counts
from spikelet.recordings.catalog import leaf
from spikelet.recordings.choice import Choice
from spikelet.recordings.clocks import ENOUGH_TIMES, may_rise, regular_step, rises
from spikelet.recordings.conventions import ELECTRODE_COLUMNS, SPIKE_TIMES, UNIT_COLUMNS
from spikelet.recordings.layouts.spike_tables import spikes_in_table
from spikelet.recordings.layouts.spikes import Spikes, unit_names, without_missing
from spikelet.recordings.recording import MAX_CHANNELS
from spikelet.recordings.variables import Variable, held

_WIDEST_TABLE = 3  # columns: time, electrode and unit
_OWNER_NAMES = UNIT_COLUMNS + ELECTRODE_COLUMNS


def spikes_in_columns(choice: Choice) -> Spikes | None:
    """From a table with a spike in each row, or a column for each unit. None if the rates are binned."""
    columns = _columns(choice)
    timed = [column for column in columns if column.kind == "numbers" and _are_times(column, columns)]
    if len(timed) == 1 and 1 < len(columns) <= _WIDEST_TABLE:
        owners = [column for column in columns if column is not timed[0]]
        if all(owner.kind == "text" or are_counts(owner.numbers()) for owner in owners):
            return spikes_in_table(choice, timed[0], owners)
    if 2 * len(timed) <= len(columns):
        return None
    choice.notes.append(f"Read {choice.rates.name} as spike times, with a column for each unit.")
    times = [without_missing(np.trim_zeros(column.numbers().ravel(), "b")) for column in columns]
    return Spikes(choice.rates, unit_names(choice.rates, len(times)), times)


def _columns(choice: Choice) -> list[Variable]:
    rates = choice.rates
    if rates.pieces or len(rates.extent) > 2 or rates.clock or 0 in rates.shape:
        return []
    if 1 < len(rates.parts) <= _WIDEST_TABLE and all(map(choice.has, rates.parts)):
        return [choice.catalog.pick(name, "--rates") for name in rates.parts]
    if rates.kind != "numbers":
        return []
    matrix = np.atleast_2d(rates.numbers().squeeze())
    longest_last = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
    count = len(longest_last)
    if count > MAX_CHANNELS or (count > _WIDEST_TABLE and 2 * may_rise(longest_last).sum() <= count):
        return []
    return [held(rates.name, column) for column in longest_last]


def _are_times(column: Variable, columns: list[Variable]) -> bool:
    if 1 < len(columns) <= _WIDEST_TABLE:
        owners = [leaf(other.name) in _OWNER_NAMES for other in columns if other is not column]
        if all(owners) or (any(owners) and leaf(column.name) in SPIKE_TIMES):
            return leaf(column.name) not in _OWNER_NAMES
    opening = np.trim_zeros(column.numbers().reshape(-1)[:ENOUGH_TIMES], "b").astype(float)
    return rises(opening) and regular_step(opening) is None
