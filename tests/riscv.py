"""A viper function from an `.mpy` file on a RISC-V core in unicorn, with MicroPython stubbed out."""

import io
import struct

import unicorn
from unicorn import riscv_const as riscv

CODE, STUBS, STACK_TOP, ARENA = 0x1000_0000, 0x1100_0000, 0x1200_0000, 0x2000_0000
PAGE = 4096
VIPER = 2


def machine_code(compiled):
    """Of the one function in a module whose only constant is the function table."""
    file = io.BytesIO(compiled[4:])

    def number():
        value = 0
        while (byte := file.read(1)[0]) & 0x80:
            value = value << 7 | byte & 0x7F
        return value << 7 | byte

    names, objects = number(), number()
    for _ in range(names):
        length = number()
        file.read(0 if length & 1 else length // 2 + 1)
    assert file.read(objects) == b"\0"  # the function table
    file.read(number() >> 3)  # the module's bytecode
    assert number() == 1
    header = number()
    assert header & 3 == VIPER
    return file.read(header >> 3)


class RiscV:
    """The function reaches MicroPython's table through its object, its module and that one's constants.

    Each of these is a page of pointers to the next, and the table's all point to a bare return. The two
    that are called convert between objects and integers, so objects here simply are integers.
    """

    def __init__(self, compiled, arena):
        self.core = core = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        pages = [struct.pack("<I", STUBS + PAGE * level) * (PAGE // 4) for level in range(1, 5)]
        stubs = b"".join(pages) + struct.pack("<II", 0x00008067, 0x00000013)  # ret, nop
        for address, content in (CODE, machine_code(compiled)), (STUBS, stubs), (ARENA, arena):
            core.mem_map(address, -(-len(content) // PAGE) * PAGE)
            core.mem_write(address, content)
        core.mem_map(STACK_TOP - PAGE, 2 * PAGE)

    def write(self, offset, data):
        self.core.mem_write(ARENA + offset, data)

    def read(self, offset, size):
        return self.core.mem_read(ARENA + offset, size)

    def call(self, request, source):
        end = STUBS + 4 * PAGE + 4
        self.core.mem_write(STACK_TOP, struct.pack("<3i", ARENA, request, source))
        registers = {"A0": STUBS, "A1": 3, "A2": 0, "A3": STACK_TOP, "SP": STACK_TOP, "RA": end}
        for name, value in registers.items():
            self.core.reg_write(getattr(riscv, f"UC_RISCV_REG_{name}"), value)
        self.core.emu_start(CODE, end, count=10_000_000)
        assert self.core.reg_read(riscv.UC_RISCV_REG_PC) == end, "the function did not return"
