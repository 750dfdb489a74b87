"""Smoothing, gain, dead zone and speed limit as code. `compiler/shaping.py` is the definition."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.shaping import STATE_BITS, WEIGHT_BITS, WEIGHT_NORM, speed_margins
from spikelet.kernels.code import Code
from spikelet.kernels.control_words import HeadWords
from spikelet.kernels.element_code import round_shift
from spikelet.kernels.expressions import Variable, Vector
from spikelet_wire.tuning import FOLLOW_BITS, GAIN_BITS

_FACTOR_BITS = 16


def lower_shaping(code: Code, source: Vector, weights: Ints, words: HeadWords, rounds_up: bool) -> None:
    count, outputs, follow = len(weights), words.outputs, words.settings[0]
    half, slack = speed_margins(count, rounds_up)
    smoothed = code.arena.state(np.zeros(count, np.int64), Cell.I32)

    def pass_on(value: Variable) -> None:
        code.comment("Neutral settings pass the outputs on")
        for new, state, output in code.sweep(count, source, smoothed, outputs):
            code.set(value, new)
            code.set(output, value)
            code.set(state, value << STATE_BITS)

    def shape(value: Variable) -> None:
        code.comment("Smoothing")
        with code.holding(0, cold=True) as (squares,):
            for new, state, output, weight in code.sweep(count, source, smoothed, outputs, weights, unroll=1):
                code.set(value, round_shift(((new << STATE_BITS) - state) * follow, FOLLOW_BITS) + state)
                code.set(state, value)
                code.set(value, round_shift(value, STATE_BITS))
                code.set(output, value)
                code.set(value, (value * weight + half) >> WEIGHT_BITS)
                code.set(squares, squares + value * value)
            _factor(code, value, squares, words.settings, slack)
        for (output,) in code.sweep(count, outputs, unroll=1):
            code.set(output, round_shift(output * value, GAIN_BITS))

    with code.variables(1) as (value,):
        code.either([words.tuned.equals(0)], lambda: pass_on(value), lambda: shape(value))


def _factor(code: Code, factor: Variable, squares: Variable, settings: Vector, slack: int) -> None:
    code.comment("Gain, dead zone and speed limit, as one factor")
    gain, dead_zone, speed_limit = settings[1], settings[2], settings[3]
    with square_root(code, squares) as speed, code.variables(2) as (limit, trial):
        code.set(factor, gain)
        code.set(squares, speed * factor)
        code.set(speed, speed + slack)
        code.set(trial, speed * factor)
        code.set(limit, speed_limit)
        with code.when(trial > limit):
            code.divide(factor, limit, speed, _FACTOR_BITS)
        with code.when(squares < dead_zone):
            code.set(factor, 0)


@contextmanager
def square_root(code: Code, squares: Variable) -> Iterator[Variable]:
    """The speed whose square is `squares`, rounded down. It is found bit by bit."""
    with code.holding(0) as (speed,):
        with (
            code.holding(WEIGHT_NORM) as (bit,),
            code.variables(1) as (trial,),
            code.repeat(bit.differs(0), WEIGHT_NORM.bit_length()),
        ):
            code.set(trial, speed + bit)
            with code.when(trial * trial <= squares):
                code.set(speed, trial)
            code.set(bit, bit >> 1)
        yield speed
