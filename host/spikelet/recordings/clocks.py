"""Timestamps: what unit they are in, and what bin width they show."""

import re

import numpy as np

from spikelet.arrays import Floats
from spikelet.errors import DataError
from spikelet.recordings.variables import Variable


def tick_s(name: str) -> float | None:
    """The unit that a name such as time_ms or 'Time (s)' states."""
    match = re.search(r"[\W_](s|sec|ms|us)\W*$", name, re.IGNORECASE)
    return {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6}[match[1].lower()] if match else None


def seconds(variable: Variable) -> Floats:
    if variable.kind == "text":
        return _from_text(variable)
    values = variable.numbers()
    if variable.pieces is not None:
        values = np.concatenate([piece.ravel() for piece in values])
    return np.asarray(values.ravel().astype(float) * (tick_s(variable.name) or 1))


def regular_step(time_s: Floats) -> float | None:
    """The clock's step, if it keeps one apart from gaps, jitter and rounding."""
    steps = np.diff(time_s)
    forward = steps[steps > 0]
    if not len(forward):
        return None
    usual = np.median(forward)
    if np.mean(np.abs(steps - usual) < 0.25 * usual) < 0.6:
        return None
    return float(f"{forward[forward < 1.5 * usual].mean():.5g}")


def slack(time_s: Floats) -> float:
    """More than floating point loses in a time, so that one on a bin's edge falls in the bin it opens."""
    return 1e-9 + 4 * float(np.spacing(np.abs(time_s).max(initial=0)))


def _from_text(variable: Variable) -> Floats:
    import pandas as pd

    text = pd.Series(variable.load().ravel().astype(str))
    numbers = pd.to_numeric(text, errors="coerce") * (tick_s(variable.name) or 1)
    rest = text.where(numbers.isna(), "")  # pandas would take 1000 for a year, and 50 for nanoseconds
    dates = pd.to_datetime(rest, format="ISO8601", utc=True, errors="coerce")
    if dates.notna().any():
        time_s = (dates - pd.Timestamp("1970-01-01", tz="UTC")).dt.total_seconds()
    else:
        time_s = pd.to_timedelta(rest, errors="coerce").dt.total_seconds().fillna(numbers)
    if time_s.isna().any():
        raise DataError(
            f"{variable.name} has {text[time_s.isna()].iloc[0]!r}, which is not seconds, an ISO 8601 date or "
            "HH:MM:SS. Write it so, or ignore the timestamps with --time ''."
        )
    return np.asarray(time_s, dtype=float)
