"""The Thumb back end, completed by its matrix product."""

from dataclasses import replace
from math import ceil

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.operations import Matrix
from spikelet.kernels.arena import PADDING
from spikelet.kernels.assembler import Label, Passes
from spikelet.kernels.code import Inputs
from spikelet.kernels.expressions import ARENA, Expression, Variable, Vector
from spikelet.kernels.plans import Plan, choose_plan
from spikelet.kernels.thumb import immediates
from spikelet.kernels.thumb.costs import DspCosts, ThumbOneCosts
from spikelet.kernels.thumb.counts import sum_small_counts
from spikelet.kernels.thumb.instructions import LOW
from spikelet.kernels.thumb.scan import Scan, sum_counts
from spikelet.kernels.thumb.statements import Statements
from spikelet.kernels.tiles import Shape, Style

_MAX_TURN_WORDS = 128  # so that Thumb-1 can branch across a turn
_TURN_CYCLES = 8  # move two pointers, compare and branch
_RECTIFIED = Inputs(Vector(Cell.I32, ARENA), shift=0)


class Thumb(Statements):
    def __init__(self, dsp: bool, compact: bool = False) -> None:
        super().__init__(dsp, compact)
        self._costs = DspCosts(compact) if dsp else ThumbOneCosts(compact)
        self._scans: dict[Shape, tuple[Label, Passes]] = {}

    def rectifies_inputs(self, matrix: Matrix) -> bool:
        return choose_plan(self._costs, matrix, _RECTIFIED).style is Style.IMMEDIATES

    def sum_small_counts(
        self, counts: Vector, length: int, bits: int, total: Variable, seen: Variable
    ) -> None:
        if self.compact:  # the general way loops
            super().sum_small_counts(counts, length, bits, total, seen)
        else:
            sum_small_counts(self, counts, length, bits, total, seen)

    def multiply(self, matrix: Matrix, inputs: Inputs, base: Vector | None, target: Vector) -> None:
        base = base or self.arena.constant(matrix.bias, Cell.I32)
        source, (outputs, length) = inputs.vector, matrix.weights.shape
        plan = choose_plan(self._costs, matrix, inputs)
        tiles = range(0, outputs, plan.tile)
        if plan.style is Style.IMMEDIATES:
            for first in tiles:
                weights = matrix.weights[first:][: plan.tile]
                immediates.multiply_tile(
                    self, weights, inputs, base.after(first), target.after(first), plan.skip_zeros
                )
            return
        packed = plan.may_overflow or plan.style is Style.PACKED_BYTES  # and so in need of the counts' sum
        known = self.totals.get(source) if packed and plan.segment >= length else None
        if plan.style.needs_excess:
            known = self.excess(inputs, length)
        total = [known or self.arena.buffer(1, Cell.I32)[0]] if known or (packed and self.asm.dsp) else []
        allowance = plan.allowance(matrix.weights, counts_ones=bool(total))
        for channel in range(0, length, plan.segment):
            segment, counts = matrix.weights[:, channel:][:, : plan.segment], source.after(channel)
            if total and not known:
                sum_counts(self, counts, segment.shape[1], total[0])
            for first in tiles:
                weights = segment[first:][: plan.tile]
                shape = self._shape(plan, matrix, inputs, weights)
                shape = replace(shape, allowance=allowance, given_total=bool(total))
                table = self.arena.constant(shape.table(weights), Cell.U8)
                vectors = counts, table, (target if channel else base).after(first), target.after(first)
                self._scan(shape, *(vector.address for vector in vectors), *total)

    def _shape(self, plan: Plan, matrix: Matrix, inputs: Inputs, weights: Ints) -> Shape:
        style, cell, (outputs, length) = plan.style, inputs.vector.cell, weights.shape
        per_row = style.inputs_per_row
        columns = outputs + -outputs % max(1, 4 // (per_row * style.weight_bytes))  # to fill whole words
        rows, words = ceil(length / per_row), columns * per_row * style.weight_bytes // 4
        # A longer turn has less overhead, but may pad more rows.
        if self.compact:
            turns = [4]
        else:
            work = 2 * words if style.weight_bytes == 1 else words
            longest = 32 if style.is_packed and not self.asm.dsp else 16  # Thumb-1 reaches 32 counts
            turns = [turn for turn in (longest, 16, 8, 4) if self.asm.dsp or turn * work <= _MAX_TURN_WORDS]
        turns = [turn for turn in turns if -rows % turn * per_row <= -length % PADDING]
        padded_row = 6 if plan.skip_zeros else 3 * words
        unroll = min(turns, key=lambda turn: -rows % turn * padded_row + _TURN_CYCLES * rows / turn)
        skip_words = plan.skips_words(matrix, cell)
        rows += -rows % unroll
        return Shape(style, cell, inputs.signed, outputs, columns, rows, unroll, plan.skip_zeros, skip_words)

    def _scan(self, shape: Shape, *arguments: Expression) -> None:
        if shape not in self._scans:
            with self.asm.diverted(self.subroutines), self.asm.counted(calls := Passes(0)):
                self._scans[shape] = self.asm.place(), calls
                Scan(self, shape).write()
        label, calls = self._scans[shape]
        calls.times += 1
        with self.claiming(*LOW[: len(arguments)]) as registers:
            for register, argument in zip(registers, arguments, strict=True):
                self.set(register, argument)
        self.asm.call(label)
