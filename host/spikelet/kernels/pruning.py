"""Leaving out the hidden units that make no difference, such as the ReLUs that died in training."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spikelet.arrays import Bools
from spikelet.compiler import steps
from spikelet.compiler.bounds import Range
from spikelet.compiler.operations import Layer, Matrix, Rescale, Taps
from spikelet.compiler.program import Program
from spikelet.kernels.guarded_ranges import unclamped

_LONGEST_RUN = 5


def without_idle_units(program: Program) -> Program:
    """A program with the same outputs and the same counts of saturations."""
    layers = {node.name: node.operation for node in program.nodes}
    # From the last layer back, as a unit may have fed only idle ones.
    for *giving, reading in reversed(list(_hidden_layers(program))):
        rescale, outgoing = layers[giving[-1]], layers[reading]
        assert isinstance(rescale, Rescale)
        assert isinstance(outgoing, Matrix)
        kept = _units_that_count(rescale, program.ranges[giving[-2]], outgoing)
        if kept.any() and not kept.all():
            layers |= {name: _giving(layers[name], kept) for name in giving}
            layers[reading] = _reading(outgoing, kept)
    if all(layers[node.name] is node.operation for node in program.nodes):
        return program
    return replace(program, nodes=tuple(replace(node, operation=layers[node.name]) for node in program.nodes))


def _hidden_layers(program: Program) -> Iterator[list[str]]:
    """The names of a matrix, any history after it, its rescale, and the matrix that alone reads that."""
    reader_of = steps.sole_readers(program.nodes, program.sources)
    for node in program.nodes:
        run = [node]
        while run[-1].name in reader_of and len(run) < _LONGEST_RUN:
            run.append(reader_of[run[-1].name])
        match [step.operation for step in run]:
            case [Matrix(), Rescale(), Matrix(), Taps(), *_] | [
                Matrix(),
                Taps(),
                Rescale(),
                Matrix(),
                Taps(),
            ]:
                pass  # that history's first values may be more than the remaining units can give
            case [Matrix(), Rescale(), Matrix(), *_]:
                yield [step.name for step in run[:3]]
            case [Matrix(), Taps(), Rescale(), Matrix(), *_]:
                yield [step.name for step in run[:4]]


def _units_that_count(rescale: Rescale, sums: Range, outgoing: Matrix) -> Bools:
    least, greatest = unclamped(rescale, sums)
    counts_low, counts_high = rescale.counted
    may_saturate = (counts_low & (least < rescale.low)) | (counts_high & (greatest > rescale.high))
    may_fire = np.clip([least, greatest], rescale.low, rescale.high).any(axis=0)
    counts: Bools = may_saturate | (may_fire & outgoing.weights.any(axis=0))
    return counts


def _giving(layer: Layer, units: Bools) -> Layer:
    if isinstance(layer, Rescale):
        return replace(layer, bias=layer.bias[units], shift=layer.shift[units])
    if isinstance(layer, Taps):
        return Taps(layer.fill[:, units])
    assert isinstance(layer, Matrix)
    rows = np.resize(units, len(layer.bias))  # before `Taps`, a unit has a row for each lag
    return replace(layer, weights=layer.weights[rows], bias=layer.bias[rows], sum_scale=None)


def _reading(matrix: Matrix, units: Bools) -> Matrix:
    zeros = max(0.0, 1 - (1 - matrix.zeros) / float(units.mean()))  # the others were most likely zero
    return replace(matrix, weights=matrix.weights[:, units], zeros=zeros, input_scale=None)
