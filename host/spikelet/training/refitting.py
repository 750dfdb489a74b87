"""Refitting any graph to new behaviour, with its present weights as the prior.

Every affine map moves, by gradient descent through the float graph. A change is measured against the spread
of the map's inputs and outputs, and one penalty, chosen by cross-validation, holds all of them back.

This module loads JAX, so it is imported only when there is something to refit.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spikelet.arrays import Array, Bools, Floats, Ints
from spikelet.compiler import differentiable, executor, series
from spikelet.compiler.graph import Graph
from spikelet.compiler.operations import Affine
from spikelet.compiler.timeline import Timeline
from spikelet.decoders.optimizer import descend
from spikelet.decoders.spread import Spread
from spikelet.recordings.recording import known
from spikelet.training.objectives import Objective

Deltas = dict[str, Any]  # for each map's node: fits by outputs by inputs, and a last column for the bias

_PENALTIES = 10 ** np.arange(1, -4.1, -0.75)
_FOLDS = 3
_STEPS = 120
_LEARNING_RATE = 0.1
_STRETCH = 100  # frames that are fitted in a row
_SETTLING = 40  # frames that a recurrent graph runs before those
_STRETCHES_IN_BATCH = 16
_FRAMES_FOR_SPREAD = 4000


def refit(graph: Graph, rates: Array, restarts: Bools, objective: Objective) -> tuple[Graph, Floats]:
    """The refitted graph, and each frame's outputs from a fit that left it out."""
    truth = objective.truth
    age, usable = series.ages(len(rates), restarts), known(truth)
    parts = np.array_split(np.flatnonzero(usable), _FOLDS)
    folds = np.array([np.isin(np.arange(len(rates)), part) for part in parts])
    # The fit to all frames goes along with the folds', so that there is one shape to compile.
    problem = _Problem(graph, rates, age, truth, np.vstack([usable & ~folds, usable]), objective)

    if not problem.blocks:
        return graph, graph.run(rates, restarts)

    def cross_validated(deltas: Deltas, part_of: Callable[[Graph], Graph]) -> Floats:
        runs = [part_of(problem.changed(deltas, fit)).run(rates, restarts) for fit in range(_FOLDS)]
        return np.asarray(np.select(list(folds[:, :, None]), runs, runs[0]))

    def error(deltas: Deltas) -> float:
        outputs = cross_validated(deltas, objective.fitted_part)
        return float(objective.losses(np, outputs[usable], truth[usable]).mean())

    best = problem.no_change()
    least = error(best)
    deltas = best
    for penalty in _PENALTIES:
        deltas = problem.solve(deltas, penalty)
        if (current := error(deltas)) >= least:
            break
        best, least = deltas, current
    return problem.changed(best, _FOLDS), cross_validated(best, lambda whole: whole)


@dataclass(frozen=True)
class _ParameterBlock:
    """One affine map, and the units in which it changes."""

    affine: Affine
    inputs: Spread
    output_scale: Floats

    @property
    def step_scale(self) -> float:
        """Adam moves every weight equally fast, which would make a wide map's outputs jump."""
        return float((len(self.inputs.mean) + 1) ** -0.5)

    def changed(self, delta: Any) -> Affine:
        scaled = delta * (self.step_scale * self.output_scale[:, None])
        weights = scaled[:, :-1] * self.inputs.soft_gain
        bias = scaled[:, -1] - weights @ self.inputs.mean
        return replace(self.affine, weights=self.affine.weights + weights, bias=self.affine.bias + bias)


class _Problem:
    """Several fits of one graph at once, each to the frames in its row of `fitted`."""

    def __init__(
        self, graph: Graph, rates: Array, age: Ints, truth: Floats, fitted: Bools, objective: Objective
    ) -> None:
        self.graph, self.objective, self.fits = graph, objective, len(fitted)
        self.blocks = _parameter_blocks(graph, rates, age)
        lead = _SETTLING if graph.lookback is None else graph.lookback
        starts = np.arange(0, len(rates), _STRETCH)
        frames = starts[:, None] + np.arange(-lead, _STRETCH)
        counts = (frames >= starts[:, None]) & (frames < len(rates))
        frames = frames.clip(0, len(rates) - 1)
        self.stretches = (
            rates[frames].astype(np.float32),
            np.minimum(age[frames], np.arange(lead + _STRETCH)),
            np.nan_to_num(truth)[frames].astype(np.float32),
            (fitted.T[frames] & counts[:, :, None]).astype(np.float32),
        )
        self.generator = np.random.default_rng(0)

    def no_change(self) -> Deltas:
        return {
            name: np.zeros((self.fits, len(block.output_scale), len(block.inputs.mean) + 1))
            for name, block in self.blocks.items()
        }

    def changed(self, deltas: Deltas, fit: Any) -> Graph:
        return self.graph.replacing(
            {name: block.changed(deltas[name][fit]) for name, block in self.blocks.items()}
        )

    def solve(self, start: Deltas, penalty: float) -> Deltas:
        start = {name: delta.astype(np.float32) for name, delta in start.items()}
        return descend(self, start, lambda: (self._batch(), np.float32(penalty)), _STEPS, _LEARNING_RATE)

    def __call__(self, deltas: Deltas, batch: Any, carried: None) -> tuple[Any, None]:
        """The penalised loss, summed over the fits."""
        (rates, age, truth, weights), penalty = batch

        def loss(fit: Any) -> Any:
            graph = self.objective.fitted_part(self.changed(deltas, fit))
            outputs = jax.vmap(lambda *stretch: differentiable.run(graph, *stretch))(rates, age)
            own = weights[:, :, fit]
            return (self.objective.losses(jnp, outputs, truth) * own).sum() / own.sum().clip(1)

        fits = jnp.arange(self.fits)
        # Taken one at a time, a loop's states stay in the cache until their gradient is found.
        losses = jax.lax.map(jax.checkpoint(loss), fits) if self.graph.has_loops else jax.vmap(loss)(fits)
        distance = sum(
            jnp.sum(deltas[name] ** 2) * block.step_scale**2 for name, block in self.blocks.items()
        )
        return losses.sum() + penalty * distance / 2, None

    def _batch(self) -> tuple[Array, ...]:
        count = len(self.stretches[0])
        if count <= _STRETCHES_IN_BATCH:
            return self.stretches
        picked = self.generator.choice(count, _STRETCHES_IN_BATCH, replace=False)
        return tuple(values[picked] for values in self.stretches)


def _parameter_blocks(graph: Graph, rates: Array, age: Ints) -> dict[str, _ParameterBlock]:
    first = slice(_FRAMES_FOR_SPREAD)
    values = executor.run_at_once(graph.nodes, Timeline(age[first]), rates[first])
    return {
        node.name: _ParameterBlock(
            node.operation, Spread.of(values[node.inputs[0]]), Spread.of(values[node.name]).deviation
        )
        for node in graph.nodes
        if isinstance(node.operation, Affine)
    }
