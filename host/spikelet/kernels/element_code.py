"""The layers that work one element at a time, as code. Most give a link for a `Chain`.

Their `sources` are vectors, or None for the one that the link before gives.
"""

from collections.abc import Sequence

import numpy as np

from spikelet.compiler.bounds import Cell, Range
from spikelet.compiler.calibration import UNIT_BITS
from spikelet.compiler.operations import ONE, Accumulate, FixedProduct, FixedSelect, Lookup, Rescale
from spikelet.kernels.arena import offset_of
from spikelet.kernels.clamp_code import clamp
from spikelet.kernels.code import Code
from spikelet.kernels.element_chains import Link
from spikelet.kernels.expressions import ARENA, Expression, Memory, Rectified, Value, Variable, Vector
from spikelet.kernels.guarded_ranges import ends_reached

Sources = Sequence[Vector | None]

_ENTRIES_AN_ELEMENT = 16  # up to which a table is used enough to be worth storing as lines


def round_shift(value: Expression, bits: int) -> Expression:
    return (value + (1 << bits >> 1)) >> bits


def rescale_link(code: Code, rescale: Rescale, sources: Sources, sums: Range) -> Link:
    """An end that the `sums` cannot pass costs nothing."""
    passes_low, passes_high = ends_reached(rescale, sums)
    rectifies = passes_low and rescale.low == 0 and rescale.flat_low
    limits = {"low": rescale.low} if passes_low and not rectifies else {}
    limits |= {"high": rescale.high} if passes_high else {}

    def write(value: Variable, total: Expression, bias: Value, shift: Value, **ends: Variable) -> None:
        shifted = total + bias >> shift
        code.set(value, Rectified(shifted) if rectifies else shifted)
        clamp(code, value, ends.get("low"), ends.get("high"), rescale.counted)

    shifts_differ = bool(rectifies and np.ptp(rescale.shift))
    columns = *sources, rescale.bias, rescale.shift
    return Link(write, columns, limits=limits, is_cheaper_written_out=shifts_differ)


def accumulate_link(code: Code, layer: Accumulate, sources: Sources) -> Link:
    def write(value: Variable, gain: Value, shift: Value, total: Expression, *factors: Expression) -> None:
        # A step at a time, since Thumb has but one register left when all six columns need a pointer.
        first, *second = sorted(factors, key=lambda factor: factor != value)
        with code.variables(int(total == value)) as spare:
            term = spare[0] if spare else value
            code.set(term, first)
            if second:
                code.set(term, term * second[0])
                code.set(term, term >> layer.product_shift)
            code.set(term, term * gain)
            code.set(term, term >> shift)
            code.set(value, term + total)

    return Link(write, (layer.gain, layer.shift, *sources), variables=int(sources[0] is None))


def blend_link(code: Code, sources: Sources) -> Link:
    def write(value: Variable, gate: Expression, kept: Expression, new: Expression, half: Variable) -> None:
        with code.variables(1) as (loaded,):
            start = new if isinstance(new, Variable) else loaded
            code.set(start, new)
            code.set(value, (((kept - start) * gate + half) >> UNIT_BITS) + start)

    return Link(write, tuple(sources), limits={"half": 1 << UNIT_BITS - 1}, variables=1)


def lookup_link(code: Code, lookup: Lookup, sources: Sources, width: int) -> Link:
    bits = lookup.step_bits
    if bits and not code.compact and len(lookup.table) <= _ENTRIES_AN_ELEMENT * width:
        return _link_of_lines(code, lookup, sources)
    # The table's pointer takes in as much of its start as it can, which is usually all.
    first, left_over = divmod(lookup.start, 1 << bits)

    def write(value: Variable, argument: Expression, origin: Variable) -> None:
        table = Vector(Cell.I16, origin)
        if not bits:
            code.set(value, table[argument])
            return
        with code.variables(2) as (entry, height):
            code.set(value, argument - left_over)
            code.set(entry, table[value >> bits].address)
            code.set(height, Memory(Cell.I16, entry))
            code.set(entry, (Memory(Cell.I16, entry + 2) - height) * (value & (1 << bits) - 1))
            code.set(value, round_shift(entry, bits) + height)

    origin = code.arena.constant(lookup.table, Cell.I16).after(-first).address
    return Link(write, tuple(sources), pointers={"origin": origin}, variables=2 if bits else 0)


def _link_of_lines(code: Code, lookup: Lookup, sources: Sources) -> Link:
    """Each stretch of the table as a line's intercept and slope. That is quicker, in four times the bytes."""
    bits = lookup.step_bits
    first, left_over = divmod(lookup.start, 1 << bits)
    slopes = np.diff(lookup.table)
    starts = (first + np.arange(len(slopes))) << bits
    intercepts = (lookup.table[:-1] << bits) + (1 << bits >> 1) - slopes * starts

    def write(value: Variable, argument: Expression, origin: Variable) -> None:
        with code.variables(1) as (line,):
            code.set(value, argument - left_over)
            code.set(line, origin + (value >> bits << 3))
            code.set(value, value * Vector(Cell.I32, line)[1])
            code.set(value, (value + Vector(Cell.I32, line)[0]) >> bits)

    lines = code.arena.constant(np.column_stack([intercepts, slopes]), Cell.I32)
    return Link(write, tuple(sources), pointers={"origin": lines.after(-2 * first).address}, variables=1)


def product_link(code: Code, product: FixedProduct, source: Vector) -> Link:
    def write(value: Variable, left: Value, right: Value, arena: Variable) -> None:
        code.set(value, Memory(source.cell, arena + left))
        code.set(value, value * Memory(source.cell, arena + right))

    start, size = offset_of(source), source.cell.size
    one = offset_of(code.arena.constant(np.ones(1), source.cell))
    rights = np.where(product.right == ONE, one, start + product.right * size)
    return Link(write, (start + product.left * size, rights), pointers={"arena": ARENA})


def lower_select(code: Code, select: FixedSelect, source: Vector) -> Vector:
    target = code.arena.buffer(len(select.indices), source.cell)
    with code.holding(source.address) as (start,):
        for result, offset in code.sweep(len(select.indices), target, select.indices * source.cell.size):
            code.set(result, Memory(source.cell, start + offset))
    return target


def lower_join(code: Code, sources: Sequence[Vector], widths: Sequence[int]) -> Vector:
    target = code.arena.buffer(sum(widths), sources[0].cell)
    for index, source in enumerate(sources):
        code.copy(widths[index], source, target.after(sum(widths[:index])))
    return target
