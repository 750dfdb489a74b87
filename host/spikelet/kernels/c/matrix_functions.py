"""A matrix product as a C function. Its weights are constants, so they stay in flash.

Outputs are taken a tile at a time, so that each input is loaded once for several sums in registers.
"""

import re

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.operations import Matrix

MEMBERS = {Cell.U8: "bytes", Cell.I16: "halves", Cell.I32: "words"}  # of the union `memory`

_SUMS_IN_REGISTERS = 4  # what a Cortex-M0 can hold, beside its pointers
_ZEROS_WORTH_A_TEST = 0.2
_MOST_COUNTS_TO_PACK = 20  # on average; with more, packed sums would be unpacked too often
_INPUTS_A_TURN = 4
_LINE = re.compile(r"(.{1,108})(?: |$)")  # `textwrap` takes seconds over a large table


def matrix_function(name: str, matrix: Matrix, cell: Cell) -> str:
    """`name(inputs, base, target)` sets `target` to `base` plus the weights times the inputs.

    Those are places in `memory`. A pointer into it could not be trusted to see what another width wrote.
    """
    packs = cell is Cell.U8 and matrix.bits == 8 and matrix.mean < _MOST_COUNTS_TO_PACK
    outputs, inputs = matrix.weights.shape
    tile = _SUMS_IN_REGISTERS * (2 if packs else 1)
    full_tiles, left_over = divmod(outputs, tile)
    runs = [(count, width) for count, width in ((full_tiles, tile), (1, left_over)) if count and width]
    tiles = [matrix.weights[first : first + tile].T for first in range(0, outputs, tile)]
    table = np.hstack([(_packed(weights) if packs else weights).ravel() for weights in tiles])
    weight_type = "int32_t" if packs else f"int{matrix.bits}_t"
    lines = [f"const {weight_type} *w = {name}_weights;"]
    for count, width in runs:
        body = _packed_tile(matrix, width) if packs else _plain_tile(matrix, width, cell)
        lines += _braced(
            f"for (int32_t tile = 0; tile < {count}; tile++, base += {width}, target += {width})",
            ["int32_t x = inputs, value;", *body],
        )
    opening = f"static void {name}(int32_t inputs, int32_t base, int32_t target)"
    comment = f"/* {inputs} inputs to {outputs} outputs{', two weights to a word' if packs else ''} */"
    constants = f"static const {weight_type} {name}_weights[] = {initializer(table)};"
    return "\n".join([comment, constants, *_braced(opening, lines)])


def initializer(values: Array) -> str:
    numbers = ", ".join(map(str, values.tolist())).replace(str(-(2**31)), "INT32_MIN")
    return "{\n" + "".join(f"  {line}\n" for line in _LINE.findall(numbers)) + "}"


def _plain_tile(matrix: Matrix, width: int, cell: Cell) -> list[str]:
    products = [f"sum{at} += value * w[{at}];" for at in range(width)]
    row = _braced("if (value)", products) if matrix.zeros > _ZEROS_WORTH_A_TEST else products
    return [
        f"int32_t {', '.join(f'sum{at} = memory.words[base + {at}]' for at in range(width))};",
        *_over_inputs(matrix, cell, [*row, f"w += {width};"]),
        *(f"memory.words[target + {at}] = sum{at};" for at in range(width)),
    ]


def _packed_tile(matrix: Matrix, width: int) -> list[str]:
    """One multiply serves two outputs. The halves are taken apart before the counts could overflow one."""
    pairs, room = (width + 1) // 2, Cell.I16.limits[1] // max(1, int(np.abs(matrix.weights).max()))
    unpack = [f"unpack(pair{at}, sums + {2 * at}); pair{at} = 0;" for at in range(pairs)]
    row = [
        *_braced("if ((room -= value) < 0)", [*unpack, f"room = {room} - value;"]),
        *(f"pair{at} += value * w[{at}];" for at in range(pairs)),
    ]
    return [
        f"int32_t sums[{2 * pairs}] = {{{', '.join(f'memory.words[base + {at}]' for at in range(width))}}};",
        f"int32_t room = {room}, {', '.join(f'pair{at} = 0' for at in range(pairs))};",
        *_over_inputs(matrix, Cell.U8, [*_braced("if (value)", row), f"w += {pairs};"]),
        *(f"unpack(pair{at}, sums + {2 * at});" for at in range(pairs)),
        *(f"memory.words[target + {at}] = sums[{at}];" for at in range(width)),
    ]


def _over_inputs(matrix: Matrix, cell: Cell, row: list[str]) -> list[str]:
    turns, left_over = divmod(matrix.weights.shape[1], _INPUTS_A_TURN)
    step = [f"value = memory.{MEMBERS[cell]}[x++];", *row]
    loop = _braced(f"while (x != inputs + {turns * _INPUTS_A_TURN})", step * _INPUTS_A_TURN)
    return [*(loop if turns else []), *step * left_over]


def _packed(weights: Ints) -> Ints:
    """Inputs by outputs, with each odd output's weights 16 bits above those of the one before."""
    even = np.pad(weights, ((0, 0), (0, weights.shape[1] % 2)))
    packed: Ints = even[:, 0::2] + (even[:, 1::2] << 16)
    return packed


def _braced(opening: str, lines: list[str]) -> list[str]:
    return [opening + " {", *("  " + line for line in lines), "}"]
