"""Telling a table of spikes, with a time and a unit in each row, from two channels of rates."""

import numpy as np

from spikelet.arrays import Array
from spikelet.errors import DataError
from spikelet.recordings.candidates import SPIKE_OWNERS, SPIKE_TIMES, is_spike_list, leaf
from spikelet.recordings.catalog import natural
from spikelet.recordings.choosing import Choice
from spikelet.recordings.labels import as_classes
from spikelet.recordings.recording import MAX_CHANNELS
from spikelet.recordings.values import are_counts
from spikelet.recordings.variables import Variable, held, list_of


def spike_list(choice: Choice) -> Variable | None:
    """The rates as a list of each unit's times, if they are that or a table of spikes."""
    rates = choice.rates
    if is_spike_list(rates):
        return rates
    if rates.pieces or len(rates.extent) != 2 or 2 not in rates.extent:
        return None
    if len(rates.parts) == 2 and all(map(choice.has, rates.parts)):
        pair = [choice.catalog.pick(name, "--rates") for name in rates.parts]
    else:
        matrix = rates.numbers().squeeze()
        pair = [held(rates.name, column) for column in (matrix.T if matrix.shape[1] == 2 else matrix)]
    for times, owners in (pair, pair[::-1]):
        if (leaf(times.name) in SPIKE_TIMES and leaf(owners.name) in SPIKE_OWNERS) or _look_like(
            times, owners
        ):
            return _by_unit(choice, times, owners)
    return None


def _look_like(times: Variable, owners: Variable) -> bool:
    """Whole numbers or names beside fractions that, for each of them, only rise."""
    if times.kind != "numbers" or are_counts(times.numbers()):
        return False
    if owners.kind != "text" and not are_counts(owners.numbers()):
        return False
    trains = _grouped(times.numbers(), owners.load())
    return len(trains) <= MAX_CHANNELS and not any((np.diff(train) < 0).any() for train in trains.values())


def _grouped(values: Array, keys: Array) -> dict[object, Array]:
    keys = as_classes(keys.ravel())[0]
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(values.ravel()[order], firsts[1:]), strict=True))


def _by_unit(choice: Choice, times: Variable, owners: Variable) -> Variable:
    path, values = choice.catalog.path, times.numbers().ravel()
    units = (owners.load if owners.kind == "text" else owners.numbers)().ravel()
    if (missing := as_classes(units)[1] | ~np.isfinite(values)).any():
        raise DataError(
            f"In {path}, spike {missing.argmax() + 1} lacks its time or unit. Mend or remove that row."
        )
    trials = choice.roles.get("trials")
    if trials and trials.extent == times.extent:
        spans = np.array(sorted((own.min(), own.max()) for own in _grouped(values, trials.load()).values()))
        if (spans[1:, 0] < spans[:-1, 1]).any():
            raise DataError(
                f"In {path}, {times.name} starts again in each trial. Add each trial's start time to it."
            )
        del choice.roles["trials"]
    members = [held(f"unit {unit}", train) for unit, train in _grouped(values, units).items()]
    members.sort(key=lambda member: natural(member.name))
    return list_of(times.name, members, columns=tuple(m.name for m in members), parts=choice.rates.parts)
