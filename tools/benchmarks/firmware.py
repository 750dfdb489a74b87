"""C as a firmware engineer would build it, run on the same core and counter as Spikelet's kernels."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from rigs.cache import run
from spikelet.arrays import Array, Ints
from spikelet.simulator.core import Core, Cpu
from spikelet.simulator.cycles import CycleCounter

HEADERS = Path(__file__).parent / "c"
_TARGETS: dict[Cpu, str] = {
    "m0plus": "-mcpu=cortex-m0plus",
    "m4": "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16",
}
_OPTIONS = "-O2 -mthumb -ffunction-sections -fdata-sections -nostartfiles -Wl,--gc-sections"
_VARIABLES_BYTES = 1 << 20
_FRAME_BYTES = 1 << 16


def c_type(dtype: DTypeLike) -> str:
    name = np.dtype(dtype).name
    return "float" if name == "float32" else f"{name}_t"


def table(name: str, values: Array, dtype: DTypeLike) -> str:
    numbers = ",".join(map(str, values.astype(dtype).ravel().tolist()))
    return f"static const {c_type(dtype)} {name}[] __attribute__((aligned(4))) = {{{numbers}}};"


def build(cpu: Cpu, source: str, options: Sequence[str | Path] = ()) -> bytes:
    """The code of `void decode(const void *input, void *output)`, with all that it uses."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "decode.c").write_text(f"#include <stdint.h>\n#include <string.h>\n{source}")
        flags = f"{_TARGETS[cpu]} {_OPTIONS}".split()
        run("arm-none-eabi-gcc", *flags, "-T", HEADERS / "memory.ld", "decode.c", *options, "-lm", cwd=work)
        run("arm-none-eabi-objcopy", "-O", "binary", "-j", ".text", "a.out", "code", cwd=work)
        return (work / "code").read_bytes()


def measure(cpu: Cpu, code: bytes, frames: Array, outputs: int, dtype: DTypeLike) -> tuple[Ints, Array]:
    """Each frame's cycles, and its answer."""
    core = Core(cpu, code, _VARIABLES_BYTES + 2 * _FRAME_BYTES)
    counter = CycleCounter(core)
    places = _VARIABLES_BYTES, _VARIABLES_BYTES + _FRAME_BYTES
    given = np.frombuffer(core.memory, frames.dtype, frames.shape[1], places[0])
    answer = np.frombuffer(core.memory, dtype, outputs, places[1])
    cycles, answers = [], []
    for frame in frames:
        given[:] = frame
        cycles.append(counter.call(*(core.memory_address + place for place in places)))
        answers.append(answer.copy())
    return np.array(cycles), np.array(answers)
