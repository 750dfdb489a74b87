"""RV32IMC, as in the ESP32-C3 and C6 and the RP2350's Hazard3 cores: instructions and calling convention."""

from spikelet.compiler.bounds import Cell
from spikelet.kernels.assembler import Route, Step
from spikelet.kernels.encoding import InstructionSet, Register
from spikelet.kernels.expressions import Operator
from spikelet.kernels.machine import STACK_SLOTS
from spikelet.kernels.native_module import Architecture
from spikelet.kernels.risc.three_address import signed_word
from spikelet.kernels.risc.tiled import TiledCode

_NAMES = "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6"
X = tuple(map(Register, range(32)))
ZERO, RA, SP = X[:3]
A0 = X[10]

_REGISTER_OPERATIONS = {  # funct7 and funct3
    "add": ("0000000", "000"),
    "sub": ("0100000", "000"),
    "sll": ("0000000", "001"),
    "xor": ("0000000", "100"),
    "srl": ("0000000", "101"),
    "sra": ("0100000", "101"),
    "or": ("0000000", "110"),
    "and": ("0000000", "111"),
    "mul": ("0000001", "000"),
    "mulh": ("0000001", "001"),
    "divu": ("0000001", "101"),
}
_TABLE = {
    "c.li {nonzero}, {i}": "010 b aaaaa bbbbb 01",
    "c.mv {nonzero}, {nonzero}": "1000 aaaaa bbbbb 10",
    "c.add {nonzero}, {nonzero}": "1001 aaaaa bbbbb 10",
    "c.addi {nonzero}, {i}": "000 b aaaaa bbbbb 01",
    "c.slli {nonzero}, {shift}": "0000 aaaaa bbbbb 10",
    "c.lw {popular}, {c:n4}({b:popular})": "010 c[3:1] bbb c[0] c[4] aaa 00",
    "c.sw {popular}, {c:n4}({b:popular})": "110 c[3:1] bbb c[0] c[4] aaa 00",
    "c.lwsp {nonzero}, {c:n4}({b:sp})": "010 c[3] aaaaa c[2:0] c[5:4] 10",
    "c.swsp {r}, {c:n4}({b:sp})": "110 c[3:0] c[5:4] aaaaa 10",
    "c.lui {not_sp}, {upper}": "0110 aaaaa bbbbb 01",
    "c.srli {popular}, {shift}": "1000 00 aaa bbbbb 01",
    "c.srai {popular}, {shift}": "1000 01 aaa bbbbb 01",
    "c.andi {popular}, {i}": "100 b 10 aaa bbbbb 01",
    "c.sub {popular}, {popular}": "100011 aaa 00 bbb 01",
    "c.xor {popular}, {popular}": "100011 aaa 01 bbb 01",
    "c.or {popular}, {popular}": "100011 aaa 10 bbb 01",
    "c.and {popular}, {popular}": "100011 aaa 11 bbb 01",
    "c.j {i2}": "101 a[10] a[3] a[8:7] a[9] a[5] a[6] a[2:0] a[4] 01",
    "c.beqz {popular}, {i2}": "110 b[7] b[3:2] aaa b[6:5] b[1:0] b[4] 01",
    "c.bnez {popular}, {i2}": "111 b[7] b[3:2] aaa b[6:5] b[1:0] b[4] 01",
    "c.jr {nonzero}": "1000 aaaaa 00000 10",
    "lui {r}, {n}": "b[19:0] aaaaa 0110111",
    "addi {r}, {r}, {i}": "c[11:0] bbbbb 000 aaaaa 0010011",
    "xori {r}, {r}, {i}": "c[11:0] bbbbb 100 aaaaa 0010011",
    "ori {r}, {r}, {i}": "c[11:0] bbbbb 110 aaaaa 0010011",
    "andi {r}, {r}, {i}": "c[11:0] bbbbb 111 aaaaa 0010011",
    "slli {r}, {r}, {n}": "0000000 ccccc bbbbb 001 aaaaa 0010011",
    "srli {r}, {r}, {n}": "0000000 ccccc bbbbb 101 aaaaa 0010011",
    "srai {r}, {r}, {n}": "0100000 ccccc bbbbb 101 aaaaa 0010011",
    "lbu {r}, {c:i}({b:r})": "c[11:0] bbbbb 100 aaaaa 0000011",
    "lh {r}, {c:i}({b:r})": "c[11:0] bbbbb 001 aaaaa 0000011",
    "lw {r}, {c:i}({b:r})": "c[11:0] bbbbb 010 aaaaa 0000011",
    "sb {r}, {c:i}({b:r})": "c[11:5] aaaaa bbbbb 000 c[4:0] 0100011",
    "sh {r}, {c:i}({b:r})": "c[11:5] aaaaa bbbbb 001 c[4:0] 0100011",
    "sw {r}, {c:i}({b:r})": "c[11:5] aaaaa bbbbb 010 c[4:0] 0100011",
    "jal zero, {i2}": "a[19] a[9:0] a[10] a[18:11] 00000 1101111",
    "c.jalr {nonzero}": "1001 aaaaa 00000 10",
}
_TABLE |= {
    f"{name} {{r}}, {{r}}, {{r}}": f"{funct7} ccccc bbbbb {funct3} aaaaa 0110011"
    for name, (funct7, funct3) in _REGISTER_OPERATIONS.items()
}
_TABLE |= {
    f"{name} {{r}}, {{r}}, {{i2}}": f"c[11] c[9:4] bbbbb aaaaa {funct3} c[3:0] c[10] 1100011"
    for name, funct3 in {"beq": "000", "bne": "001", "blt": "100", "bge": "101"}.items()
}
RV32 = InstructionSet(
    _TABLE,
    _NAMES.split(),
    kinds={
        "r": X,
        "nonzero": (None, *X[1:]),
        "not_sp": (None, RA, None, *X[3:]),
        "sp": (SP,),
        "popular": X[8:16],
        "shift": (None, *range(1, 32)),
        "upper": (None, *range(1, 32)),
    },
    branch_origin=0,
)

_OPERATIONS: dict[Operator, str] = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "sll",
    ">>": "sra",
    ">>>": "srl",
}
_IMMEDIATE_BITS = 12
_CALLEE_SAVED = (*X[8:10], *X[18:28], RA)
_FRAME_BYTES = -(-4 * (STACK_SLOTS + len(_CALLEE_SAVED)) // 16) * 16


class Rv32(TiledCode):
    instructions, architecture = RV32, Architecture.RV32IMC
    general = (A0, *X[12:18], *X[5:8], *X[28:], *_CALLEE_SAVED)
    preserved = _CALLEE_SAVED
    parameters = outgoing = X[10:14]
    result, stack_pointer, zero = A0, SP, ZERO
    loads = {Cell.U8: "lbu", Cell.I16: "lh", Cell.I32: "lw"}  # noqa: RUF012
    stores = {Cell.U8: "sb", Cell.I16: "sh", Cell.I32: "sw"}  # noqa: RUF012
    divider, high_multiplier = "divu", "mulh"
    jumps, branch_bytes = ("j", "jal"), 4
    unroll, unroll_whole, unroll_varied, turn_sums = 8, 24, 64, 128

    def __init__(self, compact: bool = False) -> None:
        super().__init__(compact)
        if compact:
            self.unroll, self.unroll_whole = 4, 4

    def _move(self, target: Register, source: Register) -> None:
        self.asm("mv", target, source)

    def _load_constant(self, register: Register, number: int) -> None:
        low = signed_word(number, _IMMEDIATE_BITS)
        if number != low:
            self.asm("lui", register, (number - low) % (1 << 32) >> _IMMEDIATE_BITS)
            if low:
                self._shortest("addi", register, register, low)
        elif not self.asm.attempt("li", register, number):
            self.asm("addi", register, ZERO, number)

    def _immediate_steps(self, operator: Operator, number: int) -> list[Step] | None:
        mnemonic = _OPERATIONS[operator] + "i"
        if RV32.encode(mnemonic, A0, A0, number):
            return [(mnemonic, number)]
        if operator == "+" and abs(number) < (1 << _IMMEDIATE_BITS) - 1:
            return [("addi", number // 2), ("addi", number - number // 2)]
        return None

    def _operate(self, operator: Operator, target: Register, left: Register, right: Register) -> None:
        if operator in "+&|^" and target == right:
            left, right = right, left
        self._shortest(_OPERATIONS[operator], target, left, right)

    def _short_branches(self, step: Step) -> list[Route]:
        mnemonic, left, right = step
        return [[(f"{mnemonic}z", left)]] if right == ZERO and mnemonic in ("beq", "bne") else []

    def _near_part(self, offset: int) -> int:
        return signed_word(offset, _IMMEDIATE_BITS)

    def _call(self, address: Register) -> None:
        with self.claiming(RA):
            self.asm("jalr", address)

    def _open_frame(self) -> None:
        self.asm("addi", SP, SP, -_FRAME_BYTES)

    def _close_frame(self) -> None:
        self.asm("addi", SP, SP, _FRAME_BYTES)
        self.asm("jr", RA)
