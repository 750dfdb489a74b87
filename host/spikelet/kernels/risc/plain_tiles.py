"""Tiles with a whole register for each output's sum."""

from spikelet.kernels.encoding import Register
from spikelet.kernels.expressions import Expression
from spikelet.kernels.risc.tile_loop import TileLoop
from spikelet.kernels.tiles import UPPER_BYTE


class PlainLoop(TileLoop):
    def _tile(
        self, first: Expression, base: Expression, target: Expression, total: Expression | None
    ) -> None:
        code, shape, sums = self.code, self.shape, self._sums
        pairs = list(zip(sums[0::2], sums[1::2], strict=True)) if shape.style.is_wide else []
        starts = self._pointing(self._source, base)
        for output, running in enumerate(sums):
            code.set(running, starts[output])
        # A low word also holds the other output's products. They come out at the end, with its base.
        for low, high in () if shape.mixed_base else pairs:
            code.set(low, low + (high << UPPER_BYTE))
        if total:
            code.set(self._value, total)
            for running in sums[0::2] if pairs else sums:
                code.set(running, running - self._value)

        code.set(self._source, first)
        if shape.rows > shape.unroll:
            code.set(self._end, self._source + shape.rows * shape.step)
        with self._turns(shape.unroll):
            self._turn()

        for low, high in pairs:
            code.set(low, low - (high << UPPER_BYTE))
        results = self._pointing(self._source, target)
        for output, running in enumerate(sums):
            code.set(results[output], running)

    def _add_products(self, row: int) -> None:
        if self.shape.style.is_wide:
            self._add_wide(row)
        else:
            for batch in self._loaded_weights(row):
                self._accumulate(batch)

    def _add_wide(self, row: int) -> None:
        code, sums = self.code, self._sums
        assert code.high_multiplier
        with code.holding(self._value << 32 - UPPER_BYTE) as (raised,):
            for batch in self._loaded_weights(row):
                with code.variables(len(batch)) as highs:
                    for (_, word), high in zip(batch, highs, strict=True):
                        code.asm(code.high_multiplier, *(Register(v.number) for v in (high, word, raised)))
                    self._accumulate([(2 * index, word) for index, word in batch])
                    for (index, _), high in zip(batch, highs, strict=True):
                        code.set(sums[2 * index + 1], sums[2 * index + 1] + high)
