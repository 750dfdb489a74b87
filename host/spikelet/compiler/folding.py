"""Rewriting a graph into one that computes the same with fewer multiplications."""

import numpy as np

from spikelet.arrays import Floats
from spikelet.compiler.graph import Affine, Graph, History, Operation, Smooth


def fold(graph: Graph) -> Graph:
    operations = list(graph.operations)
    position = 0
    while position < len(operations):
        reads_history = position > 0 and isinstance(operations[position - 1], History)
        if rewrite := _rewrite(operations[position:], reads_history):
            replaced, replacement = rewrite
            operations[position : position + replaced] = replacement
            position = 0
        else:
            position += 1
    return Graph(*operations)


def _rewrite(operations: list[Operation], reads_history: bool) -> tuple[int, list[Operation]] | None:
    """How many operations to take from the front, and what to put in their place."""
    match operations:
        case [History(length=1) | Smooth(keep=0), *_]:
            return 1, []
        case [Affine() as first, Affine() as second, *_] if _worth_merging(first, second.weights):
            return 2, [Affine(second.weights @ first.weights, second.weights @ first.bias + second.bias)]
        case [Smooth() as smooth, Affine() as affine, *_] if len(affine.bias) <= len(smooth.initial):
            return 2, [affine, Smooth(smooth.keep, affine.weights @ smooth.initial + affine.bias)]
        case [Smooth() as smooth, History() as history, Affine() as affine, *_] if np.allclose(
            smooth.initial, history.fill, rtol=1e-9, atol=0
        ):
            # Both filters start at rest on the same value, so their order does not matter.
            at_rest = affine.weights @ np.tile(history.fill, history.length) + affine.bias
            return 3, [history, affine, Smooth(smooth.keep, at_rest)]
        case [Affine() as first, History() as history, Affine() as second, *_] if not reads_history:
            return _through_history(first, history, second)
    return None


def _worth_merging(first: Affine, second: Floats) -> bool:
    # A layer of its own costs about four multiplications an output to store, rescale and load again.
    apart = np.count_nonzero(first.weights) + np.count_nonzero(second) + 4 * len(first.bias)
    return bool(len(second) * first.weights.shape[1] <= apart)


def _through_history(first: Affine, history: History, second: Affine) -> tuple[int, list[Operation]] | None:
    taps = history.taps(second)
    if not _worth_merging(first, taps.reshape(-1, taps.shape[2])):
        return None
    wanted = history.fill - first.bias
    fill = np.linalg.lstsq(first.weights, wanted)[0].astype(float)
    if not np.allclose(first.weights @ fill, wanted, rtol=1e-9, atol=1e-9 * np.abs(wanted).max()):
        return None
    merged = Affine(np.hstack(list(taps @ first.weights)), second.bias + (taps @ first.bias).sum(axis=0))
    return 3, [History(history.length, fill), merged]
