"""Layers that work one element at a time, joined so that one loop takes each element through them all."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spikelet.kernels.code import Code, Column
from spikelet.kernels.expressions import Value, Variable, Vector

_SCRATCH = 2  # registers for the parts of an expression
_LONG_TURN_LINKS = 2  # a chain of more links has so much to do for each element that a short turn will do


@dataclass(frozen=True, eq=False)
class Link:
    """One layer of a chain.

    `write(value, *elements, **held)` sets `value` to its result. It is given an element of each column, and
    by name a variable for each of `pointers` and `limits`. A column of None is the link before's result.
    """

    write: Callable[..., None]
    columns: tuple[Column | None, ...]
    pointers: Mapping[str, Value] = field(default_factory=dict)
    limits: Mapping[str, int] = field(default_factory=dict)  # which are only compared with, or added
    variables: int = 0  # that `write` takes for itself
    is_cheaper_written_out: bool = False  # as its constants then are part of the instructions
    has_own_code: bool = False  # for each element, so that there can be no loop


@dataclass(frozen=True, eq=False)
class Chain:
    """A vector that has not been stored yet."""

    count: int
    links: tuple[Link, ...]

    @property
    def columns(self) -> list[Column]:
        return [column for link in self.links for column in link.columns if column is not None]

    def then(self, link: Link) -> "Chain":
        return Chain(self.count, (*self.links, link))

    def fits(self, code: Code) -> bool:
        """Whether the CPU has the registers for all its links at once."""
        is_looped = code.turns(self.count, self._unroll(code)) > 0
        walked = sum(isinstance(item, Vector) or (is_looped and np.ptp(item) > 0) for item in self.columns)
        pointers = 1 + walked + sum(len(link.pointers) for link in self.links)
        working = 1 + max(link.variables for link in self.links) + _SCRATCH
        return code.has_registers(
            pointers + working, is_looped + sum(len(link.limits) for link in self.links)
        )

    def store(self, code: Code, target: Vector) -> Vector:
        with ExitStack() as scope:

            def hold(values: Mapping[str, Value], cold: bool) -> dict[str, Variable]:
                return dict(
                    zip(values, scope.enter_context(code.holding(*values.values(), cold=cold)), strict=True)
                )

            held = [hold(link.pointers, cold=False) | hold(link.limits, cold=True) for link in self.links]
            (value,) = scope.enter_context(code.variables(1))
            for place, *elements in self._sweep(code, target):
                for link, own in zip(self.links, held, strict=True):
                    operands = [value if column is None else elements.pop(0) for column in link.columns]
                    link.write(value, *operands, **own)
                code.set(place, value)
        return target

    def _sweep(self, code: Code, target: Vector) -> Iterator[list[Any]]:
        is_written_out = all(link.is_cheaper_written_out for link in self.links) and not code.compact
        part = code.unroll_whole if is_written_out and self.count <= code.unroll_varied else self.count
        for first in range(0, self.count, part):
            columns = (
                column.after(first) if isinstance(column, Vector) else column[first:][:part]
                for column in (target, *self.columns)
            )
            yield from code.sweep(min(part, self.count - first), *columns, unroll=self._unroll(code))

    def _unroll(self, code: Code) -> int | None:
        if any(link.has_own_code for link in self.links):
            return self.count
        work = sum(1 + link.variables for link in self.links)
        if code.compact:
            return 1 if work > 1 or self.links[0].limits else None
        if work == 1:
            return None
        return code.unroll if work <= _LONG_TURN_LINKS else code.unroll // 2
