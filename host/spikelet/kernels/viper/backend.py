"""Statements as viper source. Variables are locals."""

from collections.abc import Iterator
from contextlib import contextmanager

from spikelet.compiler.bounds import Cell
from spikelet.kernels.code import Code
from spikelet.kernels.expressions import (
    ARENA,
    Binary,
    Condition,
    Memory,
    Rectified,
    Unsigned,
    Value,
    Variable,
    split_offset,
)

_FIRST_COLD = 100
# One Thumb-1 instruction reaches this far, and mpy-cross 1.29 miscompiles large indices for RISC-V.
MAX_INDEX = 32


class Statements(Code):
    """All of the back end but the matrix product."""

    def __init__(self, word_bits: int = 32) -> None:
        super().__init__()
        self.unroll, self.unroll_whole = 4, 8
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
        first = _FIRST_COLD if cold else 0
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

    def _line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def _block(self, opening: str) -> Iterator[None]:
        self._line(opening)
        self._depth += 1
        yield
        self._depth -= 1

    def _test(self, condition: Condition) -> str:
        if condition.relation in ("==", "!="):  # a comparison would first be made into a bool
            difference = self._spell(condition.left - condition.right, bare=True)
            return difference if condition.relation == "!=" else f"not {difference}"
        return f"{self._spell(condition.left)} {condition.relation} {self._spell(condition.right)}"

    def _cell(self, memory: Memory) -> str:
        size = memory.cell.size
        pointer, offset = split_offset(memory.address)
        if not 0 <= offset < MAX_INDEX * size:
            pointer, offset = memory.address, 0
        return f"ptr{8 * size}({self._spell(pointer, bare=True)})[{offset // size}]"

    def _spell(self, value: Value, bare: bool = False) -> str:
        match value:
            case int():
                # A literal past 30 bits would be an object.
                return str(value) if abs(value) < 1 << 30 else f"(int({value >> 2}) << 2 | {value & 3})"
            case Variable():
                return "arena" if value == ARENA else f"v{value.number}"
            case Unsigned(memory):
                return self._cell(memory)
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
