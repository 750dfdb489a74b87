"""The assembler for Thumb, with the ways that its branches reach a label."""

import re

from spikelet.kernels.assembler import Assembler, Label, Passes, Route
from spikelet.kernels.encoding import Instruction, Register
from spikelet.kernels.thumb.instructions import CONDITIONS, THUMB_1, THUMB_2

_INVERSE = {
    name: other for name, code in CONDITIONS.items() for other, its in CONDITIONS.items() if its == code ^ 1
}


class ThumbAssembler(Assembler):
    def __init__(self, dsp: bool) -> None:
        super().__init__(THUMB_2 if dsp else THUMB_1)
        self.dsp = dsp
        self.may_use_lr = True  # for jumps that are too far for Thumb-1

    def flags_tell_of(self, register: Register) -> bool:
        """Whether the last instruction set the zero flag by this register, and nothing jumps past it."""
        last = next((item for item in reversed(self.items) if not isinstance(item, Passes | str)), None)
        sets_flags = f"[a-z]{{3}}s {self.instructions.spell(register)},"
        return isinstance(last, Instruction) and re.match(sets_flags, last.text) is not None

    def branch(self, label: Label, condition: str = "") -> None:
        jumps = {"b": 2, "bl": 4} if self.may_use_lr else {"b": 2}  # with their sizes
        routes: list[Route] = [[(jump,)] for jump in jumps]
        if condition:
            # Past a conditional branch's reach, the opposite one skips a jump.
            skip = f"b{_INVERSE[condition]}"
            routes = [[(f"b{condition}",)]]
            for jump, size in jumps.items():
                routes.append([(skip, size - 2), (jump,)])
        self.reach(label, *routes, is_jump=self.may_use_lr and not condition)

    def branch_if_zero(self, register: Register, label: Label) -> None:
        if self.dsp:
            self.reach(label, [("cbz", register)], [("cmp", register, 0), ("beq",)])
        else:
            self("cmp", register, 0)
            self.branch(label, "eq")

    def call(self, label: Label) -> None:
        self.reach(label, [("bl",)])
