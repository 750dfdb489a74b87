"""A Cortex-M core in unicorn, which calls Thumb code on memory that Python shares."""

import ctypes
import math
import struct
from collections.abc import Iterable, Iterator
from typing import Literal

import unicorn
from unicorn import arm_const as arm

Cpu = Literal["m0plus", "m4", "m7", "m33"]

CODE_ADDRESS = 0x1000_0000
MEMORY_ADDRESS = 0x2000_0000
STACK_BYTES = 4096
MAX_INSTRUCTIONS = 50_000_000

_MODELS: dict[Cpu, int] = {
    "m0plus": arm.UC_CPU_ARM_CORTEX_M0,
    "m4": arm.UC_CPU_ARM_CORTEX_M4,
    "m7": arm.UC_CPU_ARM_CORTEX_M7,
    "m33": arm.UC_CPU_ARM_CORTEX_M33,
}
_PAGE = 4096
_WORD = 0xFFFF_FFFF
_IT_STATE = 0x0600_FC00
_STACK_TOP = 0x3000_0000
_CALLER_ADDRESS = 0x0100_0000
_MAILBOX_ADDRESS = 0x0200_0000

# Setting a register from Python costs as much as 200 instructions, so calls go through a mailbox in
# shared memory: r0 to r3, then the entry point, which is cleared on return.
_CALLER = struct.pack(
    "<12H2I",
    0x4805,  # ldr r0, =stack top
    0x4685,  # mov sp, r0
    0x4805,  # ldr r0, =mailbox
    0x6901,  # ldr r1, [r0, #16]
    0x468C,  # mov ip, r1
    0xC80F,  # ldm r0, {r0-r3}
    0x47E0,  # blx ip
    0x4903,  # ldr r1, =mailbox
    0x6008,  # str r0, [r1]
    0x2000,  # movs r0, #0
    0x6108,  # str r0, [r1, #16]
    0xBF30,  # wfi; unicorn would translate a stop address anew, and leak it, on every call
    _STACK_TOP,
    _MAILBOX_ADDRESS,
)


class KernelFault(RuntimeError):
    """Machine code did what would crash or hang a board."""


class Core:
    """Read-only `code` at `CODE_ADDRESS`, zeroed `memory` at `memory_address`, and a stack."""

    memory_address = MEMORY_ADDRESS

    def __init__(self, cpu: Cpu, code: bytes, memory_bytes: int) -> None:
        self.cpu = cpu
        self.code = code
        # With UC_MODE_MCLASS, unicorn would run an M33 whatever the model.
        self.emulator = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        self.emulator.ctl_set_cpu_model(_MODELS[cpu])
        self._map_code(CODE_ADDRESS, code)
        self._map_code(_CALLER_ADDRESS, _CALLER)
        self._pages: list[ctypes.Array[ctypes.c_char]] = []
        self._share(_STACK_TOP - STACK_BYTES, STACK_BYTES)
        self._mailbox = self._share(_MAILBOX_ADDRESS, 20).cast("I")
        self.memory = self._share(MEMORY_ADDRESS, memory_bytes)

    def call(self, *args: int, entry: int = 0) -> int:
        """Calls the function `entry` bytes into the code with up to four words. Returns a signed word."""
        if len(args) > 4:
            raise ValueError(f"A call takes at most 4 arguments, not {len(args)}.")
        mailbox = self._mailbox
        for register, value in enumerate(args):
            mailbox[register] = value & _WORD
        mailbox[4] = CODE_ADDRESS + entry + 1
        try:
            self.emulator.emu_start(_CALLER_ADDRESS + 1, 0, 0, MAX_INSTRUCTIONS)
        except unicorn.UcError as error:
            raise self._fault(f"faulted: {error}") from error
        if mailbox[4]:
            raise self._fault(f"did not return within {MAX_INSTRUCTIONS:,} instructions")
        return (mailbox[0] ^ 0x8000_0000) - 0x8000_0000

    def _fault(self, what: str) -> KernelFault:
        offset = self.emulator.reg_read(arm.UC_ARM_REG_PC) - CODE_ADDRESS
        return KernelFault(f"The {self.cpu} code, near offset {offset:#x}, {what}.")

    def _map_code(self, address: int, code: bytes) -> None:
        self.emulator.mem_map(address, _whole_pages(len(code)), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self.emulator.mem_write(address, code)

    def _share(self, address: int, size: int) -> memoryview:
        pages = ctypes.create_string_buffer(_whole_pages(size))
        self._pages.append(pages)
        access = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        self.emulator.mem_map_ptr(address, len(pages), access, ctypes.addressof(pages))
        return memoryview(pages).cast("B")[:size]


class FencedCore(Core):
    """A core that also faults on a stray byte, and on code that does not keep the caller's registers.

    Code may read itself, use the stack, and touch the `writable` offsets of `memory` (by default, all of
    them). It may also read the `readable` offsets.
    """

    def __init__(
        self,
        cpu: Cpu,
        code: bytes,
        memory_bytes: int,
        *,
        writable: Iterable[range] | None = None,
        readable: Iterable[range] = (),
    ) -> None:
        super().__init__(cpu, code, memory_bytes)
        writable = [range(memory_bytes)] if writable is None else list(writable)
        self._fence(unicorn.UC_HOOK_MEM_WRITE, "wrote", "memory", MEMORY_ADDRESS, memory_bytes, writable)
        readable = [*readable, *writable]
        self._fence(unicorn.UC_HOOK_MEM_READ, "read", "memory", MEMORY_ADDRESS, memory_bytes, readable)
        self._fence(unicorn.UC_HOOK_MEM_READ, "read", "code", CODE_ADDRESS, len(code), [range(len(code))])

    def call(self, *args: int, entry: int = 0) -> int:
        kept = {f"r{number}": 0xCA11_E400 + number for number in range(4, 12)} | {"sp": _STACK_TOP}
        registers = {name: getattr(arm, f"UC_ARM_REG_{name.upper()}") for name in kept}
        for name, value in kept.items():
            self.emulator.reg_write(registers[name], value)
        result = super().call(*args, entry=entry)
        if lost := [name for name, value in kept.items() if self.emulator.reg_read(registers[name]) != value]:
            raise KernelFault(f"The {self.cpu} code did not restore {', '.join(lost)}.")
        return result

    def _fence(self, hook: int, verb: str, region: str, base: int, size: int, allowed: list[range]) -> None:
        def check(_uc: object, _access: int, address: int, width: int, _value: int, gap: int) -> None:
            if address + width > base + gap:
                raise self._fault(f"{verb} {width} bytes at {region} offset {address - base}, past the fence")
            # A hook inside an IT block would leave unicorn in that block for good.
            status = self.emulator.reg_read(arm.UC_ARM_REG_CPSR)
            self.emulator.reg_write(arm.UC_ARM_REG_CPSR, status & ~_IT_STATE)

        # Only the gaps are hooked, so that sound code runs at full speed. An access can straddle an edge.
        for gap in _gaps(allowed, _whole_pages(size)):
            self.emulator.hook_add(hook, check, gap.start, base + gap.start - 7, base + gap.stop - 1)


def _gaps(spans: list[range], size: int) -> Iterator[range]:
    covered = 0
    for span in [*sorted(spans, key=lambda span: span.start), range(size, size)]:
        if span.start > covered:
            yield range(covered, span.start)
        covered = max(covered, span.stop)


def _whole_pages(size: int) -> int:
    return max(1, math.ceil(size / _PAGE)) * _PAGE
