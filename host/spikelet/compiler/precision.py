"""The precision budget: how far fixed point may stray from the float reference."""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Floats, by_column
from spikelet.compiler.class_columns import NO_CLASS
from spikelet.recordings.recording import known

MIN_ERROR_DB = 35.0
MAX_R2_CHANGE = 0.002
MIN_SAME_CLASS = 0.99
FRAMES_TO_JUDGE_CLASSES = 1000  # fewer cannot show that 8 bits keep 99 in 100 answers
FRAMES_TO_JUDGE_ERROR = 100
_CONFIDENCE_ERROR = 0.02
_LEAST_SIGNAL = 0.001  # of a target's variance: an output that hardly moves is not worth resolving further
_MARGIN = 0.7  # of the error that the budget allows


@dataclass(frozen=True)
class Precision:
    """Fixed point against float. A classifier has only `same_class`."""

    error_db: float | None = None  # how far the error is below the signal, on the worst output
    largest_error: float | None = None
    r2_change: float | None = None  # fixed minus float, where targets are known
    same_class: float | None = None

    @property
    def shortfall(self) -> str | None:
        """What breaks the budget, if anything does."""
        if self.same_class is not None and self.same_class < MIN_SAME_CLASS:
            return f"only {self.same_class:.1%} of frames keep their class, of {MIN_SAME_CLASS:.0%} needed"
        if self.error_db is not None and not self.error_db >= MIN_ERROR_DB:  # NaN too
            return f"the error is only {self.error_db:.1f} dB below the signal, of {MIN_ERROR_DB:.0f} needed"
        if self.r2_change is not None and abs(self.r2_change) > MAX_R2_CHANGE:
            return f"R² moves by {self.r2_change:+.4f}, where {MAX_R2_CHANGE} is allowed"
        return None

    @property
    def description(self) -> str:
        if self.same_class is not None:
            return f"Same class as float: {self.same_class:.2%} of frames."
        return f"Error: {self.error_db:.1f} dB below the signal, and {self.largest_error:.3g} at its largest."

    @property
    def has_margin(self) -> bool:
        """Whether the budget is kept with enough to spare that other frames will keep it too."""
        return (
            (self.same_class is None or 1 - self.same_class <= _MARGIN * (1 - MIN_SAME_CLASS))
            and (self.error_db is None or self.error_db >= MIN_ERROR_DB - 10 * np.log10(_MARGIN))
            and abs(self.r2_change or 0) <= _MARGIN * MAX_R2_CHANGE
        )


def error_db(reference: Floats, fixed: Floats, least_signal: Floats | float = 0.0) -> Floats:
    """Each column's signal against its error. A constant column is measured by its size."""
    signal = np.maximum(reference.var(axis=0), least_signal)
    size = np.mean(reference**2, axis=0)
    signal = np.where(signal > 1e-20 * size, signal, np.where(size > 0, size, 1.0))
    noise = np.mean((fixed - reference) ** 2, axis=0)
    decibels: Floats = -10 * np.log10(np.maximum(noise / signal, 1e-20))
    return decibels


def of_classes(reference: Floats, fixed: Floats) -> Precision:
    # A confidence that sits on the threshold for answering falls to either side by chance.
    one_is_none = (reference[:, 0] == NO_CLASS) != (fixed[:, 0] == NO_CLASS)
    on_threshold = one_is_none & (np.abs(reference[:, 1] - fixed[:, 1]) < _CONFIDENCE_ERROR)
    return Precision(same_class=float(np.mean((reference[:, 0] == fixed[:, 0]) | on_threshold)))


def of_values(reference: Floats, fixed: Floats, targets: Array | None = None) -> Precision:
    reference, fixed = by_column(reference), by_column(fixed)
    least_signal: Floats | float = 0.0
    r2_change = None
    if targets is not None and targets.shape == reference.shape and (usable := known(targets)).any():
        judged = [by_column(values.compress(usable, axis=0)) for values in (reference, fixed, targets)]
        least_signal, r2_change = _LEAST_SIGNAL * judged[-1].var(axis=0, dtype=float), _r2_change(*judged)
    return Precision(
        float(error_db(reference, fixed, least_signal).min()),
        float(np.abs(fixed - reference).max()),
        r2_change,
    )


def _r2_change(reference: Floats, fixed: Floats, targets: Array) -> float | None:
    if not (varies := np.ptp(targets, axis=0) > 0).any():  # R² leaves out the others
        return None
    squares = (reference - targets) ** 2
    growth = ((fixed - targets) ** 2 - squares).mean(axis=0)
    # Where the float model is worse than the mean, its own error is the yardstick.
    yardstick = np.maximum(targets.var(axis=0), squares.mean(axis=0))
    return float(-np.mean(growth[varies] / yardstick[varies]))
