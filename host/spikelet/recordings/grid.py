"""Putting a file's other variables onto the frames of its rates."""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.errors import DataError
from spikelet.recordings.binning import resample, sums
from spikelet.recordings.combining import down
from spikelet.recordings.variables import Variable, shape_text, squeezed


@dataclass(frozen=True)
class Grid:
    """Where the frames lie among the file's rows, among its trials, and in time."""

    rows: int = 0  # of the file's binned rates
    trial_rows: tuple[int, ...] = ()  # where the file has a matrix for each trial
    first_row: Ints | None = None  # of each window; None where the frames are the rows
    event_row: Ints | None = None  # the row whose label a window takes
    rows_per_frame: int = 1
    trials: int = 0
    trial: Ints | None = None  # of each frame, as an index into variables with a value per trial
    start_s: Floats | None = None
    width_s: float | None = None
    clock: Floats | None = None  # of the behaviour beside spike times

    def is_per_trial(self, variable: Variable) -> bool:
        if self.trial is None or variable.clock is not None or self._is_series_per_trial(variable):
            return False
        return self.trials in (variable.extent or (1,)) and self.rows not in variable.extent

    def place(self, variable: Variable, continuous: bool, source: str) -> Array:
        """The variable as frames by columns: averaged over each frame if continuous, or else sampled."""
        values = variable.numbers() if continuous else variable.load()
        if variable.pieces is not None:
            values = self._from_trials(variable, values, source)
        if len(squeezed(values.shape)) > 2:
            raise DataError(
                f"In {source}, {variable.name} is {shape_text(values.shape)}. Pick a vector or a matrix."
            )
        if continuous:
            values = values.astype(float)
            values[np.isinf(values)] = np.nan
        lengths = (
            values.shape
            if variable.time_axis is None or variable.pieces
            else [values.shape[variable.time_axis]]
        ) or (1,)
        if variable.time_axis == 1 and not variable.pieces:
            values = values.T
        clock = variable.clock() if variable.clock else self.clock
        if self.trial is not None and self.is_per_trial(variable):
            return down(values, self.trials)[self.trial]
        if clock is not None and len(clock) in lengths and self.start_s is not None and self.width_s:
            on_the_frames = len(clock) == len(self.start_s) and np.allclose(clock, self.start_s, 0, 1e-6)
            if not (on_the_frames and self.first_row is None and self.rows):
                return resample(down(values, len(clock)), clock, self.start_s, self.width_s, continuous)
        if self.rows in lengths:
            values = down(values, self.rows)
            if self.first_row is None or self.event_row is None:
                return values
            return (
                sums(values, self.first_row, self.rows_per_frame) / self.rows_per_frame
                if continuous
                else values[self.event_row]
            )
        counts = {
            "frames": self.rows,
            "trials": self.trials,
            "timestamps": 0 if clock is None else len(clock),
        }
        has = (
            " and ".join(f"{count:,} {noun}" for noun, count in counts.items() if count)
            or "no timestamps for it"
        )
        raise DataError(
            f"{variable.name} is {shape_text(values.shape)}, but {source} has {has}. "
            "It needs a value for each frame or trial, or timestamps of its own (--time, beside spike times)."
        )

    def _is_series_per_trial(self, variable: Variable) -> bool:
        pieces = variable.pieces or ()
        return len(pieces) == len(self.trial_rows) > 0 and all(
            rows in shape for rows, shape in zip(self.trial_rows, pieces, strict=True)
        )

    def _from_trials(self, variable: Variable, pieces: Array, source: str) -> Array:
        if self._is_series_per_trial(variable):
            shapes = list(zip(self.trial_rows, variable.pieces or (), strict=True))
            across = not all(shape[0] == rows for rows, shape in shapes) or variable.time_axis == 1
            parts = [
                down(p.T if across else p, rows)
                for rows, p in zip(self.trial_rows, pieces, strict=True)
                if rows
            ]
        else:
            parts = [piece.reshape(1, -1) for piece in pieces if len(squeezed(piece.shape)) < 2]
        if len({part.shape[1] for part in parts}) != 1:
            raise DataError(
                f"In {source}, {variable.name} does not match the rates trial by trial. Each trial needs one "
                "value, or as many as it has bins."
            )
        return np.concatenate(parts)
