"""The limits after the last layer as code. `compiler.envelope.Envelope` is the definition."""

import math

from spikelet.arrays import Ints
from spikelet.compiler.envelope import FACTOR_BITS, KEEP_BITS, Envelope
from spikelet.compiler.shaping import WEIGHT_BITS
from spikelet.kernels.artefact_guard import is_artefact
from spikelet.kernels.clamp_code import SATURATED, clamp
from spikelet.kernels.code import Code
from spikelet.kernels.expressions import Memory, Variable, Vector
from spikelet.kernels.shaping_code import square_root


def doubt_limits(
    code: Code, envelope: Envelope, outputs: Vector, speed_weights: Ints, doubt: Variable
) -> None:
    """Set `doubt` to 0 only if the outputs are so small that they reach no limit."""
    bits = _safe_bits(envelope, speed_weights)
    code.set(doubt, 0 if bits >= 0 else -1)
    with code.holding(1 << max(bits, 0)) as (safe,):
        for (output,) in code.sweep(len(speed_weights), outputs):
            code.set(doubt, doubt | output + safe)
    code.set(doubt, doubt >> bits + 1)


def lower_envelope(
    code: Code,
    envelope: Envelope,
    outputs: Vector,
    previous: Vector,
    speed_weights: Ints,
    verdict: Memory,
    value: Variable,
) -> None:
    """In place. `previous` is the frame before's result, `verdict` the guard's, and `value` scratch."""
    code.comment("Keep the outputs within training's envelope")
    code.either(
        [~is_artefact(verdict)],
        lambda: _limit(code, envelope, outputs, speed_weights, value),
        lambda: _fade(code, envelope, previous, outputs, value),
    )


def _safe_bits(envelope: Envelope, speed_weights: Ints) -> int:
    """Outputs within this many bits of their origin reach no limit, alone or together; -1 if any may."""
    rounding = math.sqrt(len(speed_weights))
    by_speed = (envelope.speed_limit - rounding) * (1 << WEIGHT_BITS) / max(math.hypot(*speed_weights), 1)
    return int(min(envelope.limits.min(), max(by_speed, 0))).bit_length() - 1


def _fade(code: Code, envelope: Envelope, previous: Vector, outputs: Vector, kept: Variable) -> None:
    """Rounds towards zero, so that a velocity ends at rest."""
    for last, output, keep in code.sweep(len(envelope.keep), previous, outputs, envelope.keep, unroll=1):
        code.set(kept, last * keep)
        code.set(output, kept + (kept >> 31 & (1 << KEEP_BITS) - 1) >> KEEP_BITS)


def _limit(code: Code, envelope: Envelope, outputs: Vector, weights: Ints, value: Variable) -> None:
    with code.holding(0, cold=True) as (squares,):
        with code.variables(2) as (low, high):
            for output, limit, weight in code.sweep(
                len(weights), outputs, envelope.limits, weights, unroll=1
            ):
                code.set(high, limit)
                code.set(low, (high ^ -1) + 1)
                code.set(value, output)
                clamp(code, value, low, high)
                code.set(output, value)
                code.set(value, value * weight >> WEIGHT_BITS)
                code.set(squares, squares + value * value)
        with code.when(squares > (envelope.speed_limit + 1) ** 2 - 1):
            code.set(SATURATED, SATURATED + 1)
            with (
                square_root(code, squares) as speed,
                code.holding(envelope.speed_limit << FACTOR_BITS) as (top,),
            ):
                code.divide(value, top, speed, FACTOR_BITS)
            for (output,) in code.sweep(len(weights), outputs, unroll=1):
                code.set(output, output * value >> FACTOR_BITS)
