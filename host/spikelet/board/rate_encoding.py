"""Packing a frame of rates as `spikelet_wire.packing` defines it, in whichever form is shorter."""

import numpy as np

from spikelet.arrays import Array
from spikelet_wire import frames

_PLACES = np.arange(16, dtype=np.uint16)
_BIT_VALUES = 1 << np.arange(7, dtype=np.uint8)
_MARKED = frames.marked(bytes(range(128))) * 2  # a table for `translate`
_EMPTY_SEPTET = frames.septets(0, 1)


def pack_rates(values: Array) -> tuple[int, bytes]:
    """The frame's kind and payload, for one-byte or two-byte inputs."""
    ends = np.add.accumulate(values, dtype=np.int64)
    total, signed = ends.item(-1), values.itemsize == 2
    least = values.item(values.argmin()) if signed else 0  # on so few values, far quicker than `min`
    # Unary takes one bit a channel and one a count; plain takes at least one, and a septet.
    if least < 0 or total > 7:
        width = max(values.item(values.argmax()), ~least).bit_length() + signed
        if least < 0 or len(values) + total > 7 + len(values) * width:
            fields = values.view(f"<u{values.itemsize}")[:, None] >> _PLACES[:width] & 1
            bits = _room_for(fields.size)
            bits[: fields.size] = fields.ravel()
            return frames.RATES | frames.PLAIN, frames.septets(width, 1) + _septets(bits)
    bits = _room_for(len(values) + total)
    bits[: len(values) + total] = 1
    # A channel's zero comes after all the counts so far, and the zeros of the channels before it.
    bits[ends + np.arange(len(values))] = 0
    return frames.RATES, _septets(bits).rstrip(_EMPTY_SEPTET)


def _room_for(bits: int) -> Array:
    return np.zeros(bits + -bits % 7, np.uint8)


def _septets(bits: Array) -> bytes:
    return bytes(bits.reshape(-1, 7).dot(_BIT_VALUES)).translate(_MARKED)
