"""Every way of multiplying by a matrix, on every CPU that has it, whether or not a plan would choose it."""

import numpy as np
import pytest

from benchmarks import population
from kernel_checks import Trial, chain, guarded, narrow, run_fenced
from spikelet.compiler import cells, compile_graph
from spikelet.compiler.graph import Graph
from spikelet.compiler.operations import Affine, Matrix
from spikelet.kernels import plans
from spikelet.kernels.targets import CPUS
from spikelet.kernels.tiles import Style

STYLES = {
    "m0plus": [Style.PACKED, Style.PACKED_BYTES, Style.HALVES, Style.WORDS, Style.BYTES, Style.IMMEDIATES],
    "m4": [Style.PACKED, Style.PACKED_BYTES, Style.HALVES, Style.DUAL, Style.DUAL_BYTES],
    "rv32": [Style.PACKED, Style.PACKED_BYTES, Style.HALVES, Style.BYTES, Style.WIDE, Style.WIDE_LIFTED],
    "xtensa": [Style.PACKED, Style.PACKED_BYTES, Style.HALVES, Style.BYTES],
}


def random_matrix(rng, outputs, inputs):
    weights = rng.integers(-127, 128, (outputs, inputs))
    if rng.random() < 0.3:
        weights = np.where(weights[:, :1] < 0, -127, 127) + 0 * weights  # every sum at its bound
    zeros, mean = rng.choice([0, 0.5, 0.9]), rng.choice([0.1, 0.7, 3])
    return Matrix(weights, rng.integers(-5000, 5000, outputs), float(zeros), float(mean))


def two_layers(rng, on_counts):
    """The second layer reads either a ReLU or signed values. Its sums are narrowed with every bit in play."""
    channels = int(rng.choice([1, 7, 16, 50, 96, 290]))
    hidden, outputs = map(int, rng.choice([5, 6, 9, 20, 24, 47, 50], 2))
    ends = (0, 255) if on_counts else (-32768, 32767)
    first, second = random_matrix(rng, hidden, channels), random_matrix(rng, outputs, hidden)
    between = narrow(hidden, rng.choice([0, 6] if on_counts else [6, 12]), rng.choice([0, -32767]))
    return chain(channels, *ends, first, between, second, narrow(outputs, rng.choice([0, 11])))


@pytest.mark.parametrize(("cpu", "style"), [(cpu, style) for cpu in CPUS for style in STYLES[cpu]])
def test_any_plan_gives_the_interpreters_sums(cpu, style, monkeypatch):
    every_plan, used = plans._plans, []
    rng = np.random.default_rng(0)

    def a_random_plan(*arguments):
        found = list(every_plan(*arguments))
        wanted = [plan for plan in found if plan.style is style]
        used.extend(wanted[:1])
        return [wanted[pick % len(wanted)]] if wanted else found

    monkeypatch.setattr(plans, "_plans", a_random_plan)
    for seed in range(12):
        pick = -1 if seed < 2 else rng.integers(1000)  # the last has the widest tile
        program = two_layers(rng, on_counts=style.is_packed or seed % 2)
        if style.is_packed and seed % 2:  # halves then hold any frame, and the scan has no guard of its own
            program = guarded(program, ceiling=254, total=258)
        trial = Trial(seed, CPUS[cpu].backend, program, compact=seed % 4 == 3)
        assert run_fenced(trial, cpu) == trial.expected
    assert len(used) >= 4


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("compact", [False, True])
def test_a_gru_whose_gates_share_their_code(cpu, compact):
    rng, counts = np.random.default_rng(0), population.reaching(300)
    projection, *gates, readout = (
        rng.normal(0, shape[-1] ** -0.5, shape)
        for shape in [(24, 96), (144, 24), (144, 48), [144], [144], (2, 48)]
    )
    graph = Graph(Affine(projection, np.zeros(24))).then(cells.gru(*gates), Affine(readout, np.zeros(2)))
    program = compile_graph(graph, counts, decoder="gru", bits=8).program
    trial = Trial(0, CPUS[cpu].backend, program, compact)
    assert run_fenced(trial, cpu) == trial.expected
    assert cpu != "xtensa" or len(trial.kernel.module) < 8 * 1024  # executable RAM is scarce


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("weight", [127, -127])
def test_packed_sums_are_exact_on_both_sides_of_their_guard(cpu, compact, weight):
    channels, outputs = 96, 11
    matrix = Matrix(np.full((outputs, channels), weight), np.zeros(outputs, int), zeros=0.5, mean=0.7)
    # 258 counts at a weight of 127 are the most that 16 bits hold.
    counts = np.ones((40, channels), np.uint8)
    counts[:, 0] = np.arange(145, 185)
    trial = Trial(0, CPUS[cpu].backend, chain(channels, 0, 255, matrix, narrow(outputs, 1)), compact, counts)
    assert "// PACKED" in trial.kernel.assembly.listing
    assert run_fenced(trial, cpu) == trial.expected
