"""Products of chosen pairs of one vector's values, as a polynomial needs."""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler.bounds import Cell, Range, require_table
from spikelet.compiler.builder import Builder, Signal, Site
from spikelet.compiler.calibration import Demand
from spikelet.compiler.operations.operation import BaseOperation
from spikelet.compiler.scaling import Scaling
from spikelet.compiler.steps import BaseLayer
from spikelet.compiler.sums import Fixed
from spikelet.compiler.timeline import Timeline

ONE = -1  # as a factor, the number 1


@dataclass(frozen=True, eq=False)
class Product(BaseOperation):
    """`x[left] * x[right]`, an output for each pair. A `right` of `ONE` passes `x[left]` on."""

    left: Ints
    right: Ints

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        factors = timeline.xp.column_stack([inputs[0], np.ones(len(timeline))])
        products: Array = factors.take(self.left, axis=1) * factors.take(self.right, axis=1)
        return products

    def width(self, *inputs: int) -> int:
        left, right = self.left, self.right
        self._require_fit(
            left.shape == right.shape == (left.size,) and left.dtype.kind == right.dtype.kind == "i"
        )
        self._require_fit(
            np.isin(left, range(inputs[0])).all() and np.isin(right, range(ONE, inputs[0])).all()
        )
        return left.size

    def demand(self, own: Demand) -> Demand:
        return Demand(takes_offsets=False)

    def quantize(self, builder: Builder, site: Site, *inputs: Signal) -> Fixed:
        source = builder.narrow(inputs[0])
        wire = builder.emit(
            FixedProduct(self.left.astype(np.int64), self.right.astype(np.int64)), source.wire
        )
        scale = np.append(source.scaling.scale, 1.0)
        return Fixed(wire, Scaling.from_zero(scale[self.left] * scale[self.right]))


@dataclass(frozen=True, eq=False)
class FixedProduct(BaseLayer):
    left: Ints
    right: Ints

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        factors = np.column_stack([inputs[0], np.ones(len(timeline), np.int64)])
        products: Array = factors.take(self.left, axis=1) * factors.take(self.right, axis=1)
        return products

    def bound(self, *inputs: Range) -> Range:
        (values,) = inputs
        values.require_cell(Cell.U8, Cell.I16)
        require_table(self.left, (self.left.size,), 0, len(values) - 1, "factors")
        require_table(self.right, self.left.shape, ONE, len(values) - 1, "factors")
        largest = np.append(values.reach, 1)
        reach = largest[self.left] * largest[self.right]
        return Range(-reach, reach, Cell.I32)
