"""The CPUs that kernels are generated for, and how a board's own report maps to one."""

from dataclasses import dataclass

from spikelet.errors import BoardError, SpikeletError
from spikelet.kernels.generating import Backend


@dataclass(frozen=True)
class Target:
    architecture: str  # mpy-cross's name for it
    backend: Backend


CPUS = {
    "m0plus": Target("armv6m", "thumb1"),
    "m4": Target("armv7emsp", "thumb2"),
    "xtensa": Target("xtensawin", "viper"),
    "rv32": Target("rv32imc", "viper"),
}

# By the number in `sys.implementation._mpy`. A Cortex-M3 reports armv7em as an M4 without FPU does, so only
# the last two Arm entries are sure to have the DSP instructions.
_REPORTED = {
    1: Target("x86", "viper"),
    2: Target("x64", "viper64"),
    3: Target("armv6", "viper"),
    4: CPUS["m0plus"],
    5: CPUS["m0plus"],
    6: CPUS["m0plus"],
    7: CPUS["m4"],
    8: CPUS["m4"],
    9: Target("xtensa", "viper"),
    10: CPUS["xtensa"],
    11: CPUS["rv32"],
}
_MPY_VERSION = 6, 3


def target_named(cpu: str) -> Target:
    if cpu not in CPUS:
        raise SpikeletError(f"There is no CPU {cpu!r}. Choose from {', '.join(CPUS)}.")
    return CPUS[cpu]


def target_reported(mpy: int) -> Target:
    version, architecture = (mpy & 0xFF, mpy >> 8 & 3), mpy >> 10 & 0xF
    if version != _MPY_VERSION:
        wanted, found = (".".join(map(str, pair)) for pair in (_MPY_VERSION, version))
        way_out = "Install MicroPython 1.23 or later" if version < _MPY_VERSION else "Upgrade Spikelet"
        raise BoardError(f"The board loads .mpy files of version {found}, not {wanted}. {way_out}.")
    if architecture not in _REPORTED:
        raise BoardError(
            "The board's firmware cannot load machine code that Spikelet generates. It needs a build with "
            "native .mpy support, for Cortex-M, Xtensa or (from MicroPython 1.24) 32-bit RISC-V."
        )
    return _REPORTED[architecture]
