"""The Thumb instructions that compute an expression, in the registers that no variable holds."""

from spikelet.compiler.bounds import Cell
from spikelet.kernels.allocator import Allocator
from spikelet.kernels.encoding import Register
from spikelet.kernels.expressions import Binary, Memory, Rectified, Value, Variable, split_offset
from spikelet.kernels.thumb.branches import ThumbAssembler
from spikelet.kernels.thumb.instructions import LOW, SP

DSP_REACH = 4096  # of a load or a store in Thumb-2, in bytes

_IN_PLACE = {"*": "muls", "&": "ands", "|": "orrs", "^": "eors", "<<": "lsls", ">>": "asrs"}
_SHIFTS = {"<<": "lsls", ">>": "asrs", ">>>": "lsrs"}
_UNARY = {("&", 0xFF): "uxtb", ("&", 0xFFFF): "uxth", ("^", -1): "mvns"}
_LOADS = {Cell.U8: "ldrb", Cell.I16: "ldrsh", Cell.I32: "ldr"}
_STORES = {Cell.U8: "strb", Cell.I16: "strh", Cell.I32: "str"}


class Selector:
    def __init__(self, asm: ThumbAssembler, registers: Allocator) -> None:
        self.asm, self._registers = asm, registers

    def in_low_register(self, value: Value) -> Register:
        return self._lowered(self.evaluate(value))

    def _lowered(self, register: Register) -> Register:
        if register in LOW:
            return register
        self.asm("mov", low := self._registers.take_scratch(), register)
        return low

    def evaluate(self, value: Value, into: Register | None = None) -> Register:
        """The register that holds `value`. Only the last instruction writes `into`."""
        match value:
            case int():
                return self._constant(value, into or self._registers.take_scratch())
            case Variable(number):
                if into and into.number != number:
                    self.asm("mov", into, Register(number))
                return into or Register(number)
            case Memory():
                return self._load(value, into)
            case Rectified(Binary(">>", operand, int(shift))) if self.asm.dsp:
                register = self.evaluate(operand)
                self.asm("usat", result := self._registers.destination(into, register), register, shift)
                return result
            case Rectified(operand):
                register = self.evaluate(operand, into or self._registers.take_scratch())
                if not self.asm.attempt("usat", register, register):
                    self.asm("asrs", sign := self._registers.take_scratch(), register, 31)
                    self.asm("bics", register, sign)
                return register
            case Binary(right=int(number)):
                return self._with_constant(value.operator, self.evaluate(value.left), number, into)
            case Binary():
                return self._binary(
                    value.operator, self.evaluate(value.left), self.evaluate(value.right), into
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
            rest = 0 if value >> _trailing_zeros(value) < 256 else value & 0xFF
            shift = _trailing_zeros(value - rest)
            asm("lsls", register, self._constant(value >> shift, register), shift)
            if rest:
                asm("adds", register, rest)
        return register

    def _with_constant(self, operator: str, left: Register, number: int, into: Register | None) -> Register:
        asm = self.asm
        if operator == "+":
            add, wide = ("adds", "addw") if number > 0 else ("subs", "subw")
            result = self._registers.destination(into, left)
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
            result = self._registers.destination(into, left := self._lowered(left))
            if operator in _SHIFTS:
                asm(_SHIFTS[operator], result, left, number)
            else:
                asm(_UNARY[operator, number], result, left)
            return result
        return self._binary(operator, left, self.evaluate(number), into)

    def _binary(self, operator: str, left: Register, right: Register, into: Register | None) -> Register:
        asm = self.asm
        if operator == "+" and not (left in LOW and right in LOW):
            result = self._registers.destination(into, left, right)
            if result not in (left, right):
                if asm.attempt("add", result, left, right):
                    return result
                asm("mov", result, left)
            asm("add", result, left if result == right else right)
            return result
        left, right = self._lowered(left), self._lowered(right)
        if operator in "+-":
            asm(
                "adds" if operator == "+" else "subs",
                result := self._registers.destination(into, left, right),
                left,
                right,
            )
            return result
        if operator in "*&|^" and (into == right or (into != left and self._registers.is_scratch(right))):
            left, right = right, left
        overwrites_right = into == right and into != left
        result = self._registers.destination(None if overwrites_right else into, left)
        if result != left:
            asm("mov", result, left)
        asm(_IN_PLACE[operator], result, right)
        if right != result:
            self._registers.release(right)
        return self.evaluate(Variable(result.number), into)

    def _load(self, memory: Memory, into: Register | None) -> Register:
        asm, mnemonic = self.asm, _LOADS[memory.cell]
        pointer, offset = split_offset(memory.address)
        if not offset and isinstance(pointer, Binary) and pointer.operator == "+":
            base, index = self.in_low_register(pointer.left), self.in_low_register(pointer.right)
            asm(mnemonic, result := self._registers.destination(into, base, index), base, index)
            return result
        # Thumb-1 has no signed load with an offset.
        extend = memory.cell is Cell.I16 and not asm.dsp
        base, offset = self._reachable(memory)
        asm("ldrh" if extend else mnemonic, result := self._registers.destination(into, base), base, offset)
        if extend:
            asm("sxth", result, result)
        return result

    def store(self, memory: Memory, register: Register) -> None:
        self.asm(_STORES[memory.cell], register, *self._reachable(memory))

    def _reachable(self, memory: Memory) -> tuple[Register, int]:
        """A base, and an offset that one instruction can hold."""
        pointer, offset = split_offset(memory.address)
        if pointer == Variable(SP.number):
            return SP, offset
        if 0 <= offset < (DSP_REACH if self.asm.dsp else 32 * memory.cell.size):
            return self.evaluate(pointer) if self.asm.dsp else self.in_low_register(pointer), offset
        return self.in_low_register(memory.address), 0


def _trailing_zeros(number: int) -> int:
    return (number & -number).bit_length() - 1
