"""The handful of statements that every operation is lowered to, once. A back end spells each its own way."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikelet.arrays import Array
from spikelet.compiler.bounds import Cell
from spikelet.compiler.operations import Matrix
from spikelet.kernels.arena import Arena
from spikelet.kernels.expressions import ARENA, Condition, Memory, Value, Variable, Vector, split_offset

Block = AbstractContextManager[None]
Writer = Callable[[], object]  # writes some code
Column = Vector | Array  # what a sweep walks: memory, or constants

_WORDS_A_TURN = 32  # of counts to add up; each takes so little that a long turn pays
_FEW_CELLS = 4  # for more, a pointer is worth the shorter instructions


@dataclass(frozen=True)
class Inputs:
    """What a matrix multiplies. With a `shift`, each input is `max(cell >> shift, 0)`.

    Counts must be followed by zeros, as they are in a buffer of their own.
    """

    vector: Vector
    signed: bool = True
    shift: int | None = None
    greatest_total: int | None = None  # of all the counts in a frame, where a guard has seen to that
    is_shared: bool = False  # by several matrices, which may then share their code too

    @property
    def cell(self) -> Cell:
        """That would hold each input."""
        return self.vector.cell if self.shift is None else Cell.I16

    @property
    def may_be_negative(self) -> bool:
        return self.signed and self.shift is None


class Code(ABC):
    """One function, `kernel(arena, request, source)`, as it is being written."""

    unroll: int  # elements to a turn of a loop
    unroll_whole: int  # up to this many elements need no loop
    unroll_varied = 0  # nor this many, where each has a constant of its own that a loop would have to load
    tree_splits = 0  # how many more of the forests' splits may be instructions
    largest_immediate = 255  # that one instruction puts in a register

    def __init__(self, compact: bool = False) -> None:
        self.compact = compact  # whether memory is shorter than time
        self.arena = Arena()
        self.totals: dict[Vector, Memory] = {}  # for a vector of counts, the word that holds their sum

    @abstractmethod
    def arguments(self) -> AbstractContextManager[list[Variable]]:
        """The request and the source. This must come first."""

    @abstractmethod
    def variables(self, count: int, cold: bool = False) -> AbstractContextManager[list[Variable]]:
        """Variables for the length of a block. Cold ones are mostly compared with, such as a loop's end."""

    @abstractmethod
    def set(self, target: Variable | Memory, value: Value) -> None: ...

    @abstractmethod
    def when(self, condition: Condition) -> Block: ...

    @abstractmethod
    def either(self, conditions: Sequence[Condition], then: Writer | None, otherwise: Writer) -> None:
        """Run `then` if all the conditions hold, which should be the usual case."""

    @abstractmethod
    def repeat(self, condition: Condition, turns: int = 0) -> Block:
        """Run the block, and again while `condition` holds after it. A step's loops give their `turns`."""

    @abstractmethod
    def leave(self, status: Value) -> None: ...

    @abstractmethod
    def comment(self, text: str) -> None: ...

    @abstractmethod
    def multiply(self, matrix: Matrix, inputs: Inputs, base: Vector | None, target: Vector) -> None:
        """`target = base + matrix.weights @ inputs`. `base` may overlap `target` from further on.

        With no `base`, the sums start from the matrix's bias.
        """

    @abstractmethod
    def rectifies_inputs(self, matrix: Matrix) -> bool:
        """Whether `multiply` can take inputs with a `shift`, at no more cost than its test for zero."""

    def has_registers(self, count: int, cold: int) -> bool:
        """Whether there is room for so many variables and scratch registers, and for so many cold ones."""
        return True

    def reaches(self, memory: Memory) -> bool:
        """Whether one instruction loads this cell of the arena."""
        return True

    def wide_constant(self, number: int) -> Value:
        """A number that may be quicker to load than to build."""
        return self.arena.constant(np.array([number]), Cell.I32)[0]

    def rarely(self, condition: Condition) -> Block:
        """As `when`, for a block worth moving out of a loop's way."""
        return self.when(condition)

    def hot(self) -> Block:
        """Keep the rare blocks out of this one's way, as in a loop."""
        return nullcontext()

    def at_most(self, times: int) -> Block:
        """Declare how often the block runs for each time that a step reaches it, to bound a step's cycles."""
        return nullcontext()

    def divide(self, quotient: Variable, dividend: Variable, divisor: Variable, bits: int) -> None:
        """For positive numbers whose quotient fits `bits`, and divisor the rest. The dividend is used up."""
        self.set(divisor, divisor << bits - 1)

        def next_bit(worth: int) -> None:
            with self.when(dividend >= divisor):
                self.set(dividend, dividend - divisor)
                self.set(quotient, quotient + worth)
            self.set(divisor, divisor >> 1)

        if self.compact:
            self.set(quotient, 1)  # a mark, which ends the loop when the bits have pushed it up
            with self.repeat((quotient >> bits).equals(0), bits):
                self.set(quotient, quotient << 1)
                next_bit(1)
            self.set(quotient, quotient - (1 << bits))
            return
        self.set(quotient, 0)
        for bit in reversed(range(bits)):
            next_bit(1 << bit % 8)  # a byte at a time, so that the constants are small
            if bit and bit % 8 == 0:
                self.set(quotient, quotient << 8)

    @contextmanager
    def taking_magnitudes(self) -> Iterator[Callable[[Variable], None]]:
        """Gives what complements, in place, each half of a word that is negative."""
        with self.holding(0x0001_0001, 0xFFFF) as (lowest_bits, half):
            yield lambda pair: self.set(pair, pair ^ (pair >> 15 & lowest_bits) * half)

    def sum_small_counts(
        self, counts: Vector, length: int, bits: int, total: Variable, seen: Variable
    ) -> None:
        """Add up bytes, four to a word. The `total` is right if they all fit `bits`.

        `seen` becomes the words combined by "or", which tells whether they do.
        """
        together = min(words_per_lane_sum(bits), self.unroll if self.compact else _WORDS_A_TURN)
        self.sum_lanes(counts, length, together, total, seen, add_lanes)

    def sum_lanes(
        self,
        values: Vector,
        length: int,
        together: int,
        total: Variable,
        seen: Variable,
        add_up: Callable[["Code", Variable, Variable, bool], None],
        prepare: Callable[[Variable], Value] = lambda word: word,
    ) -> None:
        """Add up values that share words. So many words are added `together`, and `add_up` sums their lanes.

        `prepare` may change each word first, and gives what `seen` gathers of it by "or".
        """
        words = values.words_in(length)
        is_looped = self.turns(words, together) > 0
        if is_looped:  # otherwise both start from the first words
            self.set(total, 0)
            self.set(seen, 0)
        with self.variables(2) as (value, lanes):
            for copy, (word,) in enumerate(self.sweep(words, values.as_words(), unroll=together)):
                loaded = value if copy % together else lanes
                self.set(loaded, word)
                shown = prepare(loaded)
                self.set(seen, seen | shown if copy or is_looped else shown)
                if copy % together:
                    self.set(lanes, lanes + value)
                if copy % together == together - 1:
                    add_up(self, total, lanes, copy < together and not is_looped)
            if words % together:
                add_up(self, total, lanes, words < together)

    @contextmanager
    def holding(self, *values: Value, cold: bool = False) -> Iterator[list[Variable]]:
        """Variables that start out as `values`."""
        with self.variables(len(values), cold) as variables:
            for variable, value in zip(variables, values, strict=True):
                self.set(variable, value)
            yield variables

    def sweep(self, count: int, *columns: Column, unroll: int | None = None) -> Iterator[list[Any]]:
        """Loop over `count` elements: yields each column's element, once for each copy of the body."""
        turns = self.turns(count, unroll)
        unroll = unroll or self.unroll
        walked = [self._walkable(column, looped=turns > 0) for column in columns]
        far = [
            column
            for column in walked
            if isinstance(column, Vector) and (turns or not self.is_near(column, count))
        ]
        vectors = list(dict.fromkeys(far))
        with self.holding(*(vector.address for vector in vectors)) as pointers, self.hot():
            cursors = {vector: Vector(vector.cell, at) for vector, at in zip(vectors, pointers, strict=True)}
            walked = [cursors.get(item, item) if isinstance(item, Vector) else item for item in walked]

            def elements(length: int) -> Iterator[list[Any]]:
                for index in range(length):
                    yield [item[index] if isinstance(item, Vector) else int(item[index]) for item in walked]

            if turns:
                last = pointers[0] + turns * unroll * vectors[0].cell.size
                with self.holding(last, cold=True) as (end,), self.repeat(pointers[0].differs(end), turns):
                    yield from elements(unroll)
                    for vector, pointer in zip(vectors, pointers, strict=True):
                        self.set(pointer, pointer + unroll * vector.cell.size)
            yield from elements(count - turns * unroll)

    def turns(self, count: int, unroll: int | None = None) -> int:
        """Of the loop in a sweep, which is 0 where it has none."""
        if unroll is None:
            return count // self.unroll if count > self.unroll_whole else 0
        written_out = unroll if self.compact else 2 * unroll
        return count // unroll if count > written_out else 0

    def is_near(self, vector: Vector, count: int) -> bool:
        """Whether so many of its cells are better reached from the arena than from a pointer of their own."""
        is_in_arena = split_offset(vector.address)[0] == ARENA
        return is_in_arena and (count <= 1 or (count <= _FEW_CELLS and self.reaches(vector[count - 1])))

    def copy(self, count: int, source: Column, target: Vector) -> None:
        for place, value in self.sweep(count, target, source):
            self.set(place, value)

    def copy_words(self, count: int, source: Vector, target: Vector) -> None:
        """As `copy`, for cells of one size that start on a word. Their last word is copied whole."""
        self.copy(source.words_in(count), source.as_words(), target.as_words())

    def clear_words(self, count: int, target: Vector, unroll: int | None = None) -> None:
        """Zero so many cells, and what shares their last word."""
        with self.holding(0) as (zero,):
            for (word,) in self.sweep(target.words_in(count), target.as_words(), unroll=unroll):
                self.set(word, zero)

    def _walkable(self, column: Column, looped: bool) -> Column:
        """Constants stay in the code unless a loop needs a different one on each turn."""
        if isinstance(column, Vector) or not looped or not np.ptp(column):
            return column
        return self.arena.constant(column, cell_for(column))


def cell_for(values: Array) -> Cell:
    """The smallest that holds these values."""
    least, greatest = values.min(initial=0), values.max(initial=0)
    return next(cell for cell in Cell if cell.limits[0] <= least and greatest <= cell.limits[1])


def words_per_lane_sum(bits: int) -> int:
    """How many words can be added before a byte carries into the next, if each byte fits `bits`."""
    return 0xFF // ((1 << bits) - 1)


def add_lanes(code: Code, total: Variable, lanes: Variable, first: bool = False) -> None:
    """Add the four bytes of `lanes` to `total`, or start it from them."""
    # The sum of a number's digits is the number, less 255 times each of its shifts by whole digits.
    above = lanes.shifted_down(8) + lanes.shifted_down(16) + lanes.shifted_down(24)
    code.set(total, (lanes if first else total + lanes) - above * 255)
