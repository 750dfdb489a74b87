"""Statements as Thumb instructions. Variables are registers; cold ones are the high registers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from spikelet.compiler.bounds import Cell
from spikelet.kernels.code import Block, Code
from spikelet.kernels.expressions import (
    ARENA,
    Binary,
    Condition,
    Memory,
    Rectified,
    Value,
    Variable,
    split_offset,
)
from spikelet.kernels.thumb.assembler import LR, PC, Assembler, Assembly, Item, Label, Passes, Register

LOW = tuple(map(Register, range(8)))
_COLD = tuple(map(Register, (12, 8, 9, 10)))
_SAVED_HIGH = tuple(map(Register, range(8, 12)))

_CONDITIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_IN_PLACE = {"*": "muls", "&": "ands", "|": "orrs", "^": "eors", "<<": "lsls", ">>": "asrs"}
_SHIFTS = {"<<": "lsls", ">>": "asrs", ">>>": "lsrs"}
_UNARY = {("&", 0xFF): "uxtb", ("&", 0xFFFF): "uxth", ("^", -1): "mvns"}
_LOADS = {Cell.U8: "ldrb", Cell.I16: "ldrsh", Cell.I32: "ldr"}
_STORES = {Cell.U8: "strb", Cell.I16: "strh", Cell.I32: "str"}

T = TypeVar("T")


def groups(items: tuple[T, ...], size: int) -> list[tuple[T, ...]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Statements(Code):
    """All of the back end but the matrix product."""

    def __init__(self, dsp: bool) -> None:
        super().__init__()
        self.unroll, self.unroll_whole = 8, 48 if dsp else 16  # Thumb-1's offsets and branches are short
        self.asm = Assembler(dsp)
        self.free = set(LOW + _COLD)
        self.subroutines: list[Item] = []
        self._scratch: set[Register] = set()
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

    @contextmanager
    def claiming(self, *registers: Register) -> Iterator[list[Variable]]:
        taken = self.free.intersection(registers)
        self.free -= taken
        yield [Variable(register.number) for register in registers]
        self.free |= taken

    @contextmanager
    def variables(self, count: int, cold: bool = False) -> Iterator[list[Variable]]:
        pool = [register for register in (_COLD if cold else LOW) if register in self.free]
        if len(pool) < count:
            raise ValueError("The code needs more registers than the CPU has.")
        with self.claiming(*pool[:count]) as variables:
            yield variables

    @contextmanager
    def diverted(self, items: list[Item]) -> Iterator[None]:
        """Add the block's code to `items`, out of line."""
        in_line, self.asm.items = self.asm.items, []
        yield
        items += self.asm.items
        self.asm.items = in_line

    def set(self, target: Variable | Memory, value: Value) -> None:
        if isinstance(target, Memory):
            self._store(target, self._low(value))
        elif (register := Register(target.number)).is_low:
            self._evaluate(value, register)
        elif isinstance(value, Binary) and value.operator == "+" and value.left == target:
            self.asm("add", register, self._evaluate(value.right))
        elif not (isinstance(value, int) and self.asm.attempt("movw", register, value)):
            self.asm("mov", register, self._evaluate(value))
        self._release(*self._scratch)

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
        self.asm("mov", LOW[0], self._evaluate(status))
        self._release(*self._scratch)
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
            for temp, register in pairs if mnemonic == "stm" else ():
                asm("mov", temp, register)
            asm(mnemonic, pointer, temps[: len(group)])
            for temp, register in pairs if mnemonic == "ldm" else ():
                asm("mov", register, temp)

    def _branch(self, condition: Condition, label: Label) -> None:
        asm, left, right = self.asm, self._evaluate(condition.left), condition.right
        known = right == 0 and condition.relation in ("==", "!=") and asm.flags_tell_of(left)
        if not known and not (isinstance(right, int) and asm.attempt("cmp", left, right)):
            asm("cmp", left, self._evaluate(right))
        self._release(*self._scratch)
        asm.branch(label, _CONDITIONS[condition.relation])

    def _take(self) -> Register:
        register = min(self.free, default=None)
        if register is None or not register.is_low:
            raise ValueError("The code needs more registers than the CPU has.")
        self.free.remove(register)
        self._scratch.add(register)
        return register

    def _release(self, *registers: Register) -> None:
        self.free |= self._scratch.intersection(registers)
        self._scratch.difference_update(registers)

    def _result(self, into: Register | None, *operands: Register) -> Register:
        """Where an operation puts its result: `into`, or else an operand that is only scratch."""
        result = (
            into or next((operand for operand in operands if operand in self._scratch), None) or self._take()
        )
        self._release(*(operand for operand in operands if operand != result))
        return result

    def _low(self, value: Value) -> Register:
        return self._lowered(self._evaluate(value))

    def _lowered(self, register: Register) -> Register:
        if register.is_low:
            return register
        self.asm("mov", low := self._take(), register)
        return low

    def _evaluate(self, value: Value, into: Register | None = None) -> Register:
        """The register that holds `value`. Only the last instruction writes `into`."""
        match value:
            case int():
                return self._constant(value, into or self._take())
            case Variable(number):
                if into and into.number != number:
                    self.asm("mov", into, Register(number))
                return into or Register(number)
            case Memory():
                return self._load(value, into)
            case Rectified(Binary(">>", operand, int(shift))) if self.asm.dsp:
                register = self._evaluate(operand)
                self.asm("usat", result := self._result(into, register), register, shift)
                return result
            case Rectified(operand):
                register = self._evaluate(operand, into or self._take())
                if not self.asm.attempt("usat", register, register):
                    self.asm("asrs", sign := self._take(), register, 31)
                    self.asm("bics", register, sign)
                return register
            case Binary(right=int(number)):
                return self._with_constant(value.operator, self._evaluate(value.left), number, into)
            case Binary():
                return self._binary(
                    value.operator, self._evaluate(value.left), self._evaluate(value.right), into
                )
        raise TypeError(f"Thumb has no spelling for {value}.")

    def _constant(self, value: int, register: Register) -> Register:
        asm, value = self.asm, (value + (1 << 31)) % (1 << 32) - (1 << 31)
        if asm.attempt("movs", register, value) or asm.attempt("movw", register, value):
            return register
        if asm.attempt("movw", register, value & 0xFFFF):
            asm("movt", register, value >> 16 & 0xFFFF)
        elif value < 0:
            asm("mvns", register, self._constant(~value, register))
        else:
            # Built a byte at a time, which spares the code a literal pool.
            shift = (
                (value & -value).bit_length() - 1 if value % 256 == 0 or value < 256 * (value & -value) else 8
            )
            asm("lsls", register, self._constant(value >> shift, register), shift)
            if rest := value % (1 << shift):
                asm("adds", register, rest)
        return register

    def _with_constant(self, operator: str, left: Register, number: int, into: Register | None) -> Register:
        asm = self.asm
        if operator == "+":
            add, wide = ("adds", "addw") if number > 0 else ("subs", "subw")
            result = self._result(into, left)
            if (
                (result == left and asm.attempt(add, left, abs(number)))
                or asm.attempt(add, result, left, abs(number))
                or asm.attempt(wide, result, left, abs(number))
            ):
                return result
            if result != left:
                asm("add", self._constant(number, result), left)
                return result
            into = result
        elif operator in _SHIFTS or (operator, number) in _UNARY:
            result = self._result(into, left := self._lowered(left))
            asm(_SHIFTS[operator], result, left, number) if operator in _SHIFTS else asm(
                _UNARY[operator, number], result, left
            )
            return result
        return self._binary(operator, left, self._evaluate(number), into)

    def _binary(self, operator: str, left: Register, right: Register, into: Register | None) -> Register:
        asm = self.asm
        if operator == "+" and not (left.is_low and right.is_low):
            result = self._result(into, left, right)
            if result not in (left, right):
                if asm.attempt("add", result, left, right):
                    return result
                asm("mov", result, left)
            asm("add", result, left if result == right else right)
            return result
        left, right = self._lowered(left), self._lowered(right)
        if operator in "+-":
            asm("adds" if operator == "+" else "subs", result := self._result(into, left, right), left, right)
            return result
        if operator in "*&|^" and (into == right or (into != left and right in self._scratch)):
            left, right = right, left
        result = self._result(None if into == right != left else into, left)
        if result != left:
            asm("mov", result, left)
        asm(_IN_PLACE[operator], result, right)
        if right != result:
            self._release(right)
        return self._evaluate(Variable(result.number), into)

    def _load(self, memory: Memory, into: Register | None) -> Register:
        asm, mnemonic = self.asm, _LOADS[memory.cell]
        pointer, offset = split_offset(memory.address)
        if not offset and isinstance(pointer, Binary) and pointer.operator == "+":
            base, index = self._low(pointer.left), self._low(pointer.right)
            asm(mnemonic, result := self._result(into, base, index), base, index)
            return result
        # Thumb-1 has no signed load with an offset.
        extend = memory.cell is Cell.I16 and not asm.dsp
        base, offset = self._reachable(memory)
        asm("ldrh" if extend else mnemonic, result := self._result(into, base), base, offset)
        if extend:
            asm("sxth", result, result)
        return result

    def _store(self, memory: Memory, register: Register) -> None:
        self.asm(_STORES[memory.cell], register, *self._reachable(memory))

    def _reachable(self, memory: Memory) -> tuple[Register, int]:
        """A base, and an offset that one instruction can hold."""
        pointer, offset = split_offset(memory.address)
        if 0 <= offset < (4096 if self.asm.dsp else 32 * memory.cell.size):
            return (self._evaluate if self.asm.dsp else self._low)(pointer), offset
        return self._low(memory.address), 0
