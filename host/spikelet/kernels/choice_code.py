"""A classifier's choice as code. `FixedChoose` is the definition."""

import numpy as np

from spikelet.compiler.bounds import Cell
from spikelet.compiler.class_columns import CERTAIN, NO_CLASS
from spikelet.compiler.operations.choose import EVEN_ODDS, FixedChoose
from spikelet.kernels.artefact_guard import is_artefact
from spikelet.kernels.code import Code
from spikelet.kernels.expressions import Memory, Variable, Vector

_FEW_SCORES = 16  # among more, a new best is rare


def lower_choice(
    code: Code, choose: FixedChoose, scores: Vector, outputs: Vector, verdict: Memory | None
) -> Vector:
    """`verdict` is the guard's, if there is one."""
    with (
        code.holding(int(choose.classes[0]), cold=_classes_repeat(choose)) as (winner,),
        code.variables(2) as (best, value),
    ):
        code.set(best, scores[0])
        if_better = code.rarely if len(choose.classes) > _FEW_SCORES else code.when
        for score, label in code.sweep(len(choose.classes) - 1, scores.after(1), choose.classes[1:]):
            code.set(value, score)
            with if_better(value > best):
                code.set(best, value)
                code.set(winner, label)

        if choose.probabilities:
            _probabilities(code, choose, scores, outputs.after(2), best, value)
        confidence = _confidence(code, choose, scores, winner, best, value)
        if choose.reject:
            with code.when(confidence < choose.reject):
                code.set(winner, NO_CLASS)
        if choose.warmup:
            waiting = code.arena.state(np.array([choose.warmup]), Cell.I32)[0]
            with code.when(waiting > 0):
                code.set(waiting, waiting - 1)
                code.set(winner, NO_CLASS)
        if verdict is not None:
            with code.when(is_artefact(verdict)):
                code.set(winner, NO_CLASS)
                code.set(confidence, 0)
                if choose.probabilities:
                    code.copy(choose.class_count, np.zeros(choose.class_count, np.int64), outputs.after(2))
        code.set(outputs[0], winner)
        code.set(outputs[1], confidence)
    return outputs


def _probabilities(
    code: Code, choose: FixedChoose, scores: Vector, shares: Vector, best: Variable, value: Variable
) -> None:
    """Each class's share of the odds. `value` is scratch."""
    count, odds = choose.class_count, code.arena.constant(choose.odds, Cell.I16)
    total = code.arena.buffer(1, Cell.I32)[0]
    code.copy(count, np.zeros(count, np.int64), shares)
    code.set(total, 0)
    for score, label in code.sweep(len(choose.classes), scores, choose.classes, unroll=1):
        code.set(value, (best - score) >> choose.shift)
        with code.when(value < len(choose.odds)):
            code.set(value, odds[value])
            code.set(total, total + value)
            code.set(shares[label], shares[label] + value)
    for (share,) in code.sweep(count, shares, unroll=1):
        with code.holding(total, share * CERTAIN) as (divisor, dividend):
            code.divide(value, dividend, divisor, CERTAIN.bit_length())
        code.set(share, value)


def _classes_repeat(choose: FixedChoose) -> bool:
    return len(set(choose.classes.tolist())) < len(choose.classes)


def _confidence(
    code: Code, choose: FixedChoose, scores: Vector, winner: Variable, best: Variable, value: Variable
) -> Variable:
    """The winning class's share of the odds. It takes the place of `best`, and `value` is scratch."""
    count = len(choose.classes)
    classes_repeat = _classes_repeat(choose)  # if not, the winner's own odds are known
    columns = (scores, choose.classes) if classes_repeat else (scores,)
    odds = code.arena.constant(choose.odds, Cell.I16)
    # No gap reaches 2^31, so one that is past the table may be told before it is shifted.
    widest = min(len(choose.odds) << choose.shift, 1 << 31) - 1
    with (
        code.holding(0, odds.address) as (total, table),
        code.holding(widest, *[0] * classes_repeat, cold=True) as (widest_gap, *own),
    ):
        for score, *label in code.sweep(count, *columns):
            code.set(value, best - score)
            with code.when(value <= widest_gap):
                code.set(value, Vector(Cell.I16, table)[value >> choose.shift])
                code.set(total, total + value)
                if classes_repeat:
                    with code.when(winner.equals(label[0])):
                        code.set(own[0], own[0] + value)
        code.set(value, (own[0] if classes_repeat else EVEN_ODDS) * CERTAIN)
        code.divide(best, value, total, CERTAIN.bit_length())
    return best
