"""The checks and conversions that a file gets, applied to live rows as they come."""

from dataclasses import replace

import numpy as np

from spikelet.arrays import Array
from spikelet.errors import DataError
from spikelet.input_check.channel_names import channel_order, has_most_channels, match_channels
from spikelet.input_check.first_frames import FirstFrames
from spikelet.input_check.frame_format import Unit
from spikelet.input_check.gaps import refuse_missing
from spikelet.input_check.units import converted
from spikelet.live.samples import Sample
from spikelet.recordings import FrameFormat, Recording, conform
from spikelet.recordings.binning import bins_per_frame
from spikelet.recordings.picks import Picks


class WrongInput(DataError):
    """The source turned out not to be what the decoder takes, so its answers are not worth keeping."""


def live_format(format: FrameFormat, picks: Picks, own_s: float | None, keep_finer: bool) -> FrameFormat:
    """The frames to make from a source whose bins are `own_s` wide."""
    if picks.frames or picks.align or picks.window or picks.where:
        raise DataError(
            "--frames, --align, --window-ms and --where apply to files. Leave them out when live."
        )
    bin_s = picks.bin_s or own_s or picks.file_bin_s
    if format.bin_s is None:
        return replace(format, bin_s=bin_s)
    if keep_finer and bin_s and (factor := bins_per_frame(bin_s, format.bin_s) or 1) > 1:
        level = format.level / (factor if format.unit == "counts" else 1)
        return replace(format, bin_s=format.bin_s / factor, level=level)
    return format


class Gate:
    def __init__(
        self,
        format: FrameFormat,
        source: str,
        channels: int,
        names: tuple[str, ...] | None,
        unit: Unit | None,
        bin_s: float | None,
        trust_input: bool = False,
    ) -> None:
        self._format = format
        self.notes: tuple[str, ...] = ()
        if format.names and has_most_channels(names, format):
            self._order, self.notes = match_channels(names or (), format.names)
        else:
            self._order = np.array(channel_order(names, channels, format, source, trust_input))
        self._rows_per_frame = (bins_per_frame(bin_s, format.bin_s) or 1) if bin_s and format.bin_s else 1
        silence = np.zeros((self._rows_per_frame, format.channels))
        self._blank = Recording(silence, bin_s=bin_s, unit=unit, source=source, trust_input=trust_input)
        conform(self._blank, format)  # refuses a width or a unit that cannot be converted, before any row
        self._rows = 0
        self._pending: list[Array] = []
        self._start_s = 0.0
        self._restart = True
        self._first_frames = FirstFrames(format, self._judge)

    def skip(self, rows: int) -> None:
        self._rows += rows
        self.restart()

    def restart(self) -> None:
        self._pending, self._restart = [], True

    def admit(self, row: Array, time_s: float) -> Sample | None:
        """The frame that this row completes, if it does."""
        row = np.append(row, 0)[self._order]  # so that place -1, a missing channel's, is silent
        refuse_missing(row[None], self._blank.source, self._format.names, self._rows)
        self._rows += 1
        if not self._pending:
            self._start_s = time_s
        self._pending.append(row)
        if len(self._pending) < self._rows_per_frame:
            return None
        rows = np.array(self._pending)
        self._first_frames.add(rows)
        sample = Sample(
            self._rows // self._rows_per_frame - 1, self._frame(rows), self._start_s, self._restart
        )
        self._pending, self._restart = [], False
        return sample

    def _frame(self, rows: Array) -> Array:
        """The first frames settle whether the source suits. Later, an odd frame is only an artefact."""
        blank, format = self._blank, self._format
        unit = blank.unit or format.unit
        if len(rows) > 1:
            rows = conform(replace(blank, rates=rows, unit=unit, trust_input=True), format).rates
        elif unit and format.unit:  # all that is left of `conform`, at a fifth of its cost
            rows = converted(rows, unit, blank.bin_s or format.bin_s, format, blank.source)
        return np.asarray(rows[0])

    def _judge(self, rows: Array) -> None:
        try:
            conform(replace(self._blank, rates=rows), self._format)
        except DataError as error:
            raise WrongInput(str(error)) from error
