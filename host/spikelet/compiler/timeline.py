"""Where each frame stands in time, and the arithmetic that looks back along it.

Operations reach NumPy through a timeline, so that `differentiable.py` can run the same code under JAX.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler import recurrence, series
from spikelet.compiler.recurrence import Update


@dataclass(frozen=True, eq=False)
class Timeline:
    age: Ints  # frames since the last restart
    saturated: Ints | None = None  # if given, layers add to it the values that they clamp in each frame
    carried: list[Array] | None = None  # if given, a loop's states pass in it from one block to the next

    xp: ClassVar[Any] = np

    def __len__(self) -> int:
        return len(self.age)

    @classmethod
    def counting(cls, age: Ints) -> Self:
        return cls(age, np.zeros_like(age))

    def clamp(self, values: Array, low: int, high: int, counted: tuple[bool, bool] = (True, True)) -> Array:
        if self.saturated is not None:
            if values.size and low <= values.min() and values.max() <= high:
                return values
            for count, outside in zip(counted, (values < low, values > high), strict=True):
                if count and outside.any():
                    self.saturated[:] += outside.sum(axis=1)
        clamped: Array = np.minimum(np.maximum(values, low), high)
        return clamped

    def multiply(self, values: Array, weights: Array) -> Array:
        """`values @ weights.T`."""
        return series.multiply(values, weights)

    def delayed(self, values: Array, lag: int, fill: Array | float) -> Array:
        """Each frame's values from `lag` frames before, or `fill` where that is before the restart."""
        earlier: Array = self.xp.where((self.age >= lag)[:, None], self.xp.roll(values, lag, axis=0), fill)
        return earlier

    def sum_of_lags(self, parts: Array, fill: Array) -> Array:
        """Each frame's sum over k of part k of the frame k before, or of `fill[k]` before the restart.

        `parts` is frames by lags by outputs.
        """
        by_lag = parts.transpose(1, 2, 0)  # NumPy is slow along an axis of two or three outputs
        total: Array = by_lag[0].copy()
        young = np.flatnonzero(self.age < len(fill) - 1)
        for lag in range(1, len(fill)):
            young_enough = young[self.age[young] < lag]
            filled = total[:, young_enough] + fill[lag, :, None]
            total[:, lag:] += by_lag[lag, :, :-lag]
            total[:, young_enough] = filled
        return total.T

    def filter(self, values: Array, carry: Callable[[Array], Array], initial: Array) -> Array:
        """`y = x + carry(previous y)`, where the y before a restart is `initial`. Each y is a row."""
        first = self.xp.asarray(initial, float)
        (previous,) = self.recur(lambda states, rows: [rows[0] + carry(states[0])], [first], [values])
        outputs: Array = values + carry(previous)
        return outputs

    def recur(self, update: Update, initial: Sequence[Array], inputs: Sequence[Array]) -> list[Array]:
        """The states before each frame. After a restart they are `initial`."""
        histories = recurrence.states_before(update, initial, inputs, self.age, self.carried or initial)
        if self.carried is not None:
            self.carried[:] = [history[-1].copy() for history in histories]
        return [history[:-1] for history in histories]
