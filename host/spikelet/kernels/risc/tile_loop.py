"""The loop that multiplies by a run of like tiles. It scans the inputs with the sums in registers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from spikelet.compiler.bounds import Cell
from spikelet.kernels.assembler import Label
from spikelet.kernels.code import Block
from spikelet.kernels.expressions import Expression, Memory, Variable, Vector
from spikelet.kernels.risc.three_address import ThreeAddressCode
from spikelet.kernels.tiles import Shape, Style

Place = Variable | Memory

_BATCH = 2  # weights in flight, so that no instruction waits for the load or the multiply just before it
_SCAN_PLACES = 2  # its end, and its guard


def working_registers(style: Style) -> int:
    """Beside the sums: two pointers, the input, and room for the products."""
    if style.is_wide:
        return 3 + 2 * _BATCH + 1  # two products of each word, and the input shifted up
    return 3 + _BATCH + (style is Style.PACKED_BYTES)  # which has its mask


class TileLoop(ABC):
    # What `write` allots.
    _source: Variable  # points at the inputs of the turn in hand, and between scans at anything
    _row: Variable  # points at their weights
    _value: Variable
    _sums: list[Variable]
    _end: Place  # of the inputs to scan

    def __init__(
        self, code: ThreeAddressCode, shape: Shape, tiles: int, segment: int, shift: int | None
    ) -> None:
        """`segment` is the rows to one scan, and `shift` is as `Inputs` has it."""
        self.code, self.shape, self.tiles, self.segment, self.shift = code, shape, tiles, segment, shift
        self._spare = code.registers.available - shape.sums - working_registers(shape.style)
        self._scope = ExitStack()

    @abstractmethod
    def _tile(
        self, first: Expression, base: Expression, target: Expression, total: Expression | None
    ) -> None:
        """Multiply the inputs from `first` by one tile, and leave the row pointer at the next."""

    @abstractmethod
    def _add_products(self, row: int) -> None:
        """Of the input in hand, by a row of this turn."""

    def write(
        self,
        source: Expression,
        table: Expression,
        base: Expression,
        target: Expression,
        total: Expression | None = None,
    ) -> None:
        """Takes four addresses, and the excess or the sum of the counts. Stack slots are used up."""
        code, shape, looped = self.code, self.shape, self.tiles > 1
        code.comment(
            f"{shape.style.name} scan of {shape.rows} rows into {self.tiles} x {shape.outputs} outputs"
        )
        with self._scope:
            enter = self._scope.enter_context
            self._row, self._source, self._value = enter(code.variables(3))
            code.set(self._row, table)
            first, total = self._kept(source), total and self._kept(total)
            pointers = [self._moving(address) for address in (base, target)] if looped else []
            base, target = pointers or map(self._kept, (base, target))
            last = self._slot_with(target + 4 * self.tiles * shape.outputs) if looped else 0
            if self._spare < 0:
                enter(code.without_arena())
            self._sums = enter(code.variables(shape.sums))
            self._end = self._place()
            with code.repeat(target.differs(last), self.tiles) if looped else nullcontext():
                self._tile(first, base, target, total)
                for pointer in pointers:
                    code.set(pointer, pointer + 4 * shape.outputs)

    def _kept(self, value: Expression) -> Expression:
        """An address or a word of the arena, in a form that lasts while the arena's register holds a sum."""
        return value if self._spare >= 0 else self._slot_with(value)

    def _moving(self, address: Expression) -> Place:
        """Where a pointer that moves with each tile is kept. The scan has first claim on spare registers."""
        if self._spare <= _SCAN_PLACES:
            return self._slot_with(address)
        self.code.set(place := self._place(), address)
        return place

    def _slot_with(self, value: Expression) -> Memory:
        if isinstance(value, Memory) and self.code.is_stack_slot(value):
            return value
        (slot,) = self._scope.enter_context(self.code.stack_slots(1))
        self.code.set(slot, value)
        return slot

    def _place(self) -> Place:
        """A register while there is one to spare, and then the stack."""
        if self._spare <= 0:
            return self._scope.enter_context(self.code.stack_slots(1))[0]
        self._spare -= 1
        return self._scope.enter_context(self.code.variables(1))[0]

    def _pointing(self, pointer: Variable, address: Expression) -> Vector:
        vector = Vector(Cell.I32, address)
        if isinstance(address, Variable) or self.code.is_near(vector, self.shape.outputs):
            return vector
        self.code.set(pointer, address)
        return Vector(Cell.I32, pointer)

    @contextmanager
    def _turns(self, rows: int) -> Iterator[None]:
        """Run the block, which takes `rows` rows, until the source reaches the end."""
        code, turns = self.code, self.segment // rows
        loop: Block = code.repeat(self._source.differs(self._end), turns) if turns > 1 else nullcontext()
        with loop:
            yield
            if turns > 1 or self.tiles > 1 or self.shape.allowance is not None:
                code.set(self._row, self._row + rows * self.shape.row_bytes)
                code.set(self._source, self._source + rows * self.shape.step)

    def _turn(self) -> None:
        code, shape = self.code, self.shape
        for first in range(0, shape.unroll, 4):
            word = Memory(Cell.I32, self._source + first)
            with code.when(word.differs(0)) if shape.skip_words else nullcontext():
                for row in range(first, min(first + 4, shape.unroll)):
                    self._add_row(row)

    def _add_row(self, row: int) -> None:
        code, shape, value, shift = self.code, self.shape, self._value, self.shift
        code.set(value, Vector(shape.cell, self._source)[row] >> (shift or 0))
        after = Label()
        if shift is not None:
            code.branch(value <= 0, after)
        elif shape.skip_zeros:
            code.branch(value.equals(0), after)
        self._add_products(row)
        code.asm.place(after)

    def _loaded_weights(self, row: int) -> Iterator[list[tuple[int, Variable]]]:
        """Loads a row a batch at a time, and yields each cell's index in the row with its register."""
        code, shape = self.code, self.shape
        cell = {Style.BYTES: Cell.U8, Style.HALVES: Cell.I16}.get(shape.style, Cell.I32)
        weights, count = Vector(cell, self._row + row * shape.row_bytes), shape.row_bytes // cell.size
        for first in range(0, count, _BATCH):
            with code.variables(min(_BATCH, count - first)) as registers:
                batch = list(enumerate(registers, first))
                for index, register in batch:
                    code.set(register, weights[index])
                yield batch

    def _accumulate(self, batch: list[tuple[int, Variable]]) -> None:
        for _, weight in batch:
            self.code.set(weight, weight * self._value)
        for index, product in batch:
            self.code.set(self._sums[index], self._sums[index] + product)
