"""Choosing how a CPU multiplies by a matrix, from the inputs that calibration saw."""

from dataclasses import dataclass, replace

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.layers import Matrix
from spikelet.kernels.arena import PADDING
from spikelet.kernels.expressions import Variable, Vector
from spikelet.kernels.thumb import immediates, scan
from spikelet.kernels.thumb.assembler import Label, Passes
from spikelet.kernels.thumb.backend import LOW, Statements
from spikelet.kernels.thumb.scan import Shape, Style

_HALF = 32767
_MAX_SEGMENT = 256  # inputs; so many counts of one cannot overflow a packed half
_MAX_IMMEDIATES = 2048  # weights; each takes three times the RAM in code that it does in a table
_MIN_PACKED = 5  # outputs; with fewer, the second scan would be slower than a plain loop


@dataclass(frozen=True)
class _Plan:
    cycles: float  # an estimate, good enough to rank plans
    style: Style | None  # None for weights as immediates
    tile: int
    segment: int
    skip_zeros: bool


class Thumb(Statements):
    def __init__(self, dsp: bool) -> None:
        super().__init__(dsp)
        self._scans: dict[Shape, tuple[Label, Passes]] = {}

    def multiply(self, matrix: Matrix, source: Vector, base: Vector, target: Vector, signed: bool) -> None:
        plan = min(_plans(matrix, source.cell, self.asm.dsp), key=lambda plan: plan.cycles)
        outputs, inputs = matrix.weights.shape
        for first in range(0, outputs, plan.tile):
            tile, start, end = (
                matrix.weights[first : first + plan.tile],
                base.after(first),
                target.after(first),
            )
            if plan.style is None:
                immediates.multiply_tile(self, tile, source, start, end, plan.skip_zeros, signed)
                continue
            for channel in range(0, inputs, plan.segment):
                weights = tile[:, channel : channel + plan.segment]
                shape = self._shape(plan, matrix, source.cell, weights.shape[1], len(tile))
                table = self.arena.constant(shape.table(weights), Cell.I32)
                self._call(shape, source.after(channel), table, end if channel else start, end)

    def _shape(self, plan: _Plan, matrix: Matrix, cell: Cell, inputs: int, outputs: int) -> Shape:
        assert plan.style is not None
        dsp, per_row = self.asm.dsp, 2 if plan.style is Style.DUAL else 1
        rows = -(-inputs // per_row)
        words = outputs if plan.style is Style.DUAL else (outputs + 1) // 2
        # The longest turn that pads few rows, and that Thumb-1 can branch across.
        turns = [turn for turn in (16, 8, 4) if turn * per_row <= PADDING and (dsp or turn * words <= 128)]
        unroll = min(
            turns, key=lambda turn: -rows % turn * (6 if plan.skip_zeros else 3 * words) + 8 * rows / turn
        )
        skip_words = cell is Cell.U8 and plan.skip_zeros and matrix.zeros**4 > (0.35 if dsp else 0.3)
        shape = Shape(plan.style, cell, outputs, rows + -rows % unroll, unroll, plan.skip_zeros, skip_words)
        if plan.style is not Style.PACKED:
            return shape
        return replace(shape, allowance=_allowance(matrix.weights, plan.segment, dsp))

    def _call(self, shape: Shape, *vectors: Vector) -> None:
        if shape not in self._scans:
            with self.diverted(self.subroutines), self.asm.counted(calls := Passes(0)):
                self._scans[shape] = self.asm.place(), calls
                scan.Scan(self, shape).write()
        label, calls = self._scans[shape]
        calls.times += 1
        for register, vector in zip(LOW, vectors, strict=False):
            self.set(Variable(register.number), vector.address)
        self.asm.call(label)


def _allowance(weights: Ints, segment: int, dsp: bool) -> int:
    """How large the guarded sum of counts may be. The M0+ leaves counts of one out of it."""
    ones = 0
    for first in range(0, 0 if dsp else weights.shape[1], segment):
        part = weights[:, first : first + segment]
        ones = max(ones, np.maximum(part, 0).sum(axis=1).max(), np.maximum(-part, 0).sum(axis=1).max())
    return int((_HALF - ones) // np.abs(weights).max(initial=1))


def _plans(matrix: Matrix, cell: Cell, dsp: bool) -> list[_Plan]:
    outputs, inputs = matrix.weights.shape
    busy, plans = 1 - matrix.zeros, []

    def consider(style: Style | None, tile: int, row: float, ends: float, segment: int = inputs) -> None:
        """`row` is the cycles for one input's weights, and `ends` those to start and finish a tile."""
        for skip in {Style.PACKED: [True], Style.DUAL: [False]}.get(style, [False, True]):  # type: ignore[arg-type]
            per_input = 5 + busy * (row - 1) if skip else row + (0 if style is Style.DUAL else 2)
            cycles = -(-outputs // tile) * (inputs * per_input + -(-inputs // segment) * ends)
            plans.append(_Plan(cycles, style, tile, segment, skip))

    def tiles(most: int, multiple: int = 1) -> set[int]:
        even = (-(-outputs // count) for count in range(-(-outputs // most), outputs + 1))
        return {tile + -tile % multiple for tile in even}

    def loads(words: int, temps: int) -> float:
        return words + -(-words // temps)

    spare = scan.MAX_SUMS + 1
    for tile in tiles(scan.MAX_SUMS if dsp else 8, multiple=2):
        words = tile // 2
        row = loads(words, spare - tile) + tile if dsp else loads(words, 2) + 3 * tile + 1
        consider(Style.SPLIT, tile, row, 40 + (2 if dsp else 5) * tile)
    for tile in tiles(scan.MAX_SUMS) if dsp else ():
        consider(
            Style.DUAL,
            tile,
            (loads(tile, spare - tile) + tile + (1 if cell is Cell.I16 else 3)) / 2,
            40 + 2 * tile,
        )
    if matrix.bits == 8 and not dsp and matrix.weights.size <= _MAX_IMMEDIATES and cell is Cell.I16:
        for tile in tiles(immediates.MAX_SUMS):
            consider(None, tile, 2.7 * tile, 8 + 5 * tile)
    # A segment is short enough that its counts rarely come near the guard.
    longest = min(_MAX_SEGMENT, int(150 / max(matrix.mean, 0.1)) // PADDING * PADDING)
    if matrix.bits == 8 and cell is Cell.U8 and outputs >= _MIN_PACKED and longest:
        segment = -(-inputs // -(-inputs // longest))
        for tile in tiles(2 * scan.MAX_SUMS, multiple=2):
            words = tile // 2
            row = (
                loads(words, spare - words) + words
                if dsp
                else loads(words, min(5, spare + 1 - words)) + 1.4 * words + 4
            )
            consider(Style.PACKED, tile, row, 70 + 14 * words, segment + -segment % PADDING)
    return plans
