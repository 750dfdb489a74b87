"""The guard before the first layer as code. `compiler.artefacts.Guard` is the definition.

A quick pass over whole words clears nearly every frame. Only the rest are looked at channel by channel.
"""

from contextlib import nullcontext

from spikelet.compiler.artefacts import Guard
from spikelet.compiler.bounds import Cell, Range
from spikelet.kernels.clamp_code import SATURATED, clamp_each
from spikelet.kernels.code import Code
from spikelet.kernels.expressions import Condition, Memory, Value, Variable, Vector

_HALF = 0xFFFF
_EACH_BYTE, _EACH_HALF = 0x0101_0101, 0x0001_0001


def lower_guard(code: Code, guard: Guard, inputs: Vector, allowed: Range, clamps: bool) -> Memory:
    """Replace an artefact. Returns the verdict, which is a word that is 0 for any other frame.

    With `clamps`, the inputs may be outside `allowed`, whose ends are powers of two, and are brought into it.
    """
    code.comment("Guard against artefacts")
    verdict = code.arena.buffer(1, Cell.I32)[0]
    code.set(verdict, 0)
    _clear_unread(code, guard, inputs)
    # A frame with no magnitude above this is under every ceiling, and needs no clamping.
    safe = int(guard.ceilings.min())
    with code.variables(2) as (total, doubt):
        if inputs.cell is Cell.U8:
            bits = min((safe + 1).bit_length() - 1, guard.usual_bits)
            code.sum_small_counts(inputs, len(allowed), bits, total, doubt)
            code.set(doubt, doubt & code.wide_constant((0x100 - (1 << bits)) * _EACH_BYTE))
            code.totals[inputs] = code.arena.buffer(1, Cell.I32)[0]
        else:
            safe = min(safe, int(allowed.high.min()))
            _sum_small_magnitudes(code, inputs, allowed, safe, guard.usual_bits, total, doubt)

        def look_closely() -> None:
            code.comment("Judge each channel")
            _add_up_each(code, guard, inputs, total, margins=doubt)
            code.either(
                [doubt >= 0, *_is_usual(guard, total)],
                (lambda: clamp_each(code, inputs, allowed)) if clamps else None,
                lambda: _stand_in(code, guard, inputs, total, verdict),
            )

        code.either([doubt.equals(0), *_is_usual(guard, total)], None, look_closely)
        if inputs in code.totals:
            code.set(code.totals[inputs], total)
    return verdict


def is_artefact(verdict: Memory) -> Condition:
    return verdict.differs(0)


def _is_usual(guard: Guard, total: Variable) -> list[Condition]:
    return [total >= guard.least_total] * bool(guard.least_total) + [total <= guard.greatest_total]


def _stand_in(code: Code, guard: Guard, inputs: Vector, total: Variable, verdict: Memory) -> None:
    code.set(total, SATURATED + 1)
    code.set(SATURATED, total)
    code.set(verdict, total)
    stand_in = code.arena.constant(guard.stand_in, inputs.cell)
    code.copy_words(len(guard.stand_in), stand_in, inputs)
    code.set(total, int(guard.stand_in.sum()))


def _clear_unread(code: Code, guard: Guard, inputs: Vector) -> None:
    if guard.unread.size:
        listed = code.arena.constant(guard.unread, Cell.I16)
        with code.holding(inputs.address, 0) as (start, zero):
            for (channel,) in code.sweep(len(guard.unread), listed, unroll=2):
                code.set(Vector(inputs.cell, start)[channel], zero)


def _sum_small_magnitudes(
    code: Code, inputs: Vector, allowed: Range, safe: int, usual_bits: int, total: Variable, doubt: Variable
) -> None:
    """Two 16-bit values at a time. If `doubt` ends as 0, none is above `safe`, and `total` is right."""
    signed = allowed.low.min() < 0
    # Bits alone show what is under a power of two. Where usual frames pass that, each value is first raised
    # so that one above `safe` reaches the top bit.
    bits = (safe + 1).bit_length() - 1
    headroom = Cell.I16.limits[1] - safe if signed and usual_bits > bits and safe + 1 != 1 << bits else 0
    largest = safe if headroom else (1 << bits) - 1
    together = min(_HALF // max(largest, 1), 2 * code.unroll)  # words whose halves add up with no carry

    with (
        code.taking_magnitudes() if signed else nullcontext() as take_magnitudes,
        code.holding(*[headroom * _EACH_HALF] * bool(headroom), cold=True) as raised_by,
    ):

        def prepare(pair: Variable) -> Value:
            if take_magnitudes:
                take_magnitudes(pair)
            return pair + raised_by[0] if headroom else pair

        code.sum_lanes(inputs, len(allowed), together, total, doubt, _add_halves, prepare)
    code.set(doubt, doubt & code.wide_constant((0x10000 - (1 << (15 if headroom else bits))) * _EACH_HALF))


def _add_halves(code: Code, total: Variable, halves: Variable, first: bool) -> None:
    code.set(total, halves & _HALF if first else total + (halves & _HALF))
    code.set(total, total + halves.shifted_down(16))


def _add_up_each(code: Code, guard: Guard, inputs: Vector, total: Variable, margins: Variable) -> None:
    """`margins` combines by "or" how far each channel is under its ceiling, so that a negative one shows."""
    code.set(total, 0)
    code.set(margins, 0)
    ceilings = code.arena.constant(guard.ceilings, inputs.cell)
    with code.variables(1) as (size,):
        for value, ceiling in code.sweep(len(guard.ceilings), inputs, ceilings, unroll=code.unroll // 2):
            code.set(size, value)
            if inputs.cell is Cell.I16:
                code.set(size, size ^ size >> 31)
            code.set(total, total + size)
            code.set(margins, margins | ceiling - size)
