"""From a frame as a caller gives it to the integers that the board takes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spikelet.arrays import Array
from spikelet.board.ports import Port
from spikelet.compiler.bounds import Cell
from spikelet.compiler.interface import Interface
from spikelet.errors import DataError
from spikelet.recordings import Recording, conform
from spikelet.recordings.conforming import UNIT_WORDS, channel_order
from spikelet.recordings.recording import Unit, pandas_names, unmasked
from spikelet.recordings.units import Opening, seem_in_other_unit


class Intake:
    def __init__(self, interface: Interface, port: Port) -> None:
        self._interface, self._port = interface, port
        self._opening = Opening(self._refuse_other_unit)

    def integers(self, frame: ArrayLike, unit: Unit | None) -> tuple[Array, int]:
        """The integers, and how many of them were clamped."""
        return self._quantize(self._in_own_unit(self._in_own_order(frame), unit))

    def _in_own_order(self, frame: ArrayLike) -> Array:
        format, rates = self._interface.format, unmasked(frame)
        if rates.shape != (format.channels,) or rates.dtype.kind not in "biuf":
            raise DataError(
                f"A frame for the decoder on {self._port.name} is {format.channels} numbers, "
                f"one a channel, not {rates.dtype} of shape {rates.shape}."
            )
        names = pandas_names(frame, 1)
        return rates[channel_order(names, len(rates), format, "A frame")] if names else rates

    def _in_own_unit(self, rates: Array, unit: Unit | None) -> Array:
        format = self._interface.format
        if unit == format.unit:
            return rates
        if unit is None:
            self._opening.add(rates)
            return rates
        frame = Recording(rates[None], bin_s=format.bin_s, unit=unit, source="A frame")
        return conform(frame, format).rates.ravel()

    def _refuse_other_unit(self, rates: Array) -> None:
        format = self._interface.format
        if seem_in_other_unit(rates, format.bin_s, format):
            raise DataError(
                f"These frames do not look like the {UNIT_WORDS[format.unit]} that the decoder on "
                f'{self._port.name} takes. Say what they are with unit="counts" or unit="hz".'
            )

    def _quantize(self, rates: Any) -> tuple[Any, int]:
        interface, name = self._interface, self._port.name
        # The usual frame, at a third of the cost.
        if interface.cell is Cell.U8 and interface.inputs.is_identity:
            if rates.dtype == np.uint8:
                return rates, 0
            with np.errstate(invalid="ignore"):
                integers = rates.astype(interface.cell.value)
            if (integers == rates).all():
                return integers, 0
        if not np.isfinite(rates).all():
            raise DataError("A frame holds NaN or infinity. A missing rate is never read as zero.")
        if interface.format.unit == "counts" and ((rates < 0) | (rates % 1 != 0)).any():
            raise DataError(
                f"A frame has fractional or negative values, but the decoder on {name} takes counts."
            )
        integers, clamped = interface.quantize(rates[None])
        return integers[0], int(clamped[0])
