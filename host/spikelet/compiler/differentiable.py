"""The float graph under JAX, for gradients. Only the code that trains or refits imports this."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from spikelet.arrays import Array
from spikelet.compiler import executor
from spikelet.compiler.graph import Graph
from spikelet.compiler.recurrence import Update
from spikelet.compiler.steps import RATES
from spikelet.compiler.timeline import Timeline

_Step = Callable[[Sequence[Array], Sequence[Array]], tuple[Sequence[Array], Any]]


class _TracedTimeline(Timeline):
    xp: ClassVar[Any] = jnp

    def multiply(self, values: Array, weights: Array) -> Array:
        product: Array = values @ weights.T
        return product

    def sum_of_lags(self, parts: Array, fill: Array) -> Array:
        frames, lags, outputs = parts.shape
        # Read back in rows that are one frame shorter, each lag's row starts one frame later than the last.
        # This compiles far faster than a shift for each lag.
        padded = jnp.pad(parts.swapaxes(0, 1), [(0, 0), (0, lags), (0, 0)]).reshape(-1, outputs)
        shifted = padded[:-lags].reshape(lags, -1, outputs)[:, :frames]
        since_restart = self.age >= np.arange(lags)[:, None]
        total = jnp.where(since_restart[:, :, None], shifted, fill[:, None]).sum(axis=0)
        return cast(Array, total)

    def recur(self, update: Update, initial: Sequence[Array], inputs: Sequence[Array]) -> list[Array]:
        before: list[Array] = self.scan(lambda states, rows: (update(states, rows), states), initial, inputs)
        return before

    def scan(self, step: _Step, initial: Sequence[Array], inputs: Sequence[Array]) -> Any:
        """What `step` gives beside the next states, for all frames."""
        firsts = [jnp.asarray(first, float)[None] for first in initial]

        def advance(before: list[Any], frame: tuple[Any, list[Any]]) -> tuple[list[Any], Any]:
            age, rows = frame
            states: list[Any] = [
                jnp.where(age == 0, first, state) for first, state in zip(firsts, before, strict=True)
            ]
            after, given = step(states, [row[None] for row in rows])
            return list(after), jax.tree.map(lambda values: values[0], given)

        return jax.lax.scan(advance, firsts, (self.age, list(inputs)))[1]


def run(graph: Graph, rates: Any, age: Any) -> Any:
    """As `graph.run`, but traceable: the rates, and the arrays in the graph's operations, may be tracers.

    `age` counts each frame's distance from the last restart.
    """
    timeline, one_frame = _TracedTimeline(age), _TracedTimeline(np.zeros(1, np.int64))
    values = {RATES: timeline.xp.asarray(rates, float)}
    for task in executor.schedule(graph.stages):
        if isinstance(task, executor.Loop):
            inputs = [values[name] for name in task.inputs]
            values = timeline.scan(partial(task.step, one_frame), task.initial, inputs) | values
        elif task.name not in values:  # run again, a loop's nodes would double the work of the gradient
            values[task.name] = executor.run_node(task, timeline, values)
    return jnp.hstack([values[name] for name in graph.outputs])
