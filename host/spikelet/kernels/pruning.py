"""Leaving out the hidden units that make no difference, such as the ReLUs that died in training."""

from dataclasses import replace

import numpy as np

from spikelet.arrays import Bools
from spikelet.compiler import steps
from spikelet.compiler.bounds import Range
from spikelet.compiler.operations import Layer, Matrix, Rescale, Taps
from spikelet.compiler.program import Program
from spikelet.kernels.guarded_ranges import unclamped


def without_idle_units(program: Program) -> Program:
    """A program with the same outputs and the same counts of saturations."""
    reader_of = steps.sole_readers(program.nodes, program.sources)
    layers = {node.name: node.operation for node in program.nodes}
    source_of = {reader.name: name for name, reader in reader_of.items()}
    # From the last layer back, as a unit may have fed only idle ones.
    for node in reversed(program.nodes):
        if not (isinstance(node.operation, Rescale) and node.name in reader_of and node.name in source_of):
            continue
        sums, reader = source_of[node.name], reader_of[node.name].name
        product = source_of[sums] if isinstance(layers.get(sums), Taps) else sums
        outgoing = layers[reader]
        # History's first values would have to stay within what the remaining units can give.
        feeds_history = reader in reader_of and isinstance(reader_of[reader].operation, Taps)
        if isinstance(layers.get(product), Matrix) and isinstance(outgoing, Matrix) and not feeds_history:
            kept = _units_that_count(node.operation, program.ranges[sums], outgoing)
            if kept.any() and not kept.all():
                layers |= {name: _giving(layers[name], kept) for name in {product, sums, node.name}}
                layers[reader] = _reading(outgoing, kept)
    if all(layers[node.name] is node.operation for node in program.nodes):
        return program
    return replace(program, nodes=tuple(replace(node, operation=layers[node.name]) for node in program.nodes))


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
