"""The viper back end, completed by its matrix product.

The product is unrolled over a tile of outputs and a few inputs, and loops over the rest. That is faster
than unrolling it all, as viper loads a weight sooner than it builds a constant, and its size does not grow
with the matrix's, which spares an ESP32's executable RAM.

Viper loads unsigned, so weights are stored plus an offset, which the sum of the inputs takes out again.
"""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.layers import Matrix
from spikelet.kernels.code import Inputs
from spikelet.kernels.expressions import Expression, Memory, Unsigned, Variable, Vector
from spikelet.kernels.pairs import even_share, segment_length
from spikelet.kernels.viper.backend import MAX_INDEX, Statements

_TURN = 4  # inputs
_MAX_PACKED_SUM = 0xFFFF // 0xFF  # of the counts, up to which no half of a packed sum overflows


@dataclass(frozen=True)
class _Tiles:
    """Tiles of one width. Where they are packed, a word holds two outputs' weights, 16 bits apart."""

    table: Vector
    count: int
    width: int
    length: int  # in inputs, padded to whole turns
    segment: int  # inputs to a packed sum; 0 where they are not packed
    offset: int

    @property
    def sums(self) -> int:
        return (self.width + 1) // 2 if self.segment else self.width

    @property
    def row_bytes(self) -> int:
        return self.sums * self.table.cell.size


class Viper(Statements):
    def rectifies_inputs(self, matrix: Matrix) -> bool:
        return True

    def multiply(self, matrix: Matrix, inputs: Inputs, base: Vector, target: Vector) -> None:
        outputs = len(matrix.weights)
        segment = segment_length(matrix, inputs.vector.cell) if outputs > 1 else 0
        size = even_share(outputs, MAX_INDEX)
        full, left_over = divmod(outputs, size)
        for first, count, width in (0, full, size), (full * size, 1, left_over):
            if width:
                weights = matrix.weights[first : first + count * width].reshape(count, width, -1)
                tiles = self._store(weights, matrix.bits, segment)
                self._multiply(tiles, inputs, base.after(first), target.after(first))

    def _store(self, weights: Ints, bits: int, segment: int) -> _Tiles:
        count, width, length = weights.shape
        padding = (0, 0), (0, width % 2 if segment else 0), (0, -length % _TURN)
        rows = np.pad(weights, padding).swapaxes(1, 2) + (offset := 1 << bits - 1)
        if segment:
            table = self.arena.constant(rows[..., 0::2] | rows[..., 1::2] << 16, Cell.I32)
        else:
            table = self.arena.constant(rows, Cell.U8 if bits == 8 else Cell.I16)
        return _Tiles(table, count, width, rows.shape[1], segment, offset)

    def _multiply(self, tiles: _Tiles, inputs: Inputs, base: Vector, target: Vector) -> None:
        source = inputs.vector
        beyond = source[tiles.length].address
        with (
            self.variables(3) as (value, row, at),  # the first two get registers
            self.holding(tiles.table.address, 0, beyond, cold=True) as (rows, done, end),
            self.variables(4 + tiles.sums, cold=True) as (first, stop, start, total, *sums),
            self.repeat(done.differs(4 * tiles.count * tiles.width)),
        ):
            self.set(start, base.address + done)
            self.set(stop, source.address)
            with self.repeat(stop.differs(end)):
                self.set(first, stop)
                self.set(stop, first + (tiles.segment or tiles.length) * source.cell.size)
                with self.when(stop > end):
                    self.set(stop, end)
                for variable in total, *sums:
                    self.set(variable, 0)
                self.set(at, first)
                with self.repeat(at.differs(stop)):
                    self._turn(tiles, inputs, (value, row, at), rows, total, sums)

                self.set(row, target.address + done)
                self.set(value, total * tiles.offset)
                results = Vector(Cell.I32, row)
                for output in range(tiles.width):
                    part = _half(sums[output // 2], output % 2) if tiles.segment else sums[output]
                    self.set(results[output], part - value + Vector(Cell.I32, start)[output])
                self.set(start, row)
                if tiles.segment:
                    with self.when(total > _MAX_PACKED_SUM):
                        self._mend(tiles, results, first, stop, rows, sums)
            self.set(done, done + 4 * tiles.width)

    def _turn(
        self,
        tiles: _Tiles,
        inputs: Inputs,
        hot: tuple[Variable, Variable, Variable],
        rows: Variable,
        total: Variable,
        sums: list[Variable],
    ) -> None:
        (value, row, at), cell = hot, inputs.vector.cell
        for index in range(_TURN):
            place = Vector(cell, at)[index]
            loaded = place if inputs.signed or cell is Cell.I32 else Unsigned(place)
            self.set(value, loaded >> (inputs.shift or 0))
            with self.when(value.differs(0) if inputs.shift is None else value > 0):
                self.set(total, value + total)
                self.set(row, rows + index * tiles.row_bytes)
                for word, partial in enumerate(sums):
                    self.set(partial, Unsigned(Vector(tiles.table.cell, row)[word]) * value + partial)
        self.set(at, at + _TURN * cell.size)
        self.set(rows, rows + _TURN * tiles.row_bytes)

    def _mend(
        self,
        tiles: _Tiles,
        results: Vector,
        first: Variable,
        stop: Variable,
        rows: Variable,
        sums: list[Variable],
    ) -> None:
        """The counts were too large: take the packed sums out again, and add the products one at a time."""
        for output in range(tiles.width):
            self.set(results[output], results[output] - _half(sums[output // 2], output % 2))
        with (
            self.holding(rows - (stop - first) * tiles.row_bytes, cold=True) as (row,),
            self.variables(1, cold=True) as (index,),
            self.repeat(first.differs(stop)),
        ):
            self.set(index, 0)
            with self.repeat(index.differs(tiles.width)):
                weight = Unsigned(Vector(Cell.I16, row)[index])
                self.set(results[index], results[index] + weight * Memory(Cell.U8, first))
                self.set(index, index + 1)
            self.set(row, row + tiles.row_bytes)
            self.set(first, first + 1)


def _half(packed: Expression, upper: int) -> Expression:
    return packed.shifted_down(16) if upper else packed & 0xFFFF
