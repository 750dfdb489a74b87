"""Each layer of a program as code. `compiler/layers.py` is the definition that this must equal."""

from dataclasses import replace

import numpy as np

from spikelet.compiler import layers
from spikelet.compiler.bounds import Cell
from spikelet.compiler.graph import NO_CLASS, ONE
from spikelet.compiler.program import Program
from spikelet.kernels.arena import offset_of
from spikelet.kernels.code import Code, Column, Inputs
from spikelet.kernels.expressions import ARENA, CONTROL, Memory, Rectified, Variable, Vector
from spikelet.kernels.shaping import OUTPUTS, lower_shaping
from spikelet_wire import tables

_SATURATED = CONTROL[tables.SATURATED]


def lower_step(code: Code, program: Program, inputs: Vector) -> None:
    code.set(_SATURATED, 0)
    if inputs.cell is Cell.I16:
        _clamp_inputs(code, program, inputs)
    values, steps, shift = inputs, (None, *program.layers, None), None
    for before, layer, after, incoming in zip(steps, program.layers, steps[2:], program.ranges, strict=False):
        width = len(incoming)
        code.comment(f"{type(layer).__name__} on {width} values")
        match layer:
            case layers.Matrix():
                values = _matrix(
                    code, layer, Inputs(values, bool(incoming.low.min() < 0), shift), before, after
                )
                shift = None
            case layers.Rescale() if _can_be_left_to(after, layer, before, code):
                shift = _cap(code, layer, values)
            case layers.Taps():
                pass  # the matrix before has added into the partial sums
            case layers.Delay():
                values = _delay(code, layer, values)
            case layers.Window():
                values = _window(code, layer, values, width)
            case layers.Rescale():
                values = _rescale(code, layer, values, code.arena.buffer(width, Cell.I16))
            case layers.Feedback():
                values = _feedback(code, layer, values, width)
            case layers.Lookup():
                values = _lookup(code, layer, values, width)
            case layers.Product():
                values = _product(code, layer, values)
            case layers.Choose():
                _choose(code, layer, values)
    if not program.classifies:
        lower_shaping(code, values, program.speed_weights)


def lower_restart(code: Code, listed: Memory) -> None:
    """Set every state back, from the list that `Arena.list_states` makes."""
    code.comment("Restart")
    with code.holding(ARENA + listed) as (row,):
        start, end, first, step = (Vector(Cell.I32, row)[index] for index in range(4))
        with code.when(start.differs(0)), code.repeat(start.differs(0)):
            with (
                code.holding(ARENA + start, ARENA + first) as (at, source),
                code.holding(ARENA + end, step, cold=True) as (stop, stride),
                code.repeat(at.differs(stop)),
            ):
                code.set(Memory(Cell.I32, at), Memory(Cell.I32, source))
                code.set(at, at + 4)
                code.set(source, source + stride)
            code.set(row, row + 16)


def copy(code: Code, count: int, source: Column, target: Vector) -> None:
    for place, value in code.sweep(count, target, source):
        code.set(place, value)


def _clamp(
    code: Code,
    value: Variable,
    low: Variable | None,
    high: Variable,
    counted: tuple[bool, bool] = (True, True),
) -> None:
    def set_to(end: Variable, count: bool) -> None:
        if count:
            code.set(value, _SATURATED + 1)
            code.set(_SATURATED, value)
        code.set(value, end)

    with code.rarely(value > high):
        set_to(high, counted[1])
    if low is not None:
        # No value is past both ends, so only the dearer one adds to the worst case.
        with code.rarely(value < low), code.at_most(int(counted[0] > counted[1])):
            set_to(low, counted[0])


def _clamp_inputs(code: Code, program: Program, inputs: Vector) -> None:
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
            zeros = np.zeros(program.channels, np.int64)
            _rescale(code, layers.Rescale(zeros, zeros, program.low, program.high), inputs, inputs)


def _matrix(
    code: Code,
    matrix: layers.Matrix,
    inputs: Inputs,
    before: layers.Layer | None = None,
    after: layers.Layer | None = None,
) -> Vector:
    rows = len(matrix.bias)
    if isinstance(before, layers.Delay):
        oldest_first = matrix.weights.reshape(rows, before.length, -1)[:, ::-1]
        matrix = replace(matrix, weights=oldest_first.reshape(rows, -1))
    if isinstance(after, layers.Taps):
        # Each lag's products are added to the next lag's partial sums, which shifts history for free.
        # The block past the last lag feeds in the bias.
        bias = matrix.bias.reshape(after.fill.shape)
        owed = np.cumsum((after.fill - bias)[::-1], axis=0)[::-1] + bias.sum(axis=0)
        target = code.arena.state(np.vstack([owed, bias.sum(axis=0)]), Cell.I32)
        base = target.after(after.fill.shape[1])
    else:
        target, base = code.arena.buffer(rows, Cell.I32), code.arena.constant(matrix.bias, Cell.I32)
    if matrix.is_sparse:
        _sparse_product(code, matrix, inputs.vector, base, target)
    else:
        code.multiply(matrix, inputs, base, target)
    return target


def _can_be_left_to(
    matrix: layers.Layer | None, rescale: layers.Rescale, before: layers.Layer | None, code: Code
) -> bool:
    """Whether this is a plain ReLU between two matrices, which the second can apply as it reads."""
    plain = rescale.low == 0 and rescale.flat_low and not rescale.bias.any() and not np.ptp(rescale.shift)
    takes_it = isinstance(matrix, layers.Matrix) and not matrix.is_sparse and code.rectifies_inputs(matrix)
    return plain and takes_it and isinstance(before, layers.Matrix | layers.Taps)


def _cap(code: Code, rescale: layers.Rescale, sums: Vector) -> int:
    """Of such a ReLU, do only the upper clamp, in place. Returns the shift that is left to do."""
    shift = int(rescale.shift[0])
    greatest = min((rescale.high + 1 << shift) - 1, Cell.I32.limits[1])
    with code.holding(greatest, cold=True) as (high,):
        for (total,) in code.sweep(len(rescale.shift), sums, unroll=2 * code.unroll):
            with code.rarely(total > high):
                if not rescale.flat_high:
                    code.set(_SATURATED, _SATURATED + 1)
                code.set(total, high)
    return shift


def _sparse_product(code: Code, matrix: layers.Matrix, source: Vector, base: Vector, target: Vector) -> None:
    """Each output's terms are words: a weight above an input's index. A word of zero ends them."""
    rows = [[*(row[row != 0] << 16 | np.flatnonzero(row)), 0] for row in matrix.weights]
    terms = code.arena.constant(np.concatenate(rows), Cell.I32)
    with code.holding(terms.address) as (cursor,), code.variables(2) as (total, term):
        for start, result in code.sweep(len(rows), base, target, unroll=1):
            code.set(total, start)
            with code.repeat(term.differs(0), turns=max(map(len, rows))):
                code.set(term, Memory(Cell.I32, cursor))
                code.set(cursor, cursor + 4)
                with code.when(term.differs(0)):
                    code.set(total, total + source[term & 0xFFFF] * (term >> 16))
            code.set(result, total)


def _delay(code: Code, delay: layers.Delay, source: Vector) -> Vector:
    width = len(delay.fill)
    line = code.arena.state(np.tile(delay.fill, delay.length), Cell.I16)
    kept = (delay.length - 1) * width
    if width % 2:
        copy(code, kept, line.after(width), line)
    else:
        copy(code, kept // 2, line.after(width).as_words(), line.as_words())
    copy(code, width, source, line.after(kept))
    return line


def _window(code: Code, window: layers.Window, source: Vector, width: int) -> Vector:
    arena, frame_bytes = code.arena, width * source.cell.size
    ring = arena.state(np.zeros(window.length * width, np.int64), source.cell)
    totals = arena.state(np.zeros(width, np.int64), Cell.I32)
    oldest = arena.state(np.zeros(1, np.int64), Cell.I32)[0]
    target = arena.buffer(width, source.cell)
    slots = Vector(source.cell, ring.address + oldest)
    with code.holding(window.low, window.high, cold=True) as (low, high), code.variables(2) as (value, total):
        for new, slot, running, result in code.sweep(width, source, slots, totals, target, unroll=4):
            code.set(value, new)
            code.set(total, running + value - slot)
            code.set(slot, value)
            code.set(running, total)
            _clamp(code, total, low, high)
            code.set(result, total)
        code.set(value, oldest + frame_bytes)
        with code.when(value.equals(window.length * frame_bytes)):
            code.set(value, 0)
        code.set(oldest, value)
    return target


def _rescale(code: Code, rescale: layers.Rescale, source: Vector, target: Vector) -> Vector:
    rectifies = rescale.low == 0 and rescale.flat_low
    columns = source, target, rescale.bias, rescale.shift
    with code.holding(rescale.low, rescale.high, cold=True) as (low, high), code.variables(1) as (value,):
        for wide, narrow, bias, shift in code.sweep(len(rescale.bias), *columns):
            shifted = wide + bias >> shift
            code.set(value, Rectified(shifted) if rectifies else shifted)
            _clamp(code, value, None if rectifies else low, high, rescale.counted)
            code.set(narrow, value)
    return target


def _feedback(code: Code, feedback: layers.Feedback, source: Vector, width: int) -> Vector:
    outputs = len(feedback.initial)
    both = code.arena.state(np.append(np.zeros(width), feedback.initial), Cell.I16)
    copy(code, width, source, both)
    sums = _matrix(code, feedback.matrix, Inputs(both))
    target = _rescale(code, feedback.rescale, sums, code.arena.buffer(outputs, Cell.I16))
    copy(code, outputs, target, both.after(width))
    return target


def _lookup(code: Code, lookup: layers.Lookup, source: Vector, width: int) -> Vector:
    target, bits = code.arena.buffer(width, Cell.I16), lookup.step_bits
    with code.holding(code.arena.constant(lookup.table, Cell.I16).address) as (start,):
        table = Vector(Cell.I16, start)
        for argument, result in code.sweep(width, source, target, unroll=2 if bits else None):
            if not bits:
                code.set(result, table[argument - lookup.start])
                continue
            with code.holding(argument - lookup.start) as (along,), code.variables(2) as (entry, height):
                code.set(entry, table[along >> bits].address)
                code.set(height, Memory(Cell.I16, entry))
                code.set(entry, (Memory(Cell.I16, entry + 2) - height) * (along & (1 << bits) - 1))
                code.set(result, height + (entry + (1 << bits - 1) >> bits))
    return target


def _product(code: Code, product: layers.Product, source: Vector) -> Vector:
    target, one = code.arena.buffer(len(product.left), Cell.I32), code.arena.constant(np.ones(1), source.cell)
    start, size = offset_of(source), source.cell.size
    lefts = start + product.left * size
    rights = np.where(product.right == ONE, offset_of(one), start + product.right * size)
    with code.holding(ARENA) as (arena,):
        for result, left, right in code.sweep(len(lefts), target, lefts, rights):
            code.set(result, Memory(source.cell, arena + left) * Memory(source.cell, arena + right))
    return target


def _choose(code: Code, choose: layers.Choose, scores: Vector) -> None:
    count = len(choose.classes)
    shared = len(set(choose.classes.tolist())) < count
    with (
        code.holding(int(choose.classes[0]), cold=True) as (winner,),
        code.variables(3) as (best, value, total),
    ):
        code.set(best, scores[0])
        for score, label in code.sweep(count - 1, scores.after(1), choose.classes[1:]):
            code.set(value, score)
            with code.rarely(value > best):
                code.set(best, value)
                code.set(winner, label)

        code.set(total, 0)
        odds = code.arena.constant(choose.odds, Cell.I16)
        with code.holding(odds.address) as (table,), code.variables(1, cold=True) as (own,):
            if shared:
                code.set(own, 0)
            for score, *label in code.sweep(count, scores, *[choose.classes] * shared):
                code.set(value, best - score >> choose.shift)
                with code.when(value < len(choose.odds)):
                    code.set(value, Vector(Cell.I16, table)[value])
                    code.set(total, total + value)
                    if shared:
                        with code.when(winner.equals(label[0])):
                            code.set(own, own + value)
            code.set(value, own * layers.CERTAIN if shared else layers.EVEN_ODDS * layers.CERTAIN)
        code.divide(best, value, total, layers.CERTAIN.bit_length())

        if choose.reject:
            with code.when(best < choose.reject):
                code.set(winner, NO_CLASS)
        if choose.warmup:
            waiting = code.arena.state(np.array([choose.warmup]), Cell.I32)[0]
            with code.when(waiting > 0):
                code.set(waiting, waiting - 1)
                code.set(winner, NO_CLASS)
        code.set(OUTPUTS[0], winner)
        code.set(OUTPUTS[1], best)
