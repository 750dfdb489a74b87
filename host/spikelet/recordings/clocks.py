"""Timestamps: what unit they are in, and what bin width they show."""

import numpy as np

from spikelet.arrays import Array, Bools, Floats
from spikelet.recordings.formats.text_times import seconds_from_text
from spikelet.recordings.variables import Variable
from spikelet.user_text import snake_case

SECONDS_PER = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
TIME_UNITS = {  # as files spell them
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minutes"), 60.0),
}
QUIET_S = 1.0  # a population may be silent this long and still have been recorded
SAME_TIME_S = 1e-6
FIRST_BIN = {"bins0": 0, "bins1": 1}  # events as bin numbers, by where the count starts
_RISING, _FALLING = 0.5, 0.1  # the least share of times' steps that go up, and the most that go down
ENOUGH_TIMES = 2000  # to tell what a column is

_JITTER = 0.25  # of a step
_REGULAR_SHARE = 0.6  # of the steps; the rest may be gaps
_FEWEST_TIMES = 20  # fewer values could rise by chance


def tick_s(name: str) -> float | None:
    """The unit that a name such as time_ms, timeMs or 'Time (s)' states."""
    quantity, _, unit = snake_case(name).rpartition("_")
    return TIME_UNITS.get(unit) if quantity else None


def stated_tick(variable: Variable) -> float | None:
    """The unit in its name, or that the file gives beside it."""
    return tick_s(variable.name) or (tick_s(f"in {variable.units[0]}") if variable.units else None)


def seconds(variable: Variable, tick: float | None = None) -> Floats:
    """`tick` is the seconds in one of its units, where the user gave that."""
    tick = tick or stated_tick(variable) or 1
    if variable.kind == "text":
        return seconds_from_text(variable, tick)
    values = variable.numbers()
    if variable.pieces is not None:
        values = np.concatenate([piece.ravel() for piece in values])
    return np.asarray(values.ravel().astype(float) * tick)


def rises(values: Array) -> bool:
    """Whether these climb as times do, though they may start again for each unit or trial."""
    steps = np.diff(values[:ENOUGH_TIMES].astype(float))
    steps = steps[np.isfinite(steps)]
    return bool(
        len(steps) >= _FEWEST_TIMES and np.mean(steps > 0) > _RISING and np.mean(steps < 0) < _FALLING
    )


def may_rise(rows: Array) -> Bools:
    """A quick look at many rows: each one that `rises`, once any padding is cut off, is among these."""
    with np.errstate(invalid="ignore"):
        steps = np.diff(rows[:, :ENOUGH_TIMES].astype(float))
    steps[~np.isfinite(steps)] = 0
    falls = np.sum(steps < 0, axis=1) - 1  # one may be to the padding
    return np.asarray(_FALLING * np.sum(steps > 0, axis=1) > _RISING * falls.clip(min=0))


def regular_step(time_s: Floats) -> float | None:
    """The clock's step, if it keeps one apart from gaps, jitter and rounding."""
    steps = np.diff(time_s)
    forward = steps[steps > 0]
    if not len(forward):
        return None
    usual = np.median(forward)
    if np.mean(np.abs(steps - usual) < _JITTER * usual) < _REGULAR_SHARE:
        return None
    return float(f"{forward[forward < 1.5 * usual].mean():.5g}")


def is_even_clock(values: Array) -> bool:
    """Whether these only climb, and by the same step nearly always, as no movement does."""
    if not rises(values):
        return False
    steps = np.diff(values.astype(float))
    return bool((steps > 0).all() and np.mean(np.isclose(steps, np.median(steps), rtol=0.05)) > 0.9)


def slack(time_s: Floats) -> float:
    """More than floating point loses in a time, so that one on a bin's edge falls in the bin it opens."""
    return 1e-9 + 4 * float(np.spacing(np.abs(time_s).max(initial=0)))
