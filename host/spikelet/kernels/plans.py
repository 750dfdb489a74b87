"""Choosing how a CPU multiplies by a matrix, from the inputs that calibration saw.

The costs here are estimates, good enough to rank plans. No result depends on them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Protocol

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.operations import Matrix
from spikelet.kernels.arena import PADDING
from spikelet.kernels.code import Inputs
from spikelet.kernels.tiles import Style

_MAX_SEGMENT = 256  # inputs; so many counts of one cannot overflow a half
_SEGMENT_COUNTS = 150  # on average, which leaves room for bursts below the 257 that a half holds
_MIN_PACKED = 5  # outputs; with fewer, the second scan would be slower than a plain loop
_MAX_ROOMY_WEIGHTS = 2048  # in a style that gives each more than two bytes
_WORDS_OF_ZEROS = 0.3  # the share from which testing four counts at once pays
_PASS_CYCLES = 3  # for each input, where a style first adds the inputs up or lifts them
_SHAPE_BYTES = 400  # of code, for a last tile that is narrower than the others
# What a byte of RAM is worth in cycles: usually little more than a tie-break, but much where RAM is short.
_BYTE_CYCLES, _SCARCE_BYTE_CYCLES = 0.02, 2


@dataclass(frozen=True)
class Cost:
    """Of one tile, in the CPU's cycles."""

    row: float
    zero_row: float  # for an input of zero, where those are skipped
    ends: float  # to start and to finish
    code: float = 0  # the cycles that it is worth to do without its code, where executable RAM is scarce


class CostModel(Protocol):
    @property
    def compact(self) -> bool: ...

    def tile_sizes(self, outputs: int, inputs: Inputs) -> Mapping[Style, range]:
        """The styles that the CPU has for such a matrix, each with the widths of its unpadded tiles."""

    def tile_cost(self, plan: "Plan", outputs: int, cell: Cell, bits: int) -> Cost: ...


@dataclass(frozen=True)
class Plan:
    style: Style
    tile: int  # outputs at a time
    segment: int  # inputs at a time
    skip_zeros: bool
    may_overflow: bool = False  # whether packed halves can, so that the scan needs its guard

    def runs(self, outputs: int) -> list[tuple[int, int, int]]:
        """The full tiles, and then any narrower one: each run's first output, tiles and outputs a tile."""
        full, left_over = divmod(outputs, self.tile)
        runs = (0, full, self.tile), (full * self.tile, 1, left_over)
        return [(first, count, width) for first, count, width in runs if count and width]

    def skips_words(self, matrix: Matrix, cell: Cell) -> bool:
        single_counts = cell is Cell.U8 and self.style.inputs_per_row == 1
        return self.skip_zeros and single_counts and matrix.zeros**4 > _WORDS_OF_ZEROS

    def allowance(self, weights: Ints, counts_ones: bool) -> int | None:
        """How large the guarded sum of counts may be. If that leaves out the ones, room is kept for all."""
        if not self.may_overflow:
            return None
        starts = np.arange(0, weights.shape[1], self.segment)
        ones = 0 if counts_ones else np.add.reduceat(np.maximum([weights, -weights], 0), starts, axis=2).max()
        return int((Cell.I16.limits[1] - ones) // np.abs(weights).max(initial=1))


def choose_plan(cpu: CostModel, matrix: Matrix, source: Inputs) -> Plan:
    outputs, inputs = map(int, matrix.weights.shape)
    sizes, bits = cpu.tile_sizes(outputs, source), matrix.bits

    def price(plan: Plan) -> float:
        per_row, runs = plan.style.inputs_per_row, plan.runs(outputs)
        skipped = float(matrix.zeros**per_row) if plan.skip_zeros else 0
        has_a_pass = plan.style.needs_excess or plan.style is Style.WIDE_LIFTED
        cycles = _PASS_CYCLES * inputs if has_a_pass else 0.0
        for _, count, width in runs:
            cost = cpu.tile_cost(plan, width, source.cell, bits)
            row = skipped * cost.zero_row + (1 - skipped) * cost.row
            cycles += count * (inputs / per_row * row + ceil(inputs / plan.segment) * cost.ends) + cost.code
        multiple = sizes[plan.style].step
        columns = sum(count * (width + -width % multiple) for _, count, width in runs)
        size = columns * inputs * plan.style.weight_bytes + len(runs) * _SHAPE_BYTES
        return cycles + size * (_SCARCE_BYTE_CYCLES if cpu.compact else _BYTE_CYCLES)

    return min(_plans(cpu, matrix, source), key=price)


def _plans(cpu: CostModel, matrix: Matrix, source: Inputs) -> Iterator[Plan]:
    (outputs, inputs), largest = matrix.weights.shape, int(np.abs(matrix.weights).max())
    total, bits = source.greatest_total, matrix.bits
    halves_hold_any_frame = total is not None and total * largest <= Cell.I16.limits[1]
    for style, sizes in cpu.tile_sizes(outputs, source).items():
        if bits > 8 and not style.holds_16_bits:
            continue
        # Padded tiles may share one shape, where full ones would leave a narrower tile over.
        tiles = range(2, sizes[-1] + 1, 2) if sizes.step > 2 else sizes
        skips = (False,) if style is Style.WIDE_LIFTED else (False, True)
        if style.is_packed and not halves_hold_any_frame:
            if source.cell is Cell.U8 and outputs >= _MIN_PACKED and (segment := _segment_length(matrix)):
                yield from (Plan(style, tile, segment, skip_zeros=True, may_overflow=True) for tile in tiles)
        elif style.weight_bytes <= 2 or matrix.weights.size <= _MAX_ROOMY_WEIGHTS:
            yield from (Plan(style, tile, inputs, skip) for skip in skips for tile in tiles)


def _segment_length(matrix: Matrix) -> int:
    """How many inputs to sum before packed halves are taken apart; 0 where the counts are too large."""
    longest = min(_MAX_SEGMENT, int(_SEGMENT_COUNTS / max(matrix.mean, 0.1)) // PADDING * PADDING)
    if not longest:
        return 0
    inputs: int = matrix.weights.shape[1]
    even = ceil(inputs / ceil(inputs / longest))
    return even + -even % PADDING
