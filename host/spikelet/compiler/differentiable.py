"""The float graph under JAX, for gradients. Only the code that trains or refits imports this."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from spikelet.arrays import Array
from spikelet.compiler import executor
from spikelet.compiler.graph import Graph
from spikelet.compiler.recurrence import Update
from spikelet.compiler.timeline import Timeline


class _TracedTimeline(Timeline):
    xp: ClassVar[Any] = jnp

    def multiply(self, values: Array, weights: Array) -> Array:
        product: Array = values @ weights.T
        return product

    def sum_of_lags(self, parts: Array, fill: Array) -> Array:
        # The gradient of a slice is as large as the whole, which `unstack` builds just once.
        by_lag: Sequence[Any] = jnp.unstack(parts, axis=1)
        first, *later = map(self.delayed, by_lag, range(len(fill)), fill)
        return sum(later, first)

    def recur(self, update: Update, initial: Sequence[Array], inputs: Sequence[Array]) -> list[Array]:
        firsts = [jnp.asarray(first, float)[None] for first in initial]

        def advance(before: list[Any], frame: tuple[Any, list[Any]]) -> tuple[list[Any], list[Any]]:
            age, rows = frame
            states: list[Any] = [
                jnp.where(age == 0, first, state) for first, state in zip(firsts, before, strict=True)
            ]
            after = list(update(states, [row[None] for row in rows]))
            return after, [state[0] for state in states]

        return jax.lax.scan(advance, firsts, (self.age, list(inputs)))[1]


def run(graph: Graph, rates: Any, age: Any) -> Any:
    """As `graph.run`, but traceable: the rates, and the arrays in the graph's operations, may be tracers.

    `age` counts each frame's distance from the last restart.
    """
    timeline = _TracedTimeline(age)
    values = executor.run_at_once(graph.stages, timeline, timeline.xp.asarray(rates, float))
    return jnp.hstack([values[name] for name in graph.outputs])
