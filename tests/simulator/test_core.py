import mmap
import struct
import sys
from pathlib import Path

import pytest

from reliability.fenced import FencedCore
from spikelet.simulator import core as core_module
from spikelet.simulator.core import Core, KernelFault

CPUS = ["m0plus", "m4", "m7", "m33"]
RETURN = 0x4770  # bx lr
LOAD = 0x6800  # ldr r0, [r0]
STORE = 0x6001  # str r1, [r0]
SMLAD = (0xFB20, 0x2001)  # smlad r0, r0, r1, r2


def thumb(*halfwords):
    return struct.pack(f"<{len(halfwords)}H", *halfwords)


@pytest.mark.parametrize("cpu", CPUS)
def test_a_call_takes_four_words_and_returns_a_signed_one(cpu):
    code = thumb(RETURN, 0x1840, 0x1A80, 0x4358, RETURN)  # at 2: (r0 + r1 - r2) * r3
    assert Core(cpu, code, 0).call(1, -5, 3, 1000, entry=2) == -7000


def test_memory_is_shared_both_ways():
    core = Core("m0plus", thumb(0x6802, STORE, 0x0010, RETURN), 8)  # swaps r1 with the word at r0
    core.memory[4:] = struct.pack("<i", -42)
    assert core.call(core.memory_address + 4, 0x01020304) == -42
    assert bytes(core.memory) == bytes([0, 0, 0, 0, 4, 3, 2, 1])


@pytest.mark.parametrize("cpu", CPUS[1:])
def test_larger_cores_run_smlad_and_unaligned_loads(cpu):
    assert Core(cpu, thumb(*SMLAD, RETURN), 0).call(0x0002_0003, 0x0004_0005, 100) == 123
    core = Core(cpu, thumb(LOAD, RETURN), 8)
    core.memory[1] = 7
    assert core.call(core.memory_address + 1) == 7


def test_the_m0plus_traps_smlad():
    with pytest.raises(KernelFault):
        Core("m0plus", thumb(*SMLAD, RETURN), 0).call()


@pytest.mark.parametrize("access", [LOAD, STORE, 0x8800, 0x8001])  # and ldrh, strh
def test_the_m0plus_traps_unaligned_access_and_runs_again(access):
    core = Core("m0plus", thumb(access, 0x2005, RETURN), 8)
    with pytest.raises(KernelFault):
        core.call(core.memory_address + 1)
    assert core.call(core.memory_address) == 5


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size from /proc")
def test_calls_do_not_leak_memory():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    core = Core("m0plus", thumb(RETURN), 0)
    core.call()
    before = resident_bytes()
    for _ in range(50_000):
        core.call()
    assert resident_bytes() - before < 5_000_000


def test_a_runaway_raises(monkeypatch):
    monkeypatch.setattr(core_module, "MAX_INSTRUCTIONS", 1000)
    with pytest.raises(KernelFault, match="did not return"):
        Core("m0plus", thumb(0xE7FE), 0).call()


@pytest.mark.parametrize(
    ("access", "allowed"),
    [(LOAD, {*range(0, 5), *range(16, 29)}), (STORE, set(range(16, 29)))],
)
def test_the_fence_admits_just_the_words_inside_it(access, allowed):
    fences = {"readable": [range(8)], "writable": [range(16, 24), range(24, 32)]}
    core = FencedCore("m4", thumb(access, RETURN), 40, **fences)
    admitted = set()
    for offset in range(-4, 48):
        try:
            core.call(core.memory_address + offset)
        except KernelFault:
            continue
        admitted.add(offset)
    assert admitted == allowed


def test_code_may_read_itself_but_not_past_its_end_nor_write_itself():
    core = FencedCore("m4", thumb(LOAD, RETURN, STORE, RETURN), 0)
    assert core.call(core_module.CODE_ADDRESS + 4) == RETURN << 16 | STORE
    with pytest.raises(KernelFault, match="code offset 5"):
        core.call(core_module.CODE_ADDRESS + 5)
    with pytest.raises(KernelFault):
        core.call(core_module.CODE_ADDRESS, entry=4)


@pytest.mark.parametrize("kind", [Core, FencedCore])
@pytest.mark.parametrize("offset", [0, 28])
@pytest.mark.parametrize("access", [LOAD, 0x8840, STORE])  # and ldrh r0, [r0, #2]
def test_memory_access_does_not_disturb_an_it_block(kind, offset, access):
    code = thumb(0x2900, 0xBF0C, access, 0x2109, 0xE7FF, 0x1C48, RETURN)  # r1 == 0 ? (access, 1) : 10
    core = kind("m4", code, 32)
    assert [core.call(core.memory_address + offset, r1) for r1 in (0, 1, 0)] == [1, 10, 1]


@pytest.mark.parametrize(("clobber", "name"), [(0x2400, "r4"), (0x4683, "r11"), (0xB082, "sp")])
def test_the_fence_guards_the_callers_registers(clobber, name):
    with pytest.raises(KernelFault, match=f"restore {name}"):
        FencedCore("m0plus", thumb(clobber, RETURN), 0).call(0)
