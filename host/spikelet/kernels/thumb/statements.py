"""Statements as Thumb instructions. Variables are registers; cold ones are the high registers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from spikelet.compiler.bounds import Cell
from spikelet.kernels.allocator import Allocator
from spikelet.kernels.assembler import Item, Label
from spikelet.kernels.code import Column
from spikelet.kernels.encoding import Register
from spikelet.kernels.expressions import (
    ARENA,
    Binary,
    Condition,
    Expression,
    Memory,
    Value,
    Variable,
    Vector,
    split_offset,
)
from spikelet.kernels.machine import STACK_SLOTS, MachineCode
from spikelet.kernels.native_module import Architecture, assembler_module
from spikelet.kernels.thumb.branches import ThumbAssembler
from spikelet.kernels.thumb.instructions import LOW, LR, PC, SP
from spikelet.kernels.thumb.selection import DSP_REACH, Selector
from spikelet.kernels.viper_calls import Field, field_of

_COLD = tuple(map(Register, (12, 8, 9, 10)))
_SAVED_HIGH = tuple(map(Register, range(8, 12)))
_WORDS_AT_ONCE = 4

_CONDITIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

T = TypeVar("T")


def groups(items: tuple[T, ...], size: int) -> list[tuple[T, ...]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Statements(MachineCode):
    """All of the back end but the matrix product."""

    asm: ThumbAssembler
    result, outgoing, stack_pointer = LOW[0], LOW[:4], SP
    unroll_varied = 64
    tree_splits = 750

    def __init__(self, dsp: bool, compact: bool = False) -> None:
        super().__init__(ThumbAssembler(dsp), Allocator(LOW, _COLD), compact)
        self.unroll, self.unroll_whole = 8, 48 if dsp else 16  # Thumb-1's offsets and branches are short
        if compact:
            self.unroll, self.unroll_whole = 4, 4
        if dsp:
            self.largest_immediate = 0xFFFF
        self.architecture = Architecture.ARMV7EMSP if dsp else Architecture.ARMV6M
        self._frame_bytes = 0
        self.subroutines: list[Item] = []
        self._selector = Selector(self.asm, self.registers)

    def module(self, kernel: bytes) -> bytes:
        return assembler_module(self.architecture, kernel)

    def kernel_address(self, function: Expression) -> Expression:
        return field_of(function, Field.ASSEMBLER_CODE) | 1  # which says that it is Thumb code

    @contextmanager
    def arguments(self) -> Iterator[list[Variable]]:
        self._save_registers()
        self.asm("mov", Register(ARENA.number), LOW[0])
        with self.claiming(*LOW[1:3]) as arguments:
            yield arguments

    @contextmanager
    def function(self) -> Iterator[list[Variable]]:
        self._save_registers()
        self._frame_bytes = 4 * (STACK_SLOTS | 1)  # with the nine saved registers, a multiple of 8
        self.asm("sub", SP, self._frame_bytes)
        with self.claiming(*self.outgoing) as arguments:
            yield arguments

    def _save_registers(self) -> None:
        asm = self.asm
        if not asm.attempt("push", (*LOW[4:], *_SAVED_HIGH, LR)):
            asm("push", (*LOW[4:], LR))
            for low, high in zip(LOW[4:], _SAVED_HIGH, strict=True):
                asm("mov", low, high)
            asm("push", LOW[4:])

    def _call(self, address: Register) -> None:
        self.asm("blx", address)

    def _close_function(self) -> None:
        asm = self.asm
        if self._frame_bytes:
            asm("add", SP, self._frame_bytes)
        if not asm.attempt("pop", (*LOW[4:], *_SAVED_HIGH, PC)):
            asm("pop", LOW[4:])
            for low, high in zip(LOW[4:], _SAVED_HIGH, strict=True):
                asm("mov", high, low)
            asm("pop", (*LOW[4:], PC))
        asm.items += self.subroutines

    def set(self, target: Variable | Memory, value: Value) -> None:
        if isinstance(target, Memory):
            self._selector.store(target, self._selector.in_low_register(value))
        elif (register := Register(target.number)) in LOW:
            self._selector.evaluate(value, register)
        elif isinstance(value, Binary) and value.operator == "+" and value.left == target:
            self.asm("add", register, self._selector.evaluate(value.right))
        elif not (isinstance(value, int) and self.asm.attempt("movw", register, value)):
            self.asm("mov", register, self._selector.evaluate(value))
        self.registers.end_statement()

    def jump(self, label: Label) -> None:
        self.asm.branch(label)

    def divide(self, quotient: Variable, dividend: Variable, divisor: Variable, bits: int) -> None:
        if not self.asm.attempt("udiv", *(Register(item.number) for item in (quotient, dividend, divisor))):
            super().divide(quotient, dividend, divisor, bits)

    def reaches(self, memory: Memory) -> bool:
        return self.asm.dsp and 0 <= split_offset(memory.address)[1] < DSP_REACH

    @contextmanager
    def taking_magnitudes(self) -> Iterator[Callable[[Variable], None]]:
        if not self.asm.dsp:
            with super().taking_magnitudes() as take:
                yield take
            return
        with self.holding(-1, -1) as variables:
            ones, complement = (Register(variable.number) for variable in variables)

            def select(pair: Variable) -> None:
                self.asm("ssub16", complement, ones, Register(pair.number))
                self.asm("sel", Register(pair.number), complement, Register(pair.number))

            yield select

    def copy(self, count: int, source: Column, target: Vector) -> None:
        """Several words at a time, where there are the registers."""
        are_words = isinstance(source, Vector) and source.cell is target.cell is Cell.I32
        if not (are_words and count >= _WORDS_AT_ONCE and self.has_registers(2 + _WORDS_AT_ONCE, cold=1)):
            super().copy(count, source, target)
            return
        assert isinstance(source, Vector)
        turn = _WORDS_AT_ONCE * self.unroll
        turns = count // turn if count > 2 * turn else 0
        with self.holding(source.address, target.address) as pointers:

            def move(words: int) -> None:
                with self.variables(_WORDS_AT_ONCE) as free:
                    for group in groups(tuple(range(words)), _WORDS_AT_ONCE):
                        registers = tuple(Register(variable.number) for variable in free[: len(group)])
                        for mnemonic, pointer in zip(("ldm", "stm"), pointers, strict=True):
                            self.asm(mnemonic, Register(pointer.number), registers)

            if turns:
                last = pointers[0] + 4 * turn * turns
                with self.holding(last, cold=True) as (end,), self.repeat(pointers[0].differs(end), turns):
                    move(turn)
            move(count - turn * turns)

    def transfer(
        self, mnemonic: str, pointer: Register, registers: tuple[Register, ...], temps: tuple[Register, ...]
    ) -> None:
        """`ldm` or `stm`. Thumb-1 reaches the high registers only through low ones."""
        asm = self.asm
        if asm.attempt(mnemonic, pointer, registers):
            return
        if low := tuple(register for register in registers if register in LOW):
            asm(mnemonic, pointer, low)
        temps = tuple(temp for temp in temps if temp in LOW)
        for group in groups(registers[len(low) :], len(temps)):
            pairs = list(zip(temps, group, strict=False))
            if mnemonic == "stm":
                for temp, register in pairs:
                    asm("mov", temp, register)
            asm(mnemonic, pointer, temps[: len(group)])
            if mnemonic == "ldm":
                for temp, register in pairs:
                    asm("mov", register, temp)

    def branch(self, condition: Condition, label: Label) -> None:
        asm, left, right = self.asm, self._selector.evaluate(condition.left), condition.right
        known = right == 0 and condition.relation in ("==", "!=") and asm.flags_tell_of(left)
        if not known and not (isinstance(right, int) and asm.attempt("cmp", left, right)):
            asm("cmp", left, self._selector.evaluate(right))
        self.registers.end_statement()
        asm.branch(label, _CONDITIONS[condition.relation])
