"""The inner loop's body on each CPU: add one input's row of weights, times the input, to the sums."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil

from spikelet.kernels.assembler import Label
from spikelet.kernels.encoding import Register
from spikelet.kernels.expressions import Memory, Variable
from spikelet.kernels.thumb.branches import ThumbAssembler
from spikelet.kernels.thumb.instructions import LOW, SP
from spikelet.kernels.thumb.statements import Statements, groups
from spikelet.kernels.tiles import BIAS_BITS, Shape, Style

SOURCE, ROW, VALUE = LOW[:3]

_BORROW = 128  # added to a packed word, undoes what a negative lower half took from the upper


@dataclass
class Rows(ABC):
    """Writes one turn of a scan. With `upper`, packed words add only their upper halves."""

    code: Statements
    shape: Shape
    sums: tuple[Register, ...]
    temps: tuple[Register, ...]
    upper: bool
    behind: int = field(default=0, init=False)  # bytes from the row pointer to the row in hand

    @property
    def asm(self) -> ThumbAssembler:
        return self.code.asm

    def write(self, count: int) -> None:
        for first in range(0, count, 4):
            rows, after = range(first, min(first + 4, count)), Label()
            if not self.asm.dsp and self.behind + len(rows) * 4 * self.shape.words > 255:
                self.catch_up()
            if self.shape.skip_words and not self.upper:
                self.asm("ldr", VALUE, SOURCE, first)
                self.asm.branch_if_zero(VALUE, after)
            if self.upper and self.shape.style is Style.PACKED_BYTES:
                self._add_upper_bytes(rows)
            else:
                self.add(rows)
            self.asm.place(after)

    def _add_upper_bytes(self, rows: range) -> None:
        asm, weight = self.asm, self.temps[0]
        for row in rows:
            self.load(VALUE, row)
            for index, total in enumerate(self.sums):
                word, odd = divmod(index, 2)
                asm("ldrb", weight, ROW, self.behind + 4 * word + 2 + odd)
                asm("subs", weight, 1 << BIAS_BITS)
                if not asm.attempt("mla", total, weight, VALUE, total):
                    asm("muls", weight, VALUE)
                    asm("add", total, weight)
            self.behind += self.shape.row_bytes

    def catch_up(self) -> None:
        self.code.set(Variable(ROW.number), Variable(ROW.number) + self.behind)
        self.behind = 0

    @abstractmethod
    def add(self, rows: range) -> None: ...

    def load(self, value: Register, row: int) -> None:
        shape, offset = self.shape, row * self.shape.step
        if shape.style.inputs_per_row == 2 or (shape.step == 2 and not shape.signed):
            self.asm("ldr" if shape.step == 4 else "ldrh", value, SOURCE, offset)
        else:
            self.code.set(Variable(value.number), Memory(shape.cell, Variable(SOURCE.number) + offset))


class DspRows(Rows):
    def add(self, rows: range) -> None:
        # Loads that follow one another cost a cycle each, so spare registers fetch inputs ahead.
        batches = ceil(self.shape.words / len(self.temps))
        spare = sum(temp in LOW for temp in self.temps[: -ceil(self.shape.words / batches)])
        values = (VALUE, *self.temps[: spare if spare >= 3 else min(spare, 1)])[:4]
        for batch in groups(tuple(rows), len(values)):
            for row, value in zip(batch, values, strict=False):
                self.load(value, row)
            for value in values[: len(batch)]:
                self._add_row(value, self.temps[len(values) - 1 :])

    def _add_row(self, value: Register, temps: tuple[Register, ...]) -> None:
        asm, shape, sums, after = self.asm, self.shape, self.sums, Label()
        if shape.skip_zeros:
            asm.branch_if_zero(value, after)
        for group in groups(tuple(range(shape.words)), len(temps)):
            for word, temp in zip(group, temps, strict=False):
                asm("ldr", temp, ROW, self.behind + 4 * word)
            if shape.style.inputs_per_row == 2 and shape.step == 2 and not group[0]:
                asm("orr", value, value, value)  # spreads two bytes over two halves
                asm("uxtb16", value, value)
            for word, temp in zip(group, temps, strict=False):
                if shape.style is Style.PACKED_BYTES:
                    self._add_packed_bytes(value, temp, *sums[2 * word :][:2])
                elif self.upper:
                    asm("addw", temp, temp, _BORROW)
                    asm("smlatb", sums[word], temp, value, sums[word])
                elif shape.style is Style.HALVES:
                    for half, total in zip(("smlabb", "smlatb"), sums[2 * word :], strict=False):
                        asm(half, total, temp, value, total)
                elif shape.style is Style.DUAL_BYTES:
                    lower, upper = sums[2 * word :][:2]
                    asm("smlad", lower, temp, value, lower)
                    asm("sxtb16", temp, temp)
                    asm("smlad", upper, temp, value, upper)
                else:
                    asm("smlad" if shape.style is Style.DUAL else "mla", sums[word], temp, value, sums[word])
        asm.place(after)
        self.behind += 4 * shape.words

    def _add_packed_bytes(self, value: Register, word: Register, even: Register, odd: Register) -> None:
        asm = self.asm
        asm("mla", even, word, value, even)
        asm("uxtb16", word, word, 8)
        asm("mla", odd, word, value, odd)


@dataclass
class ThumbOneRows(Rows):
    guard: Register | int | None  # that a packed scan adds up: a register, or an offset on the stack

    def add(self, rows: range) -> None:
        shape = self.shape
        is_packed = shape.style is Style.PACKED and not self.upper
        if is_packed and shape.skip_zeros and shape.words < len(self.temps):
            self._add_four_counts(rows)
            return
        for row in rows:
            self.load(VALUE, row)
            after = Label()
            if is_packed:
                self._add_packed(after)
            elif self.shape.style is Style.PACKED_BYTES:
                self._add_packed_bytes(after)
            elif self.shape.style is Style.WORDS:
                self._add_words(after)
            elif self.shape.style is Style.BYTES:
                self._add_bytes(after)
            else:
                self._add_halves(after)
            self.asm.place(after)
            if self.shape.skip_zeros:  # otherwise `ldm` has moved the pointer on
                self.behind += 4 * self.shape.words

    def _add_four_counts(self, rows: range) -> None:
        """From one load, the last first. With those above it cleared, a shift gives a count and tests it."""
        asm, temps, start = self.asm, self.temps, self.behind
        counts, self.temps = temps[-1], temps[:-1]
        asm("ldr", counts, SOURCE, rows[0])
        for byte in reversed(range(len(rows))):
            self.behind = start + byte * self.shape.row_bytes
            asm("lsrs" if byte else "lsls", VALUE, counts, 8 * byte)
            asm.branch(after := Label(), "eq")
            if byte == 3:
                asm("lsls", counts, counts, 8)
                asm("lsrs", counts, counts, 8)
            elif byte:
                asm("uxth" if byte == 2 else "uxtb", counts, counts)
            if self.shape.words == 1:  # a test for one would cost all that it saves
                self._multiply_packed()
            else:
                asm("cmp", VALUE, 1)
                self._add_one_or_more(after)
            asm.place(after)
        self.temps, self.behind = temps, start + len(rows) * self.shape.row_bytes

    def _add_packed(self, after: Label) -> None:
        if self.shape.skip_zeros:
            self.asm("cmp", VALUE, 1)
            self.asm.branch(after, "lo")
            self._add_one_or_more(after)
        else:
            self._multiply_packed()

    def _add_one_or_more(self, after: Label) -> None:
        """A count of one needs no multiply, and no guard: the allowance leaves room for all of them.

        The flags must be those of comparing the count with one.
        """
        asm = self.asm
        asm.branch(one := Label(), "eq")
        self._multiply_packed()
        asm.branch(after)
        asm.place(one)
        with self.code.at_most(0):  # the other way is longer
            for word, temp in self._words((VALUE, *self.temps)):
                asm("add", self.sums[word], temp)

    def _multiply_packed(self) -> None:
        self._tally()
        for word, temp in self._words(self.temps):
            self.asm("muls", temp, VALUE)
            self.asm("add", self.sums[word], temp)

    def _add_packed_bytes(self, after: Label) -> None:
        asm, (odd, *words, mask) = self.asm, self.temps
        if self.shape.skip_zeros:
            asm.branch_if_zero(VALUE, after)
        self._tally()
        for word, whole in self._words(tuple(words)):
            asm("lsrs", odd, whole, 8)
            asm("ands", odd, mask)
            for product, total in zip((whole, odd), self.sums[2 * word :], strict=False):
                asm("muls", product, VALUE)
                asm("add", total, product)

    def _tally(self) -> None:
        if isinstance(self.guard, Register):
            self.asm("add", self.guard, VALUE)
        elif self.guard is not None:
            self.asm("ldr", self.temps[0], SP, self.guard)
            self.asm("add", self.temps[0], VALUE)
            self.asm("str", self.temps[0], SP, self.guard)

    def _add_bytes(self, after: Label) -> None:
        """One shift makes both a copy to multiply and the next output's weight. The scan sorts them out."""
        asm, shifted = self.asm, self.temps[0]
        if self.shape.skip_zeros:
            asm.branch_if_zero(VALUE, after)
        for word, temp in self._words(self.temps[1:]):
            for byte in reversed(range(4)):
                if byte:
                    asm("lsrs", shifted, temp, 8 * byte)
                asm("muls", product := shifted if byte else temp, VALUE)
                asm("add", self.sums[4 * word + byte], product)

    def _add_words(self, after: Label) -> None:
        asm, first, outputs = self.asm, self.temps[0], self.shape.outputs
        if self.shape.skip_zeros:
            asm.branch_if_zero(VALUE, after)
        asm("sxth", first, VALUE)
        asm("asrs", VALUE, VALUE, 16)
        for word, weight in self._words(self.temps[1:]):
            asm("muls", weight, first if word < outputs else VALUE)
            asm("add", self.sums[word % outputs], weight)

    def _add_halves(self, after: Label) -> None:
        asm, lower = self.asm, self.temps[0]
        if self.shape.skip_zeros:
            asm.branch_if_zero(VALUE, after)
        for word, temp in self._words(self.temps if self.upper else self.temps[1:]):
            if self.upper:
                asm("adds", temp, _BORROW)
                halves = [(temp, self.sums[word])]
            else:
                asm("sxth", lower, temp)
                halves = list(zip((lower, temp), self.sums[2 * word :], strict=False))
            for half, total in halves:
                if half == temp:
                    asm("asrs", temp, temp, 16)
                asm("muls", half, VALUE)
                asm("add", total, half)

    def _words(self, temps: tuple[Register, ...]) -> Iterator[tuple[int, Register]]:
        """Loads the row in hand, and yields each word's index and register.

        A path that a zero skips must come back to the row pointer that it started with.
        """
        asm, words, comes_back = self.asm, self.shape.words, self.shape.skip_zeros
        batches = groups(tuple(range(words)), len(temps))
        by_batches = len(batches) + words + comes_back + bool(self.behind)
        if comes_back and 2 * words <= by_batches and self.behind + 4 * words <= 128:
            for word in range(words):
                asm("ldr", temps[0], ROW, self.behind + 4 * word)
                yield word, temps[0]
            return
        if self.behind:
            asm("adds", ROW, self.behind)
        for batch in batches:
            asm("ldm", ROW, temps[: len(batch)])
            yield from zip(batch, temps, strict=False)
        if comes_back:
            asm("subs", ROW, self.behind + 4 * words)
