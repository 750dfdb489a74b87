"""Matrices as code. A back end has its own dense product; the sparse one is shared."""

import numpy as np

from spikelet.compiler.bounds import Cell
from spikelet.compiler.operations import Layer, Matrix, Rescale, Taps
from spikelet.kernels.code import Code, Inputs
from spikelet.kernels.element_chains import Link
from spikelet.kernels.expressions import Expression, Memory, Variable, Vector

_TINY_OUTPUTS, _TINY_TERMS = 4, 12


def is_tiny(matrix: Matrix) -> bool:
    """Whether setting a loop up would cost more than the products."""
    return len(matrix.bias) <= _TINY_OUTPUTS and int(np.count_nonzero(matrix.weights)) <= _TINY_TERMS


def tiny_link(code: Code, matrix: Matrix, source: Vector) -> Link:
    """Its weights are in the code."""

    def write(value: Variable, output: int, start: Expression = source.address) -> None:
        inputs, weights = Vector(source.cell, start), matrix.weights[output]
        code.set(value, int(matrix.bias[output]))
        for index in np.flatnonzero(weights).tolist():
            weight = int(weights[index])
            term = inputs[index] * abs(weight)
            code.set(value, value + term if weight > 0 else value - term)

    is_near = code.is_near(source, matrix.weights.shape[1])
    pointers = {} if is_near else {"start": source.address}
    return Link(write, (np.arange(len(matrix.bias)),), pointers, has_own_code=True)


def lower_matrix(code: Code, matrix: Matrix, inputs: Inputs) -> Vector:
    target = code.arena.sums(len(matrix.bias))
    _multiply(code, matrix, inputs, None, target)
    return target


def lower_taps(code: Code, matrix: Matrix, taps: Taps, inputs: Inputs) -> Vector:
    """Each lag's products are added to the next lag's partial sums, which shifts history for free."""
    bias = matrix.bias.reshape(taps.fill.shape)
    owed = np.cumsum((taps.fill - bias)[::-1], axis=0)[::-1] + bias.sum(axis=0)
    # The block past the last lag feeds in the bias.
    sums = code.arena.state(np.vstack([owed, bias.sum(axis=0)]), Cell.I32)
    _multiply(code, matrix, inputs, sums.after(taps.fill.shape[1]), sums)
    return sums


def can_finish(code: Code, reader: Layer | None, rescale: Rescale) -> bool:
    """Whether this is a plain ReLU, and its reader a matrix that can apply it while it reads."""
    plain = rescale.low == 0 and rescale.flat_low and not rescale.bias.any() and not np.ptp(rescale.shift)
    if not (plain and isinstance(reader, Matrix)):
        return False
    return not (reader.is_sparse or is_tiny(reader)) and code.rectifies_inputs(reader)


def _multiply(code: Code, matrix: Matrix, inputs: Inputs, base: Vector | None, target: Vector) -> None:
    if matrix.is_sparse:
        _sparse_product(
            code, matrix, inputs.vector, base or code.arena.constant(matrix.bias, Cell.I32), target
        )
    else:
        code.multiply(matrix, inputs, base, target)


def _sparse_product(code: Code, matrix: Matrix, source: Vector, base: Vector, target: Vector) -> None:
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
