"""Every kernel on every CPU equals the interpreter, on seeded random programs and extreme frames."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernel_checks import SCRIPT, Trial, narrow, parse, run_fenced
from programs import odd_program
from rigs.repl import raw_repl
from spikelet.compiler.operations import FixedFeedback, FixedState, Matrix
from spikelet.compiler.output_stages import ContinuousStage
from spikelet.compiler.program import FixedNode, Program
from spikelet.compiler.shaping import speed_weights
from spikelet.compiler.steps import RATES
from spikelet.kernels.targets import CPUS


def seeds(count):
    return lambda test: settings(max_examples=count, deadline=None, derandomize=True, database=None)(
        given(seed=st.integers(0, 2**32))(test)
    )


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("compact", [False, True])
@seeds(35)
def test_kernels_stay_in_their_buffers(cpu, compact, seed):
    trial = Trial(seed + compact, CPUS[cpu].backend, compact=compact)
    assert run_fenced(trial, cpu) == trial.expected


@pytest.mark.parametrize("cpu", CPUS)
@seeds(25)
def test_kernels_for_any_order_of_layers(cpu, seed):
    trial = Trial(seed, CPUS[cpu].backend, odd_program(seed), compact=seed % 3 == 0)
    assert run_fenced(trial, cpu) == trial.expected


@pytest.mark.parametrize("cpu", CPUS)
def test_a_state_that_only_a_filter_reads(cpu):
    zeros = np.zeros(2, int)
    nodes = (
        FixedNode("state", FixedState(zeros, -32767, 32767), ("update",)),
        FixedNode("update", narrow(2, 0), (RATES,)),
        FixedNode(
            "filter", FixedFeedback(Matrix(np.ones((2, 4), int), zeros), narrow(2, 2), zeros), ("state",)
        ),
    )
    program = Program(2, -256, 255, nodes, (ContinuousStage("filter", speed_weights(np.ones(2))[0]),))
    trial = Trial(0, CPUS[cpu].backend, program)
    assert run_fenced(trial, cpu) == trial.expected


@pytest.mark.parametrize("cpu", ["m7", "m33"])
@seeds(15)
def test_the_dsp_kernel_on_the_other_cores(cpu, seed):
    trial = Trial(seed, "thumb2")
    assert run_fenced(trial, cpu) == trial.expected


def test_the_kernel_on_the_pico(pico):
    with raw_repl(pico.port) as repl:

        @seeds(8)
        def check(seed):
            trial = Trial(seed, "thumb1")
            for name, content in trial.files.items():
                repl.write_file(name, content)
            assert parse(repl.run(SCRIPT)) == trial.expected

        check()
