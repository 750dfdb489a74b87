"""Rates and outputs as payloads. The console costs ~1,000 cycles a byte, so every bit of a frame counts.

Bits fill septets from the low end. In unary, a channel is as many ones as its count and then a zero, and
trailing zeros are left off. A plain payload is a septet with a width, then that many bits for each channel.
"""

from spikelet_wire import frames


def max_frame_bytes(channels: int, input_bytes: int) -> int:
    widest = frames.ENVELOPE_BYTES + 1 + (channels * 8 * input_bytes + 6) // 7
    return max(widest, frames.MAX_COMMAND_BYTES)


def answer_bytes(outputs: int) -> int:
    return outputs * frames.OUTPUT_SEPTETS + 1


def unpack_answer(payload: bytes) -> "tuple[list[int], int]":
    """The outputs, and how many values saturated."""
    size = frames.OUTPUT_SEPTETS
    starts = range(0, len(payload) - 1, size)
    outputs = [_signed(frames.number(payload[start : start + size]), 7 * size) for start in starts]
    return outputs, frames.number(payload[-1:])


def unpack_rates(kind: int, payload: bytes, channels: int, input_bytes: int) -> "list[int] | None":
    """What a kernel must make of a payload, or None if it must refuse it. Two-byte inputs are signed."""
    if kind & frames.PLAIN:
        width, bits = frames.number(payload[:1]), frames.number(payload[1:])
        if not 0 < width <= 8 * input_bytes or 7 * (len(payload) - 1) < width * channels:
            return None
        values = [bits >> width * channel for channel in range(channels)]
    else:
        width, bits = 8 * input_bytes, frames.number(payload)
        values = [len(ones) for ones in reversed(bin(bits)[2:].lstrip("0").split("0"))]
        if len(values) > channels:
            return None
        values += [0] * (channels - len(values))
    return [_signed(value, width) if input_bytes == 2 else value % (1 << width) for value in values]


def _signed(value: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (value % (2 * sign) ^ sign) - sign
