"""`step` and `count`, for a program on the board that has rates or spikes of its own.

Both are machine code from the decoder's file. This is what they fall back on.
"""

from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from spikelet_device.decoder import Decoder


def step_and_count(decoder: "Decoder", bind: "Any", scaled: bool, least: int, greatest: int) -> "Any":
    description = decoder.describe() if scaled else None
    scaling = description and (description["input_scale"], description["input_offset"])
    take = _SlowIntake(decoder, least, greatest, scaling).take
    shared = decoder.kernel, decoder.outputs, bytes, bytearray, array, memoryview
    return bind((0, take) + shared), bind((1, _refuse) + shared)  # noqa: RUF005


class _SlowIntake:
    """No closure, since one over so many values would allocate on each call."""

    def __init__(self, decoder: "Decoder", least: int, greatest: int, scaling: "Any") -> None:
        self._facts = decoder.inputs, decoder.channels, least, greatest, scaling

    def take(self, rates: "Any" = None) -> "int | None":
        """Fill the inputs from any sequence. Returns how many were out of range."""
        if rates is None:
            return None
        inputs, channels, least, greatest, scaling = self._facts
        if len(rates) != channels:
            raise ValueError("the decoder takes %d channels, not %d" % (channels, len(rates)))  # noqa: UP031
        clamped = 0
        for channel in range(channels):
            count = rates[channel]
            if scaling:  # this allocates, as every float does
                count = int(((count - scaling[1][channel]) / scaling[0][channel] + 0.5) // 1)
            if not least <= count <= greatest:
                count = least if count < least else greatest
                clamped += 1
            inputs[channel] = count
        return clamped


def _refuse(*_: object) -> None:
    raise ValueError("count takes bytes or an array('H'), and a decoder of spike counts")
