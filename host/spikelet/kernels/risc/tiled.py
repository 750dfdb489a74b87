"""The matrix product on RV32 and Xtensa: what its styles cost, and how a matrix is cut into tiles."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.operations import Matrix
from spikelet.kernels.arena import PADDING
from spikelet.kernels.code import Inputs
from spikelet.kernels.expressions import Memory, Vector
from spikelet.kernels.plans import Cost, Plan, choose_plan
from spikelet.kernels.risc.packed_tiles import NARROW_PACKED, PackedLoop
from spikelet.kernels.risc.plain_tiles import PlainLoop
from spikelet.kernels.risc.three_address import ThreeAddressCode
from spikelet.kernels.risc.tile_loop import working_registers
from spikelet.kernels.tiles import LIFT, UPPER_BYTE, Shape, Style

# In instructions.
_PRODUCT = {
    Style.HALVES: 3,  # load, multiply and add
    Style.BYTES: 3,
    Style.WIDE: 2.5,  # two weights share the load
    Style.WIDE_LIFTED: 2.5,
    Style.PACKED: 1.2,  # two weights share all three, and the many counts of one need no multiply
    Style.PACKED_BYTES: 1.75,  # four weights share a load, a shift, a mask and two products
}
_EVERY_PACKED_PRODUCT = 1.5  # where a count of one is multiplied too
_ZERO_TEST = 2  # load the input, and branch
_TURN_OVERHEAD = 4  # move two pointers, and branch
_TILE_OVERHEAD = 14
_OUTPUT_OVERHEAD = {
    Style.HALVES: 2,
    Style.BYTES: 3,
    Style.WIDE: 3.5,
    Style.WIDE_LIFTED: 3,
    Style.PACKED: 5,
    Style.PACKED_BYTES: 6,
}

_MAX_TURN_ROWS = 24
_MAX_INLINE_SUMS = 4  # a loop this small is not worth a call
_COMPACT_TURN_SUMS = 32
_WEIGHTS_A_SUM = 64  # at least, so that a small compact matrix takes far more bytes than its turn


class TiledCode(ThreeAddressCode):
    turn_sums: int  # the most rows times sums in a turn, which the code's size grows with
    shape_price = 0  # as `Cost.code` has it

    def __init__(self, compact: bool = False) -> None:
        super().__init__(compact)
        self._lifted: dict[Vector, Vector] = {}

    def tile_sizes(self, outputs: int, inputs: Inputs) -> Mapping[Style, range]:
        def sums(style: Style) -> int:
            return len(self.general) + 1 - working_registers(style)  # the arena's register helps out

        sizes = {style: range(1, sums(style) + 1) for style in (Style.HALVES, Style.BYTES)}
        sizes[Style.PACKED] = range(2, 2 * sums(Style.PACKED) + 1, 2)
        sizes[Style.PACKED_BYTES] = range(4, 2 * sums(Style.PACKED_BYTES) + 1, 4)
        if self.high_multiplier and outputs % 2 == 0:
            wide = Style.WIDE_LIFTED if inputs.may_be_negative else Style.WIDE
            sizes[wide] = range(2, sums(wide) + 1, 2)
        return sizes

    def tile_cost(self, plan: Plan, outputs: int, cell: Cell, bits: int) -> Cost:
        style, skip_zeros = plan.style, plan.skip_zeros
        extra = plan.may_overflow or style.is_wide  # the guard, or a shift
        start = (_ZERO_TEST if skip_zeros else 1) + extra
        tests_for_one = skip_zeros and outputs > NARROW_PACKED
        product = _EVERY_PACKED_PRODUCT if style is Style.PACKED and not tests_for_one else _PRODUCT[style]
        ends = _TILE_OVERHEAD + outputs * _OUTPUT_OVERHEAD[style]
        return Cost(start + outputs * product, _ZERO_TEST, ends, self.shape_price)

    def rectifies_inputs(self, matrix: Matrix) -> bool:
        return True

    def multiply(self, matrix: Matrix, inputs: Inputs, base: Vector | None, target: Vector) -> None:
        plan = choose_plan(self, matrix, inputs)
        if plan.style.is_wide:
            self._multiply_wide(plan, matrix, inputs, base, target)
        else:
            self._scan(plan, matrix, inputs, base or self.arena.constant(matrix.bias, Cell.I32), target)

    def _multiply_wide(
        self, plan: Plan, matrix: Matrix, inputs: Inputs, base: Vector | None, target: Vector
    ) -> None:
        """A bias takes in all that is known ahead. A `base` cannot, and its sums are corrected afterwards."""
        outputs, length = matrix.weights.shape
        correction = np.zeros(outputs, np.int64)
        if plan.style is Style.WIDE_LIFTED:
            inputs, correction = Inputs(self._lift(inputs.vector, length)), _lift_correction(matrix.weights)
        if not base:
            bias = matrix.bias + correction
            bias[0::2] += bias[1::2] << UPPER_BYTE
            self._scan(plan, matrix, inputs, self.arena.constant(bias, Cell.I32), target, mixed_base=True)
            return
        self._scan(plan, matrix, inputs, base, target)
        if correction.any():
            for place, owed in self.sweep(outputs, target, self.arena.constant(correction, Cell.I32)):
                self.set(place, place + owed)

    def _scan(
        self,
        plan: Plan,
        matrix: Matrix,
        inputs: Inputs,
        base: Vector,
        target: Vector,
        mixed_base: bool = False,
    ) -> None:
        outputs, length = matrix.weights.shape
        total = self._total(plan, inputs, length)
        for first, count, width in plan.runs(outputs):
            shape = replace(self._shape(plan, matrix, inputs, width), mixed_base=mixed_base)
            tiles = matrix.weights[first:][: count * width].reshape(count, width, length)
            table = self.arena.constant(np.concatenate([shape.table(tile) for tile in tiles]), Cell.U8)
            segment = shape.rows if plan.segment >= length else plan.segment
            loop = (PackedLoop if shape.style.is_packed else PlainLoop)(
                self, shape, count, segment, inputs.shift
            )
            vectors = inputs.vector, table, base.after(first), target.after(first)
            arguments = [*(vector.address for vector in vectors), *filter(None, [total])]
            may_recur = inputs.is_shared or not shape.style.is_packed  # as in the gates of a recurrent cell
            if may_recur and shape.sums > _MAX_INLINE_SUMS:
                self.call_shared((shape, count, segment, inputs.shift), arguments, loop.write)
            else:
                loop.write(*arguments)

    def _total(self, plan: Plan, inputs: Inputs, length: int) -> Memory | None:
        """What a scan is told of its inputs' sum."""
        if plan.style.needs_excess:
            return self.excess(inputs, length)
        is_tallied = plan.may_overflow or plan.style is not Style.PACKED_BYTES
        return None if is_tallied else self.totals[inputs.vector]

    def _lift(self, inputs: Vector, length: int) -> Vector:
        """One pass serves all the matrices that read these inputs."""
        if inputs not in self._lifted:
            self._lifted[inputs] = self.arena.buffer(length, Cell.I32)
            with self.holding(LIFT) as (lift,):
                for place, value in self.sweep(length, self._lifted[inputs], inputs):
                    self.set(place, value + lift)
        return self._lifted[inputs]

    def _shape(self, plan: Plan, matrix: Matrix, inputs: Inputs, outputs: int) -> Shape:
        style, cell, length = plan.style, inputs.vector.cell, matrix.weights.shape[1]
        columns = outputs + -outputs % (4 // style.weight_bytes) if style.is_packed else outputs
        sums = columns // 2 if style.is_packed else columns
        skip_words = plan.skips_words(matrix, cell) and not self.compact
        # A longer turn has less overhead, but may pad more rows, which read past the last input.
        compact_sums = min(_COMPACT_TURN_SUMS, matrix.weights.size // _WEIGHTS_A_SUM)
        longest = max(1, (compact_sums if self.compact else self.turn_sums) // sums)
        turns = [
            turn
            for turn in range(1, min(max(longest, 4 * skip_words), _MAX_TURN_ROWS) + 1)
            if -length % turn <= -length % PADDING
            and (plan.segment >= length or plan.segment % turn == 0)
            and not (skip_words and turn % 4)
        ]
        row_cost = _ZERO_TEST if plan.skip_zeros else _PRODUCT[style] * outputs
        unroll = min(turns, key=lambda turn: -length % turn * row_cost + ceil(length / turn) * _TURN_OVERHEAD)
        rows = length + -length % unroll
        allowance = plan.allowance(matrix.weights, counts_ones=style is Style.PACKED_BYTES)
        return Shape(
            style, cell, inputs.signed, outputs, columns, rows, unroll, plan.skip_zeros, skip_words, allowance
        )


def _lift_correction(weights: Ints) -> Ints:
    """What the sums of `Style.WIDE_LIFTED` lack."""
    correction: Ints = -LIFT * weights.sum(axis=1)
    shortfall = (weights[0::2] < 0).sum(axis=1)
    correction[1::2] += shortfall
    correction[0::2] -= shortfall << UPPER_BYTE  # as the high word is taken out of the low one at the end
    return correction
