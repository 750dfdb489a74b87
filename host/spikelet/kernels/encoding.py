"""An instruction set as a table of forms: each is an instruction's syntax beside its bits.

In the syntax, each operand is a kind in braces. `r` is a register, `n` an unsigned number and `i` a signed
one; `n4` and `i2` are multiples of 4 and of 2. An instruction set may add kinds of its own.

The bits are written from the top one down. `a` is a bit of the first operand's field, `b` of the second's,
and so on. Where a field is out of order, `b[10:5]` or `b[11]` says which of its bits go there. Where the
syntax has the operands out of order, `{c:i}` says which one it means.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

_OPERAND = re.compile(r"\{(?:([a-d]):)?(\w+)\}")
_LETTERS = "abcd"
_SLICE = re.compile(r"([a-d])\[(\d+)(?::(\d+))?\]|(\S)")
_SIZE_MARK = re.compile(r"^c\.|\.[nw]$|(?<=w)sp$")


@dataclass(frozen=True, order=True)
class Register:
    number: int


Operand = Register | int | tuple[Register, ...]


@dataclass(frozen=True)
class Instruction:
    text: str
    code: bytes


class Kind(Protocol):
    """The operands that a field can hold, indexed by the field's value. A tuple is one, with None in gaps."""

    def __getitem__(self, value: int, /) -> Operand | None: ...

    def index(self, operand: Any, /) -> int:
        """Raises ValueError for an operand that is not of this kind."""


@dataclass(frozen=True)
class _Numbers:
    width: int
    multiple: int
    signed: bool

    def __getitem__(self, value: int) -> int:
        is_negative = self.signed and value >> (self.width - 1)
        return (value - (1 << self.width) if is_negative else value) * self.multiple

    def index(self, operand: Operand) -> int:
        if isinstance(operand, int):
            value = operand // self.multiple % (1 << self.width)
            if self[value] == operand:
                return value
        raise ValueError(operand)


@dataclass(frozen=True, eq=False)
class InstructionSet:
    table: Mapping[str, str]
    register_names: Sequence[str]
    kinds: Mapping[str, Kind]
    branch_origin: int  # a branch's distance counts from this many bytes past its own address
    upper_half_first: bool = False  # in memory, of a 32-bit instruction
    _encoded: dict[tuple[str, tuple[Operand, ...]], Instruction | None] = field(default_factory=dict)

    @cached_property
    def forms(self) -> list["Form"]:
        return [Form(self, syntax, bits) for syntax, bits in self.table.items()]

    @cached_property
    def _forms_by_mnemonic(self) -> dict[str, list["Form"]]:
        found: dict[str, list[Form]] = {}
        for form in self.forms:
            found.setdefault(form.mnemonic, []).append(form)
        return found

    def encode(self, mnemonic: str, *operands: Operand) -> Instruction | None:
        """In the first form that fits, or None if the CPU has no such instruction."""
        key = mnemonic, operands
        if key not in self._encoded:
            attempts = (form.encode(operands) for form in self._forms_by_mnemonic.get(mnemonic, ()))
            self._encoded[key] = next(filter(None, attempts), None)
        return self._encoded[key]

    def spell(self, operand: Operand) -> str:
        if isinstance(operand, tuple):
            return "{" + ", ".join(map(self.spell, operand)) + "}"
        return self.register_names[operand.number] if isinstance(operand, Register) else str(operand)


@dataclass(frozen=True)
class Field:
    kind: Kind
    width: int
    places: tuple[tuple[int, int], ...]  # a bit of the field, and its place in the instruction


class Form:
    def __init__(self, instructions: InstructionSet, syntax: str, bits: str) -> None:
        self._instructions, self.syntax = instructions, syntax
        # The narrow and the wide forms of an instruction go by one name.
        self.mnemonic = _SIZE_MARK.sub("", syntax.split()[0])
        layout = _lowest_first(bits)
        self.size = len(layout) // 8
        self._fixed = sum(1 << place for place, (symbol, _) in enumerate(layout) if symbol == "1")
        self._fixed_mask = sum(1 << place for place, (symbol, _) in enumerate(layout) if symbol in "01")
        written = zip(_LETTERS, _OPERAND.findall(syntax), strict=False)
        kinds = {given or letter: name for letter, (given, name) in written}
        self._written_order = [_LETTERS.index(letter) for letter in kinds]
        self.fields = []
        for letter, name in sorted(kinds.items()):
            places = tuple((bit, place) for place, (symbol, bit) in enumerate(layout) if symbol == letter)
            width = max((bit + 1 for bit, _ in places), default=0)
            kind = instructions.kinds.get(name) or _Numbers(width, int(name[1:] or 1), name[0] == "i")
            self.fields.append(Field(kind, width, places))

    def encode(self, operands: Sequence[Operand]) -> Instruction | None:
        if len(operands) != len(self.fields):
            return None
        word = self._fixed
        for operand, its in zip(operands, self.fields, strict=True):
            try:
                value = its.kind.index(operand)
            except ValueError:
                return None
            if value >> its.width:
                return None
            word |= sum((value >> bit & 1) << place for bit, place in its.places)
        code = word.to_bytes(self.size, "little")
        if self._instructions.upper_half_first:
            code = code[2:] + code[:2]
        texts = (self._instructions.spell(operands[index]) for index in self._written_order)
        return Instruction(_OPERAND.sub(lambda _: next(texts), self.syntax), code)

    def decode(self, word: int) -> list[Operand | None] | None:
        """The operands, if the low bits of `word` are an instruction of this form."""
        if word & self._fixed_mask != self._fixed:
            return None
        return [its.kind[sum((word >> place & 1) << bit for bit, place in its.places)] for its in self.fields]


def _lowest_first(bits: str) -> list[tuple[str, int]]:
    """For each bit of an instruction: its digit or letter, and which bit of that letter's field it is."""
    layout: list[tuple[str, int]] = []
    for letter, top, bottom, symbol in reversed(_SLICE.findall(bits)):
        if symbol:
            layout.append((symbol, sum(earlier == symbol for earlier, _ in layout)))
        else:
            layout += [(letter, bit) for bit in range(int(bottom or top), int(top) + 1)]
    return layout
