"""Choosing how a CPU multiplies by a matrix, from the inputs that calibration saw.

The cycle counts here are estimates, good enough to rank plans. No result depends on them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from spikelet.compiler.bounds import Cell
from spikelet.compiler.layers import Matrix
from spikelet.kernels.pairs import even_share, segment_length
from spikelet.kernels.thumb import immediates
from spikelet.kernels.thumb.scan import MAX_SUMS, SPARE
from spikelet.kernels.thumb.tiles import Style

_MAX_IMMEDIATES = 2048  # weights; each takes three times the RAM in code that it does in a table
_MIN_PACKED = 5  # outputs; with fewer, the second scan would be slower than a plain loop
_MAX_SPLIT_SUMS_THUMB_1 = 8


@dataclass(frozen=True)
class Plan:
    style: Style | None  # None for weights as immediates
    tile: int  # outputs at a time
    segment: int  # inputs at a time
    skip_zeros: bool


def choose_plan(matrix: Matrix, cell: Cell, dsp: bool) -> Plan:
    outputs, inputs = map(int, matrix.weights.shape)

    def cycles(plan: Plan) -> float:
        row, ends = _row_and_ends(plan, cell, dsp)
        per_row = 2 if plan.style is Style.DUAL else 1
        busy = 1 - float(matrix.zeros**per_row)
        each = 5 + busy * (row - (2 if dsp else 1)) if plan.skip_zeros else row + (1 if dsp else 2)
        return ceil(outputs / plan.tile) * (inputs / per_row * each + ceil(inputs / plan.segment) * ends)

    return min(_plans(matrix, cell, dsp), key=cycles)


def _plans(matrix: Matrix, cell: Cell, dsp: bool) -> Iterator[Plan]:
    outputs, inputs = matrix.weights.shape

    def tiles(most: int, multiple: int = 1) -> list[int]:
        even = (even_share(outputs, size) for size in range(1, most + 1))
        return sorted({tile + -tile % multiple for tile in even})

    for skip_zeros in False, True:
        for tile in tiles(MAX_SUMS if dsp else _MAX_SPLIT_SUMS_THUMB_1, multiple=2):
            yield Plan(Style.SPLIT, tile, inputs, skip_zeros)
        if dsp:
            yield from (Plan(Style.DUAL, tile, inputs, skip_zeros) for tile in tiles(MAX_SUMS))
        elif matrix.bits == 8 and cell is Cell.I16 and matrix.weights.size <= _MAX_IMMEDIATES:
            yield from (Plan(None, tile, inputs, skip_zeros) for tile in tiles(immediates.MAX_SUMS))
    if outputs >= _MIN_PACKED and (segment := segment_length(matrix, cell)):
        yield from (Plan(Style.PACKED, tile, segment, True) for tile in tiles(2 * MAX_SUMS, multiple=2))


def _row_and_ends(plan: Plan, cell: Cell, dsp: bool) -> tuple[float, float]:
    """The cycles for one row of weights, and those to start and finish a tile."""
    tile, words = plan.tile, plan.tile // 2

    def loads(count: int, temps: int) -> int:
        return count + ceil(count / temps)

    match plan.style:
        case None:
            return 2.7 * tile, 8 + 5 * tile
        case Style.DUAL:
            return loads(tile, len(SPARE) - tile) + tile + (2 if cell is Cell.U8 else 0), 30 + 2 * tile
        case Style.SPLIT if dsp:
            return loads(words, len(SPARE) - tile) + tile, 30 + 2 * tile
        case Style.SPLIT:
            return loads(words, 2) + 3 * tile + 1, 30 + 5 * tile
    if dsp:
        return loads(words, len(SPARE) - words) + words, 50 + 10 * words
    return loads(words, min(5, len(SPARE) + 1 - words)) + 1.4 * words + 4, 60 + 13 * words
