"""The matrix product as a scan: for each input that is not zero, add its row of weights to registers.

A tile is as many outputs as the registers can sum at once. Its weights lie in the arena as a row of words
for each input. What a word holds is the style:
- PACKED: two 8-bit weights, 16 bits apart, so that one multiply serves two outputs. While the counts are
  small, neither half can overflow. If a guard finds that they were not, a second scan sums the upper
  halves alone, and the lower ones follow exactly from the difference.
- SPLIT: two 16-bit weights for two outputs.
- DUAL: the 16-bit weights of two inputs for one output, for `smlad`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell
from spikelet.kernels.expressions import ARENA, Memory, Variable, Vector
from spikelet.kernels.thumb.assembler import LR, PC, SP, Label, Register
from spikelet.kernels.thumb.backend import LOW, Statements, groups

SOURCE, ROW, VALUE = LOW[:3]
# The caller passes the source, the weights, the base and the target in r0 to r3.
_ARENA = Register(ARENA.number)
_SPARE = (*LOW[3:], *map(Register, range(8, 13)), LR)
MAX_SUMS = len(_SPARE) - 1

# The subroutine's stack, in bytes.
_START, _TABLE, _BASE, _TARGET, _SAVED_ARENA, _END, _GUARD = range(0, 28, 4)


class Style(Enum):
    PACKED = auto()
    SPLIT = auto()
    DUAL = auto()


@dataclass(frozen=True)
class Shape:
    """All that the code of a scan depends on. Tiles of one shape share a subroutine."""

    style: Style
    cell: Cell
    outputs: int
    rows: int
    unroll: int
    skip_zeros: bool
    skip_words: bool = False  # test four counts at once
    allowance: int = 0  # the guarded sum of counts up to which packed halves cannot overflow

    @property
    def words(self) -> int:
        return self.outputs if self.style is Style.DUAL else (self.outputs + 1) // 2

    @property
    def sums(self) -> int:
        return self.words if self.style is Style.PACKED else self.outputs

    @property
    def step(self) -> int:
        """Bytes of input to a row."""
        return self.cell.size * (2 if self.style is Style.DUAL else 1)

    def table(self, weights: Ints) -> Ints:
        """The words for a tile's `weights`, which are outputs by inputs."""
        inputs = self.rows * self.step // self.cell.size
        padded = np.zeros((inputs, self.outputs if self.style is Style.DUAL else 2 * self.words), np.int64)
        padded[: weights.shape[1], : self.outputs] = weights.T
        low, high = (
            (padded[0::2], padded[1::2]) if self.style is Style.DUAL else (padded[:, 0::2], padded[:, 1::2])
        )
        words: Ints = (high << 16) + (low if self.style is Style.PACKED else low & 0xFFFF)
        return words


class Scan:
    """Writes the subroutine for one shape."""

    def __init__(self, code: Statements, shape: Shape) -> None:
        self._code, self._asm, self._shape = code, code.asm, shape
        self._sums = _SPARE[-shape.sums :]
        self._temps = _SPARE[: -shape.sums]
        self._packed = shape.style is Style.PACKED
        self._held: dict[int, Register] = {}
        # Registers that the weights do not need hold what the stack otherwise would.
        for slot in (_END, _GUARD) if self._packed and not self._asm.dsp else (_END,):
            if len(self._temps) > min(shape.words, 4) + (shape.style is Style.SPLIT):
                *rest, self._held[slot] = self._temps
                self._temps = tuple(rest)
        self._temps = tuple(temp for temp in self._temps if temp.is_low or self._asm.dsp)

    def write(self) -> None:
        code, asm, shape = self._code, self._asm, self._shape
        asm.comment(f"{shape.style.name.capitalize()} scan of {shape.rows} rows into {shape.outputs} outputs")
        asm("mov", LOW[4], _ARENA)
        asm("push", (*LOW[:7], LR))
        asm.may_use_lr = False
        with code.claiming(*self._sums):
            if self._packed:
                self._packed_scan()
            else:
                code.transfer("ldm", LOW[2], self._sums, self._temps)
                self._loop(shape.unroll)
                asm("ldr", ROW, SP, _TARGET)
                code.transfer("stm", ROW, self._sums, self._temps)
                self._return()
        asm.may_use_lr = True

    def _return(self) -> None:
        self._asm("ldr", VALUE, SP, _SAVED_ARENA)
        self._asm("mov", _ARENA, VALUE)
        self._asm("add", SP, _GUARD + 4)
        self._asm("pop", (PC,))

    def _packed_scan(self) -> None:
        code, asm = self._code, self._asm
        if asm.dsp:
            self._sum_counts()
        self._clear(with_guard=not asm.dsp)
        self._loop(self._shape.unroll)
        guard = self._fetch(_GUARD, VALUE)
        with code.claiming(guard) as (counts,), code.when(counts <= self._shape.allowance), code.at_most(0):
            self._add_halves(_BASE, exact=True)
            self._return()

        asm.comment("The counts were too large for 16 bits: keep the sums whole, and find their upper halves")
        self._add_halves(_BASE, exact=False)
        asm("ldr", SOURCE, SP, _START)
        asm("ldr", ROW, SP, _TABLE)
        self._clear(with_guard=False)
        self._loop(2, upper=True)
        asm("ldr", ROW, SP, _TARGET)
        with code.claiming(ROW) as (pointer,):
            target = Vector(Cell.I32, pointer)
            for index, total in enumerate(Variable(register.number) for register in self._sums):
                code.set(target[2 * index], target[2 * index] - (total << 16))
                if 2 * index + 1 < self._shape.outputs:
                    code.set(target[2 * index + 1], target[2 * index + 1] + total)
        self._return()

    def _add_halves(self, base_slot: int, exact: bool) -> None:
        """Write base plus sums to the target: by halves, or else each whole sum to its lower output."""
        code, asm = self._code, self._asm
        asm("ldr", SOURCE, SP, base_slot)
        asm("ldr", ROW, SP, _TARGET)
        with code.claiming(SOURCE, ROW, VALUE) as (first, second, low):
            base, target = Vector(Cell.I32, first), Vector(Cell.I32, second)
            for index, register in enumerate(self._sums):
                # A low register is free once its sum is written, and high sums come after the low ones.
                work = register if register.is_low or not exact else LOW[4]
                lower, upper = target[2 * index], target[2 * index + 1]
                has_upper = 2 * index + 1 < self._shape.outputs
                with code.claiming(work) as (total,):
                    if work != register:
                        asm("mov", work, register)
                    if exact and has_upper:
                        asm("sxth", VALUE, work)
                        code.set(total, total - low >> 16)
                    code.set(lower, base[2 * index] + (low if exact and has_upper else total))
                    if has_upper:
                        code.set(upper, base[2 * index + 1] + (total if exact else 0))

    def _sum_counts(self) -> None:
        asm, zero, words = self._asm, LOW[3], -(-self._shape.rows // 4)
        asm("movs", zero, 0)
        for done in range(0, words, len(_SPARE) - 1):
            group = _SPARE[1 : 1 + words - done]
            for index, word in enumerate(group):
                asm("ldr", word, SOURCE, 4 * (done + index))
            for index, word in enumerate(group):
                asm("usada8", VALUE, word, zero, VALUE if done + index else zero)
        asm("str", VALUE, SP, _GUARD)

    def _clear(self, with_guard: bool) -> None:
        self._asm("movs", VALUE, 0)
        for total in self._sums:
            self._asm("mov", total, VALUE)
        if with_guard:
            self._stow(_GUARD, VALUE)

    def _stow(self, slot: int, register: Register) -> None:
        if slot in self._held:
            self._asm("mov", self._held[slot], register)
        else:
            self._asm("str", register, SP, slot)

    def _fetch(self, slot: int, temp: Register) -> Register:
        if slot not in self._held:
            self._asm("ldr", temp, SP, slot)
        return self._held.get(slot, temp)

    def _loop(self, unroll: int, upper: bool = False) -> None:
        code, asm, shape = self._code, self._asm, self._shape
        with code.claiming(SOURCE, ROW, VALUE, *self._held.values()) as (source, _, value, *_):
            code.set(value, source + shape.rows * shape.step)
            self._stow(_END, VALUE)
            top = asm.place()
            self._behind = 0  # bytes from the row pointer to the row in hand
            with code.at_most(shape.rows // unroll):
                for first in range(0, unroll, 4):
                    self._four_rows(range(first, min(first + 4, unroll)), upper)
                if shape.rows > unroll:
                    self._catch_up()
                    code.set(source, source + unroll * shape.step)
                    asm("cmp", SOURCE, self._fetch(_END, VALUE))
                    asm.branch(top, "ne")

    def _four_rows(self, rows: range, upper: bool) -> None:
        asm, shape, after = self._asm, self._shape, Label()
        stride = 4 * shape.words
        # Loads that follow one another cost a cycle each on the M4.
        batched = (
            asm.dsp and shape.skip_zeros and shape.words <= len(self._temps) - 3 and LOW[5] in self._temps
        )
        values = (VALUE, *LOW[3:6]) if batched else (VALUE,) * 4
        temps = tuple(temp for temp in self._temps if temp not in values)
        if not asm.dsp and self._behind + len(rows) * stride > 255:
            self._catch_up()
        if shape.skip_words and not upper:
            asm("ldr", VALUE, SOURCE, rows.start)
            asm.branch_if_zero(VALUE, after)
        for row, value in zip(rows, values, strict=False) if batched else ():
            self._load_input(value, row)
        for row, value in zip(rows, values, strict=False):
            if not batched:
                self._load_input(value, row)
            if asm.dsp:
                self._row_m4(value, temps, upper)
            elif self._packed and not upper:
                self._packed_row_m0()
            else:
                self._row_m0(upper)
        asm.place(after)

    def _load_input(self, value: Register, row: int) -> None:
        asm, shape = self._asm, self._shape
        if shape.style is not Style.DUAL:
            address = Variable(SOURCE.number) + row * shape.step
            self._code.set(Variable(value.number), Memory(shape.cell, address))
        elif shape.cell is Cell.I16:
            asm("ldr", value, SOURCE, row * shape.step)
        else:
            asm("ldrh", value, SOURCE, row * shape.step)
            asm("orr", value, value, value)
            asm("uxtb16", value, value)

    def _catch_up(self) -> None:
        if self._behind:
            self._code.set(Variable(ROW.number), Variable(ROW.number) + self._behind)
        self._behind = 0

    def _row_m4(self, value: Register, temps: tuple[Register, ...], upper: bool) -> None:
        asm, shape, after = self._asm, self._shape, Label()
        if shape.skip_zeros:
            asm.branch_if_zero(value, after)
        for group in groups(tuple(range(shape.words)), len(temps)):
            for word, temp in zip(group, temps, strict=False):
                asm("ldr", temp, ROW, self._behind + 4 * word)
            for word, temp in zip(group, temps, strict=False):
                if upper:
                    asm("addw", temp, temp, 128)  # undoes the borrow of a negative lower half
                    asm("smlatb", self._sums[word], temp, value, self._sums[word])
                elif shape.style is Style.SPLIT:
                    for half, total in zip(("smlabb", "smlatb"), self._sums[2 * word :], strict=False):
                        asm(half, total, temp, value, total)
                else:
                    asm("mla" if self._packed else "smlad", self._sums[word], temp, value, self._sums[word])
        asm.place(after)
        self._behind += 4 * shape.words

    def _packed_row_m0(self) -> None:
        """A count of one needs no multiply, and no guard: the allowance leaves room for all of them."""
        asm, one, after = self._asm, Label(), Label()
        asm("cmp", VALUE, 1)
        asm.branch(after, "lo")
        asm.branch(one, "eq")
        if _GUARD in self._held:
            asm("add", self._held[_GUARD], VALUE)
        else:
            guard = self._fetch(_GUARD, self._temps[0])
            asm("add", guard, VALUE)
            self._stow(_GUARD, guard)
        for word, temp in self._words_m0(self._temps):
            asm("muls", temp, VALUE)
            asm("add", self._sums[word], temp)
        asm.branch(after)
        asm.place(one)
        with self._code.at_most(0):  # the other way is longer
            for word, temp in self._words_m0((VALUE, *self._temps)):
                asm("add", self._sums[word], temp)
        asm.place(after)
        self._behind += 4 * self._shape.words

    def _row_m0(self, upper: bool) -> None:
        asm, shape, after = self._asm, self._shape, Label()
        if shape.skip_zeros:
            asm.branch_if_zero(VALUE, after)
        lower, *temps = (VALUE, *self._temps) if upper else self._temps
        for word, temp in self._words_m0(tuple(temps), come_back=shape.skip_zeros):
            if upper:
                asm("adds", temp, 128)  # undoes the borrow of a negative lower half
                halves = [(temp, self._sums[word])]
            else:
                asm("sxth", lower, temp)
                halves = list(zip((lower, temp), self._sums[2 * word :], strict=False))
            for half, total in halves:
                if half == temp:
                    asm("asrs", temp, temp, 16)
                asm("muls", half, VALUE)
                asm("add", total, half)
        asm.place(after)
        self._behind += 4 * shape.words * shape.skip_zeros

    def _words_m0(
        self, temps: tuple[Register, ...], come_back: bool = True
    ) -> Iterator[tuple[int, Register]]:
        """Loads the row in hand, and yields each word's index and register.

        A path that a zero skips must come back to the row pointer that it started with.
        """
        asm, words = self._asm, self._shape.words
        batches = groups(tuple(range(words)), len(temps))
        by_multiple = len(batches) + words + come_back + bool(self._behind)
        if come_back and 2 * words <= by_multiple and self._behind + 4 * words <= 128:
            for word in range(words):
                asm("ldr", temps[0], ROW, self._behind + 4 * word)
                yield word, temps[0]
            return
        if self._behind:
            asm("adds", ROW, self._behind)
        for group in batches:
            asm("ldm", ROW, temps[: len(group)])
            yield from zip(group, temps, strict=False)
        if come_back:
            asm("subs", ROW, self._behind + 4 * words)
