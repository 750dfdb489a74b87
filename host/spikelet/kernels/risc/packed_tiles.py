"""Tiles for counts, with two outputs' sums in each register. `Style.PACKED` says why that is exact."""

from math import ceil

from spikelet.compiler.bounds import Cell
from spikelet.kernels.expressions import Expression, Memory, Value, Variable, Vector
from spikelet.kernels.risc.tile_loop import Place, TileLoop
from spikelet.kernels.tiles import BIAS_BITS, EVEN_BYTES, PACKED_BIAS, Style

NARROW_PACKED = 2  # outputs; for so few, a test for a count of one costs all that it saves

_BORROW = 256  # added to a packed word, undoes what a negative lower half took from the upper


class PackedLoop(TileLoop):
    _guard: Place | None = None  # sums the counts, where halves may overflow
    _total: Expression | None  # that, or the sum that was given
    _mask: Variable
    _one: Value = 1

    def _tile(
        self, first: Expression, base: Expression, target: Expression, total: Expression | None
    ) -> None:
        code, shape = self.code, self.shape
        if shape.allowance is not None:
            self._guard = self._place()
        self._total = self._guard or total
        if shape.style is Style.PACKED_BYTES:
            (self._mask,) = self._scope.enter_context(code.holding(EVEN_BYTES))
        elif self._tests_for_one and self._spare > 0 and code.zero:  # such a CPU compares only registers
            code.set(one := self._place(), 1)
            self._one = one
        if self.segment == shape.rows:
            code.set(self._source, first)
            if shape.rows > shape.unroll or self._guard:
                code.set(self._end, self._source + shape.rows)
            self._segment(first, base, target)
            return
        with code.stack_slots(3) as (start, beyond, so_far):
            code.set(self._end, first)
            code.set(beyond, first + shape.rows)
            code.set(so_far, base)
            with code.repeat(self._end.differs(beyond), ceil(shape.rows / self.segment)):
                code.set(self._source, self._end)
                code.set(start, self._source)
                code.set(self._end, self._source + self.segment)
                if shape.rows % self.segment:
                    with code.when(self._end > beyond):
                        code.set(self._end, beyond)
                self._segment(start, so_far, target)
                code.set(so_far, target)

    def _segment(self, start: Expression, so_far: Expression, results: Expression) -> None:
        """Scan from `start`, where the source points. `results` gets the outputs plus those at `so_far`."""
        code, shape, sums = self.code, self.shape, self._sums
        if self._guard:
            code.set(self._guard, 0)
        self._clear()
        with self._turns(shape.unroll):
            self._turn()
        if shape.style is Style.PACKED_BYTES:
            assert self._total
            code.set(self._value, self._total * PACKED_BIAS)
            for even, odd in zip(sums[0::2], sums[1::2], strict=True):
                code.set(even, even - (odd << 8) - self._value)
                code.set(odd, odd - self._value)
        base, target = self._pointing(self._value, so_far), self._pointing(self._source, results)
        if self._guard and shape.allowance is not None:
            code.either(
                [self._guard <= shape.allowance],
                lambda: self._write_halves(base, target),
                lambda: self._rescan(start, base, target, results),
            )
        else:
            self._write_halves(base, target)

    def _write_halves(self, base: Vector, target: Vector) -> None:
        code, shape, sums = self.code, self.shape, self._sums
        with code.variables(1) as (lower,):
            for output in range(0, shape.outputs, 2):
                total = sums[output // 2]
                if output + 1 == shape.outputs:
                    code.set(target[output], base[output] + total)
                    break
                code.set(lower, total << 16 >> 16)
                code.set(target[output], base[output] + lower)
                code.set(total, total - lower >> 16)
                code.set(target[output + 1], base[output + 1] + total)

    def _rescan(self, start: Expression, base: Vector, target: Vector, results: Expression) -> None:
        """Put the whole sums in the lower outputs. Sum the upper halves alone, and move them to their own."""
        code, shape, sums = self.code, self.shape, self._sums
        code.comment("The counts were too large for 16 bits")
        for output in range(shape.outputs):
            code.set(target[output], base[output] + (0 if output % 2 else sums[output // 2]))
        code.set(self._source, start)
        code.set(self._value, self._end - self._source)
        code.set(self._row, self._row - self._value * shape.row_bytes)
        self._clear()
        with self._turns(1):
            code.set(self._value, Memory(Cell.U8, self._source))
            for index in range(len(sums)):
                with code.holding(self._upper_weight(index)) as (weight,):
                    self._accumulate([(index, weight)])
        target = self._pointing(self._source, results)
        for output in range(shape.outputs):
            upper = sums[output // 2]
            code.set(target[output], target[output] + upper if output % 2 else target[output] - (upper << 16))

    def _upper_weight(self, index: int) -> Expression:
        """Of the row in hand, for one of the packed sums."""
        if self.shape.style is Style.PACKED:
            return Vector(Cell.I32, self._row)[index] + _BORROW >> 16
        word, odd = divmod(index, 2)
        return Vector(Cell.U8, self._row)[4 * word + 2 + odd] - (1 << BIAS_BITS)

    def _clear(self) -> None:
        for total in self._sums:
            self.code.set(total, 0)

    @property
    def _tests_for_one(self) -> bool:
        return self.shape.skip_zeros and self.shape.outputs > NARROW_PACKED

    def _add_products(self, row: int) -> None:
        """A count of one needs no multiply, and no guard: the allowance leaves room for all of them."""
        if self.shape.style is Style.PACKED_BYTES:
            self._add_packed_bytes(row)
        elif self._tests_for_one:
            is_one = self._value.equals(self._one)
            self.code.either([is_one], lambda: self._add_weights(row), lambda: self._add_packed(row))
        else:
            self._add_packed(row)

    def _tally(self) -> None:
        if self._guard:
            self.code.set(self._guard, self._guard + self._value)

    def _add_weights(self, row: int) -> None:
        for batch in self._loaded_weights(row):
            for index, word in batch:
                self.code.set(self._sums[index], self._sums[index] + word)

    def _add_packed(self, row: int) -> None:
        self._tally()
        for batch in self._loaded_weights(row):
            self._accumulate(batch)

    def _add_packed_bytes(self, row: int) -> None:
        code, weights = self.code, Vector(Cell.I32, self._row + row * self.shape.row_bytes)
        self._tally()
        for index in range(self.shape.words):
            with code.holding(weights[index]) as (word,), code.holding(word >> 8) as (odd,):
                code.set(odd, odd & self._mask)
                self._accumulate([(2 * index, word), (2 * index + 1, odd)])
