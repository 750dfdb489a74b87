from itertools import product

import pytest

from benchmarks import generated, workloads
from kernel_checks import Trial
from programs import odd_program, random_program
from spikelet.errors import SpikeletError
from spikelet.evaluation.profile import profile, worst_cycles
from spikelet.simulator.core import Core
from spikelet.simulator.cycles import CycleCounter
from spikelet_wire import tables


@pytest.mark.parametrize(("cpu", "backend"), [("m0plus", "thumb1"), ("m4", "thumb2")])
@pytest.mark.parametrize(
    ("make", "seed"), [*product([random_program], range(25)), *product([odd_program], range(10))]
)
def test_no_frame_takes_longer_than_the_worst_case(cpu, backend, make, seed):
    trial = Trial(seed, backend, make(seed))
    core = Core(cpu, trial.kernel.assembly.code, len(trial.kernel.arena))
    core.memory[:] = trial.kernel.arena
    counter, steps = CycleCounter(core), []
    for offset, data, request, *_ in trial.calls:
        core.memory[offset : offset + len(data)] = data
        if request < 0:
            cycles = counter.call(core.memory_address, request, 0)
            if request == tables.STEP:
                steps.append(cycles)
    assert max(steps) <= worst_cycles(trial.kernel.assembly, cpu)


@pytest.mark.usefixtures("pico_image")
def test_the_count_agrees_with_the_emulated_picos_clock():
    workload = workloads.wiener()
    counted = profile(workload.model, workload.recording).cycles_mean
    assert generated.time_on_pico(workload, "thumb1").alone == pytest.approx(counted, rel=0.05)


def test_a_cpu_without_a_cycle_model_is_refused():
    workload = workloads.wiener()
    with pytest.raises(SpikeletError, match="m0plus and m4, not for 'xtensa'"):
        profile(workload.model, workload.recording, "xtensa")
