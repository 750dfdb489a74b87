"""Statements as C. Addresses are offsets into one union, through which any width may be read.

Values are unsigned, so that arithmetic wraps as a CPU's does and nothing is undefined.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import count, islice

from spikelet.compiler.bounds import Cell
from spikelet.compiler.operations import Matrix
from spikelet.kernels.arena import offset_of
from spikelet.kernels.c.matrix_functions import MEMBERS, matrix_function
from spikelet.kernels.code import Code, Inputs, Writer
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

_FIRST_VARIABLE = 100  # above the numbers that mean a register


class CSource(Code):
    """Collects C functions that work on a static `memory`."""

    def __init__(self) -> None:
        super().__init__()
        self.unroll, self.unroll_whole = 4, 8
        self.functions: list[str] = []
        self._lines: list[str] = []
        self._depth = self._matrices = 0
        self._in_use: set[int] = set()

    @contextmanager
    def function(self, name: str) -> Iterator[None]:
        with self._block(f"static void {name}(void) "):
            yield
        self.functions.append("\n".join(self._lines))
        self._lines = []

    def arguments(self) -> AbstractContextManager[list[Variable]]:
        raise TypeError("C has a function for each request, so none of them takes arguments.")

    @contextmanager
    def variables(self, count: int, cold: bool = False) -> Iterator[list[Variable]]:
        variables = [Variable(number) for number in self._free_numbers(count)]
        if not variables:
            yield variables
            return
        self._in_use.update(variable.number for variable in variables)
        with self._block(""):
            self._line(f"uint32_t {', '.join(f'{_spell(variable)} = 0' for variable in variables)};")
            # Some lowerings name a variable that a simple layer then has no use for.
            self._line(" ".join(f"(void){_spell(variable)};" for variable in variables))
            yield variables
        self._in_use.difference_update(variable.number for variable in variables)

    def set(self, target: Variable | Memory, value: Value) -> None:
        if isinstance(target, Memory):
            self._line(f"{cell_at(target)} = ({c_type(target.cell)}){_spell(value)};")
        else:
            self._line(f"{_spell(target)} = {_spell(value)};")

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        with self._block(f"if ({_test(condition)}) "):
            yield

    def either(self, conditions: Sequence[Condition], then: Writer | None, otherwise: Writer) -> None:
        all_hold = " && ".join(map(_test, conditions))
        if then:
            with self._block(f"if ({all_hold}) "):
                then()
        with self._block("else " if then else f"if (!({all_hold})) "):
            otherwise()

    def wide_constant(self, number: int) -> Value:
        return number

    @contextmanager
    def repeat(self, condition: Condition, turns: int = 0) -> Iterator[None]:
        with self._block("do ", f" while ({_test(condition)});"):
            yield

    def leave(self, status: Value) -> None:
        raise TypeError("Only the link's code leaves early, and C has no link.")

    def comment(self, text: str) -> None:
        self._line(f"/* {text} */")

    def divide(self, quotient: Variable, dividend: Variable, divisor: Variable, bits: int) -> None:
        self._line(f"{_spell(quotient)} = {_spell(dividend)} / {_spell(divisor)};")

    def rectifies_inputs(self, matrix: Matrix) -> bool:
        return False

    def multiply(self, matrix: Matrix, inputs: Inputs, base: Vector | None, target: Vector) -> None:
        base = base or self.arena.constant(matrix.bias, Cell.I32)
        name, self._matrices = f"matrix_{self._matrices}", self._matrices + 1
        self.functions.append(matrix_function(name, matrix, inputs.vector.cell))
        places = (offset_of(vector) // vector.cell.size for vector in (inputs.vector, base, target))
        self._line(f"{name}({', '.join(map(str, places))});")

    def _free_numbers(self, wanted: int) -> list[int]:
        return list(
            islice((number for number in count(_FIRST_VARIABLE) if number not in self._in_use), wanted)
        )

    def _line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    @contextmanager
    def _block(self, opening: str, closing: str = "") -> Iterator[None]:
        self._line(opening + "{")
        self._depth += 1
        yield
        self._depth -= 1
        self._line("}" + closing)


def c_type(cell: Cell) -> str:
    return {Cell.U8: "uint8_t", Cell.I16: "int16_t", Cell.I32: "int32_t"}[cell]


def cell_at(memory: Memory) -> str:
    base, offset = split_offset(memory.address)
    member, size = MEMBERS[memory.cell], memory.cell.size
    if base == ARENA:
        return f"memory.{member}[{offset // size}]"
    if offset % size:
        base, offset = memory.address, 0
    index = f"(int32_t){_spell(base)}" if size == 1 else f"((int32_t){_spell(base)} >> {size // 2})"
    return f"memory.{member}[{index} + {offset // size}]" if offset else f"memory.{member}[{index}]"


def _test(condition: Condition) -> str:
    return f"(int32_t){_spell(condition.left)} {condition.relation} (int32_t){_spell(condition.right)}"


def _spell(value: Value) -> str:
    match value:
        case int():
            return f"UINT32_C({value % 2**32})"
        case Variable():
            return _spell(0) if value == ARENA else f"v{value.number - _FIRST_VARIABLE}"
        case Memory():
            return f"(uint32_t){cell_at(value)}"
        case Rectified(operand):
            return f"rectified({_spell(operand)})"
        case Binary("+", left, right) if left == ARENA:
            return _spell(right)
        case Binary(">>", left, right):
            return f"(uint32_t)((int32_t){_spell(left)} >> {_spell(right)})"
        case Binary(operator, left, right):
            return f"({_spell(left)} {'>>' if operator == '>>>' else operator} {_spell(right)})"
    raise TypeError(f"C has no spelling for {value}.")
