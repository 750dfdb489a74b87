"""Fixed point against float inside a model, layer by layer."""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler import graph as real
from spikelet.compiler.bounds import require
from spikelet.compiler.interface import Scaling
from spikelet.compiler.precision import MIN_ERROR_DB
from spikelet.compiler.program import Program


@dataclass(frozen=True, eq=False)
class Probe:
    """A place where the program's integers stand for the graph's values."""

    stages_left: int
    layers_done: int
    scaling: Scaling

    def check(self, graph: real.Graph, program: Program) -> None:
        stages = graph.stages()
        inside = 0 <= self.stages_left <= len(stages) and 0 < self.layers_done <= len(program.layers)
        require(inside, "each probe is inside the model")
        done = real.Graph.of_stages(stages[: len(stages) - self.stages_left])
        widths = done.width(program.channels), len(program.ranges[self.layers_done])
        require(set(widths) == {len(self.scaling.scale)}, "each probe has a scale for each value")


@dataclass(frozen=True)
class LayerError:
    name: str
    error_db: float  # how far the error is below the signal, over all of the layer's values
    range_used: float  # the largest integer's share of the room for it
    saturated: int


def layer_errors(
    graph: real.Graph, program: Program, probes: tuple[Probe, ...], rates: Array, integers: Array, age: Ints
) -> list[LayerError]:
    stages, errors = graph.stages(), []
    stages_done = layers_done = 0
    for number, probe in enumerate(probes, start=1):
        span = stages[stages_done : len(stages) - probe.stages_left]
        for stage in span:
            rates = real.run_stage(stage, rates, age)
        integers, saturated = program.run_layers(slice(layers_done, probe.layers_done), integers, age)
        stages_done, layers_done = stages_done + len(span), probe.layers_done
        noise = np.mean((probe.scaling.to_real(integers) - rates) ** 2)
        ratio = noise / (rates.var(axis=0).mean() or 1.0)
        errors.append(
            LayerError(
                f"layer {number} ({', '.join(map(_describe, span))})",
                float(-10 * np.log10(max(ratio, 1e-20))),
                float(np.abs(integers).max() / max(1, program.ranges[layers_done].high.max())),
                int(saturated.sum()),
            )
        )
    return errors


def weakest_layer(errors: list[LayerError]) -> str:
    """The first layer that is over the budget. If none is, the loss comes after them all."""
    return next((error.name for error in errors if error.error_db < MIN_ERROR_DB), "the last layer")


def _describe(stage: real.Stage) -> str:
    match stage:
        case (history, affine):
            return f"{history.length} bins of {len(history.fill)} to {len(affine.bias)}"
        case real.Affine():
            return f"{stage.weights.shape[1]} to {len(stage.bias)}"
        case real.Function():
            return stage.name
    return type(stage).__name__.lower()
