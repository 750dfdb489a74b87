"""The tiles that each Cortex-M can take, and their cycles, priced as `simulator/cycles.py` prices them."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

from spikelet.compiler.bounds import Cell
from spikelet.kernels.code import Inputs
from spikelet.kernels.plans import Cost, Plan
from spikelet.kernels.thumb import immediates
from spikelet.kernels.thumb.scan import MAX_SUMS, SPARE
from spikelet.kernels.tiles import Style

_MAX_SUMS_THUMB_1 = 8  # which leaves three low registers for the weights and their products
_MAX_HIGH_SUMS = 6  # which leaves all the low registers
_ZERO_ROW = 5  # load the input, test it and branch
_CALL = 30  # pass the pointers, save them and return
_PACKED_CALL = 55  # the same, with the guard


@dataclass(frozen=True)
class ThumbOneCosts:
    compact: bool

    def tile_sizes(self, outputs: int, inputs: Inputs) -> Mapping[Style, range]:
        return {
            Style.HALVES: range(2, _MAX_SUMS_THUMB_1 + 1, 2),
            Style.BYTES: range(4, _MAX_SUMS_THUMB_1 + 1, 4),
            Style.PACKED: range(2, 2 * MAX_SUMS + 1, 2),
            Style.PACKED_BYTES: range(4, 2 * _MAX_SUMS_THUMB_1 + 1, 4),
            Style.WORDS: range(0) if inputs.cell is Cell.U8 else range(1, _MAX_HIGH_SUMS + 1),
            Style.IMMEDIATES: range(1, immediates.MAX_SUMS + 1),
        }

    def tile_cost(self, plan: Plan, outputs: int, cell: Cell, bits: int) -> Cost:
        style, skip_zeros = plan.style, plan.skip_zeros
        start = 4 if skip_zeros else 2  # load the input, and perhaps test it
        row: float
        match style:
            case Style.IMMEDIATES:
                # Some 8-bit weights are a shift, or the same as the one before. Wider ones take building.
                product, transfers = 2.7 if bits == 8 else 5, 5
                return Cost(start + product * outputs, _ZERO_ROW, 8 + transfers * outputs)
            case Style.HALVES:
                words, products, transfers = ceil(outputs / 2), 3 * outputs, 5
                row = 1 + _loads(words, 2) + products
            case Style.WORDS:
                halves, products, transfers = 2, 4 * outputs, 5
                row = halves + _loads(2 * outputs, 4) + products + 2 * skip_zeros
            case Style.BYTES:
                words, transfers = ceil(outputs / 4), 10
                row = 1 + _loads(words, 2) + 11 * words + skip_zeros  # three shifts, and four products
            case Style.PACKED_BYTES:
                words = ceil(outputs / 4)  # each a load, a shift, a mask and two products
                return Cost(start + 1 + 8 * words, _ZERO_ROW, _PACKED_CALL + 31 * words)
            case Style.PACKED if not skip_zeros:
                words = ceil(outputs / 2)
                row = _loads(words, min(5, len(SPARE) - words)) + 2 * words
                return Cost(start + row, _ZERO_ROW, _CALL + 13 * words)
            case Style.PACKED if outputs <= 2:
                # Four counts share a load, and a count of one is multiplied too.
                return Cost(start + 3, _ZERO_ROW - 1.5, _CALL + 13)
            case _:
                words, product = ceil(outputs / 2), 1.4  # most counts are one, and need no multiply
                row = 4 + _loads(words, min(5, len(SPARE) + 1 - words)) + product * words
                return Cost(start + row, _ZERO_ROW, _PACKED_CALL + 13 * words)
        return Cost(start + row, _ZERO_ROW, _CALL + transfers * outputs)


@dataclass(frozen=True)
class DspCosts:
    compact: bool

    def tile_sizes(self, outputs: int, inputs: Inputs) -> Mapping[Style, range]:
        even = range(2, MAX_SUMS + 1, 2)
        return {
            Style.HALVES: even,
            Style.DUAL: range(1, MAX_SUMS + 1),
            Style.DUAL_BYTES: even,
            Style.PACKED: range(2, 2 * MAX_SUMS + 1, 2),
            Style.PACKED_BYTES: range(4, 2 * MAX_SUMS + 1, 4),
        }

    def tile_cost(self, plan: Plan, outputs: int, cell: Cell, bits: int) -> Cost:
        style, skip_zeros = plan.style, plan.skip_zeros
        start = 3 if skip_zeros else 1  # load the input, and perhaps test it
        if style.inputs_per_row == 2 and cell is Cell.U8:
            start += 2  # spread two bytes over two halves
        pairs, fours = ceil(outputs / 2), ceil(outputs / 4)
        packed_call = _PACKED_CALL if plan.may_overflow else _CALL
        words, sums, arithmetic, ends = {
            Style.HALVES: (pairs, outputs, outputs, _CALL + 2 * outputs),
            Style.DUAL: (outputs, outputs, outputs, _CALL + 2 * outputs),
            Style.DUAL_BYTES: (pairs, 2 * pairs, 3 * pairs, _CALL + 7 * pairs),
            Style.PACKED: (pairs, pairs, pairs, packed_call + 10 * pairs),
            Style.PACKED_BYTES: (fours, 2 * fours, 3 * fours, packed_call + 8 + 25 * fours),
        }[style]
        return Cost(start + _loads(words, len(SPARE) - sums) + arithmetic, _ZERO_ROW, ends)


def _loads(words: int, at_once: int) -> int:
    """Loads that follow one another cost a cycle each, and one more for the first."""
    return words + ceil(words / at_once)
