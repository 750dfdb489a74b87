"""Running nodes, float or integer, over a recording: many frames at a time wherever their wiring allows.

Only a loop through state has to go frame by frame, and that pass finds the states alone. Once they are
known, the loop's nodes run as any others do.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler import series
from spikelet.compiler.steps import RATES, Recurrent, Wired, needed_for, total_lookback
from spikelet.compiler.timeline import Timeline
from spikelet.errors import ModelError

Values = dict[str, Array]
Observer = Callable[[str, Array, Ints], None]  # a node's name, some frames of it, and their saturations

# A loop takes a span of several blocks at a time: the more of its pieces run side by side, the faster.
_BLOCKS_PER_SPAN = 8
_SHORTEST_SPAN = 8192  # frames
_BLOCK_PER_LEAD = 4  # a block is this many times as long as the history that it must run again


@dataclass(frozen=True)
class Loop:
    """States, and the nodes through which they feed back."""

    states: list[Wired]
    body: list[Wired]

    @cached_property
    def names(self) -> list[str]:
        return [state.name for state in self.states]

    @cached_property
    def inputs(self) -> list[str]:
        nodes = self.states + self.body
        return sorted({name for node in nodes for name in node.inputs} - {node.name for node in nodes})

    @property
    def initial(self) -> list[Array]:
        return [state.operation.initial for state in self.states if isinstance(state.operation, Recurrent)]

    def step(
        self, now: Timeline, states: Sequence[Array], rows: Sequence[Array]
    ) -> tuple[list[Array], Values]:
        """For frames side by side: the states after them, and each node's values in them."""
        frame = dict(zip(self.names + self.inputs, [*states, *rows], strict=True))
        for node in self.body:
            frame[node.name] = run_node(node, now, frame)
        return [run_node(state, now, frame) for state in self.states], frame

    def run(self, timeline: Timeline, values: Values) -> None:
        """Add the states to `values`."""

        @cache
        def side_by_side(frames: int) -> Timeline:
            return Timeline(np.zeros(frames, np.int64))  # no node in a loop looks back

        def update(states: Sequence[Array], rows: Sequence[Array]) -> list[Array]:
            return self.step(side_by_side(len(states[0])), states, rows)[0]

        before = timeline.recur(update, self.initial, [values[name] for name in self.inputs])
        values.update(zip(self.names, before, strict=True))


Task = Wired | Loop


def run_at_once(nodes: Sequence[Wired], timeline: Timeline, rates: Array) -> Values:
    """Every node's values, with all frames in memory together."""
    values = {RATES: rates}
    for task in schedule(nodes):
        if isinstance(task, Loop):
            task.run(timeline, values)
        else:
            values[task.name] = run_node(task, timeline, values)
    return values


def run_in_blocks(
    nodes: Sequence[Wired],
    rates: Array,
    age: Ints,
    wanted: Collection[str],
    widest: int,
    observe: Observer | None = None,
) -> tuple[Values, Ints]:
    """The `wanted` nodes' values, and how many values saturated in each frame.

    A block holds few enough frames of the `widest` node that memory does not grow with a hidden layer.
    """
    block, groups = max(1, series.BLOCK_VALUES // widest), _groups(schedule(nodes))
    span = max(
        _BLOCKS_PER_SPAN * block, _SHORTEST_SPAN, *(_BLOCK_PER_LEAD * _lead(tasks) for tasks in groups)
    )
    passes = []
    for index, tasks in enumerate(groups):
        needed = {name for later in groups[index + 1 :] for task in later for name in task.inputs} | {*wanted}
        size = span if _is_endless(tasks[0]) else max(block, _BLOCK_PER_LEAD * _lead(tasks))
        passes.append(_Pass(tasks, needed, size, observe))
    saturated, results = np.zeros_like(age), list[Values]()
    for frames in _slices(len(age), span):
        values = {RATES: rates[frames]}
        for one in passes:
            values = one.run(values, age[frames], saturated[frames])
        results.append(values)
    return _joined(results), saturated


class _Pass:
    """Tasks that go over the frames together, with what they must remember from one block to the next."""

    def __init__(self, tasks: Sequence[Task], needed: set[str], size: int, observe: Observer | None) -> None:
        self.tasks, self.needed, self.size, self.observe = tasks, needed, size, observe
        self.lead = _lead(tasks)
        self.reads = {name for task in tasks for name in task.inputs}
        self.earlier: Values = {}  # the last `lead` frames of what it reads
        self.earlier_age = np.zeros(0, np.int64)
        self.states: list[Array] = []

    def run(self, values: Values, age: Ints, saturated: Ints) -> Values:
        """What is needed after this pass, for the next span of frames. It adds to `saturated`."""
        results: list[Values] = []
        for frames in _slices(len(age), self.size):
            block = {name: whole[frames] for name, whole in values.items() if name in self.reads}
            results.append(kept := {})
            for name, own, counts in self._run_block(block, age[frames]):
                saturated[frames] += counts
                if self.observe:
                    self.observe(name, own, counts)
                if name in self.needed:
                    kept[name] = own
        return {name: whole for name, whole in values.items() if name in self.needed} | _joined(results)

    def _run_block(self, block: Values, age: Ints) -> Iterator[tuple[str, Array, Ints]]:
        """Each node's name, its values and its saturations."""
        if repeated := len(self.earlier_age):
            block, age = _joined([self.earlier, block]), np.concatenate([self.earlier_age, age])
        if self.lead:
            self.earlier = {name: values[-self.lead :] for name, values in block.items()}
            self.earlier_age = age[-self.lead :]
        for task in self.tasks:
            counts = np.zeros_like(age)
            if isinstance(task, Loop):
                task.run(Timeline(age, carried=self.states), block)
            else:
                block[task.name] = run_node(task, Timeline(age, counts, self.states), block)
            yield from ((name, block[name][repeated:], counts[repeated:]) for name in _names(task))


def schedule(nodes: Sequence[Wired]) -> list[Task]:
    """The nodes in an order that can run, with a loop in place of the states that it finds."""
    waiting: list[Task] = []
    looped: set[str] = set()
    for node in nodes:
        if not isinstance(node.operation, Recurrent):
            waiting.append(node)
        elif node.name not in looped:
            waiting.append(loop := _loop_through(node, nodes))
            looped.update(loop.names)
    ordered, known = [], {RATES}
    while waiting:
        task = waiting.pop(next(index for index, task in enumerate(waiting) if known.issuperset(task.inputs)))
        ordered.append(task)
        known.update(_names(task))
    return ordered


def _loop_through(state: Wired, nodes: Sequence[Wired]) -> Loop:
    upstream = needed_for(nodes, [state.name])
    downstream = {state.name}
    while more := {node.name for node in upstream if not downstream.isdisjoint(node.inputs)} - downstream:
        downstream |= more
    members = [node for node in upstream if node.name in downstream]
    states = [node for node in members if isinstance(node.operation, Recurrent)]
    body = [node for node in members if not isinstance(node.operation, Recurrent)]
    for node in body:
        if node.operation.lookback != 0:
            raise ModelError(
                f"The decoder's {type(node.operation).__name__} {node.name!r} remembers earlier frames, so "
                "it cannot be inside a loop through state."
            )
    return Loop(states, body)


def _groups(tasks: Sequence[Task]) -> list[list[Task]]:
    """Neighbours that look back only so far share a pass over the frames. Any other task has its own."""
    groups: list[list[Task]] = []
    for endless, group in groupby(tasks, _is_endless):
        neighbours = list(group)
        groups += [[task] for task in neighbours] if endless else [neighbours]
    return groups


def _lead(tasks: Sequence[Task]) -> int:
    """How many earlier frames a block needs. A loop needs none, as it carries its states."""
    return total_lookback([task for task in tasks if not isinstance(task, Loop)]) or 0


def _slices(frames: int, size: int) -> list[slice]:
    """Even no frames make one slice, which gives each result its width."""
    return [slice(start, start + size) for start in range(0, max(1, frames), size)]


def _joined(parts: Sequence[Values]) -> Values:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def run_node(node: Wired, timeline: Timeline, values: Values) -> Array:
    return node.operation.run(timeline, *[values[name] for name in node.inputs])


def _names(task: Task) -> list[str]:
    return task.names if isinstance(task, Loop) else [task.name]


def _is_endless(task: Task) -> bool:
    return isinstance(task, Loop) or task.operation.lookback is None
