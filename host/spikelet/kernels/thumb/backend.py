"""Statements as Thumb instructions. Variables are registers; cold ones are the high registers."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from spikelet.kernels.code import Block, Code
from spikelet.kernels.expressions import ARENA, Binary, Condition, Memory, Value, Variable
from spikelet.kernels.thumb.assembler import LOW, LR, PC, Assembler, Assembly, Item, Label, Passes, Register
from spikelet.kernels.thumb.registers import Registers

_SAVED_HIGH = tuple(map(Register, range(8, 12)))

_CONDITIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

T = TypeVar("T")


def groups(items: tuple[T, ...], size: int) -> list[tuple[T, ...]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Statements(Code):
    """All of the back end but the matrix product."""

    def __init__(self, dsp: bool) -> None:
        super().__init__()
        self.unroll, self.unroll_whole = 8, 48 if dsp else 16  # Thumb-1's offsets and branches are short
        self.asm = Assembler(dsp)
        self.subroutines: list[Item] = []
        self._registers = Registers(self.asm)
        self._exit = Label()
        self._loops: list[int] = []  # the turns of each loop that is open
        self._aside: list[Item] = []  # rare blocks, which go after the outermost loop

    @contextmanager
    def arguments(self) -> Iterator[list[Variable]]:
        asm = self.asm
        if not asm.attempt("push", (*LOW[4:], *_SAVED_HIGH, LR)):
            asm("push", (*LOW[4:], LR))
            for low, high in zip(LOW[4:], _SAVED_HIGH, strict=True):
                asm("mov", low, high)
            asm("push", LOW[4:])
        asm("mov", Register(ARENA.number), LOW[0])
        with self.claiming(*LOW[1:3]) as arguments:
            yield arguments

    def finish(self) -> Assembly:
        asm = self.asm
        asm("movs", LOW[0], 0)
        asm.place(self._exit)
        if not asm.attempt("pop", (*LOW[4:], *_SAVED_HIGH, PC)):
            asm("pop", LOW[4:])
            for low, high in zip(LOW[4:], _SAVED_HIGH, strict=True):
                asm("mov", high, low)
            asm("pop", (*LOW[4:], PC))
        asm.items += self.subroutines
        return asm.finish()

    def claiming(self, *registers: Register) -> AbstractContextManager[list[Variable]]:
        """These very registers as variables, which no statement then uses as scratch."""
        return self._registers.claiming(*registers)

    def variables(self, count: int, cold: bool = False) -> AbstractContextManager[list[Variable]]:
        return self.claiming(*self._registers.unclaimed(count, cold))

    @contextmanager
    def diverted(self, items: list[Item]) -> Iterator[None]:
        """Add the block's code to `items`, out of line."""
        in_line, self.asm.items = self.asm.items, []
        yield
        items += self.asm.items
        self.asm.items = in_line

    def set(self, target: Variable | Memory, value: Value) -> None:
        if isinstance(target, Memory):
            self._registers.store(target, self._registers.in_low_register(value))
        elif (register := Register(target.number)).is_low:
            self._registers.evaluate(value, register)
        elif isinstance(value, Binary) and value.operator == "+" and value.left == target:
            self.asm("add", register, self._registers.evaluate(value.right))
        elif not (isinstance(value, int) and self.asm.attempt("movw", register, value)):
            self.asm("mov", register, self._registers.evaluate(value))
        self._registers.end_statement()

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        self._branch(~condition, after := Label())
        yield
        self.asm.place(after)

    @contextmanager
    def rarely(self, condition: Condition) -> Iterator[None]:
        if not self._loops:
            with self.when(condition):
                yield
            return
        self._branch(condition, aside := Label())
        back = self.asm.place()
        with self.diverted(self._aside), self.at_most(math.prod(self._loops)):
            self.asm.place(aside)
            yield
            self.asm.branch(back)

    @contextmanager
    def repeat(self, condition: Condition, turns: int = 0) -> Iterator[None]:
        top = self.asm.place()
        with self.hot(turns), self.at_most(turns):
            yield
            self._branch(condition, top)

    @contextmanager
    def hot(self, turns: int = 1) -> Iterator[None]:
        self._loops.append(turns)
        yield
        self._loops.pop()
        if self._aside and not self._loops:
            self.asm.branch(after := Label())
            self.asm.items += [*self._aside, after]
            self._aside.clear()

    def at_most(self, times: int) -> Block:
        return self.asm.counted(Passes(times))

    def leave(self, status: Value) -> None:
        self.asm("mov", LOW[0], self._registers.evaluate(status))
        self._registers.end_statement()
        self.asm.branch(self._exit)

    def comment(self, text: str) -> None:
        self.asm.comment(text)

    def divide(self, quotient: Variable, dividend: Variable, divisor: Variable, bits: int) -> None:
        if not self.asm.attempt("udiv", *(Register(item.number) for item in (quotient, dividend, divisor))):
            super().divide(quotient, dividend, divisor, bits)

    def transfer(
        self, mnemonic: str, pointer: Register, registers: tuple[Register, ...], temps: tuple[Register, ...]
    ) -> None:
        """`ldm` or `stm`. Thumb-1 reaches the high registers only through low ones."""
        asm = self.asm
        if asm.attempt(mnemonic, pointer, registers):
            return
        if low := tuple(register for register in registers if register.is_low):
            asm(mnemonic, pointer, low)
        temps = tuple(temp for temp in temps if temp.is_low)
        for group in groups(registers[len(low) :], len(temps)):
            pairs = list(zip(temps, group, strict=False))
            if mnemonic == "stm":
                for temp, register in pairs:
                    asm("mov", temp, register)
            asm(mnemonic, pointer, temps[: len(group)])
            if mnemonic == "ldm":
                for temp, register in pairs:
                    asm("mov", register, temp)

    def _branch(self, condition: Condition, label: Label) -> None:
        asm, left, right = self.asm, self._registers.evaluate(condition.left), condition.right
        known = right == 0 and condition.relation in ("==", "!=") and asm.flags_tell_of(left)
        if not known and not (isinstance(right, int) and asm.attempt("cmp", left, right)):
            asm("cmp", left, self._registers.evaluate(right))
        self._registers.end_statement()
        asm.branch(label, _CONDITIONS[condition.relation])
