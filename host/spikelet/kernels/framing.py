"""The wire as code: finding a frame, checking it, unpacking its rates and packing the answer.

`spikelet_wire.parsing` and `spikelet_wire.packing` are the definitions that this must equal.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from spikelet.compiler.bounds import Cell
from spikelet.kernels.code import Code
from spikelet.kernels.control_words import OUTPUTS
from spikelet.kernels.expressions import ARENA, CONTROL, Expression, Memory, Variable, Vector
from spikelet_wire import frames, packing, tables

_TICKET, _HELD, _WANTED = CONTROL[tables.TICKET], CONTROL[tables.HELD], CONTROL[tables.WANTED]
_SHORT_FRAME_BYTES = 64  # of inputs; for so few, a whole CRC table is much of the RAM and saves little time
_CRC_TABLE = np.array([zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)])
_LOWEST_BIT = np.array([max(0, (bits & -bits).bit_length() - 1) for bits in range(128)])


class Framing:
    """The buffers of the link, and the code around a step."""

    def __init__(self, code: Code, inputs: Vector, channels: int, outputs: int) -> None:
        self._code, self._inputs, self._channels, self._outputs = code, inputs, channels, outputs
        arena = code.arena
        self.max_bytes = packing.max_frame_bytes(channels, inputs.cell.size)
        self.packets = arena.blank(2 * frames.PACKET_BYTES)
        self.inbox = arena.variable(np.zeros(self.max_bytes), Cell.U8)
        blank = frames.encode(frames.ANSWER, bytes(packing.answer_bytes(outputs)))
        self.answer = arena.variable(np.frombuffer(blank, np.uint8), Cell.U8)
        self.answer_bytes = len(blank)
        # Half a byte at a time takes twice as long, with a sixteenth of the table.
        self._crc_bits = 4 if code.compact or channels * inputs.cell.size <= _SHORT_FRAME_BYTES else 8
        self._crc_table = arena.constant(_CRC_TABLE[:: 1 << 8 - self._crc_bits], Cell.I32)

    def receive(self, request: Variable, source: Variable) -> None:
        """Take `request` bytes. Unless they end a good frame of rates, leave with a status.

        Otherwise the rates are unpacked, and `request` tells whether the frame asks for a restart.
        """
        code, kind = self._code, self.inbox[0]
        self._collect(request, source)
        with code.when(kind.equals(frames.COMMAND)):
            code.leave(tables.COMMANDED)
        code.comment("Check the CRC")
        end = source
        code.set(end, end - frames.CRC_BYTES)
        with self._checksum(self.inbox.address, end) as crc:
            code.set(request, _byte(end + 4) ^ crc.shifted_down(28) ^ frames.MARK)
            for place in range(4):
                code.set(request, request | _byte(end + place) ^ _septet(crc, place))
        with code.when(request.differs(0)):
            code.leave(tables.REFUSED)
        with code.holding(self.inbox[frames.HEAD_BYTES].address) as (at,):
            with code.when((kind & frames.PLAIN).equals(0)):
                self._unpack_unary(at, end, bits=request)
            with code.when((kind & frames.PLAIN).differs(0)):
                self._unpack_plain(at, end, bits=request)
        code.set(request, kind & frames.RESTART)

    def reply(self) -> None:
        code = self._code
        code.comment("Pack the answer, and use up the ticket")
        with code.holding(self.answer[frames.HEAD_BYTES].address) as (at,), code.variables(1) as (value,):
            for (output,) in code.sweep(self._outputs, OUTPUTS, unroll=1 if code.compact else 2):
                code.set(value, output)
                for place in range(frames.OUTPUT_SEPTETS):
                    code.set(_byte(at + place), value >> 7 * place | frames.MARK)
                code.set(at, at + frames.OUTPUT_SEPTETS)
            code.set(value, CONTROL[tables.SATURATED])
            with code.when(value > frames.MAX_SATURATED):
                code.set(value, frames.MAX_SATURATED)
            code.set(_byte(at), value | frames.MARK)
            code.set(at, at + 1)
            with self._checksum(self.answer.address, at) as crc:
                for place in range(frames.CRC_BYTES):
                    code.set(_byte(at + place), crc.shifted_down(7 * place) | frames.MARK)
        code.set(_TICKET, _TICKET + frames.TICKET_STEP & frames.TICKET_MASK)

    def _collect(self, count: Variable, source: Variable) -> None:
        """Move bytes into the inbox until a frame is whole; `source` is then its end."""
        code = self._code
        code.comment("Collect a frame")
        code.set(source, source + ARENA)
        with (
            code.holding(self.inbox.address) as (inbox,),
            code.holding(inbox + _HELD, inbox + _WANTED) as (at, stop),
            code.holding(source + count, cold=True) as (last,),
            code.holding(0, cold=True) as (whole,),
        ):
            byte = count

            def start_afresh() -> None:
                code.set(at, inbox)
                code.set(stop, inbox + frames.HEAD_BYTES)

            with code.when(source.differs(last)), code.repeat(source.differs(last)):
                code.set(byte, _byte(source))
                code.set(source, source + 1)
                with code.rarely(byte < frames.MARK):
                    start_afresh()
                code.set(_byte(at), byte)
                code.set(at, at + 1)
                with code.rarely(at.equals(stop)):
                    with code.when((at - inbox).differs(frames.HEAD_BYTES)):
                        code.set(whole, at)
                        code.set(source, last)  # the host sends nothing more until it has the answer
                        start_afresh()
                    with code.when(whole.equals(0)):
                        length = (
                            _byte(inbox + 1) + (_byte(inbox + 2) << 7) - (frames.MARK + (frames.MARK << 7))
                        )
                        code.set(stop, inbox + (length + frames.ENVELOPE_BYTES))
                        code.set(byte, _byte(inbox))
                        with (
                            code.when((byte >> 2).differs(frames.RATES >> 2)),
                            code.when(byte.differs(frames.COMMAND)),
                        ):
                            start_afresh()
                        with code.when(stop - inbox > self.max_bytes):
                            start_afresh()
            code.set(_HELD, at - inbox)
            code.set(stop, stop - inbox)
            code.set(_WANTED, stop)
            with code.when(whole.equals(0)):
                with code.when(stop < frames.ENVELOPE_BYTES):
                    code.set(stop, frames.ENVELOPE_BYTES)
                code.set(stop, stop + inbox - at)
                with code.when(stop > frames.PACKET_BYTES):
                    code.set(stop, frames.PACKET_BYTES)
                code.leave(stop)
            code.set(source, whole)

    @contextmanager
    def _checksum(self, start: Expression, end: Variable) -> Iterator[Variable]:
        """The CRC-32 of the bytes from `start` to `end`, seeded with the ticket."""
        code, bits = self._code, self._crc_bits
        with code.holding(_TICKET ^ -1) as (crc,):
            with code.holding(start, self._crc_table.address) as (at, table), code.repeat(at.differs(end)):
                code.set(crc, crc ^ _byte(at))
                for _ in range(8 // bits):
                    code.set(crc, Vector(Cell.I32, table)[crc & (1 << bits) - 1] ^ crc.shifted_down(bits))
                code.set(at, at + 1)
            code.set(crc, crc ^ -1)
            yield crc

    def _unpack_unary(self, at: Variable, end: Variable, bits: Variable) -> None:
        """Visits only the set bits: each adds one to the channel that the clear bits before it count to."""
        code, inputs, size = self._code, self._inputs, self._inputs.cell.size
        code.comment("Unpack counts from unary")
        code.clear_words(self._channels, inputs)
        lowest = code.arena.constant(_LOWEST_BIT * size, Cell.U8)
        beyond = inputs[self._channels].address
        with (
            code.holding(inputs.address, lowest.address) as (base, table),
            code.holding(beyond, beyond - 7 * size, cold=True) as (outside, last_safe),
            code.variables(1) as (place,),
        ):

            def add_set_bits(checked: bool) -> None:
                with code.when(bits.differs(0)), code.repeat(bits.differs(0)):
                    code.set(place, base + _byte(table + bits))
                    if checked:
                        with code.when(place >= outside):
                            code.leave(tables.REFUSED)
                    code.set(Memory(inputs.cell, place), Memory(inputs.cell, place) + 1)
                    code.set(base, base - size)
                    code.set(bits, bits & bits - 1)

            with code.when(at.differs(end)), code.repeat(at.differs(end)):
                code.set(bits, _byte(at))
                if not code.compact:
                    with code.rarely(base > last_safe):  # only the last channels' bits can point past them
                        code.set(bits, bits - frames.MARK)
                        add_set_bits(checked=True)
                        code.set(bits, frames.MARK)
                code.set(bits, bits - frames.MARK)
                add_set_bits(checked=code.compact)
                code.set(base, base + 7 * size)
                code.set(at, at + 1)

    def _unpack_plain(self, at: Variable, end: Variable, bits: Variable) -> None:
        code, cell = self._code, self._inputs.cell
        code.comment("Unpack fields of one width")
        with code.holding(_byte(at) - frames.MARK) as (width,):
            code.set(bits, (end - at - 1) * 7 - width * self._channels)  # the bits left over
            for malformed in (bits < 0, width < 1, width > 8 * cell.size):
                with code.when(malformed):
                    code.leave(tables.REFUSED)
            held = end
            code.set(bits, 0)
            code.set(held, 0)
            with code.holding(1) as (sign,), code.variables(1, cold=True) as (mask,):
                code.set(mask, (sign << width) - 1)
                code.set(sign, sign << width >> 1)
                for (place,) in code.sweep(self._channels, self._inputs, unroll=1):
                    with code.when(held < width), code.repeat(held < width):
                        code.set(at, at + 1)
                        code.set(bits, bits | _byte(at) - frames.MARK << held)
                        code.set(held, held + 7)
                    code.set(place, bits & mask if cell is Cell.U8 else (bits & mask ^ sign) - sign)
                    code.set(bits, bits >> width)
                    code.set(held, held - width)


def _byte(address: Expression) -> Memory:
    return Memory(Cell.U8, address)


def _septet(value: Variable, place: int) -> Expression:
    return (value.shifted_down(7 * place) | frames.MARK) & 0xFF
