"""The subroutine that multiplies by a tile: it scans the inputs, and keeps the sums in registers.

The caller passes the source, the weights, the base and the target in r0 to r3. A packed tile may also
need, in r4, the guard: the sum of the counts. Where that is not known, Thumb-1 adds it up as it scans.
For biased weights, r4 has the excess: what their bias adds to each output.
"""

from math import ceil

from spikelet.compiler.bounds import Cell
from spikelet.kernels.encoding import Register
from spikelet.kernels.expressions import ARENA, Memory, Variable, Vector
from spikelet.kernels.thumb.instructions import LOW, LR, PC, SP
from spikelet.kernels.thumb.rows import ROW, SOURCE, VALUE, DspRows, Rows, ThumbOneRows
from spikelet.kernels.thumb.statements import Statements, groups
from spikelet.kernels.tiles import EVEN_BYTES, PACKED_BIAS, Shape, Style

_ARENA = Register(ARENA.number)
SPARE = (*LOW[3:], *map(Register, range(8, 13)), LR)
MAX_SUMS = len(SPARE) - 1
_SCRATCH = tuple(register for register in SPARE if register != _ARENA)


def _kept_arguments(shape: Shape) -> list[str]:
    """Those that are still needed after the loop."""
    if shape.allowance is not None:
        return ["source", "table", "base", "target", "guard"]
    return {
        Style.PACKED: ["base", "target"],
        Style.PACKED_BYTES: ["base", "target", "guard"],
        Style.BYTES: ["base", "target", "excess"],
        Style.DUAL_BYTES: ["target", "excess"],
    }.get(shape.style, ["target"])


class Scan:
    def __init__(self, code: Statements, shape: Shape) -> None:
        self._code, self._asm, self._shape = code, code.asm, shape
        self._sums, temps = SPARE[-shape.sums :], list(SPARE[: -shape.sums])
        dsp, self._tallies = code.asm.dsp, shape.needs_total and not shape.given_total
        # Each of these lives in a register that the weights do not need, or else on the stack.
        extra = {Style.PACKED: 0, Style.PACKED_BYTES: 2}.get(shape.style, 1)  # for products and a mask
        self._held: dict[str, Register] = {}
        ends = ["end"] if shape.allowance is not None or shape.rows > shape.unroll else []
        for name in ["guard"] * self._tallies + ends:
            if len(temps) > min(shape.words, 4) + extra and not dsp:
                self._held[name] = temps.pop()
        self._temps = tuple(temp for temp in temps if temp in LOW or dsp)
        arena = ["arena"] if _ARENA in (*self._sums, *self._held.values(), *self._temps) else []
        # In the order of the registers that they are pushed from. The end only gets its place.
        self._stack = [name for name in _kept_arguments(shape) + arena + ends if name not in self._held]

    def write(self) -> None:
        code, asm, shape = self._code, self._asm, self._shape
        asm.comment(f"{shape.style.name} scan of {shape.rows} rows into {shape.outputs} outputs")
        pushed = LOW[3 - self._stack.index("target") :][: len(self._stack)]  # the target comes in r3
        if "arena" in self._stack:
            asm("mov", pushed[self._stack.index("arena")], _ARENA)
        asm("push", (*pushed, LR))
        asm.may_use_lr = False
        with code.claiming(*self._sums):
            if shape.style.is_packed:
                self._packed_scan()
            elif shape.style is Style.BYTES:
                self._byte_scan()
            elif shape.style is Style.DUAL_BYTES:
                self._dual_byte_scan()
            else:
                code.transfer("ldm", LOW[2], self._sums, self._temps)
                self._loop(shape.unroll)
                code.transfer("stm", self._fetch("target", ROW), self._sums, self._temps)
                self._return()
        asm.may_use_lr = True

    def _return(self) -> None:
        if "arena" in self._stack:
            self._asm("mov", _ARENA, self._fetch("arena", VALUE))
        self._asm("add", SP, 4 * len(self._stack))
        self._asm("pop", (PC,))

    def _stow(self, name: str, register: Register) -> None:
        if name in self._held:
            self._asm("mov", self._held[name], register)
        else:
            self._asm("str", register, SP, 4 * self._stack.index(name))

    def _fetch(self, name: str, temp: Register) -> Register:
        if name not in self._held:
            self._asm("ldr", temp, SP, 4 * self._stack.index(name))
        return self._held.get(name, temp)

    def _loop(self, unroll: int, upper: bool = False) -> None:
        code, asm, shape = self._code, self._asm, self._shape
        rows: Rows
        if asm.dsp:
            rows = DspRows(code, shape, self._sums, self._temps, upper)
        else:
            guard = 4 * self._stack.index("guard") if "guard" in self._stack else self._held.get("guard")
            tally = guard if self._tallies else None
            rows = ThumbOneRows(code, shape, self._sums, self._temps, upper, tally)
        with code.claiming(SOURCE, ROW, VALUE, *self._held.values()) as (source, _, value, *_):
            if shape.rows == unroll:
                rows.write(unroll)
                return
            code.set(value, source + shape.rows * shape.step)
            self._stow("end", VALUE)
            top = asm.place()
            with code.at_most(shape.rows // unroll):
                rows.write(unroll)
                rows.catch_up()
                code.set(source, source + unroll * shape.step)
                asm("cmp", SOURCE, self._fetch("end", VALUE))
                asm.branch(top, "ne")

    def _byte_scan(self) -> None:
        """Each sum is of a word shifted down to its own byte, so it holds the sums of the bytes above too."""
        code, shape = self._code, self._shape
        self._clear()
        self._loop(shape.unroll)
        fetched = self._fetch("base", SOURCE), self._fetch("target", ROW), self._fetch("excess", VALUE)
        with code.claiming(*fetched) as (base, target, excess), code.variables(1) as (result,):
            sums = [Variable(total.number) for total in self._sums]
            for output in range(shape.outputs):
                code.set(result, Vector(Cell.I32, base)[output] + sums[output] - excess)
                if output % 4 < 3:
                    code.set(result, result - (sums[output + 1] << 8))
                code.set(Vector(Cell.I32, target)[output], result)
        self._return()

    def _dual_byte_scan(self) -> None:
        """A lower byte's sum holds the upper byte's too, which comes out at the end, with its base."""
        code, asm, outputs = self._code, self._asm, self._sums[: self._shape.outputs]
        pairs = list(zip(self._sums[0::2], self._sums[1::2], strict=True))
        code.transfer("ldm", LOW[2], outputs, self._temps)
        asm("movw", VALUE, 1 << 8)
        for lower, upper in pairs:
            asm("mla", lower, upper, VALUE, lower)
        self._fetch("excess", VALUE)
        for lower, _ in pairs:
            asm("sub", lower, lower, VALUE)
        self._loop(self._shape.unroll)
        asm("movw", VALUE, 1 << 8)
        for lower, upper in pairs:
            asm("mls", lower, upper, VALUE, lower)
        code.transfer("stm", self._fetch("target", ROW), outputs, self._temps)
        self._return()

    def _packed_scan(self) -> None:
        code, asm = self._code, self._asm
        self._clear()
        if self._tallies:
            self._stow("guard", VALUE)
        if self._shape.style is Style.PACKED_BYTES and not asm.dsp:
            code.set(Variable(self._temps[-1].number), EVEN_BYTES)
        self._loop(self._shape.unroll)
        if self._shape.style is Style.PACKED_BYTES:
            self._separate_bytes()
        if self._shape.allowance is None:
            self._write_halves()
            self._return()
            return
        with (
            code.claiming(self._fetch("guard", VALUE)) as (counts,),
            code.when(counts <= self._shape.allowance),
            code.at_most(0),
        ):
            self._write_halves()
            self._return()

        asm.comment("The counts were too large for 16 bits: keep the sums whole, and find their upper halves")
        with code.claiming(self._fetch("base", SOURCE), self._fetch("target", ROW)) as pointers:
            base, target = (Vector(Cell.I32, pointer) for pointer in pointers)
            for output in range(self._shape.outputs):
                whole = 0 if output % 2 else Variable(self._sums[output // 2].number)
                code.set(target[output], base[output] + whole)
        self._fetch("source", SOURCE)
        self._fetch("table", ROW)
        self._clear()
        self._loop(2, upper=True)
        with code.claiming(self._fetch("target", ROW)) as (pointer,):
            for output in range(self._shape.outputs):
                place, upper = Vector(Cell.I32, pointer)[output], Variable(self._sums[output // 2].number)
                code.set(place, place + upper if output % 2 else place - (upper << 16))
        self._return()

    def _separate_bytes(self) -> None:
        """Take out the bias, and the odd bytes from the even, which leaves the sums as PACKED has them."""
        code = self._code
        with code.claiming(self._fetch("guard", VALUE)) as (counts,), code.claiming(ROW) as (correction,):
            code.set(correction, counts * -PACKED_BIAS)
            sums = [Variable(total.number) for total in self._sums]
            for even, odd in zip(sums[0::2], sums[1::2], strict=True):
                code.set(even, even + (correction - (odd << 8)))
                code.set(odd, odd + correction)

    def _write_halves(self) -> None:
        """Add each half to its base. The upper is the sum less its lower half, shifted down."""
        asm, low = self._asm, VALUE
        base, target = self._fetch("base", SOURCE), self._fetch("target", ROW)
        free = [register for register in LOW[3:] if register not in self._sums]
        for index, total in enumerate(self._sums[: ceil(self._shape.outputs / 2)]):
            if 2 * index + 1 == self._shape.outputs:
                asm("ldr", low, base, 0)
                asm("add", low, total)
                asm("str", low, target, 0)
                break
            if total not in LOW and not asm.dsp:
                asm("mov", free[-1], total)
                total = free[-1]
            asm("sxth", low, total)
            asm("subs" if total in LOW else "sub", total, total, low)
            if len(free) > 2 or (len(free) == 2 and total not in free):
                first, second = free[:2]
                asm("ldm", base, (first, second))
                if not asm.attempt("add", second, second, total, 16):
                    asm("asrs", total, total, 16)
                    asm("add", second, total)
                asm("add", first, low)
                asm("stm", target, (first, second))
            else:
                asm("asrs", total, total, 16)
                for half in low, total:
                    asm("ldm", base, (free[0],))
                    asm("add", half, free[0])
                asm("stm", target, (low, total))
            free = sorted({*free, total} & set(LOW))  # a sum's register is free once it is written

    def _clear(self) -> None:
        self._asm("movs", VALUE, 0)
        for total in self._sums:
            self._asm("mov", total, VALUE)


def sum_counts(code: Statements, source: Vector, count: int, total: Memory) -> None:
    """Thumb-2 adds four counts at a time, once for all the tiles that scan them."""
    asm, zero, words = code.asm, ROW, ceil(count / 4)
    code.set(Variable(SOURCE.number), source.address)
    asm("movs", zero, 0)
    for batch in groups(tuple(range(words)), len(_SCRATCH)):
        for word, register in zip(batch, _SCRATCH, strict=False):
            asm("ldr", register, SOURCE, 4 * word)
        for word, register in zip(batch, _SCRATCH, strict=False):
            asm("usada8", VALUE, register, zero, VALUE if word else zero)
    with code.claiming(VALUE) as (value,):
        code.set(total, value)
