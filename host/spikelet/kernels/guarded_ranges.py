"""How far values can go once the guard has judged the frame. A kernel leaves out the tests that cannot fail.

These ranges lie within the program's own, which hold for any input.
"""

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell, Range
from spikelet.compiler.operations import FixedProduct, Layer, Matrix, Rescale, Taps
from spikelet.compiler.program import Program


def guarded_ranges(program: Program) -> dict[str, Range]:
    ranges, guard = dict(program.ranges), program.guard
    if guard:
        allowed = ranges[program.guarded]
        # A negative value's magnitude is one short of its size.
        ends = np.clip([~guard.ceilings, guard.ceilings], allowed.low, allowed.high)
        ranges[program.guarded] = _spanning(allowed.cell, *ends, guard.stand_in)
    for node in program.nodes:
        if isinstance(layer := node.operation, Matrix | Taps | Rescale | FixedProduct):
            (source,) = node.inputs
            ranges[node.name] = _bound(layer, ranges[source], greatest_total(program, source))
    return ranges


def greatest_total(program: Program, name: str) -> int | None:
    """Of a frame's values, if these are counts that the guard judges."""
    if program.guard and name == program.guarded and program.ranges[name].cell is Cell.U8:
        return max(program.guard.greatest_total, int(program.guard.stand_in.sum()))
    return None


def unclamped(rescale: Rescale, sums: Range) -> tuple[Ints, Ints]:
    """The least and the greatest of each value, before the clamp."""
    return (sums.low + rescale.bias) >> rescale.shift, (sums.high + rescale.bias) >> rescale.shift


def ends_reached(rescale: Rescale, sums: Range) -> tuple[bool, bool]:
    """Whether any value can pass the clamp's low end, and its high one."""
    least, greatest = unclamped(rescale, sums)
    return bool(least.min() < rescale.low), bool(greatest.max() > rescale.high)


def _bound(layer: Layer, inputs: Range, total: int | None) -> Range:
    match layer:
        case Matrix(weights, bias) if total is not None:
            by_ceilings = layer.bound(inputs)
            low = np.maximum(by_ceilings.low, bias + total * weights.min(axis=1, initial=0))
            high = np.minimum(by_ceilings.high, bias + total * weights.max(axis=1, initial=0))
            return Range(low, high, Cell.I32)
        case Taps(fill):
            return layer.bound(_spanning(Cell.I32, inputs.low, inputs.high, fill.ravel()))
        case Rescale(low=low_end, high=high_end):
            return _spanning(Cell.I16, *np.clip(unclamped(layer, inputs), low_end, high_end))
        case FixedProduct(left, right):
            least, greatest = np.append(inputs.low, 1), np.append(inputs.high, 1)
            first, second = (Range(least[side], greatest[side], Cell.I32) for side in (left, right))
            return first.times(second)
        case _:
            return layer.bound(inputs)


def _spanning(cell: Cell, *vectors: Ints) -> Range:
    return Range(np.min(vectors, axis=0), np.max(vectors, axis=0), cell)
