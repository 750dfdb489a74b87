"""Expected counts are added up from the instruction timing tables of Arm's Cortex-M0+ and M4 manuals."""

import struct

import pytest

from spikelet.simulator.core import Core, KernelFault
from spikelet.simulator.cycles import CycleCounter

RETURN = 0x4770
RETURN_CYCLES = {"m0plus": 2, "m4": 3}

# r0 points at memory whose first word points at itself; r1 is 0.
SNIPPETS = {
    "movs; muls": ([0x2203, 0x4352], 2, 2),
    "ldr": ([0x6802], 2, 2),
    "two independent loads": ([0x6802, 0x6843], 4, 3),
    "a load through a loaded pointer": ([0x6802, 0x6813], 4, 4),
    "str, immediate offset": ([0x6041], 2, 1),
    "str, register offset": ([0x5040], 2, 2),
    "ldr; str, register offset": ([0x6802, 0x5042], 4, 3),
    "ldm of three": ([0xC80E], 4, 4),
    "stm of two": ([0xC006], 3, 3),
    "push and pop of two": ([0xB430, 0xBC30], 6, 6),
    "branch not taken": ([0x2900, 0xD100, 0x2203], 3, 3),
    "branch taken": ([0x2900, 0xD000, 0x2203], 3, 4),
    "b to the next instruction": ([0xE7FF], 2, 3),
    "a literal, jumped over": ([0x4A00, 0xE001, 0xFFFF, 0xFFFF], 4, 5),
    "ten turns of a loop": ([0x220A, 0x3A01, 0xD1FD], 1 + 10 * 3 - 1, 1 + 10 * 4 - 2),
    "loads across pages": ([0x6802] * 3000, 6000, 3001),
    "smlad": ([0xFB20, 0x2001], None, 1),
    "ldrd": ([0xE9D0, 0x2300], None, 3),
    "ldr with writeback, twice": ([0xF850, 0x2B04] * 2, None, 3),
    "cmp; ite; mov; mov": ([0x2900, 0xBF0C, 0x2201, 0x2202], None, 4),
    "cbz taken": ([0xB101, 0x2203], None, 3),
}


def counter(cpu, halfwords):
    core = Core(cpu, struct.pack(f"<{len(halfwords)}H", *halfwords), 64)
    core.memory[:4] = struct.pack("<I", core.memory_address)
    return CycleCounter(core)


@pytest.mark.parametrize(
    ("cpu", "halfwords", "expected"),
    [
        pytest.param(cpu, halfwords, expected, id=f"{cpu}: {name}")
        for name, (halfwords, *prices) in SNIPPETS.items()
        for cpu, expected in zip(RETURN_CYCLES, prices, strict=True)
        if expected
    ],
)
def test_prices_are_those_of_the_manuals(cpu, halfwords, expected):
    cycles = counter(cpu, [*halfwords, RETURN])
    counts = [cycles.call(Core.memory_address, 0) for _ in range(2)]
    assert counts == [expected + RETURN_CYCLES[cpu]] * 2


@pytest.mark.parametrize(("cpu", "expected"), [("m0plus", 2 + 3 + 2 + 3), ("m4", 2 + 3 + 3 + 4)])
def test_a_nested_call_is_priced(cpu, expected):
    assert counter(cpu, [0xB500, 0xF000, 0xF801, 0xBD00, RETURN]).call() == expected


def test_a_core_that_has_already_run_is_counted():
    core = Core("m0plus", struct.pack("<2H", 0x2007, RETURN), 0)
    core.call()
    cycles = CycleCounter(core)
    assert (cycles.call(), cycles.result) == (3, 7)


def test_cbz_is_refused_on_the_m0plus():
    with pytest.raises(KernelFault, match="cbz"):
        counter("m0plus", [0xB101, 0x2203, RETURN]).call(0, 0)
