"""A table-driven assembler that yields position-independent code, and refuses what the CPU lacks."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate

from spikelet.kernels.thumb.instructions import CONDITIONS, THUMB_1, THUMB_2

_OPERAND = re.compile(r"\{(\w+)\}")
_INVERSE = {
    name: other for name, code in CONDITIONS.items() for other, its in CONDITIONS.items() if its == code ^ 1
}


@dataclass(frozen=True, order=True)
class Register:
    number: int

    def __str__(self) -> str:
        return {13: "sp", 14: "lr", 15: "pc"}.get(self.number, f"r{self.number}")

    @property
    def is_low(self) -> bool:
        return self.number < 8


LOW = tuple(map(Register, range(8)))
SP, LR, PC = Register(13), Register(14), Register(15)

Operand = Register | int | tuple[Register, ...]
_Way = list[tuple[str, *tuple[Operand, ...]]]  # instructions, of which the last lacks only its distance


@dataclass(frozen=True)
class Instruction:
    text: str
    code: bytes


class Label:
    pass


@dataclass
class _Branch:
    """Starts as the shortest of its ways to reach the label, and grows until one does."""

    ways: list[_Way]
    label: Label
    chosen: list[Instruction] = field(default_factory=list)


@dataclass
class Passes:
    """Until the matching `END`, a step runs each instruction this many times more often, at most."""

    times: int


END = Passes(1)

Item = Instruction | Label | _Branch | Passes | str


@dataclass(frozen=True)
class Assembly:
    code: bytes
    listing: str
    passes: tuple[int, ...]  # for each instruction


class Form:
    def __init__(self, syntax: str, bits: str) -> None:
        self.syntax = syntax
        self.kinds: list[str] = _OPERAND.findall(syntax)
        bits = bits.replace(" ", "")
        self.size = len(bits) // 8
        self._fixed = int(re.sub("[^1]", "0", bits), 2)

        def places(letter: str) -> list[int]:
            return [place for place, bit in enumerate(reversed(bits)) if bit == letter]

        self.fields = [places(letter) + places(letter.upper()) for letter in "abcd"[: len(self.kinds)]]
        self._sign = sum(1 << place for place in places("s"))

    def encode(self, operands: Sequence[Operand]) -> Instruction | None:
        if len(operands) != len(self.kinds):
            return None
        word = self._fixed
        for kind, operand, places in zip(self.kinds, operands, self.fields, strict=True):
            value = _field(kind, operand, len(places))
            if value is None or not 0 <= value < 1 << len(places):
                return None
            word |= sum((value >> bit & 1) << place for bit, place in enumerate(places))
            if kind == "d" and value >> len(places) - 1:
                word |= self._sign
        halves = [word >> 16, word & 0xFFFF][-self.size // 2 :]
        texts = iter(
            f"{{{', '.join(map(str, item))}}}" if isinstance(item, tuple) else str(item) for item in operands
        )
        text = _OPERAND.sub(lambda _: next(texts), self.syntax)
        return Instruction(text, b"".join(half.to_bytes(2, "little") for half in halves))


def _field(kind: str, operand: Operand, width: int) -> int | None:
    match kind[0], operand:
        case "r" | "R", Register(number) if operand not in (SP, PC):
            return number
        case "s", Register() if operand == SP:
            return 0
        case "n", int(value) if value % int(kind[1:] or 1) == 0:
            return value // int(kind[1:] or 1)
        case "f", int(distance):
            return distance // 2
        case "d", int(distance) if -(1 << width) <= distance < 1 << width:
            return distance // 2 % (1 << width)
        case "l", tuple(registers) if list(registers) == sorted(set(registers)):
            ninth = int(kind[1:] or 16)
            if width == 16 and len(registers) < 2:
                return None
            if width == 16 or all(register.is_low or register.number == ninth for register in registers):
                return sum(
                    1 << (8 if register.number == ninth else register.number) for register in registers
                )
    return None


@cache
def forms(dsp: bool) -> dict[str, list[Form]]:
    """The forms of each mnemonic. A wide form goes by the name of the narrow one."""
    by_mnemonic: dict[str, list[Form]] = {}
    for syntax, bits in (THUMB_1 | THUMB_2 if dsp else THUMB_1).items():
        by_mnemonic.setdefault(syntax.split()[0].removesuffix(".w"), []).append(Form(syntax, bits))
    return by_mnemonic


@cache
def encode(dsp: bool, mnemonic: str, *operands: Operand) -> Instruction | None:
    return next(filter(None, (form.encode(operands) for form in forms(dsp).get(mnemonic, ()))), None)


class Assembler:
    def __init__(self, dsp: bool) -> None:
        self.dsp = dsp
        self.items: list[Item] = []
        self.may_use_lr = True  # for jumps that are too far for Thumb-1

    def attempt(self, mnemonic: str, *operands: Operand) -> bool:
        instruction = encode(self.dsp, mnemonic, *operands)
        if instruction:
            self.items.append(instruction)
        return instruction is not None

    def __call__(self, mnemonic: str, *operands: Operand) -> None:
        if not self.attempt(mnemonic, *operands):
            raise ValueError(f"This CPU has no {mnemonic} for {', '.join(map(str, operands))}.")

    def flags_tell_of(self, register: Register) -> bool:
        """Whether the last instruction set the zero flag by this register, and nothing jumps past it."""
        last = next((item for item in reversed(self.items) if not isinstance(item, Passes | str)), None)
        return isinstance(last, Instruction) and re.match(f"[a-z]{{3}}s {register},", last.text) is not None

    def place(self, label: Label | None = None) -> Label:
        self.items.append(label := label or Label())
        return label

    def comment(self, text: str) -> None:
        self.items.append(text)

    def branch(self, label: Label, condition: str = "") -> None:
        jumps = {"b": 2, "bl": 4} if self.may_use_lr else {"b": 2}  # with their sizes
        ways: list[_Way] = [[(jump,)] for jump in jumps]
        if condition:
            # Past a conditional branch's reach, the opposite one skips a jump.
            skip = f"b{_INVERSE[condition]}"
            ways = [[(f"b{condition}",)]]
            for jump, size in jumps.items():
                ways.append([(skip, size - 2), (jump,)])
        self.items.append(_Branch(ways, label))

    def branch_if_zero(self, register: Register, label: Label) -> None:
        if self.dsp:
            self.items.append(_Branch([[("cbz", register)], [("cmp", register, 0), ("beq",)]], label))
        else:
            self("cmp", register, 0)
            self.branch(label, "eq")

    def call(self, label: Label) -> None:
        self.items.append(_Branch([[("bl",)]], label))

    @contextmanager
    def counted(self, passes: Passes) -> Iterator[None]:
        self.items.append(passes)
        yield
        self.items.append(END)

    def finish(self) -> Assembly:
        while self._grow():
            pass
        code, lines, passes, nested = bytearray(), [], [], [1]
        for item in self.items:
            if isinstance(item, str):
                lines.append(f"\n@ {item}")
            elif item is END:
                nested.pop()
            elif isinstance(item, Passes):
                nested.append(nested[-1] * item.times)
            for instruction in _instructions(item):
                passes.append(nested[-1])
                text = instruction.text
                if isinstance(item, _Branch) and text.startswith(("b", "cbz")):
                    start, _, distance = text.rpartition(" ")
                    text = f"{start} {len(code) + 4 + int(distance):#06x}"
                lines.append(f"{len(code):#06x}    {text}")
                code += instruction.code
        return Assembly(bytes(code), "\n".join(lines) + "\n", tuple(passes))

    def _grow(self) -> bool:
        """Encode every branch for the present layout, and tell whether that changed the layout."""
        starts = list(accumulate(map(_size, self.items), initial=0))
        labels = {
            item: start for item, start in zip(self.items, starts, strict=False) if isinstance(item, Label)
        }
        changed = False
        for item, start in zip(self.items, starts, strict=False):
            if isinstance(item, _Branch):
                before = _size(item)
                while not self._reach(item, labels[item.label] - start):
                    del item.ways[0]
                changed |= _size(item) != before
        return changed

    def _reach(self, branch: _Branch, distance: int) -> bool:
        if not branch.ways:
            raise ValueError("A branch cannot reach its label.")
        *fixed, jump = branch.ways[0]
        chosen = [encode(self.dsp, *step) for step in fixed]
        chosen.append(encode(self.dsp, *jump, distance - 4 - 2 * len(fixed)))
        if all(chosen):
            branch.chosen = list(filter(None, chosen))
        return all(chosen)


def _instructions(item: Item) -> list[Instruction]:
    if isinstance(item, _Branch):
        return item.chosen
    return [item] if isinstance(item, Instruction) else []


def _size(item: Item) -> int:
    if isinstance(item, _Branch):
        return sum(len(instruction.code) for instruction in item.chosen) or 2
    return len(item.code) if isinstance(item, Instruction) else 0
