"""Bringing values into their range as code, and counting those that were outside it."""

from spikelet.compiler.bounds import Cell, Range
from spikelet.compiler.program import Program
from spikelet.compiler.rescale import Rescale
from spikelet.kernels.code import Code
from spikelet.kernels.expressions import CONTROL, Variable, Vector
from spikelet_wire import tables

SATURATED = CONTROL[tables.SATURATED]


def clamp(
    code: Code,
    value: Variable,
    low: Variable | None,
    high: Variable | None,
    counted: tuple[bool, bool] = (True, True),
) -> None:
    counts_low, counts_high = counted

    def set_to(end: Variable, count: bool) -> None:
        if count:
            code.set(value, SATURATED + 1)
            code.set(SATURATED, value)
        code.set(value, end)

    if high is not None:
        with code.rarely(value > high):
            set_to(high, counts_high)
    if low is not None:
        # No value is past both ends, so only the dearer one adds to the worst case.
        with code.rarely(value < low), code.at_most(high is None or counts_low > counts_high):
            set_to(low, counts_low)


def clamp_inputs(code: Code, program: Program, inputs: Vector) -> None:
    """Looks at two inputs at a time for bits that values in range do not have."""
    if (program.low, program.high) == Cell.I16.limits:
        return
    code.comment("Clamp inputs that are out of range")
    spare_bits = 0xFFFF & ~(2 * program.high + 1 if program.low else program.high)
    with code.holding(0) as (seen,):
        with code.variables(1) as (pair,):
            for (word,) in code.sweep((program.channels + 1) // 2, inputs.as_words()):
                code.set(pair, word)
                code.set(seen, seen | (pair ^ pair << 1 if program.low else pair))
        with code.when(((seen | seen >> 16) & spare_bits).differs(0)):
            clamp_each(code, inputs, program.inputs)


def clamp_each(code: Code, values: Vector, allowed: Range) -> None:
    ends = int(allowed.low.min()), int(allowed.high.max())
    with code.holding(*ends, SATURATED) as (low, high, count), code.variables(1) as (value,):
        for (place,) in code.sweep(len(allowed), values, unroll=4):
            code.set(value, place)
            for outside, end in (value > high, high), (value < low, low):
                with code.rarely(outside), code.at_most(end is high):  # no value is past both ends
                    code.set(place, end)
                    code.set(count, count + 1)
        code.set(SATURATED, count)


def cap(code: Code, rescale: Rescale, sums: Vector) -> None:
    """The upper clamp, in place, of a ReLU that the next matrix finishes."""
    greatest = min((rescale.high + 1 << int(rescale.shift[0])) - 1, Cell.I32.limits[1])
    with code.holding(greatest, cold=True) as (high,):
        for (total,) in code.sweep(
            len(rescale.shift), sums, unroll=None if code.compact else 2 * code.unroll
        ):
            with code.rarely(total > high):
                if not rescale.flat_high:
                    code.set(SATURATED, SATURATED + 1)
                code.set(total, high)
