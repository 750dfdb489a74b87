"""Statements as instructions, for a CPU whose registers are all alike and whose branches compare them."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from spikelet.compiler.bounds import Cell
from spikelet.kernels import native_module
from spikelet.kernels.allocator import Allocator
from spikelet.kernels.assembler import Assembler, Item, Label, Passes, Route, Step
from spikelet.kernels.encoding import InstructionSet, Operand, Register
from spikelet.kernels.expressions import (
    ARENA,
    Binary,
    Condition,
    Expression,
    Memory,
    Operator,
    Rectified,
    Relation,
    Value,
    Variable,
    split_offset,
)
from spikelet.kernels.machine import STACK_SLOTS, MachineCode
from spikelet.kernels.viper_calls import Field, field_of, kernel_adapter

_BRANCHES: dict[Relation, str] = {"==": "beq", "!=": "bne", "<": "blt", ">=": "bge"}
_OPPOSITE_BRANCHES = {"beq": "bne", "bne": "beq", "blt": "bge", "bge": "blt"}
_MIRRORED: dict[Relation, Relation] = {">": "<", "<=": ">="}
_WITH_NEXT_NUMBER: dict[Relation, Relation] = {">": ">=", "<=": "<"}


@dataclass
class _Routine:
    """Code that several places run. It goes back by a caller's number, as every register may hold a sum."""

    caller: Memory
    start: Label = field(default_factory=Label)
    calls: Passes = field(default_factory=lambda: Passes(0))
    body: list[Item] = field(default_factory=list)
    returns: list[Label] = field(default_factory=list)


class ThreeAddressCode(MachineCode):
    """A CPU fills in the attributes and the abstract methods. Its matrix product is `TiledCode`'s."""

    instructions: InstructionSet
    general: Sequence[Register]  # all that the kernel may use, but for the arena's; cheapest first
    preserved: Sequence[Register]  # those of them that it must give back as they were
    parameters: Sequence[Register]  # that a function's arguments come in
    largest_immediate = 2047
    tree_splits = 450  # which keeps the code under 8 KB
    zero: Register | None = None  # a register that always reads 0
    loads: Mapping[Cell, str]
    stores: Mapping[Cell, str]
    divider: str
    high_multiplier: str | None = None  # gives the upper word of a signed product
    jumps: Sequence[str]  # from the shortest to the one that reaches furthest
    branch_bytes: int  # the size of that one, and of a conditional branch

    def __init__(self, compact: bool = False) -> None:
        super().__init__(Assembler(self.instructions), Allocator(self.general), compact)
        self._routines: dict[Hashable, _Routine] = {}

    @abstractmethod
    def _move(self, target: Register, source: Register) -> None: ...

    @abstractmethod
    def _load_constant(self, register: Register, number: int) -> None:
        """`number` is signed, and fits 32 bits."""

    @abstractmethod
    def _immediate_steps(self, operator: Operator, number: int) -> list[Step] | None:
        """How to apply `operator` with no register for `number`. Each step lacks its target and source."""

    @abstractmethod
    def _operate(self, operator: Operator, target: Register, left: Register, right: Register) -> None: ...

    @abstractmethod
    def _near_part(self, offset: int) -> int:
        """The part of a far offset to leave in a load or a store, so that the rest is cheap to add."""

    @abstractmethod
    def _open_frame(self) -> None: ...

    @abstractmethod
    def _close_frame(self) -> None:
        """And return."""

    def _short_branches(self, step: Step) -> list[Route]:
        """Forms of a branch that take fewer bytes, and do not reach as far."""
        return []

    def _immediate_branch(self, branch: str, left: Register, number: int) -> Step | None:
        """A form of `branch` that needs no register for `number`."""
        return None

    @contextmanager
    def arguments(self) -> Iterator[list[Variable]]:
        # They move, as one of them may have come in the arena's register.
        with self.claiming(*self.parameters[: native_module.ARGUMENTS]) as (arena, *given):
            kept = self.registers.unclaimed(len(given))
        with self.claiming(*kept) as arguments:
            for argument, value in zip(arguments, given, strict=True):
                self.set(argument, value)
            self.set(ARENA, arena)
            yield arguments

    @contextmanager
    def function(self) -> Iterator[list[Variable]]:
        with self.claiming(*self.parameters) as arguments:
            yield arguments

    def module(self, kernel: bytes) -> bytes:
        return native_module.viper_module(self.architecture, self._adapter() + kernel)

    def kernel_address(self, function: Expression) -> Expression:
        return field_of(function, Field.VIPER_CODE) + len(self._adapter())

    @classmethod
    @cache
    def _adapter(cls) -> bytes:
        size = 0
        while len(adapter := kernel_adapter(cls(), size)) > size:
            size = len(adapter) + -len(adapter) % 4  # an Xtensa function starts on a word
        return adapter.ljust(size, b"\0")

    def _close_function(self) -> None:
        """Only now is it known which registers the function's start has to save."""
        saved = [register for register in self.preserved if register in self.registers.used]
        places = {register: 4 * (STACK_SLOTS + index) for index, register in enumerate(saved)}
        prologue: list[Item] = []
        with self.asm.diverted(prologue):
            self._open_frame()
            for register, offset in places.items():
                self.asm(self.stores[Cell.I32], register, self.stack_pointer, offset)
        self.asm.items[:0] = prologue
        for register, offset in places.items():
            self.asm(self.loads[Cell.I32], register, self.stack_pointer, offset)
        self._close_frame()
        for routine in self._routines.values():
            with self.asm.counted(routine.calls):
                self.asm.items += routine.body
                with self.holding(routine.caller if len(routine.returns) > 1 else 0) as (caller,):
                    for number, label in enumerate(routine.returns[1:], 1):
                        self.branch(caller.equals(number), label)
                self.jump(routine.returns[0])

    def call_shared(self, key: Hashable, arguments: Sequence[Value], write: Callable[..., None]) -> None:
        """Run the code that `write` makes for `key`, given the stack slots that hold the `arguments`."""
        with self.stack_slots(1 + len(arguments)) as (caller, *slots):
            if key not in self._routines:
                routine = self._routines[key] = _Routine(caller)
                with self.asm.diverted(routine.body):
                    self.asm.place(routine.start)
                    write(*slots)
            routine = self._routines[key]
            for slot, value in zip((caller, *slots), (len(routine.returns), *arguments), strict=True):
                self.set(slot, value)
            routine.calls.times += 1
            self.jump(routine.start)
            routine.returns.append(self.asm.place())

    def is_stack_slot(self, memory: Memory) -> bool:
        return split_offset(memory.address)[0] == Variable(self.stack_pointer.number)

    @contextmanager
    def without_arena(self) -> Iterator[None]:
        """Free the arena's register for other uses."""
        with self.stack_slots(1) as (saved,):
            self.set(saved, ARENA)
            with self.registers.borrowing(Register(ARENA.number)):
                yield
            self.set(ARENA, saved)

    def set(self, target: Variable | Memory, value: Value) -> None:
        if isinstance(target, Memory):
            register = self._evaluate(value)
            self.asm(self.stores[target.cell], register, *self._base_and_offset(target))
        else:
            self._evaluate(value, Register(target.number))
        self.registers.end_statement()

    def reaches(self, memory: Memory) -> bool:
        offset = split_offset(memory.address)[1]
        return self.instructions.encode(self.loads[memory.cell], self.result, self.result, offset) is not None

    def divide(self, quotient: Variable, dividend: Variable, divisor: Variable, bits: int) -> None:
        self.asm(self.divider, *(Register(item.number) for item in (quotient, dividend, divisor)))

    def jump(self, label: Label) -> None:
        self.asm.reach(label, *([(jump,)] for jump in self.jumps), is_jump=True)

    def branch(self, condition: Condition, label: Label) -> None:
        self._branch_by(self._comparison(condition), label)
        self.registers.end_statement()

    def _branch_by(self, step: Step, label: Label) -> None:
        """Past a conditional branch's reach, the opposite one skips a jump."""
        opposite = _OPPOSITE_BRANCHES[step[0][:3]] + step[0][3:]
        past_the_jump = 2 * self.branch_bytes - self.instructions.branch_origin
        far = [(opposite, *step[1:], past_the_jump), (self.jumps[-1],)]
        self.asm.reach(label, *self._short_branches(step), [step], far)

    def _comparison(self, condition: Condition) -> Step:
        relation, left = condition.relation, self._evaluate(condition.left)
        if isinstance(condition.right, int):
            number = condition.right + (relation in _WITH_NEXT_NUMBER)
            branch = _BRANCHES[_WITH_NEXT_NUMBER.get(relation, relation)]
            if step := self._immediate_branch(branch, left, number):
                return step
        right = self._evaluate(condition.right)
        if relation in _MIRRORED:
            return _BRANCHES[_MIRRORED[relation]], right, left
        return _BRANCHES[relation], left, right

    def _evaluate(self, value: Value, into: Register | None = None) -> Register:
        """The register that holds `value`. `into` is not written until every operand has been read."""
        destination = self.registers.destination
        match value:
            case 0 if self.zero and not into:
                return self.zero
            case int():
                self._load_constant(result := destination(into), signed_word(value))
            case Variable(number):
                if into and into.number != number:
                    self._move(into, Register(number))
                return into or Register(number)
            case Memory():
                base, offset = self._base_and_offset(value)
                self.asm(self.loads[value.cell], result := destination(into, base), base, offset)
            case Rectified(operand):
                inner = self._evaluate(operand, into)
                result = self._evaluate(Variable(inner.number), destination(into, inner))
                self._branch_by(self._comparison(Variable(result.number) >= 0), after := Label())
                self._load_constant(result, 0)
                self.asm.place(after)
            case Binary():
                result = self._binary(value, into)
            case _:
                raise TypeError(f"There are no instructions for {value}.")
        return result

    def _binary(self, value: Binary, into: Register | None) -> Register:
        if isinstance(value.right, int) and (
            steps := self._immediate_steps(value.operator, signed_word(value.right))
        ):
            left = self._evaluate(value.left, None if isinstance(value.left, Variable) else into)
            result = self.registers.destination(into, left)
            for mnemonic, *numbers in steps:
                self._shortest(mnemonic, result, left, *numbers)
                left = result
            return result
        left, right = self._evaluate(value.left), self._evaluate(value.right)
        self._operate(value.operator, result := self.registers.destination(into, left, right), left, right)
        return result

    def _shortest(self, mnemonic: str, target: Register, source: Register, *rest: Operand) -> None:
        """Some instructions have a shorter form that works in place."""
        if not (target == source and self.asm.attempt(mnemonic, target, *rest)):
            self.asm(mnemonic, target, source, *rest)

    def _base_and_offset(self, memory: Memory) -> tuple[Register, int]:
        pointer, offset = split_offset(memory.address)
        size = memory.cell.size
        near = offset if self.reaches(memory) else self._near_part(offset) // size * size
        return self._evaluate(pointer + (offset - near)), near


def signed_word(number: int, bits: int = 32) -> int:
    """The low `bits` of a number, as two's complement."""
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half
