"""The back end for any CPU that MicroPython compiles viper for."""

from collections.abc import Iterator
from contextlib import contextmanager

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.layers import Matrix
from spikelet.kernels.code import Code, Inputs
from spikelet.kernels.expressions import (
    ARENA,
    Binary,
    Condition,
    Memory,
    Rectified,
    Value,
    Variable,
    Vector,
    split_offset,
)

_FIRST_COLD = 100
_TILE = 32  # outputs at a time: as far as one instruction's offset reaches on Thumb-1


class Viper(Code):
    """Loops stay loops, so that the code fits an ESP32's executable RAM whatever the model's size."""

    def __init__(self, word_bits: int = 32) -> None:
        super().__init__()
        self.unroll, self.unroll_whole = 2, 4
        self._word_bits = word_bits
        self._in_use = {ARENA.number}
        self._depth = 1
        # The first locals get registers, so the arguments move out of their way.
        self._lines = [
            "@micropython.viper",
            "def kernel(v0: int, v1: int, v2: int) -> int:",
            "    arena = v0",
        ]
        if word_bits > 32:
            self._line("sign = 1")
            self._line("sign <<= 31")

    @property
    def source(self) -> str:
        return "\n".join(self._lines) + "\n"

    @contextmanager
    def arguments(self) -> Iterator[list[Variable]]:
        with self.holding(Variable(1), Variable(2)) as arguments:
            yield arguments

    @contextmanager
    def variables(self, count: int, cold: bool = False) -> Iterator[list[Variable]]:
        first = _FIRST_COLD * cold
        free = [number for number in range(first, first + _FIRST_COLD) if number not in self._in_use][:count]
        self._in_use.update(free)
        yield [Variable(number) for number in free]
        self._in_use.difference_update(free)

    def set(self, target: Variable | Memory, value: Value) -> None:
        place = self._cell(target) if isinstance(target, Memory) else self._spell(target)
        if isinstance(value, Rectified):
            self.set(target, value.operand)
            self._line(f"if {place} < 0: {place} = 0")
        else:
            self._line(f"{place} = {self._spell(value, bare=True)}")

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        with self._block(f"if {self._test(condition)}:"):
            yield

    @contextmanager
    def repeat(self, condition: Condition, turns: int = 0) -> Iterator[None]:
        with self._block("while True:"):
            yield
            self._line(f"if {self._test(~condition)}: break")

    def leave(self, status: Value) -> None:
        self._line(f"return {self._spell(status, bare=True)}")

    def comment(self, text: str) -> None:
        self._line(f"# {text}")

    def rectifies_inputs(self, matrix: Matrix) -> bool:
        return True

    def multiply(self, matrix: Matrix, inputs: Inputs, base: Vector, target: Vector) -> None:
        """Skips zero inputs, and unrolls over a tile of outputs whose sums are locals.

        Viper loads unsigned, so weights are stored plus an offset, which the sum of the inputs takes out.
        """
        outputs = len(matrix.weights)
        size = -(-outputs // -(-outputs // _TILE))
        for first, count, width in (0, outputs // size, size), (outputs - outputs % size, 1, outputs % size):
            if width:
                tiles = matrix.weights[first : first + count * width].reshape(count, width, -1)
                self._multiply_tiles(tiles, matrix.bits, inputs, base.after(first), target.after(first))

    def _multiply_tiles(self, tiles: Ints, bits: int, inputs: Inputs, base: Vector, target: Vector) -> None:
        (count, width, length), source = tiles.shape, inputs.vector
        table = self.arena.constant(
            tiles.swapaxes(1, 2) + (1 << bits - 1), Cell.U8 if bits == 8 else Cell.I16
        )
        with (
            self.variables(3) as (value, row, at),
            self.holding(0, source[length].address, 0, cold=True) as (done, end, total),
            self.variables(width, cold=True) as sums,
        ):
            self.set(row, table.address)
            with self.repeat(done.differs(4 * count * width)):
                self.set(at, base.address + done)
                for index, partial in enumerate(sums):
                    self.set(partial, Vector(Cell.I32, at)[index])
                self.set(at, source.address)
                self.set(total, 0)
                with self.repeat(at.differs(end)):
                    self.set(value, Memory(source.cell, at) >> (inputs.shift or 0))
                    with self.when(value.differs(0) if inputs.shift is None else value > 0):
                        self.set(total, total + value)
                        for index, partial in enumerate(sums):
                            weight = self._cell(Vector(table.cell, row)[index])
                            self._line(f"{self._spell(partial)} += {weight} * {self._spell(value)}")
                    self.set(at, at + source.cell.size)
                    self.set(row, row + width * table.cell.size)
                self.set(value, total << bits - 1)
                self.set(at, target.address + done)
                for index, partial in enumerate(sums):
                    self.set(Vector(Cell.I32, at)[index], partial - value)
                self.set(done, done + 4 * width)

    def _line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def _block(self, opening: str) -> Iterator[None]:
        self._line(opening)
        self._depth += 1
        yield
        self._depth -= 1

    def _test(self, condition: Condition) -> str:
        left = self._spell(condition.left)
        if condition.right == 0 and condition.relation in ("==", "!="):
            return left if condition.relation == "!=" else f"not {left}"
        return f"{left} {condition.relation} {self._spell(condition.right)}"

    def _cell(self, memory: Memory) -> str:
        size = memory.cell.size
        pointer, offset = split_offset(memory.address)
        return f"ptr{8 * size}({self._spell(pointer, bare=True)})[{offset // size}]"

    def _spell(self, value: Value, bare: bool = False) -> str:
        match value:
            case int():
                # A literal past 30 bits is an object.
                return str(value) if abs(value) < 1 << 30 else f"int({value})"
            case Variable():
                return "arena" if value == ARENA else f"v{value.number}"
            case Memory(cell=Cell.I16):
                text = f"({self._cell(value)} ^ 0x8000) - 0x8000"
            case Memory(cell=Cell.I32) if self._word_bits > 32:
                text = f"({self._cell(value)} ^ sign) - sign"
            case Memory():
                return self._cell(value)
            case Binary(operator=">>>", right=int(bits)):
                text = f"{self._spell(value.left)} >> {bits} & {(1 << 32 - bits) - 1:#x}"
            case Binary():
                text = f"{self._spell(value.left)} {value.operator} {self._spell(value.right)}"
            case _:
                raise TypeError(f"Viper has no spelling for {value}.")
        return text if bare else f"({text})"
