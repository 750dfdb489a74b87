"""The layers that remember earlier frames, as code, and the restart that makes them forget."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell, Range
from spikelet.compiler.operations import Delay, FixedFeedback, FixedLag, FixedWindow, Matrix
from spikelet.kernels.clamp_code import clamp
from spikelet.kernels.code import Code, Inputs
from spikelet.kernels.element_chains import Chain
from spikelet.kernels.element_code import rescale_link
from spikelet.kernels.expressions import ARENA, Memory, Vector
from spikelet.kernels.matrix_code import is_tiny, lower_matrix, tiny_link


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


def lower_delay(code: Code, delay: Delay, source: Vector) -> Vector:
    """The line holds the oldest frame first, so that it moves up with one forward copy."""
    width = len(delay.fill)
    line = code.arena.state(np.tile(delay.fill, delay.length), Cell.I16)
    kept = (delay.length - 1) * width
    if width % 2:
        code.copy(kept, line.after(width), line)
    else:
        code.copy(kept // 2, line.after(width).as_words(), line.as_words())
    code.copy(width, source, line.after(kept))
    return line


def oldest_first(matrix: Matrix, delay: Delay) -> Matrix:
    """The matrix for the line that `lower_delay` keeps."""
    by_lag = matrix.weights.reshape(len(matrix.bias), delay.length, -1)
    return replace(matrix, weights=by_lag[:, ::-1].reshape(matrix.weights.shape))


def lower_lag(code: Code, lag: FixedLag, source: Vector) -> Vector:
    width = len(lag.fill)
    target = code.arena.buffer(width, source.cell)
    with _ring(code, lag.frames, lag.fill, source.cell) as oldest:
        for result, slot, new in code.sweep(width, target, oldest, source):
            code.set(result, slot)
            code.set(slot, new)
    return target


def lower_window(code: Code, window: FixedWindow, source: Vector, width: int) -> Vector:
    totals = code.arena.state(np.zeros(width, np.int64), Cell.I32)
    target = code.arena.buffer(width, source.cell)
    with (
        _ring(code, window.length, np.zeros(width, np.int64), source.cell) as oldest,
        code.holding(window.low, window.high, cold=True) as (low, high),
        code.variables(2) as (value, total),
    ):
        for new, slot, running, result in code.sweep(width, source, oldest, totals, target, unroll=4):
            code.set(value, new)
            code.set(total, running + value - slot)
            code.set(slot, value)
            code.set(running, total)
            clamp(code, total, low, high)
            code.set(result, total)
    return target


def lower_feedback(code: Code, feedback: FixedFeedback, source: Vector | Chain, inputs: Range) -> Vector:
    matrix, rescale, outputs = feedback.matrix, feedback.rescale, len(feedback.initial)
    both = code.arena.state(np.append(np.zeros(len(inputs)), feedback.initial), Cell.I16)
    if isinstance(source, Chain):
        source.store(code, both)
    else:
        code.copy(len(inputs), source, both)
    state = Range.uniform(outputs, rescale.low, rescale.high, Cell.I16)
    sums = matrix.bound(Range.joined(inputs, state))
    if is_tiny(matrix):
        links = [tiny_link(code, matrix, both), rescale_link(code, rescale, [None], sums)]
    else:
        links = [rescale_link(code, rescale, [lower_matrix(code, matrix, Inputs(both))], sums)]
    target = Chain(outputs, tuple(links)).store(code, code.arena.buffer(outputs, Cell.I16))
    if len(inputs) % 2:
        code.copy(outputs, target, both.after(len(inputs)))
    else:
        code.copy_words(outputs, target, both.after(len(inputs)))
    return target


@contextmanager
def _ring(code: Code, frames: int, fill: Ints, cell: Cell) -> Iterator[Vector]:
    """The oldest of the last `frames` frames, for the block to replace. The ring then turns."""
    ring = code.arena.state(np.tile(fill, frames), cell)
    oldest, frame_bytes = code.arena.state(np.zeros(1, np.int64), Cell.I32)[0], len(fill) * cell.size
    yield Vector(cell, ring.address + oldest)
    with code.holding(oldest + frame_bytes) as (following,):
        with code.when(following.equals(frames * frame_bytes)):
            code.set(following, 0)
        code.set(oldest, following)
