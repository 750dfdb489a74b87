"""The values that lowered code computes with: 32-bit integers, written with Python's own operators."""

import math
from dataclasses import dataclass
from typing import Literal

from spikelet.compiler.bounds import Cell

# ">>" keeps the sign, and ">>>" shifts zeros in.
Operator = Literal["+", "-", "*", "&", "|", "^", "<<", ">>", ">>>"]
Relation = Literal["==", "!=", "<", "<=", ">", ">="]

OPPOSITE: dict[Relation, Relation] = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


class Expression:
    def __add__(self, other: "Value") -> "Expression":
        if isinstance(self, Binary) and self.operator == "+" and isinstance(self.right, int):
            # A constant stays outermost, where a load or a store can take it as its offset.
            if isinstance(other, int):
                return self.left + (self.right + other)
            return self.left + other + self.right
        return _binary("+", self, other)

    def __sub__(self, other: "Value") -> "Expression":
        return self + -other if isinstance(other, int) else Binary("-", self, other)

    def __mul__(self, other: "Value") -> "Expression":
        if isinstance(other, int) and other > 0 and other.bit_count() == 1:
            return self << other.bit_length() - 1
        return Binary("*", self, other)

    def __and__(self, other: "Value") -> "Expression":
        return Binary("&", self, other)

    def __or__(self, other: "Value") -> "Expression":
        return _binary("|", self, other)

    def __xor__(self, other: "Value") -> "Expression":
        return _binary("^", self, other)

    def __lshift__(self, other: "Value") -> "Expression":
        return _binary("<<", self, other)

    def __rshift__(self, other: "Value") -> "Expression":
        return _binary(">>", self, other)

    def shifted_down(self, bits: int) -> "Expression":
        """Shifted right as an unsigned number."""
        return _binary(">>>", self, bits)

    def __lt__(self, other: "Value") -> "Condition":
        return Condition("<", self, other)

    def __le__(self, other: "Value") -> "Condition":
        return Condition("<=", self, other)

    def __gt__(self, other: "Value") -> "Condition":
        return Condition(">", self, other)

    def __ge__(self, other: "Value") -> "Condition":
        return Condition(">=", self, other)

    def equals(self, other: "Value") -> "Condition":
        return Condition("==", self, other)

    def differs(self, other: "Value") -> "Condition":
        return Condition("!=", self, other)


Value = Expression | int


@dataclass(frozen=True)
class Variable(Expression):
    """A register, by its number."""

    number: int


@dataclass(frozen=True)
class Binary(Expression):
    operator: Operator
    left: Expression
    right: Value


@dataclass(frozen=True)
class Rectified(Expression):
    """The operand, or 0 if it is negative."""

    operand: Expression


@dataclass(frozen=True)
class Memory(Expression):
    """A cell to read or write. Its address is aligned to its size."""

    cell: Cell
    address: Expression


@dataclass(frozen=True)
class Condition:
    relation: Relation
    left: Expression
    right: Value

    def __invert__(self) -> "Condition":
        return Condition(OPPOSITE[self.relation], self.left, self.right)


@dataclass(frozen=True)
class Vector:
    """Cells in a row, from an address."""

    cell: Cell
    address: Expression

    def __getitem__(self, index: Value) -> Memory:
        return Memory(self.cell, self.address + index * self.cell.size)

    def after(self, elements: int) -> "Vector":
        return Vector(self.cell, self[elements].address)

    def as_words(self) -> "Vector":
        return Vector(Cell.I32, self.address)

    def words_in(self, count: int) -> int:
        """How many words hold its first `count` cells."""
        return math.ceil(count * self.cell.size / 4)


ARENA = Variable(11)  # the arena's address, in register 11 on every CPU
CONTROL = Vector(Cell.I32, ARENA)


def split_offset(address: Expression) -> tuple[Expression, int]:
    if isinstance(address, Binary) and address.operator == "+" and isinstance(address.right, int):
        return address.left, address.right
    return address, 0


def _binary(operator: Operator, left: Expression, right: Value) -> Expression:
    return left if right == 0 else Binary(operator, left, right)
