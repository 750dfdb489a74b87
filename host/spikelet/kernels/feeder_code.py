"""`decoder.step` and `decoder.count` as machine code, for a program on the board that has its own input.

Both are one viper function. Its first argument is the tuple that `spikelet_wire.tables` describes. What it
cannot read as a buffer of counts, it passes to that tuple's fallback, which is Python.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

from spikelet.compiler.bounds import Cell
from spikelet.kernels.clamp_code import SATURATED
from spikelet.kernels.expressions import ARENA, Memory, Variable, Vector
from spikelet.kernels.machine import MachineCode
from spikelet.kernels.native_module import binding_module
from spikelet.kernels.viper_calls import Builtin, Field, boxed, builtin, field_of, is_pointer, is_small_int
from spikelet_wire import tables

_KEYWORD_SHIFT = 8  # a call's shape is its count of positional arguments, below its count of keywords
_BYTEARRAY = 1  # its typecode
_TYPECODE_BITS, _VIEW_START_SHIFT = 0x7F, 8


@dataclass(frozen=True)
class _Call:
    """The function's stack slots."""

    function: Memory
    context: Memory  # points at the tuple's items
    arguments: Memory  # points at those that follow the tuple
    shape: Memory
    number_bytes: Memory  # of the first argument's numbers, or 0 if that is no buffer of counts
    typecode: Memory
    buffer: Memory
    length: Memory
    result: Memory
    clamped: Memory


def feeder_module(
    code: MachineCode, inputs: Vector, channels: int, is_counting: Memory, scaled: bool
) -> bytes:
    """`is_counting` is a word of the arena. Buffers are left to the fallback if the inputs are `scaled`."""
    with code.stack_slots(len(fields(_Call))) as slots:
        call = _Call(*slots)
        feeder = _Feeder(code, call, inputs, channels, is_counting)
        feeder.start(reads_buffers=not scaled)
        with code.when((feeder.item(tables.FEED_COUNTS) >> 1).differs(0)):
            feeder.count()
        feeder.step()
        return binding_module(code.architecture, code.finish(feeder.item(tables.FEED_OUTPUTS)).code)


class _Feeder:
    def __init__(
        self, code: MachineCode, call: _Call, inputs: Vector, channels: int, is_counting: Memory
    ) -> None:
        self.code, self.call, self.inputs, self.channels = code, call, inputs, channels
        self.is_counting = is_counting

    def item(self, index: int) -> Memory:
        return Vector(Cell.I32, self.call.context)[index]

    def start(self, reads_buffers: bool) -> None:
        code, call = self.code, self.call
        with code.function() as (function, count, keywords, arguments):
            code.set(call.function, function)
            code.set(call.context, field_of(Memory(Cell.I32, arguments), Field.TUPLE_ITEMS).address)
            code.set(call.arguments, arguments + 4)
            code.set(call.shape, (count - 1) | keywords << _KEYWORD_SHIFT)
        code.set(call.number_bytes, 0)
        if reads_buffers:
            with (
                code.when(call.shape > 0),
                code.holding(Memory(Cell.I32, call.arguments)) as (given,),
                code.when(is_pointer(given)),
            ):
                self._look_into(given)
        self._find_arena()

    def _look_into(self, given: Variable) -> None:
        code, call = self.code, self.call
        with code.holding(field_of(given, Field.TYPE), 0, 0) as (kind, typecode, start):
            with code.when(kind.equals(self.item(tables.FEED_BYTES))):
                code.set(typecode, _BYTEARRAY)
            for has_typecode in tables.FEED_BYTEARRAY, tables.FEED_ARRAY, tables.FEED_MEMORYVIEW:
                with code.when(kind.equals(self.item(has_typecode))):
                    code.set(typecode, field_of(given, Field.TYPECODE))
                    if has_typecode == tables.FEED_MEMORYVIEW:
                        code.set(start, typecode.shifted_down(_VIEW_START_SHIFT))
                    code.set(typecode, typecode & _TYPECODE_BITS)
            for known, size in (_BYTEARRAY, 1), (ord("B"), 1), (ord("H"), 2), (ord("h"), 2):
                with code.when(typecode.equals(known)):
                    code.set(call.number_bytes, size)
            with code.when(call.number_bytes.differs(0)):
                code.set(call.typecode, typecode)
                code.set(call.buffer, start * call.number_bytes + field_of(given, Field.DATA))
                code.set(call.length, field_of(given, Field.LENGTH))

    def count(self) -> None:
        """Add one to each event's channel, and leave with the number of events that have none."""
        code, call = self.code, self.call
        length = Vector(Cell.I32, call.arguments)[1]
        with code.when(call.shape > 1):
            code.either(
                [call.shape.equals(2), is_small_int(length)], None, lambda: code.set(call.number_bytes, 0)
            )
        with code.when(call.number_bytes.equals(0)):
            self._fall_back()
            code.leave(call.result)
        with code.when(call.shape > 1), code.when(length >> 1 < call.length):
            code.set(call.length, length >> 1)
        with code.when(self.is_counting.equals(0)):
            code.set(self.is_counting, 1)
            self._clear_inputs()
        with (
            code.holding(self.inputs.address) as (start,),
            code.holding(0, self.channels, self.inputs.cell.limits[1], cold=True) as (strays, beyond, full),
        ):

            def add_spike(channel: Variable) -> None:
                code.set(channel, Vector(self.inputs.cell, start)[channel].address)
                place = Memory(self.inputs.cell, channel)
                with code.holding(place) as (count,), code.when(count < full):
                    code.set(place, count + 1)

            def take_event(channel: Variable, signed: bool) -> None:
                is_channel = [channel >= 0] * signed + [channel < beyond]
                code.either(is_channel, lambda: add_spike(channel), lambda: code.set(strays, strays + 1))

            self._for_each_number(take_event)
            code.leave(boxed(strays))

    def step(self) -> None:
        code, call = self.code, self.call
        code.set(call.clamped, 0)
        with code.when(call.shape.differs(0)):
            is_frame = [call.shape.equals(1), call.number_bytes.differs(0), call.length.equals(self.channels)]
            code.either(is_frame, self._take_buffer, self._take_by_fallback)
        kernel = code.kernel_address(self.item(tables.FEED_KERNEL))
        code.call(call.result, kernel, self._arena, tables.STEP, 0)
        self._find_arena()
        code.set(SATURATED, SATURATED + call.clamped)
        with code.when(self.is_counting.differs(0)):
            self._clear_inputs()

    def _take_by_fallback(self) -> None:
        """It returns how many values it clamped, or None if it was given no frame."""
        self._fall_back()
        self._find_arena()
        with self.code.when(is_small_int(self.call.result)):
            self.code.set(self.call.clamped, self.call.result >> 1)
            self.code.set(self.is_counting, 0)

    def _take_buffer(self) -> None:
        code, call = self.code, self.call
        code.set(self.is_counting, 0)
        if self.inputs.cell is Cell.U8:
            is_aligned_bytes = [call.number_bytes.equals(1), (call.buffer & 3).equals(0)]
            code.either(is_aligned_bytes, self._copy_words, self._take_each)
        else:
            self._take_each()

    def _copy_words(self) -> None:
        given, whole = Vector(Cell.U8, self.call.buffer), self.channels // 4
        self.code.copy(whole, given.as_words(), self.inputs.as_words())
        self.code.copy(self.channels % 4, given.after(4 * whole), self.inputs.after(4 * whole))

    def _take_each(self) -> None:
        code, cell, clamped = self.code, self.inputs.cell, self.call.clamped
        with code.holding(self.inputs.address) as (place,), code.holding(*cell.limits, cold=True) as ends:

            def take_count(count: Variable, signed: bool) -> None:
                for outside, end in [(count > ends[1], ends[1])] + [(count < ends[0], ends[0])] * signed:
                    with code.rarely(outside):
                        code.set(count, end)
                        code.set(clamped, clamped + 1)
                code.set(Memory(cell, place), count)
                code.set(place, place + cell.size)

            self._for_each_number(take_count)

    def _for_each_number(self, take: Callable[[Variable, bool], None]) -> None:
        """`take` is given a number of the buffer, and whether that may be negative."""
        code, call = self.code, self.call
        with (
            code.holding(call.buffer, call.length * call.number_bytes + call.buffer) as (at, end),
            code.variables(1) as (number,),
        ):

            def loop(cell: Cell, signed: bool = False) -> None:
                with code.repeat(at.differs(end)):
                    loaded = Memory(cell, at)
                    code.set(number, loaded & 0xFFFF if cell is Cell.I16 and not signed else loaded)
                    take(number, signed)
                    code.set(at, at + cell.size)

            def halves() -> None:
                is_signed = call.typecode.equals(ord("h"))
                code.either([is_signed], lambda: loop(Cell.I16, signed=True), lambda: loop(Cell.I16))

            with code.when(call.length > 0):
                code.either([call.number_bytes.equals(1)], lambda: loop(Cell.U8), halves)

    def _fall_back(self) -> None:
        call = self.call
        call_object = builtin(call.function, Builtin.CALL_FUNCTION_N_KW)
        self.code.call(call.result, call_object, self.item(tables.FEED_FALLBACK), call.shape, call.arguments)

    def _find_arena(self) -> None:
        self.code.set(ARENA, self._arena)

    @property
    def _arena(self) -> Memory:
        """A slice of a memoryview keeps the address of the whole."""
        return field_of(self.item(tables.FEED_OUTPUTS), Field.DATA)

    def _clear_inputs(self) -> None:
        self.code.clear_words(self.channels, self.inputs, unroll=4)
