"""Xtensa with register windows, as in the ESP32, S2 and S3: instructions and calling convention.

The three chips report one architecture, so the table has only what all of them have. The S2 lacks
zero-overhead loops and MAC16. Constants are built in registers, which spares the code a literal pool.
"""

from spikelet.compiler.bounds import Cell
from spikelet.kernels.assembler import Step
from spikelet.kernels.encoding import InstructionSet, Register
from spikelet.kernels.expressions import ARENA, Binary, Expression, Operator
from spikelet.kernels.machine import STACK_SLOTS
from spikelet.kernels.native_module import Architecture
from spikelet.kernels.risc.three_address import signed_word
from spikelet.kernels.risc.tiled import TiledCode

A = tuple(map(Register, range(16)))
RETURN_ADDRESS, SP = A[:2]

_REGISTER_OPERATIONS = {  # op2 and op1
    "and": "0001 0000",
    "or": "0010 0000",
    "xor": "0011 0000",
    "add": "1000 0000",
    "addx2": "1001 0000",
    "addx4": "1010 0000",
    "addx8": "1011 0000",
    "sub": "1100 0000",
    "mull": "1000 0010",
    "quou": "1100 0010",
}
_TABLE = {
    "mov.n {r}, {r}": "0000 bbbb aaaa 1101",
    "movi.n {r}, {small}": "b[3:0] aaaa 0 b[6:4] 1100",
    "add.n {r}, {r}, {r}": "aaaa bbbb cccc 1010",
    "addi.n {r}, {r}, {step}": "aaaa bbbb cccc 1011",
    "l32i.n {r}, {r}, {n4}": "cccc bbbb aaaa 1000",
    "s32i.n {r}, {r}, {n4}": "cccc bbbb aaaa 1001",
    "retw.n": "1111 0000 0001 1101",
    "movi {r}, {i}": "b[7:0] 1010 b[11:8] aaaa 0010",
    "addi {r}, {r}, {i}": "cccccccc 1100 bbbb aaaa 0010",
    "addmi {r}, {r}, {i256}": "cccccccc 1101 bbbb aaaa 0010",
    "l8ui {r}, {r}, {n}": "cccccccc 0000 bbbb aaaa 0010",
    "l16si {r}, {r}, {n2}": "cccccccc 1001 bbbb aaaa 0010",
    "l32i {r}, {r}, {n4}": "cccccccc 0010 bbbb aaaa 0010",
    "s8i {r}, {r}, {n}": "cccccccc 0100 bbbb aaaa 0010",
    "s16i {r}, {r}, {n2}": "cccccccc 0101 bbbb aaaa 0010",
    "s32i {r}, {r}, {n4}": "cccccccc 0110 bbbb aaaa 0010",
    "slli {r}, {r}, {left}": "000 c[4] 0001 aaaa bbbb c[3:0] 0000",
    "srai {r}, {r}, {n}": "001 c[4] 0001 aaaa c[3:0] bbbb 0000",
    "srli {r}, {r}, {n}": "0100 0001 aaaa cccc bbbb 0000",
    "extui {r}, {r}, {n}, {width}": "dddd 010 c[4] aaaa c[3:0] bbbb 0000",
    "sext {r}, {r}, {sign}": "0010 0011 aaaa bbbb cccc 0000",
    "ssl {r}": "0100 0000 0001 aaaa 0000 0000",
    "ssr {r}": "0100 0000 0000 aaaa 0000 0000",
    "sll {r}, {r}": "1010 0001 aaaa bbbb 0000 0000",
    "srl {r}, {r}": "1001 0001 aaaa 0000 bbbb 0000",
    "sra {r}, {r}": "1011 0001 aaaa 0000 bbbb 0000",
    "j {i}": "a[17:0] 00 0110",
    "entry {r}, {n8}": "b[11:0] aaaa 0011 0110",
    "callx8 {r}": "0000 0000 0000 aaaa 1110 0000",
}
_TABLE |= {
    f"{name} {{r}}, {{r}}, {{r}}": f"{operation} aaaa bbbb cccc 0000"
    for name, operation in _REGISTER_OPERATIONS.items()
}
for _name, (_of_registers, _of_constant) in {
    "beq": ("0001", "00"),
    "bne": ("1001", "01"),
    "blt": ("0010", "10"),
    "bge": ("1010", "11"),
}.items():
    _TABLE[f"{_name} {{r}}, {{r}}, {{i}}"] = f"cccccccc {_of_registers} aaaa bbbb 0111"
    _TABLE[f"{_name}z {{r}}, {{i}}"] = f"b[11:0] aaaa {_of_constant} 01 0110"
    _TABLE[f"{_name}i {{r}}, {{common}}, {{i}}"] = f"cccccccc bbbb aaaa {_of_constant} 10 0110"

_COMMON_NUMBERS = -1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 32, 64, 128, 256
XTENSA = InstructionSet(
    _TABLE,
    [f"a{number}" for number in range(len(A))],
    kinds={
        "r": A,
        "small": (*range(96), *range(-32, 0)),
        "step": (-1, *range(1, 16)),
        "left": (None, *range(31, 0, -1)),
        "width": tuple(range(1, 17)),
        "sign": tuple(range(7, 23)),
        "common": _COMMON_NUMBERS,
    },
    branch_origin=4,
)

_OPERATIONS: dict[Operator, str] = {"+": "add", "-": "sub", "*": "mull", "&": "and", "|": "or", "^": "xor"}
_SHIFTS: dict[Operator, tuple[str, str]] = {"<<": ("ssl", "sll"), ">>": ("ssr", "sra"), ">>>": ("ssr", "srl")}
_WIDEST_FIELD = 16  # bits that `extui` takes
_WINDOW_SPILL_BYTES = 32  # at the top of a frame, for the CPU to save register windows in
_FRAME_BYTES = -(-4 * (STACK_SLOTS + 1) // 16) * 16 + _WINDOW_SPILL_BYTES


class Xtensa(TiledCode):
    instructions, architecture = XTENSA, Architecture.XTENSAWIN
    general = (*(register for register in A[2:] if register.number != ARENA.number), RETURN_ADDRESS)
    preserved = (RETURN_ADDRESS,)
    parameters, outgoing = A[2:6], A[10:14]
    result, stack_pointer = A[2], SP
    loads = {Cell.U8: "l8ui", Cell.I16: "l16si", Cell.I32: "l32i"}  # noqa: RUF012
    stores = {Cell.U8: "s8i", Cell.I16: "s16i", Cell.I32: "s32i"}  # noqa: RUF012
    divider = "quou"
    jumps, branch_bytes = ("j",), 3
    # Executable RAM is scarce.
    unroll, unroll_whole, turn_sums, shape_price = 4, 8, 88, 120
    module_limit = 8 * 1024

    def _move(self, target: Register, source: Register) -> None:
        self.asm("mov", target, source)

    def _load_constant(self, register: Register, number: int) -> None:
        if self.asm.attempt("movi", register, number):
            return
        zeros = (number & -number).bit_length() - 1
        if XTENSA.encode("movi", register, number >> zeros):
            self.asm("movi", register, number >> zeros)
            self.asm("slli", register, register, zeros)
            return
        low = signed_word(number, 8)
        if XTENSA.encode("addmi", register, register, number - low):
            self.asm("movi", register, low)
            self.asm("addmi", register, register, number - low)
            return
        self._load_constant(register, signed_word(number - low) >> 8)
        self.asm("slli", register, register, 8)
        if low:
            self.asm("addi", register, register, low)

    def _immediate_steps(self, operator: Operator, number: int) -> list[Step] | None:
        match operator:
            case "+":
                low = signed_word(number, 8)
                steps: list[Step] = [("addmi", number - low), ("addi", low)]
                fits = XTENSA.encode("addmi", SP, SP, number - low)
                return [step for step in steps if step[1]] if fits else None
            case "&" if 0 < number < 1 << _WIDEST_FIELD and number & (number + 1) == 0:
                return [("extui", 0, number.bit_length())]
            case ">>>":
                return [("srli", number) if number < _WIDEST_FIELD else ("extui", number, 32 - number)]
            case "<<" | ">>":
                return [("slli" if operator == "<<" else "srai", number)]
        return None

    def _binary(self, value: Binary, into: Register | None) -> Register:
        """Two pairs of operations are one instruction each: indexing a table, and extending a sign."""
        match value:
            case Binary("+", start, Binary("<<", index, 1 | 2 | 3 as shift)) | Binary(
                "+", Binary("<<", index, 1 | 2 | 3 as shift), Expression() as start
            ):
                scaled, added = self._evaluate(index), self._evaluate(start)
                result = self.registers.destination(into, scaled, added)
                self.asm(f"addx{1 << shift}", result, scaled, added)
            case Binary(">>", Binary("<<", Expression() as operand, 16), 16):
                source = self._evaluate(operand)
                self.asm("sext", result := self.registers.destination(into, source), source, 15)
            case _:
                return super()._binary(value, into)
        return result

    def _operate(self, operator: Operator, target: Register, left: Register, right: Register) -> None:
        if operator in _SHIFTS:
            set_amount, shift = _SHIFTS[operator]
            self.asm(set_amount, right)
            self.asm(shift, target, left)
        else:
            self.asm(_OPERATIONS[operator], target, left, right)

    def _immediate_branch(self, branch: str, left: Register, number: int) -> Step | None:
        if number == 0:
            return f"{branch}z", left
        return (f"{branch}i", left, number) if number in _COMMON_NUMBERS else None

    def _near_part(self, offset: int) -> int:
        return offset % 256  # `addmi` adds the rest

    def _call(self, address: Register) -> None:
        self.asm("callx8", address)

    def _open_frame(self) -> None:
        self.asm("entry", SP, _FRAME_BYTES)

    def _close_frame(self) -> None:
        self.asm("retw")
