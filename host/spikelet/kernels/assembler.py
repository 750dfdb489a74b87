"""The assembler of every back end. It yields position-independent code, and refuses what the CPU lacks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from spikelet.kernels.encoding import Instruction, InstructionSet, Operand

Step = tuple[Any, ...]  # a mnemonic and its operands
Route = list[Step]  # instructions that reach a label, of which the last lacks only its distance


class OutOfReach(ValueError):
    pass


class Label:
    pass


@dataclass
class _Branch:
    """Starts as the shortest of its routes to the label, and grows until one reaches."""

    routes: list[Route]
    label: Label
    is_jump: bool  # whether it always goes there, and never comes back
    chosen: list[Instruction] = field(default_factory=list)
    size: int = 2


@dataclass
class Passes:
    """Until the matching `END`, a step runs each instruction this many times more often, at most."""

    times: int


END = Passes(1)
OR = Passes(1)  # before an `END`, it parts two stretches of which a step runs only one

Item = Instruction | Label | _Branch | Passes | str


@dataclass(frozen=True)
class Assembly:
    code: bytes
    listing: str
    outline: tuple[Passes | None, ...]  # None stands for an instruction

    def dearest_step(self, prices: Iterable[int]) -> int:
        """An upper bound on a step's cost, given each instruction's."""
        outline, price = iter(self.outline), iter(prices)

        def up_to_its_end() -> int:
            ways = [0]
            for mark in outline:
                if mark is END:
                    break
                if mark is OR:
                    ways.append(0)
                else:
                    ways[-1] += next(price) if mark is None else mark.times * up_to_its_end()
            return max(ways)

        return up_to_its_end()


class Assembler:
    def __init__(self, instructions: InstructionSet) -> None:
        self.instructions = instructions
        self.items: list[Item] = []

    def attempt(self, mnemonic: str, *operands: Operand) -> bool:
        instruction = self.instructions.encode(mnemonic, *operands)
        if instruction:
            self.items.append(instruction)
        return instruction is not None

    def __call__(self, mnemonic: str, *operands: Operand) -> None:
        if not self.attempt(mnemonic, *operands):
            spelled = ", ".join(map(self.instructions.spell, operands))
            raise ValueError(f"This CPU has no {mnemonic} for {spelled}.")

    def place(self, label: Label | None = None) -> Label:
        self.items.append(label := label or Label())
        return label

    def comment(self, text: str) -> None:
        self.items.append(text)

    def reach(self, label: Label, *routes: Route, is_jump: bool = False) -> None:
        """Go to `label` by the first of the `routes` that reaches it."""
        self.items.append(_Branch(list(routes), label, is_jump))

    @contextmanager
    def counted(self, passes: Passes) -> Iterator[None]:
        self.items.append(passes)
        yield
        self.items.append(END)

    @contextmanager
    def diverted(self, items: list[Item]) -> Iterator[None]:
        """Add the block's code to `items`, out of line."""
        in_line, self.items = self.items, []
        yield
        items += self.items
        self.items = in_line

    def finish(self) -> Assembly:
        self._shorten_jumps_to_jumps()
        while self._relax():
            pass
        code, lines = bytearray(), []
        outline: list[Passes | None] = []
        for item in self.items:
            if isinstance(item, str):
                lines.append(f"\n// {item}")
            elif isinstance(item, Passes):
                outline.append(item)
            for instruction in _instructions(item):
                outline.append(None)
                text = instruction.text
                if isinstance(item, _Branch) and text.removeprefix("c.").startswith(("b", "cbz", "j")):
                    start, _, distance = text.rpartition(" ")
                    text = f"{start} {len(code) + self.instructions.branch_origin + int(distance):#06x}"
                lines.append(f"{len(code):#06x}    {text}")
                code += instruction.code
        return Assembly(bytes(code), "\n".join(lines) + "\n", tuple(outline))

    def _shorten_jumps_to_jumps(self) -> None:
        onward: dict[Label, Label] = {}
        ahead: Label | None = None  # where the next instruction jumps to
        for item in reversed(self.items):
            if isinstance(item, _Branch) and item.is_jump:
                ahead = item.label = onward.get(item.label, item.label)
            elif isinstance(item, _Branch | Instruction):
                ahead = None
            elif isinstance(item, Label) and ahead:
                onward[item] = ahead

    def _relax(self) -> bool:
        """Encode every branch for the present layout, and tell whether that changed the layout."""
        placed = list(zip(self.items, accumulate(map(_size, self.items), initial=0), strict=False))
        labels = {item: start for item, start in placed if isinstance(item, Label)}
        changed = False
        for item, start in placed:
            if isinstance(item, _Branch):
                while not self._encode(item, labels[item.label] - start):
                    del item.routes[0]
                size = sum(len(instruction.code) for instruction in item.chosen)
                changed |= size != item.size
                item.size = size
        return changed

    def _encode(self, branch: _Branch, distance: int) -> bool:
        if not branch.routes:
            raise OutOfReach("A branch cannot reach its label.")
        *steps, jump = branch.routes[0]
        before = list(filter(None, (self.instructions.encode(*step) for step in steps)))
        origin = sum(len(instruction.code) for instruction in before) + self.instructions.branch_origin
        last = self.instructions.encode(*jump, distance - origin)
        if last is None or len(before) < len(steps):
            return False
        branch.chosen = [*before, last]
        return True


def _instructions(item: Item) -> list[Instruction]:
    if isinstance(item, _Branch):
        return item.chosen
    return [item] if isinstance(item, Instruction) else []


def _size(item: Item) -> int:
    if isinstance(item, _Branch):
        return item.size
    return len(item.code) if isinstance(item, Instruction) else 0
