"""The `.mpy` files that hold machine code. Each is a module whose only name, `kernel`, is a function.

The format is MicroPython's version 6.3, as `py/persistentcode.c` reads it.
"""

from enum import IntEnum
from itertools import count

VERSION = 6, 3


class Architecture(IntEnum):
    """MicroPython's numbers, from `py/persistentcode.h`."""

    ARMV6M = 4
    ARMV7M = 5
    ARMV7EM = 6
    ARMV7EMSP = 7
    ARMV7EMDP = 8
    XTENSAWIN = 10
    RV32IMC = 11


ARGUMENTS = 3  # of a kernel

_SMALL_INT_BITS = 31
_BYTECODE, _VIPER, _INLINE_ASSEMBLER = 0, 2, 3
_HAS_CHILDREN = 4
_KIND_BITS = 3
_RETURNS_INT = 2
_FUNCTION_TABLE = 0  # the type of that constant
_NO_SCOPE_FLAGS = 0
_NAMES = b"\x0ckernel\0" + b"\x0f"  # "kernel", and the built-in "<module>"
_MODULE_BYTECODE = bytes.fromhex(
    "00 02 01"  # no arguments, and named "<module>"
    "32 00"  # make a function of the first child
    "16 00"  # store it as "kernel"
    "51 63"  # return None
)
_BINDER_BYTECODE = bytes.fromhex(
    "09 04 00 00"  # one argument and a stack of one; it and its argument are named "kernel"
    "b0"  # load the argument
    "20 00 01"  # make a closure of the first child over that one value
    "63"  # return it
)


def assembler_module(architecture: Architecture, code: bytes) -> bytes:
    """MicroPython converts the arguments and the result itself. Only Arm builds are sure to offer this."""
    signature = bytes([_NO_SCOPE_FLAGS, ARGUMENTS, _RETURNS_INT])
    return _preamble(architecture) + _function(_INLINE_ASSEMBLER, code) + signature


def viper_module(architecture: Architecture, code: bytes) -> bytes:
    """The code takes and returns MicroPython's objects."""
    return _preamble(architecture) + _viper_function(code)


def binding_module(architecture: Architecture, code: bytes) -> bytes:
    """Here `kernel(context)` gives the viper function `code`, with `context` as its first argument."""
    binder, children = _function(_BYTECODE | _HAS_CHILDREN, _BINDER_BYTECODE), 1
    return _preamble(architecture) + binder + bytes([children]) + _viper_function(code)


def machine_code(module: bytes) -> bytes:
    """The function's code, from a module that was made here."""
    start, header = len(_preamble(Architecture.ARMV6M)), 0
    for last in count(start):
        header = header << 7 | module[last] & 0x7F
        if module[last] < 0x80:
            break
    return module[last + 1 :][: header >> _KIND_BITS]


def _preamble(architecture: Architecture) -> bytes:
    """All that comes before the module's one child."""
    major, minor = VERSION
    names, constants, children = 2, 1, 1
    header = bytes([ord("M"), major, architecture << 2 | minor, _SMALL_INT_BITS, names, constants])
    body = _function(_BYTECODE | _HAS_CHILDREN, _MODULE_BYTECODE)
    return header + _NAMES + bytes([_FUNCTION_TABLE]) + body + bytes([children])


def _viper_function(code: bytes) -> bytes:
    code += bytes(-len(code) % 4)  # an ESP32 copies it to executable RAM by words
    return _function(_VIPER, code) + bytes([_NO_SCOPE_FLAGS])


def _function(kind: int, code: bytes) -> bytes:
    """Its size and kind go first, seven bits to a byte, with the top bit set in all but the last."""
    header = len(code) << _KIND_BITS | kind
    septets = [header >> shift & 0x7F for shift in reversed(range(0, header.bit_length(), 7))]
    return bytes([*(septet | 0x80 for septet in septets[:-1]), septets[-1]]) + code
