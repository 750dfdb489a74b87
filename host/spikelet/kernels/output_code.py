"""Each head's output stage as code. `compiler/output_stages.py` is the definition."""

from contextlib import nullcontext

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.calibration import FULL_SCALE
from spikelet.compiler.debias import LARGEST_ESTIMATE, STEP_SHIFT, Debias
from spikelet.compiler.operations import NO_CLASS, FixedChoose, Layer
from spikelet.compiler.output_stages import SHAPING_SETTINGS, ContinuousStage, OutputStage
from spikelet.compiler.shaping import WEIGHT_BITS
from spikelet.kernels.artefact_guard import is_artefact
from spikelet.kernels.code import Code
from spikelet.kernels.control_words import HeadWords
from spikelet.kernels.element_code import round_shift
from spikelet.kernels.expressions import Memory, Variable, Vector
from spikelet.kernels.output_limits import doubt_limits, lower_envelope
from spikelet.kernels.shaping_code import lower_shaping
from spikelet_wire.tables import BIAS_BITS
from spikelet_wire.tuning import DEBIAS_FROZEN, DEBIAS_OFF, MAX_FRAMES


def lower_stage(
    code: Code,
    stage: OutputStage,
    layer: Layer | None,
    values: Vector,
    words: HeadWords,
    verdict: Memory | None,
    is_shared: bool,
) -> None:
    """`values` are `layer`'s, and may be changed unless they are shared. `verdict` is the guard's."""
    if not isinstance(stage, ContinuousStage):
        assert isinstance(layer, FixedChoose)
        _debounce(code, words, layer.class_count)
        return
    weights = stage.speed_weights
    if is_shared:
        code.copy_words(len(weights), values, values := code.arena.buffer(len(weights), Cell.I16))
    with code.variables(1) as (value,):
        if stage.envelope and verdict:
            previous = code.arena.state(np.zeros(len(weights), np.int64), Cell.I16)
            # One test takes most frames past both the bias and the envelope.
            if not code.compact:
                doubt_limits(code, stage.envelope, values, weights, doubt=value)
            with nullcontext() if code.compact else code.when((value | words.tuned | verdict).differs(0)):
                _debias(code, stage.debias, values, weights, words, verdict, value)
                lower_envelope(code, stage.envelope, values, previous, weights, verdict, value)
            code.copy_words(len(weights), values, previous)
        else:
            _debias(code, stage.debias, values, weights, words, verdict, value)
    lower_shaping(code, values, weights, words, stage.rounds_speed_up)


def _debias(
    code: Code,
    debias: Debias | None,
    values: Vector,
    weights: Ints,
    words: HeadWords,
    verdict: Memory | None,
    value: Variable,
) -> None:
    """In place, with `value` as scratch. The runtime clears the estimate when it switches this off."""
    if not debias:
        return
    setting, count = words.settings[SHAPING_SETTINGS], len(weights)
    with code.when(setting.differs(DEBIAS_OFF)):
        code.comment("Remove the bias, and let a fast movement move its estimate")
        with code.holding(0, cold=True) as (squares,):
            for velocity, bias, weight in code.sweep(count, values, words.bias, weights, unroll=1):
                code.set(value, round_shift(bias, BIAS_BITS))
                code.set(value, velocity - value)
                _clamp_quietly(code, value, FULL_SCALE)
                code.set(velocity, value)
                code.set(value, value * weight >> WEIGHT_BITS)
                code.set(squares, squares + value * value)
            if verdict:
                with code.when(is_artefact(verdict)):
                    code.set(squares, 0)
            with code.when(squares > debias.fast_speed**2), code.holding(setting - DEBIAS_FROZEN) as (rate,):
                for velocity, bias in code.sweep(count, values, words.bias, unroll=1):
                    code.set(value, round_shift(velocity * rate, STEP_SHIFT) + bias)
                    _clamp_quietly(code, value, LARGEST_ESTIMATE)
                    code.set(bias, value)


def _clamp_quietly(code: Code, value: Variable, limit: int) -> None:
    with code.when(value > limit):
        code.set(value, limit)
    with code.when(value < -limit):
        code.set(value, -limit)


def _debounce(code: Code, words: HeadWords, classes: int) -> None:
    hold, refractory, label = words.settings[0], words.settings[1], words.outputs[0]
    was_on = code.arena.state(np.zeros(1, np.int64), Cell.I32)[0]
    # The rest needs no restart, as it is cleared whenever the frame before did not use it.
    memory = code.arena.buffer(3, Cell.I32)
    candidate, answer, streak = memory[0], memory[1], memory[2]
    waits = code.arena.buffer(classes + 1, Cell.I16).after(1)  # by class; `NO_CLASS` has the one before
    with code.holding(words.tuned) as (is_on,):
        with code.when(is_on.differs(0)):
            code.set(is_on, hold | refractory)
            with code.when(is_on.differs(0)), code.variables(2) as (winner, value):
                code.comment("Hold and refractory times")
                with code.when(was_on.equals(0)):
                    code.copy(classes, np.zeros(classes, np.int64), waits)
                    code.copy(3, np.array([NO_CLASS, NO_CLASS, 0]), memory)
                code.set(winner, label)
                with code.when(winner.differs(candidate)):
                    code.set(value, answer)
                    code.set(waits[value], refractory)
                    code.set(candidate, winner)
                    code.set(streak, 0)
                code.set(value, streak)
                with code.when(value < MAX_FRAMES):
                    code.set(value, value + 1)
                code.set(streak, value)
                for too_soon in value < hold, waits[winner].differs(0):
                    with code.when(too_soon):
                        code.set(winner, NO_CLASS)
                code.set(answer, winner)
                code.set(label, winner)
                for (wait,) in code.sweep(classes, waits, unroll=2):
                    code.set(value, wait)
                    with code.when(value > 0):
                        code.set(wait, value - 1)
        code.set(was_on, is_on)
