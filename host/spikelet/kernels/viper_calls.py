"""Machine code that MicroPython calls as a viper function, and that calls back into MicroPython.

Such a function gets `(self, count, keywords, arguments)`, and takes and returns objects. The offsets here are
those of `py/nativeglue.h`, `py/objfun.h`, `py/objarray.h` and `py/objstr.h`, for `.mpy` version 6.3.
"""

from enum import IntEnum

from spikelet.compiler.bounds import Cell
from spikelet.kernels.expressions import Condition, Expression, Memory, Vector
from spikelet.kernels.machine import MachineCode
from spikelet.kernels.native_module import ARGUMENTS

_PATH_TO_TABLE = 4, 12, 0  # from `self` to its module, to the module's constants, and to the first of those
_AS_POINTER = 4  # unboxes an integer's value or a buffer's address, as inline assembler's arguments are


class Field(IntEnum):
    """Offsets in MicroPython's objects."""

    TYPE = 0
    TUPLE_ITEMS = 8
    TYPECODE = 4  # of an array, a bytearray or a memoryview, in 7 bits. A memoryview's start is above those 8
    LENGTH = 8  # of those three, and of bytes
    DATA = 12
    ASSEMBLER_CODE = 8  # a function's address, if it is inline assembler
    VIPER_CODE = 12


class Builtin(IntEnum):
    """Places in the table of functions that MicroPython gives to native code."""

    NATIVE_FROM_OBJ = 3
    CALL_FUNCTION_N_KW = 27


def field_of(of: Expression, wanted: Field) -> Memory:
    return Memory(Cell.I32, of + wanted.value)


def builtin(function: Expression, wanted: Builtin) -> Memory:
    """Its address, for the viper `function` that is running."""
    for offset in _PATH_TO_TABLE:
        function = Memory(Cell.I32, function + offset)
    return Vector(Cell.I32, function)[wanted.value]


def is_small_int(boxed: Expression) -> Condition:
    return (boxed & 1).differs(0)


def is_pointer(boxed: Expression) -> Condition:
    """Rather than a small integer, an interned string, None, a bool or a float that is held in the word."""
    return (boxed & 3).equals(0)


def boxed(number: Expression) -> Expression:
    return (number << 1) + 1


def kernel_adapter(code: MachineCode, size: int) -> bytes:
    """A viper function that turns its objects into words, and calls the code `size` bytes further on."""
    with code.stack_slots(3 + ARGUMENTS) as (function, objects, status, *words):
        with code.function() as (itself, _, _, arguments):
            code.set(function, itself)
            code.set(objects, arguments)
        for index, word in enumerate(words):
            given = Vector(Cell.I32, objects)[index]
            with code.holding(given) as (argument,):
                code.set(word, argument >> 1)
                with code.when(~is_small_int(argument)):
                    code.call(word, builtin(function, Builtin.NATIVE_FROM_OBJ), given, _AS_POINTER)
        code.call(status, field_of(function, Field.VIPER_CODE) + size, *words)
        return code.finish(boxed(status)).code
