"""What a model costs on a CPU, counted in an emulator before anything is flashed."""

from dataclasses import dataclass
from itertools import repeat
from typing import Literal, cast

import numpy as np
from capstone import CS_GRP_JUMP

from spikelet.board import bundle
from spikelet.board.ram_budget import smaller_kernel, with_max_ram
from spikelet.compiler import Data, Model, as_model
from spikelet.files import PathLike
from spikelet.kernels.assembler import Assembly
from spikelet.kernels.targets import target_named
from spikelet.simulator.core import Core, Cpu
from spikelet.simulator.cycles import REFILL, Instruction, counter_for, disassemble, price
from spikelet_wire import tables

_RUNS, _RUN_FRAMES = 20, 25  # spread over the recording
_MAX_CYCLES = 20_000_000  # counted in all, so that a huge model is not slow to profile


@dataclass(frozen=True)
class Profile:
    cycles_mean: float  # of the decode kernel alone, on these frames
    cycles_worst: int  # proved for every input and every tuning; a restart comes on top
    unit: Literal["cycles", "instructions"]  # of those two
    ram_bytes: int  # of the kernel and its tables; the runtime comes on top
    least_ram_bytes: int  # the same for the compact kernel, which is slower
    flash_bytes: int


def profile(
    model: Model | PathLike, data: Data, cpu: str = "m0plus", max_ram: int | str | None = None
) -> Profile:
    """With `max_ram`, in bytes or as "32K", this is of the fastest kernel that fits."""
    target = target_named(cpu)
    model, recording = with_max_ram(as_model(model), max_ram).fitted_to(data)
    files, core_name = bundle.build(model, target), cast(Cpu, cpu)
    kernel = files.kernel
    worst = worst_cycles(kernel.assembly, core_name)
    core = Core(core_name, kernel.assembly.code, len(kernel.arena))
    core.memory[:] = kernel.arena
    counter, restarts, cycles = counter_for(core), recording.restarts, []

    run = int(np.clip(_MAX_CYCLES // (_RUNS * worst), 1, _RUN_FRAMES))
    starts = np.linspace(0, max(0, len(recording) - run), _RUNS).astype(int)
    picked = np.unique(np.minimum(starts[:, None] + np.arange(run), len(recording) - 1))
    for frame, inputs in zip(picked, model.interface.quantize(recording.rates[picked])[0], strict=True):
        if restarts[frame]:
            core.call(core.memory_address, tables.RESTART, 0)
        core.memory[kernel.layout.inputs :][: inputs.nbytes] = inputs.tobytes()
        cycles.append(counter.call(core.memory_address, tables.STEP, 0))
    unit: Literal["cycles", "instructions"] = "cycles" if cpu in REFILL else "instructions"
    least = smaller_kernel(kernel, model, target).ram_bytes
    return Profile(float(np.mean(cycles)), worst, unit, files.ram_bytes, least, files.flash_bytes)


def worst_cycles(assembly: Assembly, cpu: Cpu) -> int:
    """An upper bound: a step goes the dearer way at every fork, and pays for every branch as if taken."""
    if cpu not in REFILL:
        return assembly.dearest_step(repeat(1))

    def cycles(previous: Instruction | None, instruction: Instruction) -> int:
        jumps = "pc" in instruction.op_str or instruction.group(CS_GRP_JUMP)
        return price(cpu, instruction, previous) + (REFILL[cpu] if jumps else 0)

    instructions = disassemble(assembly.code)
    return assembly.dearest_step(map(cycles, [None, *instructions], instructions))
