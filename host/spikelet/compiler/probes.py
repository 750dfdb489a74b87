"""Fixed point against float inside a model, layer by layer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler import series
from spikelet.compiler.bounds import Range, require
from spikelet.compiler.graph import Graph
from spikelet.compiler.precision import MIN_ERROR_DB
from spikelet.compiler.program import Program
from spikelet.compiler.scaling import Scaling
from spikelet.compiler.steps import Wired, needed_for


@dataclass(frozen=True, eq=False)
class Probe:
    """A node of the program whose integers stand for the values of a node of the graph."""

    node: str
    fixed_node: str
    scaling: Scaling

    def check(self, widths: dict[str, int], program: Program) -> None:
        inside = self.node in widths and self.fixed_node in program.ranges.keys() - {program.guarded}
        require(inside, "each probe is inside the model")
        sizes = {widths[self.node], len(program.ranges[self.fixed_node]), len(self.scaling.scale)}
        require(len(sizes) == 1, "each probe has a scale for each value")


@dataclass(frozen=True)
class LayerError:
    name: str
    error_db: float  # how far the error is below the signal, over all of the layer's values
    range_used: float  # the largest integer's share of the room for it
    saturated: int

    @classmethod
    def between(
        cls, name: str, reference: Array, integers: Array, scaling: Scaling, room: Range, saturated: int
    ) -> "LayerError":
        parts, mean = list(series.blocks(reference)), reference.mean(axis=0, dtype=float)
        noise = sum(np.sum((scaling.to_real(integers[part]) - reference[part]) ** 2) for part in parts)
        signal = sum(np.sum((reference[part] - mean) ** 2) for part in parts)
        ratio = noise / (signal or reference.size)
        used = max(int(integers.max()), -int(integers.min())) / max(1, room.high.max())
        return cls(name, float(-10 * np.log10(max(ratio, 1e-20))), float(used), saturated)


def layer_errors(
    graph: Graph, program: Program, probes: Sequence[Probe], rates: Array, admitted: Array, age: Ints
) -> list[LayerError]:
    """`admitted` is what `Program.admit` made of the `rates`."""
    saturated: Counter[str] = Counter()
    fixed_names, names = [probe.fixed_node for probe in probes], [probe.node for probe in probes]
    integers, _ = program.values_at(
        fixed_names, admitted, age, lambda name, _, counts: saturated.update({name: int(counts.sum())})
    )
    reference = graph.values_at(names, rates, age)
    operations = {stage.name: stage.operation for stage in graph.stages}
    spans = zip(probes, _spans(graph.stages, names), _spans(program.nodes, fixed_names), strict=True)
    return [
        LayerError.between(
            f"layer {number} ({', '.join(str(operations[name]) for name in span)})",
            reference[probe.node],
            integers[probe.fixed_node],
            probe.scaling,
            program.ranges[probe.fixed_node],
            sum(saturated[name] for name in fixed_span),
        )
        for number, (probe, span, fixed_span) in enumerate(spans, start=1)
    ]


def weakest_layer(errors: list[LayerError]) -> str:
    """The first layer that is over the budget. If none is, the loss comes after them all."""
    return next((error.name for error in errors if error.error_db < MIN_ERROR_DB), "the last layer")


def _spans(nodes: Sequence[Wired], probed: Sequence[str]) -> list[list[str]]:
    """For each probed node, those that lead up to it and are in no earlier span."""
    spans, left = [], list(nodes)
    for name in probed:
        earlier = left[: next((at + 1 for at, node in enumerate(left) if node.name == name), 0)]
        span = needed_for(earlier, [name])
        left = [node for node in left if node not in span]
        spans.append([node.name for node in span])
    return spans
