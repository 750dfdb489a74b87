"""The instructions that kernels use, as their syntax and their bits.

Beside the usual kinds of operand there are the stack pointer and lists of registers, of which some may hold
lr or pc as well. The first form that fits is taken.
"""

from dataclasses import dataclass

from spikelet.kernels.encoding import InstructionSet, Kind, Operand, Register

LOW = tuple(map(Register, range(8)))
SP, LR, PC = map(Register, (13, 14, 15))

CONDITIONS = {"eq": 0, "ne": 1, "hs": 2, "lo": 3, "hi": 8, "ls": 9, "ge": 10, "lt": 11, "gt": 12, "le": 13}

_THUMB_1 = {
    "movs {r}, #{n}": "00100 aaa bbbbbbbb",
    "mov {r}, {r}": "01000110 a bbbb aaa",
    "mvns {r}, {r}": "0100001111 bbb aaa",
    "rsbs {r}, {r}, #0": "0100001001 bbb aaa",
    "adds {r}, #{n}": "00110 aaa bbbbbbbb",
    "subs {r}, #{n}": "00111 aaa bbbbbbbb",
    "adds {r}, {r}, #{n}": "0001110 ccc bbb aaa",
    "subs {r}, {r}, #{n}": "0001111 ccc bbb aaa",
    "adds {r}, {r}, {r}": "0001100 ccc bbb aaa",
    "subs {r}, {r}, {r}": "0001101 ccc bbb aaa",
    "add {r}, {r}": "01000100 a bbbb aaa",
    "add {sp}, #{n4}": "101100000 bbbbbbb",
    "sub {sp}, #{n4}": "101100001 bbbbbbb",
    "muls {r}, {r}": "0100001101 bbb aaa",
    "ands {r}, {r}": "0100000000 bbb aaa",
    "eors {r}, {r}": "0100000001 bbb aaa",
    "orrs {r}, {r}": "0100001100 bbb aaa",
    "bics {r}, {r}": "0100001110 bbb aaa",
    "lsls {r}, {r}": "0100000010 bbb aaa",
    "asrs {r}, {r}": "0100000100 bbb aaa",
    "lsls {r}, {r}, #{n}": "00000 ccccc bbb aaa",
    "lsrs {r}, {r}, #{n}": "00001 ccccc bbb aaa",
    "asrs {r}, {r}, #{n}": "00010 ccccc bbb aaa",
    "sxth {r}, {r}": "1011001000 bbb aaa",
    "uxth {r}, {r}": "1011001010 bbb aaa",
    "uxtb {r}, {r}": "1011001011 bbb aaa",
    "cmp {r}, #{n}": "00101 aaa bbbbbbbb",
    "cmp {r}, {r}": "0100001010 bbb aaa",
    "cmp {high}, {high}": "01000101 a bbbb aaa",
    "ldr {r}, [{r}, #{n4}]": "01101 ccccc bbb aaa",
    "ldrh {r}, [{r}, #{n2}]": "10001 ccccc bbb aaa",
    "ldrb {r}, [{r}, #{n}]": "01111 ccccc bbb aaa",
    "ldr {r}, [{r}, {r}]": "0101100 ccc bbb aaa",
    "ldrsh {r}, [{r}, {r}]": "0101111 ccc bbb aaa",
    "ldrb {r}, [{r}, {r}]": "0101110 ccc bbb aaa",
    "ldr {r}, [{sp}, #{n4}]": "10011 aaa cccccccc",
    "str {r}, [{r}, #{n4}]": "01100 ccccc bbb aaa",
    "strh {r}, [{r}, #{n2}]": "10000 ccccc bbb aaa",
    "strb {r}, [{r}, #{n}]": "01110 ccccc bbb aaa",
    "str {r}, [{sp}, #{n4}]": "10010 aaa cccccccc",
    "ldm {r}!, {list}": "11001 aaa bbbbbbbb",
    "stm {r}!, {list}": "11000 aaa bbbbbbbb",
    "push {with_lr}": "1011010 a aaaaaaaa",
    "pop {with_pc}": "1011110 a aaaaaaaa",
    "blx {r}": "010001111 aaaa 000",
    "b {i2}": "11100 aaaaaaaaaaa",
    "bl {i2}": "11110 a aaaaaaaaaa 11111 aaaaaaaaaaa",
} | {f"b{name} {{i2}}": f"1101 {code:04b} aaaaaaaa" for name, code in CONDITIONS.items()}

_THUMB_2 = {
    "movw {r}, #{n}": "11110 b[11] 100100 b[15:12] 0 b[10:8] aaaa b[7:0]",
    "movt {r}, #{n}": "11110 b[11] 101100 b[15:12] 0 b[10:8] aaaa b[7:0]",
    "addw {r}, {r}, #{n}": "11110 c 100000 bbbb 0 ccc aaaa cccccccc",
    "subw {r}, {r}, #{n}": "11110 c 101010 bbbb 0 ccc aaaa cccccccc",
    "add.w {r}, {r}, {r}": "11101011000 0 bbbb 0000 aaaa 0000 cccc",
    "sub.w {r}, {r}, {r}": "11101011101 0 bbbb 0000 aaaa 0000 cccc",
    "add.w {r}, {r}, {r}, asr #{n}": "11101011000 0 bbbb 0ddd aaaa dd10 cccc",
    "usat {r}, #31, {r}, asr #{n}": "11110011101 0 bbbb 0ccc aaaa cc0 11111",
    "usat {r}, #31, {r}": "11110011100 0 bbbb 0000 aaaa 000 11111",
    "orr.w {r}, {r}, {r}, lsl #8": "11101010010 0 bbbb 0010 aaaa 0000 cccc",
    "orrs.w {r}, {r}, {r}": "11101010010 1 bbbb 0000 aaaa 0000 cccc",
    "sxth.w {r}, {r}": "111110100000 1111 1111 aaaa 1000 bbbb",
    "uxtb16 {r}, {r}": "111110100011 1111 1111 aaaa 1000 bbbb",
    "uxtb16 {r}, {r}, ror #{n8}": "111110100011 1111 1111 aaaa 10cc bbbb",
    "sxtb16 {r}, {r}, ror #8": "111110100010 1111 1111 aaaa 1001 bbbb",
    "mls {r}, {r}, {r}, {r}": "111110110000 bbbb dddd aaaa 0001 cccc",
    "mla {r}, {r}, {r}, {r}": "111110110000 bbbb dddd aaaa 0000 cccc",
    "smlabb {r}, {r}, {r}, {r}": "111110110001 bbbb dddd aaaa 0000 cccc",
    "smlatb {r}, {r}, {r}, {r}": "111110110001 bbbb dddd aaaa 0010 cccc",
    "smlad {r}, {r}, {r}, {r}": "111110110010 bbbb dddd aaaa 0000 cccc",
    "usada8 {r}, {r}, {r}, {r}": "111110110111 bbbb dddd aaaa 0000 cccc",
    "ssub16 {r}, {r}, {r}": "111110101101 bbbb 1111 aaaa 0000 cccc",
    "sel {r}, {r}, {r}": "111110101010 bbbb 1111 aaaa 1000 cccc",
    "udiv {r}, {r}, {r}": "111110111011 bbbb 1111 aaaa 1111 cccc",
    "ldr.w {r}, [{r}, #{n}]": "111110001101 bbbb aaaa cccccccccccc",
    "ldrh.w {r}, [{r}, #{n}]": "111110001011 bbbb aaaa cccccccccccc",
    "ldrsh.w {r}, [{r}, #{n}]": "111110011011 bbbb aaaa cccccccccccc",
    "ldrb.w {r}, [{r}, #{n}]": "111110001001 bbbb aaaa cccccccccccc",
    "str.w {r}, [{r}, #{n}]": "111110001100 bbbb aaaa cccccccccccc",
    "strh.w {r}, [{r}, #{n}]": "111110001010 bbbb aaaa cccccccccccc",
    "strb.w {r}, [{r}, #{n}]": "111110001000 bbbb aaaa cccccccccccc",
    "ldm.w {r}!, {several}": "111010001011 aaaa bbbbbbbbbbbbbbbb",
    "stm.w {r}!, {several}": "111010001010 aaaa bbbbbbbbbbbbbbbb",
    "push.w {several}": "1110100100101101 aaaaaaaaaaaaaaaa",
    "pop.w {several}": "1110100010111101 aaaaaaaaaaaaaaaa",
    "cbz {r}, {n2}": "101100 b 1 bbbbb aaa",
    "b.w {i2}": "11110 a aaaaaaaaaa 10111 aaaaaaaaaaa",
} | {
    f"b{name}.w {{i2}}": f"11110 a[17] {code:04b} a[16:11] 10 a[17] 0 a[17] a[10:0]"
    for name, code in CONDITIONS.items()
}


@dataclass(frozen=True)
class _RegisterLists:
    """A bit for each of the `members` that is in the list."""

    members: tuple[Register, ...]
    fewest: int = 1

    def __getitem__(self, value: int) -> tuple[Register, ...] | None:
        chosen = tuple(register for bit, register in enumerate(self.members) if value >> bit & 1)
        return chosen if len(chosen) >= self.fewest else None

    def index(self, operand: Operand) -> int:
        if isinstance(operand, tuple):
            value = sum(1 << self.members.index(register) for register in operand)
            if self[value] == operand:
                return value
        raise ValueError(operand)


_ALL = tuple(map(Register, range(16)))
_GENERAL = tuple(None if register in (SP, PC) else register for register in _ALL)
_NAMES = [*(f"r{number}" for number in range(13)), "sp", "lr", "pc"]
_KINDS: dict[str, Kind] = {
    "r": _GENERAL,
    "high": _GENERAL,  # in a form that stands beside one for the low registers
    "sp": (SP,),
    "list": _RegisterLists(LOW),
    "with_lr": _RegisterLists((*LOW, LR)),
    "with_pc": _RegisterLists((*LOW, PC)),
    "several": _RegisterLists(_ALL, fewest=2),
}
THUMB_1 = InstructionSet(_THUMB_1, _NAMES, _KINDS, branch_origin=4, upper_half_first=True)
THUMB_2 = InstructionSet(_THUMB_1 | _THUMB_2, _NAMES, _KINDS, branch_origin=4, upper_half_first=True)
